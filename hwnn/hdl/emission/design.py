"""An elaborated component as sections of wires, registers, memories and instances."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import and_, or_
from typing import Any, NamedTuple

from amaranth.hdl import (
    Cat,
    ClockDomain,
    Const,
    Fragment,
    Instance,
    MemoryInstance,
    Mux,
    Signal,
    Value,
)
from amaranth.hdl._ast import Assign, Concat, Operator, Slice, Switch
from amaranth.lib import wiring


class Pin(NamedTuple):
    name: str
    is_input: bool
    signal: Signal


def pins(component: wiring.Component) -> Iterator[Pin]:
    """A component's Verilog ports, but for `clk` and `rst`."""
    for path, member, value in component.signature.flatten(component):
        signal: Any = Value.cast(value)
        yield Pin("_".join(map(str, path)), member.flow == wiring.In, signal)


@dataclass(eq=False)
class Put:
    """An assignment to the bits of `signal` from `low` up, as many as `value` has."""

    signal: Signal
    low: int
    value: Value

    @property
    def high(self) -> int:
        return self.low + width_of(self.value)


@dataclass(eq=False)
class Choice:
    """An if statement. The condition of an else is `None`."""

    branches: list[tuple[Value | None, list["Put | Choice"]]]


Statements = list[Put | Choice]


@dataclass(eq=False)
class Section:
    """One submodule."""

    path: tuple[str, ...]
    comment: str
    """The attribute `comment` of its `Module`, if there is one."""
    combinational: Statements
    clocked: Statements
    parts: list[tuple[str, Any]] = field(default_factory=list)
    """Its memories and instances, by name."""


class Design:
    """Amaranth's signals cannot be hashed, so they are known by their `id`."""

    def __init__(self, component: wiring.Component) -> None:
        top = Fragment.get(component, None)
        self.sections: list[Section] = []
        self._flatten(top, ())
        self.pins = [pin for pin in pins(component) if len(pin.signal)]
        self.domain = top.domains.get("sync") or ClockDomain("sync")
        clocked = any(section.clocked for section in self.sections)
        # Streams always come with a clock and a reset, even where no register needs them.
        streams = any(pin.name.endswith("valid") for pin in self.pins)
        if "sync" not in top.domains and (clocked or streams):
            self.pins[:0] = [Pin("clk", True, self.domain.clk), Pin("rst", True, self.domain.rst)]
        self._part_registers_from_wires()
        self.wires = _evaluate([item for x in self.sections for item in x.combinational])
        """The value of each combinational signal."""

    def _flatten(self, fragment: Fragment, path: tuple[str, ...]) -> None:
        if others := fragment.statements.keys() - {"comb", "sync"}:
            raise NotImplementedError(f"no Verilog for a second clock domain, {min(others)}")
        comb, sync = (_lower(fragment.statements.get(name, ())) for name in ("comb", "sync"))
        comment = "".join(getattr(origin, "comment", "") for origin in fragment.origins or ())
        section = Section(path, comment, comb, sync)
        for inner, name, _ in fragment.subfragments:
            if isinstance(inner, Instance | MemoryInstance):
                section.parts.append((name or "part", inner))
            else:
                self._flatten(inner, (*path, name) if name else path)
        self.sections.append(section)

    def _part_registers_from_wires(self) -> None:
        """A Verilog name is either a register or a wire, but a signal may have bits of both."""
        wires = {id(put.signal) for x in self.sections for put in puts(x.combinational)}
        held: dict[int, Signal] = {}
        for section in self.sections:
            for put in puts(section.clocked):
                if id(signal := put.signal) in wires:
                    if id(signal) not in held:
                        held[id(signal)] = Signal.like(signal, name_suffix="_held")
                    put.signal = held[id(signal)]
                    section.combinational.append(
                        Put(signal, put.low, put.signal[put.low : put.high])
                    )


def puts(statements: Statements) -> Iterator[Put]:
    return (put for put, _ in guarded_puts(statements))


def guarded_puts(
    statements: Statements, guards: tuple[Value, ...] = ()
) -> Iterator[tuple[Put, tuple[Value, ...]]]:
    """Each assignment, with the conditions on which it depends."""
    for item in statements:
        if isinstance(item, Put):
            yield item, guards
            continue
        inner = guards
        for condition, body in item.branches:
            inner += () if condition is None else (condition,)
            yield from guarded_puts(body, inner)


def width_of(value: Value) -> int:
    """As `len`, which is slow enough to matter in a large design."""
    if isinstance(value, Slice):
        return value.stop - value.start
    return sum(map(width_of, value.parts)) if isinstance(value, Concat) else len(value)


