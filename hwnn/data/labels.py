"""A column of targets as labels or numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.data.arrays import FLOAT64_EXACT, narrowed
from hwnn.data.dataset import MOST_INFERRED_CLASSES, holds_classes
from hwnn.data.notation import MISSING, fault, is_numeric, number, reading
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
        # A sample spares a long column of measurements the count of its distinct cells.
        sample = Counter(map(_spelling, self._raw[:: len(self._raw) // 1000 + 1]))
        if task is None and (_are_measured(sample) or _are_measured(self._counts)):
            try:
                return self.numbers()
            except InputError as error:
                raise InputError(f"{error}, or use --task classify") from None
        self._check_labels()
        numbers = {cell: value for cell in self._counts if (value := number(cell)) is not None}
        if len(numbers) == len(self._counts) and (labels := _lossless(numbers)):
            return self._spread(labels)
        self._check_slips(numbers, sure=task is not None)
        return self._spread({cell: cell for cell in self._counts})

    def repeats(self) -> bool:
        """Whether every row holds one of a few values."""
        few = min(MOST_INFERRED_CLASSES, self._counts.total() // 2)
        return 1 < len(self._counts) <= few and "" not in self._counts

    def numbers(self) -> NDArray[Any]:
        parts = []
        for cells in self.files:
            place = partial(cells.place, column=self.name)
            parts.append(cells.decimals.values(cells.texts[:, self.index].tolist(), place))
            cells.decimals.check()
        return narrowed(np.concatenate(parts))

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
    def _raw(self) -> list[str]:
        return np.concatenate([cells.texts[:, self.index] for cells in self.files]).tolist()

    @cached_property
    def _counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for cell, count in Counter(self._raw).items():
            counts[_spelling(cell)] += count
        return counts

    def _spread(self, values: Mapping[str, Any]) -> NDArray[Any]:
        positions = {cell: position for position, cell in enumerate(set(self._raw))}
        found = [values[_spelling(cell)] for cell in positions]
        rows = np.fromiter(map(positions.__getitem__, self._raw), np.intp)
        return np.array(found, object if len(set(map(type, found))) > 1 else None)[rows]

    def _place(self, spelling: str) -> str:
        return next(
            cells.place(row, self.name)
            for cells in self.files
            for row, cell in enumerate(cells.texts[:, self.index])
            if _spelling(cell) == spelling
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

    def _check_slips(self, numbers: Mapping[str, float], *, sure: bool) -> None:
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
            if self._counts[word] == 1 and not sure:
                raise InputError(f"{self._place(word)}: {fault(word)}, or use --task classify")
            if word.lower() in MISSING or word.startswith("#"):
                warn(
                    f"{self._place(word)}: {word!r} counts as a class among the numbers; "
                    "correct or delete its rows if it is none"
                )


def labels_from(spellings: Sequence[str]) -> list[Any]:
    """Names of classes as ints if that loses no spelling, and otherwise as they are."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", spelling) for spelling in spellings)
    return [int(spelling) if whole else spelling for spelling in spellings]


def _spelling(cell: str) -> str:
    """A label without the differences that nobody can see."""
    return unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip("\0").strip())


def _are_measured(counts: Counter[str]) -> bool:
    """A slip in a column of measurements must not make a class of every value."""
    numeric = [cell for cell in counts if is_numeric(cell)]
    if 2 * sum(counts[cell] for cell in numeric) <= counts.total():
        return False
    values = [reading(cell) for cell in numeric]
    return None in values or not holds_classes(narrowed(np.array(values)))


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
