"""scikit-learn estimators whose predictions are the integer model's, and so a device's."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import hwnn
from hwnn import tools
from hwnn.data import as_dataset, column_names

tools.require("scikit-learn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    def __init__(
        self,
        *,
        hidden: Any = None,
        activation: str | None = None,
        slope: float | None = None,
        rule: str | None = None,
        bits: int | None = None,
        activation_bits: int | None = None,
        input_bits: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.slope = slope
        self.rule = rule
        self.bits = bits
        self.activation_bits = activation_bits
        self.input_bits = input_bits
        self.random_state = random_state

    def _train(self, X: Any, y: Any, targets: tuple[str, ...], **options: Any) -> None:
        data = as_dataset(X, y)
        channels = tuple(getattr(self, "feature_names_in_", data.channels))
        options |= self.get_params()
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        # Cross-validation does its own holding out, so the model learns from every row.
        data = replace(data, channels=channels, targets=targets)
        self.model_ = hwnn.train(data, seed=seed, holdout=False, **options)

    def _rows(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return validate_data(self, X, reset=False)


class Classifier(ClassifierMixin, _Estimator):
    """A fixed-point classifier. The parameters are `hwnn.train`'s, and `model_` is its result."""

    def fit(self, X: Any, y: Any) -> Self:
        targets = column_names(y)
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) == 1:
            raise hwnn.InputError("y holds one class only; add rows of another")
        self._train(X, y, targets, task="classify")
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        rows = self._rows(X)
        return self.classes_[self.model_.run(self.model_.encode(rows)).answers]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The softmax of what the scores stand for. The likeliest class is the one predicted."""
        rows, model = self._rows(X), self.model_
        if model.n_outputs > 1:
            logits = model.values(rows)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        last, scores = model.layers[-1], model.scores(rows)[:, 0]
        if last.top is None:
            second = np.tanh((scores - model.threshold) * model.outputs[0].scale / 2) / 2 + 0.5
        else:
            second = scores / (last.top if last.table is None else last.table[0] + last.table[-1])
        return np.stack([1 - second, second], axis=1)


class Regressor(RegressorMixin, _Estimator):
    """A fixed-point regressor. The parameters are `hwnn.train`'s, and `model_` is its result."""

    def fit(self, X: Any, y: Any) -> Self:
        targets = column_names(y)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._flat = y.ndim == 1
        self._train(X, y, targets, task="regress")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        rows = self._rows(X)
        values = self.model_.values(rows)
        return values[:, 0] if self._flat else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
