"""Training from start to finish: settle the options, split the rows, learn and score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hwnn.data import MOST_INFERRED_CLASSES, Dataset, as_dataset
from hwnn.errors import InputError, warn
from hwnn.model import Model
from hwnn.network import Network
from hwnn.progress import progress
from hwnn.quantize.inputs import ERROR_READINGS, fences
from hwnn.training import anomaly, backprop, cluster, perceptron, recall, scoring, splits
from hwnn.training.record import Exam, record
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

Rule = Callable[[Dataset, Settings, np.random.Generator], Trained]
"""Learns from all the rows that it is given, with settings whose task and rule are settled."""

_LEAST_HELD_OUT = 100
"""Fewer rows are cross-validated, so that the model can learn from them all."""
_FOLDS = 5


def train(
    X: Any,
    y: Any = None,
    *,
    task: str | None = None,
    rule: str | None = None,
    hidden: int | Sequence[int] | None = None,
    activation: str | None = None,
    slope: float | None = None,
    bits: int | None = None,
    activation_bits: int | None = None,
    input_bits: int | None = None,
    clusters: int | None = None,
    seed: int | None = None,
    window: int | None = None,
    test: Any = None,
    holdout: bool = True,
    start: Network | None = None,
    labels: Sequence[Any] | None = None,
) -> Model:
    """Train an integer model on an array, a data frame or a `Dataset`.

    An option that is `None` is chosen to suit the data. `model.training` holds the score on
    `test`, which is a `Dataset` or `(X, y)`, or else on rows that are held out of `X`. With
    `holdout=False` and no `test`, every row is learnt from and the score is no fair one.
    """
    settings = Settings.of(
        task=task,
        rule=rule,
        hidden=hidden,
        activation=activation,
        slope=slope,
        bits=bits,
        activation_bits=activation_bits,
        input_bits=input_bits,
        clusters=clusters,
        seed=seed,
        start=start,
        labels=labels,
    )
    data = as_dataset(X, y, window=window, task=task)
    return train_with(learn, data, settings, test=test, holdout=holdout)


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    """The `Rule` that the settings name."""
    usual = perceptron if settings.rule == "perceptron" else backprop
    modules = {"recall": recall, "cluster": cluster, "anomaly": anomaly}
    return modules.get(str(settings.task), usual).learn(data, settings, rng)


def train_with(
    rule: Rule,
    data: Dataset,
    settings: Settings,
    *,
    test: Any = None,
    holdout: bool = True,
    cross_validate: bool = True,
) -> Model:
    """Learn by `rule`, and score the result on rows that the rule never saw.

    A rule too slow to run once for each fold can ask that small tables be split once instead.
    """
    inferred, settings = settings.task is None, settings.for_data(data)
    notes = [_task_note(data, settings)] if inferred else []
    if settings.task in ("regress", "associate"):
        data = _without_glitched_targets(data)
    if test is not None:
        if settings.task == "recall":
            raise InputError("--task recall is scored on its own patterns; drop --test")
        X, y = test if isinstance(test, tuple) and len(test) == 2 else (test, None)
        test = scoring.matched(X, y, data.channels, data.window, data.targets, str(settings.task))
        scoring.require_targets(test, str(settings.task))
    # Sums in another order would round differently, and one thread is the fastest here anyway.
    with threadpool_limits(1, "blas"):
        parts = [] if test is not None or not holdout else _split(data, settings, cross_validate)
        if len(parts) == 1:
            data, held = data.take(parts[0][0]), data.take(parts[0][1])
        trained = rule(data, settings, np.random.default_rng(settings.seed))
        if test is not None:
            exam = Exam.of(trained, test, "test")
        elif len(parts) == 1:
            exam = Exam.of(trained, held, "held-out")
        elif parts:
            exam = _cross_validate(rule, data, settings, parts)
            notes.append(
                f"With only {len(data)} rows, the model learnt from them all, and the score is "
                "that of models trained alike with one fold left out."
            )
        elif settings.task == "recall":
            phrase = "copies of the patterns with an eighth of their bits flipped"
            exam = replace(Exam.of(trained, data, "training"), phrase=phrase)
        else:
            exam = Exam.of(trained, data, "training")
            reason = "The table is too small to split" if holdout else "No rows were held out"
            if holdout and len(data) >= splits.LEAST_ROWS and splits.is_table(data):
                reason = "The rows make up a whole truth table"
            notes.append(f"{reason}, so the model was trained and scored on every row.")
        return replace(trained.model, training=record(trained, data, exam, settings, notes))


def _without_glitched_targets(data: Dataset) -> Dataset:
    """One target of 65535 among those of 0 to 100 would outweigh every other row."""
    glitched, example = np.zeros(len(data), bool), 0.0
    for column in np.asarray(data.y).reshape(len(data), -1).T if len(data) >= 30 else ():
        floor, ceiling = fences(np.sort(column).astype(np.float64), robust=False)
        far = (column < floor) | (column > ceiling)
        if far.sum() > len(data) // 500:  # so many could be real
            far &= np.isin(column, list(ERROR_READINGS))
        if far.any():
            glitched, example = glitched | far, float(column[far][0])
    if not 0 < glitched.sum() <= len(data) // 2:
        return data
    warn(
        f"left out {glitched.sum():,} of {len(data):,} rows, whose target looks like a glitch, "
        f"such as {example:g}; if it is real, add rows between it and the rest"
    )
    return data.take(np.flatnonzero(~glitched))


def _split(
    data: Dataset, settings: Settings, cross_validate: bool
) -> list[tuple[splits.Rows, splits.Rows]]:
    """The rows to learn from and those to score on: once, for each fold, or not at all."""
    rows, by_class = len(data), settings.task == "classify"
    if rows < splits.LEAST_ROWS or settings.task == "recall" or splits.is_table(data):
        return []
    rng = np.random.default_rng([settings.seed, 1])
    if rows < _LEAST_HELD_OUT and settings.task == "cluster":
        return []  # each fold would number its clusters differently
    if rows < _LEAST_HELD_OUT and cross_validate:
        parts = list(splits.folds(data, _FOLDS, rng, by_class=by_class))
    else:
        count = min(rows // 5, max(360, rows // 20), 10_000)
        parts = [splits.hold_out(data, count, rng, by_class=by_class)]
    return parts if sum(len(held) for _, held in parts) >= 3 else []


def _cross_validate(
    rule: Rule, data: Dataset, settings: Settings, parts: list[tuple[splits.Rows, splits.Rows]]
) -> Exam:
    exams = []
    with progress("Cross-validating", len(parts)) as advance:
        for kept, held in parts:
            trained = rule(data.take(kept), settings, np.random.default_rng(settings.seed))
            exams.append(Exam.of(trained, data.take(held), "held-out"))
            advance(1)
    rows = np.concatenate([held for _, held in parts])
    return Exam(
        data.take(rows),
        np.concatenate([exam.answers for exam in exams]),
        np.concatenate([exam.float_answers for exam in exams]),
        f"{len(rows)} rows, by {len(parts)}-fold cross-validation",
    )


def _task_note(data: Dataset, settings: Settings) -> str:
    reason = "no target was given"
    if settings.task == "associate":
        reason = "there are several targets"
    elif settings.task == "regress":
        reason = f"the target has fractions or more than {MOST_INFERRED_CLASSES} values"
    elif settings.task == "classify" and data.y is not None:
        reason = "the target holds " + (
            "a few whole numbers" if data.y.dtype.kind in "iu" else "labels"
        )
    return f"Chose --task {settings.task}, since {reason}."
