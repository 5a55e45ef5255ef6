"""hwnn's own scikit-learn estimators."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hwnn
from hwnn.sklearn import Classifier, Regressor

X, CLASSES = load_iris(return_X_y=True, as_frame=True)
NAMES = np.array(["None", "007", "b"])[CLASSES]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hwnn.HwnnWarning")
@pytest.mark.parametrize("estimator", [Classifier(), Regressor()], ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_predictions_are_the_saved_models(tmp_path):
    fitted = Classifier(hidden=(4,), bits=4).fit(X, NAMES)
    fitted.model_.save(tmp_path / "m.json")
    model = hwnn.load(tmp_path / "m.json")
    assert model.input_names == tuple(X.columns) and model.shape == (4, 4, 3)
    assert (fitted.predict(X) == model.predict(X)).all() and fitted.score(X, NAMES) > 0.9


@pytest.mark.parametrize("options", [{}, {"activation": "sigmoid"}, {"rule": "perceptron"}])
def test_likeliest_class_is_the_one_predicted(options):
    fitted = Classifier(**options).fit(X, CLASSES == 1)
    shares = fitted.predict_proba(X)
    assert np.allclose(shares.sum(axis=1), 1) and shares.min() >= 0
    assert (fitted.classes_[shares.argmax(axis=1)] == fitted.predict(X)).all()


def test_grid_search_over_a_pipeline():
    rows = np.random.default_rng(0).uniform(-1, 1, (120, 1))
    pipeline = make_pipeline(StandardScaler(), Regressor())
    search = GridSearchCV(pipeline, {"regressor__hidden": [0, 8]}, cv=2)
    search.fit(rows, 1000 * abs(rows[:, 0]))
    assert search.best_params_ == {"regressor__hidden": 8} and search.best_score_ > 0.95
