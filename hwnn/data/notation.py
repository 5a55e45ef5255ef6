"""Numbers as people write them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from hwnn.errors import InputError

LARGEST = 1e38
"""A device takes its readings as float32."""

MISSING = frozenset(["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "?", "-", "--"])
"""How people and programs write that they have no value."""

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?")
_PLAIN = re.compile(r"[0-9eE.+\- |]*")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e", "---+.")
_CELLS_AT_ONCE = 4096
_TRUTH = {"false": 0.0, "true": 1.0}


def number(cell: str) -> float | None:
    """The value of a stripped cell, in which a comma or a point may mark the decimals."""
    text = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def reading(cell: str) -> float | None:
    """As `number`, but a switch may also be logged as true or false."""
    value = number(cell)
    return _TRUTH.get(cell.lower()) if value is None else value


def is_numeric(cell: str) -> bool:
    """Whether a cell is meant as a number, even if in a form that is refused."""
    return reading(cell) is not None or bool(_GROUPED.fullmatch(cell.translate(_TYPOGRAPHY)))


def hides_thousands(cells: Sequence[str]) -> str | None:
    """A cell such as 1.250 in a column that otherwise holds only the likes of 950."""
    pointed = [cell for cell in cells if "." in cell]
    thousands = all(re.fullmatch(r"-?[1-9]\d?(\.\d{3})+", cell) for cell in pointed)
    longest = max((len(cell) for cell in cells if cell.isdigit()), default=0)
    return pointed[0] if pointed and thousands and longest == 3 else None


def fault(cell: str) -> str:
    """Why a cell is no reading, and the cure."""
    if not cell:
        return "the cell is blank; fill it in or delete the row"
    if reading(cell) is not None:
        return f"{cell!r:.40} is past {LARGEST:g}; correct it or delete the row"
    if is_numeric(cell):
        return f"{cell!r:.40} has thousands separators; save the numbers without them"
    return f"{cell!r:.40} is not a number; correct it or delete the row"


class Decimals:
    """Which mark one file uses for decimals. `1,234` means nothing until that is known."""

    def __init__(self, *, semicolons: bool = False) -> None:
        self.commas = False
        """Whether commas are known to mark the decimals."""
        self._semicolons = semicolons
        self._first: dict[str, tuple[str, str]] = {}

    def has_seen(self, mark: str) -> bool:
        return mark in self._first

    def values(
        self, cells: Sequence[str], place: Callable[[int], str], *, blanks: bool = False
    ) -> NDArray[np.float64]:
        """The readings in `cells`, whose `place` is known by index. With `blanks`, a gap is NaN."""
        values = np.empty(len(cells))
        for start in range(0, len(cells), _CELLS_AT_ONCE):
            some = cells[start : start + _CELLS_AT_ONCE]
            if (plain := self._plain(some)) is not None:
                values[start : start + len(some)] = plain
                continue
            for index, cell in enumerate(map(str.strip, some), start):
                value = reading(cell)
                if blanks and cell.lower() in MISSING:
                    value = np.nan
                elif value is None or not abs(value) < LARGEST:
                    raise InputError(f"{place(index)}: {fault(cell)}")
                elif ("," in cell and not self.commas) or ("." in cell and not self.has_seen(".")):
                    self.note(cell, place(index))
                values[index] = value
        return values

    def note(self, cell: str, place: str) -> None:
        mark = "," if "," in cell else "."
        self._first.setdefault(mark, (cell, place))
        # Spreadsheets separate with semicolons just where the comma is taken for decimals.
        if mark == "," and (self._semicolons or not _GROUPED.fullmatch(cell)):
            self.commas = True

    def check(self) -> None:
        """Refuse a file in which a mark could separate either decimals or thousands."""
        if not self.has_seen(","):
            return
        comma, comma_place = self._first[","]
        if not self.commas:
            raise InputError(
                f"{comma_place}: the comma in {comma!r} could mark decimals or thousands; "
                "save the numbers with decimal points and no thousands separators"
            )
        if self.has_seen("."):
            point, point_place = self._first["."]
            raise InputError(
                f"{point_place}: {point!r} has a point, but {comma!r} ({comma_place}) has a "
                "comma; use one decimal mark and no thousands separators"
            )

    def with_points(self, text: str) -> str:
        """`text` for a parser that knows only decimal points. A stray point makes it fail."""
        return text.replace(".", "!").replace(",", ".") if self.commas else text

    def _plain(self, cells: Sequence[str]) -> NDArray[np.float64] | None:
        """The values of `cells`, quickly, if none is unusual or tells anything new."""
        text = self.with_points("|".join(cells))
        if _PLAIN.fullmatch(text) and (self.commas or self.has_seen(".") or "." not in text):
            with suppress(ValueError):
                values = np.array(text.split("|"), np.float64)
                if len(values) == len(cells) and abs(values).max() < LARGEST:
                    return values
        return None
