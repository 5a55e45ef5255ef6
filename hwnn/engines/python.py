"""The model itself, behind the engines' interface."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.engines.base import Engine, Job, Result
from hwnn.model import Learner, Model, Outcome


class Python(Engine):
    name = "python"
    language = "python"

    def outcomes(self, model: Model, X: NDArray[Any]) -> Iterator[Outcome]:
        return model.outcomes(X)

    def run(self, job: Job) -> Result:
        model = job.model
        floats = None if job.floats is None else model.run(model.encoder.codes(job.floats))
        if job.classes is None:
            return Result(outcome=model.run(job.codes), float_outcome=floats)
        learner = Learner(model)
        outcome = learner.run(job.codes, job.classes)
        learnt = np.column_stack([learner.weights, learner.bias])
        return Result(outcome=outcome, float_outcome=floats, learnt=learnt)
