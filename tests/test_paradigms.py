"""Rosenblatt's rule, association, recall, clustering, anomalies and learning on the chip."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.linear_model import Perceptron
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from support import assert_exact, engine_params

import hwnn
from hwnn import HwnnWarning, InputError, engines
from hwnn.options import Options
from hwnn.training import evaluate

pytestmark = pytest.mark.filterwarnings("error::hwnn.HwnnWarning")

BITS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_perceptron_converges_on_separable_rows(rng, classes):
    X = rng.integers(200, size=(800, 4))
    scores = (X - 100) @ rng.normal(size=(4, classes))
    clear = np.ptp(np.sort(scores)[:, -2:], axis=1) > 10
    X, y = X[clear], scores[clear].argmax(axis=1)
    model = hwnn.train(X, y, rule="perceptron", holdout=False)
    assert model.training["converged"]
    assert "converged after" in " ".join(model.training["notes"])
    assert (model.predict(X) == y).all()


def test_the_perceptron_claims_no_more_than_it_knows_about_xor():
    record = hwnn.train(BITS, [0, 1, 1, 0], rule="perceptron").training
    assert (record["converged"], record["score"]) == (False, 0.75)
    assert "no separating line was found" in record["notes"][-1]
    assert "--hidden" in record["notes"][-1]
    assert "separable" not in record["notes"][-1]


def test_the_perceptron_shrugs_off_wrong_labels(rng):
    X, y = load_digits(return_X_y=True)
    noisy = np.where(rng.random(1200) < 0.1, rng.integers(10, size=1200), y[:1200])
    model = hwnn.train(X[:1200], noisy, rule="perceptron", test=(X[1200:], y[1200:]))
    assert model.training["score"] > Perceptron().fit(X[:1200], noisy).score(X[1200:], y[1200:])


@pytest.mark.parametrize("off", [0, -1])
@pytest.mark.parametrize("hidden", [None, 0])
def test_patterns_map_exactly(rng, off, hidden):
    X, y = rng.integers(2, size=(24, 35)), rng.choice([off, 1], (24, 7))
    model = hwnn.train(X, y, hidden=hidden)
    assert model.task == "associate"
    assert model.predict(X).tolist() == y.tolist()


def test_several_real_targets_keep_their_own_units(rng):
    X = rng.uniform(0, 1, (400, 2))
    model = hwnn.train(X, np.column_stack([5000 * X[:, 0] * X[:, 1], 1e-3 * X[:, 1]]))
    assert model.predict([[0.5, 0.8]])[0] == pytest.approx([2000, 8e-4], rel=0.03)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("off", "on"), [(0, 1), (-1, 1), (0, 255)])
def test_twelve_patterns_are_recalled_from_flips_and_blanks(seed, off, on):
    rng = np.random.default_rng(seed)
    patterns = rng.choice([off, on], (12, 64))
    model, wanted = hwnn.train(patterns, task="recall"), patterns.repeat(50, axis=0)
    hit = rng.permuted(np.tile(np.arange(64) < 8, (600, 1)), axis=1)
    for damage in (on + off - wanted, np.nan):
        assert (model.predict(np.where(hit, damage, wanted)) == wanted).all(axis=1).mean() >= 0.99


@pytest.mark.parametrize(
    ("count", "rule", "words"),
    [
        (60, None, r"only \d+ of 60 patterns were stable"),
        (20, "hebb", r"only \d+ of 20 patterns were stable.*drop --rule hebb"),
        (50_000, None, "only 0 of 1,128 tried among 50,000"),
    ],
)
def test_too_many_patterns_is_an_error_with_the_count(rng, count, rule, words):
    with pytest.raises(InputError, match=words):
        hwnn.train(rng.integers(2, size=(count, 64)), task="recall", rule=rule)


def test_a_crowded_memory_says_so(rng):
    with pytest.warns(HwnnWarning, match="are recalled; store fewer"):
        hwnn.train(rng.integers(2, size=(36, 64)), task="recall")


@pytest.mark.parametrize(("value", "words"), [(2, "two whole values"), (np.nan, "has a blank")])
def test_only_whole_patterns_of_bits_are_stored(value, words):
    with pytest.raises(InputError, match=words):
        hwnn.train([[0, 1, 1, 0], [1, 0, value, 1]], task="recall")


def test_clusters_are_counted_and_found_despite_glitches():
    X, y = make_blobs(1000, 3, centers=5, random_state=3)
    X[::200, 0] = 65535
    model = hwnn.train(X, task="cluster")
    assert len(model.labels) == 5
    assert adjusted_rand_score(y, model.predict(X)) > 0.98


def test_digits_cluster_as_under_k_means():
    X, y = load_digits(return_X_y=True)
    model = hwnn.train(X, clusters=10)
    index = adjusted_rand_score(y, model.predict(X))
    assert evaluate(model, X, y) == ("adjusted Rand index", pytest.approx(index))
    assert index > 0.64


def machine(rng, rows):
    """Twelve sensors that follow two hidden causes."""
    causes = rng.normal(size=(rows, 2)) @ np.cos(np.outer([1, 2], np.arange(12)))
    return rng.normal(500 + 40 * causes, 4).round()


FAULTS = {
    "two sensors swapped": lambda X: X[:, [3, 1, 2, 0, *range(4, 12)]] + 40 * np.eye(12)[5],
    "one sensor dead": lambda X: X * (np.arange(12) != 7),
    "all far along a normal direction": lambda X: X + 400 * np.cos(np.arange(12)),
}


@pytest.mark.parametrize("options", [{}, {"activation": "tanh", "hidden": 3}])
def test_anomalies_are_flagged_and_normal_rows_pass(rng, options):
    X = machine(rng, 1000)
    X[::120, 3] = 65535
    model = hwnn.train(X, task="anomaly", **options)
    assert model.predict(machine(rng, 2000)).mean() < 0.03
    for name, fault in FAULTS.items():
        assert model.predict(fault(machine(rng, 200))).mean() > 0.9, name


@pytest.mark.parametrize("inputs", [1, 20])
def test_one_wild_reading_among_independent_ones_is_flagged(rng, inputs):
    model = hwnn.train(rng.normal(50, 2, (800, inputs)), task="anomaly")
    wild = 50 + np.vstack([np.eye(inputs), -np.eye(inputs)]) * 1000
    assert model.predict(wild).all()


def test_labelled_test_rows_give_an_anomaly_model_its_auc(rng):
    X, odd = machine(rng, 400), np.arange(400) % 10 == 0
    X[odd, 0] += 20
    model = hwnn.train(machine(rng, 400), task="anomaly", test=(X, np.where(odd, "bad", "normal")))
    assert model.training["metric"] == "AUC"
    assert model.training["score"] == pytest.approx(roc_auc_score(odd, model.anomaly_score(X)))


def test_too_few_normal_rows_are_refused(rng):
    with pytest.raises(InputError, match="at least 8 normal rows"):
        hwnn.train(machine(rng, 5), task="anomaly")


@pytest.mark.parametrize("activation", ["relu", "step", "sign", "linear", "sigmoid", "tanh"])
@pytest.mark.parametrize("engine", engine_params("c", "amaranth"))
@pytest.mark.slow
def test_trained_models_run_exactly(rng, engine, activation):
    X = machine(rng, 18)
    for y in (X[:, 0] > 500, X[:, 1] / 3, X[:, :3] > 500, None):
        task = "anomaly" if y is None else None
        assert_exact(engine, hwnn.train(X, y, task=task, hidden=4, activation=activation), rows=6)


@pytest.mark.slow
@pytest.mark.parametrize("engine", engine_params("c", "uno", "amaranth", "icarus"))
def test_a_thousand_steps_on_the_chip_equal_pythons_and_lower_the_error(engine):
    X, y = make_blobs(1400, 6, centers=4, cluster_std=2, random_state=0)
    model = hwnn.train(X[:400], y[:400], hidden=8)
    drifted, y = X[400:, ::-1], y[400:]
    options = Options.for_model(model, learn=True)
    job = engines.Job(model=model, options=options, readings=model.readings(drifted), classes=y)
    learner = hwnn.Learner(model)
    learner.learn(drifted, y)
    learnt = engines.get(engine).run(job).learnt
    assert (learnt == np.column_stack([learner.weights, learner.bias])).all()
    assert np.mean(learner.model.predict(drifted) != y) < np.mean(model.predict(drifted) != y) / 2
