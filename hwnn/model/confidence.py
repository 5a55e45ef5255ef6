"""A softmax in 32-bit integers, so that a device reports the same confidence as Python."""

import math
from dataclasses import dataclass

import numpy as np

from hwnn.model.layer import Ints

SIXTEENTHS = tuple(round(2 ** (15 - i / 16)) for i in range(16))
"""2**(-i/16), with 15 fraction bits."""


@dataclass(frozen=True)
class Softmax:
    """A class that trails the best by `gap` weighs `SIXTEENTHS[n & 15] >> (n >> 4)`, where
    `n = min((min(gap >> shift, 65535) * factor) >> 8, 255)`.
    """

    shift: int
    factor: int

    @classmethod
    def for_scale(cls, scale: float) -> "Softmax":
        """`scale` is the logit that one unit of score stands for."""
        factor, shift = abs(scale) * 16 / math.log(2) * 256, 0
        while factor < 128 and shift < 31:
            factor, shift = factor * 2, shift + 1
        return cls(shift, round(min(factor, 65535)))

    def percent(self, gaps: Ints) -> Ints:
        """The best class's share, given rows of gaps that each include its own 0."""
        n = np.minimum((np.minimum(gaps >> self.shift, 65535) * self.factor) >> 8, 255)
        total = (np.array(SIXTEENTHS)[n & 15] >> (n >> 4)).sum(axis=1)
        return (100 * SIXTEENTHS[0] + total // 2) // total
