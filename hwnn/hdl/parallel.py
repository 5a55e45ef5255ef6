"""The parallel core: a result on every clock, from adders alone."""

from collections import Counter
from contextlib import nullcontext
from itertools import groupby
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwnn.hdl import ports
from hwnn.hdl.graph import Design, design
from hwnn.hdl.graph.circuit import Add, Bits, Lookup, Node, Or
from hwnn.hdl.graph.schedule import Schedule, crossings
from hwnn.model import Model
from hwnn.options import Options


class ParallelCore(wiring.Component):
    """Takes a whole row on stream `i` and gives its result on `o`, `stages` clocks later.

    It takes a row on every clock while `o` is ready, and otherwise the whole pipeline waits.
    Recall instead takes one row at a time, for `1 + stages * max_steps` clocks, unless there are
    no stages. A bare core with `stages=0` has no clock, only the codes `x` and the scores `y`.
    """

    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._options = model, options
        self._clockless = options.bare and options.stages == 0
        codes, scores = model.n_inputs * model.input_bits, model.n_outputs * model.score_bits
        plain = {"x": In(codes), "y": Out(scores)}
        super().__init__(plain if self._clockless else ports.streams(model, options))

    def elaborate(self, platform: Any) -> Module:
        built = design(self._model, self._options)
        m = Module()
        if self._clockless:
            m.d.comb += self.y.eq(_build(m, built.main, self.x)["scores"])
        elif built.encoder is None:
            self._pipeline(m, built)
        else:
            self._iterate(m, built)
        return m

    def _pipeline(self, m: Module, built: Design) -> None:
        advance = Signal()
        m.d.comb += advance.eq(self.o.ready | ~self.o.valid if built.stages else self.o.ready)
        valid = self.i.valid
        for stage in range(1, built.stages + 1):
            earlier, valid = valid, Signal(name=f"stage{stage}_valid")
            with m.If(advance):
                m.d.sync += valid.eq(earlier)
        m.d.comb += [self.i.ready.eq(advance), self.o.valid.eq(valid)]
        results = _build(m, built.main, self.i.payload.as_value(), advance)
        fields = self.o.payload.shape().members.items()
        sized = [
            _padded(results[name], len(Value.cast(self.o.payload[name]))) for name, _ in fields
        ]
        m.d.comb += self.o.payload.as_value().eq(Cat(sized))

    def _iterate(self, m: Module, built: Design) -> None:
        assert built.encoder is not None
        model = self._model
        state = Signal(model.n_inputs, reset_less=True)
        changes = Signal(range(model.max_steps + 1), reset_less=True)
        steps = Signal(range(model.max_steps), reset_less=True)
        phase = Signal(built.stages, name="phase")  # one-hot within a step, and zero when idle
        first = _build(m, built.encoder, self.i.payload.as_value())["state"]
        step = _build(m, built.main, state)

        m.d.comb += self.i.ready.eq(~phase.any() & (self.o.ready | ~self.o.valid))
        m.d.sync += phase.eq(phase.rotate_left(1))
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(phase[-1]):
            m.d.sync += [state.eq(step["state"]), changes.eq(changes + step["changed"])]
            m.d.sync += steps.eq(steps + 1)
            with m.If(steps == model.max_steps - 1):
                m.d.sync += [phase.eq(0), self.o.valid.eq(1)]
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [state.eq(first), changes.eq(0), steps.eq(0), phase.eq(1)]
        scores = Cat(_padded(bit, model.score_bits) for bit in state)
        m.d.comb += self.o.payload.as_value().eq(
            scores if self._options.bare else Cat(scores, changes)
        )


def _padded(value: Value, width: int) -> Value:
    return Cat(value, Const(0, width - len(value))) if len(value) < width else value[:width]


