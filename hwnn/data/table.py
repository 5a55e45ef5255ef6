"""Reading chosen columns of a table, with every fault placed by file, line and column."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.data.arrays import check_size
from hwnn.data.layout import find_layout, is_remark
from hwnn.data.notation import LARGEST, Decimals, hides_thousands, is_numeric
from hwnn.data.sources import Chunk, Row, SheetSource, TextSource
from hwnn.errors import InputError, warn
from hwnn.model.columns import fold

_PLOTTER_CELL = re.compile(r"[A-Za-z_][\w ]*: ?-?[\d.]+")
_Part = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Cells:
    """The chosen columns of one file."""

    source: str
    unit: str
    lines: NDArray[Any]
    """Where each row stands in the file."""
    numbers: NDArray[Any]
    texts: NDArray[Any]
    decimals: Decimals

    def place(self, row: int, column: str | None = None) -> str:
        return _place(self.source, self.unit, self.lines[row], column)


def _place(source: str, unit: str, line: int, column: str | None) -> str:
    return f"{source}, {unit} {line}" + ("" if column is None else f", column {column!r}")


class Table:
    """A text file or sheet whose header is known and whose rows can be read once."""

    window = 1
    usual_targets: tuple[str, ...] = ()

    def __init__(
        self, source: TextSource | SheetSource, hints: Collection[str], *, lines: int = 0
    ) -> None:
        if not source.head:
            raise InputError(f"{source.name} is empty; give a table with a row for each example")
        widest = max(len(row.cells) for row in source.head)
        limits.check(widest, limits.COLUMNS + 1024, f"columns in {source.name}", "use fewer")
        if all(map(_PLOTTER_CELL.fullmatch, filter(None, source.head[-1].cells))):
            raise InputError(
                f"{source.name}, {source.unit} {source.head[-1].line} holds name:value pairs, as "
                "for the Serial Plotter; print the names once, and then only the values"
            )
        self.name = source.name
        self.layout = find_layout(source.head, hints, f"{source.name}, {source.unit}")
        self.unit = source.unit
        self._source = source
        self._lines = lines
        self._names = self.layout.names
        self._decimals = Decimals(semicolons=source.separator == ";")

    def read(self, numbers: Sequence[int], texts: Sequence[int], *, blanks: bool = False) -> Cells:
        """Read some columns as numbers and some as text. With `blanks`, a gap is NaN."""
        check_size(self._lines, len(numbers), self.name)
        self._check_points([*numbers, *self.layout.numeric.intersection(texts)])
        # A column with no name and no values is padding, but only while it stays empty.
        padding = [index for index in self.layout.padding if index not in (*numbers, *texts)]
        parts, count = [], 0
        for chunk in self._source.chunks(self.layout.first_line):
            part = self._read_plain(chunk, numbers, [*texts, *padding])
            lines, values, words = part or self._read_any(
                chunk.rows, numbers, [*texts, *padding], blanks
            )
            for row, column in np.argwhere(words[:, len(texts) :] != ""):
                if cell := words[row, len(texts) + column].strip():
                    raise InputError(
                        f"{self._at(lines[row], padding[column])}: {cell!r:.40} stands in a "
                        "column that is otherwise empty; delete it or name the column"
                    )
            parts.append((lines, _compact(values), words[:, : len(texts)]))
            count += len(lines)
            check_size(count, len(numbers), self.name)
        if not count:
            raise InputError(f"{self.name} has column names but no rows; add some below them")
        self._decimals.check()
        lines, values, words = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
        values = values.astype(np.result_type(values, np.float32), copy=False)
        if _ends_in_totals(values):
            warn(f"{self._at(lines[-1])} holds the totals of the rows above, and is skipped")
            lines, values, words = lines[:-1], values[:-1], words[:-1]
        return Cells(self.name, self.unit, lines, values, words, self._decimals)

    def _at(self, line: int, column: int | None = None) -> str:
        name = None if column is None else self._names[column]
        return _place(self.name, self.unit, line, name)

    def _at_row(self, lines: NDArray[Any], column: int, row: int) -> str:
        return self._at(lines[row], column)

    def _check_points(self, numbers: Sequence[int]) -> None:
        """Where commas do not separate cells, points may separate thousands."""
        body = [row for row in self._source.head if row.line >= self.layout.first_line]
        for column in numbers if self._source.separator in (";", "\t") else ():
            lines = {row.cells[column]: row.line for row in body if column < len(row.cells)}
            if cell := hides_thousands([*lines]):
                raise InputError(
                    f"{self._at(lines[cell], column)}: the point in {cell!r} could mark decimals "
                    "or thousands; save the numbers without thousands separators, or with "
                    "decimals on all of them"
                )

    def _read_plain(
        self, chunk: Chunk, numbers: Sequence[int], texts: Sequence[int]
    ) -> _Part | None:
        """Read a chunk with NumPy's parser, or decline it if anything in it is unusual."""
        separator, width = self._source.separator, len(self._names)
        lines = _unquoted(chunk.lines, separator)
        kept: Any = np.arange(len(lines))
        counts = set(map(str.count, lines, repeat(separator)))
        if len(counts) > 1 or width == 1 or separator * max(counts, default=0) in lines:
            kept = [index for index, line in enumerate(lines) if line.strip(separator + " \t")]
            lines = [lines[index] for index in kept]
            counts = set(map(str.count, lines, repeat(separator)))
        if len(counts) != 1 or (extra := counts.pop() + 1 - width) < 0:
            return None
        if extra and not all(line.rstrip(" ").endswith(separator * extra) for line in lines):
            return None
        commas = self._decimals.commas
        if commas and separator == ",":
            return None
        try:
            if commas:
                pointed = self._decimals.with_points("\n".join(lines)).split("\n")
                values = _load(pointed, separator, numbers, ())["numbers"]
                words = _load(lines, separator, (), texts)["texts"]
            else:
                both = _load(lines, separator, numbers, texts)
                values, words = both["numbers"], both["texts"].copy()
        except ValueError:
            return None
        if not -LARGEST < values.min() <= values.max() < LARGEST:
            return None
        if not commas and not self._decimals.has_seen("."):
            for row, column in np.argwhere(values != np.trunc(values))[:1]:
                cell = lines[row].split(separator)[numbers[column]].strip()
                if "." in cell:
                    place = self._at(chunk.first_line + kept[row], numbers[column])
                    self._decimals.note(cell, place)
        return np.add(kept, chunk.first_line), values, words

    def _read_any(
        self, rows: Iterable[Row], numbers: Sequence[int], texts: Sequence[int], blanks: bool
    ) -> _Part:
        body = list(self._body(rows, [*numbers, *(set(texts) - set(self.layout.padding))]))
        lines = np.array([row.line for row in body], np.int64)
        values = np.empty((len(body), len(numbers)))
        words = np.empty((len(body), len(texts)), object)
        if body:
            columns = list(zip(*(row.cells for row in body), strict=True))
            for index, column in enumerate(numbers):
                place = partial(self._at_row, lines, column)
                values[:, index] = self._decimals.values(columns[column], place, blanks=blanks)
            for index, column in enumerate(texts):
                words[:, index] = columns[column]
        return lines, values, words

    def _body(self, rows: Iterable[Row], needed: Sequence[int]) -> Iterator[Row]:
        """The rows that hold data, each with one cell for every column."""
        width = len(self._names)
        # Only a remark may be left off the end of a row. A lost number would shift the others.
        least = 1 if self.unit == "row" else max([*needed, *self.layout.numeric]) + 1
        header = [fold(name) for name in self.layout.header]
        for line, cells in rows:
            if not is_numeric(cells[0]):
                # A board that restarts, or files that are joined, give the header again.
                again = [fold(cell.lstrip("\ufeff")) for cell in cells[:width]] == header
                if again or is_remark(cells):
                    continue
            if len(cells) < least or any(cells[width:]):
                short = len(cells) < width
                column = repr(self._names[len(cells)]) if short else width + 1
                raise InputError(
                    f"{self._at(line)}, column {column}: the row has {len(cells)} cell(s) but the "
                    f"table has {width} columns; "
                    + ("complete or delete it" if short else self._cure_for_long_row())
                )
            yield Row(line, cells[:width] + [""] * (width - len(cells)))

    def _cure_for_long_row(self) -> str:
        commas = ", or a number or label that holds a comma" * (self._source.separator == ",")
        return f"look for two rows run together or a missing column name{commas}"


