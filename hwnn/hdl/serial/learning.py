"""The last layer in RAM: Rosenblatt's rule, and the port that reads and restores its weights."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from hwnn.hdl.ports import WEIGHT_PORT_BITS
from hwnn.hdl.serial.parts import Store, flags, read_table, register, wire
from hwnn.hdl.serial.plan import Plan
from hwnn.hdl.serial.sequencer import Word
from hwnn.hdl.serial.storage import place_ram
from hwnn.hdl.words import select
from hwnn.model import Model

ACCESS_CYCLES = 5
"""To change one weight: find it, read it, choose its lane, add to it, and write it."""


def correction_cycles(model: Model) -> int:
    last = model.layers[-1]
    return ACCESS_CYCLES * (last.inputs + 1) * min(last.neurons, 2)


class Learning:
    """Corrections and the port both work on one weight at a time, between inferences."""

    def __init__(self, m: Module, plan: Plan) -> None:
        path = plan.path
        assert path.learner is not None
        self._m, self._plan, self._learner = m, plan, path.learner
        self._neurons, self._inputs = self._learner.weights.shape
        self.correcting = Signal(name="correcting")
        self.serving = Signal(name="serving")
        self._neuron = Signal(range(max(self._neurons, 2)), name="edit_neuron", reset_less=True)
        self._index = Signal(range(self._inputs + 1), name="edit_index", reset_less=True)
        self._weights, self._biases = self._memories()
        self._place, self._lane = self._locate()
        self._read_weights: list[Value] = []
        self._read_bias: Value = Const(0)

    @property
    def busy(self) -> Value:
        return self.correcting | self.serving

    def _memories(self) -> tuple[list[Store], Store]:
        m, plan, path = self._m, self._plan, self._plan.path
        depth, bits = plan.learnt_depth, path.learnt_weight_bits
        words = plan.schedules[-1].weights().reshape(self._neurons, -1, path.lanes)
        spare = depth // self._neurons - words.shape[1]
        lanes = np.pad(words, ((0, 0), (0, spare), (0, 0))).reshape(depth, -1).T.tolist()
        place = place_ram(path.chip, depth, bits)
        weights = [
            Store(m, f"learnt_{lane}", place, signed(bits), column)
            for lane, column in enumerate(lanes)
        ]
        place = place_ram(path.chip, len(plan.biases), path.sum_bits)
        return weights, Store(m, "biases", place, signed(path.sum_bits), plan.biases.tolist())

    def _locate(self) -> tuple[Value, Value]:
        """The place and lane of the weight at `_index`, a cycle later."""
        m, path = self._m, self._plan.path
        bits = (self._plan.spans[-1] - 1).bit_length()
        table = self._plan.learnt_places
        if table is None:
            split = path.lanes.bit_length() - 1
            place, lane = self._index[split:], self._index[:split]
        else:
            found = read_table(m, "learnt_places", table, self._index, path.chip)
            place, lane = found["place"], found["lane"]
        return wire(m, place, "edit_place", max(bits, 1))[:bits], lane

    def place(self, word: Word) -> Value:
        """Where every lane reads its input."""
        return Mux(self.correcting, self._plan.bases[-1] + self._place, word.places[0])

    def weights(self, word: Word, start: Value) -> list[Value]:
        """`word.weights`, or the learnt ones in the last layer."""
        m, plan = self._m, self._plan
        base = plan.bases[-1]
        in_last = word.layer == len(plan.bases) - 1
        live = wire(m, in_last & (word.places[0] >= base), "reads_learnt")
        neuron = Signal.like(self._neuron, name="learnt_neuron")
        with m.If(word.closes & in_last & (neuron != self._neurons - 1)):
            m.d.sync += neuron.eq(neuron + 1)
        with m.If(start):
            m.d.sync += neuron.eq(0)
        bits = len(self._place)
        running = Cat(wire(m, word.places[0] - base, "learnt_place", bits + 1)[:bits], neuron)
        address = wire(m, Mux(self.busy, Cat(self._place, self._neuron), running), "learnt_address")
        self._read_weights = [ram.read(address) for ram in self._weights]
        uses = register(m, live, "uses_learnt")
        pairs = zip(self._read_weights, word.weights, strict=True)
        return [Mux(uses, learnt, fixed) for learnt, fixed in pairs]

    def bias(self, row: Value) -> Value:
        """The bias in a row of `plan.neurons`, a cycle later."""
        self._read_bias = self._biases.read(Mux(self.busy, self._bias_row, row))
        return self._read_bias

    @property
    def _bias_row(self) -> Value:
        return self._neuron + (len(self._plan.biases) - 1 - self._neurons)

    def edit(
        self,
        *,
        beat: data.View,
        taken: Value,
        answered: Value,
        answer: Value,
        inputs: list[Value],
        idle: Value,
        port: Any,
    ) -> None:
        """Correct the weights after a wrong answer, and serve `port` while the core is `idle`."""
        m = self._m
        label = Signal.like(beat.label, name="label", reset_less=True)
        learns = Signal(name="learns", reset_less=True)
        with m.If(taken):
            known = beat.label < max(self._neurons, 2)
            m.d.sync += [label.eq(beat.label), learns.eq(beat.learn & known)]

        begins, gains = Signal(name="edit_begins"), Signal(name="gains", reset_less=True)
        done = flags(m, begins, ACCESS_CYCLES - 1, "editing")[-1]
        m.d.sync += begins.eq(0)
        lone = self._neurons == 1
        judging = flags(m, answered, 1, "judging")[-1]
        with m.If(judging):
            wrong = learns & (answer != label)
            m.d.sync += [self.correcting.eq(wrong), begins.eq(wrong), self._index.eq(0)]
            m.d.sync += [self._neuron.eq(0 if lone else label), gains.eq(label if lone else 1)]
        with m.Elif(self.correcting & done):
            m.d.sync += [begins.eq(1), self._index.eq(self._index + 1)]
            with m.If(self._index == self._inputs):
                goes_on = gains & (not lone)
                m.d.sync += [self.correcting.eq(goes_on), begins.eq(goes_on), gains.eq(0)]
                m.d.sync += [self._index.eq(0), self._neuron.eq(0 if lone else answer)]
        with m.Elif(port.valid & idle & ~self.busy):
            m.d.sync += [self.serving.eq(1), begins.eq(1)]
            m.d.sync += [self._neuron.eq(port.neuron), self._index.eq(port.index)]
        with m.Elif(done):
            m.d.sync += self.serving.eq(0)
        self._change(inputs, gains, done, port)

    def _change(self, inputs: list[Value], gains: Value, done: Value, port: Any) -> None:
        m, learner = self._m, self._learner
        is_bias = register(m, self._index == self._inputs, "edits_bias")
        exists = (self._index <= self._inputs) & (self._neuron < self._neurons)
        exists = register(m, exists, "edit_exists")
        weight = select(self._read_weights, self._lane)
        old = register(m, Mux(exists, Mux(is_bias, self._read_bias, weight), 0), "edit_old")
        size = Mux(is_bias, 1, select(inputs, self._lane))
        change = register(m, Mux(gains, size, -size), "edit_change")
        moved = Mux(self.serving, port.write_data, old + change)
        new = register(m, moved, "edit_new", signed(WEIGHT_PORT_BITS))
        m.d.comb += [port.ready.eq(self.serving & done), port.read_data.eq(old)]

        writes = wire(m, done & exists & (self.correcting | port.write), "edit_writes")
        self._biases.write(self._bias_row, _saturated(new, learner.bias_limit), writes & is_bias)
        weight = wire(m, _saturated(new, learner.weight_limit), "edit_weight")
        for lane, ram in enumerate(self._weights):
            enable = writes & ~is_bias & (self._lane == lane)
            ram.write(Cat(self._place, self._neuron), weight, enable)


def _saturated(value: Value, limit: int) -> Value:
    """`value` within +/- `limit`, which is all ones. This needs no carry chain."""
    bits = limit.bit_length()
    upper, lower = value[bits:], value[:bits]
    inside = ~upper.any() | (upper.all() & lower.any())
    return Mux(inside, value[: bits + 1].as_signed(), Mux(value[-1], -limit, limit))
