"""Auto-association: a square layer of step neurons whose stable states are the given patterns."""

from dataclasses import replace

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.model import Input, Ints, Layer, Model, Output
from hwnn.network import Floats
from hwnn.quantize.grids import largest_weight, round_weights
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

MAX_STEPS = 16
_SELF_WEIGHTS = (0.0, 0.15, 0.4)
"""The shares of each neuron's weight on itself to try. A little damps two-step oscillations."""


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    bits = data.X.shape[1]
    limits.check(bits**2, limits.WEIGHTS, "weights", "use patterns of at most 2,000 bits")
    low, high = _levels(data)
    patterns = np.unique(data.X == high, axis=0).astype(np.int64)
    signs = 2.0 * patterns - 1
    # Hebb's rule lets similar patterns disturb each other. Projecting onto their span does not.
    weights = signs.T @ signs if settings.rule == "hebb" else np.linalg.pinv(signs, 1e-9) @ signs
    shift = (high - low).bit_length() - 1
    models = [
        Model(
            task="recall",
            inputs=[Input(name, low, high, shift) for name in data.channels],
            window=data.window,
            layers=[_layer(weights - np.diag(weights.diagonal() * (1 - kept)), settings.bits or 8)],
            max_steps=MAX_STEPS,
        )
        for kept in _SELF_WEIGHTS
    ]
    probes = damaged(patterns, rng)
    merits = [(_stable(model, patterns), recovered(model, *probes)) for model in models]
    (stable, _), model = max(zip(merits, models, strict=True), key=lambda pair: pair[0])
    if stable < len(patterns):
        cure = "drop --rule hebb, " * (settings.rule == "hebb") + "raise --bits, " * bool(
            settings.bits
        )
        raise InputError(
            f"only {stable:,} of {len(patterns):,} patterns were stable in {bits:,} bits; "
            f"{cure}store fewer patterns (about {max(bits // 4, 1):,} recall well) or use longer ones"
        )
    outputs = [Output(name, high - low, low) for name in model.input_names]
    note = f"Stored {len(patterns):,} patterns of {bits:,} bits, and all are stable."
    return Trained(replace(model, outputs=outputs), notes=[note])


def damaged(patterns: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Copies of the patterns with an eighth of their bits flipped, and the originals."""
    bits = patterns.shape[1]
    originals = np.tile(patterns[:1000], (max(1000 // len(patterns), 1), 1))
    flips = np.tile(np.arange(bits) < max(bits // 8, 1), (len(originals), 1))
    return originals ^ rng.permuted(flips, axis=1), originals


def recovered(model: Model, probes: Ints, originals: Ints) -> float:
    return float((model.run(probes).scores == originals).all(axis=1).mean())


def _stable(model: Model, patterns: Ints) -> int:
    """How many patterns stay as they are, and draw back most states that are one bit away."""
    bits = model.n_inputs
    flips = np.eye(bits, dtype=np.int64)[:: max(bits // 32, 1)]
    fixed = patterns[(model.run(patterns).scores == patterns).all(axis=1)]
    return sum(recovered(model, pattern ^ flips, pattern) >= 0.5 for pattern in fixed)


def _layer(weights: Floats, bits: int) -> Layer:
    """Neurons over 0/1 states that act as the weights would over -1/+1. A tie keeps the state."""
    limit = max(largest_weight(bits) - 1, 1)  # the tie-break may add 1
    largest = np.abs(weights).max(axis=1, keepdims=True)
    if bits <= 3:
        largest = np.minimum(largest, 1.5 * limit * np.abs(weights).mean(axis=1, keepdims=True))
    whole = round_weights(weights * limit / np.maximum(largest, 1e-6), max(bits, 2))
    whole = whole.clip(-limit, limit).astype(np.int64)
    if bits <= 2:
        np.fill_diagonal(whole, 0)
    sums = whole.sum(axis=1)
    return Layer(whole + np.diag(sums % 2 == 0), -(sums // 2), 0, 1)


def _levels(data: Dataset) -> tuple[int, int]:
    """The two readings that stand for off and on."""
    levels = np.unique(data.X).astype(np.float64)
    if np.isnan(levels).any():
        row, column = np.argwhere(np.isnan(data.X))[0]
        name = data.channels[column % len(data.channels)]
        raise InputError(f"pattern {row + 1} has a blank at {name!r}; store only whole patterns")
    if set(levels) <= {0, 1}:
        return 0, 1
    if len(levels) != 2 or (levels % 1).any() or np.abs(levels).max() >= 2**24:
        raise InputError(
            "--task recall stores patterns of two whole values, such as 0 and 1 or -1 and +1, "
            f"not {', '.join(f'{x:g}' for x in levels[:5])}{' and more' * (len(levels) > 5)}; "
            "threshold them first, or use --task anomaly"
        )
    return int(levels[0]), int(levels[1])
