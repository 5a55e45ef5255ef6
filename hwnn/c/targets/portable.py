"""Packed kernels in plain C, for any chip of 32 bits or more: an ESP32, a RISC-V, a computer.

Its compiler is unknown, so its costs are estimates. They count the instructions of a plain RISC
core, which has no multiply-accumulate and shifts no operand for free.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hwnn.c.packing import PackedLayer, blockings, hex_lines, lifts, packings
from hwnn.c.plan import Plan, Stage
from hwnn.c.pricing import Candidate, Trace, choose, passes, probes
from hwnn.c.rows import DenseRows, SparseRows, dense_rows, sparse_rows
from hwnn.c.source import Table, literal
from hwnn.c.target import Cost, Target, render
from hwnn.model import Ints, Layer

_MOST_SUMS = 8
"""What the 16 registers of an Xtensa leave room for."""
_MOST_IMMEDIATES = 4_000
"""Past this, compilers take long."""
_TERMS = 6
_INSTRUCTION_BYTES = 2.9
_LAYER_INSTRUCTIONS = 12
_CALL_INSTRUCTIONS, _CALL_STACK = 30, 48
_FLOAT_INSTRUCTIONS = 350
_ANSWER_INSTRUCTIONS = {"recall": 10, "anomaly": 11, "classify": 7, "cluster": 7}
"""For each score."""


@dataclass(frozen=True, eq=False)
class Expressions:
    """Weights as constants in the code, where zeros cost nothing."""

    layer: Layer
    title = "immediates"
    table_words = 0

    def sums(self) -> Iterator[str]:
        for bias, weights in zip(self.layer.bias.tolist(), self.layer.weights, strict=True):
            terms = [literal(bias)]
            for index in np.flatnonzero(weights).tolist():
                weight = int(weights[index])
                factor = f"{abs(weight)} * " * (abs(weight) > 1)
                terms.append(f"{'+' if weight > 0 else '-'} {factor}at[{index}]")
            lines = (terms[first : first + _TERMS] for first in range(0, len(terms), _TERMS))
            yield "\n".join(map(" ".join, lines))


Layout = PackedLayer | DenseRows | SparseRows | Expressions


@dataclass(frozen=True, eq=False, kw_only=True)
class _Layer(Candidate):
    stage: Stage
    layout: Layout
    zero_saves: int
    """Instructions, for each input that is zero."""

    @property
    def title(self) -> str:
        if isinstance(self.layout, PackedLayer):
            return self.layout.packing.title + " (skips zeros)" * bool(self.zero_saves)
        return self.layout.title

    @property
    def sum_words(self) -> int:
        if isinstance(self.layout, Expressions):
            return self.stage.layer.neurons + _MOST_SUMS  # and the registers that it saves
        return sum(self.layout.blocks) if isinstance(self.layout, PackedLayer) else 0


class Portable(Target):
    title = "Any other chip of 32 bits or more"
    guard = "SIZE_MAX >= 0xFFFFFFFF"
    rank = 50
    chips = ("generic",)

    def code(self, plan: Plan) -> str:
        parts = []
        for layer in self._layers(plan):
            layout = layer.layout
            part = render(
                "c_portable.h.j2",
                plan,
                it=layer,
                kind=type(layout).__name__,
                words="" if isinstance(layout, Expressions) else hex_lines(layout.table()),
                tables=_tables(plan, layer.stage, _lanes(layout)),
            )
            parts.append(part)
        return "\n".join([*parts, render("c_run.h.j2", plan)])

    def cost(self, plan: Plan, chip: str, codes: Ints | None) -> Cost:
        model, layers = plan.model, self._layers(plan)
        answer = _ANSWER_INSTRUCTIONS.get(model.task, 0)
        each_pass = sum(layer.worst for layer in layers) + answer * model.n_outputs
        mean = None
        if codes is not None:
            mean = float(_CALL_INSTRUCTIONS)
            for traces, running in passes(plan, codes):
                pairs = zip(layers, traces, strict=True)
                saved = sum(it.zero_saves * _zeros(it.stage, trace) for it, trace in pairs)
                mean += float((running * (each_pass - saved)).mean())
        buffers = sum(stage.input_bytes * stage.layer.inputs for stage in plan.stages[1:])
        buffers += 4 * model.n_outputs + model.n_inputs * (model.task == "recall")
        stack = buffers + 4 * max(layer.sum_words for layer in layers) + _CALL_STACK
        own_bytes = round((_CALL_INSTRUCTIONS + answer) * _INSTRUCTION_BYTES)
        return Cost(
            flash=sum(layer.flash for layer in layers) + own_bytes,
            ram=stack + -stack % 16,
            cycles=each_pass * (model.max_steps if model.task == "recall" else 1)
            + _CALL_INSTRUCTIONS,
            mean_cycles=mean,
            float_cycles=_FLOAT_INSTRUCTIONS * plan.gives_value,
            unit="instructions",
            kernels=tuple(layer.title for layer in layers),
        )

    def _layers(self, plan: Plan) -> list[_Layer]:
        pairs = zip(plan.stages, probes(plan), strict=True)
        return choose(plan, [list(candidates(plan, *pair)) for pair in pairs], self.chips)


def candidates(plan: Plan, stage: Stage, probe: Trace) -> Iterator[_Layer]:
    zeros, dead = _zeros(stage, probe), int((stage.bounds.input_tops == 0).sum())
    neurons, layer = stage.layer.neurons, stage.layer

    def priced(layout: Layout, written: float, run: float, saves: int = 0) -> _Layer:
        lanes = _lanes(layout)
        tables = _tables(plan, stage, lanes)
        looked_up = sum(not table.is_constant for table in tables.values())
        finish = 1 + 2 * (lanes > 1) + 2 * looked_up + 5 * (layer.top is not None)
        written += _LAYER_INSTRUCTIONS + 2 * looked_up + finish * (lanes + neurons % lanes) + 4
        run += _LAYER_INSTRUCTIONS + (finish + 5 / lanes) * neurons
        data = 4 * layout.table_words + sum(table.size for table in tables.values())
        return _Layer(
            flash=data + round(written * _INSTRUCTION_BYTES),
            worst=round(run) - saves * dead,
            shortfalls=saves * zeros,
            stage=stage,
            layout=layout,
            zero_saves=saves,
        )

    for packing in packings(stage, most_sums=_MOST_SUMS):
        extract = 0 if packing.one_product else 1 + (packing.lanes > 1)
        for blocks in blockings(stage, packing, _MOST_SUMS):
            packed = PackedLayer(stage, packing, blocks)
            written, run = (8, 4 * layer.inputs) if packed.correction else (0, 0)
            skipped = 0
            for sums, count in packed.runs:
                words = packed.words_per_step(sums)
                body = words + 2 * sums + extract * (sums - words)
                around = 2 * sums + 2 * (sums - words) + sums * bool(packed.correction) + 6
                written += body + 5 + around
                run += count * (layer.inputs * (body + 4) + around)
                skipped += count * body
            yield priced(packed, written, run)
            yield priced(packed, written, run + layer.inputs * len(blocks), skipped)
    for dense in dense_rows(stage):
        words, rest = divmod(layer.inputs, dense.entries)
        run = neurons * (5 * layer.inputs + 3 * words + 4)
        yield priced(dense, 5 * (dense.entries + rest) + 8, run)
    for sparse in sparse_rows(stage):
        word = 8 * sparse.entries + 3
        yield priced(sparse, word + 5, word * sparse.words.sum() + 5 * neurons)
    if layer.nonzero_weights <= _MOST_IMMEDIATES:
        sizes = np.abs(layer.weights[layer.weights != 0])
        straight = 2 * len(sizes) + (sizes > 1).sum() + np.count_nonzero(sizes & (sizes - 1))
        straight += 3 * neurons
        yield priced(Expressions(layer), 1.1 * straight, straight)


def _zeros(stage: Stage, trace: Trace) -> Ints:
    """In each row, among the inputs that can be anything else."""
    return ((trace.inputs == 0) & (stage.bounds.input_tops > 0)).sum(axis=1)


def _lanes(layout: Layout) -> int:
    return layout.packing.lanes if isinstance(layout, PackedLayer) else 1


def _tables(plan: Plan, stage: Stage, lanes: int) -> dict[str, Table]:
    values = {"lift": lifts(stage, lanes), "shift": stage.layer.shift, "curve": stage.layer.table}
    return {
        key: Table(plan.name, f"{key}{stage.number}", np.asarray(array))
        for key, array in values.items()
        if array is not None
    }


TARGETS = [Portable()]
