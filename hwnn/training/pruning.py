"""Choosing which weights, neurons and inputs of a network in training are worth their cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwnn.network import Floats
from hwnn.training.descent import Descent

P = dict(group=0.375, log=0.02, eps=0.1, sal=0.8, inp=1.0)


@dataclass(frozen=True)
class Prices:
    """Roughly what a back end charges beyond the weights, counted in weights."""

    neuron: float = 0.0
    input: float = 0.0


class Pruner:
    """Keeps `descent.free` at 0 for each weight that is gone, and the weight itself at 0."""

    def __init__(self, descent: Descent, prices: Prices) -> None:
        self.descent, self.prices = descent, prices
        self.live: Floats = np.maximum(descent.parameters != 0, 1 - descent.is_weight)
        """1 for each bias, and for each weight that is still there."""
        self.free = descent.free = self.live.copy()

    def size(self, live: Floats | None = None) -> float:
        """The count of weights, plus the price of the neurons and inputs that they read."""
        masks = [x[:, :-1] for x in self.descent.split(self.live if live is None else live)]
        read = [int(mask.any(axis=0).sum()) for mask in masks]
        weights = sum(float(mask.sum()) for mask in masks)
        return weights + self.prices.input * read[0] + self.prices.neuron * sum(read[1:])

    def worth(self) -> Floats:
        """How much the loss would rise without each parameter, to a common factor."""
        descent = self.descent
        return descent.parameters**2 * descent.second_moment ** P["sal"]

    def within(self, size: float) -> Floats:
        """`live`, without as many of the least worthy free weights as it takes to reach `size`."""
        live = self.live.copy()
        loose = np.flatnonzero(self.free * self.descent.is_weight)
        order = loose[np.argsort(self.worth()[loose], kind="stable")]
        while (excess := self.size(live)) > size and len(order):
            # Neurons and inputs go with their last weight, so aim short and look again.
            count = max(int((excess - size) * 0.7), 1)
            live[order[:count]] = 0
            order = order[count:]
            _drop_unread(self.descent.split(live))
        return live

    def prune(self, size: float) -> None:
        self.keep(self.within(size))

    def keep(self, live: Floats) -> None:
        self.live *= live
        self.free *= live
        self.descent.parameters *= live

    def shrink(self, strength: float) -> None:
        """Draw small weights, and whole neurons and inputs, toward zero.

        Each weight moves as far as Adam would move it for a penalty of `strength` times the
        gradient's noise, so that the same strength suits every loss.
        """
        descent = self.descent
        roots = np.sqrt(descent.second_moment)
        noise = float(np.linalg.norm(descent.split(roots)[-1][:, -1]))
        sizes = np.abs(descent.parameters)
        pulls = P["log"] / (sizes + P["eps"])
        squares = [x[:, :-1] ** 2 for x in descent.matrices]
        views = [x[:, :-1] for x in descent.split(pulls)]
        magnitudes = [x[:, :-1] for x in descent.split(sizes)]
        for number in range(1, len(squares)):
            norms = np.sqrt(squares[number - 1].sum(axis=1) + squares[number].sum(axis=0)) + 1e-6
            views[number - 1] += magnitudes[number - 1] * (P["group"] / norms)[:, None]
            views[number] += magnitudes[number] * (P["group"] / norms)
        if self.prices.input:
            norms = np.sqrt(squares[0].sum(axis=0)) + 1e-6
            views[0] += magnitudes[0] * (P["inp"] * P["log"] * self.prices.input / norms)
        pulls *= descent.is_weight * (strength * noise) / roots
        np.copysign(np.maximum(sizes - pulls, 0), descent.parameters, out=descent.parameters)


def _drop_unread(masks: Sequence[Floats]) -> None:
    """Drop the weights into a neuron that nothing reads, and out of one that reads nothing."""
    for before, after in zip(masks[-2::-1], masks[:0:-1], strict=True):
        idle = ~(after[:, :-1].any(axis=0) & before[:, :-1].any(axis=1))
        before[idle, :-1] = 0
        after[:, :-1][:, idle] = 0
