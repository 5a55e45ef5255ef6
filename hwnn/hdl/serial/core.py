"""The serial core: its parts joined up, and the handshakes of its streams."""

from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal
from amaranth.lib import wiring

from hwnn.errors import InputError
from hwnn.hdl.ports import streams
from hwnn.hdl.serial.banks import remember
from hwnn.hdl.serial.dot_product import dot_product
from hwnn.hdl.serial.learning import Learning
from hwnn.hdl.serial.loader import load
from hwnn.hdl.serial.neuron import accumulate, finish
from hwnn.hdl.serial.parts import flags, read_table, section, wire
from hwnn.hdl.serial.plan import plan
from hwnn.hdl.serial.results import gather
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
        super().__init__(streams(model, options))

    def elaborate(self, platform: Any) -> Module:
        m, plan, path = Module(), self._plan, self._plan.path
        taken, start, again = Signal(name="taken"), Signal(name="start"), Signal(name="again")
        computing = Signal(name="computing")
        side = Signal(name="side", init=1)  # of the memory of inputs, which is being read
        inputs = [Signal(path.arithmetic.input_bits, name=f"x_{n}") for n in range(path.lanes)]

        reading = self.i.payload.reading if path.learner else self.i.payload
        free_side = ~side if plan.overlaps else Const(0)
        loading = load(section(m, "input_stage"), plan, reading, taken, free_side)

        sequencer = section(m, "sequencer")
        begins = wire(sequencer, start | again, "begins") if path.recalls else start
        word = sequence(sequencer, plan, begins)
        closing = flags(sequencer, word.closes, path.value_stage, "closing")
        complete = closing[path.sum_stage]
        # The row is stepped two cycles early, so that it changes just as a sum is complete.
        row = Signal(range(plan.neurons.depth), name="neuron_row", reset_less=True)
        sequencer.d.sync += row.eq(Mux(begins, 0, row + closing[path.sum_stage - 2]))
        neuron = read_table(sequencer, "neuron", plan.neurons, row, path.chip)

        learning = Learning(section(m, "learning"), plan) if path.learner else None
        places = [learning.place(word)] * path.lanes if learning else word.places
        weights = learning.weights(word, start) if learning else word.weights
        products = dot_product(m, plan, weights, inputs)

        summing, works = section(m, "neuron"), Signal(name="accumulates")
        bias = learning.bias(row) if learning else neuron["bias"]
        total = accumulate(summing, path, products, bias, complete, works)
        result_side = side if plan.overlaps else ~side
        activation, score = finish(summing, path, total, complete, neuron, result_side)
        summing.d.comb += works.eq(computing & ~score.final)
        remember(
            section(m, "input_memory"),
            plan,
            code=loading.code,
            activation=activation,
            side=side,
            places=places,
            inputs=inputs,
        )
        result = section(m, "result")
        finishes, repeats = gather(result, path, self.o.payload, score, loading.code, start)

        control, loaded = section(m, "handshake"), Signal(name="loaded")
        occupied = computing | self.o.valid
        refuses = closing[plan.yield_stage] if plan.overlaps else occupied
        waits = occupied
        if learning:
            refuses, waits = refuses | learning.correcting, waits | learning.busy
            learning.edit(
                beat=self.i.payload,
                taken=taken,
                answered=finishes,
                answer=self.o.payload.answer,
                inputs=inputs,
                idle=~computing & ~start,
                port=self.weights,
            )
        control.d.comb += [
            self.i.ready.eq(loading.awake & ~loaded & ~refuses),
            taken.eq(self.i.valid & self.i.ready),
            start.eq(loaded & ~waits),
            again.eq(repeats),
        ]
        control.d.sync += [
            loaded.eq((taken & loading.ends_row) | (loaded & ~start)),
            computing.eq(start | (computing & ~finishes)),
            self.o.valid.eq(finishes | (self.o.valid & ~self.o.ready)),
            side.eq(side ^ start if plan.overlaps else (side ^ again) & ~start),
        ]
        return m
