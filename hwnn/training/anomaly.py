"""Anomaly detection: a narrow network learns to reproduce normal rows, and fails on others."""

from dataclasses import replace

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.model import Model
from hwnn.network import Dense, Floats, Network
from hwnn.quantize import Ranges, sample_rows
from hwnn.training import backprop, splits
from hwnn.training.problem import Problem
from hwnn.training.result import Trained
from hwnn.training.settings import Settings
from hwnn.training.sizing import Sizing

_LEAST_ROWS = 8
_NORMAL_SHARE = 0.99
_EXPLAINED_VARIANCE = 0.9999


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    normal, aside = set_aside(data, rng)
    if settings.rule == "pca":
        trained = _project(Problem(normal, settings), rng)
    else:
        if settings.hidden is None and settings.start is None:
            settings = replace(settings, hidden=(_widest(data),))
        _check_narrow(min(settings.hidden or [1]), data.X.shape[1])
        trained = backprop.learn(normal, settings, rng)
    model = with_threshold(trained.model, aside.X)
    note = (
        f"A row is flagged above a score of {model.threshold:,}, "
        f"which {len(aside):,} normal rows that were set aside seldom reach."
    )
    return replace(trained, model=model, notes=[*trained.notes, note])


def set_aside(data: Dataset, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
    """The rows to learn from, and those that fix the threshold. Neither holds a glitch."""
    ranges = Ranges.of(data.X, data.channels, "covering")
    readings = data.X.reshape(len(data), data.window, -1)
    clean = ((readings >= ranges.low) & (readings <= ranges.high)).all(axis=(1, 2))
    if 0.5 < clean.mean() < 1:
        data = data.take(np.flatnonzero(clean))
    kept, aside = splits.hold_out(data, min(len(data) // 4, 5000), rng, by_class=False)
    if len(data) < _LEAST_ROWS or not len(aside):
        raise InputError(
            f"--task anomaly needs at least {_LEAST_ROWS} normal rows that do not overlap, so that "
            "some can set the threshold; record more"
        )
    return data.take(kept), data.take(aside)


def with_threshold(model: Model, normal: Floats) -> Model:
    """The model, flagging about 1% of rows like these unseen normal ones."""
    scores = model.anomaly_score(normal)
    median = np.median(scores)
    # A few rows say little about the tail, so also stay well clear of their bulk.
    clear = (median + 4 * np.abs(scores - median).mean()) * (1 + 3 / len(scores))
    highest = np.quantile(scores, _NORMAL_SHARE, method="higher")
    return replace(model, threshold=int(max(highest, clear)))


def _check_narrow(neurons: int, dimensions: int) -> None:
    if neurons >= max(dimensions, 2):
        raise InputError(
            f"--hidden {neurons} would reproduce any row, normal or not; give a layer fewer than "
            f"{max(dimensions, 2)} neurons"
        )


def _widest(data: Dataset) -> int:
    """A default layer leaves out half of the inputs' dimensions, and fits an Uno."""
    inputs = data.X.shape[1]
    return max(min(inputs // 2, 8, 10_000 // inputs, len(data) // 4), 1)


def _project(problem: Problem, rng: np.random.Generator) -> Trained:
    """The best linear auto-associator, whose neurons are the principal components."""
    rows = sample_rows(problem.rows, min(20_000, 2**25 // problem.rows.shape[1]))[:, :-1].astype(
        np.float64
    )
    (count,) = problem.settings.hidden or [_widest(problem.data)]
    _check_narrow(count, min(rows.shape))
    limits.check(2 * count * rows.shape[1], limits.WEIGHTS, "weights", "use a smaller --hidden")
    variances, basis = _components(rows, count, rng)
    if not problem.settings.hidden:
        basis = basis[: _needed(variances, rows)]
    layers = [Dense(basis, np.zeros(len(basis))), Dense(basis.T, np.zeros(rows.shape[1]))]
    network = problem.raw(Network(layers))
    sizing = _roomiest(problem, network)
    return Trained(sizing.lower(network, sizing.widths).model, network, sizing.ranges)


def _needed(variances: Floats, rows: Floats) -> int:
    """How many components explain the rows. One that only follows noise would hide anomalies."""
    (count, inputs), total = rows.shape, np.vdot(rows, rows)
    explained = variances.cumsum()
    noise = (total - explained) / np.maximum(inputs - 1 - np.arange(len(variances)), 1)
    by_chance = noise * 1.1 * (1 + (inputs / count) ** 0.5) ** 2
    real = np.flatnonzero(variances > by_chance).max(initial=0)
    return int(min(np.searchsorted(explained, _EXPLAINED_VARIANCE * total), real)) + 1


def _roomiest(problem: Problem, network: Network) -> Sizing:
    """The widest ranges whose steps are still fine beside the normal rows' errors.

    A reading adds to the score only up to the end of its range, so one failing sensor among many
    needs room to stand out.
    """
    data = problem.data
    X = sample_rows(data.X, 1024)
    errors = np.abs(network(X) - X).reshape(-1, len(data.channels)).mean(axis=0)
    for room in (1.5, 0.5) if problem.sizing.widths.bits >= 8 else ():
        ranges = problem.ranges.widened(room)
        inputs = ranges.inputs(problem.settings.input_bits or 8)
        if np.median(errors * [2.0 ** (i.exponent - i.shift) for i in inputs]) >= 2:
            return Sizing(data, problem.settings, ranges)
    return problem.sizing


def _components(rows: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The largest sums of squares, and their directions.

    Refining a few more directions than are wanted takes time in step with the rows' size, where
    finding them all would take its cube.
    """
    span = rng.normal(size=(rows.shape[1], min(count + 24, rows.shape[1])))
    for _ in range(4):
        span = np.linalg.qr(rows.T @ (rows @ span)).Q
    narrowed = rows @ span
    squares, directions = np.linalg.eigh(narrowed.T @ narrowed)
    return squares[::-1][:count], (span @ directions).T[::-1][:count]
