"""What the search chooses between: shapes, widths, and what a network learns from."""

from dataclasses import dataclass
from typing import NamedTuple

from hwnn.training.settings import Settings


class Precision(NamedTuple):
    input_bits: int
    activation_bits: int
    bits: int
    powers_of_two: bool = False
    """Whether each weight is a signed power of two, which is one adder's operand on an FPGA."""

    def within(self, settings: Settings) -> "Precision":
        """With the widths that the user gave."""
        given = {key: getattr(settings, key) for key in self._fields[:3]}
        return self._replace(**{key: bits for key, bits in given.items() if bits is not None})


@dataclass(frozen=True, kw_only=True)
class Design:
    precision: Precision
    breadth: tuple[float, ...] = (1.0,)
    """For each hidden layer, its neurons before pruning, relative to what suits the budget."""
    lessons: int = 0
    """Which of the study's lessons it learns from."""

    @property
    def bits(self) -> int:
        return self.precision.bits
