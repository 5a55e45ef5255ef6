"""Gathering the last layer's scores into a result, and each task's answer."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from hwnn.hdl.serial.datapath import Datapath
from hwnn.hdl.serial.loader import Write
from hwnn.hdl.serial.parts import flags, register, wire

_GROUP = 64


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
    scores = Signal(path.score_bits * model.n_outputs, name="scores")
    m.d.comb += payload.scores.as_value().eq(scores)
    if path.layers[-1].top is None:
        # The last score stays in the accumulator.
        earlier = _shift_in(m, model.n_outputs - 1, value, score.valid & ~score.final)
        m.d.comb += scores.eq(Cat(earlier, value))
    else:
        # No score is negative. The codes can go in first, to come out as their scores follow.
        bits = max(path.score_bits - 1, model.input_bits * path.keeps_codes, 1)
        entering, valid = value, score.valid
        if path.keeps_codes:
            entering, valid = Mux(code.valid, code.value, value), valid | code.valid
        line = _shift_in(m, model.n_outputs, wire(m, entering, "entering", bits), valid)
        starts = range(0, len(line), bits)
        pieces = [Cat(line[x : x + bits], 0)[: path.score_bits] for x in starts]
        m.d.comb += scores.eq(_joined(m, pieces))
        if model.task == "recall":
            return _recall(m, path, payload, score, value[0] != line[0], start)
        if path.measures_distance:
            return _distance(m, path, payload, score, value - line[:bits], start), Const(0)
    if model.has_classes and not path.options.bare:
        answer = Signal.like(payload.answer, name="answer", reset_less=True)
        m.d.comb += payload.answer.eq(answer)
        if model.n_outputs > 1:
            _argmax(m, answer, value, score, start)
        else:
            with m.If(score.valid):
                m.d.sync += answer.eq(value > (0 if path.learner else model.threshold))
    return score.final, Const(0)


def _shift_in(m: Module, count: int, value: Value, valid: Value) -> Value:
    """The last `count` values that were valid, the oldest in the lowest bits."""
    line = Signal(len(value) * count, name="score_line", reset_less=True)
    with m.If(valid):
        m.d.sync += line.eq(Cat(line[len(value) :], value))
    return line


def _joined(m: Module, pieces: list[Value]) -> Value:
    """Many pieces go through groups, since Verilator joins a long list in quadratic time."""
    if len(pieces) <= _GROUP:
        return Cat(pieces)
    starts = range(0, len(pieces), _GROUP)
    return Cat(wire(m, Cat(pieces[x : x + _GROUP]), f"scores_from_{x}") for x in starts)


def _argmax(m: Module, answer: Signal, value: Value, score: Score, start: Value) -> None:
    # One carry chain makes the whole decision, with no inverters: the rank's carry out of its sum
    # with the complement of the best, or the first score; and in either case a valid one.
    rank = Cat(value[:-1], ~value[-1])
    inverse = Signal(len(rank), name="best_inverted", reset_less=True)
    first = Signal(name="first_score", reset_less=True)
    leads = wire(m, (Cat(rank, first, score.valid) + Cat(inverse, 1, 0))[-1], "leads")
    m.d.sync += first.eq(start | (first & ~score.valid))
    with m.If(leads):
        m.d.sync += [inverse.eq(~rank), answer.eq(score.index)]


def _distance(
    m: Module, path: Datapath, payload: data.View, score: Score, difference: Value, start: Value
) -> Value:
    error = register(m, difference, "error")
    distance = Signal.like(payload.distance, name="distance", reset_less=True)
    negative = error[-1]
    with m.If(flags(m, score.valid, 1, "has_error")[-1]):
        # The lowest bits carry in the 1 that a negation needs.
        size = error[:-1] ^ negative.replicate(len(error) - 1)
        m.d.sync += distance.eq((Cat(1, distance) + Cat(negative, size))[1:])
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
