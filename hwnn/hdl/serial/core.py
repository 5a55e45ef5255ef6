"""The serial core: its handshakes, its memory of inputs, and the neuron that all layers share."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring

from hwnn.errors import InputError
from hwnn.hdl.ports import streams
from hwnn.hdl.serial import parts
from hwnn.hdl.serial.dot_product import add, dot_product
from hwnn.hdl.serial.learning import Learning
from hwnn.hdl.serial.loader import Write, load
from hwnn.hdl.serial.parts import Fields, delay, flags, read_table, register, wire
from hwnn.hdl.serial.plan import plan
from hwnn.hdl.serial.results import Score, gather
from hwnn.hdl.serial.sequencer import sequence
from hwnn.model import Model
from hwnn.options import Options


class SerialCore(wiring.Component):
    """A model as a pipelined multiply-accumulate core, with its weights in block RAM.

    Stream `i` takes one reading a beat, and stream `o` gives one result a row; `hwnn.hdl.ports`
    has their layouts. Each cycle multiplies `options.lanes` weights of one neuron, so a row takes
    about as many cycles as the model has weights for each lane, or non-zero ones if it is pruned.
    `hwnn.hdl.cost` gives the latency and the interval exactly.
    """

    def __init__(self, model: Model, options: Options | None = None) -> None:
        options = options or Options.for_model(model, arch="serial")
        if options.arch != "serial":
            raise InputError(f"SerialCore needs options with arch='serial', not {options.arch!r}")
        self._plan = plan(model, options)
        self._path = self._plan.path
        super().__init__(streams(model, options))

    def elaborate(self, platform: Any) -> Module:
        m, plan, path = Module(), self._plan, self._path
        learning = Learning(m, plan) if path.learner else None
        start, again = Signal(name="start"), Signal(name="recalls_again")
        begins = wire(m, start | again, "pass_begins")
        side = self._side(m, start, again)

        taken = wire(m, self.i.valid & self.i.ready, "taken")
        reading = self.i.payload.reading if learning else self.i.payload
        code, ends_row = load(m, plan, reading, taken)

        word = sequence(m, plan, begins)
        closing = flags(m, word.closes, path.value_stage, "closing")
        complete = closing[path.sum_stage]
        places = [learning.place(word)] * path.lanes if learning else word.places
        inputs = [Signal(path.arithmetic.input_bits, name=f"x_{n}") for n in range(path.lanes)]
        weights = [
            wire(m, weight, f"w_{lane}", path.arithmetic.weight_bits)
            for lane, weight in enumerate(
                learning.weights(word, start) if learning else word.weights
            )
        ]

        # The row is stepped two cycles early, so that it changes just as a sum is complete.
        row = Signal(range(plan.neurons.depth), name="neuron_row", reset_less=True)
        m.d.sync += row.eq(Mux(begins, 0, row + closing[path.sum_stage - 2]))
        neuron = read_table(m, "neurons", plan.neurons, row, path.chip)
        total = Signal(signed(path.sum_bits), name="accumulator", reset_less=True)
        before = Mux(complete, learning.bias(row) if learning else neuron["bias"], total)
        products = dot_product(m, path.arithmetic, weights, inputs)
        m.d.sync += total.eq(add(before, products, path.sum_bits))

        activation, score = self._finish_neuron(m, total, complete, neuron, side)
        self._remember(m, code, activation, [self._address(side, x) for x in places], inputs)
        finishes, repeats = gather(m, path, self.o.payload, score, code, start)
        m.d.comb += again.eq(repeats)

        refuses = closing[plan.yield_stage] if plan.overlaps else Const(0)
        idle = self._handshake(m, start, taken & ends_row, finishes, refuses, learning)
        if learning:
            learning.edit(
                beat=self.i.payload,
                taken=taken,
                answered=finishes,
                answer=self.o.payload.answer,
                inputs=inputs,
                idle=idle,
                port=self.weights,
            )
        return m

    def _handshake(
        self,
        m: Module,
        start: Signal,
        loads: Value,
        finishes: Value,
        refuses: Value,
        learning: Learning | None,
    ) -> Value:
        """Drive `start`, `i.ready` and `o.valid`. Return whether the datapath is free."""
        loaded, computing = Signal(name="loaded"), Signal(name="computing")
        m.d.sync += [
            loaded.eq(loads | (loaded & ~start)),
            computing.eq(start | (computing & ~finishes)),
            self.o.valid.eq(finishes | (self.o.valid & ~self.o.ready)),
        ]
        occupied = computing | self.o.valid
        m.d.comb += start.eq(loaded & ~occupied & ~(learning.busy if learning else Const(0)))
        if not self._plan.overlaps:
            refuses = occupied | (learning.correcting if learning else Const(0))
        # The ROM of encodings needs a cycle after a reset to find the first channel.
        awake = flags(m, Const(1), int(self._path.input_stages > 0), "awake")[-1]
        m.d.comb += self.i.ready.eq(awake & ~loaded & ~refuses)
        return ~computing & ~start

    def _side(self, m: Module, start: Value, again: Value) -> Value:
        """The side of the memory of inputs that is being read."""
        side = Signal(name="side", init=1)
        if self._plan.overlaps:
            m.d.sync += side.eq(side ^ start)
        else:
            m.d.sync += side.eq((side ^ again) & ~start)
        return side

    def _address(self, side: Value, place: Value) -> Value:
        return Cat(side, place) if self._plan.sides == 2 else place

    def _finish_neuron(
        self, m: Module, total: Value, complete: Value, neuron: Fields, side: Value
    ) -> tuple[Write, Score]:
        path = self._path
        value = self._activate(m, total, neuron) if path.activated else Const(0)
        cycles = path.value_stage - path.sum_stage
        place = delay(m, neuron["place"], cycles, "result_place")
        activation = Write(
            valid=flags(m, complete & neuron["stores"], cycles, "stores")[-1],
            value=value,
            place=place,
            bank=delay(m, neuron["bank"], cycles, "result_bank"),
            side=side if self._plan.overlaps else ~side,
        )
        linear = path.layers[-1].top is None
        cycles = path.score_stage - path.sum_stage
        score = Score(
            valid=flags(m, complete & neuron["scores"], cycles, "has_score")[-1],
            final=flags(m, complete & neuron["final"], cycles, "final")[-1],
            value=total if linear else value,
            index=neuron["place"] if linear else place,
        )
        return activation, score

    def _activate(self, m: Module, total: Value, neuron: Fields) -> Value:
        path = self._path
        make = register if path.registers_level else wire
        level = make(m, parts.shift_and_clamp(total, neuron), "level")
        if not path.curves:
            return level
        curve = delay(m, neuron["curve"], 1, "curve")
        bits = max(len(x.table) - 1 for x in path.layers if x.table is not None).bit_length()
        entry = read_table(m, "curves", path.curves, Cat(level[:bits], curve), path.chip)
        curved = delay(m, neuron["curved"], 2, "curved")
        return Mux(curved, entry["value"], register(m, level, "plain_level"))

    def _remember(
        self,
        m: Module,
        code: Write,
        activation: Write,
        addresses: list[Value],
        inputs: list[Signal],
    ) -> None:
        """The banks of codes and activations, which share one way in."""
        plan, bits = self._plan, self._path.arithmetic.input_bits
        depth = plan.sides * plan.places

        def either(name: str, shape: Any, loaded: Value, computed: Value) -> Value:
            return register(m, Mux(activation.valid, computed, loaded), f"write_{name}", shape)

        writes = register(m, code.valid | activation.valid, "writes")
        value = either("value", bits, code.value, activation.value)
        bank = either("bank", range(max(plan.banks, 2)), code.bank, activation.bank)
        address = either(
            "address",
            range(max(depth, 2)),
            *(self._address(write.side, write.place) for write in (code, activation)),
        )
        for number, group in enumerate(plan.lane_groups):
            shape = data.ArrayLayout(bits, len(group))
            place = plan.place_inputs(group)
            ram = parts.memory(m, f"inputs_{number}", place, shape, [[0] * len(group)] * depth)
            write, read = ram.write_port(granularity=1), ram.read_port()
            m.d.comb += [
                write.addr.eq(address),
                write.data.eq(value.replicate(len(group))),
                write.en.eq(Cat(writes & (bank == lane % plan.banks) for lane in group)),
                read.addr.eq(addresses[group[0]]),
                Cat(inputs[lane] for lane in group).eq(read.data),
            ]
