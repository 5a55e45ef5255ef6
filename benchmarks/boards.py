"""A default build of the digits network for each board: time, size, and the size stated before.

python benchmarks/boards.py [BOARD ...]
"""

import os
import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import common

import hwnn
from hwnn import deploy
from hwnn.board import known_boards, load_board


def rows(model: hwnn.Model, names: list[str]) -> Iterator[list[Any]]:
    for name in names:
        started, worked = time.perf_counter(), sum(os.times()[:4])
        with TemporaryDirectory() as folder:
            built = deploy.build(model, folder, board=name)
        seconds, cpu = time.perf_counter() - started, sum(os.times()[:4]) - worked
        pairs = zip(built.uses, deploy.fits(model, built.options).uses, strict=True)
        uses = [f"{use.needed:,} ({stated.needed:,}) {use.what}" for use, stated in pairs]
        fastest = f"{built.max_clock_hz / 1e6:.1f}" if built.max_clock_hz else ""
        yield [
            name,
            f"{seconds:.1f}",
            f"{cpu:.1f}",
            ", ".join(uses),
            f"{built.clock_hz / 1e6:g}",
            fastest,
        ]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("boards", nargs="*", help="by default, all that hwnn can build for")
    boards = [*map(load_board, parser.parse_args().boards)] or known_boards()
    names = [board.source for board in boards if board.product in ("firmware", "bitstream")]
    headings = ["Board", "Seconds", "CPU seconds", "Measured (stated)", "MHz", "MHz allowed"]
    common.print_table(headings, rows(common.digits_network(), names))


if __name__ == "__main__":
    main()
