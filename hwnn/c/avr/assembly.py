"""AVR instructions, counted as they are written. Timings are those of the AVRe core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hwnn.model import Ints

Registers = Sequence[int]
"""One number's registers, lowest byte first."""

PRODUCT = (0, 1)
ZERO = 2
"""The compiler's own zero is r1, which every multiplication overwrites."""
X, Y, Z = (26, 27), (28, 29), (30, 31)
RAMPZ, SPL, SPH, SREG = "__RAMPZ__", "__SP_L__", "__SP_H__", "__SREG__"
FIRST_UPPER = 16
"""Only registers from here up take constants."""
BRANCH_REACH = 63

_CYCLES = {
    **dict.fromkeys(("adiw", "sbiw", "mul", "mulsu", "ld", "ldd", "st", "std"), 2),
    **{"push": 2, "pop": 2, "rjmp": 2, "lpm": 3, "rcall": 3, "ret": 4},
}
_OPPOSITE = {"breq": "brne", "brne": "breq"}


@dataclass(frozen=True)
class Data:
    label: int
    title: str
    size: int
    content: Callable[[], bytes]
    """Called only for a table that is printed, since most are candidates that lose."""


@dataclass(frozen=True, eq=False)
class Saving:
    """The cycles that the worst case loses for each zero among the values that enter a stage."""

    stage: int
    positions: Ints
    cycles: Any


