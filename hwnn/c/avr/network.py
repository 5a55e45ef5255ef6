"""The routine `int (codes, scores, extra)`: the layers, and then the task's answer.

`extra` takes an anomaly model's distance. For a model that learns, it takes the last layer's
inputs, and the routine then returns without running that layer.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from hwnn.c.avr.assembly import ZERO, Code, Registers, X, Y, Z, bytes_for, counter_bytes
from hwnn.c.avr.blocked import MOST_PADDING
from hwnn.c.avr.choice import choose
from hwnn.c.avr.frame import ARGUMENTS, CODES, EXTRA, SCORES, Place, Routine, point, routine
from hwnn.c.avr.neurons import Neurons, look_up, output_bytes
from hwnn.c.plan import Plan

_ANSWER = ARGUMENTS[0]
_VALUE = (18, 19, 20, 21)
_COUNTER = (22, 23)
_STEPS = 5
"""Where recall counts its steps, in the frame."""
_AROUND_LAYERS = 280
"""At most so many bytes of the routine are no part of a layer."""


@dataclass(frozen=True, eq=False)
class Network:
    routine: Routine
    kernels: tuple[str, ...]


@lru_cache(maxsize=2)  # a header states its own cost, so it asks twice
def network(plan: Plan, *, multiplier: bool, flash: int, spare: int) -> Network:
    """`flash` is the room that there is for it, of which speed may not take `spare`."""
    builder = _Builder(plan, multiplier)
    argmax = plan.model.has_classes and plan.model.n_outputs > 1
    layers = [
        Neurons(stage, range(stage.layer.neurons), *places, multiplier, argmax and stage.is_last)
        for stage, places in zip(plan.stages, pairwise(builder.places), strict=True)
    ]
    tables = [look_up(layer.stage, layer.target, multiplier) for layer in layers]
    room = flash - _AROUND_LAYERS - sum(table.flash for table in tables)
    kernels = choose(layers, plan.options.optimize, room, spare)
    return Network(builder.build(kernels, tables), tuple(code.kernel for code in kernels))


class _Builder:
    def __init__(self, plan: Plan, multiplier: bool) -> None:
        self.plan, self.model, self.code = plan, plan.model, Code(multiplier)
        self.gives_features = plan.options.learn and len(plan.stages) > 1
        self.kept = ARGUMENTS[: 2 + (self.gives_features or self.model.task == "anomaly")]
        self.score_bytes = output_bytes(plan.stages[-1])
        self.signed = plan.stages[-1].layer.top is None
        self.sizes = [stage.layer.neurons * output_bytes(stage) for stage in plan.stages]
        # Layers write to two arrays in turn. Recall keeps its pattern in the second.
        first = 1 + 2 * len(self.kept) + (self.model.task == "recall")
        # The gap between them takes the padding of a table kernel's last block.
        gap = max((MOST_PADDING * output_bytes(stage) for stage in plan.stages[2::2]), default=0)
        self.arrays = (Place(first), Place(first + max(self.sizes[::2]) + gap))
        self.places = [CODES, *(self.arrays[index % 2] for index in range(len(self.sizes)))]

    def build(self, kernels: list[Code], tables: list[Code]) -> Routine:
        code, model = self.code, self.model
        ends = [
            place.offset + size + kernel.spill
            for place, size, kernel in zip(self.places[1:], self.sizes, kernels, strict=True)
            if not kernel.answers
        ]
        if model.task == "recall":
            self._recall(kernels[0])
            ends.append(self.arrays[1].offset + model.n_inputs)
        else:
            for stage, kernel, table in zip(self.plan.stages, kernels, tables, strict=True):
                if stage.is_last and self.gives_features:
                    self._give_features()
                code.extend(kernel)
                code.extend(table)
        if not code.answers:
            self._give_scores()
            self._answer()
        code.label(99)
        arrays_start = 1 + 2 * len(self.kept)
        return routine(code, self.kept, max(ends, default=arrays_start) - arrays_start)

    def _answer(self) -> None:
        code, model = self.code, self.model
        if model.task == "recall":
            point(code, Y, Place(0))
            code("ldd", _ANSWER[0], f"Y+{_STEPS}")
            code.load(_ANSWER[1:], 0)
        elif model.task == "anomaly":
            self._distance()
        elif model.has_classes and model.n_outputs > 1:
            self._argmax()
        elif model.has_classes:
            point(code, X, self.places[-1])
            self._read_score()
            self._above_threshold()
        else:
            code.load(_ANSWER, 0)

    def _loop(self, count: int) -> AbstractContextManager[None]:
        return self.code.loop(1, _COUNTER[: counter_bytes(count)], count)

    @contextmanager
    def _if_given(self, argument: Place, *, counted: bool) -> Iterator[None]:
        """Aim Z at an argument, and skip the body if it is null."""
        code = self.code
        point(code, Z, argument)
        code.compare(Z, ())
        code.branch("breq", "2f", not counted)
        with code.times(counted):
            yield
        code.label(2)

    def _read_score(self) -> None:
        code, width = self.code, self.score_bytes
        code.read(_VALUE[:width], "X")
        code.load(_VALUE[width:], 0)
        if self.signed:
            for register in _VALUE[width:]:
                code("sbrc", _VALUE[width - 1], "7")
                code("com", register)

    def _give_scores(self) -> None:
        self.code.comment("The scores, if they are wanted")
        with self._if_given(SCORES, counted=self.plan.needs_scores):
            point(self.code, X, self.places[-1])
            with self._loop(self.model.n_outputs):
                self._read_score()
                self.code.write("Z", _VALUE)

    def _give_features(self) -> None:
        self.code.comment("For learning, stop here")
        with self._if_given(EXTRA, counted=False):
            point(self.code, X, self.places[-2])
            with self._loop(self.sizes[-2]):
                self.code.read([0], "X")
                self.code.write("Z", [0])
            self.code.jump("99f")

    def _argmax(self) -> None:
        """Counts down, so it notes how many classes were left when the best came."""
        code, count = self.code, self.model.n_outputs
        best, score = _VALUE[: self.score_bytes], (*Z, 0, 1)[: self.score_bytes]
        left = _COUNTER[: counter_bytes(count + 1)]
        code.comment("The first of the highest scores")
        point(code, X, self.places[-1])
        code.read(best, "X")
        code.load(_ANSWER, count)
        with code.loop(1, left, count - 1):
            code.read(score, "X")
            code.compare(best, score)
            code.branch("brge", "2f")
            code.move(best, score)
            code.move(_ANSWER[: len(left)], left)
            code.label(2)
        code.move(_COUNTER, _ANSWER)
        code.load(_ANSWER, count)
        code.subtract(_ANSWER, _COUNTER)

    def _above_threshold(self) -> None:
        code, limit = self.code, (*X, *Z)
        code.load(limit, self.model.threshold)
        code.compare(limit, _VALUE)
        code.load(_ANSWER, 0)
        code.branch("brge", "2f")
        code.load(_ANSWER[:1], 1)
        code.label(2)

    def _distance(self) -> None:
        code, code_bytes = self.code, self.plan.stages[0].input_bytes
        gap: Registers = _ANSWER[: max(code_bytes, self.score_bytes)]
        code.comment("The distance between the codes and their reconstruction")
        point(code, X, CODES)
        point(code, Z, self.places[-1])
        code.load(_VALUE, 0)
        with self._loop(self.model.n_inputs):
            code.read(gap[:code_bytes], "X")
            code.load(gap[code_bytes:], 0)
            code.read((0, 1)[: self.score_bytes], "Z")
            code.subtract(gap, (0, 1)[: self.score_bytes])
            code.branch("brcc", "2f")
            code.negate(gap)
            code.label(2)
            code.add(_VALUE[: bytes_for(self.model.largest_distance)], gap)
        with self._if_given(EXTRA, counted=False):
            code.write("Z", _VALUE)
        self._above_threshold()

    def _recall(self, kernel: Code) -> None:
        code, steps = self.code, self.model.max_steps
        old, new, changed = _VALUE[:3]
        point(code, Y, Place(0))
        code("std", f"Y+{_STEPS}", ZERO)
        code.label(98)
        with code.times(steps):
            code.extend(kernel)
            code.comment("Feed the pattern back until it stays as it is")
            point(code, X, CODES)
            point(code, Y, self.arrays[0])
            point(code, Z, self.arrays[1])
            code.move(_ANSWER, Z)
            code.load([changed], 0)
            with self._loop(self.model.n_inputs):
                code.read([old], "X")
                code.read([new], "Y")
                code.write("Z", [new])
                code("eor", old, new)
                code("or", changed, old)
            code("tst", changed)
            code.branch("breq", "2f")
            point(code, Y, Place(0))
            for byte, register in enumerate(_ANSWER):
                code("std", f"Y+{CODES.offset + byte}", register)
            code("ldd", old, f"Y+{_STEPS}")
            code("inc", old)
            code("std", f"Y+{_STEPS}", old)
            code("cpi", old, str(steps))
            code.branch("breq", "2f", 1)
        with code.times(steps - 1):
            code.jump("98b")
        code.label(2)


def dot_product(plan: Plan, *, multiplier: bool) -> Routine:
    """`int32_t (const int16_t *weights, const feature_t *features)`, for learning."""
    code, stage = Code(multiplier), plan.stages[-1]
    total, x, weight = (22, 23, 24, 25), (18, 19)[: stage.input_bytes], (20, 21)
    code.move(Z, ARGUMENTS[0])
    code.move(X, ARGUMENTS[1])
    code.load(total, 0)
    with code.loop(1, (16, 17)[: counter_bytes(stage.layer.inputs)], stage.layer.inputs):
        code.read(x, "X")
        code.read(weight, "Z")
        code.test(x)
        code.branch("breq", "2f")
        code.multiply_add(total, weight[0], x)
        code.multiply_add(total[1:], weight[1], x, weight[0])
        code.label(2)
    code.place_subroutines()
    return routine(code)
