"""Bus masters that give a wrapped core its plain streams back, so that any bench can drive it."""

from typing import Any

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring

from hwnn.hdl.axis import axis_ports
from hwnn.hdl.emission import pins
from hwnn.hdl.ports import streams
from hwnn.hdl.wishbone import Register, result_addresses, wishbone_ports
from hwnn.hdl.words import WORD_BITS, result_fields, select
from hwnn.model import Model
from hwnn.options import Options


class BehindStreams(wiring.Component):
    """`wrapped` is a core with `options.bus`; by default, the Verilog module `options.name`."""

    def __init__(
        self, model: Model, options: Options, wrapped: wiring.Component | None = None
    ) -> None:
        self._model, self._options = model, options
        self._wrapped = _VerilogModule(model, options) if wrapped is None else wrapped
        super().__init__(streams(model, options))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.wrapped = self._wrapped
        if self._options.bus == "wishbone":
            self._drive_wishbone(m, self._wrapped)
        else:
            self._drive_axis(m, self._wrapped)
        return m

    def _drive_axis(self, m: Module, bus: Any) -> None:
        fields, payload = result_fields(self.o.payload), self.i.payload
        parallel = self._options.arch == "parallel"
        place = Signal(range(self._model.n_inputs + 1))
        row_ends = place == (0 if parallel else self._model.n_inputs - 1)
        m.d.comb += [
            bus.s_axis_tdata.eq(payload.reading if self._options.learn else payload),
            bus.s_axis_tvalid.eq(self.i.valid),
            bus.s_axis_tlast.eq(row_ends),
            self.i.ready.eq(bus.s_axis_tready),
            bus.m_axis_tready.eq(~self.o.valid),
        ]
        if self._options.learn:
            m.d.comb += bus.s_axis_tuser.eq(payload.label << 1 | payload.learn)
            wiring.connect(m, wiring.flipped(self.weights), bus.weights)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += place.eq(Mux(row_ends, 0, place + 1))

        words = Signal(WORD_BITS * len(fields))
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(bus.m_axis_tvalid & bus.m_axis_tready):
            m.d.sync += words.eq(Cat(words, bus.m_axis_tdata)[len(bus.m_axis_tdata) :])
            m.d.sync += self.o.valid.eq(bus.m_axis_tlast)
        m.d.comb += [field.eq(words.word_select(n, WORD_BITS)) for n, field in enumerate(fields)]

    def _drive_wishbone(self, m: Module, bus: Any) -> None:
        model, learn, payload = self._model, self._options.learn, self.i.payload
        fields = result_fields(self.o.payload)
        addresses = [Const(address) for address in result_addresses(model)]
        place = Signal(range(max(model.n_inputs, len(fields)) + 1))
        words = Signal(WORD_BITS * len(fields))
        m.d.comb += [field.eq(words.word_select(n, WORD_BITS)) for n, field in enumerate(fields)]
        m.d.comb += bus.wb_cyc_i.eq(bus.wb_stb_i)
        row_ends = place == model.n_inputs - 1
        if self._options.arch == "parallel":
            reading, beat_ends = select(list(payload), place), row_ends
        else:
            reading, beat_ends = payload.reading if learn else payload, 1

        def access(address: Value | int, then: str, value: Value | None = None) -> Value:
            """Make one transfer. The signal that this returns is high as it ends."""
            m.d.sync += [bus.wb_stb_i.eq(~bus.wb_ack_o), bus.wb_adr_i.eq(address)]
            m.d.sync += bus.wb_we_i.eq(value is not None)
            if value is not None:
                m.d.sync += bus.wb_dat_i.eq(value)
            with m.If(bus.wb_ack_o):
                m.next = then
            return bus.wb_ack_o

        with m.FSM() as state:
            with m.State("idle"):
                with m.If(self.i.valid):
                    m.next = "reading"
                    if learn:
                        with m.If(row_ends & payload.learn):
                            m.next = "label"
                if learn:
                    with m.Elif(self.weights.valid):
                        m.next = "neuron"
            with m.State("reading"), m.If(access(Register.READING, "idle", reading)):
                m.d.sync += place.eq(Mux(row_ends, 0, place + 1))
                with m.If(row_ends):
                    m.next = "wait"
            with m.State("wait"):
                with m.If(access(Register.DONE, "wait") & bus.wb_dat_o[0]):
                    m.next = "collect"
            with m.State("collect"), m.If(access(select(addresses, place), "collect")):
                m.d.sync += [words.eq(Cat(words[WORD_BITS:], bus.wb_dat_o)), place.eq(place + 1)]
                with m.If(place == len(fields) - 1):
                    m.d.sync += place.eq(0)
                    m.next = "give"
            with m.State("give"), m.If(self.o.ready):
                m.next = "idle"
            if learn:
                port = self.weights
                with m.State("label"):
                    access(Register.LABEL, "reading", payload.label)
                with m.State("neuron"):
                    access(Register.NEURON, "index", port.neuron)
                with m.State("index"):
                    access(Register.INDEX, "weight", port.index)
                with m.State("weight"):
                    access(Register.WEIGHT, "idle", port.write_data)
                    m.d.sync += bus.wb_we_i.eq(port.write)
        m.d.comb += self.i.ready.eq(state.ongoing("reading") & bus.wb_ack_o & beat_ends)
        m.d.comb += self.o.valid.eq(state.ongoing("give"))
        if learn:
            m.d.comb += self.weights.ready.eq(state.ongoing("weight") & bus.wb_ack_o)
            m.d.comb += self.weights.read_data.eq(bus.wb_dat_o)


class _VerilogModule(wiring.Component):
    def __init__(self, model: Model, options: Options) -> None:
        self._name = options.name
        axis = options.bus == "axis"
        super().__init__(axis_ports(model, options) if axis else wishbone_ports(model))

    def elaborate(self, platform: Any) -> Instance:
        ports = [("i" if pin.is_input else "o", pin.name, pin.signal) for pin in pins(self)]
        return Instance(self._name, *ports, i_clk=ClockSignal(), i_rst=ResetSignal())
