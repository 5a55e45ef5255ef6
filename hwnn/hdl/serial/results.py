"""Gathering the last layer's scores into a result, and each task's answer."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from hwnn.hdl.serial.datapath import Datapath
from hwnn.hdl.serial.loader import Write
from hwnn.hdl.serial.parts import flags, register, wire


@dataclass(frozen=True, kw_only=True)
class Score:
    valid: Value
    final: Value
    """High along with `valid` for the last one."""
    value: Value
    index: Value


def gather(
    m: Module, path: Datapath, payload: data.View, score: Score, code: Write, start: Value
) -> tuple[Value, Value]:
    """Drive `payload`. Return pulses: it is complete in the next cycle, and recall goes again."""
    model = path.model
    value = wire(m, score.value, "score", signed(path.score_bits))
    oldest = _shift_in(m, path, payload, value, score.valid, code)
    if model.task == "recall":
        return _recall(m, path, payload, score, value[0] != oldest[0], start)
    if path.measures_distance:
        return _distance(m, path, payload, score, value - oldest, start), Const(0)
    if model.has_classes and not path.options.bare:
        answer = Signal.like(payload.answer, name="answer", reset_less=True)
        m.d.comb += payload.answer.eq(answer)
        if model.n_outputs > 1:
            _argmax(m, answer, value, score, start)
        else:
            with m.If(score.valid):
                m.d.sync += answer.eq(value > (0 if path.learner else model.threshold))
    return score.final, Const(0)


def _shift_in(
    m: Module, path: Datapath, payload: data.View, value: Value, valid: Value, code: Write
) -> Value:
    """Scores enter a shift register. The codes can go first, to come out as their scores go in."""
    model, bits = path.model, path.score_bits
    if path.layers[-1].top is not None:
        bits = max(bits - 1, model.input_bits * path.keeps_codes, 1)  # no score is negative
    if path.keeps_codes:
        value, valid = Mux(code.valid, code.value, value), valid | code.valid
    line = Signal(bits * model.n_outputs, name="scores", reset_less=True)
    with m.If(valid):
        m.d.sync += line.eq(Cat(line[bits:], wire(m, value, "entering", bits)))
    spare = Const(0, max(path.score_bits - bits, 0))
    m.d.comb += payload.scores.as_value().eq(
        Cat(
            Cat(line[start : start + min(bits, path.score_bits)], spare)
            for start in range(0, len(line), bits)
        )
    )
    return line[:bits]


def _argmax(m: Module, answer: Signal, value: Value, score: Score, start: Value) -> None:
    best = Signal.like(value, name="best", reset_less=True)
    with m.If(score.valid & (value > best)):
        m.d.sync += [best.eq(value), answer.eq(score.index)]
    with m.If(start):
        m.d.sync += [best.eq(-(2 ** (len(best) - 1))), answer.eq(0)]


def _distance(
    m: Module, path: Datapath, payload: data.View, score: Score, difference: Value, start: Value
) -> Value:
    error = register(m, difference, "error")
    distance = Signal.like(payload.distance, name="distance", reset_less=True)
    negative = error[-1]
    with m.If(flags(m, score.valid, 1, "has_error")[-1]):
        # The lowest bits carry in the 1 that a negation needs.
        size = error[:-1] ^ negative.replicate(len(error) - 1)
        m.d.sync += distance.eq((Cat(negative, distance) + Cat(negative, size))[1:])
    with m.If(start):
        m.d.sync += distance.eq(0)
    flagged = register(m, distance > path.model.threshold, "flagged")
    m.d.comb += [payload.distance.eq(distance), payload.answer.eq(flagged)]
    return flags(m, score.final, 2, "measured")[-1]


def _recall(
    m: Module, path: Datapath, payload: data.View, score: Score, flips: Value, start: Value
) -> tuple[Value, Value]:
    most = path.model.max_steps
    steps = Signal(range(most + 1), name="steps", reset_less=True)
    changed, again = Signal(name="changed"), Signal(name="again")
    changes = wire(m, changed | flips, "changes")
    repeats = wire(m, score.final & changes & (steps != most - 1), "repeats")
    m.d.sync += again.eq(repeats)
    with m.If(score.valid):
        m.d.sync += changed.eq(changes)
    with m.If(score.final):
        m.d.sync += [changed.eq(0), steps.eq(steps + changes)]
    with m.If(start):
        m.d.sync += steps.eq(0)
    if not path.options.bare:
        m.d.comb += payload.answer.eq(steps)
    return score.final & ~repeats, again
