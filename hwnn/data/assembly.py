"""Joining the cells of several files into one `Dataset`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hwnn.data.arrays import check_size
from hwnn.data.dataset import Dataset
from hwnn.data.table import Cells
from hwnn.data.windows import window_starts


def assemble(
    files: Sequence[Cells],
    y: NDArray[Any] | None,
    *,
    channels: Sequence[str],
    targets: Sequence[str],
    window: int,
    stride: int,
    classes: bool,
) -> Dataset:
    """`y` has an entry for each row of each file. A window takes that of its last sample."""
    width = window * len(channels)
    parts, firsts, lasts, offset = [], [], [], 0
    for cells in files:
        count = len(cells.lines)
        if cells.numbers.shape[1] == width:  # Each row is a whole window already.
            starts, length = np.arange(count), 1
            parts.append(cells.numbers)
        else:
            labels = y[offset : offset + count] if classes and y is not None else None
            starts, length = window_starts(cells, window, stride, labels), window
            check_size(len(starts), width, cells.source)
            views = sliding_window_view(cells.numbers.reshape(-1), width)
            parts.append(views[starts * len(channels)])
        firsts.append(offset + starts)
        lasts.append(offset + starts + length - 1)
        offset += count
        check_size(sum(map(len, parts)), width)
    first, last = np.concatenate(firsts), np.concatenate(lasts)
    overlapping = (first[1:] <= last[:-1]).any()
    return Dataset(
        X=parts[0] if len(parts) == 1 else np.concatenate(parts),
        channels=tuple(channels),
        y=None if y is None else y[last],
        targets=tuple(targets),
        window=window,
        spans=np.stack([first, last + 1], 1) if overlapping else None,
    )


def side_by_side(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return columns[0] if len(columns) == 1 else np.stack(columns, 1)


def label_each_row(files: Sequence[Cells], labels: NDArray[Any]) -> NDArray[Any]:
    return np.repeat(labels, [len(cells.lines) for cells in files])
