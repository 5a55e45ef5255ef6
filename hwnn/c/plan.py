"""A model as every target's kernels see it: only the neurons that matter, with exact ranges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwnn.c.source import c_type
from hwnn.model import Bounds, Ints, Layer, Learner, Model
from hwnn.options import Options

_UNROLLED_CHANNELS = {"size": 8, "speed": 64}


@dataclass(frozen=True, eq=False)
class Stage:
    """One layer, which reads an array of `input_type` and fills one of `output_type`."""

    number: int
    """From 1."""
    layer: Layer
    bounds: Bounds
    input_bytes: int
    is_last: bool

    @property
    def input_type(self) -> str:
        return f"uint{8 * self.input_bytes}_t"

    @property
    def output_type(self) -> str:
        return "int32_t" if self.is_last else c_type(self.bounds.output_tops)

    @property
    def sum_bits(self) -> Ints:
        """For each neuron, the width in which its sum can wrap around and still be told apart."""
        return np.frexp(np.maximum(self.bounds.high - self.bounds.low, 1))[1].astype(np.int64)


@dataclass(frozen=True, eq=False)
class Plan:
    model: Model
    options: Options

    @property
    def name(self) -> str:
        return self.options.name

    @cached_property
    def learner(self) -> Learner | None:
        return Learner(self.model) if self.options.learn else None

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        stages = []
        tops, width = self.model.code_tops, 1 + (self.model.input_bits > 8)
        layers = _without_idle_neurons(self.model, keep_features=self.options.learn)
        for number, layer in enumerate(layers, 1):
            stages.append(Stage(number, layer, layer.bounds(tops), width, number == len(layers)))
            tops = stages[-1].bounds.output_tops
            width = 1 + int(tops.max() > 255)
        return tuple(stages)

    @property
    def needs_scores(self) -> bool:
        """Whether the scores are the result, so that costs are those of `net_run` with them."""
        return self.model.task in ("regress", "associate", "recall")

    @property
    def gives_value(self) -> bool:
        """Whether `net_predict` gives a float in the target's own units."""
        return self.model.task == "regress" and self.model.n_outputs == 1

    @property
    def unrolls_encoding(self) -> bool:
        """Whether each channel is encoded by a line of its own, and not through tables."""
        return len(self.model.inputs) <= _UNROLLED_CHANNELS[self.options.optimize]

    def values(self, codes: Ints) -> list[Ints]:
        """What enters each stage for some rows, and then what leaves the last."""
        values = [np.asarray(codes, np.int64)]
        for stage in self.stages:
            sums = values[-1] @ stage.layer.weights.T.astype(np.float64) + stage.layer.bias
            values.append(stage.layer.activate(sums.astype(np.int64)))
        return values


def blocks(sizes: Sequence[int], room: int) -> Iterator[range]:
    """Runs of neurons whose sums, each of its size, fit in `room` registers together."""
    start = used = 0
    for index, size in enumerate(sizes):
        if used + size > room:
            yield range(start, index)
            start, used = index, 0
        used += size
    yield range(start, len(sizes))


def _without_idle_neurons(model: Model, *, keep_features: bool) -> list[Layer]:
    """Drop hidden neurons that are always zero or never read, and weights that only see zeros."""
    layers: list[Layer] = []
    kept = np.ones(model.n_outputs, bool)
    for index, (layer, bounds) in reversed(
        list(enumerate(zip(model.layers, model.bounds, strict=True)))
    ):
        weights = layer.weights[kept] * (bounds.input_tops > 0)
        read = np.count_nonzero(weights, axis=0) > 0
        if index == 0 or (keep_features and not layers):
            read[:] = True
        read[0] |= not read.any()
        bias, shift = layer.bias[kept], layer.shift[kept]
        layers.append(
            Layer(weights[:, read], bias, shift, layer.top, layer.table, layer.activation)
        )
        kept = read
    return layers[::-1]
