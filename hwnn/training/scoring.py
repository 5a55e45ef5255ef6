"""How good a model is, by the measure that suits its task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hwnn.data import SUPERVISED, Dataset, as_dataset, column_names
from hwnn.errors import InputError
from hwnn.model import Ints, Model
from hwnn.model.columns import default_names, find_columns, input_columns, window_names
from hwnn.network import Floats, Network
from hwnn.quantize import sample_rows
from hwnn.training import recall
from hwnn.training.problem import places
from hwnn.training.result import Trained


class Score(NamedTuple):
    metric: str
    value: float
    """Higher is better, and 1 is perfect."""


def evaluate(model: Model, X: Any, y: Any = None) -> Score:
    """The integer model's score on a `Dataset`, or on rows and their targets."""
    data = rows_for(model, X, y)
    require_targets(data, model.task)
    return score(model, data, answers(model, data.X))


def rows_for(model: Model, X: Any, y: Any = None) -> Dataset:
    """Arrays, a data frame or a `Dataset`, with the columns in the model's order."""
    channels = tuple(i.name for i in model.inputs)
    return matched(X, y, channels, model.window, model.targets, model.task)


def require_targets(data: Dataset, task: str) -> None:
    if data.y is None and task in SUPERVISED:
        raise InputError("the test rows have no target to compare with; add that column")


def matched(
    X: Any, y: Any, channels: tuple[str, ...], window: int, targets: Sequence[str], task: str
) -> Dataset:
    """Rows to score on, with their columns in the order that training had."""
    width = len(channels) * window
    if hasattr(X, "columns") and column_names(X):
        if isinstance(y, str):
            y = X.iloc[:, find_columns([y], list(X.columns), "the data frame")[0]]
        wanted = window_names(channels, window)
        X = X.iloc[:, input_columns(wanted, list(X.columns), "the data frame")].set_axis(
            wanted, axis=1
        )
    data = as_dataset(X, y, task=task)
    if (
        isinstance(X, Dataset)
        and data.window == window
        and data.channels != default_names(len(data.channels))
    ):
        order = input_columns(channels, data.channels, "the test data")
        X = data.X.reshape(len(data), window, -1)[:, :, order].reshape(len(data), -1)
        data = replace(data, X=X)
    if data.X.shape[1] != width:
        raise InputError(f"the test rows must have {width:,} readings, not {data.X.shape[1]:,}")
    if data.y is not None and data.y.ndim == 2 and set(data.targets) == set(targets) != set():
        order = [data.targets.index(name) for name in targets]
        data = replace(data, y=data.y[:, order], targets=tuple(targets))
    return replace(data, channels=channels, window=window)


def answers(model: Model, X: Floats) -> Floats:
    """Class indices, values in the targets' units, or anomaly scores less the threshold."""
    if model.has_classes:
        return np.concatenate([np.asarray(outcome.answers) for outcome in model.outcomes(X)])
    if model.task == "anomaly":
        return model.anomaly_score(X) - model.threshold
    return model.values(X)


