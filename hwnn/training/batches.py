"""Shuffled, noisy batches of a problem's rows."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hwnn.network import Floats
from hwnn.training.problem import Problem
from hwnn.training.splits import Rows

_CHUNK_READINGS = 2**17
_MOST_SHAPED_INPUTS = 256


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
        """The Gaussian noise that is added to each input, as a share of its deviation."""
        width = max(self._rows.shape[1], problem.outputs)
        self._count = self.size * min(max(_CHUNK_READINGS // (self.size * width), 1), 25)
        self._batches = self._generate()

    def __iter__(self) -> Iterator[tuple[Floats, Floats]]:
        return self._batches

    @cached_property
    def _normal(self) -> Floats:
        """Drawing noise afresh would take longer than learning from it."""
        normal = self._rng.standard_normal((self._count + 64, self._rows.shape[1]), np.float32)
        sample = self._rows[self._problem.sample[:: len(self._problem.sample) // 1024 or 1]]
        # A heavy tail swells the deviation, and such noise would drown the ordinary readings.
        scale, bulk = sample.std(axis=0), np.ptp(np.quantile(sample, [0.1, 0.9], axis=0), axis=0)
        scale = np.where(bulk > 0, np.minimum(scale, bulk / 2), scale)
        if sample.shape[1] <= min(_MOST_SHAPED_INPUTS, len(sample) // 4):
            # The signal may be a small difference between two inputs, as in a sensor bridge.
            centred = (sample - sample.mean(axis=0)) / (scale + 1e-9)
            variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
            normal = (
                normal * np.minimum(variances.clip(0) ** 0.5 / 2 / self.noise, 1) @ directions.T
            )
        return (normal * scale).astype(np.float32)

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
