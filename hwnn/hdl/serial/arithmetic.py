"""The dot product of one word, as plain data: partial products and the tree that sums them.

A lane without a DSP block splits its weight into radix-4 digits. A digit times an input is 0, or
x or its complement, once or twice, which takes one LUT a bit. A complement is too large by a
constant that is known with the weight, so that is taken off the neuron's bias and no term needs a
sign.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hwnn.model import Ints, signed_bits

LEVELS_PER_STAGE = 2
"""Adders in series between registers. An UP5K manages two at 48 MHz."""


@dataclass(frozen=True, eq=False)
class Term:
    """A value whose unit is worth `2**shift`."""

    shift: int
    bits: int
    signed: bool
    lane: int = 0
    parts: tuple["Term", ...] = ()
    """The one or two terms of the level before that it sums, the less significant first."""
    is_zero: bool = False
    """In every word, so that it takes no logic."""


Ranged = tuple[Term, Ints, Ints]
"""A term, with the least and the most that it can be in each word."""


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    lanes: int
    dsps: int
    """The first lanes, which multiply in DSP blocks."""
    weight_bits: int
    input_bits: int
    fixed: bool
    """Whether the weights are known beforehand, and so can be recoded."""

    @property
    def top_digit(self) -> int:
        """The shift of a weight's last digit, which is -2 to 2. The others are -1 to 2."""
        return (self.weight_bits - 1) // 2 * 2

    @property
    def digit_offset(self) -> int:
        """Added to a weight, this leaves each of its lower digits plus one in a pair of bits."""
        return (2**self.top_digit - 1) // 3

    @property
    def stages(self) -> int:
        """Registers from weights and inputs to their sum. The accumulator takes an odd level."""
        per_lane = self.top_digit // 2 + 1 if self.fixed else self.weight_bits
        terms = self.dsps + (self.lanes - self.dsps) * per_lane
        return 1 + (terms - 1).bit_length() // LEVELS_PER_STAGE

    def recode(self, weights: Ints) -> Ints:
        """Words of weights as the ROM holds them."""
        stored = weights[:, self.dsps :] + self.digit_offset
        top, lower = stored >> self.top_digit, stored & (2**self.top_digit - 1)
        # The last digit is kept as a sign and, if it has two bits, whether it is odd. Zero takes
        # the codes that no weight needs, since the lower digits rule out one of its extremes.
        negative = np.where(top == 0, lower < self.digit_offset, top < 0).astype(np.int64)
        code = negative if self.weight_bits % 2 else negative << 1 | top & 1
        words = weights & (2**self.weight_bits - 1)
        words[:, self.dsps :] = code << self.top_digit | lower
        return words

    def excess(self, weights: Ints) -> Ints:
        """By how much the tree's sum for each word of weights exceeds its dot product."""
        excess = np.zeros(len(weights), np.int64)
        for shift, digits in self._digits(weights[:, self.dsps :]) if self.fixed else ():
            excess -= np.minimum(digits, 0).sum(axis=1) * (2**self.input_bits - 1) << shift
        return excess

    def tree(self, weights: Ints, tops: Ints) -> list[list[Term]]:
        """The products, and then each level of their sums, just wide enough for the given words.

        `tops` has the largest input of each word.
        """
        level = sorted(self._products(weights.T, tops), key=lambda ranged: ranged[0].shift)
        levels = [[term for term, _, _ in level]]
        while len(level) > 1:
            level = [_sum(level[start : start + 2]) for start in range(0, len(level), 2)]
            levels.append([term for term, _, _ in level])
        return levels

    def _digits(self, weights: Ints) -> Iterator[tuple[int, Ints]]:
        stored = weights + self.digit_offset
        for shift in range(0, self.top_digit, 2):
            yield shift, (stored >> shift & 3) - 1
        yield self.top_digit, stored >> self.top_digit

    def _products(self, lanes: Ints, tops: Ints) -> Iterator[Ranged]:
        full, zero = 2**self.input_bits - 1, np.zeros_like(tops)
        for lane, weights in enumerate(lanes):
            if lane < self.dsps:
                term = Term(0, self.weight_bits + self.input_bits, True, lane)
                yield term, np.minimum(weights, 0) * tops, np.maximum(weights, 0) * tops
            elif self.fixed:
                for shift, digits in self._digits(weights):
                    yield _ranged(shift, zero, digits * np.where(digits < 0, -full, tops), lane)
            else:
                for shift in range(self.weight_bits - 1):
                    yield _ranged(shift, zero, tops, lane)
                yield _ranged(self.weight_bits - 1, -tops, zero, lane)


def _ranged(shift: int, low: Ints, high: Ints, lane: int, parts: tuple[Term, ...] = ()) -> Ranged:
    least, most = int(low.min()), int(high.max())
    bits = signed_bits(least, most) if least < 0 else max(most.bit_length(), 1)
    return Term(shift, bits, least < 0, lane, parts, least == most == 0), low, high


def _sum(parts: list[Ranged]) -> Ranged:
    first, low, high = parts[0]
    for term, more_low, more_high in parts[1:]:
        apart = term.shift - first.shift
        low, high = low + (more_low << apart), high + (more_high << apart)
    return _ranged(first.shift, low, high, 0, tuple(term for term, _, _ in parts))
