"""From a sensor's readings to the unsigned codes that enter the first layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.errors import InputError, whole_number
from hwnn.model.layer import INT32_MAX, INT32_MIN, Ints

FLOAT32_EXACT = 2**24
"""Float32 holds every integer up to this size."""


@dataclass(frozen=True)
class Input:
    """One channel, whose code is `(clamp(reading, lo, hi) - lo) >> shift`.

    `reading` is an integer: the value in the user's units, times `2**exponent`, truncated.
    The exponent is 0 for a sensor that gives whole numbers.
    """

    name: str
    lo: int
    hi: int
    shift: int = 0
    exponent: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"an input's name must be text, not {self.name!r:.40}")
        for key, least, most in (
            ("lo", INT32_MIN, INT32_MAX),
            ("hi", self.lo, INT32_MAX),
            ("shift", 0, 31),
            ("exponent", -100, 100),
        ):
            value = whole_number(f"{key} of input {self.name!r}", getattr(self, key), least, most)
            object.__setattr__(self, key, value)

    @property
    def top(self) -> int:
        """The largest code."""
        return (self.hi - self.lo) >> self.shift

    @property
    def lowest(self) -> float:
        """`lo` in the user's units."""
        return self.lo * 2.0**-self.exponent

    @property
    def highest(self) -> float:
        """`hi` in the user's units."""
        return self.hi * 2.0**-self.exponent


class Encoder:
    """The encoding of a whole row, in floats wide enough to be exact."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        reach = np.array([max(-i.lo, i.hi, i.hi - i.lo) for i in inputs])
        self._dtype: Any = np.float32 if reach.max() <= FLOAT32_EXACT else np.float64
        # A whole reading too long for a float32 takes the integer path, unrounded.
        self._unrounded = (reach > FLOAT32_EXACT) & np.array([i.exponent == 0 for i in inputs])
        self._lo = np.array([i.lo for i in inputs], self._dtype)
        self._hi = np.array([i.hi for i in inputs], self._dtype)
        self._scale: NDArray[Any] = np.array([2.0**i.exponent for i in inputs], self._dtype)
        self._step = np.array([2.0**-i.shift for i in inputs], self._dtype)
        self._scales, self._shifts = (self._scale != 1).any(), (self._step != 1).any()

    def readings(self, values: NDArray[Any], bits: int) -> Ints:
        """Values in the user's units as integer readings, saturated to `bits`."""
        limit = 2 ** (bits - 1)
        return np.clip(self._scaled(values).astype(np.float64), -limit, limit - 1).astype(np.int64)

    def codes(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values in the user's units as codes, held in floats."""
        readings = self._scaled(values)
        return self._encode(np.trunc(readings, out=readings))

    def codes_of_readings(self, readings: NDArray[Any]) -> Ints:
        return self._encode(readings.astype(self._dtype)).astype(np.int64)

    def _scaled(self, values: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            scaled = values.astype(np.float32, order="C")
            if self._dtype is np.float64:
                scaled = np.where(self._unrounded, values, scaled).astype(np.float64)
            if self._scales:
                scaled *= self._scale
        return scaled

    def _encode(self, readings: NDArray[Any]) -> NDArray[Any]:
        np.fmax(readings, self._lo, out=readings)  # NaN becomes lo, as on a device
        np.minimum(readings, self._hi, out=readings)
        readings -= self._lo
        if self._shifts:
            readings *= self._step
            np.floor(readings, out=readings)
        return readings
