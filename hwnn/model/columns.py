"""Matching a table's columns to a model's inputs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.errors import InputError


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def position_name(index: int) -> str:
    """The name of a column in a file with no header."""
    return f"column{index + 1}"


def window_names(channels: Sequence[str], window: int) -> tuple[str, ...]:
    """The name of each place in a row."""
    if window == 1:
        return tuple(channels)
    return tuple(f"{name}[{sample}]" for sample in range(window) for name in channels)


def are_unnamed(names: Sequence[str]) -> bool:
    """Whether these names were made up by hwnn, for an array or a file with no header."""
    by_position = all(re.fullmatch(r"column\d+", name) for name in names)
    return by_position or tuple(names) == default_names(len(names))


def fold(name: object) -> str:
    """A name without the differences that people do not mean: case, spaces and underscores."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    # Between digits a gap does matter: pixel 1_11 is not pixel 11_1.
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s_]+", "_", text))


def listing(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def find_columns(wanted: Sequence[str], header: Sequence[object], source: str) -> list[int]:
    """The position in `header` of each wanted name: spelt the same, or else alike."""
    alike = defaultdict(list)
    for position, name in enumerate(header):
        alike[fold(name)].append(position)
    if missing := [name for name in wanted if fold(name) not in alike]:
        raise InputError(
            f"{source} has no column {listing(missing)}; its columns are {listing(header)}"
        )
    positions = []
    for name in wanted:
        found = [p for p in alike[fold(name)] if str(header[p]) == name] or alike[fold(name)]
        if len(found) > 1:
            raise InputError(f"{source} has {len(found)} columns named {name!r}; rename one")
        positions.append(found[0])
    if len(set(positions)) < len(set(wanted)):
        twin = next(p for p in positions if positions.count(p) > 1)
        raise InputError(f"{source}: {str(header[twin])!r} could be two columns; spell both out")
    return positions


def input_columns(wanted: Sequence[str], header: Sequence[object], source: str) -> list[int]:
    """As `find_columns`, but inputs that never had names take the columns in order."""
    unnamed = are_unnamed(wanted)
    if unnamed and len(header) == len(wanted) and not set(wanted) & set(map(fold, header)):
        return list(range(len(wanted)))
    return find_columns(wanted, header, source)


def as_numbers(rows: Any) -> NDArray[Any]:
    """An array of real numbers, uncopied where it already is one. Gaps become NaN."""
    try:
        if hasattr(rows, "filled") and np.ma.is_masked(rows):
            rows = rows.astype(np.float64).filled(np.nan)
        array = np.asarray(rows)
        if array.dtype.kind in "cmM":
            raise TypeError(f"they are of type {array.dtype}")
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows must be equally long and hold only numbers: {error}") from None
