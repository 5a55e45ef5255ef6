"""What each ONNX operator does to one row, as the operator specification defines it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.importers.signal import Signal, Unsupported
from hwnn.network import Network

_REAL_TYPES = {1: "FLOAT", 10: "FLOAT16", 11: "DOUBLE", 16: "BFLOAT16"}


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor that depends on the readings, for a batch of one row."""

    signal: Signal
    shape: tuple[int, ...]

    @property
    def positions(self) -> NDArray[np.int64]:
        return np.arange(len(self.signal), dtype=np.int64).reshape(self.shape)

    def moved(self, positions: NDArray[Any]) -> "Tensor":
        return Tensor(self.signal.taken(positions.ravel().astype(np.intp)), positions.shape)

    def scaled(self, scale: Any, offset: Any = 0.0) -> "Tensor":
        positions, scale, offset = np.broadcast_arrays(self.positions, scale, offset)
        signal = self.moved(positions).signal.scaled(scale.ravel(), offset.ravel())
        return Tensor(signal, positions.shape)


@dataclass(frozen=True, eq=False)
class Classes:
    """Probabilities of classes, or with `chosen`, the label of the likeliest."""

    logits: Network
    shape: tuple[int, ...] = ()
    labels: Sequence[Any] = ()
    chosen: bool = False


@dataclass(frozen=True)
class Node:
    inputs: Sequence[Any]
    """Tensors, classes, constant arrays, and None where an optional input is left out."""
    attributes: Mapping[str, Any]
    opset: int
    outputs: int

    def tensor(self, index: int = 0) -> Tensor:
        if not isinstance(self.inputs[index], Tensor):
            classes = any(isinstance(value, Classes) for value in self.inputs)
            raise Unsupported(
                "it works on the result of a Softmax or ArgMax"
                if classes
                else "its weights or settings depend on the readings"
            )
        return self.inputs[index]

    def constant(self, index: int, default: Any = None) -> NDArray[np.float64]:
        value = self.inputs[index] if index < len(self.inputs) else None
        if isinstance(value, Tensor | Classes):
            raise Unsupported("two of its inputs depend on the readings")
        if value is None and default is None:
            raise Unsupported(f"it lacks input {index + 1}")
        return np.asarray(default if value is None else value, np.float64)

    def tensor_and_constant(self) -> tuple[Tensor, NDArray[np.float64]]:
        first = isinstance(self.inputs[0], Tensor | Classes)
        tensor, constant = self.tensor(0 if first else 1), self.constant(1 if first else 0)
        if self.attributes.get("broadcast") and "axis" in self.attributes:  # before opset 7
            after = len(tensor.shape) - self.attributes["axis"] - constant.ndim
            constant = constant.reshape(constant.shape + (1,) * after)
        return tensor, constant


def _add(node: Node, sign: int = 1) -> Any:
    """The first input, plus `sign` times each of the others."""
    total = node.inputs[0]
    for other in node.inputs[1:]:
        if isinstance(total, np.ndarray) and isinstance(other, np.ndarray):
            total = total + sign * other
        elif isinstance(total, Tensor) and isinstance(other, Tensor):
            mine, theirs = np.broadcast_arrays(total.positions, other.positions)
            signal = total.moved(mine).signal.plus(other.moved(theirs).signal.scaled(sign))
            total = Tensor(signal, mine.shape)
        else:
            tensor, constant = replace(node, inputs=[total, other]).tensor_and_constant()
            first = tensor is total
            total = tensor.scaled(1, sign * constant) if first else tensor.scaled(sign, constant)
    return total


def _multiply(node: Node) -> Tensor:
    tensor, constant = node.tensor_and_constant()
    return tensor.scaled(constant)


def _divide(node: Node) -> Tensor:
    tensor, constant = node.tensor_and_constant()
    if tensor is not node.inputs[0]:
        raise Unsupported("it divides by a value that depends on the readings")
    if node.inputs[1].dtype.kind in "iu":
        raise Unsupported("it divides whole numbers, which drops the remainder")
    return tensor.scaled(1 / constant)


