"""Cutting a file of samples into windows."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.data.table import Cells
from hwnn.errors import InputError, warn

_Piece = tuple[int, int]


def window_starts(
    cells: Cells, window: int, stride: int, classes: NDArray[Any] | None = None
) -> NDArray[np.int64]:
    """The first sample of each window.

    Captures of one window each are taken as they are. Anything longer is a continuous log, cut
    every `stride` samples, and never across an empty line or from one class into the next.
    """
    pieces = _mended(_between_empty_lines(cells.lines), window)
    if classes is not None and not _are_captures(pieces, window):
        runs = _split(pieces, classes)
        # Where classes last for less than a window, each is a verdict on the samples before it.
        if 2 * sum(stop - start for start, stop in runs if stop - start >= window) >= len(classes):
            pieces = runs
            if not all(stop - start == window for start, stop in runs):
                return _cut(cells, pieces, window, stride)
    if _are_captures(pieces, window):
        return _captures(cells, pieces, window, classes)
    return _cut(cells, pieces, window, stride)


def _between_empty_lines(lines: NDArray[Any]) -> list[_Piece]:
    steps = np.diff(lines)
    # Some loggers put an empty line after every sample, so only a wider gap separates.
    edges = np.flatnonzero(steps > steps.min()) + 1 if len(steps) else steps
    return list(pairwise([0, *edges.tolist(), len(lines)]))


def _mended(pieces: list[_Piece], window: int) -> list[_Piece]:
    """Join the two halves of a capture that a stray empty line has split."""
    if not any(stop - start == window for start, stop in pieces):
        return pieces
    mended: list[_Piece] = []
    for start, stop in pieces:
        if mended and stop - mended[-1][0] == window:
            start = mended.pop()[0]
        mended.append((start, stop))
    return mended


def _are_captures(pieces: list[_Piece], window: int) -> bool:
    return 2 * sum(stop - start == window for start, stop in pieces) >= len(pieces)


def _split(pieces: list[_Piece], classes: NDArray[Any]) -> list[_Piece]:
    changes = np.flatnonzero(classes[1:] != classes[:-1]) + 1
    return list(pairwise(sorted({0, *changes.tolist(), *(stop for _, stop in pieces)})))


def _captures(
    cells: Cells, pieces: list[_Piece], window: int, classes: NDArray[Any] | None
) -> NDArray[np.int64]:
    for number, (start, stop) in enumerate(pieces, 1):
        if (stop - start) % window:
            raise InputError(
                f"{cells.place(start)}: capture {number} has {stop - start} samples, but the "
                f"window is {window}; delete it or record it again"
            )
    starts = np.arange(0, len(cells.lines), window)
    if classes is not None:
        for row in np.flatnonzero(classes != np.repeat(classes[starts], window))[:1]:
            raise InputError(
                f"{cells.place(row)}: the label changes within a capture; "
                "give all its samples the same label"
            )
    return starts


def _cut(cells: Cells, pieces: list[_Piece], window: int, stride: int) -> NDArray[np.int64]:
    lengths = [stop - start for start, stop in pieces]
    if max(lengths) < window:
        usual = max(set(lengths), key=lengths.count)
        start = pieces[lengths.index(usual)][0]
        raise InputError(
            f"{cells.place(start)}: this capture has {usual} samples, but the window is {window}; "
            f"record longer ones, or train with --window {usual}"
        )
    starts = [np.arange(start, stop - window + 1, stride) for start, stop in pieces]
    ends = [
        some[-1] + window if len(some) else start
        for some, (start, _) in zip(starts, pieces, strict=True)
    ]
    left = [(end, stop - end) for end, (_, stop) in zip(ends, pieces, strict=True) if end < stop]
    if left:
        warn(
            f"{cells.place(left[0][0])}: {sum(count for _, count in left):,} sample(s)"
            f"{f' here and in {len(left) - 1} other place(s)' * (len(left) > 1)} "
            f"do not fill a window of {window} and are left out"
        )
    return np.concatenate(starts)
