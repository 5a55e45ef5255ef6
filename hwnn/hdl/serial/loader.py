"""From a stream of readings to codes, and where in the banks each belongs."""

from dataclasses import dataclass

from amaranth.hdl import Const, Module, Mux, Signal, Value, signed

from hwnn.hdl.serial import parts
from hwnn.hdl.serial.datapath import Datapath
from hwnn.hdl.serial.parts import delay, ends, flags, incremented, register, wire
from hwnn.hdl.serial.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Write:
    """A value on its way to the memory of inputs."""

    valid: Value
    value: Value
    place: Value
    bank: Value
    side: Value


@dataclass(frozen=True, kw_only=True)
class Loading:
    code: Write
    ends_row: Value
    """Whether the next reading is its row's last."""
    awake: Value
    """Low for the cycle after a reset, in which the first channel's encoding is fetched."""


def load(m: Module, plan: Plan, reading: Value, taken: Value, free_side: Value) -> Loading:
    path, readings = plan.path, plan.path.model.n_inputs
    valid = flags(m, taken, path.input_stages, "loading")[-1]

    base = plan.bases[0]
    places = range(base, base + plan.spans[0])
    place = Signal(range(max(places.stop, 2)), init=base, name="load_place")
    bank = Signal(range(max(plan.banks, 2)), name="load_bank")
    last_bank = ends(bank, range((readings - 1) % plan.banks + 1))
    written = wire(m, ends(place, places) & last_bank, "load_ends")
    with m.If(valid):
        m.d.sync += bank.eq(incremented(bank))
        with m.If(ends(bank, range(plan.banks))):
            m.d.sync += [bank.eq(0), place.eq(incremented(place))]
        with m.If(written):
            m.d.sync += [bank.eq(0), place.eq(base)]

    # A row's last codes are written after its start has changed the sides.
    side = delay(m, free_side, path.input_stages, "load_side")
    if path.options.bare:
        code, ends_row, awake = reading, written, Const(1)
    else:
        awake = Signal(name="awake")
        m.d.sync += awake.eq(1)
        steps = wire(m, taken | ~awake, "next_reading")
        beat = channel = _count(m, "next_beat", readings, steps)
        if path.channels.depth != readings:
            channel = _count(m, "next_channel", path.channels.depth, steps)
        code, ends_row = _encode(m, path, reading, channel, steps), beat == 0
    write = Write(valid=valid, value=code, place=place, bank=bank, side=side)
    return Loading(code=write, ends_row=ends_row, awake=awake)


def _count(m: Module, name: str, size: int, steps: Value) -> Value:
    if size == 1:
        return Const(0)
    counter = Signal(range(size), name=name)
    with m.If(steps):
        m.d.sync += counter.eq(Mux(ends(counter, range(size)), 0, incremented(counter)))
    return counter


def _encode(m: Module, path: Datapath, reading: Value, channel: Value, steps: Value) -> Value:
    now = parts.read_table(m, "channel", path.channels, channel, path.chip, steps)
    above = register(m, reading + now["offset"], "above_lo", signed(len(reading) + 1))
    later = {name: delay(m, now[name], 1, f"channel_{name}") for name in now if name != "offset"}
    code = register(m, parts.shift_and_clamp(above, later), "code")
    if "top" not in later:
        return code
    top = delay(m, later["top"], 1, "code_top")
    return wire(m, Mux(code > top, top, code), "clamped_code")
