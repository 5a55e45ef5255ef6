"""Reading an ONNX file as a float network, by following one row through its graph."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from hwnn import limits, tools
from hwnn.data import Dataset
from hwnn.errors import InputError, warn
from hwnn.importers.onnx_operators import OPERATORS, Classes, Node, Tensor
from hwnn.importers.original import Original
from hwnn.importers.signal import Signal, Unsupported
from hwnn.model.columns import listing

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_MOVES = {"ArrayFeatureExtractor", "Concat", "Gather", "Slice", "Split", "Transpose", *_RESHAPES}
"""Operators that only rearrange values, so that running them on positions shows where each goes."""
_FOLDED = {"CastLike", "Constant", "DequantizeLinear", "Pow", "Reciprocal", "ReduceProd", "Sqrt"}
"""Operators that are supported on constants only."""
_PICKLED = "which hwnn never unpickles; load it yourself and pass it to hwnn.convert, or use"
_OTHER_FORMATS = {
    (".pkl", ".pickle", ".joblib", ".sav"): f"a pickle, {_PICKLED} skl2onnx",
    (".pt", ".pth", ".ckpt"): "a PyTorch file; save it as ONNX with torch.onnx.export",
    (".h5", ".keras"): "a Keras file; save it as ONNX with model.export(..., format='onnx')",
    (".tflite",): "a TensorFlow Lite file; convert it to ONNX with tf2onnx",
}


def read_onnx(path: Path, data: Dataset) -> Original:
    """`data` gives the size of any input whose shape the file does not record."""
    model = _load(path)
    walk = _Walk(model, path)
    names = walk.feed(data)
    for number, node in enumerate(model.graph.node, 1):
        walk.step(node, number)
    result = walk.result()
    if isinstance(result, Classes):
        return Original(
            network=result.logits, task="classify", labels=result.labels, input_names=names
        )
    # skl2onnx gives every classifier a label output, so anything else of its is a regressor.
    task = "regress" if model.producer_name == "skl2onnx" else None
    return Original(network=result.network(), task=task, input_names=names)


def _load(path: Path) -> Any:
    for suffixes, what in _OTHER_FORMATS.items():
        if path.suffix.lower() in suffixes:
            raise InputError(f"{path} is {what}")
    onnx = tools.module("onnx")
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
    from onnx import external_data_helper, inliner

    try:
        size = path.stat().st_size
        limits.check(size, limits.ONNX_FILE_BYTES, f"bytes in {path}", "use a smaller model")
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except DecodeError:
        model = None
    if model is None or not model.graph.output:
        raise InputError(f"{path} is not an ONNX model, or is damaged; export it again")
    count = sum(prod(tensor.dims) for tensor in model.graph.initializer)
    limits.check(count, 2 * limits.WEIGHTS, f"numbers in {path}", "use a smaller network")
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError):
        entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
        sides = sorted({entry.value for entry in entries if entry.key == "location"})
        raise InputError(
            f"{path} keeps its weights in {listing(sides)}, which is missing, damaged or in "
            "another folder; copy it beside the model"
        ) from None
    return inliner.inline_local_functions(model) if model.functions else model


class _Walk:
    """Each named value: a constant, a `Tensor`, `Classes`, or the error that stands for it."""

    def __init__(self, model: Any, path: Path) -> None:
        self._onnx = tools.module("onnx")
        self._graph, self._path = model.graph, path
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._opsets[""] = self._opsets.pop("ai.onnx", self._opsets.get("", 1))
        self._batch = 1
        self._values: dict[str, Any] = {}
        for tensor in model.graph.initializer:
            try:
                self._values[tensor.name] = self._onnx.numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError):
                raise InputError(f"{path}: {tensor.name!r} is damaged; export it again") from None

    def feed(self, data: Dataset) -> tuple[str, ...]:
        """Start from the graph's inputs, and return their names if each is one column."""
        # Older exporters list the weights among the inputs.
        inputs = [value for value in self._graph.input if value.name not in self._values]
        if not inputs:
            raise InputError(f"{self._path} has no inputs; export it again")
        shapes = [self._row_shape(value, data if len(inputs) == 1 else None) for value in inputs]
        count = sum(map(prod, shapes))
        limits.check(count, limits.COLUMNS, f"inputs of {self._path}", "use a smaller network")
        row, start = Tensor(Signal.of(count), (count,)), 0
        for value, shape in zip(inputs, shapes, strict=True):
            positions = np.arange(start, start + prod(shape)).reshape(shape)
            if shape[1:] == (len(data.channels), data.window) != shape[:0:-1] and data.window > 1:
                positions = positions.reshape(1, data.window, -1).swapaxes(1, 2)  # channels first
            self._values[value.name] = row.moved(positions)
            start += positions.size
        return tuple(value.name for value in inputs) if len(inputs) == count > 1 else ()

    def _row_shape(self, value: Any, data: Dataset | None) -> tuple[int, ...]:
        sizes = [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim] or [0, 0]
        width = data.X.shape[1] if data else 1
        if len(sizes) == 1:
            return (sizes[0] or width,)
        if sizes[1:] == [1] and sizes[0] == width:  # a column vector
            return (width, 1)
        self._batch, *inner = sizes
        if inner.count(0) > 1:
            raise InputError(
                f"{self._path}: input {value.name!r} has several free dimensions; "
                "export it with only the batch size free"
            )
        return (1, *(size or max(width // prod(filter(None, inner)), 1) for size in inner))

    def step(self, node: Any, number: int) -> None:
        unknown = Unsupported(
            f"{self._path} is damaged: node {number} uses a value before it is set"
        )
        inputs = [self._values.get(name, unknown) if name else None for name in node.input]
        results = [value for value in inputs if isinstance(value, Unsupported)][:1]
        results *= len(node.output)
        try:
            with np.errstate(all="ignore"):
                results = results or self._apply(node, inputs)
        except Unsupported as error:
            results = [self._refusal(node, number, str(error))] * len(node.output)
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError) as error:
            cause = f"its inputs or attributes do not fit together ({str(error)[:200]})"
            results = [self._refusal(node, number, cause)] * len(node.output)
        self._values.update(zip(node.output, results, strict=False))

    def _refusal(self, node: Any, number: int, cause: str) -> Unsupported:
        name = f" {node.name!r:.80}" if node.name.strip() else ""
        kind = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        cure = "" if ";" in cause else "; use a chain of dense layers with ReLU, sigmoid or tanh"
        return Unsupported(
            f"{self._path}: cannot import {kind} (node {number}{name}): {cause}{cure}"
        )

    def _apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        kind = node.op_type if node.domain in _DOMAINS else ""
        live = [value for value in inputs if isinstance(value, Tensor | Classes)]
        if not live and (kind in OPERATORS or kind in _MOVES | _FOLDED):
            return self._run(node, inputs)
        if kind == "Shape":
            return self._run(node, [np.zeros(inputs[0].shape)])
        if kind == "CastLike" and not isinstance(inputs[0], Tensor | Classes):
            return [inputs[0].astype(np.float32)]
        if kind in _MOVES:
            if all(isinstance(value, Tensor) for value in live):
                return self._move(node, inputs)
            return [self._move_classes(node, inputs)]
        if kind not in OPERATORS:
            raise Unsupported("hwnn has no such operator")
        attributes = {
            entry.name: _text(self._onnx.helper.get_attribute_value(entry))
            for entry in node.attribute
        }
        outputs = sum(map(bool, node.output))
        result = OPERATORS[kind](Node(inputs, attributes, self._opsets[""], outputs))
        return result if isinstance(result, list) else [result]

    def _run(self, node: Any, inputs: list[Any]) -> list[Any]:
        """Run one node on arrays, with ONNX's own reference implementation."""
        from onnx.reference import ReferenceEvaluator

        helper = self._onnx.helper
        # One value may be two inputs, and a blank name means that an input is left out.
        names = [f"in{index}" if name else "" for index, name in enumerate(node.input)]
        outputs = [f"out{index}" for index in range(len(node.output))]
        domain = "" if node.domain == "ai.onnx" else node.domain
        alone = helper.make_node(node.op_type, names, outputs, domain=domain)
        alone.attribute.extend(node.attribute)
        feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
        ends = ([*map(helper.make_empty_tensor_value_info, end)] for end in (feeds, outputs))
        graph = helper.make_graph([alone], "node", *ends)
        results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)
        return [np.asarray(result) for result in results]

    def _move(self, node: Any, inputs: list[Any]) -> list[Tensor]:
        moved = inputs if node.op_type == "Concat" else inputs[:1]
        settings = inputs[len(moved) :]
        if any(isinstance(value, Tensor) for value in settings):
            raise Unsupported("its indices or shape depend on the readings")
        if not all(isinstance(value, Tensor) for value in moved):
            raise Unsupported("it mixes constants with values that depend on the readings")
        sizes = settings[0].tolist() if node.op_type == "Reshape" and settings else []
        if sizes[:1] == [self._batch] and prod(sizes) != len(moved[0].signal):
            settings = [np.array([1, *sizes[1:]])]  # It names the batch size of the export.
        signal = moved[0].signal.joined(*(tensor.signal for tensor in moved[1:]))
        starts = np.cumsum([0, *(len(tensor.signal) for tensor in moved)])
        positions = [tensor.positions + start for tensor, start in zip(moved, starts, strict=False)]
        whole = Tensor(signal, (len(signal),))
        return [whole.moved(result) for result in self._run(node, [*positions, *settings])]

    def _move_classes(self, node: Any, inputs: list[Any]) -> Classes:
        first, last = inputs[0], inputs[-1]
        looks_up = node.op_type in ("ArrayFeatureExtractor", "Gather")
        if looks_up and isinstance(first, np.ndarray) and last.chosen and not last.labels:
            return replace(last, labels=_text(first.ravel().tolist()))
        if node.op_type in _RESHAPES:
            if first.chosen:
                return first
            return replace(
                first, shape=self._run(node, [np.zeros(first.shape), *inputs[1:]])[0].shape
            )
        raise Unsupported("it rearranges the result of a Softmax or ArgMax")

    def result(self) -> Signal | Classes:
        unset = Unsupported(f"{self._path} has an output that ignores its inputs; export it again")
        outputs = {value.name: self._values.get(value.name, unset) for value in self._graph.output}
        for name, value in outputs.items():
            # Exporters give probabilities beside the label, and the label says all that is needed.
            if isinstance(value, Classes) and value.chosen:
                if others := [key for key in outputs if key != name and "prob" not in key]:
                    warn(f"only output {name!r} of {self._path} is imported, not {listing(others)}")
                return value
        values = [*outputs.values()]
        for value in values:
            if not isinstance(value, Tensor | Classes):
                raise value if isinstance(value, Unsupported) else unset
        if len(values) == 1:
            return values[0] if isinstance(values[0], Classes) else values[0].signal
        tensors = [value.signal for value in values if isinstance(value, Tensor)]
        if len(tensors) < len(values) or len({signal.layers for signal in tensors}) > 1:
            raise InputError(
                f"{self._path} has outputs of different kinds, {listing([*outputs])}; "
                "export it with just the one that you need"
            )
        return tensors[0].joined(*tensors[1:])


def _text(value: Any) -> Any:
    """An attribute with its strings, which ONNX keeps as UTF-8, decoded."""
    if isinstance(value, list):
        return [_text(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
