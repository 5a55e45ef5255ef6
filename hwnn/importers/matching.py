"""Matching an imported network to the user's rows: its inputs, its task and its labels."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.data import SUPERVISED, Dataset, LabelFinder, as_dataset, holds_classes
from hwnn.errors import InputError, one_of
from hwnn.importers.onnx_graph import read_onnx
from hwnn.importers.original import Original
from hwnn.importers.pipelines import check_equal, read_estimator
from hwnn.model.columns import are_unnamed, find_columns, fold, listing
from hwnn.network import Dense, Network


def read_original(
    source: Any,
    X: Any,
    y: Any = None,
    *,
    task: str | None = None,
    labels: Sequence[Any] | None = None,
    window: int | None = None,
) -> tuple[Original, Dataset]:
    """The float network of an estimator or an ONNX file, and the rows in its order of inputs."""
    if task is not None:
        one_of("--task of an import", task, SUPERVISED)
    if isinstance(source, str | os.PathLike):
        data = as_dataset(X, y, window=window)
        original = read_onnx(Path(source), data)
        data = _in_order(original, data)
    elif hasattr(source, "fit") and hasattr(source, "get_params"):
        original = read_estimator(source)
        if hasattr(X, "columns") and original.input_names and not isinstance(y, str):
            X = X[[X.columns[i] for i in find_columns(original.input_names, [*X.columns], "X")]]
        data = _in_order(original, as_dataset(X, y, window=window))
        check_equal(source, original, data.X)
    else:
        raise InputError(
            f"cannot import a {type(source).__name__}; give a fitted scikit-learn estimator, "
            "or export the model to ONNX and give the file's path"
        )
    original = _with_task(original, data, task, labelled=labels is not None)
    if original.task == "classify":
        return _with_labels(original, data, labels)
    if labels is not None:
        raise InputError(f"--labels has no effect on a model for {original.task}; drop it")
    outputs = original.network.shape[-1]
    if data.y is not None and (data.y[0].size != outputs or data.y.dtype.kind not in "biuf"):
        raise InputError(f"the model gives {outputs} value(s); name a --target of numbers for each")
    return original, data


def _in_order(original: Original, data: Dataset) -> Dataset:
    names, count = original.input_names, original.network.shape[0]
    by_name = not set(map(fold, names)).isdisjoint(map(fold, data.channels))
    if names and data.window == 1 and (by_name or not are_unnamed(data.channels)):
        columns = find_columns(names, data.channels, "the data")
        return replace(data, X=data.X[:, columns], channels=tuple(names))
    if (width := data.X.shape[1]) != count:
        cure = "leave the others out with --ignore or --target" if width > count else "add the rest"
        raise InputError(
            f"the model takes {count} inputs but the data has {width}, "
            f"{listing(data.channels, 20)}; give its inputs in order, and {cure}"
        )
    return replace(data, channels=tuple(names)) if names and data.window == 1 else data


def _with_task(original: Original, data: Dataset, task: str | None, *, labelled: bool) -> Original:
    if original.task is not None:
        if task and (task == "classify") != (original.task == "classify"):
            raise InputError(
                f"--task {task} does not suit a model made to {original.task}; drop it"
            )
        return replace(original, task=task or original.task)
    *hidden, last = original.network.layers
    outputs, notes = len(last.bias), []
    if task is None and data.y is not None:
        few = holds_classes(data.y) and (outputs > 1 or len(np.unique(data.y)) == 2)
        task = "associate" if data.y.ndim > 1 else "classify" if few or outputs > 1 else "regress"
    elif task is None:
        scores = last.activation == ("sigmoid" if outputs == 1 else "linear")
        task = "classify" if scores or labelled else "regress"
        if not labelled and (scores or outputs > 1):
            other = "regress" if scores else "classify"
            notes.append(
                f"The file does not say what its {outputs} output(s) mean, so they are taken for "
                f"{'class scores' if scores else 'values'}; --task {other} says otherwise."
            )
    if task != "classify":
        return replace(original, task=task, notes=notes)
    if last.activation == "relu":  # It ties all negative sums, so they cannot stand in for it.
        ending = [last, Dense(np.eye(outputs), np.zeros(outputs))]
    else:
        ending = [replace(last, activation="linear")]
    return replace(original, network=Network([*hidden, *ending]), task=task, notes=notes)


def _with_labels(
    original: Original, data: Dataset, given: Sequence[Any] | None
) -> tuple[Original, Dataset]:
    count = max(original.network.shape[-1], 2)
    if data.y is not None and data.y.ndim > 1:
        raise InputError("a classifier takes one --target, its class; drop the others")
    labels = list(original.labels if given is None else given)
    if not labels and given is None:
        labels = (
            list(range(count)) if data.y is None else _labels_of(original, data.X, data.y, count)
        )
    if not len(labels) == len(set(map(str, labels))) == count:
        raise InputError(
            f"the model has {count} classes, so it needs as many different labels, "
            f"not {listing(labels) or 'none'}; give them in its order with --labels"
        )
    original = replace(original, labels=labels)
    if data.y is None:
        return original, data
    spellings, rows = np.unique(data.y, return_inverse=True)
    finder = LabelFinder(labels)
    found = [finder.find(str(spelling)) for spelling in spellings]
    if None in found:
        raise InputError(
            f"the model has no class {str(spellings[found.index(None)])!r}, "
            f"only {listing(labels)}; check --target, or rename its classes with --labels"
        )
    return original, replace(data, y=np.array(found)[rows])


def _labels_of(original: Original, X: NDArray[Any], y: NDArray[Any], count: int) -> list[Any]:
    """Name each output after the class that it answers, or else in sorted order."""
    labels, rows = np.unique(y, return_inverse=True)
    if labels.dtype.kind in "iu" and set(labels) <= set(range(count)):
        return list(range(count))
    if len(labels) == count:
        votes = np.zeros((count, count))
        np.add.at(votes, (original.answers(X), rows), 1)
        winners = votes.argmax(axis=1)
        if len(set(winners)) == count:
            labels = labels[winners]
    return labels.tolist()
