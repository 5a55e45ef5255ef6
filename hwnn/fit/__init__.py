"""Training for a chip: the most accurate network that fits a board and a budget."""

from dataclasses import replace
from functools import partial
from typing import Any

from hwnn import training
from hwnn.data import as_dataset
from hwnn.errors import InputError, warn
from hwnn.fit.budget import Budget, flag
from hwnn.model import Model

__all__ = ["if_it_fits", "train"]

_LEAST_ROWS_TO_RANK = 100


def train(
    X: Any,
    y: Any = None,
    *,
    board: Any = None,
    max_cycles: int | None = None,
    max_flash: int | None = None,
    max_luts: int | None = None,
    min_score: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Model:
    """Train an integer model on an array, a data frame or a `Dataset`.

    With a `board`, search for the most accurate network that fits it and the `max_` budgets or,
    with `min_score`, for the cheapest that is so good. Raises `DoesNotFit` if there is none.
    The search uses `jobs` processes, by default one for each core, or the Dask cluster at the
    address `scheduler`. `options` are those of `hwnn.training.train`, such as `task`, `hidden`,
    `bits`, `seed` and `test`; the search keeps to those that are given.
    """
    limits = {"max_cycles": max_cycles, "max_flash": max_flash, "max_luts": max_luts}
    if board is None:
        for key, value in dict(limits, min_score=min_score, jobs=jobs, scheduler=scheduler).items():
            if value is not None:
                raise InputError(
                    f"{flag(key)} is for a search, which needs --board; "
                    "name one of those that `hwnn boards` lists"
                )
        return training.train(X, y, **options)

    # Ordinary training should not wait for joblib and the back ends.
    from hwnn.fit import delivery, workers

    budget = Budget.of(board, min_score=min_score, **limits)
    scoring = {key: options.pop(key) for key in ("test", "holdout") if key in options}
    window = options.pop("window", None)
    settings = training.Settings.of(**options)
    data = as_dataset(X, y, window=window, task=settings.task)
    with workers.workers(jobs, scheduler) as run:
        if min_score is None and len(data) < _LEAST_ROWS_TO_RANK:
            ordinary = training.train(data, **options, **scoring)
            if fitted := delivery.if_it_fits(ordinary, budget):
                note = (
                    "With too few rows to compare networks, the ordinary one was kept, as it fits."
                )
                notes = [*fitted.training["notes"], note]
                return replace(fitted, training={**fitted.training, "notes": notes})
        rule = partial(delivery.learn, budget, run)
        model = training.train_with(rule, data, settings, cross_validate=False, **scoring)
    # The network was trained in its integers, so there is no float one to compare it with.
    record = {key: value for key, value in model.training.items() if key != "float_score"}
    if min_score and model.task != "anomaly" and record["score"] < min_score:
        warn(
            f"the model reached --min-score {min_score:g} on the validation rows, but scores "
            f"{record['score']:.4f} on {record['scored_on']}; add rows, or ask for a little more"
        )
    return replace(model, training=record)


def if_it_fits(model: Model, *, board: Any, **limits: int | None) -> Model | None:
    """The model with its cost and its board recorded, unless it passes one of the `max_` limits."""
    from hwnn.fit import delivery

    return delivery.if_it_fits(model, Budget.of(board, **limits))
