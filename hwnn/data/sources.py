"""Text files and workbooks as numbered rows of cells."""

import csv
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

from hwnn import limits
from hwnn.data.notation import is_numeric
from hwnn.errors import InputError, warn
from hwnn.model.columns import fold, listing

HEAD_ROWS = 200
"""How many rows are looked at to find the separator and the column names."""

_HEAD_CHARACTERS = 40_000
_CHUNK_CHARACTERS = 2**19
_LONGEST_LINE = 2**22
_SHEET_ROWS = 2**20
_MONITOR_STAMP = re.compile(r"^\d\d:\d\d:\d\d[.:]\d{3} ->(?: |$)", re.MULTILINE)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Chunk:
    rows: Iterable[Row]
    """The rows that are not empty. Cells are split only when this is iterated."""
    lines: Sequence[str] = ()
    first_line: int = 0


class TextSource:
    """Delimited text, a bounded piece at a time."""

    unit = "line"

    def __init__(self, stream: IO[str], name: str) -> None:
        self.name = name
        self.separator = ""
        self._stream = stream
        self._lines_read = 0
        self._opening = self._read_lines(_CHUNK_CHARACTERS)
        sample = _sample(self._opening)
        self.separator = _separator(sample)
        self._opening = self._squeezed(self._opening)
        self.head = list(self._rows(self._opening[: len(sample)], 1, more=()))

    def chunks(self, first_line: int) -> Iterator[Chunk]:
        lines, self._opening = self._opening[first_line - 1 :], []
        while True:
            yield Chunk(self._rows(lines, first_line, self._more()), lines, first_line)
            first_line = self._lines_read + 1
            if not (lines := self._read_lines(_CHUNK_CHARACTERS)):
                return

    def _read_lines(self, characters: int) -> list[str]:
        text = self._stream.read(characters)
        rest = self._stream.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"{self.name} has a line of over 4 MB; give a table of a row a line")
        text += rest
        if " ->" in text:  # The Arduino IDE's serial monitor can put the time before each line.
            text = _MONITOR_STAMP.sub("", text)
        lines = text.removesuffix("\n").split("\n") if text else []
        self._lines_read += len(lines)
        return self._squeezed(lines)

    def _more(self) -> Iterator[str]:
        """Further lines, for a quoted cell that runs past the end of a chunk."""
        while lines := self._read_lines(0):
            yield from lines

    def _squeezed(self, lines: list[str]) -> list[str]:
        return [" ".join(line.split()) for line in lines] if self.separator == " " else lines

    def _rows(self, lines: Sequence[str], first_line: int, more: Iterable[str]) -> Iterator[Row]:
        ended = (line + "\n" for line in chain(lines, more))
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True)
        while (done := reader.line_num) < len(lines):
            try:
                cells = list(map(str.strip, next(reader)))
            except csv.Error:
                raise InputError(
                    f"{self.name}, line {first_line + done}: a cell is far too long; "
                    "close its quote, or give a table of a row a line"
                ) from None
            if reader.line_num > done + 1:
                self._check_quotes(cells, first_line + done)
            if any(cells):
                yield Row(first_line + done, cells)

    def _check_quotes(self, cells: list[str], line: int) -> None:
        """A quoted cell may hold a line break, but one that holds whole rows is a mistake."""
        for position, cell in enumerate(cells):
            if "\n" in cell and cell.count(self.separator) >= len(cells) - 1:
                raise InputError(
                    f"{self.name}, line {line}, column {position + 1}: a quote opens and takes in "
                    "the rows below; close or remove it"
                )


def _sample(lines: Sequence[str]) -> Sequence[str]:
    """The first lines: enough to show the table, and few where they are long."""
    rows = characters = 0
    for index, line in enumerate(lines):
        if rows >= HEAD_ROWS or (rows >= 12 and characters > _HEAD_CHARACTERS):
            return lines[:index]
        rows += bool(line.strip(" \t,;"))
        characters += len(line)
    return lines


