"""The float network that training and import produce, and that `hwnn.quantize` lowers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.errors import InputError, one_of
from hwnn.model import ACTIVATIONS

Floats = NDArray[Any]


def activate(activation: str, sums: Floats) -> Floats:
    """`step` gives 0 or 1 and `sign` -1 or +1. Both fire only above zero."""
    match activation:
        case "relu":
            return np.maximum(sums, 0)
        case "step":
            return (sums > 0).astype(sums.dtype)
        case "sign":
            return (sums > 0).astype(sums.dtype) * 2 - 1
        case "sigmoid":
            return np.tanh(sums * 0.5) * 0.5 + 0.5  # unlike exp, tanh cannot overflow
        case "tanh":
            return np.tanh(sums)
    return sums


@dataclass(frozen=True, eq=False)
class Dense:
    """Neurons that each give `activation(bias + weights @ x)`. A slope is folded into both."""

    weights: Floats
    """Neurons by inputs."""
    bias: Floats
    activation: str = "linear"

    def __post_init__(self) -> None:
        one_of("activation", self.activation, ACTIVATIONS)
        weights, bias = np.array(self.weights, np.float64), np.array(self.bias, np.float64)
        if weights.ndim != 2 or bias.shape != weights.shape[:1]:
            raise InputError(f"weights of shape {weights.shape} cannot have {bias.shape} biases")
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise InputError("the network has a weight that is NaN or infinite; train it again")
        self.__dict__.update(weights=weights, bias=bias)

    def sums(self, rows: Floats) -> Floats:
        return rows @ self.weights.T + self.bias

    def after(self, scale: Any, offset: Any) -> "Dense":
        """The layer that gives for `x` what this one gives for `x * scale + offset`."""
        shifted = self.sums(np.broadcast_to(offset, self.weights.shape[1]))
        return replace(self, weights=self.weights * scale, bias=shifted)

    def scaled(self, scale: Any, offset: Any = 0.0) -> "Dense":
        """The layer whose sums are this one's times `scale`, plus `offset`."""
        weights = self.weights * np.reshape(scale, (-1, 1))
        return replace(self, weights=weights, bias=self.bias * scale + offset)


@dataclass(frozen=True, eq=False)
class Network:
    layers: Sequence[Dense]

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        for number, (layer, given) in enumerate(zip(self.layers, self.shape, strict=False), 1):
            if layer.weights.shape[1] != given:
                raise InputError(
                    f"layer {number} takes {layer.weights.shape[1]} inputs but is given {given}"
                )

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.layers[0].weights.shape[1], *(len(layer.bias) for layer in self.layers))

    @property
    def weight_count(self) -> int:
        return sum(layer.weights.size for layer in self.layers)

    def sums(self, rows: Floats) -> Floats:
        """The last layer's sums, before its activation."""
        for layer in self.layers[:-1]:
            rows = activate(layer.activation, layer.sums(rows))
        return self.layers[-1].sums(rows)

    def __call__(self, rows: Floats) -> Floats:
        return activate(self.layers[-1].activation, self.sums(rows))

    def after(self, scale: Any, offset: Any) -> "Network":
        """The network that gives for `x` what this one gives for `x * scale + offset`."""
        return Network([self.layers[0].after(scale, offset), *self.layers[1:]])

    def scaled(self, scale: Any, offset: Any = 0.0) -> "Network":
        """The network whose last sums are this one's times `scale`, plus `offset`."""
        return Network([*self.layers[:-1], self.layers[-1].scaled(scale, offset)])
