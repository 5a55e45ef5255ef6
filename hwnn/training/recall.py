"""Auto-association: a square layer of step neurons whose stable states are the given patterns."""

from dataclasses import replace

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.model import Input, Ints, Layer, Model, Output
from hwnn.network import Floats
from hwnn.quantize import sample_rows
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
    every = distinct(np.equal(data.X, high))
    # No more patterns than bits can ever be stored, so a sample is enough to show the failure.
    patterns = sample_rows(every, 2 * bits + 1000).astype(np.int64)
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
    if stable < len(every):
        raise InputError(_too_many(stable, len(patterns), len(every), bits, settings))
    outputs = [Output(name, high - low, low) for name in model.input_names]
    note = f"Stored {len(patterns):,} patterns of {bits:,} bits, and all are stable."
    return Trained(replace(model, outputs=outputs), notes=[note])


def _too_many(stable: int, tried: int, count: int, bits: int, settings: Settings) -> str:
    patterns = f"{count:,} patterns" if tried == count else f"{tried:,} tried among {count:,}"
    cures = ["drop --rule hebb"] * (settings.rule == "hebb")
    cures += ["raise --bits"] * ((settings.bits or 8) < 8)
    cures += [f"store fewer or less alike ones (about {max(bits // 4, 1):,} recall well)"]
    return (
        f"only {stable:,} of {patterns} were stable in {bits:,} bits; "
        f"{', '.join(cures)} or use longer ones"
    )


def distinct(patterns: Floats) -> Floats:
    """The different rows of bits."""
    packed = np.ascontiguousarray(np.packbits(patterns, axis=1))
    return patterns[np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1]]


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
    tried = np.unique(np.linspace(0, bits - 1, np.clip(2048 // len(patterns), 2, 32)).astype(int))
    fixed = patterns[(model.run(patterns).scores == patterns).all(axis=1)]
    drawn = sum(
        (model.run(fixed ^ (np.arange(bits) == bit)).scores == fixed).all(axis=1) for bit in tried
    )
    return int(np.count_nonzero(2 * drawn >= len(tried)))


def _layer(weights: Floats, bits: int) -> Layer:
    """Neurons over 0/1 states that act as the weights would over -1/+1. A tie keeps the state."""
    limit = max(largest_weight(bits) - 1, 1)  # the tie-break may add 1
    largest = np.abs(weights).max(axis=1, keepdims=True)
    if bits <= 3:
        largest = np.minimum(largest, 1.5 * limit * np.abs(weights).mean(axis=1, keepdims=True))
    whole = round_weights(weights * limit / np.maximum(largest, 1e-6), bits)
    whole = whole.clip(-limit, limit).astype(np.int64)
    if bits <= 2:
        np.fill_diagonal(whole, 0)
    sums = whole.sum(axis=1)
    return Layer(whole + np.diag(sums % 2 == 0), -(sums // 2), 0, 1)


def _levels(data: Dataset) -> tuple[int, int]:
    """The two readings that stand for off and on."""
    low, high = float(data.X.min()), float(data.X.max())
    if np.isnan(low):
        row, column = np.argwhere(np.isnan(data.X))[0]
        name = data.channels[column % len(data.channels)]
        raise InputError(f"pattern {row + 1} has a blank at {name!r}; store only whole patterns")
    between = data.X[~np.isin(data.X, (low, high))]
    levels = np.unique(np.append(between[:1000], [low, high]))
    if set(levels) <= {0, 1}:
        return 0, 1
    if len(levels) != 2 or (levels % 1).any() or np.abs(levels).max() >= 2**24:
        raise InputError(
            "--task recall stores patterns of two whole values, such as 0 and 1 or -1 and +1, "
            f"not {', '.join(f'{x:g}' for x in levels[:5])}{' and more' * (len(levels) > 5)}; "
            "threshold them first, or use --task anomaly"
        )
    return int(levels[0]), int(levels[1])
