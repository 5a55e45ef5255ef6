"""Choosing which weights, neurons and inputs of a network in training are worth their cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwnn.network import Dense, Floats, Network
from hwnn.training.descent import Descent

# How hard a small weight, and a whole neuron or input, is drawn toward zero for each unit of price.
_WEIGHT_PULL, _GROUP_PULL = 0.03, 0.03
_SMALL_WEIGHT = 0.1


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
        rise = descent.parameters[places] ** 2 * descent.second_moment[places]
        return rise / self._shared_prices()[places]

    def _shared_prices(self) -> Floats:
        """Each weight's price, with its share of the neurons and the input that it keeps alive."""
        prices = self._price.copy()
        views, masks = ([x[:, :-1] for x in self.descent.split(y)] for y in (prices, self.live))
        views[0] += self.prices.input / masks[0].sum(axis=0).clip(1)
        for number in range(1, len(masks)):
            counts = masks[number - 1].sum(axis=1) + masks[number].sum(axis=0)
            share = self.prices.neuron / counts.clip(1)
            views[number - 1] += share[:, None]
            views[number] += share
        return prices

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
        pulls = _WEIGHT_PULL * self._price / (sizes + _SMALL_WEIGHT)
        views, weights = ([x[:, :-1] for x in descent.split(y)] for y in (pulls, sizes))
        for number, matrix in enumerate(weights):
            squares = np.einsum("ij,ij->j", matrix, matrix) + 1e-12
            if number:
                before = weights[number - 1]
                squares += np.einsum("ij,ij->i", before, before)
                pull = _GROUP_PULL * self.prices.neuron / np.sqrt(squares)
                views[number - 1] += before * pull[:, None]
                views[number] += matrix * pull
            elif self.prices.input:
                views[0] += matrix * (_GROUP_PULL * self.prices.input / np.sqrt(squares))
        pulls *= (strength * noise) / roots
        np.copysign(np.maximum(sizes - pulls, 0), descent.parameters, out=descent.parameters)


def in_use(matrices: Sequence[Floats]) -> list[Floats]:
    """Which inputs, and which neurons of each hidden layer, are read. Never none."""
    read = [np.asarray(matrix[:, :-1].any(axis=0)) for matrix in matrices]
    for used in read:
        used[0] |= not used.any()
    return read


def only(network: Network, used: Sequence[Floats]) -> Network:
    """The network with only these inputs and hidden neurons."""
    neurons = [*used[1:], np.ones(network.shape[-1], bool)]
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
