"""Rows and targets in the standard form that gradient descent learns from."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.model.columns import listing
from hwnn.network import Floats, Network
from hwnn.quantize import Lowering, Ranges, sample_rows
from hwnn.training.losses import CrossEntropy, Logistic, Loss, Squared
from hwnn.training.settings import Settings
from hwnn.training.sizing import Sizing
from hwnn.training.splits import Rows

_FIRING = ("step", "sign", "sigmoid", "tanh")
_CHUNK_READINGS = 2**18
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
    places = {str(label): n for n, label in enumerate(labels)} | {
        x: n for n, x in enumerate(labels)
    }
    order = [places.get(label, places.get(str(label))) for label in found.tolist()]
    if None in order:
        unknown = found[order.index(None)]
        raise InputError(f"the class {str(unknown)!r} is not among the labels, {listing(labels)}")
    return labels, np.array(order)[indices]


class Problem:
    """A network in training sees `(clamped reading - centre) / spread`, and gives logits or
    standardised targets. `raw` turns it into one over readings and in the targets' own units.
    """

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = data, settings
        kind = "robust" if settings.task == "classify" else "covering"
        self.ranges = Ranges.of(data.X, data.channels, kind)
        sample = self.ranges.sample.clip(self.ranges.low, self.ranges.high)
        span = self.ranges.high - self.ranges.low
        # A floor on the spread keeps a rarely active input from gaining huge weights.
        spread = np.where(span > 0, np.maximum(sample.std(axis=0), span / 6), 1.0)
        self.centre = np.tile(sample.mean(axis=0), data.window)
        self.spread = np.tile(spread, data.window)
        if settings.task == "anomaly":
            self.ranges = self.ranges.widened(ANOMALY_ROOM)
        self.labels: list[Any] = []
        self.last = "linear"
        """The last layer's activation."""
        self.output_scale: Any = 1.0
        self.output_offset: Any = 0.0
        self.loss: Loss
        self.targets: Floats
        {"classify": self._classify, "anomaly": self._reproduce}.get(
            str(settings.task), self._map
        )()
        self.sizing = Sizing(data, settings, self.ranges, labels=self.labels)

    @property
    def outputs(self) -> int:
        return self.targets.shape[1] if self.targets.ndim == 2 else len(self.labels)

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

    def raw(self, network: Network) -> Network:
        over_readings = network.after(1 / self.spread, -self.centre / self.spread)
        return over_readings.scaled(self.output_scale, self.output_offset)

    def standard(self, network: Network) -> Network:
        """The inverse of `raw`."""
        scale = 1 / self.output_scale
        return network.after(self.spread, self.centre).scaled(scale, -self.output_offset * scale)

    def standard_sums(self, sums: Floats) -> Floats:
        return (sums - self.output_offset) / self.output_scale

    def weight_steps(self, grids: Any) -> list[Floats]:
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
        self.labels, self.classes = class_indices(self.data, self.settings)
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

    def _reproduce(self) -> None:
        self.loss, self.targets = Squared(), self.rows[:, :-1]
        self.output_scale, self.output_offset = self.spread, self.centre


class Batches:
    """Endless shuffled batches of rows and wanted outputs. `noise` may change at any time."""

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        size: int,
        among: Rows | None = None,
        rows: Floats | None = None,
        noise: float = 0.0,
    ) -> None:
        self._problem, self._rng = problem, rng
        self._rows = problem.rows if rows is None else rows
        among = np.arange(len(self._rows)) if among is None else among
        self._epoch = np.repeat(among, problem.repeats[among])
        self.size = min(size, len(self._epoch))
        self.noise = noise
        """The deviation of the Gaussian noise that is added to each standardised input."""
        width = max(self._rows.shape[1], problem.outputs)
        self._count = self.size * min(max(_CHUNK_READINGS // (self.size * width), 1), 25)
        self._batches = self._generate()

    def __iter__(self) -> Iterator[tuple[Floats, Floats]]:
        return self._batches

    @cached_property
    def _normal(self) -> Floats:
        """Drawing noise afresh would take longer than learning from it."""
        normal = self._rng.standard_normal((self._count + 64, self._rows.shape[1]), np.float32)
        return normal * (np.ptp(self._rows[self._problem.sample], axis=0) > 0)

    def _generate(self) -> Iterator[tuple[Floats, Floats]]:
        order = np.empty(0, np.intp)
        while True:
            if len(order) < self._count:
                epochs = np.tile(self._epoch, (self._count // len(self._epoch) + 1, 1))
                order = np.concatenate([order, self._rng.permuted(epochs, axis=1).ravel()])
            chosen, order = order[: self._count], order[self._count :]
            rows = self._rows.take(chosen, axis=0)
            if self.noise:
                rows += self._normal[self._rng.integers(64) :][: self._count] * float(self.noise)
            wanted = self._problem.loss.wanted(self._problem.targets.take(chosen, axis=0))
            for start in range(0, self._count, self.size):
                yield rows[start : start + self.size], wanted[start : start + self.size]
