"""Every training option changes the model, or is refused by name."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_digits

import hwnn
from hwnn import InputError
from hwnn.model import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("ignore::hwnn.HwnnWarning")

_rng = np.random.default_rng(0)
X = _rng.normal(size=(16, 3)) @ _rng.normal(size=(3, 6)) + _rng.normal(0, 0.1, (16, 6))
JOBS = {
    "classify": {"X": X, "y": X[:, :3].argmax(axis=1)},
    "perceptron": {"X": X, "y": X[:, 0] > 0, "rule": "perceptron"},
    "regress": {"X": X, "y": X[:, 0] * X[:, 1]},
    "associate": {"X": X, "y": X[:, :2] > 0},
    "cluster": {"X": X, "task": "cluster"},
    "anomaly": {"X": X, "task": "anomaly"},
    "recall": {"X": _rng.integers(2, size=(3, 48)), "task": "recall"},
}
OPTIONS = [
    ("hidden", 2),
    ("activation", "tanh"),
    ("slope", 2),
    ("bits", 3),
    ("activation_bits", 3),
    ("input_bits", 3),
    ("clusters", 7),
    ("rule", "hebb"),
]


@cache
def usual(job):
    return hwnn.train(**JOBS[job])


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("key", "value"), OPTIONS)
def test_no_option_is_ignored(job, key, value):
    if (job, key) == ("anomaly", "hidden"):
        value = usual(job).shape[1] + 1
    try:
        model = hwnn.train(**JOBS[job] | {key: value})
    except InputError as error:
        assert "--" + key.replace("_", "-") in str(error)
    else:
        assert model.fingerprint != usual(job).fingerprint


@pytest.mark.parametrize(
    ("job", "options", "words"),
    [
        ("classify", {"bits": 0}, "--bits must be a whole number from 1 to 16"),
        ("classify", {"seed": -1}, "--seed must"),
        ("classify", {"hidden": "32"}, "--hidden must be layer sizes"),
        ("classify", {"hidden": (8, 0)}, "a size in --hidden"),
        ("classify", {"hidden": (4000, 4000)}, "weights is past the limit"),
        ("classify", {"activation": "gelu"}, "--activation must be one of"),
        ("classify", {"activation": "tanh", "slope": 0}, "--slope must be from"),
        ("classify", {"activation": "step", "activation_bits": 4}, "--activation-bits cannot"),
        ("classify", {"hidden": 0, "activation": "relu"}, "--activation cannot be used with"),
        ("classify", {"rule": "perceptron", "activation": "step"}, "for 3 classes"),
        ("classify", {"task": "cluster"}, "learns without a target"),
        ("perceptron", {"activation": "tanh", "slope": np.float64(2)}, "--slope cannot be used"),
        ("regress", {"rule": "perceptron"}, "--rule perceptron cannot learn --task regress"),
        ("associate", {"task": "classify"}, "takes one --target"),
        ("cluster", {"task": "regress"}, "needs something to predict"),
        ("cluster", {"clusters": 17}, "17 clusters need as many different rows"),
        ("anomaly", {"hidden": 0}, "needs a narrow hidden layer"),
        ("anomaly", {"hidden": 6}, "would reproduce any row"),
        ("anomaly", {"hidden": 6, "activation": "relu"}, "would reproduce any row"),
        ("recall", {"bits": 1}, "--bits 2 or more"),
        ("recall", {"test": X}, "drop --test"),
    ],
)
def test_impossible_options_are_named(job, options, words):
    with pytest.raises(InputError, match=words):
        hwnn.train(**JOBS[job] | options)


@pytest.mark.slow
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_learns_digits(activation):
    model = hwnn.train(*load_digits(return_X_y=True), activation=activation)
    assert model.layers[0].activation == activation
    assert model.training["score"] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "least"), [(1, 0.95), (2, 0.96), (4, 0.97), (16, 0.97)])
def test_given_widths_hold_and_keep_the_accuracy(bits, least):
    widths = {"bits": bits, "activation_bits": 4, "input_bits": 4}
    model = hwnn.train(*load_digits(return_X_y=True), hidden=(32, 24), **widths)
    assert max(np.abs(x.weights).max() for x in model.layers) <= max(2 ** (bits - 1) - 1, 1)
    assert (model.shape, model.input_bits, model.layers[0].top) == ((64, 32, 24, 10), 4, 15)
    assert model.training["score"] > least


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_the_slope_scales_a_fuzzy_outputs_logit(activation):
    rng = np.random.default_rng(0)
    x = rng.integers(-50, 50, 2000)
    y = rng.random(2000) < 1 / (1 + np.exp(-x / 10))
    for slope in (0.5, 1, 2):
        model = hwnn.train(x, y, hidden=0, activation=activation, slope=slope)
        truth = 1 / (1 + np.exp(-slope * np.array([-40, -10, 10, 40]) / 10))
        wanted = truth if activation == "sigmoid" else 2 * truth - 1
        assert model.values([-40, -10, 10, 40])[:, 0] == pytest.approx(wanted, abs=0.09)
