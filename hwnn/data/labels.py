"""A column of targets as labels or numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.data.arrays import FLOAT64_EXACT, narrowed
from hwnn.data.dataset import MOST_INFERRED_CLASSES, holds_classes
from hwnn.data.notation import LARGEST, MISSING, fault, number, reading
from hwnn.data.table import Cells
from hwnn.errors import InputError, warn
from hwnn.model.columns import fold, listing

_LONGEST_LABEL = 255
_CODE = re.compile(r"[+-]?0\d+|\+\d+|-0|\d+[eE]\d+")
"""Labels such as 007, +1 and 1E3, which would not come back from a number as they were."""


@dataclass(frozen=True, eq=False)
class TargetColumn:
    """One column of text, from one file or several."""

    name: str
    files: Sequence[Cells]
    index: int

    def typed(self, task: str | None) -> NDArray[Any]:
        """The targets to train on: numbers, unless that would lose a label's spelling."""
        if task not in (None, "classify"):
            return self.numbers()
        values = {cell: number(cell) for cell in self._counts}
        numbers = {cell: value for cell, value in values.items() if value is not None}
        measured = bool(numbers) and not holds_classes(narrowed(np.array([*numbers.values()])))
        if task is None and measured:
            # A slip in a column of measurements must not make a class of every value.
            share = sum(self._counts[cell] for cell in numbers) / self._counts.total()
            if share > 0.5:
                return self.numbers(also=", or use --task classify")
        self._check_labels()
        if len(numbers) == len(values) and (labels := _lossless(numbers)):
            return self._spread(labels)
        self._warn_of_slips(numbers)
        return self._spread({cell: cell for cell in values})

    def repeats(self) -> bool:
        """Whether every row holds one of a few values."""
        few = min(MOST_INFERRED_CLASSES, self._counts.total() // 2)
        return 1 < len(self._counts) <= few and "" not in self._counts

    def numbers(self, also: str = "") -> NDArray[Any]:
        values = {}
        for cell in self._counts:
            value = reading(cell)
            if value is None or not abs(value) < LARGEST:
                raise InputError(f"{self._place(cell)}: {fault(cell)}{also}")
            values[cell] = value
        for cells, spellings in zip(self.files, self._spellings, strict=True):
            for row, cell in enumerate(spellings):
                if cells.decimals.is_news(cell):
                    cells.decimals.note(cell, cells.place(row, self.name))
            cells.decimals.check()
        return narrowed(self._spread(values))

    def as_labels(self, labels: Sequence[Any]) -> NDArray[Any]:
        """The targets as a model spells them. One that it does not know stays as it is."""
        self._check_labels()
        known = LabelFinder(labels)
        found = {cell: known.find(cell) for cell in self._counts}
        if unknown := [cell for cell, label in found.items() if label is None]:
            warn(
                f"{self._place(unknown[0])}: the model has no class {listing(unknown)}, "
                "so those rows count as wrong"
            )
        for cell in unknown:
            value = number(cell)
            whole = value is not None and value % 1 == 0 and abs(value) < FLOAT64_EXACT
            found[cell] = int(value or 0) if whole and type(labels[0]) is int else cell
        return self._spread(found)

    @cached_property
    def _spellings(self) -> list[list[str]]:
        files = []
        for cells in self.files:
            raw = cells.texts[:, self.index].tolist()
            clean = {
                cell: unicodedata.normalize("NFC", cell.strip("\0").strip()) for cell in {*raw}
            }
            files.append([clean[cell] for cell in raw])
        return files

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self._cells())

    def _cells(self) -> Iterator[str]:
        for spellings in self._spellings:
            yield from spellings

    def _spread(self, values: Mapping[str, Any]) -> NDArray[Any]:
        mixed = len(set(map(type, values.values()))) > 1
        positions = {cell: position for position, cell in enumerate(values)}
        rows = np.fromiter(map(positions.__getitem__, self._cells()), np.intp)
        return np.array([*values.values()], object if mixed else None)[rows]

    def _place(self, cell: str) -> str:
        return next(
            cells.place(spellings.index(cell), self.name)
            for cells, spellings in zip(self.files, self._spellings, strict=True)
            if cell in spellings
        )

    def _check_labels(self) -> None:
        if "" in self._counts:
            raise InputError(f"{self._place('')}: {fault('')}")
        what = f"classes in {self.files[0].source}, column {self.name!r},"
        limits.check(len(self._counts), limits.CLASSES, what, "check --target, or merge some")
        if len(longest := max(self._counts, key=len)) > _LONGEST_LABEL:
            raise InputError(
                f"{self._place(longest)}: a label can have {_LONGEST_LABEL} characters, "
                f"not {len(longest):,}; shorten it"
            )

    def _warn_of_slips(self, numbers: Mapping[str, float]) -> None:
        """Labels keep their spelling, so a slip of the hand makes a class. Say where."""
        usual: dict[object, str] = {}
        for cell, _ in self._counts.most_common():
            # Single letters differ by case on purpose, as in a character recogniser.
            key = numbers.get(cell, fold(cell).rstrip(".") if len(cell) > 1 else cell)
            if usual.setdefault(key, cell) != cell:
                warn(
                    f"{self._place(cell)}: {cell!r} and {usual[key]!r} count as different "
                    "classes; spell them alike if they are one"
                )
        words = self._counts.keys() - numbers.keys()
        if len(numbers) > 1 and len(words) == 1:
            word = words.pop()
            if word.lower() in MISSING or self._counts[word] == 1:
                warn(
                    f"{self._place(word)}: {word!r} counts as a class among the numbers; "
                    "correct or delete its rows if it is none"
                )


def _lossless(numbers: Mapping[str, float]) -> Mapping[str, float] | None:
    """The labels as ints, or else as floats, if they would be shown as they were written."""
    if any(map(_CODE.fullmatch, numbers)):
        return None
    if all(value % 1 == 0 and abs(value) < FLOAT64_EXACT for value in numbers.values()):
        return {cell: int(value) for cell, value in numbers.items()}
    same = all(repr(value) == cell.replace(",", ".") for cell, value in numbers.items())
    return numbers if same else None


class LabelFinder:
    """Finds the label that some text means: spelt the same, equal as a number, or alike."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self._exact = {unicodedata.normalize("NFC", str(label)): label for label in labels}
        self._alike: dict[object, Any] = {}
        for label in labels:
            key = self._key(str(label))
            self._alike[key] = None if key in self._alike else label

    @staticmethod
    def _key(cell: str) -> object:
        value = reading(cell)
        return fold(cell) if value is None else value

    def find(self, cell: str) -> Any:
        return self._exact.get(cell, self._alike.get(self._key(cell)))
