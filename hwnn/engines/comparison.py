"""Comparing an engine's result with the model's, integer by integer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.engines.base import Engine, Job, Result
from hwnn.engines.python import Python
from hwnn.model import Ints, Outcome


@dataclass(frozen=True)
class Mismatch:
    engine: str
    what: str
    expected: object
    got: object
    row: int | None = None
    inputs: NDArray[Any] | None = None
    """The row's readings, or its floats."""

    def explain(self, first_row: int = 0, given_rows: int = 0) -> str:
        """`first_row` places the job among all rows, of which the user gave `given_rows`."""
        values = f"the model gives {self.expected} and {self.engine} gives {self.got}"
        if self.row is None or self.inputs is None:
            return f"{self.engine} disagrees on {self.what}: {values}"
        row = first_row + self.row
        if self.inputs.dtype.kind == "f":
            place = f"float probe row {self.row + 1}"
        else:
            place = f"row {row + 1}" if row < given_rows else f"probe row {row - given_rows + 1}"
        readings = np.array2string(self.inputs, 10_000, separator=", ", threshold=64, edgeitems=8)
        return f"{self.engine} disagrees on {place}, {self.what}: {values}\nreadings: {readings}"

    def __str__(self) -> str:
        return self.explain()


def first_mismatch(engine: Engine, job: Job, result: Result) -> Mismatch | None:
    for what, rows, wanted, found in _pairs(engine, job, result):
        if wanted is None:
            continue
        if found is None or found.shape != wanted.shape:
            shape = getattr(found, "shape", None)
            return Mismatch(engine.name, f"the shape of the {what}s", wanted.shape, shape)
        for row, *column in np.argwhere(wanted != found)[:1].tolist():
            values = int(wanted[row, *column]), int(found[row, *column])
            label = " ".join([what, *map(str, column)])
            if rows is None:
                return Mismatch(engine.name, f"{label} of neuron {row}", *values)
            return Mismatch(engine.name, label, *values, row, rows[row])
    return None


def _pairs(
    engine: Engine, job: Job, result: Result
) -> Iterator[tuple[str, NDArray[Any] | None, Ints | None, Ints | None]]:
    """Each thing to compare: its name, the rows that gave it, the model's and the engine's."""
    model = Python().run(job)
    paths: list[tuple[NDArray[Any] | None, Outcome, Outcome | None]]
    paths = [(job.readings, model.outcome, result.outcome)]
    if model.float_outcome and engine.language == "c":
        paths.append((job.floats, model.float_outcome, result.float_outcome))
    for rows, expected, got in paths:
        yield "score", rows, expected.scores, got.scores if got else None
        if got and not (job.options.bare and engine.language == "verilog"):
            yield "answer", rows, expected.answers, got.answers
            yield "anomaly score", rows, expected.distances, got.distances
    yield "learnt weight", None, model.learnt, result.learnt
