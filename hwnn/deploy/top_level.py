"""A whole FPGA design: clock, reset, serial link, core and LEDs."""

from typing import Any

from amaranth.hdl import ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwnn import hdl
from hwnn.board import Fpga
from hwnn.deploy.link import Exchange
from hwnn.deploy.pll import Pll, pll_clock
from hwnn.deploy.protocol import BAUD
from hwnn.deploy.uart import Receiver, Transmitter
from hwnn.model import Model
from hwnn.options import Options

# An iCE40's block RAM reads zero for about 3 microseconds after configuration.
_POWER_ON_SECONDS = 15e-6


class TopLevel(wiring.Component):
    """`leds` show the last answer in binary. Without a `pll`, the oscillator clocks it all."""

    def __init__(self, model: Model, options: Options, board: Fpga, pll: Pll | None = None) -> None:
        self._model, self._options, self._board, self._pll = model, options, board, pll
        leds = {"leds": Out(len(board.led_pins))} if board.led_pins else {}
        highs = {f"high{n}": Out(1) for n in range(len(board.high_pins))}
        super().__init__({"clk": In(1), "rx": In(1, init=1), "tx": Out(1), **leds, **highs})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        clock_hz = self._pll.output_hz if self._pll else self._board.clock_hz
        cycles_per_bit = round(clock_hz / BAUD)
        core = hdl.core(self._model, self._options)
        m.submodules.receiver = receiver = Receiver(cycles_per_bit=cycles_per_bit)
        m.submodules.transmitter = transmitter = Transmitter(cycles_per_bit=cycles_per_bit)
        m.submodules.exchange = exchange = Exchange(self._model, self._options, core)
        wiring.connect(m, receiver.o, exchange.i)
        wiring.connect(m, exchange.o, transmitter.i)
        m.d.comb += [receiver.pin.eq(self.rx), self.tx.eq(transmitter.pin)]
        m.d.comb += [getattr(self, f"high{n}").eq(1) for n in range(len(self._board.high_pins))]

        steady = Signal(init=1)
        if self._pll:
            m.d.comb += steady.eq(pll_clock(m, self._pll, self._board.pll, self.clk, sync.clk))
        else:
            m.d.comb += sync.clk.eq(self.clk)
        # The UART and the LEDs outlast this reset, which follows power-on and every exchange.
        age = Signal(round(clock_hz * _POWER_ON_SECONDS).bit_length() + 1, reset_less=True)
        running = Signal(reset_less=True)
        with m.If(steady & ~age[-1]):
            m.d.sync += age.eq(age + 1)
        m.d.sync += running.eq(age[-1] & ~exchange.done)
        m.d.comb += sync.rst.eq(~running)

        if self._board.led_pins:
            shown = Signal.like(self.leds, reset_less=True)
            m.d.comb += self.leds.eq(~shown if self._board.leds_active_low else shown)
            if self._model.largest_answer is not None:
                with m.If(exchange.answered & running):
                    m.d.sync += shown.eq(core.o.payload.answer)
        return m
