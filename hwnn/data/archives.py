"""NumPy's .npz and .npy files, as tables."""

import re
import zlib
from collections.abc import Sequence
from math import prod
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from hwnn import limits
from hwnn.data.arrays import check_size
from hwnn.data.layout import Layout
from hwnn.data.notation import LARGEST, Decimals, fault
from hwnn.data.table import Cells
from hwnn.errors import InputError
from hwnn.model.columns import default_names, window_names

_NAME_LISTS = ("columns", "feature_names")


class Archive:
    """Each array gives a column, or several. All have one entry for each row."""

    unit = "row"

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self.window = 1
        self.usual_targets: tuple[str, ...] = ()
        arrays = _load(stream, name)
        lists = [arrays.pop(key) for key in _NAME_LISTS if key in arrays]
        if len({array.shape[:1] for array in arrays.values()}) != 1 or not all(
            array.size and array.ndim >= 1 for array in arrays.values()
        ):
            shapes = ", ".join(f"{key} {array.shape}" for key, array in arrays.items())
            raise InputError(
                f"{name} must hold arrays with one entry for each row, but holds "
                f"{shapes or 'none'}; save just X and y"
            )
        self._columns: list[NDArray[Any]] = []
        header: list[str] = []
        for key, array in arrays.items():
            names = self._names(key, array, lists, alone=len(arrays) == 1)
            if key.lower() == "y":
                self.usual_targets = names
            header += names
            self._columns += list(array.reshape(len(array), -1).T)
        numeric = {i for i, column in enumerate(self._columns) if column.dtype.kind in "biuf"}
        words = {
            i: (0, str(column[0])) for i, column in enumerate(self._columns) if i not in numeric
        }
        self.layout = Layout(
            tuple(header), 0, frozenset(numeric), frozenset(range(len(header))), words
        )

    def _names(
        self, key: str, array: NDArray[Any], lists: Sequence[NDArray[Any]], *, alone: bool
    ) -> tuple[str, ...]:
        count = array[0].size
        if array.ndim == 1 or (count == 1 and key.lower() != "x"):
            return (key,)
        given = [tuple(map(str, names)) for names in lists if names.shape == array.shape[-1:]]
        if array.ndim == 3:
            self.window = array.shape[1]
            return window_names(given[0] if given else default_names(array.shape[2]), self.window)
        if given and key.lower() != "y":
            return given[0]
        if alone:
            return ("",) * count
        if re.fullmatch(r"(?i)x(_\w+)?|arr_0|data", key):
            return default_names(count)
        return tuple(f"{key}{index}" for index in range(count))

    def read(self, numbers: Sequence[int], texts: Sequence[int], *, blanks: bool = False) -> Cells:
        names, rows = self.layout.names, np.arange(len(self._columns[0]))
        words = np.empty((len(rows), len(texts)), object)
        for index, column in enumerate(texts):
            words[:, index] = self._columns[column].astype(str)
        for column in set(numbers) - self.layout.numeric:
            raise InputError(f"{self.name}: {names[column]!r} must hold real numbers")
        chosen = [self._columns[column] for column in numbers]
        values = np.stack(chosen, 1, dtype=np.result_type(np.float32, *{c.dtype for c in chosen}))
        cells = Cells(self.name, self.unit, rows, values, words, Decimals())
        bad = abs(values) >= LARGEST if blanks else ~(abs(values) < LARGEST)
        for row, index in np.argwhere(bad)[:1]:
            place = cells.place(row, names[numbers[index]])
            raise InputError(f"{place}: {fault(str(values[row, index]))}")
        return cells


def _load(stream: IO[bytes], name: str) -> dict[str, NDArray[Any]]:
    try:
        if is_zipfile(stream):
            with ZipFile(stream) as bundle:
                entries = bundle.infolist()
                limits.check(len(entries), limits.COLUMNS, f"arrays in {name}", "save just X and y")
                size = sum(entry.file_size for entry in entries)
                limits.check(size, 4 * limits.CELLS, f"unpacked bytes in {name}", "use fewer rows")
                for entry in entries:
                    _check_claim(bundle.open(entry), name)
                arrays = {
                    entry.filename.removesuffix(".npy"): npy.read_array(bundle.open(entry))
                    for entry in entries
                }
        else:
            stream.seek(0)
            _check_claim(stream, name)
            stream.seek(0)
            arrays = {"X": npy.read_array(stream)}
    except InputError:
        raise
    except (ValueError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"{name} is damaged or no NumPy file ({error!s:.80}); save it again with numpy.savez"
        ) from None
    for key, array in list(arrays.items()):
        if array.dtype.names:
            arrays.update({field: array[field] for field in arrays.pop(key).dtype.names or ()})
    return arrays


def _check_claim(stream: IO[bytes], name: str) -> None:
    """Refuse an array by its header, before any of it is unpacked."""
    old = npy.read_magic(stream) == (1, 0)
    shape, _, kind = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if kind.hasobject:
        raise InputError(
            f"{name} holds Python objects, and hwnn never unpickles; "
            "save arrays of numbers or text, as in numpy.savez(f, X=X, y=y.astype(str))"
        )
    check_size(prod(shape[:1]), prod(shape[1:]), name)
    limits.check(
        prod(shape) * kind.itemsize, 4 * limits.CELLS, f"bytes in {name}", "use fewer rows"
    )
