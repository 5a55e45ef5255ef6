"""How good a model is, by the measure that suits its task."""

from typing import Any, NamedTuple

import numpy as np

from hwnn.data import Dataset, as_dataset
from hwnn.errors import InputError
from hwnn.model import Model
from hwnn.network import Floats, activate
from hwnn.training.result import Trained


class Score(NamedTuple):
    metric: str
    value: float
    """Higher is better, and 1 is perfect."""


def evaluate(model: Model, X: Any, y: Any = None) -> Score:
    """The integer model's score on a `Dataset`, or on rows and their targets."""
    data = rows_for(model, X, y)
    return score(model, data, answers(model, data.X))


def rows_for(model: Model, X: Any, y: Any = None) -> Dataset:
    return as_dataset(X, y, task=model.task)


def answers(model: Model, X: Floats) -> Floats:
    """Class indices, values in the targets' units, or anomaly scores."""
    if model.has_classes:
        return model.predict(X)
    return model.values(X)


def float_answers(trained: Trained, X: Floats) -> Floats:
    model, network = trained.model, trained.network
    sums = network.sums(trained.clamped(X))
    if model.has_classes:
        return np.array(model.labels)[
            sums.argmax(axis=1) if model.n_outputs > 1 else (sums[:, 0] > 0) * 1
        ]
    return activate(network.layers[-1].activation, sums)


def score(model: Model, data: Dataset, given: Floats) -> Score:
    if model.has_classes:
        return Score("accuracy", float(np.mean(given == data.y)))
    y = data.y.reshape(len(data), -1)
    return Score("R²", float(np.mean(1 - ((given - y) ** 2).mean(axis=0) / y.var(axis=0))))
