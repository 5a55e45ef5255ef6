"""A core in Amaranth's own simulator, which needs no outside tool."""

import random
from contextlib import nullcontext
from typing import Any

import numpy as np
from amaranth.hdl import Cat, ClockDomain, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.sim import Simulator, SimulatorContext

from hwnn import hdl
from hwnn.engines.buses import BehindStreams
from hwnn.engines.hardware import HardwareEngine, Stimulus, Trace
from hwnn.errors import VerificationError
from hwnn.hdl import ports
from hwnn.hdl.emission import pins

# While no beat can move, the bench sleeps for up to this many bits' worth of cycles.
_NAP_BITS = 10


class Amaranth(HardwareEngine):
    name = "amaranth"
    seconds_per_cycle = 1e-5
    seconds_per_cell = {"serial": 1.3e-7, "parallel": 1e-6}  # noqa: RUF012

    def simulate(self, stimulus: Stimulus) -> Trace:
        bench = _Bench(stimulus)
        simulator = Simulator(bench.top)
        simulator.add_clock(1e-8)
        simulator.add_testbench(bench.run)
        vcd, shown = stimulus.job.vcd, [pin.signal for pin in pins(bench.core)]
        with simulator.write_vcd(str(vcd), traces=shown) if vcd else nullcontext():
            simulator.run()
        size = -(-stimulus.result.size // 8)
        results = b"".join(result.to_bytes(size, "little") for result in bench.results)
        return Trace(
            results=np.frombuffer(results, np.uint8).reshape(-1, size),
            loaded=np.array(bench.loaded, np.int64),
            given=np.array(bench.given, np.int64),
            learnt=np.array(bench.learnt, np.int64),
        )


class _Bench:
    """The counterpart of `sim/core_bench.v.j2`."""

    def __init__(self, stimulus: Stimulus) -> None:
        model, options = stimulus.job.model, stimulus.job.options
        self._stimulus, self._random = stimulus, random.Random(0)
        self.results: list[int] = []
        self.loaded: list[int] = []
        self.given: list[int] = []
        self.learnt: list[int] = []
        self.top = m = Module()
        m.domains.sync = self._domain = ClockDomain()
        core = hdl.core(model, options)
        m.submodules[options.name] = core = (
            BehindStreams(model, options, core) if options.bus else core
        )
        self.core: Any = core
        if "x" in core.signature.members:
            self.core = streams = wiring.Signature(ports.streams(model, options)).create()
            m.d.comb += [core.x.eq(streams.i.payload), streams.o.payload.eq(core.y)]
            m.d.comb += [streams.o.valid.eq(streams.i.valid), streams.i.ready.eq(streams.o.ready)]
        self._cycle = Signal(64, name="cycle", reset_less=True)
        m.d.sync += self._cycle.eq(self._cycle + 1)
        self._wakes = Signal(name="wakes_bench")
        i, o, polls = self.core.i, self.core.o, self._cycle[:_NAP_BITS].all()
        m.d.comb += self._wakes.eq((i.valid & i.ready) | o.valid | polls)

    async def run(self, ctx: SimulatorContext) -> None:
        stimulus = self._stimulus
        beats = [int.from_bytes(beat.tobytes(), "little") for beat in stimulus.beats()]
        for (neuron, index), value in np.ndenumerate(stimulus.restored):
            await self._access(ctx, neuron, index, int(value))
        if stimulus.reset_after and beats:
            await self._interrupt(ctx, beats)
        await self._stream(ctx, beats)
        self.learnt = [await self._access(ctx, *x) for x in np.ndindex(stimulus.learnt_shape)]

    async def _access(
        self, ctx: SimulatorContext, neuron: int, index: int, written: int | None = None
    ) -> int:
        port = self.core.weights
        request = Cat(port.valid, port.write)
        for signal, value in ((port.neuron, neuron), (port.index, index)):
            ctx.set(signal, value)
        ctx.set(port.write_data, written or 0)
        ctx.set(request, 0b01 if written is None else 0b11)
        for _ in range(self._stimulus.patience):
            *_, ready, value = await ctx.tick().sample(port.ready, port.read_data)
            if ready:
                ctx.set(request, 0)
                return value
        raise VerificationError("in amaranth, the port for weights gave no answer")

    async def _interrupt(self, ctx: SimulatorContext, beats: list[int]) -> None:
        i, sent = self.core.i, 0
        learn = self._stimulus.job.options.learn << self._stimulus.beat_bits - 1
        for _ in range(self._stimulus.reset_after):
            ctx.set(Value.cast(i.payload), beats[sent % len(beats)] & ~learn)
            ctx.set(i.valid, 1)
            sent += (await ctx.tick().sample(i.ready))[-1]
        ctx.set(self._domain.rst, 1)
        await ctx.tick()
        ctx.set(self._domain.rst, 0)
        ctx.set(i.valid, 0)

    async def _stream(self, ctx: SimulatorContext, beats: list[int]) -> None:
        stimulus, i, o = self._stimulus, self.core.i, self.core.o
        moved, sent = ctx.get(self._cycle), 0
        offers = offered = accepts = False
        tick = ctx.tick().sample(self._cycle, i.ready, o.valid, Value.cast(o.payload))
        while len(self.results) < stimulus.rows:
            if not offers and sent < len(beats) and self._goes():
                offers = True
                ctx.set(Value.cast(i.payload), beats[sent])
            if offers != offered:
                ctx.set(i.valid, offered := offers)
            if accepts != self._goes():
                ctx.set(o.ready, accepts := not accepts)
            if (offers or sent == len(beats)) and not ctx.get(self._wakes):
                await ctx.posedge(self._wakes)
            *_, cycle, ready, valid, payload = await tick
            if offers and ready:
                offers, sent, moved = False, sent + 1, cycle
                if sent % stimulus.beats_per_row == 0:
                    self.loaded.append(cycle)
            if accepts and valid:
                moved = cycle
                self.given.append(cycle)
                self.results.append(payload)
            if cycle - moved > stimulus.patience:
                raise VerificationError(f"in amaranth, the core stopped after {sent:,} beats")
        ctx.set(i.valid, 0)

    def _goes(self) -> bool:
        return self._random.random() * 100 >= self._stimulus.stalls
