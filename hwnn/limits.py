"""The sizes past which hwnn refuses at once, instead of running out of time or memory."""

from hwnn.errors import InputError

ROWS = 10_000_000
COLUMNS = 16_384
CELLS = 500_000_000
CLASSES = 1_024
LAYERS = 32
NEURONS = 16_384
WEIGHTS = 4_000_000
MODEL_FILE_BYTES = 64 * 2**20
ONNX_FILE_BYTES = 64 * 2**20
WORKBOOK_BYTES = 512 * 2**20
"""Once unpacked: about 15 million cells."""


def check(count: int, limit: int, what: str, cure: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}; {cure}")
