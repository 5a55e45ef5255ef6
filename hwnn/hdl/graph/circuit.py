"""A network as adders and gates on single bits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hwnn.hdl.graph import delays
from hwnn.model import Ints

Bits = list[int]
"""Literals, lowest bit first. Wire `n` is `2 * n`, and `literal ^ 1` is the inverse of a literal.
Wire 0 is ground, so the literals 0 and 1 are those constants."""

Function = tuple[tuple[int, ...], int]
"""Wires, and a truth table that depends on every one of them."""

TRUE, INVERTED, BOTH = 1, 2, 3
"""The forms in which a wire exists."""

LUT_INPUTS = 4


class Word(NamedTuple):
    """The number `offset + unsigned(bits)`, which stays within `low` and `high`."""

    bits: Bits
    offset: int
    low: int
    high: int

    @classmethod
    def unsigned(cls, bits: Bits, low: int = 0, high: int | None = None) -> "Word":
        return cls(bits, 0, low, 2 ** len(bits) - 1 if high is None else high)

    @classmethod
    def signed(cls, bits: Bits) -> "Word":
        half = 2 ** (len(bits) - 1)
        return cls([*bits[:-1], bits[-1] ^ 1], -half, -half, half - 1)

    def __neg__(self) -> "Word":
        ones = 2 ** len(self.bits) - 1
        return Word(inverse(self.bits), -self.offset - ones, -self.high, -self.low)

    def __lshift__(self, places: int) -> "Word":
        return Word([0] * places + self.bits, *(number << places for number in self[1:]))


def inverse(bits: Iterable[int]) -> Bits:
    return [bit ^ 1 for bit in bits]


def constant(value: int, width: int) -> Bits:
    return [value >> place & 1 for place in range(width)]


@dataclass(eq=False, slots=True)
class Add:
    """`out = a + b + carry` on a carry chain. `out` is as long as `a` and `b`, or one longer."""

    name: str
    out: Bits
    a: Bits
    b: Bits
    carry: int

    @property
    def inputs(self) -> Bits:
        return [self.carry, *self.a, *self.b]


@dataclass(eq=False, slots=True)
class Or:
    name: str
    out: Bits
    inputs: Bits


@dataclass(eq=False, slots=True)
class Select:
    """`out = a if condition else b`."""

    name: str
    out: Bits
    condition: int
    a: Bits
    b: Bits

    @property
    def inputs(self) -> Bits:
        return [self.condition, *self.a, *self.b]


@dataclass(eq=False, slots=True)
class Lookup:
    """Bit `n` of `out` is the bit of `truths[n]` that the inputs point at."""

    name: str
    out: Bits
    inputs: Bits
    truths: list[int]


Node = Add | Or | Select | Lookup
"""The first word of a node's name says what it is part of, such as one neuron."""


