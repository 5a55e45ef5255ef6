"""A run of instructions with its tables, and the routine's registers and stack frame."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hwnn.c.pricing import Trace
from hwnn.model import Ints

TABLE = 3
"""This register moves through the network's one table, from which each piece takes its share."""
LOW = (0, 1, 2, 4, 5, 6, 7)
HIGH = (12, 14, 8, 9, 10, 11)
"""The first two cost nothing to save."""


class Slot(IntEnum):
    """Words at the bottom of the frame. The first four are the routine's arguments."""

    CODES, SCORES, EXTRA, TABLE, END, LAST_BLOCK, CURSOR, CORRECTION = range(0, 32, 4)


BUFFERS = 4 * len(Slot)

Place = Slot | int
"""An array that a slot points to, or one that lies so many bytes into the frame."""


@dataclass(frozen=True, eq=False)
class Words:
    """A share of the table. Pricing needs only its length."""

    title: str
    count: int
    values: Callable[[], Ints]

    @classmethod
    def of_bytes(cls, title: str, content: bytes) -> Self:
        words = np.frombuffer(content + bytes(-len(content) % 4), "<u4").astype(np.int64)
        return cls(title, len(words), lambda: words)


@dataclass(frozen=True, eq=False)
class Shortcut:
    """Instructions that a branch saves, for each true value in a row of `taken`."""

    saves: int
    taken: Callable[[Trace], NDArray[np.bool_]]
    always: int = 0
    """How many of them are true whatever the row."""


class Code:
    def __init__(self, title: str = "") -> None:
        self.title = title
        self.lines: list[str] = []
        self.tables: list[Words] = []
        self.shortcuts: list[Shortcut] = []
        self.size = 0
        """Bytes of instructions."""
        self.longest = 0
        """Instructions run, if no shortcut is taken."""
        self._times = 1

    def __call__(self, instruction: str, size: int = 2) -> None:
        self.lines.append(instruction)
        self.size += size
        self.longest += self._times

    def label(self, number: int) -> None:
        """The assembler lets numbered labels be used again and again."""
        self.lines.append(f"{number}:")

    def comment(self, text: str) -> None:
        self.lines.append(f"/* {text} */")

    @contextmanager
    def times(self, count: int) -> Iterator[None]:
        """What follows runs `count` times in all, on the longest path."""
        before, self._times = self._times, count
        yield
        self._times = before

    def extend(self, piece: "Code") -> Self:
        self.lines += piece.lines
        self.tables += piece.tables
        self.shortcuts += piece.shortcuts
        self.size += piece.size
        self.longest += piece.longest * self._times
        return self

    @property
    def flash(self) -> int:
        return self.size + 4 * sum(words.count for words in self.tables)

    @property
    def worst(self) -> int:
        return self.longest - sum(shortcut.saves * shortcut.always for shortcut in self.shortcuts)

    def shortfalls(self, trace: Trace) -> Ints:
        """For each row, how many instructions fewer than `worst` it takes."""
        saved = np.zeros(len(trace.inputs), np.int64)
        for shortcut in self.shortcuts:
            saved += shortcut.saves * (shortcut.taken(trace).sum(axis=1) - shortcut.always)
        return saved
