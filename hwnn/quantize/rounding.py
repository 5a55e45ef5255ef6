"""Rounding weights so that their errors cancel on rows like those that were seen."""

from functools import cached_property

import numpy as np

from hwnn.network import Floats
from hwnn.quantize.grids import round_weights

_MOST_COMPENSATED_INPUTS = 1024
_DAMPING = 0.02


class Rounder:
    """Rounds one input's weights at a time, and moves each error onto the inputs still to come,
    in so far as they are correlated with it.
    """

    def __init__(self, codes: Floats) -> None:
        self.mean = codes.mean(axis=0)
        self._centred = codes - self.mean
        self.variances = np.einsum("ij,ij->j", self._centred, self._centred) / len(codes)

    def __call__(self, weights: Floats, bits: int) -> Floats:
        rows, inputs = self._centred.shape
        nearest = round_weights(weights, bits)
        exact = np.abs(nearest - weights).max() < 1e-3
        if exact or bits > 12 or inputs > min(rows // 2, _MOST_COMPENSATED_INPUTS):
            return nearest
        order, carries = self._carries
        pending, errors = weights.T[order], np.zeros((inputs, len(weights)))
        for place, index in enumerate(order):
            wanted = pending[place] - carries[place, :place] @ errors[:place]
            nearest[:, index] = round_weights(wanted, bits) * (pending[place] != 0)
            errors[place] = wanted - nearest[:, index]
        return nearest

    @cached_property
    def _carries(self) -> tuple[Floats, Floats]:
        """The order of rounding, coarsest effect first, and what each input takes of each error."""
        order = np.argsort(-self.variances, kind="stable")
        covariance = (self._centred.T @ self._centred / len(self._centred))[np.ix_(order, order)]
        covariance[np.diag_indices(len(order))] += _DAMPING * self.variances[order] + 0.01
        factor = np.linalg.cholesky(np.linalg.inv(covariance))
        return order, factor / factor.diagonal()
