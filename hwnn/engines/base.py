"""The one interface of every engine: rows in; scores and cycles out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import tools
from hwnn.model import Ints, Model, Outcome
from hwnn.options import Options


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    model: Model
    options: Options
    readings: Ints
    """Rows of raw integer readings, within `model.reading_bits`."""
    floats: NDArray[np.float32] | None = None
    """Further rows, in the user's units, for the float path of the C header. NaN is allowed."""
    classes: Ints | None = None
    """With `options.learn`: for each row of `readings`, the class to learn, or -1 for none."""
    vcd: Path | None = None
    """A scratch file in which a hardware engine leaves its waveform."""

    @property
    def codes(self) -> Ints:
        return self.model.encoder.codes_of_readings(self.readings)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    outcome: Outcome
    """For `job.readings`. A bare core gives only scores. With `job.classes`, the learner's."""
    float_outcome: Outcome | None = None
    """For `job.floats`, from engines that run C."""
    cycles: Ints | None = None
    """For each row, in the engine's `unit`: `net_predict_codes`, or a core's latency."""
    learnt: Ints | None = None
    """With `job.classes`: each last-layer neuron's weights and then its bias, as read back."""


def pieces(rows: NDArray[Any]) -> list[NDArray[Any]]:
    """At least one piece, each small enough for a job to take little memory."""
    return np.array_split(rows, rows.size // 2**22 + 1)


class Engine(ABC):
    name: str
    language: str
    """What it runs: python, c or verilog."""
    needs: tuple[str, ...] = ()
    """Keys of `tools.TOOLS`."""
    unit = "cycles"

    def missing(self) -> list[str]:
        return [name for name in self.needs if not tools.find(name)]

    def require(self) -> None:
        for name in self.needs:
            tools.require(name)

    def outcomes(self, model: Model, X: NDArray[Any]) -> Iterator[Outcome]:
        """Answer rows in the user's units, with the options that the model was fitted for."""
        self.require()
        options = Options.for_model(model)
        for rows in pieces(X):
            yield self.run(Job(model=model, options=options, readings=model.readings(rows))).outcome

    def rows_per_second(self, model: Model, options: Options) -> float:
        """A rough pace, from the model's size alone, so that a quick check can ration its rows."""
        return 1e5

    @abstractmethod
    def run(self, job: Job) -> Result:
        """Raise `DoesNotFit` if the model is too big for the engine's chip."""
