"""A core as a Wishbone B4 slave. docs/interfaces.md has its data sheet and register map."""

from enum import IntEnum
from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Member, Out

from hwnn.hdl.words import WORD_BITS, as_word, one_reading_a_beat, saturated, select
from hwnn.model import Model
from hwnn.options import Options


class Register(IntEnum):
    """Addresses, in words. Score `n` is at `SCORES + n`."""

    FINGERPRINT = 0
    DONE = 1
    RESTART = 2
    READING = 3
    ANSWER = 4
    DISTANCE = 5
    LABEL = 8
    NEURON = 9
    INDEX = 10
    WEIGHT = 11
    SCORES = 16


def address_bits(model: Model) -> int:
    return (Register.SCORES + model.n_outputs - 1).bit_length()


def result_addresses(model: Model) -> list[int]:
    """The scores, then the answer and the anomaly score where the task has them."""
    extras = [Register.ANSWER.value] * (model.largest_answer is not None)
    extras += [Register.DISTANCE.value] * (model.task == "anomaly")
    return [*range(Register.SCORES, Register.SCORES + model.n_outputs), *extras]


def wishbone_ports(model: Model) -> dict[str, Member]:
    return {
        "wb_cyc_i": In(1),
        "wb_stb_i": In(1),
        "wb_we_i": In(1),
        "wb_adr_i": In(address_bits(model)),
        "wb_dat_i": In(WORD_BITS),
        "wb_dat_o": Out(WORD_BITS),
        "wb_ack_o": Out(1),
    }


class WishboneCore(wiring.Component):
    """Write a row to READING, wait for DONE, and read the results until the next row begins.

    No order of accesses can hang the bus: each waits for one inference at most.
    """

    def __init__(self, model: Model, options: Options, core: wiring.Component) -> None:
        self._model, self._options, self._core = model, options, core
        super().__init__(wishbone_ports(model))

    def describe(self) -> list[str]:
        lines = [
            "wb_*: a Wishbone B4 slave with standard cycles, 32 bits wide and of that granularity.",
            "wb_adr_i counts words. Its registers, by byte offset:",
            "  0x00 FINGERPRINT  read   identifies the model",
            "  0x04 DONE         read   1 once a whole row has its result",
            "  0x08 RESTART      write  forget an unfinished row",
            "  0x0c READING      write  the row's next reading, as a signed word",
            "  0x10 ANSWER       read   while DONE",
            "  0x14 DISTANCE     read   the anomaly score, while DONE",
            "  0x40 SCORES       read   one signed word each, while DONE",
        ]
        learning = [
            "  0x20 LABEL        write  learn this class from the row that ends next",
            "  0x24 NEURON       write  with 0x28 INDEX, chooses a weight of the last layer",
            "  0x2c WEIGHT       both   that weight; the index after the last is the bias",
        ]
        return lines + learning * self._options.learn

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        addressed = self.wb_cyc_i & self.wb_stb_i
        finished = Signal()
        self._asks = addressed & ~finished
        m.d.comb += self.wb_ack_o.eq(addressed & finished)

        readings = one_reading_a_beat(m, self._model, self._options, core.i)
        done, must_wait = self._feed(m, readings)
        values: list[Value] = [Const(0)] * 2 ** len(self.wb_adr_i)
        values[Register.FINGERPRINT] = Const(self._model.fingerprint, WORD_BITS)
        values[Register.DONE] = done
        values[Register.SCORES : Register.SCORES + self._model.n_outputs] = core.o.payload.scores
        for name, register in (("answer", Register.ANSWER), ("distance", Register.DISTANCE)):
            if name in core.o.payload.shape().members:
                values[register] = core.o.payload[name]
        if self._options.learn:
            values[Register.WEIGHT] = core.weights.read_data
            must_wait |= self._reach_weights(m)

        m.d.sync += [
            finished.eq(self._asks & ~must_wait),
            self.wb_dat_o.eq(select([as_word(value) for value in values], self.wb_adr_i)),
        ]
        return m

    def _writes(self, register: Register) -> Value:
        return self._asks & self.wb_we_i & (self.wb_adr_i == register)

    def _feed(self, m: Module, readings: stream.Interface) -> tuple[Value, Value]:
        """Return whether a result is there, and whether this access must wait."""
        model, results = self._model, self._core.o
        place = Signal(range(model.n_inputs + 1))
        whole, abandoned = Signal(), Signal()
        padding = abandoned & ~whole
        offered = self._writes(Register.READING)
        has_room = ~readings.valid & ~whole
        reading = readings.payload.reading if self._options.learn else readings.payload

        m.d.sync += results.ready.eq(0)
        with m.If(readings.ready):
            m.d.sync += readings.valid.eq(0)
        takes = has_room & (offered | padding)
        with m.If(takes):
            m.d.sync += [readings.valid.eq(1), place.eq(place + 1)]
            m.d.sync += reading.eq(saturated(self.wb_dat_i, signed(model.reading_bits)))
            with m.If(place == model.n_inputs - 1):
                m.d.sync += [place.eq(0), whole.eq(1)]
        # The next row's first reading is what lets go of a result.
        with m.If(offered & whole & results.valid):
            m.d.sync += [results.ready.eq(1), whole.eq(0), abandoned.eq(0)]
        with m.If(self._writes(Register.RESTART) & (whole | place.any())):
            m.d.sync += abandoned.eq(1)
        if self._options.learn:
            self._teach(m, readings, takes, takes & ~padding & (place == model.n_inputs - 1))
        return whole & ~abandoned & results.valid, offered & ~(has_room & ~padding)

    def _teach(self, m: Module, readings: stream.Interface, takes: Value, row_ends: Value) -> None:
        label, armed = Signal.like(readings.payload.label), Signal()
        with m.If(takes):
            m.d.sync += readings.payload.label.eq(label)
            m.d.sync += readings.payload.learn.eq(armed & row_ends)
        with m.If(row_ends | self._writes(Register.RESTART)):
            m.d.sync += armed.eq(0)
        with m.If(self._writes(Register.LABEL)):
            m.d.sync += [label.eq(self.wb_dat_i), armed.eq(self.wb_dat_i < len(self._model.labels))]

    def _reach_weights(self, m: Module) -> Value:
        """Return whether this access must wait. A request runs to its end if the master leaves."""
        port = self._core.weights
        asks = self._asks & (self.wb_adr_i == Register.WEIGHT)
        wanted = Signal()
        with m.If(~port.valid):
            m.d.sync += [port.valid.eq(asks), wanted.eq(1)]
            m.d.sync += [port.write.eq(self.wb_we_i), port.write_data.eq(self.wb_dat_i)]
            with m.If(self._writes(Register.NEURON)):
                m.d.sync += port.neuron.eq(self.wb_dat_i)
            with m.If(self._writes(Register.INDEX)):
                m.d.sync += port.index.eq(self.wb_dat_i)
        with m.Else():
            m.d.sync += [port.valid.eq(~port.ready), wanted.eq(wanted & asks)]
        return Mux(port.valid, ~(port.ready & wanted & asks), asks)
