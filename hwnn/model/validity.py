"""The rules that a whole model must keep, beyond those of its parts."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hwnn import limits
from hwnn.errors import InputError
from hwnn.model.layer import INT32_MAX, INT32_MIN

if TYPE_CHECKING:
    from hwnn.model.integer_model import Model


def check_layers(model: "Model") -> None:
    cure = "use a smaller network"
    limits.check(model.n_inputs, limits.COLUMNS, "inputs", cure)
    limits.check(len(model.layers), limits.LAYERS, "layers", cure)
    limits.check(max(model.shape[1:]), limits.NEURONS, "neurons in a layer", cure)
    limits.check(sum(x.weights.size for x in model.layers), limits.WEIGHTS, "weights", cure)
    for number, (layer, given) in enumerate(zip(model.layers, model.shape, strict=False), 1):
        if layer.inputs != given:
            raise InputError(f"layer {number} takes {layer.inputs} inputs but is given {given}")
        if layer.top is None and number < len(model.layers):
            raise InputError(f"layer {number} is hidden, so it needs a top")
    for number, bound in enumerate(model.bounds, 1):
        if bound.low.min() < INT32_MIN or bound.high.max() > INT32_MAX:
            raise InputError(f"the sums of layer {number} can pass 32 bits; use fewer bits")


def check_task(model: "Model") -> None:
    last, outputs = model.layers[-1], model.n_outputs
    if len(model.outputs) != outputs:
        raise InputError(f"{outputs} neurons need as many outputs, not {len(model.outputs)}")
    if model.has_classes:
        limits.check(outputs, limits.CLASSES, "classes", "merge some of them")
        if not len(model.labels) == len(set(map(str, model.labels))) == max(outputs, 2):
            raise InputError(f"the model needs {max(outputs, 2)} different labels")
        if any(isinstance(x, float) and not math.isfinite(x) for x in model.labels):
            raise InputError("a label must be text or a finite number")
        if outputs > 1 and last.top is not None:
            raise InputError("argmax compares raw sums, so the last layer can have no top")
    elif model.labels:
        raise InputError(f"a model for {model.task} has no labels")
    if model.task in ("recall", "anomaly") and outputs != model.n_inputs:
        raise InputError(f"a model for {model.task} needs one output for each input")
    if model.task == "anomaly" and last.top is None:
        raise InputError("an anomaly model gives codes, so its last layer needs a top")
    if model.task == "recall" and not (
        len(model.layers) == 1
        and (last.top, last.table is None, model.input_bits) == (1, True, 1)
        and model.code_tops.all()
    ):
        raise InputError("a model for recall is one step layer whose inputs are bits")


def tuple_of(what: str, values: Any, kind: type | tuple[type, ...]) -> tuple[Any, ...]:
    if not isinstance(values, list | tuple | np.ndarray):
        raise InputError(f"{what} must be a list, not {values!r:.40}")
    for value in values:
        if not isinstance(value, kind):
            raise InputError(f"{what} cannot hold {value!r:.40}")
    return tuple(values)
