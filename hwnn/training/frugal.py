"""Training to a cost: prune until the network fits, then freeze its weights at cheap values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwnn.model import Layer, Model
from hwnn.network import Floats, Network
from hwnn.quantize import Grid, Widths
from hwnn.quantize.grids import largest_weight
from hwnn.training.backprop import descend
from hwnn.training.descent import Descent
from hwnn.training.problem import Batches, Problem
from hwnn.training.pruning import P, Prices, Pruner
from hwnn.training.sizing import Lowered
from hwnn.training.splits import Rows

P.update(
    rate=0.02,
    decay=0.05,
    batch=256,
    grid=0.3,
    pruned=0.6,
    frozen=0.9,
    hold=0.5,
    fz=0.25,
    clip=1.0,
    fbits=6,
    start=0.1,
    fpow=1.0,
    fmode=0,
)

Load = Callable[[Model], float]
"""The share of its budget that a model takes, so 1 or less if it fits."""


@dataclass(frozen=True, kw_only=True)
class Design:
    hidden: tuple[int, ...]
    input_bits: int
    activation_bits: int
    bits: int
    powers_of_two: bool
    noise: float
    steps: int


class Run:
    def __init__(
        self,
        problem: Problem,
        among: Rows,
        design: Design,
        first: Network,
        load: Load,
        size: float,
        prices: Prices,
        rng: np.random.Generator,
        batches=None,
    ) -> None:
        self.problem, self.design, self.load, self.size, self.prices = (
            problem,
            design,
            load,
            size,
            prices,
        )
        self.lowering = problem.sizing.lowering(design.input_bits)
        rows = problem.coded_rows(self.lowering)
        self.batches = (
            batches(self.lowering)
            if batches
            else Batches(problem, rng, size=P["batch"], among=among, rows=rows, noise=design.noise)
        )
        self.descent = Descent(first, problem.loss, decay=P["decay"])
        self.pruner = Pruner(self.descent, prices)
        self.rate = P["rate"] * min(1, (64 / problem.data.X.shape[1]) ** 0.5)

    def train(self) -> Lowered:
        d = self.design
        ticks = 200
        full = self.pruner.size()
        for tick in range(ticks):
            done = tick / ticks
            rate = self.rate * min(1, (1 - done) / (1 - P["hold"]))
            count = d.steps // ticks
            for _ in range(max(count // 10, 1)):
                n = min(count, 10)
                descend(self.descent, self.batches, [rate] * n)
                if done < P["pruned"]:
                    self.pruner.shrink(n * rate * P["batch"] ** 0.5 / self.size)
                    self.descent.parameters *= self.pruner.live
            done = (tick + 1) / ticks
            if tick + 1 == round(P["grid"] * ticks):
                self.set_grids()
            if tick + 1 in (round(P["pruned"] * ticks * x) for x in (0.55, 0.8, 0.95)):
                self.size = self.capacity()
            if P["start"] < done <= P["pruned"] + 1e-9:
                left = max(1 - (done - P["start"]) / (P["pruned"] - P["start"]), 0)
                self.pruner.prune(self.size + max(full - self.size, 0) * left**3)
            elif P["pruned"] < done <= P["frozen"] + 1e-9:
                self.freeze(((done - P["pruned"]) / (P["frozen"] - P["pruned"])) ** P["fpow"])
        return self.lower(self.pruner.live)

    def set_grids(self) -> None:
        d, problem = self.design, self.problem
        _, grids = self.lowering.lower(
            problem.raw(self.descent.network()), Widths(d.bits, d.activation_bits)
        )
        self.grids = self.descent.grids = grids
        self.steps = np.ones_like(self.descent.parameters)
        for matrix, step in zip(
            self.descent.split(self.steps), problem.weight_steps(grids), strict=True
        ):
            matrix[:, :-1] = step
        top = largest_weight(d.bits)
        if d.powers_of_two:
            self.levels = np.array([0, *2 ** np.arange(d.bits + 1)])
            self.grids = [replace(g, bits=d.bits + 2) for g in grids]
        else:
            self.levels = np.arange(top + 1)

    def nearest(self) -> Floats:
        w = self.descent.parameters
        edges = (self.levels[1:] + self.levels[:-1]) / 2
        near = self.levels[np.searchsorted(edges, np.abs(w) / self.steps)] * self.steps * np.sign(w)
        return np.where(self.descent.is_weight, near, w)

    def lower(self, live: Floats) -> Lowered:
        network = self.descent.network(self.nearest() * live)
        return Lowered(*self.lowering.lower(self.problem.raw(network), self.grids), self.lowering)

    def capacity(self) -> float:
        size = self.size
        for _ in range(2):
            live = self.pruner.within(size)
            size = min(size, self.pruner.size(live)) / self.load(self.lower(live).model)
        return size

    def freeze(self, share: float) -> None:
        p, descent = self.pruner, self.descent
        loose = np.flatnonzero(p.free * descent.is_weight)
        count = len(loose) - int((p.live * descent.is_weight).sum() * (1 - share))
        near = self.nearest()
        if P["fmode"] == 0:
            key = -(np.abs(descent.parameters) * descent.second_moment ** P["fz"])
        elif P["fmode"] == 1:
            key = np.abs(near - descent.parameters) * descent.second_moment ** P["fz"]
        else:
            w = np.abs(descent.parameters)
            key = -(w * descent.second_moment ** P["fz"]) * (
                1 - P["fmode"] / 3 * 3 * np.abs(near - descent.parameters) / (w + 1e-9)
            )
        chosen = loose[np.argsort(key[loose])[: max(count, 0)]]
        descent.parameters[chosen] = near[chosen]
        p.free[chosen] = 0
