"""Anomaly detection: a narrow network learns to reproduce normal rows, and fails on others."""

from dataclasses import replace

import numpy as np

from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.model import Model
from hwnn.network import Dense, Floats, Network
from hwnn.quantize import sample_rows
from hwnn.training import backprop, splits
from hwnn.training.problem import Problem
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

_LEAST_ROWS = 8
_NORMAL_SHARE = 0.99
_EXPLAINED_VARIANCE = 0.95


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    normal, aside = set_aside(data, rng)
    if settings.rule == "pca":
        trained = _project(Problem(normal, settings))
    else:
        if settings.hidden is None and settings.start is None:
            settings = replace(settings, hidden=(_widest(data),))
        trained = backprop.learn(normal, settings, rng)
    model = with_threshold(trained.model, aside.X)
    note = (
        f"A row is flagged above a score of {model.threshold:,}, "
        f"which {len(aside):,} normal rows that were set aside seldom reach."
    )
    return replace(trained, model=model, notes=[*trained.notes, note])


def set_aside(data: Dataset, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
    """The rows to learn from, and those that fix the threshold."""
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
    clear = median + 4 * np.abs(scores - median).mean()
    return replace(
        model, threshold=int(max(np.quantile(scores, _NORMAL_SHARE, method="higher"), clear))
    )


def _widest(data: Dataset) -> int:
    """A default layer leaves out half of the inputs' dimensions, and fits an Uno."""
    inputs = data.X.shape[1]
    return max(min(inputs // 2, 8, 10_000 // inputs, len(data) // 4), 1)


def _project(problem: Problem) -> Trained:
    """The best linear auto-associator, whose neurons are the principal components."""
    rows = sample_rows(problem.rows, 20_000)[:, :-1].astype(np.float64)
    variances, directions = _components(rows)
    explained = variances.cumsum() / (variances.sum() or 1.0)
    needed = int(np.searchsorted(explained, _EXPLAINED_VARIANCE)) + 1
    (count,) = problem.settings.hidden or [min(needed, _widest(problem.data))]
    if count >= max(min(rows.shape), 2):
        raise InputError(
            f"--hidden {count} would reproduce any row, normal or not; use fewer than "
            f"{max(min(rows.shape), 2)} neurons"
        )
    basis = directions[:count]
    layers = [Dense(basis, np.zeros(count)), Dense(basis.T, np.zeros(rows.shape[1]))]
    network = problem.raw(Network(layers))
    lowered = problem.sizing.lower(network, problem.sizing.widths)
    return Trained(lowered.model, network, problem.ranges)


def _components(rows: Floats) -> tuple[Floats, Floats]:
    """Variances and directions, largest first."""
    if len(rows) < rows.shape[1]:
        _, lengths, directions = np.linalg.svd(rows, full_matrices=False)
        return lengths**2, directions
    variances, directions = np.linalg.eigh(rows.T @ rows)
    return variances[::-1], directions.T[::-1]