def _separator(sample: Sequence[str]) -> str:
    """The separator that leaves the most digits in cells that are numbers."""
    lines = [line for line in sample if line.strip(" \t,;")] or sample
    lines = lines[-min(len(lines) // 2 + 1, 20) :]  # Titles and boot messages come first.
    scores = {separator: _score(lines, separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    spaces = _score([" ".join(line.split()) for line in lines], " ")
    if spaces[0] > scores[best][0] and (not scores[best][0] or _aligned(lines)):
        return " "
    return best


def _aligned(lines: Sequence[str]) -> bool:
    """Whether any commas can only be decimal marks between numbers that spaces separate."""
    cells = lines[-1].split()
    return len(cells) > 1 and all(is_numeric(cell) for cell in cells if re.search("[,;|]", cell))


def _score(lines: Sequence[str], separator: str) -> tuple[int, int]:
    digits = splits = 0
    for line in lines:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            # A line that stays whole counts too, or one stray "1,5" would split a lone column.
            numbers = [cell for cell in cells if is_numeric(cell.strip())]
            if len(cells) > 1 or "," not in line:
                digits += sum(map(str.isdigit, "".join(numbers)))
            splits += len(cells) > 1
    return digits, splits


class SheetSource:
    """The sheet of an Excel workbook that holds the table."""

    unit = "row"
    separator = ""

    def __init__(self, stream: IO[bytes], name: str, hints: Collection[str]) -> None:
        import openpyxl

        self.name = name
        with warnings.catch_warnings(action="ignore"):  # about styles and other things unread
            try:
                _check_unpacked(ZipFile(stream), name)
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            except InputError:
                raise
            except Exception as error:  # A damaged workbook fails in a dozen ways.
                raise self._damaged(error) from None
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        heads = {sheet: list(islice(self._rows(sheet), HEAD_ROWS)) for sheet in sheets}
        ranks = {sheet: _rank(head, hints) for sheet, head in heads.items()}
        best = [sheet for sheet in sheets if ranks[sheet] == max(ranks.values())]
        self._sheet = best[0] if best else None
        self.head = heads.get(self._sheet, [])
        if len(sheets) > 1:
            self.name = f"{name}, sheet {best[0].title!r}"
        if len(best) > 1 and self.head:
            others = listing([sheet.title for sheet in best[1:]])
            warn(f"only {self.name} is read; save {others} as separate files to use them too")

    def chunks(self, first_line: int) -> Iterator[Chunk]:
        rows = (row for row in self._rows(self._sheet) if row.line >= first_line)
        while some := list(islice(rows, 1024)):
            yield Chunk(some)

    def _rows(self, sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # Some programs record a wrong size.
        try:
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if line > _SHEET_ROWS:
                    raise ValueError(f"it has over {_SHEET_ROWS:,} rows")
                cells = ["" if value is None else str(value).strip() for value in values]
                if any(cells):
                    yield Row(line, cells)
        except Exception as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        return InputError(
            f"{self.name} is not a readable Excel workbook ({error}); "
            "save it again as .xlsx or CSV, without a password"
        )


def _check_unpacked(bundle: ZipFile, name: str) -> None:
    """A sheet packs about ten to one, so a small file that unpacks to a huge one is no table."""
    size = sum(entry.file_size for entry in bundle.infolist())
    packed = sum(entry.compress_size for entry in bundle.infolist())
    most = min(limits.WORKBOOK_BYTES, 2**24 + 100 * packed)
    limits.check(size, most, f"unpacked bytes in {name}", "save the table as CSV")


def _rank(head: Sequence[Row], hints: Collection[str]) -> tuple[bool, int, bool]:
    """How likely a sheet is to be the table: it has numbers, and the names that are sought."""
    cells = {cell for row in head for cell in row.cells}
    found = set(map(fold, hints)) & set(map(fold, cells))
    return any(map(is_numeric, cells)), len(found), bool(head)
