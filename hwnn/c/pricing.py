"""How a 32-bit target picks one kernel for each layer, from their bytes and instructions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from hwnn.board import Microcontroller
from hwnn.c.plan import Plan
from hwnn.model import Ints

PRICES = {"speed": 0.04, "size": 0.75}
"""The plain instructions that a byte of flash must save. It rises until the network fits."""
_RISES = (*(1.5**step for step in range(16)), 1e9)
_MOST_GROWTH = 4 / 3
"""Under --optimize size, the most flash to take, beside the least that would do."""
_USUAL_FLASH = 128 * 1024
"""What kernels are chosen for, unless a board of the target's own is named."""
_SKETCH_FLASH = 16 * 1024
_MOST_SLACK = 0.08
"""Of the stated worst case, the share that slow rows may fall short by."""
_PROBES = 8


@dataclass(frozen=True, eq=False)
class Trace:
    """One layer's values on some rows."""

    inputs: Ints
    sums: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """One way to compute a layer."""

    flash: int
    worst: int
    shortfalls: Ints
    """For each of the `probes`, how many instructions fewer than `worst` it takes."""


Chosen = TypeVar("Chosen", bound=Candidate)


def traces(plan: Plan, codes: Ints) -> Iterator[Trace]:
    for stage in plan.stages:
        products = codes @ stage.layer.weights.T.astype(np.float64)
        trace = Trace(codes, products.astype(np.int64) + stage.layer.bias)
        yield trace
        codes = stage.layer.activate(trace.sums)


def passes(plan: Plan, codes: Ints) -> Iterator[tuple[list[Trace], Ints]]:
    """Each pass through the layers, with a 1 for every row that makes it. Recall takes several."""
    running = np.ones(len(codes), np.int64)
    if plan.model.task != "recall":
        yield list(traces(plan, codes)), running
        return
    for _ in range(plan.model.max_steps):
        layers = list(traces(plan, codes))
        yield layers, running
        codes, before = plan.stages[0].layer.activate(layers[0].sums), codes
        running = running * (codes != before).any(axis=1)


def probes(plan: Plan) -> Iterator[Trace]:
    """Of slow rows, which have no zeros, and then of as many that stand for usual ones."""
    model = plan.model
    tops, shape = model.code_tops, (2 * _PROBES, model.n_inputs)
    noise = np.random.RandomState(0)  # whose numbers never change between NumPy's versions
    codes = np.ceil(noise.uniform(0.001, 1, shape) * tops).astype(np.int64)
    codes[0] = tops
    # Readings that start at zero, as pixels and counts do, often rest there, and in a long row
    # their neighbours do too.
    rests = np.array([0.4 * (channel.lo == 0) for channel in model.row_inputs])
    runs = np.arange(model.n_inputs) // (1 + model.n_inputs // 64)
    codes[_PROBES:] *= noise.uniform(size=shape)[_PROBES:, runs] >= rests
    if model.task == "recall":  # which spends most of its steps on its own output
        codes = model.layers[0].activate(next(traces(plan, codes)).sums)
    return traces(plan, codes)


def choose(
    plan: Plan, layers: Sequence[Sequence[Chosen]], chips: Sequence[str], pace: float = 1
) -> list[Chosen]:
    """One of each layer's candidates. Together they fit the flash, if any choice does.

    `pace` is the work that one of the core's instructions does, beside a plain one.
    """
    compact = int(_MOST_GROWTH * sum(min(each.flash for each in among) for among in layers))
    board, flash = plan.options.board, max(_USUAL_FLASH, compact)
    if isinstance(board, Microcontroller) and board.chip in chips:
        flash = board.flash - board.runtime_flash - min(_SKETCH_FLASH, board.flash // 8)
    if plan.options.optimize == "size":
        flash = min(flash, compact)
    figures = []
    for among in layers:
        shortfalls = np.array([candidate.shortfalls for candidate in among])
        usual = [candidate.worst for candidate in among] - shortfalls[:, _PROBES:].mean(axis=1)
        slack = np.maximum(shortfalls[:, 0], shortfalls[:, :_PROBES].mean(axis=1))
        figures.append(np.array([usual, [candidate.flash for candidate in among], slack]))
    for rise in _RISES:
        price = PRICES[plan.options.optimize] * rise / pace
        # A shortcut that every row takes somewhere, such as past a hidden layer's zeros, leaves a
        # worst case that no row comes near. Such are given up until the stated one is realistic.
        for strictness in (0, 0.25, 0.5, 1, 2, 4):
            picks = [int(np.argmin([1, price, strictness] @ columns)) for columns in figures]
            chosen = [among[pick] for among, pick in zip(layers, picks, strict=True)]
            slack = sum(columns[2, pick] for columns, pick in zip(figures, picks, strict=True))
            if slack <= _MOST_SLACK * sum(candidate.worst for candidate in chosen):
                break
        if sum(candidate.flash for candidate in chosen) <= flash:
            break
    return chosen
