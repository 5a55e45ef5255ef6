"""A core as an AXI4-Stream slave and master. docs/interfaces.md describes the packets."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, ResetSignal, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Member, Out

from hwnn.hdl.ports import answer_shape, output_layout, weight_port
from hwnn.hdl.words import WORD_BITS, result_words, select
from hwnn.model import Model
from hwnn.options import Options


def axis_ports(model: Model, options: Options) -> dict[str, Member]:
    parallel = options.arch == "parallel"
    words = len(result_words(Signal(output_layout(model, options))))
    ports = {
        "s_axis_tdata": In(model.reading_bits * (model.n_inputs if parallel else 1)),
        "s_axis_tvalid": In(1),
        "s_axis_tready": Out(1),
        "s_axis_tlast": In(1),
        "m_axis_tdata": Out(WORD_BITS * (words if parallel else 1)),
        "m_axis_tvalid": Out(1),
        "m_axis_tready": In(1),
        "m_axis_tlast": Out(1),
        "short_packet": Out(1),
    }
    if options.learn:
        ports["s_axis_tuser"] = In(1 + answer_shape(model).width)
        ports["weights"] = In(weight_port(model))
    return ports


class AxisCore(wiring.Component):
    """Readings in, and one packet of 32-bit words out for each row.

    The serial core takes a reading a beat and gives a word a beat. The parallel core takes a row
    and gives a result in one beat each, so that it still gives one result per clock.
    A packet that ends within a row loses that row, and raises `short_packet` for a cycle.
    """

    def __init__(self, model: Model, options: Options, core: wiring.Component) -> None:
        self._model, self._options, self._core = model, options, core
        super().__init__(axis_ports(model, options))

    def describe(self) -> list[str]:
        if self._options.arch == "parallel":
            lines = [
                "s_axis: AXI4-Stream; one beat is a row, its first reading in the lowest bits.",
                "m_axis: AXI4-Stream; one beat is a result, its first word in the lowest bits.",
            ]
        else:
            lines = [
                "s_axis: AXI4-Stream; a reading a beat. tlast may end a row, or be tied low.",
                "  A row that tlast cuts short has no result, and raises short_packet for a cycle.",
                "m_axis: AXI4-Stream; a word a beat, with tlast on the last of each result.",
            ]
        lines.append("  A result is 32-bit words: the scores, then any answer, then any distance.")
        if self._options.learn:
            lines.append("s_axis_tuser, on a row's last beat: learn in bit 0, and the label above.")
        return lines

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        if self._options.learn:
            wiring.connect(m, wiring.flipped(self.weights), core.weights)
        if self._options.arch == "parallel":
            self._join_parallel(m)
        else:
            self._send_words(m, self._take_whole_rows(m))
        return m

    def _join_parallel(self, m: Module) -> None:
        core = self._core
        m.d.comb += [
            core.i.payload.eq(self.s_axis_tdata),
            core.i.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(core.i.ready & ~ResetSignal()),
            self.m_axis_tdata.eq(Cat(result_words(core.o.payload))),
            self.m_axis_tvalid.eq(core.o.valid & ~ResetSignal()),
            self.m_axis_tlast.eq(1),
            core.o.ready.eq(self.m_axis_tready),
        ]

    def _take_whole_rows(self, m: Module) -> stream.Interface:
        """Feed the core, and return its results. A short row is padded, and its result dropped."""
        core, last_place = self._core, self._model.n_inputs - 1
        place = Signal(range(last_place + 2))
        at_last = Signal(init=last_place == 0)
        rows_inside = Signal(2)
        padding, dropping = Signal(), Signal()
        is_open = ~padding & ~dropping & ~rows_inside.all()

        if self._options.learn:
            m.d.comb += [
                core.i.payload.reading.eq(self.s_axis_tdata),
                core.i.payload.learn.eq(self.s_axis_tuser[0] & ~padding),
                core.i.payload.label.eq(self.s_axis_tuser[1:]),
            ]
        else:
            m.d.comb += core.i.payload.eq(self.s_axis_tdata)
        m.d.comb += [
            core.i.valid.eq(padding | (self.s_axis_tvalid & is_open)),
            self.s_axis_tready.eq(core.i.ready & is_open & ~ResetSignal()),
        ]
        taken = core.i.valid & core.i.ready
        m.d.sync += self.short_packet.eq(0)
        with m.If(taken & at_last):
            m.d.sync += [place.eq(0), at_last.eq(last_place == 0)]
            m.d.sync += [padding.eq(0), dropping.eq(padding)]
        with m.Elif(taken):
            m.d.sync += [place.eq(place + 1), at_last.eq(place == last_place - 1)]
            with m.If(self.s_axis_tlast & ~padding):
                m.d.sync += [padding.eq(1), self.short_packet.eq(1)]

        results = stream.Signature(core.o.payload.shape()).create(path=("results",))
        unwanted = dropping & (rows_inside == 1)
        given = core.o.valid & core.o.ready
        m.d.comb += [
            results.payload.eq(core.o.payload),
            results.valid.eq(core.o.valid & ~unwanted),
            core.o.ready.eq(results.ready | unwanted),
        ]
        m.d.sync += rows_inside.eq(rows_inside + (taken & at_last) - given)
        with m.If(unwanted & core.o.valid):
            m.d.sync += dropping.eq(0)
        return results

    def _send_words(self, m: Module, results: stream.Interface) -> None:
        words = result_words(results.payload)
        index = Signal(range(len(words) + 1))
        valid, last = Signal(), index == len(words) - 1
        m.d.comb += self.m_axis_tvalid.eq(valid & ~ResetSignal())
        m.d.sync += results.ready.eq(0)
        with m.If(~valid | self.m_axis_tready):
            fresh = results.valid & ~results.ready
            m.d.sync += [
                valid.eq(fresh),
                self.m_axis_tdata.eq(select(words, index)),
                self.m_axis_tlast.eq(last),
            ]
            with m.If(fresh):
                m.d.sync += [index.eq(Mux(last, 0, index + 1)), results.ready.eq(last)]
