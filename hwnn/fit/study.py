"""The rows of a search: those that candidates learn from, and those that judge them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hwnn.data import Dataset
from hwnn.fit import lessons
from hwnn.fit.lessons import Lessons
from hwnn.model import Model
from hwnn.network import Floats
from hwnn.training import anomaly, scoring, splits
from hwnn.training.problem import Problem
from hwnn.training.settings import Settings

_MOST_VALIDATION_ROWS = 6000
_SHARPNESSES = 2 ** np.arange(-1, 2.1, 0.5)


class Verdict(NamedTuple):
    metric: str
    score: float
    loss: float
    """What candidates are ranked by. For classes it is steadier than the count of mistakes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    data: Dataset
    settings: Settings
    among: splits.Rows
    """The rows of `data` that candidates learn from."""
    validation: Dataset
    is_split: bool
    """Whether the validation rows are others than those."""
    problem: Problem | None
    """`None` for a rule whose networks cannot be pruned."""
    lessons: tuple[Lessons, ...] = ()
    normal: Dataset | None = None
    """The rows that set an anomaly threshold."""

    @classmethod
    def of(cls, data: Dataset, settings: Settings, rng: np.random.Generator) -> "Study":
        normal = None
        if settings.task == "anomaly":
            data, normal = anomaly.set_aside(data, rng)
        among, held = np.arange(len(data)), np.arange(0)
        if not (
            settings.task == "recall" or len(data) < splits.LEAST_ROWS or splits.is_table(data)
        ):
            count = min(len(data) // 5, _MOST_VALIDATION_ROWS)
            among, held = splits.hold_out(data, count, rng, by_class=settings.task == "classify")
        return cls(
            data=data,
            settings=settings,
            among=among,
            validation=data.take(held) if len(held) else data,
            is_split=len(held) > 0,
            problem=Problem(data, settings) if settings.rule in ("backprop", "pca") else None,
            normal=normal,
        )

    def with_lessons(self, rng: np.random.Generator, *, invent: bool = True) -> "Study":
        """The real rows come first."""
        if (problem := self.problem) is None:
            return self
        found = [lessons.real(problem, self.among, noisy=problem.is_crisp and self.is_split)]
        if invent and self.is_split and self.normal is None:
            found += lessons.invented(problem, self.among, rng)
        return replace(self, lessons=tuple(found))

    def with_every_row(self) -> "Study":
        return replace(self, among=np.arange(len(self.data)), lessons=())

    def completed(self, model: Model) -> Model:
        return model if self.normal is None else anomaly.with_threshold(model, self.normal.X)

    def judge(self, model: Model) -> Verdict:
        rows = self.validation
        if self.problem and model.task == "anomaly":
            errors = ((model.values(rows.X) - rows.X) / self.problem.spread) ** 2
            variance = (rows.X / self.problem.spread).var(axis=0).mean()
            loss = float(errors.mean() / max(variance, 1e-12))
            return Verdict("variance explained", 1 - loss, loss)
        metric, score = scoring.score(model, rows, scoring.answers(model, rows.X))
        loss = 1 - score
        if self.problem and model.task == "classify" and model.n_outputs > 1:
            loss = _brier(model.values(rows.X), scoring.true_classes(model, rows))
            loss += 0 if self.is_split else 1 - score
        return Verdict(metric, score, loss)

    def doubt(self, metric: str, score: float) -> float:
        """The standard error of a validation score."""
        rows = len(self.validation) if self.is_split else np.inf
        spread = (score * (1 - score)) ** 0.5 if metric == "accuracy" else 2 * (1 - score)
        return float(spread / rows**0.5)


def _brier(logits: Floats, classes: Floats) -> float:
    """The squared error of the classes' shares, at the sharpness that suits the model best."""
    logits = logits - logits.max(axis=1, keepdims=True)
    found = []
    for sharpness in _SHARPNESSES:
        shares = np.exp(np.maximum(logits * sharpness, -50))
        shares /= shares.sum(axis=1, keepdims=True)
        shares[np.arange(len(classes)), classes] -= 1
        found.append(float((shares * shares).sum(axis=1).mean()))
    return min(found)