@dataclass(eq=False)
class Code:
    """Instructions as tuples, in which an `int` is a register.

    Labels are numbers, which the assembler lets pieces reuse. Instructions that only a chip with
    more than 64 KB of flash needs are counted apart, as `far`.
    """

    multiplier: bool
    kernel: str = ""
    lines: list[tuple[Any, ...]] = field(default_factory=list)
    data: list[Data] = field(default_factory=list)
    savings: list[Saving] = field(default_factory=list)
    words: int = 0
    cycles: int = 0
    """On the slowest path."""
    far_words: int = 0
    far_cycles: int = 0
    stack: int = 0
    """The most bytes that it has on the stack at once."""
    spill: int = 0
    """Bytes that it writes past the last neuron's output."""
    answers: bool = False
    """Whether it gives the routine's scores and answer itself, and stores no outputs."""
    _times: int = 1
    _pushed: int = 0
    _labels: dict[int, int] = field(default_factory=dict)
    _soft_products: list[tuple[str, int, int]] = field(default_factory=list)

    def __call__(self, *instruction: Any) -> None:
        self.lines.append(instruction)
        self.words += 1
        self.cycles += _CYCLES.get(instruction[0], 1) * self._times

    def far(self, *instruction: Any) -> None:
        self.lines.append(("far", *instruction))
        self.far_words += 1
        self.far_cycles += self._times

    @property
    def flash(self) -> int:
        return 2 * self.words + sum(data.size + data.size % 2 for data in self.data)

    @property
    def position(self) -> int:
        """In words, on the chip where the code is longest."""
        return self.words + self.far_words

    @property
    def registers(self) -> set[int]:
        used = set()
        for line in set(self.lines):
            named = {part for part in line if isinstance(part, int)}
            used |= named | ({part + 1 for part in named} if line[0] == "movw" else set())
        return used

    def comment(self, text: str) -> None:
        self.lines.append(("comment", text))

    def label(self, number: int) -> None:
        self.lines.append(("label", str(number)))
        self._labels[number] = self.position

    @contextmanager
    def times(self, count: int) -> Iterator[None]:
        """What follows runs `count` times on the slowest path."""
        before, self._times = self._times, int(count)
        yield
        self._times = before

    def each(self, count: int) -> Any:
        """As `times`, but for each time that the surrounding code runs."""
        return self.times(self._times * count)

    def branch(self, condition: str, target: str, taken: int = 0) -> None:
        self(condition, target)
        self.cycles += int(taken)

    def repeat(self, condition: str, label: int, exits: int) -> None:
        """Close a loop that runs out `exits` times in all."""
        if self.position - self._labels[label] < BRANCH_REACH:
            self.branch(condition, f"{label}b", self._times - exits)
            return
        self.branch(_OPPOSITE[condition], "0f", exits)
        with self.times(self._times - exits):
            self("rjmp", f"{label}b")
        self.label(0)

    @contextmanager
    def loop(self, label: int, counter: Registers, count: int) -> Iterator[None]:
        """Run the body `count` times. A counter of one register holds up to 256."""
        self.load(counter, count)
        self.label(label)
        entries = self._times
        with self.each(count):
            yield
            self.count_down(counter)
            self.repeat("brne", label, entries)

    def count_down(self, counter: Registers) -> None:
        if len(counter) == 1:
            self("dec", counter[0])
        else:
            self.add_constant(counter, -1)

    def jump(self, target: str) -> None:
        """To anywhere. Small chips lack `jmp`, but their `rjmp` reaches all of their flash."""
        self.lines.append(("jmp", target))
        self.words += 1 + self.multiplier
        self.cycles += (2 + self.multiplier) * self._times

    def push(self, registers: Registers) -> None:
        for register in registers:
            self("push", register)
        self._pushed += len(registers)
        self.stack = max(self.stack, self._pushed)

    def pop(self, registers: Registers, turns: int = 1) -> None:
        """`turns` is how often a loop runs it on one load of the stack."""
        for register in registers:
            self("pop", register)
        self._pushed -= len(registers) * turns

    def extend(self, other: "Code") -> None:
        self.lines += other.lines
        self.data += other.data
        self.savings += [
            Saving(s.stage, s.positions, s.cycles * self._times) for s in other.savings
        ]
        self.words += other.words
        self.far_words += other.far_words
        self.cycles += other.cycles * self._times
        self.far_cycles += other.far_cycles * self._times
        self.stack = max(self.stack, self._pushed + other.stack)
        self.answers |= other.answers
        self.spill = max(self.spill, other.spill)

    def saves(self, stage: int, positions: Iterable[int], cycles: Any) -> None:
        self.savings.append(Saving(stage, np.fromiter(positions, np.int64), cycles))

    # Numbers of several bytes

    def load(self, target: Registers, value: int, scratch: Registers = ()) -> None:
        """Leaves the flags alone. Lower registers need an upper pair of `scratch`."""
        for part, width in _pairs(target):
            wanted = [int(value) >> 8 * (part + byte) & 255 for byte in range(width)]
            registers = target[part : part + width]
            if registers[0] < FIRST_UPPER and width == 2 and all(wanted):
                self.load(scratch[:2], int(value) >> 8 * part)
                self.move(registers, scratch)
                continue
            for register, byte in zip(registers, wanted, strict=True):
                if register >= FIRST_UPPER:
                    self("ldi", register, str(byte))
                elif byte:
                    self("ldi", scratch[0], str(byte))
                    self("mov", register, scratch[0])
                else:
                    self("mov", register, ZERO)

    def clear(self, registers: Iterable[int]) -> None:
        """Two at a time where there are many. Overwrites `PRODUCT`."""
        ordered = sorted(registers)
        if len(ordered) - len(list(_pairs(ordered))) <= len(PRODUCT):
            for register in ordered:
                self("clr", register)
        else:
            self.clear(PRODUCT)
            self.move(ordered, [register % 2 for register in ordered])

    def move(self, target: Registers, source: Registers) -> None:
        """A shorter source is padded with zeros."""
        padded = [*source, *[ZERO] * len(target)]
        for part, width in _pairs(target):
            if width == 2 and padded[part] % 2 == 0 and padded[part + 1] == padded[part] + 1:
                self("movw", target[part], padded[part])
            else:
                for byte in range(part, part + width):
                    self("mov", target[byte], padded[byte])

    def chain(
        self, first: str, rest: str, target: Registers, source: Registers, padding: int = ZERO
    ) -> None:
        """An operation that carries from byte to byte, such as `add` and then `adc`."""
        # Most of a large routine is written here, so this counts in bulk.
        operation, others = first, iter(source)
        for register in target:
            self.lines.append((operation, register, next(others, padding)))
            operation = rest
        self.words += len(target)
        self.cycles += len(target) * self._times

    def add(self, target: Registers, source: Registers, padding: int = ZERO) -> None:
        self.chain("add", "adc", target, source, padding)

    def subtract(self, target: Registers, source: Registers) -> None:
        self.chain("sub", "sbc", target, source)

    def negate(self, value: Registers) -> None:
        for register in value[1:]:
            self("com", register)
        self("neg", value[0])
        for register in value[1:]:
            self("sbci", register, "255")

    def test(self, value: Registers) -> None:
        """Set the zero flag if `value` is 0."""
        if len(value) == 1:
            self("tst", value[0])
        else:
            self.compare(value, ())

    def compare(self, left: Registers, right: Registers) -> None:
        self.chain("cp", "cpc", left, right)

    def add_constant(self, pair: Registers, value: int) -> None:
        if 0 < abs(value) < 64 and pair[0] >= 24:
            self("adiw" if value > 0 else "sbiw", pair[0], str(abs(value)))
        elif value:
            self("subi", pair[0], str(-value & 255))
            self("sbci", pair[1], str(-value >> 8 & 255))

    def shift_left(self, value: Registers, places: int = 1) -> None:
        for _ in range(places):
            self.add(value, value)

    def shift_right(self, value: Registers, places: int = 1) -> None:
        for _ in range(places):
            for byte, register in enumerate(reversed(value)):
                self("ror" if byte else "lsr", register)

    def read(self, target: Registers, pointer: str) -> None:
        for register in target:
            self("ld", register, f"{pointer}+")

    def write(self, pointer: str, source: Registers) -> None:
        for register in source:
            self("st", f"{pointer}+", register)

    # Tables in flash

    def table(self, label: int, title: str, size: int, content: Callable[[], bytes]) -> None:
        self.data.append(Data(label, title, size, content))

    def point_at_table(self, label: int, scratch: int) -> None:
        self("ldi", Z[0], f"lo8({label}f)")
        self("ldi", Z[1], f"hi8({label}f)")
        self.far("ldi", scratch, f"hh8({label}f)")
        self.far("out", RAMPZ, scratch)

    def carry_into_page(self) -> None:
        """Follows an addition to Z."""
        self.far("brcc", ".+6")
        self.far("in", 0, RAMPZ)
        self.far("inc", 0)
        self.far("out", RAMPZ, 0)

    def fetch(self, *target: int) -> None:
        for register in target:
            self("lpm", register, "Z+")

    # Multiplication

    def multiply(self, weight: int, value: int, *, signed: bool = False) -> None:
        """Into `PRODUCT`. With a signed weight, the carry takes the product's sign."""
        key = ("mulsu" if signed else "mul", weight, value)
        if self.multiplier:
            self(*key)
            return
        if key not in self._soft_products:
            self._soft_products.append(key)
        self("rcall", f"{20 + self._soft_products.index(key)}f")
        self.stack = max(self.stack, self._pushed + 2)
        self.cycles += _soft_product(*key).cycles * self._times

    def multiply_add(
        self, total: Registers, weight: int, value: Registers, sign: int | None = None
    ) -> None:
        """`sign` is a scratch register, given if the weight is signed."""
        for byte, register in enumerate(value[: len(total)]):
            self.multiply(weight, register, signed=sign is not None)
            if sign is not None and len(total) - byte > 2:
                self("sbc", sign, sign)
            self.add(total[byte:], PRODUCT, ZERO if sign is None else sign)

    def place_subroutines(self) -> None:
        """End a piece of code that multiplies, so that its subroutines are within reach."""
        if not self._soft_products:
            return
        self("rjmp", "19f")
        with self.times(0):
            for index, key in enumerate(self._soft_products):
                self.label(20 + index)
                self.extend(_soft_product(*key))
        self.label(19)
        self._soft_products = []


