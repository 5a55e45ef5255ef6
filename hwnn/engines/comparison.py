"""Comparing an engine's result with the model's, integer by integer."""

from dataclasses import dataclass

import numpy as np

from hwnn.engines.base import Engine, Job, Result
from hwnn.engines.python import Python
from hwnn.model import Ints


@dataclass(frozen=True)
class Mismatch:
    engine: str
    what: str
    row: int
    expected: object
    got: object

    def __str__(self) -> str:
        return (
            f"{self.engine} disagrees on row {self.row + 1}, {self.what}: "
            f"the model gives {self.expected} and {self.engine} gives {self.got}"
        )


def first_mismatch(engine: Engine, job: Job, result: Result) -> Mismatch | None:
    model = Python().run(job)
    paths = [("", model.outcome, result.outcome)]
    pairs: list[tuple[str, Ints | None, Ints | None]] = []
    if model.float_outcome and engine.language == "c":
        assert result.float_outcome is not None
        paths.append(("float path's ", model.float_outcome, result.float_outcome))
    for path, expected, got in paths:
        pairs.append((f"{path}score", expected.scores, got.scores))
        if not (job.options.bare and engine.language == "verilog"):
            pairs.append((f"{path}answer", expected.answers, got.answers))
            pairs.append((f"{path}anomaly score", expected.distances, got.distances))
    pairs.append(("learnt weight", model.learnt, result.learnt))

    for what, wanted, found in pairs:
        if wanted is None:
            continue
        if found is None or found.shape != wanted.shape:
            return Mismatch(
                engine.name, f"shape of {what}s", 0, wanted.shape, getattr(found, "shape", None)
            )
        for place in map(tuple, np.argwhere(wanted != found)[:1].tolist()):
            label = what if len(place) == 1 else f"{what} {place[1]}"
            return Mismatch(engine.name, label, place[0], int(wanted[place]), int(found[place]))
    return None
