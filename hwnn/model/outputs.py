"""What a model gives, and what those integers stand for."""

from dataclasses import dataclass
from numbers import Real

from hwnn.errors import InputError
from hwnn.model.layer import Ints


@dataclass(frozen=True)
class Output:
    """One neuron of the last layer, which stands for `score * scale + offset`."""

    name: str
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"an output's name must be text, not {self.name!r:.40}")
        for key in ("scale", "offset"):
            value = getattr(self, key)
            if not isinstance(value, Real) or not abs(float(value)) < 1e38:
                raise InputError(f"{key} of output {self.name!r} must be a number below 1e38")
            object.__setattr__(self, key, float(value))


@dataclass(frozen=True, eq=False)
class Outcome:
    """The integers that a device gives for some rows."""

    scores: Ints
    answers: Ints | None = None
    """The class or cluster index, the anomaly flag, or how many recall steps changed the state."""
    distances: Ints | None = None
    """The anomaly score."""
