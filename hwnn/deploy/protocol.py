"""The serial protocol of every board, which docs/interfaces.md describes.

A reply's checksum runs on from its request's, so a reply is valid for one row only. That leaves
the board with no state between frames, and lets the host repeat a request whenever it likes.
"""

import struct
import zlib
from dataclasses import dataclass

from hwnn import limits
from hwnn.errors import InputError
from hwnn.model import Model
from hwnn.options import Options

BAUD = 115_200
BYTE_SECONDS = 10 / BAUD
FLAG = 0x7E
ESCAPE = 0x7D
FLIP = 0x20
SIGNATURE = int.from_bytes(b"hwn1", "little")
POLYNOMIAL = 0xEDB88320
"""zlib's CRC-32, lowest bit first."""
MOST_REPLY_BYTES = 8 * (limits.NEURONS + 5)

_ESCAPED = [(bytes([byte]), bytes([ESCAPE, byte ^ FLIP])) for byte in (ESCAPE, FLAG)]
_HEADER = struct.Struct("<II")


def word_count(model: Model) -> int:
    """The scores, then the answer and the anomaly score where the task has them."""
    return model.n_outputs + (model.largest_answer is not None) + (model.task == "anomaly")


def exchange_bytes(model: Model) -> int:
    """A request and its reply, before escaping."""
    return model.n_inputs * model.reading_bits // 8 + 4 * word_count(model) + 20


def check_options(options: Options, user: str) -> None:
    for name in ("learn", "bare", "bus"):
        if getattr(options, name):
            raise InputError(
                f"--{name} is for your own design, and {user} uses the plain serial link; "
                f"drop it, or use hwnn export --{name}"
            )


def frame(content: bytes) -> bytes:
    for plain, escaped in _ESCAPED:
        content = content.replace(plain, escaped)
    return bytes([FLAG, *content, FLAG])


GREETING = frame(b"?")
"""A board answers any frame but a sound request with its fingerprint alone."""


def request(readings: bytes) -> bytes:
    return frame(readings + zlib.crc32(readings).to_bytes(4, "little"))


@dataclass(frozen=True)
class Reply:
    fingerprint: int
    words: tuple[int, ...]
    """Empty where the board only says who it is."""


def read_reply(between_flags: bytes, readings: bytes) -> Reply | None:
    """`None` unless this is a board's undamaged identity, or its answer to `readings`."""
    content = between_flags
    for plain, escaped in reversed(_ESCAPED):
        content = content.replace(escaped, plain)
    body, check = content[:-4], int.from_bytes(content[-4:], "little")
    if len(body) < _HEADER.size or len(body) % 4:
        return None
    signature, fingerprint = _HEADER.unpack_from(body)
    words = struct.unpack_from(f"<{(len(body) - _HEADER.size) // 4}i", body, _HEADER.size)
    if signature != SIGNATURE or check != zlib.crc32(readings + body if words else body):
        return None
    return Reply(fingerprint, words)
