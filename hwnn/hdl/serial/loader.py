"""From a stream of readings to codes, and where in the banks each belongs."""

from dataclasses import dataclass

from amaranth.hdl import Const, Module, Mux, Signal, Value, signed

from hwnn.hdl.serial.datapath import Datapath
from hwnn.hdl.serial.parts import delay, flags, read_table, register, shift_and_clamp, wire
from hwnn.hdl.serial.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Write:
    """A value on its way to the memory of inputs."""

    valid: Value
    value: Value
    place: Value
    bank: Value
    side: Value


def load(m: Module, plan: Plan, reading: Value, taken: Value) -> tuple[Write, Value]:
    """The code of each reading that is taken, and whether the next reading ends its row."""
    path, readings = plan.path, plan.path.model.n_inputs
    valid = flags(m, taken, path.input_stages, "loading")[-1]
    code = reading if path.options.bare else _encode(m, path, reading, taken)

    base = plan.bases[0]
    place = Signal(range(base + plan.spans[0] + 1), init=base, name="load_place")
    bank = Signal(range(max(plan.banks, 2)), name="load_bank")
    side = Signal(name="load_side")
    last_place, last_bank = divmod(readings - 1, plan.banks)
    written = wire(m, (place == base + last_place) & (bank == last_bank), "load_ends")
    with m.If(valid):
        wraps = bank == plan.banks - 1
        m.d.sync += [bank.eq(Mux(wraps, 0, bank + 1)), place.eq(place + wraps)]
        with m.If(written):
            m.d.sync += [bank.eq(0), place.eq(base), side.eq(~side & plan.overlaps)]

    ends: Value = written
    if path.input_stages:
        ends = _count(m, "beat", readings, taken)[0] == readings - 1
    return Write(valid=valid, value=code, place=place, bank=bank, side=side), ends


def _count(m: Module, name: str, size: int, taken: Value) -> tuple[Value, Value]:
    """The beats taken modulo `size`, now and in the next cycle."""
    if size == 1:
        return Const(0), Const(0)
    now = Signal(range(size), name=name)
    soon = wire(m, Mux(taken & (now == size - 1), 0, now + taken), f"next_{name}", now.shape())
    m.d.sync += now.eq(soon)
    return now, soon


def _encode(m: Module, path: Datapath, reading: Value, taken: Value) -> Value:
    table = path.channels
    _, channel = _count(m, "channel", table.depth, taken)
    now = read_table(m, "channels", table, channel, path.chip)
    above = register(m, reading + now["offset"], "above_lo", signed(len(reading) + 1))
    later = {name: delay(m, now[name], 1, name) for name in now if name != "offset"}
    code = register(m, shift_and_clamp(above, later), "code")
    if "top" not in later:
        return code
    top = delay(m, later["top"], 1, "code_top")
    return Mux(code > top, top, code)
