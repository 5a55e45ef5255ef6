"""Finding the narrowest integers with which a network keeps its answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hwnn.data import Dataset
from hwnn.importers.original import Original
from hwnn.model import Model
from hwnn.network import Floats
from hwnn.quantize import Lowering, Ranges, Widths, balanced_bits, sample_rows
from hwnn.training import scoring

USUAL_BITS = 8
"""Every chip's fast path. Narrower numbers are for a budget or the user to ask for."""
_STEPS = (USUAL_BITS, 10, 12, 16)
# Beside a switch, a finely coded input gets tiny weights, and widening both leaves them as tiny.
_UNEVEN_STEPS = ((12, 12, USUAL_BITS), (16, 12, 10), (16, 16, 12))
_TRIAL_ROWS = 3840
_LEAST_TO_SHOW_A_TAIL = 200
_TRIAL_READINGS = 2**21
# What may be lost on trial rows: far less than the 1% and 0.001 that fresh rows should keep to.
_LOST_CHOICES = 0.004
_LOST_OF_A_CLASS = 0.03
_ROWS_OF_A_CLASS = 100
_LOST_VARIANCE = 0.0002
_LOSS_OF_OUTLIERS = 3


class Choice(NamedTuple):
    bits: int
    activation_bits: int
    input_bits: int


class Trial(NamedTuple):
    loss: float
    """How far the model is from the original, where up to 1 is near enough."""
    model: Model
    widths: Choice


def narrowest(
    original: Original, data: Dataset, given: dict[str, int], rng: np.random.Generator
) -> Trial:
    """The model with the fewest bits that keeps the original's answers, or else the nearest."""
    seen = [Ranges.of(data.X, data.channels, kind) for kind in ("robust", "full")]
    # One saturated reading from a heavy tail costs a class one row, but can ruin an R².
    stretches = (1.0,) if original.decides or not _heavy(seen[1]).any() else (4.0, 1.0, 0.25)
    tried = []
    for stretch in stretches:
        trials = _Trials(original, data, [_roomy(ranges, stretch) for ranges in seen], rng)
        tried.append(_search(cache(trials.attempt), given))
        if tried[-1].loss <= 1:
            break
    return min(tried, key=lambda trial: trial.loss)


def _search(attempt: Callable[[Choice], Trial], given: dict[str, int]) -> Trial:
    """Widen the widths until the answers hold, then narrow each while they still do."""
    tried = []
    for widths in (*((step, step, step) for step in _STEPS), *_UNEVEN_STEPS):
        tried.append(attempt(Choice(*widths)._replace(**given)))
        if tried[-1].loss <= 1:
            break
    # Where no widths are enough, extra bits that barely help are not worth their cost.
    enough = max(1.1 * min(trial.loss for trial in tried), 1)
    best = next(trial for trial in tried if trial.loss <= enough)
    free = [key for key in Choice._fields if key not in given]
    while free:
        key = max(free, key=lambda key: getattr(best.widths, key))
        narrower = [step for step in _STEPS if step < getattr(best.widths, key)][-1:]
        trials = [attempt(best.widths._replace(**{key: step})) for step in narrower]
        if trials and trials[0].loss <= enough:
            best = trials[0]
        else:
            free.remove(key)
    return best


