"""Following a row through someone else's model, folding every linear step into the next layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.errors import InputError
from hwnn.network import Dense, Floats, Network


class Unsupported(InputError):
    """A step that no chain of dense layers can do. Whoever knows the step's name adds it."""


@dataclass(frozen=True, eq=False)
class Signal:
    """Values that are a linear function of the last finished layer, or of the readings."""

    layers: tuple[Dense, ...]
    width: int
    """How many values that layer gives."""
    weights: Floats
    """Values by `width`. Where there are `picks`, just the weight of the one that each picks."""
    bias: Floats
    picks: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, width: int, layers: tuple[Dense, ...] = ()) -> "Signal":
        return cls(layers, width, np.ones(width), np.zeros(width), np.arange(width))

    def __len__(self) -> int:
        return len(self.bias)

    def scaled(self, scale: Any, offset: Any = 0.0) -> "Signal":
        scale = np.broadcast_to(np.asarray(scale, np.float64), len(self))
        return replace(self, weights=(self.weights.T * scale).T, bias=self.bias * scale + offset)

    def taken(self, indices: Any) -> "Signal":
        picks = None if self.picks is None else self.picks[indices]
        return replace(self, weights=self.weights[indices], bias=self.bias[indices], picks=picks)

    def times(self, matrix: Floats, offset: Any = 0.0) -> "Signal":
        """`matrix @ values + offset`."""
        matrix = np.asarray(matrix, np.float64)
        if matrix.shape[1] != len(self):
            raise Unsupported(f"it takes {matrix.shape[1]:,} values but is given {len(self):,}")
        self._check_size(len(matrix))
        if self.picks is None:
            weights = matrix @ self.weights
        else:
            weights = np.zeros((len(matrix), self.width))
            np.add.at(weights.T, self.picks, (matrix * self.weights).T)
        return Signal(self.layers, self.width, weights, matrix @ self.bias + offset)

    def plus(self, other: "Signal") -> "Signal":
        _check_same_layer([self, other])
        weights = self._matrix() + other._matrix()
        return Signal(self.layers, self.width, weights, self.bias + other.bias)

    def joined(self, *others: "Signal") -> "Signal":
        parts = [self, *others]
        _check_same_layer(parts)
        bias = np.concatenate([part.bias for part in parts])
        picks = [part.picks for part in parts if part.picks is not None]
        if len(picks) < len(parts):
            weights = np.concatenate([part._matrix() for part in parts])
            return Signal(self.layers, self.width, weights, bias)
        weights = np.concatenate([part.weights for part in parts])
        return Signal(self.layers, self.width, weights, bias, np.concatenate(picks))

    def activated(self, activation: str) -> "Signal":
        if activation == "linear":
            return self
        limits.check(len(self.layers) + 1, limits.LAYERS, "layers", "use a smaller network")
        return Signal.of(len(self), (*self.layers, Dense(self._matrix(), self.bias, activation)))

    def leaky(self, slope: Any) -> "Signal":
        """`relu(x) - slope * relu(-x)`, which is exact at the price of twice the neurons."""
        return self._two_relus(self, self.scaled(-1), -np.asarray(slope))

    def clipped(self, low: float, high: float) -> "Signal":
        if low == -np.inf:
            return self if high == np.inf else self.scaled(-1).clipped(-high, np.inf).scaled(-1)
        above = self.scaled(1, -min(low, high))
        if high == np.inf:
            return above.activated("relu").scaled(1, low)
        return self._two_relus(above, self.scaled(1, -high), -1).scaled(1, min(low, high))

    def _two_relus(self, first: "Signal", second: "Signal", weight: Any) -> "Signal":
        both, half = first.joined(second).activated("relu"), np.arange(len(self))
        return both.taken(half).plus(both.taken(half + len(self)).scaled(weight))

    def network(self) -> Network:
        """The network that gives these values."""
        if self._is_last_layer() and (self.weights == 1).all() and not self.bias.any():
            return Network(self.layers)
        return self._ending_in_sums()

    def logits(self) -> Network:
        """A network whose largest sum is at the largest value. A lone sum stands for two values."""
        last = self.layers[-1] if self.layers else None
        if last and last.activation in ("sigmoid", "tanh"):
            if len(self) == 2 and self.width == 1:
                return self.times(np.array([[-1, 1]])).above(0)
            alike = np.ptp(self.weights) == np.ptp(self.bias) == 0 and self.weights.min() > 0
            if self._is_last_layer() and alike:  # The curve rises, so it keeps the order.
                return Network([*self.layers[:-1], replace(last, activation="linear")])
        return self._ending_in_sums()

    def above(self, threshold: float) -> Network:
        """A network whose one sum is positive just where this one value passes `threshold`."""
        last = self.layers[-1] if self.layers else None
        if last and last.activation in ("sigmoid", "tanh") and self.width == 1:
            slope = self._matrix().item()
            level = (threshold - self.bias.item()) / slope if slope else np.inf
            level = 2 * level - 1 if last.activation == "sigmoid" else level
            if abs(level) < 1:
                edge = np.arctanh(level) * (2 if last.activation == "sigmoid" else 1)
                sums = replace(last, activation="linear").scaled(1, -edge).scaled(np.sign(slope))
                return Network([*self.layers[:-1], sums])
        return self.scaled(1, -threshold)._ending_in_sums()

    def _is_last_layer(self) -> bool:
        in_order = self.picks is not None and np.array_equal(self.picks, np.arange(self.width))
        return bool(self.layers) and in_order

    def _ending_in_sums(self) -> Network:
        return Network([*self.layers, Dense(self._matrix(), self.bias)])

    def _matrix(self) -> Floats:
        if self.picks is None:
            return self.weights
        self._check_size(len(self))
        matrix = np.zeros((len(self), self.width))
        matrix[np.arange(len(self)), self.picks] = self.weights
        return matrix

    def _check_size(self, neurons: int) -> None:
        count = neurons * self.width + sum(layer.weights.size for layer in self.layers)
        limits.check(count, limits.WEIGHTS, "weights", "use a smaller network")


def _check_same_layer(signals: Sequence[Signal]) -> None:
    if any(signal.layers != signals[0].layers for signal in signals):
        raise Unsupported(
            "it joins values from different layers, as a skip connection or a branch does"
        )
