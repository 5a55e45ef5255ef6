"""What a learning rule hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hwnn.model import Model
from hwnn.network import Floats, Network
from hwnn.quantize import Ranges


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    network: Network | None = None
    """The float network over raw readings that the model stands for."""
    ranges: Ranges | None = None
    """What the float network's readings are clamped to."""
    notes: Sequence[str] = ()
    curve: Sequence[dict[str, float]] = ()
    """Points of `step`, `loss` and, while rows were set aside for it, `validation_loss`."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """More for `Model.training`."""

    def clamped(self, X: Floats) -> Floats:
        if self.ranges is None:
            return X
        window = self.model.window
        return X.clip(np.tile(self.ranges.low, window), np.tile(self.ranges.high, window))
