"""Choosing each input's range, fixed-point exponent and shift from its readings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwnn.errors import InputError, one_of
from hwnn.model import Input, Ints
from hwnn.model.layer import INT32_MAX
from hwnn.network import Floats

KINDS = ("robust", "covering", "full")
ERROR_READINGS = frozenset(
    sign * size
    for sign in (-1, 1)
    for size in (999, 9999, 99999, 999999, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1)
) | {-127}
"""What drivers and loggers give when a sensor fails."""
_LARGEST_READING = 1e30
_FINEST_EXPONENT = 100
_MARGIN = 0.25
"""Room left beyond the last ordinary reading, so that a clamped outlier still stands out."""


def sample_rows(rows: Floats, most: int) -> Floats:
    """At most `most` rows, always the same ones. A stride could beat against a periodic signal."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


@dataclass(frozen=True, eq=False)
class Ranges:
    """The readings that matter on each channel, whatever the width of their codes."""

    names: tuple[str, ...]
    low: Floats
    high: Floats
    exponents: Floats
    """The least exponent that makes every reading whole, where there is a small one."""
    sample: Floats
    may_clip: bool
    """Whether the ends of a range may be given up for finer steps."""
    may_grow: bool = False
    """Whether a range takes up all of its codes, for readings that were never seen."""

    @classmethod
    def of(cls, X: Floats, names: Sequence[str], kind: str = "robust") -> "Ranges":
        """`robust` ranges drop glitches and long tails, `covering` ones only isolated glitches,
        and `full` ones nothing. A row may hold a window of several samples of every channel.
        """
        one_of("ranges", kind, KINDS)
        readings = np.asarray(X).reshape(-1, len(names))
        if readings.dtype.kind == "b":
            readings = readings.view(np.uint8)
        sample = sample_rows(
            readings, max(2**21 // len(names), 2048) if len(names) > 128 else 2**14
        )
        columns = np.sort(np.ascontiguousarray(sample.T, np.float64))
        low, high = readings.min(axis=0).astype(float), readings.max(axis=0).astype(float)
        for index in range(len(names) if kind != "full" else 0):
            floor, ceiling = fences(columns[index], robust=kind == "robust")
            if low[index] < floor or high[index] > ceiling:
                low[index], high[index] = _within(readings[:, index], floor, ceiling)
        if not (reach := np.maximum(-low, high)).max() < _LARGEST_READING:
            raise InputError(
                f"input {names[int(reach.argmax())]!r} has readings past {_LARGEST_READING:g} "
                "or NaN; rescale it or drop those rows"
            )
        return cls(tuple(names), low, high, _exponents(readings), columns.T, kind == "robust")

    def separating(self, X: Floats, classes: Ints) -> "Ranges":
        """Without tails that would leave the bulk few codes, but wide enough that no two classes
        are clamped together, however rare they are.
        """
        count, span = len(self.sample), self.high - self.low
        first, last = self.sample[count // 20], self.sample[-1 - count // 20]
        bulk = last - first
        heavy = (bulk > 0) & (span > 6 * bulk) & ((self.exponents > 0) | (span > 255))
        low = np.where(heavy, np.maximum(self.low, first - 2 * bulk), self.low)
        high = np.where(heavy, np.minimum(self.high, last + 2 * bulk), self.high)
        order = np.argsort(classes, kind="stable")
        quartiles = []
        for rows in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
            readings = np.sort(X[sample_rows(rows, 256)].reshape(-1, len(self.names)), axis=0)
            inner = max(len(readings) // 4, min(len(readings) - 1, 1))
            quartiles.append(readings[[inner, -1 - inner]].astype(np.float64))
        if len(quartiles) > 1:  # the outermost class may be clamped, since it still stands apart
            lower, upper = np.sort(quartiles, axis=0)[[1, -2], [0, 1]]
            margin = (np.maximum(upper, high) - np.minimum(lower, low)) * _MARGIN
            low = np.where(lower < low, lower - margin, low)
            high = np.where(upper > high, upper + margin, high)
        return replace(self, low=low, high=high)

    def with_headroom(self) -> "Ranges":
        """With room past each end where readings thin out, since fresh ones will pass it there."""
        if len(self.sample) < 20:
            return self
        ordered, span = self.sample.clip(self.low, self.high), self.high - self.low
        gaps = np.array([ordered[3] - self.low, self.high - ordered[-4]])
        # A hard limit leaves next to no gap, and room there could cost a code a whole bit.
        below, above = np.where(gaps > span / 16, np.minimum(gaps, span / 4), 0)
        low = np.where(self.low >= 0, np.maximum(self.low - below, 0), self.low - below)
        return replace(self, low=low, high=self.high + above)

    def widened(self, share: float) -> "Ranges":
        """With `share` of each span added at both ends, and some room for a constant input."""
        span = self.high - self.low
        lone = np.where(self.exponents == 0, 127, np.abs(self.high) / 16)
        room = np.where(span > 0, span * share, lone)
        return replace(self, low=self.low - room, high=self.high + room, may_grow=True)

    def inputs(self, bits: int, *, shared: bool = False) -> tuple[Input, ...]:
        """Encodings of at most `bits`. With `shared`, no step is finer than the widest input's."""
        spans = self.high - self.low
        return tuple(
            self._input(index, bits, spans.max() if shared else spans[index])
            for index in range(len(self.names))
        )

    def _input(self, index: int, bits: int, span: float) -> Input:
        low, high, top = self.low[index], self.high[index], 2**bits - 1
        # Truncation toward zero makes one step twice as wide, which coarse codes cannot afford.
        levels = top * (8 if bits < 6 and low < 0 else 1)
        wanted = math.floor(math.log2(levels / span)) if span > levels * 2.0**-99 else 0
        # A float32 holds 24 bits, so a finer reading would only be longer.
        room = 30 - math.frexp(max(-low, high))[1]
        exponent = int(min(max(min(wanted, room - 6), 0), self.exponents[index], room))
        lo, hi = (math.trunc(float(np.float32(x)) * 2.0**exponent) for x in (low, high))
        if self.exponents[index] == 0 and max(-low, high) <= INT32_MAX:
            exponent, lo, hi = 0, math.floor(low), math.ceil(high)
        shift = max(max(hi - lo, int(span * 2.0**exponent)).bit_length() - bits, 0)
        if self.may_grow:
            spare = (((top + 1) << shift) - 1 - (hi - lo)) // 2
            limit = 2**15 - 1 if max(-lo, hi) < 2**15 else INT32_MAX  # keep short readings short
            lo, hi = max(lo - spare, -limit), min(hi + spare, limit)
            return Input(self.names[index], lo, hi, min(shift, 31), exponent)
        chosen = Input(self.names[index], lo, hi, min(shift, 31), exponent)
        readings = self.sample[:, index].clip(low, high) * 2.0**exponent
        if self.may_clip and shift and bits <= 6:
            return _least_error(chosen, readings, top)
        return _without_idle_bits(chosen, readings)


def fences(ordered: Floats, *, robust: bool) -> tuple[float, float]:
    """The readings outside these two values are glitches or, if `robust`, far out in a tail."""
    # A failing sensor gives one value, and may give it too often to pass for a rare outlier.
    start, stop = (
        np.searchsorted(ordered, ordered[0], "right"),
        np.searchsorted(ordered, ordered[-1]),
    )
    inner, floor, ceiling = ordered[start:stop], -np.inf, np.inf
    if 2 * len(inner) >= len(ordered) and np.count_nonzero(np.diff(inner)) >= 8:
        room = 10 * (inner[-1] - inner[0])
        if ordered[-1] > inner[-1] + room and (robust or ordered[-1] in ERROR_READINGS):
            ordered, ceiling = ordered[:stop], inner[-1] + room
        if ordered[0] < inner[0] - room and (robust or ordered[0] in ERROR_READINGS):
            ordered, floor = ordered[start:], inner[0] - room
    lowest, highest = _outlier_fences(ordered, robust)
    return max(floor, lowest), min(ceiling, highest)


def _outlier_fences(ordered: Floats, robust: bool) -> tuple[float, float]:
    count = len(ordered)
    tail = max(count // (20 if robust else 50), 1)
    if count < 10:
        return -np.inf, np.inf
    core = ordered[tail], ordered[-1 - tail]
    if core[0] == core[1]:
        # A mostly idle sensor: its rare events are the signal, so judge them among themselves.
        events = ordered[ordered != core[0]]
        floor, ceiling = _outlier_fences(np.sort(np.append(events, [core[0]] * 2)), robust)
        return min(floor, core[0]), max(ceiling, core[0])
    leap = 4 if robust else 10
    floor = -_first_leap(-ordered[tail::-1], -core[1], leap)
    ceiling = _first_leap(ordered[-1 - tail :], core[0], leap)
    if robust and count >= 400:
        first, last = ordered[count // 400], ordered[-1 - count // 400]
        floor, ceiling = max(floor, 2 * first - last), min(ceiling, 2 * last - first)
    return floor, ceiling


def _first_leap(rising: Floats, start: float, leap: float) -> float:
    """How far readings go before a gap of `leap` times the span that they have covered."""
    reach = rising + leap * (rising - start)
    return float(reach[np.append(rising[1:] > reach[:-1], True).argmax()])


def _within(readings: Floats, floor: float, ceiling: float) -> tuple[float, float]:
    kept = readings[(readings >= floor) & (readings <= ceiling)]
    low, high = float(kept.min()), float(kept.max())
    margin = (high - low) * _MARGIN
    return max(low - margin, float(readings.min())), min(high + margin, float(readings.max()))


def _exponents(readings: Floats) -> Floats:
    exponents = np.zeros(readings.shape[1])
    if readings.dtype.kind != "f":
        return exponents
    size = max(2**16 // readings.shape[1], 1)
    for start in range(0, len(readings), size):
        chunk = readings[start : start + size]
        for index in np.flatnonzero((chunk != np.rint(chunk)).any(axis=0)):
            while exponents[index] < _FINEST_EXPONENT:
                scaled = chunk[:, index] * 2.0 ** exponents[index]
                if (scaled == np.rint(scaled)).all():
                    break
                exponents[index] = (
                    exponents[index] + 1 if exponents[index] < 8 else _FINEST_EXPONENT
                )
    return exponents


def _without_idle_bits(encoding: Input, readings: Floats) -> Input:
    """Shift out low bits that never change, as in a left-justified converter's readings."""
    used = int(np.bitwise_or.reduce((readings - encoding.lo).astype(np.int64)))
    idle = (used & -used).bit_length() - 1
    if idle > encoding.shift and np.count_nonzero(np.diff(readings)) >= 12:
        return replace(encoding, shift=idle)
    return encoding


def _least_error(whole: Input, ordered: Floats, top: int) -> Input:
    """The offset and step with the least squared error, which may give up the range's ends."""
    readings = ordered[:: max(len(ordered) // 512, 1)]
    best, least = whole, np.inf
    for shift in range(whole.shift, max(whole.shift - 3, -1), -1):
        width = ((top + 1) << shift) - 1
        slack = max(whole.hi - whole.lo - width, 0) if whole.lo else 0  # zero stays code 0
        for lo in sorted({whole.lo + slack * eighths // 8 for eighths in range(9)}):
            hi = min(lo + width, whole.hi)
            error = np.var(readings - (readings.clip(lo, hi) - lo) // 2**shift * 2**shift)
            if error < least:
                best, least = replace(whole, lo=lo, hi=hi, shift=shift), error
    return best
