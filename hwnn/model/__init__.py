"""The integer model, which every back end must equal exactly."""

from hwnn.model.encoding import Input
from hwnn.model.integer_model import TASKS, Model
from hwnn.model.layer import ACTIVATIONS, Bounds, Ints, Layer, signed_bits
from hwnn.model.learning import Learner
from hwnn.model.loading import load
from hwnn.model.outputs import Outcome, Output

__all__ = [
    "ACTIVATIONS",
    "TASKS",
    "Bounds",
    "Input",
    "Ints",
    "Layer",
    "Learner",
    "Model",
    "Outcome",
    "Output",
    "load",
    "signed_bits",
]
