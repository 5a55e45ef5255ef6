"""Choosing which weights, neurons and inputs of a network in training are worth their cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwnn.network import Dense, Floats, Network
from hwnn.training.descent import Descent

K = dict(
    group=0.15, log=0.015, sal=1.0, inp=1.0, flat=0, rate=0.03, batch=256, noise=0.1, decay=0.05
)


@dataclass(frozen=True, kw_only=True)
class Prices:
    """Roughly what a back end charges. A network's size is counted in these units."""

    first: float
    """For a weight of the first layer."""
    later: float
    neuron: float = 0.0
    input: float = 0.0


class Pruner:
    """Keeps each weight that is gone at 0, and out of `descent.free`."""

    def __init__(self, descent: Descent, prices: Prices) -> None:
        self.descent, self.prices = descent, prices
        self.live: Floats = np.maximum(descent.parameters != 0, 1 - descent.is_weight)
        """1 for each bias, and for each weight that is still there."""
        self.free = descent.free = self.live.copy()
        self._price = descent.is_weight * np.float32(prices.later)
        descent.split(self._price)[0][:, :-1] = prices.first

    def size(self, live: Floats | None = None) -> float:
        """The price of the weights, and of the neurons and inputs that they read."""
        live = self.live if live is None else live
        inputs, *neurons = (int(x[:, :-1].any(axis=0).sum()) for x in self.descent.split(live))
        weights = float(live @ self._price)
        return weights + self.prices.input * inputs + self.prices.neuron * sum(neurons)

    def worth(self, places: Floats) -> Floats:
        """How much the loss would rise without each of these weights, for its price."""
        descent = self.descent
        rise = descent.parameters[places] ** 2 * descent.second_moment[places] ** K["sal"]
        return rise / self._price[places]

    def within(self, size: float) -> Floats:
        """`live`, without as many of the least worthy weights as it takes to reach `size`."""
        live = self.live.copy()
        if self.size() <= size:
            return live
        loose = np.flatnonzero(live * self.descent.is_weight > 0)
        order = loose[np.argsort(self.worth(loose))]
        while (excess := self.size(live) - size) > 0 and len(order):
            # Neurons and inputs go with their last weight, so aim short and look again.
            count = max(int(excess * 0.6 / max(self.prices.first, self.prices.later)), 1)
            live[order[:count]] = 0
            order = order[count:]
            _drop_idle(self.descent.split(live))
        return live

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
        pulls = K["log"] * self._price / (sizes + 0.1)
        views = [x[:, :-1] for x in descent.split(pulls)]
        weights = [x[:, :-1] for x in descent.split(sizes)]
        group = K["group"] * self.prices.first
        squares = [x * x for x in weights]
        for number in range(1, len(weights)):
            norms = np.sqrt(squares[number - 1].sum(axis=1) + squares[number].sum(axis=0)) + 1e-6
            views[number - 1] += weights[number - 1] * (group / norms)[:, None]
            views[number] += weights[number] * (group / norms)
        if self.prices.input:
            norms = np.sqrt(squares[0].sum(axis=0)) + 1e-6
            views[0] += weights[0] * (K["inp"] * K["log"] * self.prices.input / norms)
        if K.get("flat"):
            pulls *= strength * K["flat"]
        else:
            pulls *= (strength * noise) / roots
        np.copysign(np.maximum(sizes - pulls, 0), descent.parameters, out=descent.parameters)


def in_use(matrices: Sequence[Floats]) -> list[Floats]:
    """Which inputs, and which neurons of each hidden layer, are read. Never none."""
    read = [matrix[:, :-1].any(axis=0) for matrix in matrices]
    for used in read:
        used[0] |= not used.any()
    return read


def only(network: Network, used: Sequence[Floats]) -> Network:
    """The network with only these inputs and hidden neurons."""
    neurons = [*used[1:], slice(None)]
    return Network(
        [
            Dense(layer.weights[kept][:, read], layer.bias[kept], layer.activation)
            for layer, read, kept in zip(network.layers, used, neurons, strict=True)
        ]
    )


def _drop_idle(masks: Sequence[Floats]) -> None:
    """Drop the weights into a neuron that nothing reads, and out of one that reads nothing."""
    for before, after in zip(masks[-2::-1], masks[:0:-1], strict=True):
        idle = ~(after[:, :-1].any(axis=0) & before[:, :-1].any(axis=1))
        before[idle, :-1] = 0
        after[:, :-1][:, idle] = 0
