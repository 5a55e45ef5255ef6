"""Rows that provoke wrong answers: extreme, borderline and random ones."""

import numpy as np
from numpy.typing import NDArray

from hwnn.model import Ints, Model


def probe_readings(model: Model, count: int, seed: int = 0) -> Ints:
    """Integer readings. The kinds alternate, so that even the first few rows hold every kind."""
    rng = np.random.default_rng(seed)
    lo, hi, shift = np.array([(i.lo, i.hi, i.shift) for i in model.row_inputs]).T
    limit = 2 ** (model.reading_bits - 1)
    weights = model.layers[0].weights
    first = model.bounds[0]
    widest = np.argsort(-np.maximum(first.high, -first.low), kind="stable")
    edges = np.array(np.broadcast_arrays(lo - 1, lo, lo + 2**shift - 1, lo + 2**shift, hi, hi + 1))
    rows = [np.full_like(lo, limit - 1), np.full_like(lo, -limit)]
    for turn in range(count // 6 + 1):
        neuron = weights[widest[turn % len(widest)]]
        inside = rng.integers(lo, hi + 1)
        rows += [
            inside,
            np.where(neuron > 0, hi, lo),
            np.where(neuron < 0, hi, lo),
            edges[rng.integers(len(edges), size=len(lo)), np.arange(len(lo))],
            np.where(rng.random(len(lo)) < 0.3, rng.integers(-limit, limit, len(lo)), inside),
            np.where(rng.random(len(lo)) < rng.random(), lo, rng.integers(lo, hi + 1)),
        ]
    return np.clip(rows, -limit, limit - 1)[:count]


def probe_floats(model: Model, count: int, seed: int = 0) -> NDArray[np.float32]:
    """Values in the user's units, with fractions, infinities, NaN and subnormals among them."""
    rng = np.random.default_rng(seed)
    readings = probe_readings(model, count, seed)
    fractions = rng.choice([0, 0, 0.5, -0.5, 0.999, -0.999], readings.shape)
    odd = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-42, -0.0, 2**31], readings.shape)
    values = (readings + fractions) * [2.0**-i.exponent for i in model.row_inputs]
    values = np.where(rng.random(readings.shape) < 0.1, odd, values)
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
