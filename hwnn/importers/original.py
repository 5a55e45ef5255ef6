"""A model trained elsewhere, as a float network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.model import Model
from hwnn.network import Floats, Network
from hwnn.training import scoring
from hwnn.training.scoring import Score

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False, kw_only=True)
class Original:
    network: Network
    """Over raw readings. A classifier ends in logits, or in one whose sign picks the class."""
    task: str | None = None
    """None where the model does not say what its outputs mean."""
    labels: Sequence[Any] = ()
    """Empty where the model numbers its classes, or has none."""
    input_names: Sequence[str] = ()
    """Empty where the inputs have no names, and so take the columns in order."""
    notes: Sequence[str] = ()

    @property
    def decides(self) -> bool:
        """Whether its answers are choices, which are right or wrong, and not values."""
        return self.task == "classify" or self.network.layers[-1].activation == "step"

    @property
    def has_activations(self) -> bool:
        return any(layer.activation != "linear" for layer in self.network.layers)

    @property
    def training_options(self) -> dict[str, Any]:
        """The options with which `hwnn.train` fine-tunes it."""
        return {"start": self.network, "task": self.task, "labels": self.labels or None}

    def answers(self, X: Floats) -> NDArray[Any]:
        """Class indices, or rows of values."""
        pieces = np.array_split(X, len(X) // _ROWS_AT_ONCE + 1)
        values = np.concatenate([self.network(piece) for piece in pieces])
        if self.task != "classify":
            return values
        return values.argmax(axis=1) if values.shape[1] > 1 else (values[:, 0] > 0) * 1

    def agreement(self, model: Model, X: Floats, answers: NDArray[Any] | None = None) -> Score:
        """The share of rows with the same answer, or the R² of the worst output."""
        theirs, ours = self.answers(X) if answers is None else answers, scoring.answers(model, X)
        if self.decides:
            same = (abs(ours - theirs) < 0.5).reshape(len(X), -1).all(axis=1)
            return Score("agreement", float(same.mean()))
        # An output that never moves has no variance, so it is held to its size instead.
        floor = 1e-12 * max(float(np.mean(theirs**2)), 1e-30)
        worst = np.max(np.mean((ours - theirs) ** 2, axis=0) / theirs.var(axis=0).clip(min=floor))
        return Score("R²", float(1 - worst))
