"""Arrays, lists and data frames as a `Dataset`."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.data.dataset import Dataset
from hwnn.errors import InputError, whole_number
from hwnn.model.columns import as_numbers, default_names, find_columns, window_names

FLOAT64_EXACT = 2**53


def as_dataset(
    X: Any, y: Any = None, *, window: int | None = None, task: str | None = None
) -> Dataset:
    """Check rows and their targets, and name them after a data frame's columns.

    `X` is rows by inputs, rows by samples by channels, one input's values, or a `Dataset`.
    `window` splits flat rows into that many samples. With a data frame, `y` may name a column.
    NaN stands for an unknown bit where `task` is "recall", and is refused elsewhere.
    """
    if isinstance(X, Dataset):
        if y is not None:
            raise InputError("a Dataset holds its own targets, so leave out y")
        if window not in (None, X.window):
            raise InputError(f"the Dataset has a window of {X.window}, not {window}")
        return X
    if isinstance(y, str):
        X, y = _split_frame(X, y)
    rows, channels, window = _readings(X, window)
    check_size(*rows.shape)
    _check_finite(rows, channels, blanks=task == "recall")
    if y is None:
        return Dataset(X=rows, channels=channels, window=window)
    values, targets = _targets(y)
    if len(values) != len(rows):
        raise InputError(f"X has {len(rows):,} rows but y has {len(values):,}; they must match")
    return Dataset(X=rows, channels=channels, y=values, targets=targets, window=window)


def check_size(rows: int, columns: int, source: str = "") -> None:
    where = source and f" in {source}"
    limits.check(rows, limits.ROWS, f"rows{where}", "use a sample of them")
    limits.check(columns, limits.COLUMNS, f"inputs{where}", "use fewer, or a shorter --window")
    limits.check(rows * columns, limits.CELLS, f"readings{where}", "use a sample of the rows")


def channels_of(names: Sequence[str], window: int) -> tuple[str, ...]:
    """The channels of flat windows whose columns are named as a model's: `ax[0]`, `ay[0]`, ..."""
    channels = tuple(name.removesuffix("[0]") for name in names[: len(names) // window])
    return channels if window_names(channels, window) == tuple(names) else ()


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Finite floats as ints, if all of them are whole."""
    if values.dtype.kind == "f" and ((values % 1 == 0) & (abs(values) < FLOAT64_EXACT)).all():
        return values.astype(np.int64)
    return values


def _split_frame(frame: Any, target: str) -> tuple[Any, Any]:
    if not hasattr(frame, "columns"):
        raise InputError(f"y can name a column, as {target!r} does, only if X is a data frame")
    name = frame.columns[find_columns([target], list(frame.columns), "the data frame")[0]]
    return frame[[column for column in frame.columns if column != name]], frame[name]


def column_names(table: Any) -> tuple[str, ...]:
    """What a frame or a series calls its columns. Mere positions are no names."""
    names = list(table.columns) if hasattr(table, "columns") else [getattr(table, "name", None)]
    if not any(isinstance(name, str) and name for name in names):
        return ()
    for name, count in Counter(map(str, names)).items():
        if count > 1:
            raise InputError(f"the data frame has {count} columns named {name!r}; rename one")
    return tuple(map(str, names))


def _readings(X: Any, window: int | None) -> tuple[NDArray[Any], tuple[str, ...], int]:
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError(f"X must be rows, not a file name; use hwnn.data.read_training({X!r})")
    if hasattr(X, "toarray"):
        check_size(X.shape[0], X.shape[-1])
        X = X.toarray()
    names = column_names(X)
    rows = _frame_numbers(X) if hasattr(X, "columns") else as_numbers(X)
    if not 1 <= rows.ndim <= 3:
        raise InputError(
            f"X must be rows by inputs, or rows by samples by channels, not the shape {rows.shape}"
        )
    if not rows.size:
        raise InputError(f"X is empty: its shape is {rows.shape}")
    if rows.ndim == 3 and window not in (None, rows.shape[1]):
        raise InputError(f"X has {rows.shape[1]} samples in a row, but the window is {window}")
    if window is None:
        window = rows.shape[1] if rows.ndim == 3 else 1
    window = whole_number("--window", window, 1, limits.COLUMNS)
    rows = rows.reshape(len(rows), -1)
    count, extra = divmod(rows.shape[1], window)
    if extra:
        raise InputError(f"rows of {rows.shape[1]} readings do not split into {window} samples")
    if rows.dtype.kind == "b":
        rows = rows.astype(np.uint8)
    return rows, channels_of(names, window) or default_names(count), window


def _frame_numbers(frame: Any) -> NDArray[Any]:
    try:
        return as_numbers(frame)
    except InputError:
        for name in frame.columns:
            try:
                as_numbers(frame[name])
            except InputError:
                raise InputError(
                    f"column {name!r} holds text, dates or blanks; drop it, or make it numbers"
                ) from None
        raise


def _check_finite(rows: NDArray[Any], channels: tuple[str, ...], *, blanks: bool) -> None:
    if rows.dtype.kind != "f" or np.isfinite([rows.min(), rows.max()]).all():
        return
    bad = np.isinf(rows) if blanks else ~np.isfinite(rows)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        value = "NaN" if np.isnan(rows[row, column]) else "infinite"
        raise InputError(
            f"row {row}, input {channels[column % len(channels)]!r} is {value}; "
            "fill it in or drop the row"
        )


def _targets(y: Any) -> tuple[NDArray[Any], tuple[str, ...]]:
    try:
        # NumPy would turn the NaN in a list of text into the label "nan".
        values = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    except ValueError:
        raise InputError("every row of y must hold the same number of targets") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"y must hold a target or several for each row, not {values.shape}")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.dtype.kind in "OT":
        values = _one_type(values.astype(object))
    if values.dtype.kind == "S":
        values = values.astype(str)
    if values.dtype.kind not in "biufU":
        raise InputError(f"y must hold labels or real numbers, not {values.dtype}")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise InputError(f"row {row} of y is NaN or infinite; fill it in or drop the row")
    return narrowed(values), column_names(y)


def _one_type(values: NDArray[Any]) -> NDArray[Any]:
    """Python objects as bools, ints, floats or text."""
    kinds = set(map(type, values.flat))
    if all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return values.astype(bool)
    if all(issubclass(kind, Integral) for kind in kinds) and abs(values).max() < 2**63:
        return values.astype(np.int64)
    if all(issubclass(kind, Real) for kind in kinds):
        return values.astype(np.float64)
    if not all(issubclass(kind, str) for kind in kinds):
        for (row, *_), value in np.ndenumerate(values):
            if not isinstance(value, str | Real) or value != value:
                raise InputError(
                    f"row {row} of y is {value!r:.40}, not a label or a number; "
                    "fill it in or drop the row"
                )
    return values.astype(str)