def _product(left: Any, right: Any) -> Tensor:
    """`left @ right`, as NumPy defines it, where one of them is a constant."""
    first = isinstance(left, Tensor)
    tensor, matrix = (left, right) if first else (right, left)
    if not isinstance(tensor, Tensor) or not isinstance(matrix, np.ndarray):
        raise Unsupported("it needs constant weights, and a layer's values as its other input")
    matrix = matrix.astype(np.float64)
    shape = (np.zeros(tensor.shape) @ matrix if first else matrix @ np.zeros(tensor.shape)).shape
    summed = tensor.shape[-1 if first or len(tensor.shape) == 1 else -2]
    if summed != len(tensor.signal) or prod(matrix.shape[:-2]) != 1:
        raise Unsupported("it applies its weights to several parts of a row, so it is not dense")
    weights = matrix.reshape(summed, -1).T if first else matrix.reshape(-1, summed)
    return Tensor(tensor.signal.times(weights), shape)


def _gemm(node: Node) -> Tensor:
    def operand(value: Any, flag: str) -> Any:
        if not node.attributes.get(flag):
            return value
        return value.moved(value.positions.T) if isinstance(value, Tensor) else np.transpose(value)

    product = _product(operand(node.inputs[0], "transA"), operand(node.inputs[1], "transB"))
    product = product.scaled(node.attributes.get("alpha", 1.0))
    beta, added = node.attributes.get("beta", 1.0), (*node.inputs, None)[2]
    if isinstance(added, Tensor):
        return _add(replace(node, inputs=[product, added.scaled(beta)]))
    return product.scaled(1, beta * node.constant(2, 0))


def _batch_norm(node: Node) -> Tensor:
    if node.attributes.get("training_mode") or node.outputs > 1:
        raise Unsupported("it is in training mode; export the model after .eval()")
    tensor = node.tensor()
    rank = len(tensor.shape)
    scale, bias, mean, variance = (
        value.reshape(value.shape + (1,) * (rank - 1 - value.ndim))  # Channels are axis 1.
        for value in map(node.constant, range(1, 5))
    )
    scale = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return tensor.scaled(scale, bias - mean * scale)


def _dropout(node: Node) -> Any:
    if node.constant(2, 0).any():
        raise Unsupported("it is in training mode; export the model after .eval()")
    return node.inputs[0]


def _scaler(node: Node) -> Tensor:
    offset, scale = (
        np.array(node.attributes.get(key, usual)) for key, usual in (("offset", 0), ("scale", 1))
    )
    return node.tensor().scaled(scale, -offset * scale)


def _imputer(node: Node) -> Tensor:
    if not np.isnan(node.attributes.get("replaced_value_float", 0)):
        raise Unsupported("it replaces a value other than NaN")
    return node.tensor()


def _each(change: Callable[[Signal, Node], Signal]) -> Callable[[Node], Tensor]:
    return lambda node: Tensor(change(node.tensor().signal, node), node.tensor().shape)


def _clip(signal: Signal, node: Node) -> Signal:
    low = node.constant(1, node.attributes.get("min", -np.inf)).item()
    high = node.constant(2, node.attributes.get("max", np.inf)).item()
    # The largest float32 stands for no bound.
    return signal.clipped(low if low > -1e38 else -np.inf, high if high < 1e38 else np.inf)


def _bound(node: Node, *, upper: bool) -> Tensor:
    tensor, limit = node.tensor_and_constant()
    if len(node.inputs) != 2 or np.ptp(limit):
        raise Unsupported("it compares with more than one bound")
    tensor, bound = tensor.scaled(np.ones(limit.shape)), limit.flat[0]
    low, high = (-np.inf, bound) if upper else (bound, np.inf)
    return replace(tensor, signal=tensor.signal.clipped(low, high))


def _hard_sigmoid(signal: Signal, node: Node) -> Signal:
    slope, offset = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    return signal.scaled(slope, offset).clipped(0, 1)


def _prelu(signal: Signal, node: Node) -> Signal:
    return signal.leaky(np.broadcast_to(node.constant(1), node.tensor().shape).ravel())


def _cast(node: Node) -> Any:
    value, real = node.inputs[0], node.attributes.get("to") in (*_REAL_TYPES, *_REAL_TYPES.values())
    if real or (isinstance(value, Classes) and value.chosen):
        return value
    raise Unsupported("it rounds values to whole numbers or turns them into text")


def _softmax(node: Node) -> Classes:
    if isinstance(node.inputs[0], Classes) and not node.inputs[0].chosen:
        return node.inputs[0]  # A second softmax keeps the order.
    shape = node.tensor().shape
    axis = node.attributes.get("axis", 1 if node.opset < 13 else -1)
    count = prod(shape[axis:]) if node.opset < 13 else shape[axis]
    return _classes(node.tensor(), count)