def _build(m: Module, plan: Schedule, row: Value, advance: Value | None = None) -> dict[str, Value]:
    """Add a circuit to `m`, and return its outputs. Its registers load while `advance` is high."""
    wires = _Wires(m, Counter())
    wires.define([bit for word in plan.circuit.inputs for bit in word], row)
    for stage, held in enumerate(crossings(plan), 1):
        wires.add_logic(plan.parts[stage - 1])
        register = Signal(len(held), name=f"stage{stage}", reset_less=True)
        m.submodules[f"register_{stage}"] = holder = Module()
        with holder.If(advance) if advance is not None else nullcontext():
            holder.d.sync += register.eq(wires.read(held))
        wires = _Wires(m, wires.names)
        wires.define(held, register)
    wires.add_logic(plan.parts[-1])
    return {
        name: wires.read([bit for word in words for bit in word])
        for name, words in plan.circuit.outputs.items()
    }


class _Wires:
    """The Amaranth value of each literal, between one register and the next."""

    def __init__(self, m: Module, names: Counter[str]) -> None:
        self.m, self.names = m, names
        self._places: dict[int, tuple[Value, int, bool]] = {}
        self._pieces: dict[tuple[int, int, int], Value] = {}

    def define(self, bits: Bits, value: Value, start: int = 0) -> None:
        for place, bit in enumerate(bits, start):
            self._places[bit] = value, place, False
            self._places.setdefault(bit ^ 1, (value, place, True))

    def add_logic(self, nodes: list[Node]) -> None:
        # With a module for each neuron, a simulator runs only those whose inputs have changed.
        for part, own in groupby(nodes, lambda node: node.name.split()[0]):
            self.m.submodules[self._unique(f"{part} ").replace(" ", "")] = module = Module()
            for node in own:
                spare = int(isinstance(node, Add))
                name = self._unique(node.name).replace(" ", "_")
                signal = Signal(spare + len(node.out), name=name)
                module.d.comb += signal.eq(self._value(node))
                self.define(node.out, signal, spare)

    def read(self, bits: Bits) -> Value:
        """The bits, in as few slices as hold them."""
        runs: list[list[Any]] = []
        for bit in bits:
            source, place, inverted = (None, bit, False) if bit < 2 else self._places[bit]
            last = runs[-1] if runs else [0]
            if source is None and last[0] is None:
                last[1:3] = last[1] | bit << last[2], last[2] + 1
            elif source is last[0] and place == last[2] and inverted == last[3]:
                last[2] += 1
            else:
                runs.append([source, place, 1 if source is None else place + 1, inverted])
        pieces = [self._piece(*run) for run in runs]
        return pieces[0] if len(pieces) == 1 else Cat(pieces)

    def _piece(self, source: Value | None, start: int, stop: int, inverted: bool) -> Value:
        """With no source, `start` is a constant and `stop` its width."""
        key = id(source), start, stop
        if key not in self._pieces:
            self._pieces[key] = Const(start, stop) if source is None else source[start:stop]
        return ~self._pieces[key] if inverted else self._pieces[key]

    def _unique(self, name: str) -> str:
        self.names[name] += 1
        return name if self.names[name] == 1 else f"{name}_{self.names[name]}"

    def _value(self, node: Node) -> Value:
        if isinstance(node, Add):
            # The lowest place only gives the carry in. It also keeps Yosys from merging adders
            # into trees of plain logic, which cost far more than carry chains.
            return self.read([1, *node.a]) + self.read([node.carry, *node.b])
        if isinstance(node, Or):
            return self.read(node.inputs).any()
        if isinstance(node, Lookup):
            index, size = self.read(node.inputs), 2 ** len(node.inputs)
            return Cat(Const(truth, size).bit_select(index, 1) for truth in node.truths)
        # Yosys would turn a choice of a constant into a reset of the register after it, and
        # every different reset needs a tile of its own.
        width = len(node.out)
        if set(node.a) == {0}:
            return self.read(node.b) & self.read([node.condition ^ 1]).replicate(width)
        if set(node.a) == {1}:
            return self.read(node.b) | self.read([node.condition]).replicate(width)
        return Mux(self.read([node.condition]), self.read(node.a), self.read(node.b))
