"""One layer of integer neurons, and the exact ranges of its values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.errors import InputError, one_of, whole_number

Ints = NDArray[np.int64]

ACTIVATIONS = ("relu", "step", "sign", "linear", "sigmoid", "tanh")
INT32_MAX = 2**31 - 1
INT32_MIN = -(2**31)


def signed_bits(low: int, high: int) -> int:
    """The two's complement width that holds every integer from `low` to `high`."""
    return max(max(int(high), 0).bit_length(), max(~int(low), 0).bit_length()) + 1


@dataclass(frozen=True, eq=False)
class Bounds:
    """What a layer's values can be. Inputs and activations are never below zero."""

    input_tops: Ints
    """The largest value of each input."""
    low: Ints
    """For each neuron, the least that its bias plus any of its products can be."""
    high: Ints
    output_tops: Ints
    """The largest output of each neuron."""


@dataclass(frozen=True, eq=False, init=False)
class Layer:
    """Neurons that each give `table[min(max(bias + weights @ x, 0) >> shift, top)]`.

    Without a `top`, the layer gives its sums as they are; only the last layer may.
    `activation` names the curve that the integers stand for, and never changes the arithmetic.
    """

    weights: Ints
    bias: Ints
    shift: Ints
    top: int | None
    table: Ints | None
    activation: str

    def __init__(
        self,
        weights: Any,
        bias: Any,
        shift: Any = 0,
        top: int | None = None,
        table: Any = None,
        activation: str | None = None,
    ) -> None:
        weights = _frozen("weights", weights, 2, -(2**15), 2**15 - 1)
        bias = _frozen("bias", bias, 1, INT32_MIN, INT32_MAX)
        shift = _frozen("shift", [shift] * len(bias) if np.isscalar(shift) else shift, 1, 0, 31)
        if not len(weights) == len(bias) == len(shift):
            raise InputError(
                f"{len(weights)} neurons need as many biases and shifts, "
                f"not {len(bias)} and {len(shift)}"
            )
        if top is None:
            if shift.any() or table is not None:
                raise InputError("a layer with a shift or a table needs a top")
        else:
            top = whole_number("top", top, 1, 2**16 - 1)
            if top & (top + 1):
                raise InputError(f"top must be one less than a power of two, not {top}")
            if table is not None:
                table = _frozen("table", table, 1, 0, 2**16 - 1)
                if len(table) != top + 1 or len(table) > 256:
                    raise InputError(
                        f"a table needs top + 1 entries and at most 256, not {len(table)}"
                    )
                if (np.diff(table) < 0).any():
                    raise InputError("a table's entries must never fall")
        if activation is None:
            usual = {None: "linear", 1: "step"}.get(top, "relu")
            activation = usual if table is None else "sigmoid"
        one_of("activation", activation, ACTIVATIONS)
        self.__dict__.update(
            weights=weights, bias=bias, shift=shift, top=top, table=table, activation=activation
        )

    @property
    def neurons(self) -> int:
        return self.weights.shape[0]

    @property
    def inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def weight_bits(self) -> int:
        return signed_bits(self.weights.min(), self.weights.max())

    @property
    def nonzero_weights(self) -> int:
        return int(np.count_nonzero(self.weights))

    def activate(self, sums: Ints) -> Ints:
        if self.top is None:
            return sums
        levels = np.clip(sums >> self.shift, 0, self.top)
        return levels if self.table is None else self.table[levels]

    def bounds(self, input_tops: Ints) -> Bounds:
        low: Ints = self.bias + self.weights.clip(max=0) @ input_tops
        high: Ints = self.bias + self.weights.clip(min=0) @ input_tops
        return Bounds(input_tops, low, high, self.activate(high))


def _frozen(what: str, values: Any, dimensions: int, least: int, most: int) -> Ints:
    shape = "a list" if dimensions == 1 else "equally long rows"
    problem = f"{what} must be {shape} of whole numbers from {least:,} to {most:,}"
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(problem) from None
    if array.ndim != dimensions or not array.size or array.dtype.kind not in "iu":
        raise InputError(problem)
    if array.min() < least or array.max() > most:
        raise InputError(f"{problem}, not {array.min() if array.min() < least else array.max():,}")
    array = array.astype(np.int64, order="C")
    array.flags.writeable = False
    return array
