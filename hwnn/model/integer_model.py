"""A whole network: its inputs, layers and outputs, and what it answers."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.errors import InputError, one_of, whole_number
from hwnn.files import write_file
from hwnn.model import file_format
from hwnn.model.columns import as_numbers, fold, input_columns, window_names
from hwnn.model.confidence import Softmax
from hwnn.model.encoding import Encoder, Input
from hwnn.model.evaluation import Evaluator
from hwnn.model.layer import INT32_MAX, INT32_MIN, Bounds, Ints, Layer, signed_bits
from hwnn.model.outputs import Outcome, Output
from hwnn.model.validity import check_layers, check_task, tuple_of
from hwnn.text import render

TASKS = ("classify", "regress", "associate", "recall", "cluster", "anomaly")

Label = str | int | float | bool


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model:
    """A fixed-point network. It cannot change, and none of its sums can leave 32 bits."""

    inputs: Sequence[Input]
    """One per channel. A row holds `window` samples of every channel, oldest sample first."""
    layers: Sequence[Layer]
    task: str = "classify"
    input_bits: int = 0
    """The width of each input's code; by default the least that holds them all."""
    window: int = 1
    labels: Sequence[Label] = ()
    outputs: Sequence[Output] = ()
    targets: Sequence[str] = ()
    """The columns that the model was trained to predict."""
    threshold: int = 0
    """A lone neuron picks the second class, and an anomaly is flagged, above this."""
    max_steps: int = 0
    """The most updates that recall makes."""
    fitted_for: Mapping[str, Any] = field(default_factory=dict)
    """The board and export options that the model was fitted for."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """What training measured. It never changes an answer."""

    def __post_init__(self) -> None:
        def settle(**values: Any) -> None:
            self.__dict__.update(values)

        one_of("task", self.task, TASKS)
        for key, kind in (("inputs", Input), ("layers", Layer), ("outputs", Output)):
            settle(**{key: tuple_of(key, getattr(self, key), kind)})
        if not self.inputs or not self.layers:
            raise InputError("a model needs at least one input and one layer")
        needed_bits = max(max(i.top for i in self.inputs).bit_length(), 1)
        whole_number("the bits of an input's code", needed_bits, 1, 16)
        labels = tuple_of("labels", self.labels, (str, int, float, np.generic))
        settle(
            input_bits=whole_number("input_bits", self.input_bits or needed_bits, needed_bits, 16),
            window=whole_number("window", self.window, 1, limits.COLUMNS),
            threshold=whole_number("threshold", self.threshold, INT32_MIN, INT32_MAX - 1),
            max_steps=whole_number("max_steps", self.max_steps, int(self.task == "recall"), 255),
            targets=tuple_of("targets", self.targets, str),
            labels=tuple(x.item() if isinstance(x, np.generic) else x for x in labels),
            fitted_for=dict(self.fitted_for),
            training=dict(self.training),
        )
        check_layers(self)
        if self.has_classes and not self.labels:
            settle(labels=tuple(range(max(self.n_outputs, 2))))
        if not self.outputs:
            names = self.labels if self.has_classes and self.n_outputs > 1 else ()
            names = names or [f"y{index}" for index in range(self.n_outputs)]
            settle(outputs=tuple(Output(str(name)) for name in names))
        check_task(self)

    # Sizes and ranges

    @property
    def n_inputs(self) -> int:
        return len(self.inputs) * self.window

    @property
    def n_outputs(self) -> int:
        return self.layers[-1].neurons

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_inputs, *(layer.neurons for layer in self.layers))

    @property
    def has_classes(self) -> bool:
        return self.task in ("classify", "cluster")

    @cached_property
    def row_inputs(self) -> tuple[Input, ...]:
        """The encoding of each place in a row."""
        return tuple(self.inputs) * self.window

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return window_names([i.name for i in self.inputs], self.window)

    @cached_property
    def code_tops(self) -> Ints:
        """The largest code at each place in a row."""
        return np.array([i.top for i in self.row_inputs], np.int64)

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        """The exact ranges of each layer."""
        found: list[Bounds] = []
        for layer in self.layers:
            found.append(layer.bounds(found[-1].output_tops if found else self.code_tops))
        return tuple(found)

    @cached_property
    def reading_bits(self) -> int:
        """The width of a raw reading on a device: 16, or 32 where the readings need it."""
        return 16 if all(signed_bits(i.lo, i.hi) <= 16 for i in self.inputs) else 32

    @property
    def score_bits(self) -> int:
        """The signed width that holds every score."""
        last = self.bounds[-1]
        return signed_bits(self.layers[-1].activate(last.low).min(), last.output_tops.max())

    @property
    def largest_answer(self) -> int | None:
        """`None` where the scores are all that the task gives."""
        if self.has_classes:
            return len(self.labels) - 1
        return {"anomaly": 1, "recall": self.max_steps}.get(self.task)

    @property
    def largest_distance(self) -> int:
        return int(np.maximum(self.code_tops, self.bounds[-1].output_tops).sum())

    @cached_property
    def fingerprint(self) -> int:
        """32 bits that tell this model's arithmetic and names from another's."""
        content = self._content()
        del content["fitted_for"], content["training"]
        return int.from_bytes(hashlib.sha256(json.dumps(content).encode()).digest()[:4])

    # Evaluation of rows in the user's units

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels, values in the target's own units, recalled patterns or anomaly flags."""
        return self._over_rows(X, lambda codes: self.interpret(self._run(codes)))

    def encode(self, X: Any) -> Ints:
        """The unsigned codes that enter the first layer."""
        return self._over_rows(X, lambda codes: codes.astype(np.int64))

    def scores(self, X: Any) -> Ints:
        """The last layer's integers."""
        return self._over_rows(X, lambda codes: self._run(codes).scores.astype(np.int64))

    def values(self, X: Any) -> NDArray[np.float64]:
        """What the scores stand for: logits, fuzzy truth values, or the targets' own units."""
        return self._over_rows(X, lambda codes: self.values_of(self._run(codes).scores))

    def confidence(self, X: Any) -> Ints:
        """How sure the model is of each row's class, in percent."""
        if not self.has_classes:
            raise InputError(f"a model for {self.task} has no classes, and so no confidence")
        return self._over_rows(X, lambda codes: self.confidence_of(self.run(codes).scores))

    def anomaly_score(self, X: Any) -> Ints:
        """The summed absolute difference between each row's codes and their reconstruction."""
        if self.task != "anomaly":
            raise InputError(f"a model for {self.task} has no anomaly score; use task='anomaly'")
        return self._over_rows(X, lambda codes: self._run(codes).distances)

    def outcomes(self, X: Any) -> Iterator[Outcome]:
        """All the integers that a device would give, for some of the rows at a time."""
        return (self.run(self.encoder.codes(chunk)) for chunk in self._chunks(X))

    def readings(self, X: Any) -> Ints:
        """The integers to give a device's integer path, saturated to `reading_bits`."""
        return np.concatenate(
            [
                self.encoder.readings(np.nan_to_num(chunk, nan=-np.inf), self.reading_bits)
                for chunk in self._chunks(X)
            ]
        )

    # Evaluation of codes, as a device does it

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.row_inputs)

    @property
    def softmax(self) -> Softmax:
        return Softmax.for_scale(self.outputs[0].scale)

    def run(self, codes: NDArray[Any]) -> Outcome:
        outcome = self._run(codes)
        return Outcome(outcome.scores.astype(np.int64), outcome.answers, outcome.distances)

    def interpret(self, outcome: Outcome) -> NDArray[Any]:
        """What `predict` gives for the integers that a device gave."""
        if self.has_classes:
            return self._label_array[outcome.answers]
        if self.task == "anomaly":
            return np.asarray(outcome.answers)
        values = self.values_of(outcome.scores)
        if self.layers[-1].top == 1 and all(o.scale % 1 == o.offset % 1 == 0 for o in self.outputs):
            values = values.astype(np.int64)
        return values[:, 0] if self.task == "regress" and self.n_outputs == 1 else values

    def values_of(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        scales, offsets = np.array([(o.scale, o.offset) for o in self.outputs]).T
        return scores * scales + offsets

    def confidence_of(self, scores: Ints) -> Ints:
        last = self.layers[-1]
        if self.n_outputs > 1:
            return self.softmax.percent(scores.max(axis=1, keepdims=True) - scores)
        if last.top is None:
            return self.softmax.percent(np.abs(scores - self.threshold) * [0, 1])
        full = max(last.top if last.table is None else int(last.table[-1]), 1)
        share = np.where(scores > self.threshold, scores, full - scores)[:, 0]
        return (100 * share + full // 2) // full

    @cached_property
    def _evaluate(self) -> Evaluator:
        return Evaluator(self.layers, self.bounds)

    @cached_property
    def _label_array(self) -> NDArray[Any]:
        return np.array(self.labels, object if len(set(map(type, self.labels))) > 1 else None)

    def _run(self, codes: NDArray[Any]) -> Outcome:
        """As `run`, but the scores may stay in floats."""
        if self.task == "recall":
            state, steps = codes, np.zeros(len(codes), np.int64)
            for _ in range(self.max_steps):
                state, before = self._evaluate(state), state
                changed = (state != before).any(axis=1)
                if not changed.any():
                    break
                steps += changed
            return Outcome(state, steps)
        scores = self._evaluate(codes)
        if self.task == "anomaly":
            distances = np.abs(scores - codes).sum(axis=1, dtype=np.int64)
            return Outcome(scores, (distances > self.threshold).astype(np.int64), distances)
        if not self.has_classes:
            return Outcome(scores)
        if self.n_outputs == 1:
            return Outcome(scores, (scores[:, 0].astype(np.int64) > self.threshold) * 1)
        return Outcome(scores, scores.argmax(axis=1))

    def _over_rows(self, X: Any, compute: Callable[[NDArray[Any]], Any]) -> NDArray[Any]:
        return np.concatenate([compute(self.encoder.codes(chunk)) for chunk in self._chunks(X)])

    def _is_named_row(self, series: Any) -> bool:
        """Whether a pandas series is one row of a frame, and not a lone input's column."""
        names = [name for name in series.index if isinstance(name, str)]
        if self.n_inputs == 1:
            return fold(self.input_names[0]) in map(fold, names)
        return bool(names)

    def _chunks(self, X: Any) -> Iterator[NDArray[Any]]:
        """The rows of `X`, a cache-sized piece at a time."""
        if hasattr(X, "iloc") and X.ndim == 1 and self._is_named_row(X):
            X = X.to_frame().T
        if hasattr(X, "iloc") and X.ndim == 2 and any(isinstance(c, str) for c in X.columns):
            X = X.iloc[:, input_columns(self.input_names, list(X.columns), "the data frame")]
        rows = as_numbers(X)
        flat = rows.ndim == 1 and self.n_inputs in (1, len(rows))
        if flat or rows.shape[-2:] == (self.window, len(self.inputs)):
            rows = rows.reshape(-1, self.n_inputs)
        if rows.shape[1:] != (self.n_inputs,):
            raise InputError(
                f"the model takes rows of {self.n_inputs} readings, not the shape {rows.shape}"
            )
        size = max(2**16 // max(self.shape), 256)
        for start in range(0, max(len(rows), 1), size):
            chunk = rows[start : start + size]
            if self.task != "recall" and chunk.size and np.isnan(chunk.min()):
                row, column = np.argwhere(np.isnan(chunk))[0]
                raise InputError(
                    f"row {start + row}, input {self.input_names[column]!r} is NaN; "
                    "fill it in or drop the row"
                )
            yield chunk

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(path, self.to_json())

    def to_json(self) -> str:
        return file_format.dumps(self._content())

    def _content(self) -> dict[str, Any]:
        last = ("inputs", "outputs", "layers")
        names = [f.name for f in fields(self) if f.name not in last] + list(last)
        return {name: file_format.plain(getattr(self, name)) for name in names}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._content() == other._content()

    def __hash__(self) -> int:
        return self.fingerprint

    def _repr_html_(self) -> str:
        return render("model_card.html.j2", model=self)

    def __repr__(self) -> str:
        return f"<hwnn.Model: {self.task}, {'-'.join(map(str, self.shape))}>"
