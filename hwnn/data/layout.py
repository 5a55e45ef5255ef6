"""Finding the column names and the first row of a table, below whatever stands above it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hwnn.data.notation import MISSING, is_numeric
from hwnn.data.sources import Row
from hwnn.errors import InputError, warn
from hwnn.model.columns import fold, position_name

_NO_NAMES = MISSING | {"inf", "-inf", "ovf"}


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...]
    """Each column's name as written, or "" where it has none."""
    first_line: int
    numeric: frozenset[int]
    """The columns that hold numbers in the first rows."""
    filled: frozenset[int]
    """The columns that hold anything in the first rows."""
    words: Mapping[int, tuple[int, str]] = field(default_factory=dict)
    """The columns that mostly hold text in the first rows, each with a line and its cell."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name or position_name(index) for index, name in enumerate(self.header))

    @cached_property
    def padding(self) -> tuple[int, ...]:
        """The columns with no name and no values."""
        return tuple(i for i, name in enumerate(self.header) if not name and i not in self.filled)

    @property
    def has_row_names(self) -> bool:
        """Whether the first column is the index that pandas and R save with a table."""
        unnamed = self.header[0] in ("", "Unnamed: 0")
        return unnamed and 0 in self.filled and len(self.header) > 1 and all(self.header[1:])


def find_layout(head: Sequence[Row], hints: Collection[str], place: str) -> Layout:
    """`hints` are names that the header may hold. `place` reads like "a.csv, line"."""
    rows = [row for row in head if not is_remark(row.cells)] or list(head)
    numeric = _numeric_columns(rows)
    header = _header_by_names(head, hints) or _header_by_shape(head, numeric)
    if header:
        _check_above(header, [row for row in rows if row.line < header.line], numeric, place)
        body = [row for row in rows if row.line > header.line]
        first_line = header.line + 1
        if len(body) > 1 and _holds_units(body, header, numeric):
            warn(f"{place} {body[0].line} holds no numbers, so it is taken for units and skipped")
            first_line = body.pop(0).line + 1
        names = _names(header.cells)
    else:
        start = next(i for i, row in enumerate(rows) if not _is_title(row, numeric))
        body, first_line, names = rows[start:], rows[start].line, []
        _check_unnamed(rows[start - 1] if start else None, body, place)
    usual = Counter(_length(row.cells) for row in body).most_common(1)
    width = len(names) or usual[0][0]
    if header and usual and width < usual[0][0] <= len(header.cells):
        width = usual[0][0]
    cells = [(index, cell) for row in body for index, cell in enumerate(row.cells[:width]) if cell]
    if not header and any(not cell for row in body for cell in row.cells):
        # Rows may end in blanks, which are cells too if another row fills them.
        saved = Counter(len(row.cells) for row in body).most_common(1)[0][0]
        width = max(_length(row.cells[:saved]) for row in body)
    return Layout(
        header=(*names, *[""] * (width - len(names))),
        first_line=first_line,
        numeric=frozenset(index for index, cell in cells if is_numeric(cell)),
        filled=frozenset(index for index, _ in cells),
        words=_text_columns(body),
    )


def _text_columns(body: Sequence[Row]) -> dict[int, tuple[int, str]]:
    lead: Counter[int] = Counter()
    first: dict[int, tuple[int, str]] = {}
    for row in body:
        words = _words(row)
        lead.update(words)
        lead.subtract(_numbers(row))
        first = {index: (row.line, row.cells[index]) for index in words} | first
    return {index: example for index, example in first.items() if lead[index] > 0}


def is_remark(cells: Sequence[str]) -> bool:
    """A comment, or the fence round a table that was copied from Markdown."""
    return cells[0].startswith(("# ", "//", "```")) and not any(map(is_numeric, cells))


def _length(cells: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _names(cells: Sequence[str]) -> list[str]:
    names = [" ".join(cell.split()) for cell in cells[: _length(cells)]]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    return names


def _numbers(row: Row) -> set[int]:
    return {index for index, cell in enumerate(row.cells) if is_numeric(cell)}


def _words(row: Row) -> set[int]:
    filled = {index for index, cell in enumerate(row.cells) if cell.lower() not in _NO_NAMES}
    return filled - _numbers(row)


def _numeric_columns(rows: Sequence[Row]) -> set[int]:
    """Judged by the later rows, which are the likeliest to belong to the table."""
    found = [numbers for row in rows[-20:] if (numbers := _numbers(row))]
    later = found[len(found) // 2 :]
    counts = Counter(index for numbers in later for index in numbers)
    return {index for index, count in counts.items() if 2 * count >= len(later)}


def _header_by_names(head: Sequence[Row], hints: Collection[str]) -> Row | None:
    wanted = set(map(fold, hints))
    numerals = set(filter(is_numeric, wanted))

    def merit(row: Row) -> tuple[int, int]:
        names = set(map(fold, _names(row.cells)))
        # Names may be numbers, such as wavelengths, but one or two could match a row by chance.
        found = wanted & names
        sure = found - numerals or (found == numerals and (len(found) > 2 or row is head[0]))
        return len(found) if sure else 0, len(names)

    best = max(head, key=merit)
    return best if merit(best)[0] else None


def _header_by_shape(head: Sequence[Row], numeric: set[int]) -> Row | None:
    if not numeric:
        return max(head, key=lambda row: _length(row.cells))
    if _counts_columns(head):
        return head[0]
    block: list[Row] = []
    for row in head:
        if block and _numbers(row) >= numeric:
            break
        if _is_header(row, numeric):
            block = [*block, row] if block and block[-1].line == row.line - 1 else [row]
    if not block or (is_remark(block[-1].cells) and len(numeric) == 1):
        return None
    # Group names stand above the names and units below, and both repeat or leave gaps.
    order = reversed(block) if len(numeric) == 1 else block
    return max(order, key=lambda row: len(set(row.cells) - {""}))


def _is_header(row: Row, numeric: set[int]) -> bool:
    words = _words(row)
    if 2 * len(words & numeric) > len(numeric):
        return True
    # Wavelengths or pixel numbers may be names too, but then they follow a named column.
    return bool(words & numeric) and len(numeric) > 7 and _is_count(row.cells, _numbers(row))


def _is_count(cells: Sequence[str], among: Collection[int]) -> bool:
    found = [cells[index] for index in sorted(among)]
    return found == [str(count) for count in range(len(found))]


def _counts_columns(head: Sequence[Row]) -> bool:
    """Whether the first row is the 0, 1, 2, ... that pandas writes for unnamed columns."""
    cells = head[0].cells
    named = range(not cells[0], _length(cells))
    if len(named) < 2 or not _is_count(cells, named):
        return False
    below = [cell for row in head[1:] for cell in row.cells]
    return len(named) > 7 or not cells[0] or (bool(below) and all("." in cell for cell in below))


def _is_title(row: Row, numeric: set[int]) -> bool:
    cells = [row.cells[index] for index in numeric if index < len(row.cells)]
    gaps = all(cell.lower() in _NO_NAMES for cell in cells) and len(cells) == len(numeric)
    return not _numbers(row) and not gaps


def _holds_units(body: Sequence[Row], header: Row, numeric: set[int]) -> bool:
    row, below = body[0], {cell for row in body[1:] for cell in enumerate(row.cells) if cell[1]}
    return (
        row.line == header.line + 1
        and row.cells != header.cells
        and not _numbers(row) & numeric
        and below.isdisjoint(enumerate(row.cells))  # A label marks a row of failed readings.
        and len(_words(row) & numeric) > 1
    )


def _check_above(header: Row, above: Sequence[Row], numeric: set[int], place: str) -> None:
    for row in above:
        whole = _length(row.cells) == _length(header.cells) and _numbers(row) >= numeric
        if numeric and whole and (len(numeric) > 1 or not _words(row) or 0 in numeric):
            if any(map(is_numeric, header.cells)) or len(numeric) == 1:
                cause = "holds text among the numbers; correct it or delete the row"
            else:
                cause = (
                    "holds text, but a row above it holds readings; move it to the top or delete it"
                )
            raise InputError(f"{place} {header.line} ({header.cells[0]!r:.40}) {cause}")


def _check_unnamed(above: Row | None, body: Sequence[Row], place: str) -> None:
    """Refuse what looks like a table with no header only because its header does not fit it."""
    width = _length(body[0].cells)
    if above and above.line == body[0].line - 1:
        names = _length(above.cells)
        split_decimals = width == 2 and all(row.cells[-1].isdigit() for row in body)
        if names > 1 or split_decimals:
            raise InputError(
                f"{place} {above.line} has {names} name(s), but the row below has {width} cells; "
                "name every column, use decimal points, or put an empty line below a title"
            )
    if width > 2 and _is_count(body[0].cells, range(width)):
        warn(f"{place} {body[0].line} is read as a row; if 0, 1, 2 are column names, delete it")
