"""The integer model, which every back end must equal exactly."""

from hwnn.model.encoding import Input
from hwnn.model.integer_model import TASKS, Model, Outcome, Output, load
from hwnn.model.layer import ACTIVATIONS, Bounds, Ints, Layer, signed_bits
from hwnn.model.learning import Learner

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
