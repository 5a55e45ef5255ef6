"""Memories as plain data, and where each family of chips keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from hwnn.model import Ints, signed_bits


@dataclass(frozen=True, eq=False)
class Chip:
    block_shapes: Mapping[int, int]
    """The depth of a block RAM at each width that it can take."""
    block_worth: int
    """The logic cells that a memory must save for each block RAM that it takes."""
    lut_ram_depth: int
    """The depth of a RAM made of LUTs; 0 where there is none."""
    lut_inputs: int
    smallest_product: int
    """The narrowest product that Yosys gives to a DSP block."""
    smallest_factor: int = 2
    half_dsp_bits: int = 0
    """Signed factors this narrow take half of a DSP block."""


_18_KBIT = {1: 16384, 2: 8192, 4: 4096, 9: 2048, 18: 1024, 36: 512}
CHIPS = {
    "ice40": Chip({2: 2048, 4: 1024, 8: 512, 16: 256}, 32, 0, 4, 11),
    "ecp5": Chip(_18_KBIT, 128, 16, 4, 4),
    "gowin": Chip(_18_KBIT, 128, 16, 4, 8, smallest_factor=4, half_dsp_bits=9),
    "xilinx7": Chip(_18_KBIT, 96, 64, 6, 9),
}


@dataclass(frozen=True)
class Place:
    style: str
    """The `ram_style` attribute that asks for it: block, distributed or registers."""
    blocks: int
    cells: float


@lru_cache(1024)
def place_rom(chip: Chip, depth: int, width: int) -> Place:
    luts = depth / 2**chip.lut_inputs
    in_logic = Place("registers", 0, width * (1 if luts <= 1 else 1.6 * luts))
    return _better(chip, in_logic, _in_blocks(chip, depth, width, writable=False))


@lru_cache(1024)
def place_ram(chip: Chip, depth: int, width: int) -> Place:
    if chip.lut_ram_depth:
        rows = -(-depth // chip.lut_ram_depth)
        in_logic = Place("distributed", 0, 2 * rows * width)
    else:
        in_logic = Place("registers", 0, depth * (1.7 * width + 1))
    return _better(chip, in_logic, _in_blocks(chip, depth, width, writable=True))


def _better(chip: Chip, in_logic: Place, in_blocks: Place) -> Place:
    saved = in_logic.cells - in_blocks.cells
    return in_blocks if saved > chip.block_worth * in_blocks.blocks else in_logic


def _in_blocks(chip: Chip, depth: int, width: int, *, writable: bool) -> Place:
    """The tiling that Yosys picks: few blocks, and then few multiplexers behind them."""
    tilings = []
    for block_width, block_depth in chip.block_shapes.items():
        rows = -(-depth // block_depth)
        # A ROM's rows can lie side by side in one block.
        blocks = rows * -(-width // block_width) if writable else -(-rows * width // block_width)
        selectors = (rows - 1) * width
        price = blocks * (128 if chip.lut_ram_depth else 64) + selectors / 2
        cells = 0 if rows == 1 else max(0.75 * selectors, width) + (rows - 1).bit_length()
        tilings.append((price, blocks, cells))
    return Place("block", *min(tilings)[1:])


class Table:
    """The contents of a ROM: named columns of integers. Bits that never change are not stored."""

    def __init__(self, columns: Mapping[str, Ints]) -> None:
        self.columns = {name: np.asarray(column, np.int64) for name, column in columns.items()}
        self.depth = len(next(iter(self.columns.values())))

    def is_signed(self, name: str) -> bool:
        return bool(self.columns[name].min() < 0)

    def bits(self, name: str) -> int:
        low, high = self.columns[name].min(), self.columns[name].max()
        return signed_bits(low, high) if low < 0 else int(high).bit_length()

    @cached_property
    def stored(self) -> dict[str, list[int]]:
        """The bits of each column that differ between rows."""
        found = {}
        for name, column in self.columns.items():
            changing = int(np.bitwise_or.reduce(column ^ column[0]))
            found[name] = [bit for bit in range(self.bits(name)) if changing >> bit & 1]
        return found

    @cached_property
    def width(self) -> int:
        return sum(map(len, self.stored.values()))

    def planes(self) -> NDArray[np.uint8]:
        """The stored bits, with a row for each word."""
        planes = [
            (self.columns[name] >> bit & 1).astype(np.uint8)
            for name, bits in self.stored.items()
            for bit in bits
        ]
        return np.column_stack(planes)

    def words(self) -> list[int]:
        packed = np.packbits(self.planes(), axis=1, bitorder="little")
        return [int.from_bytes(row.tobytes(), "little") for row in packed]
