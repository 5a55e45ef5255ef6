"""Reading a fitted scikit-learn estimator or pipeline as a float network."""

import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from hwnn.errors import InputError
from hwnn.importers.original import Original
from hwnn.importers.signal import Signal
from hwnn.network import Floats, Network

_ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid", "relu": "relu", "tanh": "tanh"}
_CHECKED_ROWS = 500


def read_estimator(estimator: Any) -> Original:
    from sklearn.base import is_classifier
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"the {_name(estimator)} is not fitted; call its fit() first") from None
    steps = _steps(estimator)
    known = [step for step in steps if hasattr(step, "n_features_in_")]
    if not known:
        raise _refusal(steps[-1])
    names = tuple(map(str, getattr(known[0], "feature_names_in_", ())))
    signal = _answers(steps, Signal.of(known[0].n_features_in_), names)
    last = steps[-1]
    if not is_classifier(last):
        return Original(network=signal.network(), task="regress", input_names=names)
    if getattr(last, "out_activation_", "") == "logistic" and len(signal) > 1:  # multi-label
        network = signal.activated("step").network()
        return Original(network=network, task="associate", input_names=names)
    labels = np.asarray(last.classes_).tolist()
    return Original(network=signal.logits(), task="classify", labels=labels, input_names=names)


def check_equal(estimator: Any, original: Original, rows: Floats) -> None:
    """Refuse an estimator that does more than its weights show, such as a link function."""
    rows = rows[:: max(len(rows) // _CHECKED_ROWS, 1)].astype(np.float64)
    table: Any = rows
    if original.input_names and find_spec("pandas"):
        import pandas

        table = pandas.DataFrame(rows, columns=list(original.input_names))
    with warnings.catch_warnings(action="ignore"):
        theirs = np.asarray(estimator.predict(table))
    ours = original.answers(rows)
    if original.task == "classify":
        same = np.array([*original.labels, None], object)[ours.clip(max=len(original.labels))]
        equal = theirs.shape == same.shape and np.mean(theirs == same) >= 0.99
    else:
        theirs = theirs.reshape(len(rows), -1)
        slack = 1e-3 * theirs.std() + 1e-6 * abs(theirs).max()
        equal = theirs.shape == ours.shape and np.allclose(theirs, ours, 0, slack)
    if not equal:
        raise _refusal(_steps(estimator)[-1], "its predictions are not those of its weights alone")


def _name(step: Any) -> str:
    return type(step).__name__


def _refusal(step: Any, cause: str = "it is not a dense network or a linear step") -> InputError:
    return InputError(
        f"cannot import {_name(step)}: {cause}; use scalers, PCA and feature selection, "
        "then an MLP or a linear model"
    )


def _steps(estimator: Any) -> list[Any]:
    """The estimator as a flat list, without the wrappers that change no prediction."""
    if estimator is None or estimator == "passthrough":
        return []
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if _name(estimator) == "Pipeline":
        return [inner for _, step in estimator.steps for inner in _steps(step)]
    return [estimator]


def _answers(steps: Sequence[Any], signal: Signal, names: Sequence[str]) -> Signal:
    """The last step's sums."""
    *transformers, last = steps
    signal = _transformed(transformers, signal, names)
    if not hasattr(last, "predict"):
        raise _refusal(last, "it makes no predictions")
    if _name(last) == "TransformedTargetRegressor":
        inner = _answers(_steps(last.regressor_), signal, () if transformers else names)
        forward = _transformed(_steps(last.transformer_), Signal.of(len(inner)), ()).network()
        return inner.times(*_inverse(forward, last.transformer_))
    if hasattr(last, "coefs_"):
        for number, (weights, bias) in enumerate(zip(last.coefs_, last.intercepts_, strict=True)):
            signal = signal.activated(_ACTIVATIONS[last.activation] if number else "linear")
            signal = signal.times(weights.T, bias)
        return signal
    if not hasattr(last, "coef_") or not hasattr(last, "intercept_"):
        raise _refusal(last)
    if hasattr(last, "support_vectors_") and len(getattr(last, "classes_", ())) > 2:
        raise _refusal(last, "it takes a vote between pairs of classes, unlike LinearSVC")
    weights = last.coef_.toarray() if hasattr(last.coef_, "toarray") else last.coef_
    return signal.times(np.atleast_2d(weights), np.ravel(last.intercept_))


def _inverse(forward: Network, transformer: Any) -> tuple[Floats, Floats]:
    if len(forward.layers) > 1:
        raise _refusal(transformer, "it clips the target")
    matrix = np.linalg.pinv(forward.layers[0].weights)
    return matrix, -matrix @ forward.layers[0].bias


def _transformed(steps: Sequence[Any], signal: Signal, names: Sequence[str]) -> Signal:
    for step in steps:
        if _name(step) == "ColumnTransformer":
            signal = _by_column(step, signal, getattr(step, "feature_names_in_", names))
        elif hasattr(step, "get_support"):
            signal = signal.taken(step.get_support(indices=True))
        elif _name(step) in _TRANSFORMERS:
            signal = _TRANSFORMERS[_name(step)](step, signal)
        else:
            raise _refusal(step)
    return signal


def _by_column(step: Any, signal: Signal, names: Sequence[str]) -> Signal:
    parts = []
    for key, transformer, columns in step.transformers_:
        chosen = _positions(columns, list(names), len(signal))
        if transformer != "drop" and len(chosen):
            part = _transformed(_steps(transformer), signal.taken(chosen), ())
            parts.append(part.scaled((step.transformer_weights or {}).get(key, 1)))
    if any(part.layers != signal.layers for part in parts) and len(parts) > 1:
        raise _refusal(step, "it clips only some of the columns")
    return parts[0].joined(*parts[1:])


def _positions(columns: Any, names: list[str], count: int) -> Any:
    if isinstance(columns, slice):
        start, stop = (
            names.index(x) if isinstance(x, str) else x for x in (columns.start, columns.stop)
        )
        # A slice of names includes its last.
        return np.arange(count)[
            start : stop + 1 if isinstance(columns.stop, str) else stop : columns.step
        ]
    keys = [names.index(x) if isinstance(x, str) else x for x in np.atleast_1d(columns).tolist()]
    return np.arange(count)[keys]


def _standardised(signal: Signal, centre: Any, spread: Any) -> Signal:
    scale = 1.0 if spread is None else 1 / spread.astype(np.float64)
    return signal.scaled(1, 0 if centre is None else -centre).scaled(scale)


def _min_max(step: Any, signal: Signal) -> Signal:
    signal = signal.scaled(step.scale_, step.min_)
    return signal.clipped(*step.feature_range) if step.clip else signal


def _max_abs(step: Any, signal: Signal) -> Signal:
    signal = _standardised(signal, None, step.scale_)
    return signal.clipped(-1, 1) if getattr(step, "clip", False) else signal


def _pca(step: Any, signal: Signal) -> Signal:
    signal = signal.scaled(1, -step.mean_).times(step.components_)
    spread = np.sqrt(step.explained_variance_).clip(min=np.finfo(np.float64).eps)
    return _standardised(signal, None, spread if step.whiten else None)


def _function(step: Any, signal: Signal) -> Signal:
    if step.func is not None:
        raise _refusal(step, f"it calls {getattr(step.func, '__name__', 'a function')}")
    return signal


def _imputer(step: Any, signal: Signal) -> Signal:
    """A reading is never NaN, so there is nothing to fill in."""
    fills_nan = str(step.missing_values) in ("nan", "<NA>", "None")
    if not fills_nan or len(step.get_feature_names_out()) != len(signal) or step.add_indicator:
        raise _refusal(step, "it does more than fill in NaN")
    return signal


_TRANSFORMERS: dict[str, Callable[[Any, Signal], Signal]] = {
    "FunctionTransformer": _function,
    "IncrementalPCA": _pca,
    "KNNImputer": _imputer,
    "MaxAbsScaler": _max_abs,
    "MinMaxScaler": _min_max,
    "PCA": _pca,
    "RobustScaler": lambda step, signal: _standardised(signal, step.center_, step.scale_),
    "SimpleImputer": _imputer,
    "StandardScaler": lambda step, signal: _standardised(
        signal, step.mean_ if step.with_mean else None, step.scale_
    ),
    "TruncatedSVD": lambda step, signal: signal.times(step.components_),
}
