"""Training from start to finish: settle the options, split the rows, learn and score."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hwnn.data import Dataset, as_dataset
from hwnn.model import Model
from hwnn.training import backprop, scoring, splits
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

Rule = Callable[[Dataset, Settings, np.random.Generator], Trained]


def train(
    X: Any, y: Any = None, *, test: Any = None, holdout: bool = True, **options: Any
) -> Model:
    settings = Settings.of(**options)
    return train_with(
        backprop.learn, as_dataset(X, y, task=settings.task), settings, test=test, holdout=holdout
    )


def train_with(
    learn: Rule, data: Dataset, settings: Settings, *, test: Any = None, holdout: bool = True
) -> Model:
    settings = settings.for_data(data)
    rng = np.random.default_rng(settings.seed)
    where = "test"
    if test is not None:
        test = as_dataset(*test) if isinstance(test, tuple) else test
    elif len(data) < 20 or not holdout:
        test, where = data, "training"
    else:
        count = min(len(data) // 5, max(360, len(data) // 20), 10_000)
        kept, held = splits.hold_out(data, count, rng, by_class=settings.task == "classify")
        data, test, where = data.take(kept), data.take(held), "held-out"
    with threadpool_limits(1):
        trained = learn(data, settings, rng)
    metric, score = scoring.evaluate(trained.model, test)
    float_score = scoring.score(trained.model, test, scoring.float_answers(trained, test.X)).value
    record = {
        "metric": metric,
        "score": score,
        "float_score": float_score,
        "scored_on": f"{len(test):,} {where} rows",
        "rows": len(data),
        "notes": list(trained.notes),
        "curve": list(trained.curve),
    }
    return replace(trained.model, training=record)
