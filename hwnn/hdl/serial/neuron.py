"""The one neuron that all layers share: its accumulator and its activation."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed

from hwnn.hdl.serial.datapath import Datapath
from hwnn.hdl.serial.dot_product import add
from hwnn.hdl.serial.loader import Write
from hwnn.hdl.serial.parts import Fields, delay, flags, read_table, register, shift_and_clamp, wire
from hwnn.hdl.serial.results import Score


def accumulate(
    m: Module, path: Datapath, products: Value, bias: Value, complete: Value, works: Value
) -> Value:
    """A neuron's sum, in the cycle in which it is `complete`. The next then starts from `bias`."""
    total = Signal(signed(path.sum_bits), name="accumulator", reset_less=True)
    before = wire(m, Mux(complete, bias, total), "sum_so_far", total.shape())
    with m.If(works):
        m.d.sync += total.eq(add(before, products, path.sum_bits))
    return total


def finish(
    m: Module, path: Datapath, total: Value, complete: Value, neuron: Fields, side: Value
) -> tuple[Write, Score]:
    """What becomes of a complete sum: an input of the next layer, a score, or both."""
    value = _activate(m, path, total, neuron) if path.activated else Const(0)
    cycles = path.value_stage - path.sum_stage
    place = delay(m, neuron["place"], cycles, "result_place")
    activation = Write(
        valid=_pulse(m, complete & neuron["stores"], cycles, "stores"),
        value=value,
        place=place,
        bank=delay(m, neuron["bank"], cycles, "result_bank"),
        side=side,
    )
    linear = path.layers[-1].top is None
    cycles = path.score_stage - path.sum_stage
    score = Score(
        valid=_pulse(m, complete & neuron["scores"], cycles, "has_score"),
        final=_pulse(m, complete & neuron["final"], cycles, "has_last_score"),
        value=total if linear else value,
        index=neuron["place"] if linear else place,
    )
    return activation, score


def _pulse(m: Module, flag: Value, cycles: int, name: str) -> Value:
    return flags(m, wire(m, flag, name), cycles, name)[-1]


def _activate(m: Module, path: Datapath, total: Value, neuron: Fields) -> Value:
    make = register if path.registers_level else wire
    level = make(m, shift_and_clamp(total, neuron), "level")
    if not path.curves:
        return level
    curve = delay(m, neuron["curve"], 1, "curve")
    bits = max(len(x.table) - 1 for x in path.layers if x.table is not None).bit_length()
    entry = read_table(m, "curve", path.curves, Cat(level[:bits], curve), path.chip)
    curved = delay(m, neuron["curved"], 2, "curved")
    return wire(m, Mux(curved, entry["value"], register(m, level, "plain_level")), "activation")
