"""The dot product of one word, as plain data: partial products and the tree that sums them.

A lane without a DSP block splits its weight into radix-4 digits. A digit times an input is 0, x,
2x or a complement of those, which takes one LUT a bit. A complement is too large by a constant
that is known with the weight, so it is taken off the neuron's bias and no term needs a sign.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwnn.model import Ints, signed_bits

LEVELS_PER_STAGE = 2
"""Adders in series between registers. An UP5K manages two at 48 MHz."""


@dataclass(frozen=True, eq=False)
class Term:
    """A value from `low` to `high`, worth `2**shift` each."""

    shift: int
    low: int
    high: int
    lane: int = 0
    parts: tuple["Term", ...] = ()
    """The one or two terms of the level before that it sums, the less significant first."""

    @property
    def bits(self) -> int:
        return signed_bits(self.low, self.high) if self.low < 0 else max(self.high.bit_length(), 1)


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    lanes: int
    dsps: int
    """The first lanes, which multiply in DSP blocks."""
    weight_bits: int
    input_top: int
    fixed: bool
    """Whether the weights are known beforehand, and so can be recoded."""

    @property
    def input_bits(self) -> int:
        return self.input_top.bit_length()

    @property
    def top_digit(self) -> int:
        """The shift of a weight's last digit, which is -2 to 2. The others are -1 to 2."""
        return (self.weight_bits - 1) // 2 * 2

    @property
    def digit_offset(self) -> int:
        """Added to a weight, this leaves each of its lower digits plus one in a pair of bits."""
        return (2**self.top_digit - 1) // 3

    def recode(self, weights: Ints) -> Ints:
        """Words of weights as the ROM holds them."""
        offsets = np.where(np.arange(self.lanes) < self.dsps, 0, self.digit_offset * self.fixed)
        return (weights + offsets) % 2**self.weight_bits

    def excess(self, weights: Ints) -> Ints:
        """By how much the tree's sum for each word of weights exceeds its dot product."""
        excess = np.zeros(len(weights), np.int64)
        if self.fixed:
            stored = weights[:, self.dsps :] + self.digit_offset
            for term in self._digits(0):
                digit = stored >> term.shift
                negative = digit < 0 if term.shift == self.top_digit else digit % 4 == 0
                excess += negative.sum(axis=1) * (term.high << term.shift)
        return excess

    @cached_property
    def products(self) -> list[Term]:
        half, top = 2 ** (self.weight_bits - 1), self.input_top
        terms = [Term(0, -half * top, max(half - 1, 1) * top, lane) for lane in range(self.dsps)]
        for lane in range(self.dsps, self.lanes):
            terms += self._digits(lane) if self.fixed else self._rows(lane)
        return sorted(terms, key=lambda term: term.shift)

    @cached_property
    def levels(self) -> list[list[Term]]:
        """The adder tree, from the sums of pairs of products to the one sum of them all."""
        levels = [self.products]
        while len(terms := levels[-1]) > 1:
            levels.append([_sum(*terms[start : start + 2]) for start in range(0, len(terms), 2)])
        return levels[1:]

    @property
    def stages(self) -> int:
        """Registers from weights and inputs to their sum. A level left over is the accumulator's."""
        return 1 + len(self.levels) // LEVELS_PER_STAGE

    def _digits(self, lane: int) -> Iterator[Term]:
        for shift in range(0, self.weight_bits, 2):
            doubles = shift + 1 < self.weight_bits
            yield Term(shift, 0, 2 ** (self.input_bits + doubles) - 1, lane)

    def _rows(self, lane: int) -> Iterator[Term]:
        for shift in range(self.weight_bits - 1):
            yield Term(shift, 0, self.input_top, lane)
        yield Term(self.weight_bits - 1, -self.input_top, 0, lane)


def _sum(*parts: Term) -> Term:
    shift = parts[0].shift
    low = sum(part.low << (part.shift - shift) for part in parts)
    high = sum(part.high << (part.shift - shift) for part in parts)
    return Term(shift, low, high, parts=parts)
