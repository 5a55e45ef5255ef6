"""Which kernel computes each layer, decided by counting the candidates' bytes and instructions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.c.arm.code import Place, Trace
from hwnn.c.arm.columns import column_kernels
from hwnn.c.arm.finishing import Finishing
from hwnn.c.arm.immediates import immediate_kernel, least_instructions
from hwnn.c.arm.rows import row_kernels
from hwnn.c.arm.thumb import Thumb
from hwnn.c.plan import Plan
from hwnn.model import Ints

_PRICES = {"speed": (0.03, 0.2, 0.75, 4, 1e9), "size": (0.75, 4, 1e9)}
"""The instructions that a byte of flash must save. A later one applies if the flash overflows."""
_UNROLLS = {"speed": (1, 4, 8), "size": (1, 2, 4)}
_MOST_IMMEDIATES = 16_000
_MOST_UNROLLED_NEURONS = 256
_MOST_SLACK = 0.08
"""Of the stated worst case, the share that even slow rows may fall short by."""
_PROBES = 8


@dataclass(frozen=True, eq=False)
class Choice:
    """A layer's kernel and finishing."""

    kernel: Thumb
    finishing: Thumb
    sum_words: int
    """The stack that lies between them."""
    flash: int
    worst: int
    usual: float
    slack: NDArray[Any]
    """By how much each slow row falls short of `worst`."""


def choose(plan: Plan, layers: Sequence[tuple[Place, Finishing]], flash: int) -> list[Choice]:
    """For layers that each read a place. Together they take at most `flash`, if any choice does."""
    prices = _PRICES[plan.options.optimize]
    options = [
        _options(source, finishing, trace, _UNROLLS[plan.options.optimize], prices[0])
        for (source, finishing), trace in zip(layers, traces(plan, _probes(plan)), strict=True)
    ]
    for price in prices:
        # A shortcut that every row takes somewhere, such as past a hidden layer's zeros, leaves a
        # worst case that no row comes near. Such are given up until the stated one is realistic.
        for strictness in (0, 0.5, 1, 2, 4):
            chosen = [
                min(among, key=lambda c: c.usual + price * c.flash + strictness * c.slack[0])
                for among in options
            ]
            slack = np.sum([choice.slack for choice in chosen], axis=0)
            if max(slack[0], slack.mean()) <= _MOST_SLACK * sum(c.worst for c in chosen):
                break
        if sum(choice.flash for choice in chosen) <= flash:
            break
    return chosen


def traces(plan: Plan, codes: Ints) -> Iterator[Trace]:
    for stage in plan.stages:
        sums = (codes @ stage.layer.weights.T.astype(np.float64)).astype(np.int64)
        trace = Trace(codes, sums + stage.layer.bias)
        yield trace
        codes = stage.layer.activate(trace.sums)


def _probes(plan: Plan) -> Ints:
    """Slow rows, which have no zeros, and then as many that stand for the usual ones."""
    model = plan.model
    tops, shape = model.code_tops, (2 * _PROBES, model.n_inputs)
    noise = np.random.RandomState(0)  # whose numbers never change between NumPy's versions
    codes = np.ceil(noise.uniform(0.001, 1, shape) * tops).astype(np.int64)
    codes[0] = tops
    # Readings that start at zero, as pixels and counts do, often rest there.
    rests = np.array([0.4 * (channel.lo == 0) for channel in model.row_inputs])
    codes[_PROBES:] *= noise.uniform(size=shape)[_PROBES:] >= rests
    # Recall spends most of its steps on its own output.
    return model.layers[0].activate(next(traces(plan, codes)).sums) if model.max_steps else codes


def _options(
    source: Place, finishing: Finishing, trace: Trace, unrolls: Sequence[int], price: float
) -> list[Choice]:
    core, stage, sums = finishing.core, finishing.stage, finishing.sums
    neurons = stage.layer.neurons

    @cache
    def finishings(lanes: int) -> list[tuple[Thumb, NDArray[Any]]]:
        ways = (False, True) if neurons <= _MOST_UNROLLED_NEURONS else (False,)
        codes = [finishing.code(lanes, unrolled=way, steady=False) for way in ways]
        if codes[0].shortcuts:
            codes += [finishing.code(lanes, unrolled=way, steady=True) for way in ways]
        return [(code, code.savings(trace)) for code in codes]

    def choices(kernel: Thumb, lanes: int, sum_words: int) -> Iterator[Choice]:
        kernel_saves = kernel.savings(trace)
        for last, last_saves in finishings(lanes):
            longest, saves = kernel.longest + last.longest, kernel_saves + last_saves
            certain = kernel.certain_saving + last.certain_saving
            usual = longest - int(saves[_PROBES:].sum()) / _PROBES
            flash, slack = kernel.flash + last.flash, saves[:_PROBES] - certain
            yield Choice(kernel, last, sum_words, flash, longest - certain, usual, slack)

    kernels = [
        *column_kernels(core, stage, source, sums, unrolls),
        *((code, 1, neurons) for code in row_kernels(core, stage, source, sums)),
    ]
    found = [choice for kernel in kernels for choice in choices(*kernel)]
    to_beat = min(kernel.longest + price * kernel.flash for kernel, _, _ in kernels)
    least = least_instructions(core, stage)
    if least <= _MOST_IMMEDIATES and least * (1 + 2 * price) < to_beat:
        found += choices(immediate_kernel(core, stage, source, sums), 1, neurons)
    return found
