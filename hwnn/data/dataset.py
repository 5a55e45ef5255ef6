"""Rows of readings with their names and targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

SUPERVISED = ("classify", "regress", "associate")
MOST_INFERRED_CLASSES = 32


def holds_classes(y: NDArray[Any]) -> bool:
    """Whether targets are taken for classes when no task is named: text, or a few whole numbers."""
    if y.ndim > 1 or y.dtype.kind == "f":
        return False
    return y.dtype.kind not in "iu" or len(np.unique(y)) <= MOST_INFERRED_CLASSES


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    X: NDArray[Any]
    """Rows by `window * len(channels)` readings, oldest sample first. NaN only for recall."""
    channels: tuple[str, ...]
    y: NDArray[Any] | None = None
    """One value per row for one target, or rows by targets for several.

    Whole numbers are ints and other numbers floats. Labels are text where a number would lose
    their spelling.
    """
    targets: tuple[str, ...] = ()
    window: int = 1
    spans: NDArray[np.int64] | None = None
    """Where each window starts and stops (exclusive) among all samples, if windows can overlap."""

    def __len__(self) -> int:
        return len(self.X)

    def sample(self, most: int) -> "Dataset":
        """At most `most` rows, in a shuffled order that never changes."""
        return self.take(np.random.default_rng(0).permutation(len(self))[:most])

    def take(self, rows: NDArray[Any]) -> "Dataset":
        return replace(
            self,
            X=self.X[rows],
            y=None if self.y is None else self.y[rows],
            spans=None if self.spans is None else self.spans[rows],
        )
