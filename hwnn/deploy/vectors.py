"""Rows and their results, for the tests that ship with generated code."""

import numpy as np

from hwnn.engines.probes import probe_readings
from hwnn.model import Ints, Model, Outcome


def sample_readings(model: Model, count: int) -> Ints:
    """Random and extreme rows, with as many different answers as could be found."""
    rows = probe_readings(model, 8 * count + 2)[2:]
    answers = model.run(model.encoder.codes_of_readings(rows)).answers
    firsts = [] if answers is None else np.unique(answers, return_index=True)[1].tolist()
    return rows[list(dict.fromkeys([*firsts, *range(count)]))[:count]]


def result_words(outcome: Outcome) -> Ints:
    """Each row's scores, then its answer and anomaly score where the task has them."""
    parts = (outcome.scores, outcome.answers, outcome.distances)
    return np.column_stack([part for part in parts if part is not None])
