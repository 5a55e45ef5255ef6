"""The layers as float matrix products: exact, and far faster than NumPy's integer ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.model.encoding import FLOAT32_EXACT
from hwnn.model.layer import Bounds, Layer


class Evaluator:
    def __init__(self, layers: Sequence[Layer], bounds: Sequence[Bounds]) -> None:
        self._steps = []
        for layer, bound in zip(layers, bounds, strict=True):
            # Every partial sum, in any order, lies within this reach. Powers of two scale exactly.
            reach = (bound.high - bound.low + np.abs(layer.bias)).max()
            dtype = np.float32 if reach <= FLOAT32_EXACT else np.float64
            step = 2.0**-layer.shift
            weights = (layer.weights.T * step).astype(dtype, order="C")
            self._steps.append((layer, weights, (layer.bias * step).astype(dtype)))

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        for layer, weights, bias in self._steps:
            values = values.astype(weights.dtype, copy=False) @ weights
            values += bias
            if layer.top is not None:
                np.floor(np.clip(values, 0, layer.top, out=values), out=values)
            if layer.table is not None:
                values = layer.table[values.astype(np.intp)]
        return values
