"""What the buses and the serial link share: readings in one by one, results out as words."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from hwnn.model import Model
from hwnn.options import Options

WORD_BITS = 32


def result_fields(payload: data.View) -> list[Value]:
    """The scores, then the answer and the anomaly score where the task has them."""
    extras = [payload[name] for name, _ in payload.shape() if name != "scores"]
    return [*payload.scores, *extras]


def result_words(payload: data.View) -> list[Value]:
    return [as_word(field) for field in result_fields(payload)]


def as_word(value: Value) -> Value:
    """`value` extended to a word by its sign, or by zeros."""
    fill = value[-1] if value.shape().signed else Const(0, 1)
    return Cat(value, fill.replicate(WORD_BITS - len(value)))


def one_reading_a_beat(
    m: Module, model: Model, options: Options, i: stream.Interface
) -> stream.Interface:
    """A core's input as the serial core has it. For the parallel core, this gathers each row."""
    if options.arch == "serial":
        return i
    readings = stream.Signature(i.payload.shape().elem_shape).create(path=("readings",))
    place = Signal(range(model.n_inputs + 1), name="place")
    # Only the readings that matter get a register: a pruned model may ignore most of them.
    matters = model.layers[0].weights.any(axis=0) | (model.task in ("anomaly", "recall"))
    kept = [i.payload[index] for index in matters.nonzero()[0].tolist()]
    keeps = Const(sum(flag << index for index, flag in enumerate(matters.tolist())), len(matters))

    m.d.comb += readings.ready.eq(~i.valid)
    with m.If(readings.valid & readings.ready):
        m.d.sync += place.eq(place + 1)
        with m.If(keeps.bit_select(place, 1)):
            m.d.sync += Cat(kept).eq(Cat(*kept[1:], readings.payload))
        with m.If(place == model.n_inputs - 1):
            m.d.sync += [place.eq(0), i.valid.eq(1)]
    with m.If(i.valid & i.ready):
        m.d.sync += i.valid.eq(0)
    return readings


def slow_select(m: Module, choices: list[Value], index: Value) -> Value:
    """`choices[index]`, a clock later for every two bits of `index`, so that it limits no clock."""
    for level in range(0, len(index), 2):
        if len(choices) == 1:
            break
        groups = [choices[start : start + 4] for start in range(0, len(choices), 4)]
        choices = []
        for group in groups:
            choices.append(Signal(max(map(len, group)), name="chosen", reset_less=True))
            m.d.sync += choices[-1].eq(select(group, index[level : level + 2]))
    return choices[0]


def select(choices: list[Value], index: Value) -> Value:
    """`choices[index]`, as a balanced tree. An index past the end gives one of the choices."""
    for bit in index:
        pairs = (choices[start : start + 2] for start in range(0, len(choices), 2))
        choices = [Mux(bit, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return choices[0]