def _soft_product(kind: str, weight: int, value: int) -> Code:
    """`mul` or `mulsu` for a chip without them, in constant time."""
    code = Code(multiplier=False)
    code("clr", 1)
    code("mov", 0, weight)
    code("lsr", 0)
    for _ in range(8):
        code.branch("brcc", "0f")
        code("add", 1, value)
        code.label(0)
        code("ror", 1)
        code("ror", 0)
    if kind == "mulsu":
        code("sbrc", weight, "7")
        code("sub", 1, value)
        code("clc")
        code("sbrc", 1, "7")
        code("sec")
    code("ret")
    return code


def _pairs(registers: Registers) -> Iterator[tuple[int, int]]:
    """The start and width of each run that one instruction can copy."""
    part = 0
    while part < len(registers):
        first = registers[part]
        width = 1 + (first % 2 == 0 and tuple(registers[part + 1 : part + 2]) == (first + 1,))
        yield part, width
        part += width


class Pool:
    """Free registers, handed out in aligned pairs where possible, and first those that a function
    need not save."""

    def __init__(self, taken: Iterable[int], *, with_zero: bool = False) -> None:
        unavailable = {*taken} if with_zero else {ZERO, *taken}
        self._free = [r for r in (*range(18, 32), 16, 17, *range(2, 16)) if r not in unavailable]

    def __len__(self) -> int:
        return len(self._free)

    def take(self, count: int) -> list[int]:
        registers: list[int] = []
        while len(registers) < count:
            free = self._free
            pair = next(([r, r + 1] for r in free if r % 2 == 0 and r + 1 in free), None)
            single = next((r for r in free if r ^ 1 not in free), free[0])
            registers += pair if pair and count - len(registers) > 1 else [single]
            self._free = [r for r in free if r not in registers]
        return registers


def counter_bytes(count: int) -> int:
    return 1 + (count > 256)


def bytes_for(largest: int) -> int:
    return max((int(largest).bit_length() + 7) // 8, 1)
