"""Rows and targets in the standard form that gradient descent learns from."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.model.columns import listing
from hwnn.network import Floats, Network
from hwnn.quantize import Grid, Lowering, Ranges, sample_rows
from hwnn.training.losses import CrossEntropy, Logistic, Loss, Squared
from hwnn.training.settings import Settings
from hwnn.training.sizing import Sizing
from hwnn.training.splits import Rows

_FIRING = ("step", "sign", "sigmoid", "tanh")
ANOMALY_ROOM = 0.5
"""Readings may pass the normal range by this share of it before they are clamped."""


def class_indices(data: Dataset, settings: Settings) -> tuple[list[Any], Rows]:
    """The labels, and each row's place among them."""
    found, indices = np.unique(np.asarray(data.y), return_inverse=True)
    limits.check(len(found), limits.CLASSES, "classes", "merge some, or use --task regress")
    if settings.labels is None:
        if len(found) < 2:
            raise InputError(
                f"every row has the same class, {str(found[0])!r}; add rows of another class, "
                "or use --task anomaly"
            )
        return found.tolist(), indices
    labels = np.asarray(settings.labels).tolist()
    order = places(found.tolist(), labels)
    if -1 in order:
        unknown = found[order.index(-1)]
        raise InputError(f"the class {str(unknown)!r} is not among the labels, {listing(labels)}")
    return labels, np.array(order)[indices]


def places(found: Sequence[Any], labels: Sequence[Any]) -> list[int]:
    """Where each is among the labels, or -1. One file may give as text what another gives as 7."""
    known = {key: n for n, label in enumerate(labels) for key in (str(label), label)}
    return [known.get(label, known.get(str(label), -1)) for label in found]


def _spreads(ordered: Floats, ranges: Ranges) -> Floats:
    """What to divide each input by, given its sorted readings."""
    spans, tenth = ranges.high - ranges.low, len(ordered) // 10
    spreads = np.maximum(ordered.std(axis=0), spans / 6)
    # A count that is seldom touched, like a picture's corner, would get huge weights and leave the
    # other counts' weights few levels. Fractional readings have units of their own.
    counts = ranges.exponents == 0
    idle = counts & (ordered[tenth] == ordered[-1 - tenth])
    if idle.any():
        usual = np.minimum(np.median(spreads[counts]), 2 * spans)
        spreads = np.where(idle, np.maximum(spreads, usual), spreads)
    return np.where(spans > 0, spreads, 1.0)


