"""A design as the text of one Verilog module, with a titled section for each submodule."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from amaranth.hdl import ClockSignal, Const, Instance, ResetSignal, Shape, Signal, Value
from amaranth.lib import wiring

from hwnn.hdl.emission.design import Design, Put, Section, Statements, guarded_puts, initial, puts
from hwnn.hdl.emission.expressions import Expressions, is_wiring
from hwnn.hdl.emission.syntax import Bits, Code, Number, cast
from hwnn.text import identifier

_COLUMNS = 100


def module(component: wiring.Component, name: str) -> str:
    return "".join(f"{line}\n" for line in _Printer(Design(component), name).lines())


class _Printer:
    """Each signal is declared in the first section that mentions it."""

    def __init__(self, design: Design, name: str) -> None:
        self._design, self._name = design, name
        self._expressions = Expressions(self._source, self._define)
        self._code = self._expressions.code
        self._wires = {id(pin.signal): _whole(pin.name, pin.signal.shape()) for pin in design.pins}
        self._taken = Counter([name, *(pin.name for pin in design.pins)])
        self._registers = {id(put.signal) for x in design.sections for put in puts(x.clocked)}
        self._part_outputs: dict[int, str] = {}
        """Whether each signal that a memory or an instance drives is a reg or a wire."""
        self._better_names = {id(design.domain.clk): "clock", id(design.domain.rst): "reset"}
        self._homes = {
            id(put.signal): section.path
            for section in design.sections
            for put in puts(section.combinational + section.clocked)
        }
        self._aliases: dict[int, bool] = {}
        self._live = self._find_live()
        self._purpose = ""
        self._declarations: list[tuple[str, str]] = []
        self._body: list[str] = []

    def lines(self) -> Iterator[str]:
        ports = [
            f"  {'input ' if pin.is_input else 'output'} {self._declaration(pin.signal)}"
            for pin in self._design.pins
        ]
        yield from (f"module {self._name} (", ",\n".join(ports), ");")
        printed: set[int] = set()
        for section in self._design.sections:
            self._declarations, self._body = [], []
            self._print_section(section, printed)
            if self._body:
                title = ": ".join(section.path or [self._name]).replace("_", " ")
                yield from ("", f"  // ---- {title} ".ljust(_COLUMNS, "-"))
                yield from (f"  // {line}" for line in textwrap.wrap(section.comment, _COLUMNS - 5))
                declarations = [line for _, line in sorted(self._declarations)]
                yield from ("", *declarations) if declarations else ()
                yield from ("", *map(_wrapped, self._body))
        for pin in self._design.pins:
            if not pin.is_input and not self._is_driven(pin.signal):
                yield f"  assign {pin.name} = {_initial(pin.signal)};"
        yield "endmodule"

    # What to print, and by which name

    def _find_live(self) -> set[int]:
        """The signals on which an output, a memory or an instance depends."""
        design = self._design
        needs: dict[int, list[Value]] = defaultdict(list)
        waiting: list[Value] = [design.domain.clk, design.domain.rst]
        waiting += [pin.signal for pin in design.pins]
        for section in design.sections:
            for put, guards in guarded_puts(section.clocked):
                needs[id(put.signal)] += [put.value, *guards]
            for name, part in section.parts:
                waiting += self._part_inputs(name, part)
        live: set[int] = set()
        met: set[int] = set()
        while waiting:
            for signal in self._expressions.survey(waiting.pop()):
                if (key := id(signal)) not in live:
                    live.add(key)
                    waiting += [design.wires[key]] if key in design.wires else []
                    waiting += [value for value in needs[key] if id(value) not in met]
                    met.update(map(id, needs[key]))
        return live

    def _part_inputs(self, name: str, part: Any) -> Iterator[Value]:
        if isinstance(part, Instance):
            for value, direction in part.ports.values():
                if direction == "i":
                    yield value
                else:
                    self._part_outputs |= dict.fromkeys(map(id, value._lhs_signals()), "wire")
            return
        for kind, ports in (("read", part._read_ports), ("write", part._write_ports)):
            for port in ports:
                if port._domain != "sync" or getattr(port, "_transparent_for", ()):
                    raise NotImplementedError(f"no Verilog for the {kind} port of {name}")
                roles = {"address": port._addr, "enable": port._en, "data": port._data}
                for role, signal in roles.items():
                    self._better_names[id(signal)] = f"{name}_{kind}_{role}"
                    yield signal
                if kind == "read":
                    self._part_outputs[id(port._data)] = "reg"

    def _is_driven(self, signal: Value) -> bool:
        key = id(signal)
        return key in self._design.wires or key in self._registers or key in self._part_outputs

    def _is_alias(self, signal: Signal) -> bool:
        """Whether it only passes another signal through an interface, and so can be left out."""
        key = id(signal)
        if key not in self._aliases:
            made_up = "__" in signal.name or key in self._better_names
            value = self._design.wires.get(key)
            passes = made_up and value is not None and is_wiring(value)
            self._aliases[key] = passes and key not in self._wires
        return self._aliases[key]

    def _source(self, signal: Any) -> Bits | Value:
        if isinstance(signal, ClockSignal | ResetSignal):
            domain = self._design.domain
            return domain.clk if isinstance(signal, ClockSignal) else domain.rst
        if id(signal) not in self._wires:
            if not self._is_driven(signal):
                return Const(signal.init, signal.shape())
            if self._is_alias(signal):
                return self._design.wires[id(signal)]
            line = f"  {self._declaration(signal)};"
            self._declarations.append((self._wires[id(signal)].name, line))
        return self._wires[id(signal)]

    def _declaration(self, signal: Signal) -> str:
        key = id(signal)
        if key not in self._wires:
            name = self._fresh(self._better_names.get(key, signal.name), self._homes.get(key, ()))
            self._wires[key] = _whole(name, signal.shape())
        kind = "reg" if key in self._registers else self._part_outputs.get(key, "wire")
        start = f" = {_initial(signal) if signal.init else 0}" * (key in self._registers)
        return _attributes(signal.attrs) + _declared(kind, self._wires[key]) + start

    def _fresh(self, wanted: str, path: tuple[str, ...] = ()) -> str:
        name = stem = identifier(wanted)
        if path and (self._taken[name] or name.endswith("_net")):  # as a keyword's name does
            name = stem = identifier(f"{path[-1]}_{wanted}")
        while self._taken[name]:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] += 1
        return name

    def _define(self, noun: str, shape: Shape, code: Code) -> Bits:
        wire = _whole(self._fresh(f"{self._purpose}_{noun}"), shape)
        self._body.append(f"  {_declared('wire', wire)} = {code};")
        return wire

    # The sections

    def _print_section(self, section: Section, printed: set[int]) -> None:
        for put in puts(section.combinational):
            signal, key = put.signal, id(put.signal)
            if key in self._live and key not in printed and not self._is_alias(signal):
                printed.add(key)
                self._purpose = identifier(self._better_names.get(key, signal.name))
                code = self._code(self._design.wires[key])
                left = f"assign {self._wires[key]}" if key in self._wires else None
                self._body.append(f"  {left or self._declaration(signal)} = {code};")
        blocks = [self._always(section.clocked)]
        for self._purpose, part in section.parts:
            blocks.append(
                self._instance(part) if isinstance(part, Instance) else self._memory(part)
            )
        for block in filter(None, blocks):
            self._body += [""] * bool(self._body) + block

    def _always(self, statements: Statements) -> list[str]:
        lines = self._statements(statements, 2)
        resets: dict[int, list[Put]] = defaultdict(list)
        for put in puts(statements):
            if id(put.signal) in self._live and not put.signal.reset_less:
                resets[id(put.signal)].append(put)
        cleared = self._statements([put for x in resets.values() for put in _clearing(x)], 3)
        if cleared:
            lines += _branch(f"if ({self._code(ResetSignal())})", cleared, 2)
        return self._clocked(lines)

    def _clocked(self, lines: list[str]) -> list[str]:
        if not lines:
            return []
        return [f"  always @(posedge {self._code(ClockSignal())}) begin", *lines, "  end"]

    def _statements(self, statements: Statements, depth: int) -> list[str]:
        lines = []
        for item in statements:
            if isinstance(item, Put):
                if id(item.signal) in self._live:
                    self._purpose = identifier(item.signal.name)
                    target = self._code(item.signal, item.low, item.high)
                    lines.append(f"{'  ' * depth}{target} <= {self._code(item.value)};")
                continue
            bodies = [self._statements(body, depth + 1) for _, body in item.branches]
            while bodies and not bodies[-1]:
                bodies.pop()
            for number, body in enumerate(bodies):
                condition = item.branches[number][0]
                words = ["else"] * (number > 0)
                words += [] if condition is None else [f"if ({self._code(condition)})"]
                lines += _branch(" ".join(words), body, depth)
        return lines

    def _memory(self, memory: Any) -> list[str]:
        shape, depth = Shape.cast(memory._data.shape), memory._data.depth
        name = self._fresh(self._purpose)
        declared = _declared("reg", _whole(name, Shape(shape.width)))
        head = [f"  {_attributes(memory._attrs)}".rstrip(), f"  {declared} [0:{depth - 1}];"]
        lines = []
        for port in (*memory._write_ports, *memory._read_ports):
            word = f"{name}[{cast(self._code(port._addr), signed=False)}]"
            size = shape.width // len(port._en)
            for lane in range(len(port._en)):
                low, enable = lane * size, self._code(port._en, lane, lane + 1)
                stored = word + f"[{low + size - 1}:{low}]" * (size < shape.width)
                data = self._code(port._data, low, low + size)
                move = (
                    f"{stored} <= {data};" if port in memory._write_ports else f"{data} <= {word};"
                )
                lines.append(
                    f"    {move}" if enable == Number(1, 1) else f"    if ({enable}) {move}"
                )
        words = [word % 2**shape.width for word in memory._data.init._raw]
        return [*filter(None, head), *self._clocked(lines), *self._contents(name, shape, words)]

    def _contents(self, name: str, shape: Shape, words: list[int]) -> Iterator[str]:
        if not any(words):
            yield f"  initial begin : {self._fresh(f'clear_{name}')}"
            yield "    integer i;"
            yield f"    for (i = 0; i < {len(words)}; i = i + 1) {name}[i] = 0;"
            yield "  end"
            return
        # Yosys takes quadratic time over one long block, so each line is a block of its own.
        places, digits = len(str(len(words) - 1)), -(-shape.width // 4)
        items = [
            f"{name}[{place:{places}}] = {shape.width}'h{word:0{digits}x};"
            for place, word in enumerate(words)
        ]
        count = max((_COLUMNS - len("  initial begin end")) // (len(items[0]) + 1), 1)
        for start in range(0, len(items), count):
            line = " ".join(items[start : start + count])
            yield f"  initial begin {line} end" if count > 1 else f"  initial {line}"

    def _instance(self, instance: Instance) -> list[str]:
        parameters = [f".{key}({_literal(value)})" for key, value in instance.parameters.items()]
        ports = [f"    .{key}({self._code(value)})," for key, (value, _) in instance.ports.items()]
        kind = instance.type + f" #({', '.join(parameters)})" * bool(parameters)
        return [f"  {kind} {self._fresh(self._purpose)} (", *ports[:-1], ports[-1][:-1], "  );"]


def _clearing(assignments: list[Put]) -> Iterator[Put]:
    """The reset of those bits of a register that the assignments drive."""
    runs: list[list[int]] = []
    for low, high in sorted((put.low, put.high) for put in assignments):
        if runs and low <= runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], high)
        else:
            runs.append([low, high])
    signal = assignments[0].signal
    return (Put(signal, low, initial(signal, low, high)) for low, high in runs)


def _branch(head: str, body: list[str], depth: int) -> list[str]:
    indent = "  " * depth
    if len(body) == 1 and not body[0].lstrip().startswith("if ("):
        line = f"{indent}{head} {body[0].lstrip()}"
        return [line] if len(line) <= _COLUMNS else [indent + head, *body]
    return [f"{indent}{head} begin", *body, f"{indent}end"]


def _whole(name: str, shape: Shape) -> Bits:
    return Bits(name, shape.width, shape.signed, 0, shape.width)


def _declared(kind: str, wire: Bits) -> str:
    return f"{kind:4}{' signed' * wire.signed}{f' [{wire.size - 1}:0]' * (wire.size > 1)} {wire}"


def _initial(signal: Signal) -> Number:
    return Number(signal.init % 2 ** len(signal), len(signal))


def _literal(value: int | str) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _attributes(attributes: Mapping[str, int | str]) -> str:
    listed = ", ".join(f"{key} = {_literal(value)}" for key, value in attributes.items())
    return f"(* {listed} *) " if listed else ""


def _wrapped(line: str) -> str:
    if len(line) <= _COLUMNS or line.startswith("  initial "):
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(
        line, _COLUMNS, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
