"""The routine `int network(codes, scores, extra, table)`: its frame, its layers and its answer.

It calls nothing, keeps its data above sp, and restores every register that the procedure call
standard asks it to. `scores` may be null. So may `extra`, which takes the anomaly score or, for
learning, the values that enter the last layer; it then stops there.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hwnn.c.arm.candidates import ThumbLayer, candidates
from hwnn.c.arm.code import BUFFERS, LOW, TABLE, Code, Place, Slot
from hwnn.c.arm.finishing import Finishing
from hwnn.c.arm.thumb import Thumb
from hwnn.c.plan import Plan
from hwnn.c.pricing import choose, passes, probes
from hwnn.model import Ints

_RESULT, _SCORES, _CODES, _SCORE, _CODE, _END, _PATTERN = LOW


@dataclass(frozen=True, eq=False)
class Network:
    plan: Plan
    code: Code
    layers: Sequence[ThumbLayer]
    stack: int
    passes: int
    per_pass: int
    """Of the longest path, the instructions that each step of recall repeats."""

    @property
    def worst(self) -> int:
        return self.code.longest - self.passes * (self.code.longest - self.code.worst)

    def instructions(self, codes: Ints) -> Ints:
        """For each row."""
        counts = np.full(len(codes), self.worst)
        per_pass = self.per_pass - (self.code.longest - self.code.worst)
        for layers, running in passes(self.plan, codes):
            counts -= per_pass * (1 - running)
            for layer, trace in zip(self.layers, layers, strict=True):
                counts -= running * (
                    layer.kernel.shortfalls(trace) + layer.finishing.shortfalls(trace)
                )
        return counts


def network(core: type[Thumb], plan: Plan, chips: Sequence[str]) -> Network:
    model, stages = plan.model, plan.stages
    # A layer's outputs replace its inputs, since all its sums are finished in between.
    values = BUFFERS
    hidden = [stage.input_bytes * stage.layer.inputs for stage in stages[1:]]
    pattern = values + _aligned(max([*hidden, 4 * model.n_outputs]))
    sums = pattern + _aligned(model.n_inputs * (model.task == "recall"))
    has_features = plan.learner is not None and len(stages) > 1

    layers: list[list[ThumbLayer]] = []
    for stage, after, probe in zip(stages, [*stages[1:], None], probes(plan), strict=True):
        output: Place = Slot.SCORES if after is None else values
        if has_features and after is stages[-1]:
            output = Slot.EXTRA
        size = 4 if after is None else after.input_bytes
        argmax = after is None and model.has_classes and model.n_outputs > 1
        source = values if layers else Slot.CODES
        finishing = Finishing(core, stage, sums, output, size, argmax)
        layers.append(candidates(source, finishing, probe, plan.options.optimize))
    choices = choose(plan, layers, chips, core.pace)

    frame = sums + 4 * max(choice.sum_words for choice in choices)
    pieces = [piece for choice in choices for piece in (choice.kernel, choice.finishing)]
    text = " ".join({line for piece in pieces for line in piece.lines})
    saved = [4, 5, 6, 7, *(n for n in range(8, 12) if re.search(rf"\br{n}\b", text))]

    code = core()
    code.save_registers(saved)
    code.move_stack(16 - frame, 4)
    _or_buffer(code, 1, values)
    if has_features:
        _or_buffer(code, 2, values)
    if model.task == "recall":
        code.constant(2, 0)
    code("push {r0, r1, r2, r3}")

    def leave() -> None:
        code.move_stack(frame, 1)
        code.restore_and_return(saved)

    def run_layers() -> None:
        for stage, choice in zip(stages, choices, strict=True):
            if has_features and stage.is_last:
                _stop_at_features(code, values)
                with code.times(0):
                    leave()
                code.label(1)
            shape = f"{stage.layer.inputs} inputs to {stage.layer.neurons} sums"
            code.comment(f"Layer {stage.number}: {shape}, by {choice.kernel.title}")
            code.extend(choice.kernel)
            code.comment(f"Layer {stage.number}: its {'scores' if stage.is_last else 'outputs'}")
            code.extend(choice.finishing)

    steps, per_pass = 1, 0
    if model.task == "recall":
        steps, before = model.max_steps, code.longest
        with code.until_equal(steps, label=9):
            code.point(TABLE, Slot.TABLE)
            run_layers()
            _feed_back(code, plan, pattern)
        # Rounded up, since the last step may leave out a jump back.
        per_pass = -((before - code.longest) // steps)
    else:
        run_layers()
        _answer(code, plan)
    leave()
    return Network(plan, code, choices, frame + 4 * (len(saved) + 1), steps, per_pass)


def dot_product(core: type[Thumb], plan: Plan) -> Thumb:
    """The routine `int32_t dot(weights, features)`, for the weights that learning keeps in RAM."""
    code, last = core(), plan.stages[-1]
    weights, features, total, weight, feature, end = range(6)
    code("push {r4, r5, lr}")
    code.constant(total, 0)
    for _ in code.repeat(last.layer.inputs, 8, weights, 2, end, weight):
        code.load_signed(weight, weights, 2)
        code.load(feature, features, last.input_bytes)
        code.multiply_add(total, weight, feature)
    code(f"mov r0, r{total}")
    code("pop {r4, r5, pc}")
    return code


def _aligned(size: int) -> int:
    return size + -size % 4


def _or_buffer(code: Thumb, pointer: int, buffer: int) -> None:
    """Replace a null argument, before the four are pushed."""
    code(f"cmp r{pointer}, #0")
    code("bne 1f")
    code.point(pointer, buffer - 16)
    code.label(1)


def _stop_at_features(code: Thumb, values: int) -> None:
    code.comment("Stop here if the caller wanted these outputs")
    code.point(0, Slot.EXTRA)
    code.point(1, values)
    code("cmp r0, r1")
    code("beq 1f")


def _each_score_and_code(code: Thumb, plan: Plan) -> Iterator[None]:
    size = plan.stages[0].input_bytes
    code.point(_SCORES, Slot.SCORES)
    code.point(_CODES, Slot.CODES)
    code.constant(_RESULT, 0)
    unroll = 4 if plan.options.optimize == "speed" else 1
    for _ in code.repeat(plan.model.n_inputs, unroll, _SCORES, 4, _END, _CODE):
        code.load(_SCORE, _SCORES, 4)
        code.load(_CODE, _CODES, size)
        yield
    code.forget(_CODES)


def _feed_back(code: Thumb, plan: Plan, pattern: int) -> None:
    """End with the steps so far in r0, and with equality if there is no more to do."""
    code.comment("The scores become the pattern. Count the step if that changed it")
    code.point(_PATTERN, pattern)
    for _ in _each_score_and_code(code, plan):
        code.store(_SCORE, _PATTERN, 1)
        code(f"eors r{_SCORE}, r{_CODE}")
        code(f"orrs r{_RESULT}, r{_SCORE}")
    code.point(_PATTERN, pattern)
    code.save(Slot.CODES, _PATTERN)
    code(f"mov r1, r{_RESULT}")
    code.point(0, Slot.EXTRA)
    code("adds r0, r0, r1")
    code.save(Slot.EXTRA, 0)
    code.constant(2, plan.model.max_steps)
    code("subs r2, r2, r0")
    code("muls r2, r1, r2")


def _answer(code: Thumb, plan: Plan) -> None:
    model = plan.model
    if model.task == "anomaly":
        code.comment("The distance between the codes and their reconstruction")
        for _ in _each_score_and_code(code, plan):
            code(f"subs r{_SCORE}, r{_SCORE}, r{_CODE}")
            code(f"asrs r{_CODE}, r{_SCORE}, #31")
            code(f"eors r{_SCORE}, r{_CODE}")
            code(f"subs r{_SCORE}, r{_SCORE}, r{_CODE}")
            code(f"adds r{_RESULT}, r{_RESULT}, r{_SCORE}")
        code.point(1, Slot.EXTRA)
        code("cmp r1, #0")
        code("beq 1f")
        with code.times(0):
            code(f"str r{_RESULT}, [r1]")
        code.label(1)
    elif not model.has_classes:
        code.constant(0, 0)
        return
    elif model.n_outputs == 1:
        code.point(0, Slot.SCORES)
        code("ldr r0, [r0]")
    else:
        return
    code.comment("Whether it is above the threshold")
    code.constant(1, model.threshold)
    code("cmp r0, r1")
    code("bgt 1f")
    code("movs r0, #0")
    code("b 2f")
    code.label(1)
    with code.times(0):
        code("movs r0, #1")
    code.label(2)