class Problem:
    """A network in training sees `(clamped reading - centre) / spread`, and gives logits or
    standardised targets. `raw` turns it into one over readings and in the targets' own units.
    """

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = data, settings
        self.labels: list[Any] = []
        if settings.task == "classify":
            self.labels, self.classes = class_indices(data, settings)
            self.ranges = Ranges.of(data.X, data.channels)
            if settings.start is None:  # a network trained elsewhere may rely on the tails
                self.ranges = self.ranges.separating(data.X, self.classes)
        else:
            self.ranges = Ranges.of(data.X, data.channels, "covering")
        sample = self.ranges.sample.clip(self.ranges.low, self.ranges.high)
        spread = _spreads(sample, self.ranges)
        self.centre = np.tile(sample.mean(axis=0), data.window)
        self.spread = np.tile(spread, data.window)
        if settings.task == "anomaly":
            self.ranges = self.ranges.widened(ANOMALY_ROOM)
        elif settings.task == "regress":
            self.ranges = self.ranges.with_headroom()
        self.last = "linear"
        """The last layer's activation."""
        self.output_scale: Any = 1.0
        self.output_offset: Any = 0.0
        self.loss: Loss
        self.targets: Floats
        if settings.task == "classify":
            self._classify()
        elif settings.task == "anomaly":
            self._reproduce()
        else:
            self._map()
        self.sizing = Sizing(data, settings, self.ranges, labels=self.labels)

    @property
    def outputs(self) -> int:
        return self.targets.shape[1] if self.targets.ndim == 2 else len(self.labels)

    @cached_property
    def is_crisp(self) -> bool:
        """Whether an answer is simply right or wrong."""
        fires = isinstance(self.loss, Logistic) and np.isin(self.targets, (0, 1)).all()
        return bool(self.labels or fires)

    @property
    def is_curve(self) -> bool:
        """Whether real targets are fitted from a random start."""
        fresh = self.settings.start is None and self.settings.task != "anomaly"
        return fresh and isinstance(self.loss, Squared)

    @cached_property
    def rows(self) -> Floats:
        """The standardised readings, each row followed by a 1."""
        return self._standardise(None)

    def coded_rows(self, lowering: Lowering) -> Floats:
        """As `rows`, but only as fine as their codes."""
        return self._standardise(lowering)

    @cached_property
    def sample(self) -> Rows:
        """Enough of the rows to judge a network on."""
        return sample_rows(np.arange(len(self.data)), 4096)

    @cached_property
    def repeats(self) -> Floats:
        """How often each row is shown in an epoch: more often in a rare class, but short of
        parity, which would trade many false alarms for each extra find.
        """
        if not self.labels:
            return np.ones(len(self.data), np.intp)
        counts = np.bincount(self.classes)
        shortfall = counts.max() / 2 / np.maximum(counts, 1)
        return np.maximum(np.rint(shortfall**0.6), 1).astype(np.intp)[self.classes]

    def mean_loss(self, sums: Floats, rows: Rows) -> float:
        """`sums` are rows by outputs, for the given rows."""
        losses = self.loss.of_rows(np.ascontiguousarray(sums.T), self.targets[rows])
        return float(np.average(losses, weights=self.repeats[rows]))

    def mistakes(self, sums: Floats, rows: Rows) -> float:
        """The share of the rows that a crisp problem's `sums` get wrong."""
        if isinstance(self.loss, CrossEntropy):
            wrong = sums.argmax(axis=1) != self.targets[rows]
        else:
            wrong = ((sums > 0) != self.targets[rows]).any(axis=1)
        return float(np.average(wrong, weights=self.repeats[rows]))

    def raw(self, network: Network) -> Network:
        over_readings = network.after(1 / self.spread, -self.centre / self.spread)
        return over_readings.scaled(self.output_scale, self.output_offset)

    def standard(self, network: Network) -> Network:
        """The inverse of `raw`."""
        scale = 1 / self.output_scale
        return network.after(self.spread, self.centre).scaled(scale, -self.output_offset * scale)

    def standard_sums(self, sums: Floats) -> Floats:
        return (sums - self.output_offset) / self.output_scale

    def weight_steps(self, grids: Sequence[Grid]) -> list[Floats]:
        """The steps of a `raw` network's grids, as they are in the standardised network."""
        steps = [grid.weight_steps for grid in grids]
        steps[0] = steps[0] * self.spread
        steps[-1] = steps[-1] / np.reshape(self.output_scale, (-1, 1))
        return steps

    def _standardise(self, lowering: Lowering | None) -> Floats:
        X, window = self.data.X, self.data.window
        low, high = np.tile(self.ranges.low, window), np.tile(self.ranges.high, window)
        rows = np.ones((len(X), X.shape[1] + 1), np.float32)
        size = max(2**15 // X.shape[1], 1)
        for start in range(0, len(X), size):
            chunk = X[start : start + size]
            if lowering is None:
                values = chunk.clip(low, high)
            else:
                values = lowering.encoder.codes(chunk) * lowering.scale.step + lowering.scale.zero
            values -= self.centre
            np.divide(values, self.spread, out=rows[start : start + size, :-1], casting="same_kind")
        return rows

    def _classify(self) -> None:
        start, activation = self.settings.start, self.settings.activation
        if start is None and len(self.labels) == 2 and activation in _FIRING:
            self._fire(str(activation), self.classes[:, None])
        elif start is not None and start.shape[-1] == 1 and len(self.labels) == 2:
            self._fire(start.layers[-1].activation, self.classes[:, None])
        else:
            self.loss, self.targets = CrossEntropy(len(self.labels)), self.classes

    def _map(self) -> None:
        y = np.asarray(self.data.y, np.float64).reshape(len(self.data), -1)
        start, activation = self.settings.start, self.settings.activation
        last = "linear"
        if start is not None:
            last = start.layers[-1].activation
        elif self.settings.task == "associate" and activation != "linear":
            if activation in ("sigmoid", "tanh"):
                inside = y.min() >= (0 if activation == "sigmoid" else -1) and y.max() <= 1
                last = activation if inside else last
            elif np.isin(y, (0, 1)).all():
                last = "step"
            elif np.isin(y, (-1, 1)).all():
                last = "sign"
        if last in _FIRING:
            self._fire(last, (y + 1) / 2 if last in ("sign", "tanh") else y)
            return
        if not np.abs(y).max() < 1e30:
            raise InputError("a target is past 1e30; rescale it")
        self.last, spread = last, y.std(axis=0)
        self.output_offset = y.mean(axis=0)
        # A constant target gets so small a scale that whatever is learnt vanishes.
        self.output_scale = np.maximum(spread, 1e-9 * np.abs(self.output_offset) + 1e-25)
        self.loss, self.targets = Squared(), self.standard_sums(y).astype(np.float32)

    def _fire(self, activation: str, truths: Floats) -> None:
        self.last, self.loss, self.targets = activation, Logistic(), truths.astype(np.float32)
        self.output_scale = 0.5 if activation == "tanh" else 1.0
        # Crisp targets fix where an output crosses over, and leave its steepness to the slope.
        if self.is_crisp:
            self.output_scale *= self.settings.slope or 1.0

    def _reproduce(self) -> None:
        self.loss, self.targets = Squared(), self.rows[:, :-1]
        self.output_scale, self.output_offset = self.spread, self.centre
