"""What the buses and the serial link share: readings in one by one, results out as words."""

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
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


def saturated(value: Value, shape: Shape) -> Value:
    """The nearest value of `shape` to `value`, which is read as signed."""
    bits = shape.width
    if not shape.signed:
        return Mux(value[-1], 0, Mux(value[bits:].any(), 2**bits - 1, value[:bits]))
    sign_bits = value[bits - 1 :]
    fits = sign_bits.all() | ~sign_bits.any()
    return Mux(fits, value[:bits], Mux(value[-1], 2 ** (bits - 1), 2 ** (bits - 1) - 1))


def held_readings(model: Model) -> tuple[list[int], Shape]:
    """The places in a row that need a register before the parallel core, and their shape.

    A pruned model may ignore most of its inputs, and few sensors need a whole word.
    """
    matters = model.layers[0].weights.any(axis=0) | (model.task in ("anomaly", "recall"))
    indices = np.flatnonzero(matters).tolist()
    inputs = [model.row_inputs[index] for index in indices]
    ends = [0, 1, *(end for channel in inputs for end in (channel.lo, channel.hi))]
    return indices, Shape.cast(range(min(ends), max(ends) + 1))


def one_reading_a_beat(
    m: Module, model: Model, options: Options, i: stream.Interface
) -> stream.Interface:
    """A core's input as the serial core has it. For the parallel core, this gathers each row."""
    if options.arch == "serial":
        return i
    readings = stream.Signature(i.payload.shape().elem_shape).flip().create(path=("readings",))
    place = Signal(range(model.n_inputs + 1), name="place")
    indices, shape = held_readings(model)
    held = [Signal(shape, name=f"reading_{index}", reset_less=True) for index in indices]
    is_held = Const(sum(1 << index for index in indices), model.n_inputs)

    m.d.comb += [i.payload[index].eq(reading) for index, reading in zip(indices, held, strict=True)]
    m.d.comb += readings.ready.eq(~i.valid)
    with m.If(readings.valid & readings.ready):
        m.d.sync += place.eq(place + 1)
        with m.If(is_held.bit_select(place, 1)):
            arriving = [*held[1:], saturated(readings.payload, shape)]
            m.d.sync += [reading.eq(value) for reading, value in zip(held, arriving, strict=False)]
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
