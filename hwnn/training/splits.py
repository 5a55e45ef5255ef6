"""Dividing rows into those that are learnt from and those that judge the result."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hwnn.data import Dataset

Rows = NDArray[np.intp]

LEAST_ROWS = 20
"""Fewer rows are too few to split."""


def hold_out(
    data: Dataset, count: int, rng: np.random.Generator, *, by_class: bool
) -> tuple[Rows, Rows]:
    """The rows to keep, and about `count` others. Every class keeps at least one row."""
    held = _positions(data, rng, by_class) >= 1 - count / len(data)
    if (
        not by_class
        and data.y is not None
        and data.spans is None
        and data.X.shape[1] * 40 < len(data)
    ):
        held[data.X.argmin(axis=0)] = held[data.X.argmax(axis=0)] = False  # a curve needs its ends
    return _divide(data, held, by_class)


def folds(
    data: Dataset, count: int, rng: np.random.Generator, *, by_class: bool
) -> Iterator[tuple[Rows, Rows]]:
    """For each of `count` folds, the rows to keep and the rows to hold out."""
    fold = (_positions(data, rng, by_class) * count).astype(int)
    for number in range(count):
        kept, held = _divide(data, fold == number, by_class)
        if len(held):
            yield kept, held


def is_table(data: Dataset) -> bool:
    """Whether the rows define a mapping to be learnt whole, so that none can stand for unseen ones:
    every combination of some bits, or bit patterns that each have targets of their own.
    """
    rows, inputs = data.X.shape
    complete = inputs <= 16 and rows == 2**inputs
    if not (complete or (data.y is not None and data.y.ndim == 2 and rows <= 1024)):
        return False
    high = np.equal(data.X, data.X.max(axis=0))
    if (
        not (high | np.equal(data.X, data.X.min(axis=0))).all()
        or len(np.unique(high, axis=0)) < rows
    ):
        return False
    y = np.asarray(data.y)
    return complete or (len(np.unique(y)) <= 2 and len(np.unique(y, axis=0)) >= 0.9 * rows)


def _classes(data: Dataset, by_class: bool) -> Rows:
    if by_class and data.y is not None:
        return np.unique(data.y, return_inverse=True)[1]
    return np.zeros(len(data), np.intp)


def _positions(data: Dataset, rng: np.random.Generator, by_class: bool) -> NDArray[np.float64]:
    """Each row's place from 0 to 1 in its class: shuffled, but in time order for windows that
    overlap, so that a split cuts a log in few places.
    """
    classes = _classes(data, by_class)
    keys = rng.permutation(len(data)) if data.spans is None else data.spans[:, 0]
    order = np.argsort(classes * (keys.max() + 1) + keys, kind="stable")
    sizes = np.bincount(classes)
    ranks = np.empty(len(data))
    ranks[order] = np.arange(len(data)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return (ranks + rng.random(len(sizes))[classes]) / sizes[classes]


def _divide(data: Dataset, held: NDArray[np.bool_], by_class: bool) -> tuple[Rows, Rows]:
    classes = _classes(data, by_class)
    while True:
        kept = ~held if data.spans is None else ~held & ~_overlaps(data.spans, data.spans[held])
        lost = np.bincount(classes, kept)[classes] == 0
        if not lost.any():
            return np.flatnonzero(kept), np.flatnonzero(held)
        # A class that would be left with nothing to learn from is not held out at all.
        blocking = lost if data.spans is None else _overlaps(data.spans, data.spans[lost])
        held = held & ~blocking


def _overlaps(spans: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of `spans` share a sample with any of `others`."""
    started = np.searchsorted(np.sort(others[:, 0]), spans[:, 1], side="left")
    ended = np.searchsorted(np.sort(others[:, 1]), spans[:, 0], side="right")
    return started > ended
