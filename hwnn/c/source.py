"""Numbers and tables as C source."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hwnn.model import Ints, signed_bits
from hwnn.model.layer import INT32_MIN

LINE = 96


def c_bits(values: Any) -> int:
    low, high = int(np.min(values)), int(np.max(values))
    needed = signed_bits(low, high) - (low >= 0)
    return next(bits for bits in (8, 16, 32) if needed <= bits)


def c_type(values: Any) -> str:
    """The narrowest type that holds every one of `values`."""
    return f"{'u' * int(np.min(values) >= 0)}int{c_bits(values)}_t"


def literal(value: int) -> str:
    """An integer that means the same whether `int` has 16 bits or 32."""
    if value == INT32_MIN:
        return "(-2147483647 - 1)"
    return f"{value}u" if value >= 2**31 else str(value)


def float_literal(value: float) -> str:
    return f"{np.format_float_scientific(np.float32(value), trim='0')}f"


def remainder(name: str, divisor: int, count: int) -> str:
    """`name % divisor` for an int under `count`, without the division that small chips lack."""
    if divisor & (divisor - 1) == 0:
        return f"{name} & {divisor - 1}"
    values, places = np.arange(count), 16
    while ((values * (factor := 2**places // divisor + 1) >> places) != values // divisor).any():
        places += 1
    return f"{name} - {divisor} * (int)((uint32_t)(uint16_t){name} * {factor}u >> {places})"


def initialiser(values: Any) -> str:
    """The lines between an array's braces. Each row of a matrix starts a new line."""
    rows = [list(map(literal, row)) for row in np.atleast_2d(values).tolist()]
    each = LINE // (max(len(literal(int(f(values)))) for f in (np.min, np.max)) + 2)
    return "\n".join(
        f"    {', '.join(row[start : start + each])},"
        for row in rows
        for start in range(0, len(row), each)
    )


@dataclass(frozen=True, eq=False)
class Table:
    """Integers in flash, in the narrowest type. Where all are equal, no array is needed."""

    prefix: str
    name: str
    values: Ints

    @property
    def is_constant(self) -> bool:
        return bool(self.values.min() == self.values.max())

    @property
    def size(self) -> int:
        """In bytes."""
        return 0 if self.is_constant else self.values.size * c_bits(self.values) // 8

    @property
    def definition(self) -> str:
        """Whole lines, or nothing."""
        if self.is_constant:
            return ""
        return (
            f"static const {c_type(self.values)} {self.prefix}_{self.name}[{self.values.size}] "
            f"{self.prefix.upper()}_FLASH = {{\n{initialiser(self.values)}\n}};\n"
        )

    def at(self, index: str) -> str:
        """An expression for one entry."""
        if self.is_constant:
            return literal(int(self.values.flat[0]))
        fetch = f"{self.prefix.upper()}_FETCH{c_bits(self.values)}"
        return f"({c_type(self.values)}){fetch}({self.prefix}_{self.name}[{index}])"