def _classes(tensor: Tensor, count: int) -> Classes:
    if count != len(tensor.signal) or count < 2:
        raise Unsupported("it does not compare all of a row's values, two or more, at once")
    return Classes(tensor.signal.logits(), tensor.shape)


def _argmax(node: Node) -> Classes:
    if node.attributes.get("select_last_index"):
        raise Unsupported("it gives a tie to the last class, and hwnn gives it to the first")
    value = node.inputs[0]
    count = value.shape[node.attributes.get("axis", 0)] if value.shape else 0
    if isinstance(value, Tensor):
        value = _classes(value, count)
    elif value.chosen or count != prod(value.shape):
        raise Unsupported("it does not compare the classes of one row")
    return replace(value, labels=(), chosen=True)


def _greater(node: Node) -> Classes:
    tensor, threshold = node.tensor(), node.constant(1)
    if len(tensor.signal) > 1 or threshold.size > 1:
        raise Unsupported("it compares several values with a threshold")
    return Classes(tensor.signal.above(threshold.item()), chosen=True)


def _keeps_order(node: Node) -> Classes:
    """Log and Exp, which change probabilities but not which is the largest."""
    if not isinstance(node.inputs[0], Classes) or node.inputs[0].chosen:
        raise Unsupported("it is supported only after a Softmax")
    return node.inputs[0]


def _labels(node: Node, *keys: str) -> list[Any]:
    return next((node.attributes[key] for key in keys if node.attributes.get(key)), [])


def _zip_map(node: Node) -> Classes:
    value = node.inputs[0]
    classes = value if isinstance(value, Classes) else _classes(value, value.shape[-1])
    return replace(classes, labels=_labels(node, "classlabels_strings", "classlabels_int64s"))


def _linear(node: Node, count: int) -> Tensor:
    weights = np.reshape(node.attributes["coefficients"], (count, -1))
    signal = node.tensor().signal.times(weights, np.array(node.attributes.get("intercepts", 0)))
    return Tensor(signal, (1, count))


def _linear_regressor(node: Node) -> Tensor:
    if (transform := node.attributes.get("post_transform", "NONE")) != "NONE":
        raise Unsupported(f"it has the post_transform {transform}")
    return _linear(node, node.attributes.get("targets", 1))


def _linear_classifier(node: Node) -> list[Classes]:
    count = len(node.attributes["coefficients"]) // len(node.tensor().signal)
    labels = _labels(node, "classlabels_strings", "classlabels_ints")
    signal = _linear(node, max(count, 1)).signal
    if count == 2:  # scikit-learn's one neuron, written out as itself and its negative
        signal = signal.times(np.array([[-0.5, 0.5]]))
    scores = Classes(signal.logits(), (1, len(labels)), labels)
    return [replace(scores, chosen=True), scores]


OPERATORS: dict[str, Callable[[Node], Any]] = {
    "Abs": _each(lambda signal, node: signal.leaky(-1)),
    "Add": _add,
    "ArgMax": _argmax,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _each(_clip),
    "Div": _divide,
    "Dropout": _dropout,
    "Exp": _keeps_order,
    "Gemm": _gemm,
    "Greater": _greater,
    "HardSigmoid": _each(_hard_sigmoid),
    "Identity": lambda node: node.inputs[0],
    "Imputer": _imputer,
    "LeakyRelu": _each(lambda signal, node: signal.leaky(node.attributes.get("alpha", 0.01))),
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "Log": _keeps_order,
    "LogSoftmax": _softmax,
    "MatMul": lambda node: _product(*node.inputs),
    "Max": lambda node: _bound(node, upper=False),
    "Min": lambda node: _bound(node, upper=True),
    "Mul": _multiply,
    "Neg": _each(lambda signal, node: signal.scaled(-1)),
    "PRelu": _each(_prelu),
    "Relu": _each(lambda signal, node: signal.activated("relu")),
    "Scaler": _scaler,
    "Sigmoid": _each(lambda signal, node: signal.activated("sigmoid")),
    "Softmax": _softmax,
    "Sub": lambda node: _add(node, -1),
    "Sum": _add,
    "Tanh": _each(lambda signal, node: signal.activated("tanh")),
    "ZipMap": _zip_map,
}