def initial(signal: Signal, low: int, high: int) -> Const:
    return Const(signal.init >> low & (2 ** (high - low) - 1), high - low)


def resized(value: Value, width: int) -> Value:
    """The bits that assigning `value` would give, unsigned."""
    spare = width - width_of(value)
    if spare <= 0:
        return value if isinstance(value, Slice | Concat) and not spare else value[:width]
    return Cat(value, value[-1].replicate(spare) if value.shape().signed else Const(0, spare))


def matches(test: Value, patterns: Iterable[str]) -> Value:
    """Whether `test` fits any of Amaranth's patterns of 0, 1 and -."""
    fits = []
    for pattern in patterns:
        if "-" in pattern or len(pattern) < 2:
            wanted = [(place, bit) for place, bit in enumerate(pattern[::-1]) if bit != "-"]
            bits = [(_bit(test, place), bit) for place, bit in wanted]
            fits.append(reduce(and_, [x if bit == "1" else ~x for x, bit in bits] or [Const(1)]))
        else:
            fits.append(test.as_unsigned() == int(pattern, 2))
    return reduce(or_, fits or [Const(0)])


def _bit(value: Value, place: int) -> Value:
    is_flags = isinstance(value, Concat) and all(len(part) == 1 for part in value.parts)
    return value.parts[place] if is_flags else value[place]


def _lower(statements: Iterable[Any]) -> Statements:
    lowered: Statements = []
    for statement in statements:
        if isinstance(statement, Assign):
            lowered += _assign(statement.lhs, 0, resized(statement.rhs, len(statement.lhs)))
        elif isinstance(statement, Switch):
            branches = []
            for patterns, body, _ in statement.cases:
                condition = None if patterns is None else matches(statement.test, patterns)
                branches.append((condition, _lower(body)))
                if condition is None:
                    break
            lowered.append(Choice(branches))
        else:
            raise NotImplementedError(f"no Verilog for the statement {statement!r}")
    return lowered


def _assign(target: Value, low: int, value: Value) -> Iterator[Put]:
    if not (width := width_of(value)):
        return
    if isinstance(target, Signal):
        yield Put(target, low, value)
    elif isinstance(target, Slice):
        yield from _assign(target.value, low + target.start, value)
    elif isinstance(target, Operator):  # only a cast can be assigned to
        yield from _assign(target.operands[0], low, value)
    elif isinstance(target, Concat):
        for part in target.parts:
            start, stop = max(-low, 0), min(len(part) - low, width)
            if start < stop:
                yield from _assign(part, max(low, 0), value[start:stop])
            low -= len(part)
    else:
        raise NotImplementedError(f"no Verilog for an assignment to {target!r}")


def _evaluate(statements: Statements) -> dict[int, Value]:
    """Combinational statements as one expression a signal.

    An `always @*` block would not do: it may never run if its inputs keep their initial values.
    """
    signals: dict[int, Signal] = {}
    edges: dict[int, set[int]] = defaultdict(set)
    for put in puts(statements):
        signals[id(put.signal)] = put.signal
        edges[id(put.signal)] |= {0, put.low, put.high, len(put.signal)}
    ends = {key: dict(pairwise(sorted(places))) for key, places in edges.items()}
    runs: dict[tuple[int, int], Value] = {
        (key, low): initial(signals[key], low, high)
        for key in signals
        for low, high in ends[key].items()
    }
    _execute(statements, runs, ends)
    parts = {key: [runs[key, low] for low in ends[key]] for key in signals}
    return {key: x[0] if len(x) == 1 else Cat(x) for key, x in parts.items()}


def _execute(
    statements: Statements,
    runs: MutableMapping[tuple[int, int], Value],
    ends: dict[int, dict[int, int]],
) -> None:
    """`runs` has the value so far of each run of bits, and `ends` says where each run ends."""
    for item in statements:
        if isinstance(item, Put):
            key, low, top = id(item.signal), item.low, item.high
            while low < top:
                high = ends[key][low]
                whole = (low, high) == (item.low, top)
                runs[key, low] = (
                    item.value if whole else item.value[low - item.low : high - item.low]
                )
                low = high
            continue
        outcomes: list[dict[tuple[int, int], Value]] = [{} for _ in item.branches]
        for (_, body), changed in zip(item.branches, outcomes, strict=True):
            _execute(body, ChainMap(changed, runs), ends)
        for run in {run: None for changed in outcomes for run in changed}:
            value = before = runs[run]
            for (condition, _), changed in zip(item.branches[::-1], outcomes[::-1], strict=True):
                chosen = changed.get(run, before)
                if chosen is not value:
                    value = chosen if condition is None else Mux(condition, chosen, value)
            runs[run] = value