def _ends_in_totals(values: NDArray[Any]) -> bool:
    last, above = values[-1], values[:-1]
    if len(above) < 5 or not (abs(last) > 2.5 * np.maximum(above.max(0), -above.min(0))).any():
        return False
    # A spreadsheet adds up more digits than it shows.
    return np.allclose(above.sum(0, np.float64), last, 1e-3, 1e-3 * abs(above[:100]).max(0))


def _unquoted(lines: Sequence[str], separator: str) -> Sequence[str]:
    """The lines without quotes that change nothing, or no lines if other quotes remain."""
    text, edge = "\n".join(lines), re.escape(separator) + r"\n"
    if '"' not in text:
        return lines
    needless = re.findall(f'"(?<![^{edge}]")[^"{edge}]*"(?![^{edge}])', text)
    return text.replace('"', "").split("\n") if 2 * len(needless) == text.count('"') else ()


def _load(
    lines: Sequence[str], separator: str, numbers: Sequence[int], texts: Sequence[int]
) -> NDArray[Any]:
    kind = np.dtype([("numbers", np.float64, (len(numbers),)), ("texts", object, (len(texts),))])
    if not numbers and not texts:
        return np.empty(len(lines), kind)
    columns = [*numbers, *texts]
    return np.loadtxt(lines, kind, comments=None, delimiter=separator, usecols=columns, ndmin=1)


def _compact(values: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in the least memory."""
    for kind in (np.int16, np.float32):
        with np.errstate(invalid="ignore"):
            narrow = values.astype(kind)
        if np.array_equal(narrow, values, equal_nan=kind is np.float32):
            return narrow
    return np.ascontiguousarray(values)
