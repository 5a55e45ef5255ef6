"""Competitive learning: each row draws the nearest neuron toward itself, with no labels."""

import numpy as np

from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.network import Dense, Floats, Network
from hwnn.progress import progress
from hwnn.quantize import Ranges, sample_rows
from hwnn.training.result import Trained
from hwnn.training.settings import Settings
from hwnn.training.sizing import Lowered, Sizing

_STARTS = 12
_MOST_TRIED_CLUSTERS = 12


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    ranges = Ranges.of(data.X, data.channels, "covering")
    X = sample_rows(data.X, max(2**22 // data.X.shape[1], 10_000))
    clamped = X.clip(np.tile(ranges.low, data.window), np.tile(ranges.high, data.window))
    # One scale for all inputs, so that distances are those between the readings.
    middle, spread = clamped.mean(axis=0), float(clamped.std(axis=0).max()) or 1.0
    rows = ((clamped - middle) / spread).astype(np.float32)
    some = sample_rows(rows, max(4000, 20 * (settings.clusters or 0)))
    distinct = len(np.unique(some @ rng.random(some.shape[1])))
    if distinct < (settings.clusters or 2):
        raise InputError(
            f"{settings.clusters or 2:,} clusters need as many different rows, and there are "
            f"{distinct:,}; lower --clusters or add rows"
        )
    count, notes = settings.clusters, []
    if count is None:
        counts = range(2, max(min(_MOST_TRIED_CLUSTERS, distinct // 3), 2) + 1)
        count = max(counts, key=lambda k: _separation(some, _best_start(some, k, 3, rng)))
        notes = [f"Chose {count} clusters, which separate the rows best; --clusters sets another."]
    centres, errors = _settle(rows, _best_start(some, count, _STARTS, rng), 100)
    sizes = np.bincount(_closeness(rows, centres).argmax(axis=1), minlength=count)
    centres = centres[np.argsort(-sizes, kind="stable")].astype(np.float64)

    # As logits, the scores are those of round Gaussians as wide as the clusters.
    sharpness = rows.shape[1] / max(errors[-1], 1e-4)
    layer = Dense(centres, -(centres**2).sum(axis=1) / 2).scaled(sharpness)
    network = Network([layer]).after(1 / spread, -middle / spread)
    sizing = Sizing(data, settings, ranges, shared=True)
    winners = network(clamped).argmax(axis=1)

    def disagreement(lowered: Lowered) -> float:
        return float(np.mean(lowered.model.predict(X) != winners))

    best, wider = sizing.lower(network, sizing.widths), sizing.wider(network)
    while disagreement(best) > 0.02 and (candidate := next(wider, None)):
        best = min(best, candidate, key=disagreement)
    curve = [{"step": step, "loss": error} for step, error in enumerate(errors, 1)]
    return Trained(best.model, network, ranges, notes, curve)


def _closeness(rows: Floats, centres: Floats) -> Floats:
    """`c.x - |c|^2 / 2`, which is largest for the nearest centre."""
    scores = rows @ centres.T
    scores -= (centres**2).sum(axis=1) / 2
    return scores


def _best_start(rows: Floats, count: int, starts: int, rng: np.random.Generator) -> Floats:
    starts = max(min(starts, 600 // count), 1)
    results = []
    with progress("Clustering", starts) as advance:
        for _ in range(starts):
            results.append(_settle(rows, _spread_out(rows, count, rng), 25))
            advance(1)
    return min(results, key=lambda result: result[1][-1])[0]


def _spread_out(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Rows to start from, each the best of a few that are drawn far from those before."""
    lengths, distances, chosen = (rows**2).sum(axis=1), np.full(len(rows), 1e12), []
    for _ in range(count):
        tried = np.searchsorted(distances.cumsum(), rng.random(4) * distances.sum() * 0.999999)
        squares = lengths - 2 * _closeness(rows, rows[tried]).T
        options = np.minimum(distances, squares.clip(min=0))
        best = options.sum(axis=1).argmin()
        distances = options[best]
        chosen.append(tried[best])
    return rows[chosen]


def _settle(rows: Floats, centres: Floats, most: int) -> tuple[Floats, list[float]]:
    """Move each neuron to the mean of the rows that it wins, until the error stops falling."""
    lengths, everyone = (rows**2).sum(axis=1), np.arange(len(rows))
    errors: list[float] = []
    while len(errors) < 2 or (len(errors) < most and errors[-1] < errors[-2] * 0.9999):
        scores = _closeness(rows, centres)
        winners = scores.argmax(axis=1)
        distances = lengths - 2 * scores[everyone, winners]
        errors.append(max(float(distances.mean()), 0.0))
        scores[:] = 0
        scores[everyone, winners] = 1
        wins = np.bincount(winners, minlength=len(centres))
        centres = scores.T @ rows / np.maximum(wins, 1)[:, None].astype(np.float32)
        if len(idle := np.flatnonzero(wins == 0)):  # give them the rows that are served worst
            centres[idle] = rows[np.argsort(-distances, kind="stable")[: len(idle)]]
    return centres, errors


def _separation(rows: Floats, centres: Floats) -> float:
    """The mean silhouette, measured to the centres."""
    squares = (rows**2).sum(axis=1, keepdims=True) - 2 * _closeness(rows, centres)
    nearest, next_nearest = np.sqrt(np.sort(squares, axis=1)[:, :2].clip(min=1e-12)).T
    return float(np.mean(1 - nearest / next_nearest))