def float_answers(trained: Trained, X: Floats) -> Floats:
    """As `answers`, from the float network."""
    model, network = trained.model, trained.network
    if network is None:
        return answers(model, X)
    pieces = np.array_split(X, len(X) * max(model.shape) // 2**20 + 1)
    return np.concatenate([_float_answers(model, network, trained.clamped(x)) for x in pieces])


def _float_answers(model: Model, network: Network, X: Floats) -> Floats:
    if model.has_classes:
        sums = network.sums(X)
        return sums.argmax(axis=1) if model.n_outputs > 1 else (sums[:, 0] > 0).astype(np.intp)
    if model.task == "anomaly":
        steps = [output.scale for output in model.outputs]
        return (np.abs(network(X) - X) / steps).sum(axis=1) - model.threshold
    return network(X)


def score(model: Model, data: Dataset, given: Floats) -> Score:
    """The score of the `answers` that were `given` for the rows."""
    if model.task == "recall":
        return _recall_rate(model, data.X)
    if data.y is None:
        if model.task == "anomaly":
            return Score("normal rows passed", float(np.mean(given <= 0)))
        return Score("variance explained", _variance_explained(model, data.X, given))
    if model.task == "classify":
        return Score("accuracy", float(np.mean(given == true_classes(model, data))))
    if model.task == "cluster":
        return Score("adjusted Rand index", _rand_index(_column(data), given))
    if model.task == "anomaly":
        return _detection(_column(data), given)
    y = data.y.reshape(len(data), -1)
    if y.dtype.kind not in "biuf" or y.shape != given.shape:
        raise InputError(f"the test rows need {model.n_outputs} numeric targets each")
    last = model.layers[-1]
    if last.top is not None and last.activation in ("step", "sign", "sigmoid", "tanh"):
        off = -1 if last.activation in ("sign", "tanh") else 0
        if np.isin(y, (off, 1)).all():
            return Score(
                "accuracy", float(((given > (off + 1) / 2) == (y == 1)).all(axis=1).mean())
            )
    return Score("R²", _r_squared(y.astype(np.float64), given))


def true_classes(model: Model, data: Dataset) -> Ints:
    """Each row's place among the model's labels, or -1."""
    found, indices = np.unique(_column(data), return_inverse=True)
    return np.array(places(found.tolist(), model.labels))[indices]


def confusion(model: Model, data: Dataset, given: Ints) -> Ints:
    """Counts of rows, by their true class and then by the answer."""
    truth, count = true_classes(model, data), len(model.labels)
    pairs = (truth * count + given)[truth >= 0]
    return np.bincount(pairs, minlength=count**2).reshape(count, count)


def _column(data: Dataset) -> Floats:
    if data.y is None or data.y.ndim != 1:
        raise InputError("the test rows need one target column, with each row's class")
    return data.y


def _r_squared(y: Floats, given: Floats) -> float:
    # A constant target has no variance, so there a close answer counts as perfect.
    variances = np.maximum(
        y.var(axis=0), (1e-3 * np.abs(y[0]) + 1e-9) ** 2 * (np.ptp(y, axis=0) == 0)
    )
    return float(np.mean(1 - ((given - y) ** 2).mean(axis=0) / np.maximum(variances, 1e-200)))


def _variance_explained(model: Model, X: Floats, clusters: Ints) -> float:
    steps = [2.0 ** (i.shift - i.exponent) for i in model.row_inputs]
    X, clusters = (sample_rows(x, max(2**22 // model.n_inputs, 10_000)) for x in (X, clusters))
    rows = model.encode(X) * steps
    rows -= rows.mean(axis=0)
    sizes = np.maximum(np.bincount(clusters), 1)
    between = sum((np.bincount(clusters, column) ** 2 / sizes).sum() for column in rows.T)
    return float(between / total) if (total := (rows**2).sum()) else 1.0


def _rand_index(labels: Floats, clusters: Ints) -> float:
    def pairs(groups: Ints) -> float:
        sizes = np.unique(groups, return_counts=True)[1]
        return float((sizes * (sizes - 1) / 2).sum())

    classes = np.unique(labels, return_inverse=True)[1]
    both = pairs(classes * (clusters.max() + 1) + clusters)
    chance = pairs(classes) * pairs(clusters) / max(pairs(classes * 0), 1)
    most = (pairs(classes) + pairs(clusters)) / 2
    return (both - chance) / (most - chance) if most != chance else 1.0


def _detection(labels: Floats, excess: Floats) -> Score:
    """The normal rows are those labelled `normal`, 0 or false, or else the commonest."""
    found, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    names = [str(label).casefold() for label in found]
    usual = next((names.index(x) for x in ("normal", "0", "false") if x in names), counts.argmax())
    normal, others = np.sort(excess[classes == usual]), excess[classes != usual]
    if not len(others):
        return Score("normal rows passed", float(np.mean(normal <= 0)))
    below = np.searchsorted(normal, others, "left") + np.searchsorted(normal, others, "right")
    return Score("AUC", float(below.mean() / 2 / len(normal)))


def _recall_rate(model: Model, X: Floats) -> Score:
    patterns = recall.distinct(model.encode(sample_rows(X[~np.isnan(X).any(axis=1)], 20_000)))
    if not len(patterns):
        raise InputError("recall is scored on whole patterns, and every row has a blank")
    probes = recall.damaged(patterns, np.random.default_rng(2**64))  # no training has this seed
    return Score("recall rate", recall.recovered(model, *probes))