@dataclass(eq=False)
class Circuit:
    """Nodes in an order in which each follows those that feed it. Building folds constants."""

    inputs: list[Bits] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, list[Bits]] = field(default_factory=dict)
    forms: list[int] = field(default_factory=lambda: [BOTH])
    """For each wire, the forms that are needed so far. A cell gives either of the two for
    nothing, but a carry chain cannot invert what it takes, so the second costs a cell."""
    times: list[float] = field(default_factory=lambda: [0.0])
    """For each wire, when it settles in nanoseconds, as a guide to building shallow trees."""

    _functions: dict[int, Function] = field(default_factory=dict)
    """What each literal that is looked up stands for."""
    _literals: dict[Function, int] = field(default_factory=dict)

    def wire(self, time: float) -> int:
        self.forms.append(0)
        self.times.append(time)
        return 2 * len(self.forms) - 2

    def input(self, width: int) -> Bits:
        self.inputs.append([self.wire(0.0) for _ in range(width)])
        self.need(self.inputs[-1])
        return self.inputs[-1]

    def need(self, bits: Iterable[int]) -> None:
        for bit in bits:
            self.forms[bit >> 1] |= 1 + (bit & 1)

    def inverters(self, bits: Bits) -> tuple[int, int]:
        """How many more cells a carry chain would need to take these bits, and their inverses."""
        forms = self.forms
        kinds = [forms[bit >> 1] ^ BOTH * (bit & 1) for bit in bits]
        return kinds.count(INVERTED), kinds.count(TRUE)

    def basis(self, bits: Bits) -> tuple[Bits, list[int]] | None:
        """Few enough wires for one LUT that decide all the bits, and each bit's truth table."""
        roots: set[int] = set()
        for bit in bits:
            if bit > 1:
                roots.update(self._functions[bit][0] if bit in self._functions else [bit & ~1])
                if len(roots) > LUT_INPUTS:
                    wires = sorted({bit & ~1 for bit in bits if bit > 1})
                    return _as_truths(bits, wires, {}) if len(wires) <= LUT_INPUTS else None
        return _as_truths(bits, sorted(roots), self._functions)

    def add(self, adder: Add) -> None:
        """An adder of very few bits is cheaper as plain logic, which also inverts for nothing."""
        inputs = adder.inputs
        if not (basis := self.basis(inputs)):
            self.need(inputs)
            self.nodes.append(adder)
            return
        wires, truths = basis
        truths = _results(adder, dict(zip(inputs, truths, strict=True)))[: len(adder.out)]
        self.nodes.append(Lookup(adder.name, adder.out, wires, truths))
        for bit, truth in zip(adder.out, truths, strict=True):
            self._define(bit, _simplest(wires, truth))

    def any(self, name: str, bits: Bits) -> int:
        live = [bit for bit in dict.fromkeys(bits) if bit]
        if 1 in live or len(live) < 2:
            return min(live, default=0)
        self.nodes.append(Or(name, self._gates(1, live), live))
        return self.nodes[-1].out[0]

    def select(self, name: str, condition: int, a: Bits, b: Bits) -> Bits:
        if condition < 2:
            return a if condition else b
        result = [x if x == y else condition ^ y for x, y in zip(a, b, strict=True)]
        gated = [n for n, (x, y) in enumerate(zip(a, b, strict=True)) if x != y and max(x, y) > 1]
        if gated:
            out = self._gates(len(gated), [condition, *a, *b])
            a, b = [a[n] for n in gated], [b[n] for n in gated]
            self.nodes.append(Select(name, out, condition, a, b))
            for place, bit in zip(gated, out, strict=True):
                result[place] = bit
        return result

    def lookup(self, name: str, index: Bits, table: Sequence[int], width: int) -> Bits:
        """The low `width` bits of `table[index]`. No function is built twice."""
        own = sorted({bit & ~1 for bit in index if bit > 1})
        wires, truths = self.basis(index) or _as_truths(index, own, {})
        entries = [table[place] for place in transposed(truths, 2 ** len(wires))]
        node, result = Lookup(name, [], wires, []), []
        for truth in transposed(entries, width):
            function = needs, simple = _simplest(wires, truth)
            if len(needs) < 2:
                result.append(sum(needs) ^ simple & 1)
                continue
            if function not in self._literals:
                node.out += self._gates(1, wires)
                node.truths.append(truth)
                self._define(node.out[-1], function)
            result.append(self._literals[function])
        if node.out:
            self.nodes.append(node)
        return result

    def _define(self, bit: int, function: Function) -> None:
        wires, truth = function
        for literal, own in ((bit, function), (bit ^ 1, (wires, truth ^ 2**2 ** len(wires) - 1))):
            self._functions[literal] = own
            self._literals.setdefault(own, literal)

    def _gates(self, count: int, inputs: Bits) -> Bits:
        time = max(self.times[bit >> 1] for bit in inputs) + delays.GATE
        return [self.wire(time) for _ in range(count)]

    def prune(self) -> None:
        """Drop every node, and the top of every adder, that no output depends on."""
        live = {bit >> 1 for words in self.outputs.values() for word in words for bit in word}
        kept: list[Node] = []
        for node in reversed(self.nodes):
            used = [place for place, bit in enumerate(node.out) if bit >> 1 in live]
            if not used:
                continue
            if isinstance(node, Add):
                del node.out[used[-1] + 1 :], node.a[used[-1] + 1 :], node.b[used[-1] + 1 :]
            elif isinstance(node, Select):
                node.out, node.a, node.b = (
                    [x[n] for n in used] for x in (node.out, node.a, node.b)
                )
            elif isinstance(node, Lookup):
                node.out, node.truths = ([x[n] for n in used] for x in (node.out, node.truths))
            live.update([bit >> 1 for bit in node.inputs])
            kept.append(node)
        self.nodes = kept[::-1]

    def evaluate(self, rows: Ints) -> dict[str, Ints]:
        """Each output's words for each row of inputs. Scores are signed, and the rest unsigned."""
        ones = 2 ** len(rows) - 1
        values = {0: 0, 1: ones}  # each literal's value in every row, a row to a bit

        def settle(bits: Bits, results: Iterable[int]) -> None:
            for bit, result in zip(bits, results, strict=False):
                values[bit], values[bit ^ 1] = result, result ^ ones

        def number(bits: Bits, signed: bool) -> Ints:
            found = np.zeros(len(rows), np.int64)
            for place, bit in enumerate(bits):
                column = np.frombuffer(values[bit].to_bytes(len(rows) // 8 + 1, "little"), np.uint8)
                weight = np.int64(-(2**place) if signed and place == len(bits) - 1 else 2**place)
                found += np.unpackbits(column, count=len(rows), bitorder="little") * weight
            return found

        for bits, column in zip(self.inputs, rows.T, strict=True):
            settle(bits, (_as_mask(column >> place & 1) for place in range(len(bits))))
        for node in self.nodes:
            settle(node.out, _results(node, values))
        return {
            name: np.stack([number(word, name == "scores") for word in words], axis=1)
            for name, words in self.outputs.items()
        }


def transposed(numbers: Sequence[int], width: int) -> list[int]:
    """For each of `width` places, a number made of the numbers' bits in that place."""
    found = [0] * width
    for n, number in enumerate(numbers):
        for place in range(width):
            if number >> place & 1:
                found[place] |= 1 << n
    return found


@lru_cache(4096)
def support(truth: int, inputs: int) -> tuple[tuple[int, ...], int]:
    """The inputs on which a truth table depends, and the table of those alone."""
    ones = 2**2**inputs - 1
    needs = tuple(n for n in range(inputs) if (truth ^ truth >> 2**n) & ones // (2**2**n + 1))
    cases = [0]
    for n in needs:
        cases += [case | 1 << n for case in cases]
    return needs, sum((truth >> case & 1) << n for n, case in enumerate(cases))


def _simplest(wires: Bits, truth: int) -> Function:
    needs, simple = support(truth, len(wires))
    return tuple(wires[n] for n in needs), simple


def _as_truths(bits: Bits, wires: Bits, functions: dict[int, Function]) -> tuple[Bits, list[int]]:
    ones = 2**2 ** len(wires) - 1
    values = {0: 0, 1: ones}
    for n, wire in enumerate(wires):
        values[wire ^ 1] = ones // (2**2**n + 1)
        values[wire] = values[wire ^ 1] ^ ones
    for bit in bits:
        if bit not in values:
            inputs, truth = functions[bit]
            [values[bit]] = _looked_up(inputs, [truth], values)
    return wires, [values[bit] for bit in bits]


def _as_mask(bits: Ints) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def _results(node: Node, values: dict[int, int]) -> list[int]:
    if isinstance(node, Add):
        results, carry = [], values[node.carry]
        for x, y in zip(node.a, node.b, strict=True):
            results.append(values[x] ^ values[y] ^ carry)
            carry = values[x] & values[y] | carry & (values[x] | values[y])
        return [*results, carry]
    if isinstance(node, Select):
        yes, no = values[node.condition], values[node.condition ^ 1]
        return [yes & values[x] | no & values[y] for x, y in zip(node.a, node.b, strict=True)]
    if isinstance(node, Or):
        result = 0
        for bit in node.inputs:
            result |= values[bit]
        return [result]
    return _looked_up(node.inputs, node.truths, values)


def _looked_up(inputs: Sequence[int], truths: list[int], values: dict[int, int]) -> list[int]:
    cases = [values[1]]
    for bit in inputs:
        cases = [case & values[form] for form in (bit ^ 1, bit) for case in cases]
    return [sum(case for n, case in enumerate(cases) if truth >> n & 1) for truth in truths]
