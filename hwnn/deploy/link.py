"""The board's side of the serial protocol, in gateware.

It works a bit at a time, since a byte takes a thousand clocks to arrive, and it holds no buffer:
readings go straight into the core. Both are reset after each frame, so damage leaves no trace.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwnn.deploy.protocol import ESCAPE, FLAG, FLIP, POLYNOMIAL, SIGNATURE
from hwnn.hdl.words import WORD_BITS, as_word, one_reading_a_beat, result_fields, slow_select
from hwnn.model import Model
from hwnn.options import Options

_RECEIVED, _SENT = stream.Signature(8, always_ready=True), stream.Signature(8)


def _flags(flow: wiring.Flow, names: str) -> dict[str, wiring.Member]:
    return dict.fromkeys(names.split(), flow(1))


class Exchange(wiring.Component):
    """One request and its reply. It must be reset once it is `done`.

    While it is `answered`, the core's output is that of a sound request.
    """

    def __init__(self, model: Model, options: Options, core: wiring.Component) -> None:
        self._model, self._options, self._core = model, options, core
        super().__init__({"i": In(_RECEIVED), "o": Out(_SENT), **_flags(Out, "answered done")})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        model, core = self._model, self._core
        m.submodules.core = core
        m.submodules.checksum = checksum = _Checksum()
        m.submodules.request = request = _Request(model)
        m.submodules.reply = reply = _Reply(model.fingerprint, result_fields(core.o.payload))

        readings = one_reading_a_beat(m, model, self._options, core.i)
        wiring.connect(m, wiring.flipped(self.i), request.i)
        wiring.connect(m, request.o, readings)
        wiring.connect(m, reply.o, wiring.flipped(self.o))
        m.d.comb += [
            request.check_bit.eq(checksum.check_bit),
            reply.check_bit.eq(checksum.check_bit),
            reply.with_result.eq(request.sound),
            self.done.eq(reply.done),
        ]
        m.d.sync += [
            checksum.step.eq(request.step | reply.step),
            checksum.bit.eq(Mux(request.ended, reply.bit, request.bit)),
            checksum.rotate.eq(Mux(request.ended, reply.checking, request.checking)),
            checksum.clear.eq(request.ended & ~request.sound & ~reply.start),
            self.answered.eq(request.ended & request.sound & core.o.valid),
            reply.start.eq(self.answered | (request.ended & ~request.sound)),
        ]
        return m


class _Checksum(wiring.Component):
    """CRC-32. Rotating it 32 times shows each bit of the result and leaves it as it was."""

    def __init__(self) -> None:
        super().__init__({**_flags(In, "step bit rotate clear"), "check_bit": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        inverse = Signal(WORD_BITS)
        feedback = ~inverse[0] ^ self.bit
        taps = (feedback & ~self.rotate).replicate(WORD_BITS) & (POLYNOMIAL & (2**31 - 1))
        m.d.comb += self.check_bit.eq(inverse[0])
        with m.If(self.clear):
            m.d.sync += inverse.eq(0)
        with m.Elif(self.step):
            m.d.sync += inverse.eq(Cat(inverse[1:], Mux(self.rotate, inverse[0], ~feedback)) ^ taps)
        return m


class _Request(wiring.Component):
    """Turns one frame's bytes into readings, and says at its end whether it was sound."""

    def __init__(self, model: Model) -> None:
        self._model = model
        super().__init__(
            {
                "i": In(_RECEIVED),
                "o": Out(stream.Signature(signed(model.reading_bits))),
                "check_bit": In(1),
                **_flags(Out, "step bit checking ended sound"),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        is_flag, is_escape = Signal(reset_less=True), Signal(reset_less=True)
        m.d.sync += [is_flag.eq(self.i.payload == FLAG), is_escape.eq(self.i.payload == ESCAPE)]
        begun, escaped, complete, damaged = Signal(), Signal(), Signal(), Signal()
        place = Signal(range(WORD_BITS))
        readings = Signal(range(self._model.n_inputs + 1))
        flips = escaped & (place[:3] == FLIP.bit_length() - 1)
        m.d.sync += self.bit.eq(self.i.payload.bit_select(place[:3], 1) ^ flips)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        with m.FSM():
            with m.State("await a byte"):
                with m.If(self.i.valid & is_flag):
                    with m.If(begun):
                        m.d.sync += self.sound.eq(complete & ~damaged & ~escaped)
                        m.next = "ended"
                with m.Elif(self.i.valid):
                    m.d.sync += begun.eq(1)
                    # A reading that the core has not taken yet is about to be overwritten.
                    with m.If(complete | (self.o.valid & ~self.checking)):
                        m.d.sync += damaged.eq(1)
                    with m.If(is_escape):
                        m.d.sync += escaped.eq(1)
                    with m.Else():
                        m.next = "fetch a bit"
            with m.State("fetch a bit"):
                m.next = "take the bit"
            with m.State("take the bit"):
                m.d.comb += self.step.eq(1)
                m.d.sync += place.eq(place + 1)
                with m.If(~self.checking):
                    m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], self.bit))
                with m.Elif(self.bit != self.check_bit):
                    m.d.sync += damaged.eq(1)
                m.next = "count"
            with m.State("count"):
                with m.If(place[:3] != 0):
                    m.next = "fetch a bit"
                with m.Else():
                    m.next = "end the byte"
            with m.State("end the byte"):
                m.d.sync += escaped.eq(0)
                with m.If(self.checking):
                    m.d.sync += complete.eq(place == 0)
                with m.Elif(place % self._model.reading_bits == 0):
                    m.d.sync += [self.o.valid.eq(1), readings.eq(readings + 1), place.eq(0)]
                m.next = "await a byte"
            with m.State("ended"):
                m.d.comb += self.ended.eq(1)
        m.d.sync += self.checking.eq(readings == self._model.n_inputs)
        return m


