"""Fitted scikit-learn estimators, taken directly and by way of skl2onnx."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, preprocessing
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import hwnn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, CLASSES = load_wine(return_X_y=True, as_frame=True)
NAMES = np.array(["007", "NA", "café"])[CLASSES]
AMOUNT = X["proline"] / 100 + X["alcohol"] * 3


def mlp(kind=MLPClassifier, **options):
    return kind(hidden_layer_sizes=(8,), solver="lbfgs", max_iter=30, random_state=0, **options)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (scaled(mlp()), NAMES),
        (scaled(mlp(activation="tanh")), CLASSES * 10 + 10),
        (scaled(mlp(activation="logistic")), CLASSES == 1),
        (scaled(linear_model.Perceptron()), np.where(CLASSES == 0, "yes", "no")),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), LinearSVC()), NAMES),
        (make_pipeline(SimpleImputer(), preprocessing.RobustScaler(), mlp()), NAMES),
        (scaled(PCA(5, whiten=True), linear_model.LogisticRegression()), NAMES),
        (scaled(SelectKBest(k=4), linear_model.RidgeClassifier()), NAMES),
        (GridSearchCV(scaled(LinearSVC()), {"linearsvc__C": [0.1, 1]}, cv=2), NAMES),
        (
            make_pipeline(
                ColumnTransformer(
                    [
                        ("some", StandardScaler(), ["proline", "alcohol"]),
                        ("raw", "passthrough", [6]),
                    ]
                ),
                mlp(),
            ),
            NAMES,
        ),
    ],
)
def test_classifier_keeps_its_answers_and_labels(estimator, y):
    model = hwnn.convert(estimator.fit(X, y), X)
    assert list(model.labels) == sorted(set(y.tolist()))
    assert np.mean(model.predict(X) == estimator.predict(X)) >= 0.99
    assert model.training["agreement"] >= 0.99


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (linear_model.LinearRegression(), AMOUNT),
        (scaled(linear_model.Ridge()), np.c_[AMOUNT, -1000 * X["hue"]]),
        (
            TransformedTargetRegressor(scaled(mlp(MLPRegressor)), transformer=StandardScaler()),
            AMOUNT,
        ),
    ],
)
def test_regressor_gives_the_targets_own_units(estimator, y):
    theirs = estimator.fit(X, y).predict(X)
    errors = hwnn.convert(estimator, X).predict(X) - theirs
    assert np.all((errors**2).mean(axis=0) < 0.001 * theirs.var(axis=0))


def test_several_labels_at_once():
    estimator = scaled(mlp()).fit(X, np.c_[CLASSES == 0, X["hue"] > 1] * 1)
    assert np.mean(hwnn.convert(estimator, X).predict(X) == estimator.predict(X)) >= 0.99


def test_columns_are_matched_by_name():
    estimator = scaled(mlp()).fit(X, NAMES)
    shuffled = X[X.columns[::-1]].rename(columns=str.upper).assign(remark="dry")
    assert hwnn.convert(estimator, shuffled) == hwnn.convert(estimator, X.to_numpy())


@pytest.mark.parametrize(
    ("estimator", "y", "name"),
    [
        (DecisionTreeClassifier(), NAMES, "DecisionTreeClassifier"),
        (scaled(SVC(kernel="linear")), NAMES, "SVC"),
        (make_pipeline(preprocessing.Normalizer(), mlp()), NAMES, "Normalizer"),
        (make_pipeline(preprocessing.FunctionTransformer(np.log), mlp()), NAMES, "calls log"),
        (make_pipeline(SimpleImputer(missing_values=0), mlp()), NAMES, "SimpleImputer"),
        (scaled(linear_model.PoissonRegressor()), AMOUNT, "PoissonRegressor"),
        (StandardScaler(), NAMES, "makes no predictions"),
    ],
)
def test_anything_else_is_refused_by_name(estimator, y, name):
    with pytest.raises(hwnn.InputError, match=name):
        hwnn.convert(estimator.fit(X, y), X)


def test_estimator_must_be_fitted():
    with pytest.raises(hwnn.InputError, match="not fitted"):
        hwnn.convert(scaled(mlp()), X)


def test_fine_tuning_wins_back_what_few_bits_lose():
    estimator = scaled(mlp()).fit(X, NAMES)
    tuned = hwnn.convert(estimator, X.assign(kind=NAMES), "kind", bits=2)
    assert tuned.targets == ("kind",) and tuned.layers[0].weight_bits == 2
    assert np.mean(tuned.predict(X) == NAMES) >= 0.95


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (scaled(mlp()), NAMES),
        (scaled(mlp()), np.where(CLASSES == 0, 20, 10)),
        (scaled(linear_model.LogisticRegression()), NAMES),
        (scaled(linear_model.LogisticRegression()), np.where(CLASSES == 0, "a", "b")),
        (scaled(linear_model.Perceptron()), np.where(CLASSES == 0, 1, -1)),
        (scaled(mlp(MLPRegressor)), AMOUNT),
    ],
)
def test_skl2onnx_files(estimator, y, tmp_path):
    from skl2onnx import to_onnx

    rows = X.to_numpy(np.float32)
    theirs = estimator.fit(rows, y).predict(rows)
    (tmp_path / "m.onnx").write_bytes(to_onnx(estimator, rows[:1]).SerializeToString())
    model = hwnn.convert(tmp_path / "m.onnx", pd.DataFrame(rows, columns=X.columns))
    assert model.input_names == tuple(X.columns)
    if y is AMOUNT:
        assert np.mean((model.predict(rows) - theirs) ** 2) < 0.001 * theirs.var()
    else:
        assert np.mean(model.predict(rows) == theirs) >= 0.99


def test_a_switch_beside_fine_readings_keeps_the_answers():
    from sklearn.linear_model import LinearRegression

    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=400), rng.normal(size=(400, 6))])
    original = LinearRegression().fit(X, X @ [4, 1, 0.7, -0.4, 0.9, -1.3, 0.55])
    assert hwnn.convert(original, X).training["agreement"] > 0.9998