class _Trials:
    def __init__(
        self, original: Original, data: Dataset, kinds: Sequence[Ranges], rng: np.random.Generator
    ) -> None:
        self._original = original
        self._fields: dict[str, Any] = {
            "task": original.task,
            "labels": original.labels,
            "targets": data.targets,
            "window": data.window,
        }
        count = min(_TRIAL_ROWS, max(_TRIAL_READINGS // data.X.shape[1], 1024))
        robust, full = kinds
        same = np.array_equal([robust.low, robust.high], [full.low, full.high])
        self._ranges = [full] if same else kinds
        real = sample_rows(data.X, count)
        # A few rows say little about the rest, so rows like them make up the number.
        more = _like(real, count - len(real), full, rng)
        self._classes = _of_each_class(original, data.X, count // 2)
        self._calibration = np.concatenate(
            [real, more, _extremes(data, full), *self._classes.values()]
        )
        judged = [real, _like(real, count, full, rng)]
        low, high = (np.tile(end, data.window) for end in (robust.low, robust.high))
        usual = real[((real >= low) & (real <= high)).all(axis=1)]
        # Outliers swell a variance, and so hide how coarse the other rows have become.
        self._has_outliers = not original.decides and len(real) // 2 < len(usual) < len(real)
        judged += [usual] * self._has_outliers
        self._judges = [(rows, original.answers(rows)) for rows in judged]
        self._lowerings: dict[int, list[Lowering]] = {}

    def attempt(self, widths: Choice) -> Trial:
        network = self._original.network
        input_bits = min(widths.input_bits, balanced_bits(network.shape[0], widths.bits, 32))
        if input_bits not in self._lowerings:
            self._lowerings = {
                input_bits: [
                    Lowering(self._calibration, ranges.inputs(input_bits), **self._fields)
                    for ranges in self._ranges
                ]
            }
        plan = Widths(widths.bits, widths.activation_bits)
        models = [lowering.lower(network, plan)[0] for lowering in self._lowerings[input_bits]]
        trials = [Trial(self._loss(model), model, widths) for model in models]
        return min(trials, key=lambda trial: trial.loss)

    def _loss(self, model: Model) -> float:
        allowed = _LOST_CHOICES if self._original.decides else _LOST_VARIANCE
        losses = [(1 - self._original.agreement(model, *j).value) / allowed for j in self._judges]
        if self._has_outliers:  # If only one can be had, the usual rows matter more than a glitch.
            losses = [min(max(losses), _LOSS_OF_OUTLIERS), losses[-1]]
        # A fault detector that never fires still agrees on nearly every row.
        for index, rows in self._classes.items():
            lost = np.count_nonzero(scoring.answers(model, rows) != index)
            losses.append(lost / (1 + len(rows) * _LOST_OF_A_CLASS))
        return max(losses)


def _of_each_class(original: Original, X: Floats, most: int) -> dict[int, Floats]:
    """Some rows of each class that the original answers, however seldom."""
    if original.task != "classify":
        return {}
    answers = original.answers(X)
    count = min(_ROWS_OF_A_CLASS, max(most // len(original.labels), 1))
    return {
        index: X[sample_rows(np.flatnonzero(answers == index), count)]
        for index in np.unique(answers).tolist()
    }


def _tails(ranges: Ranges) -> tuple[Floats, Floats]:
    """How far each input's outermost readings reach down and up: as is, and against the rest."""
    ordered = ranges.sample.clip(ranges.low, ranges.high)
    inner = min(max(len(ordered) // 100, 8), len(ordered) - 1)
    tails = np.stack([ordered[inner] - ranges.low, ranges.high - ordered[-1 - inner]])
    core = ordered[-1 - inner] - ordered[inner]
    return tails, tails / np.where(core > 0, core, np.inf)


def _heavy(ranges: Ranges) -> Floats:
    return (_tails(ranges)[1].max(axis=0) > 0.5) & (len(ranges.sample) >= _LEAST_TO_SHOW_A_TAIL)


def _roomy(ranges: Ranges, stretch: float) -> Ranges:
    """Room for fresh rows to pass these: none at a hard limit, and much where a tail is heavy."""
    tails, shares = _tails(ranges)
    room = tails * (3 * shares).clip(1, 6)
    # A sample shows one of two heavy tails as the longer merely by chance.
    below, above = np.where(_heavy(ranges) & (shares > 0.2), room.max(axis=0) * stretch, room)
    # An input that never moved in these rows is given as much room as is usual among the others.
    constant = ranges.low == ranges.high
    usual = 1.0 if constant.all() else np.median((ranges.high - ranges.low)[~constant])
    low = ranges.low - np.where(constant, usual, below)
    # Readings that start at zero keep it as code 0, which the fastest kernels skip.
    low[(ranges.low == 0) & (~constant | (ranges.low.min() >= 0))] = 0
    exponents = ranges.exponents.copy()
    exponents[constant] = np.maximum(exponents[constant], np.median(exponents).round())
    high = ranges.high + np.where(constant, usual, above)
    return replace(ranges, low=low, high=high, exponents=exponents, may_clip=False)


def _extremes(data: Dataset, ranges: Ranges) -> Floats:
    """The outermost rows, pushed to the ends of the ranges, so that hidden layers have room too."""
    places = sample_rows(np.arange(data.X.shape[1]), 128)
    channels, rows = places % len(data.channels), []
    for find, ends in ((np.argmin, ranges.low), (np.argmax, ranges.high)):
        rows.append(data.X[[find(data.X[:, place]) for place in places]].astype(np.float64))
        rows[-1][np.arange(len(places)), places] = ends[channels]
    return np.concatenate(rows)


def _like(rows: Floats, count: int, ranges: Ranges, rng: np.random.Generator) -> Floats:
    """Rows near the real ones, moved in the directions in which those differ."""
    base, first, second = rows[rng.integers(len(rows), size=(3, count))].astype(np.float64)
    moved = (base + (first - second) * rng.normal(0, 0.15, (count, 1))).reshape(-1, len(ranges.low))
    grain = 2.0**ranges.exponents
    return (np.rint(moved * grain) / grain).clip(ranges.low, ranges.high).reshape(base.shape)