class _Reply(wiring.Component):
    """Sends one frame: the header, the result if asked for, and the checksum."""

    def __init__(self, fingerprint: int, fields: list[Value]) -> None:
        self._header = Const(fingerprint << WORD_BITS | SIGNATURE, 2 * WORD_BITS)
        self._fields = fields
        super().__init__(
            {
                "o": Out(_SENT),
                **_flags(In, "start with_result check_bit"),
                **_flags(Out, "step bit checking done"),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # The next bit to send, counted from the result's first.
        first = -len(self._header)
        place = Signal(range(first, WORD_BITS * (len(self._fields) + 1) + 1), init=first)
        word_bit = self._bit_at(m, place)
        # Long enough for both selections and the checksum to follow a change of `place`.
        pause = Signal((len(place) // 2 + 4).bit_length() + 1)
        byte, special = Signal(8, reset_less=True), Signal(reset_less=True)
        at_check, at_end, at_byte = Signal(), Signal(), Signal()
        words = Mux(self.with_result, len(self._fields), 0)
        m.d.sync += [
            pause.eq(0),
            at_byte.eq(place[:3] == 0),
            at_check.eq(place[5:] == words),
            self.checking.eq(self.checking | at_check),
            at_end.eq(self.checking & ~at_check),
            self.bit.eq(Mux(self.checking, self.check_bit, word_bit)),
            special.eq((byte == FLAG) | (byte == ESCAPE)),
        ]

        def send(value: Value | int, then: str) -> None:
            m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(value)]
            with m.If(self.o.ready):
                m.next = then

        def wait() -> Value:
            m.d.sync += pause.eq(pause + 1)
            return pause[-1]

        with m.FSM():
            with m.State("idle"), m.If(self.start):
                m.next = "open"
            with m.State("open"):
                send(FLAG, "take a bit")
            with m.State("take a bit"):
                m.d.comb += self.step.eq(1)
                m.d.sync += [byte.eq(Cat(byte[1:], self.bit)), place.eq(place + 1)]
                m.next = "settle"
            with m.State("settle"), m.If(wait()):
                with m.If(~at_byte):
                    m.next = "take a bit"
                with m.Elif(special):
                    m.next = "escape"
                with m.Else():
                    m.next = "send"
            with m.State("escape"):
                send(ESCAPE, "send")
            with m.State("send"):
                send(byte ^ Mux(special, FLIP, 0), "sent")
            with m.State("sent"):
                with m.If(at_end):
                    m.next = "close"
                with m.Else():
                    m.next = "take a bit"
            with m.State("close"):
                send(FLAG, "done")
            with m.State("done"):
                m.d.comb += self.done.eq(1)
        return m

    def _bit_at(self, m: Module, place: Signal) -> Value:
        """Fields are chosen at their own width, and only then extended, which takes fewer cells."""
        width = max(len(field) + (not field.shape().signed) for field in self._fields)
        fields = [as_word(field)[: min(width, WORD_BITS)] for field in self._fields]
        word = as_word(slow_select(m, fields, place[5:-1]).as_signed())
        header_bit = Signal(reset_less=True)
        m.d.sync += header_bit.eq(self._header.bit_select(place[:6], 1))
        return Mux(place[-1], header_bit, slow_select(m, list(word), place[:5]))
