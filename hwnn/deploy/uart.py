"""A UART: eight data bits, no parity, one stop bit. A reset does not disturb it."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out


class Receiver(wiring.Component):
    """`o.valid` lasts one cycle. `o.payload` is steady for a bit's time before and after it."""

    def __init__(self, *, cycles_per_bit: int) -> None:
        self._cycles_per_bit = cycles_per_bit
        super().__init__({"pin": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level = Signal(init=1)
        m.submodules.synchroniser = cdc.FFSynchronizer(self.pin, level, init=1)
        busy, started, valid = (_lasting(1, name) for name in ("busy", "started", "valid"))
        # A 1 leads the data through, and so marks the stop bit when it comes out.
        bits = _lasting(9, "bits")
        middle = _bit_timer(m, self._cycles_per_bit, first=self._cycles_per_bit // 2, run=busy)

        m.d.comb += [self.o.payload.eq(bits[1:]), self.o.valid.eq(valid)]
        m.d.sync += valid.eq(0)
        with m.If(~busy):
            m.d.sync += [busy.eq(~level), started.eq(0)]
        with m.Elif(middle & ~started):
            m.d.sync += [busy.eq(~level), started.eq(1), bits.eq(1 << 8)]
        with m.Elif(middle & ~bits[0]):
            m.d.sync += bits.eq(Cat(bits[1:], level))
        with m.Elif(middle):
            m.d.sync += [busy.eq(0), valid.eq(level)]
        return m


class Transmitter(wiring.Component):
    def __init__(self, *, cycles_per_bit: int) -> None:
        self._cycles_per_bit = cycles_per_bit
        super().__init__({"i": In(stream.Signature(8)), "pin": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        busy, low, empty = (_lasting(1, name) for name in ("busy", "low", "empty"))
        bits = _lasting(9, "bits")
        end = _bit_timer(m, self._cycles_per_bit, first=self._cycles_per_bit, run=busy)

        m.d.comb += [self.i.ready.eq(~busy), self.pin.eq(~low)]
        m.d.sync += empty.eq(bits == 0)
        with m.If(~busy):
            m.d.sync += [bits.eq(Cat(self.i.payload, 1)), busy.eq(self.i.valid)]
            m.d.sync += low.eq(self.i.valid)
        with m.Elif(end):
            m.d.sync += [bits.eq(bits[1:]), low.eq(~bits[0] & ~empty), busy.eq(~empty)]
        return m


def _lasting(bits: int, name: str) -> Signal:
    return Signal(bits, name=name, reset_less=True)


def _bit_timer(m: Module, period: int, *, first: int, run: Signal) -> Signal:
    """High in the `first` cycle of `run`, and then once in each `period`."""
    # Every bit restarts at zero, since an iCE40 keeps a carry chain whole only then.
    count = _lasting(period.bit_length(), "count")
    last, tick = _lasting(1, "last"), _lasting(1, "tick")
    m.d.sync += [last.eq(count == period - 2), tick.eq(count == first - 2), count.eq(count + 1)]
    with m.If(last | ~run):
        m.d.sync += count.eq(0)
    return tick
