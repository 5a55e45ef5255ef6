"""Classification and regression with default options, on awkward data."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hwnn
from hwnn import HwnnWarning, InputError
from hwnn.data import Dataset
from hwnn.training import Settings, evaluate, splits, train_with, trainer

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blobs(rng, rows, shares=(1 / 3,) * 3, spread=5):
    """Whole readings from about 0 to 100, around one corner for each class."""
    y = rng.choice(len(shares), rows, p=shares)
    return rng.normal(30 + 40 * np.eye(len(shares))[y], spread).round(), y


def notes(model):
    return " ".join(model.training["notes"])


def test_digits_need_no_tuning(digits_file):
    model = hwnn.load(digits_file)
    assert model.training["score"] >= 0.97
    assert model.shape == (64, 32, 10)
    steps, losses = np.array([(x["step"], x["loss"]) for x in model.training["curve"]]).T
    assert (np.diff(steps) > 0).all()
    assert losses[1:].max() < losses[0]
    assert max(layer.weight_bits for layer in model.layers) <= 8


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "iris"])
def test_raw_columns_keep_the_float_accuracy(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        peer = make_pipeline(StandardScaler(), MLPClassifier((32,), random_state=0)).fit(X, y)
    record = hwnn.train(X, y, test=(X_test, y_test)).training
    assert record["score"] >= max(peer.score(X_test, y_test), record["float_score"]) - 0.03


def test_the_seed_alone_decides_the_model(rng):
    X, y = blobs(rng, 200)
    first, again, other = (hwnn.train(X, y, seed=seed) for seed in (3, 3, 4))
    assert first.to_json() == again.to_json()
    assert first.fingerprint != other.fingerprint


def test_the_score_is_the_integer_models_on_rows_that_training_never_saw(rng):
    X, y = blobs(rng, 400, spread=25)
    X += rng.random(X.shape)
    seen = set()

    def spy(data, settings, rng):
        seen.update(map(tuple, data.X))
        return trainer.learn(data, settings, rng)

    with warnings.catch_warnings(action="ignore"):
        model = train_with(spy, Dataset(X=X, y=y, channels=tuple("abc")), Settings(input_bits=1))
    unseen = [tuple(row) not in seen for row in X]
    assert model.training["scored_on"] == f"{sum(unseen)} held-out rows"
    assert model.training["score"] == np.mean(model.predict(X[unseen]) == y[unseen])
    assert model.training["score"] != model.training["float_score"]


def test_test_rows_never_steer_training(rng):
    (X, y), (X_test, y_test) = blobs(rng, 200), blobs(rng, 50)
    right, wrong = (hwnn.train(X, y, test=(X_test, (y_test + n) % 3)) for n in (0, 1))
    assert right.fingerprint == wrong.fingerprint
    assert (right.training["score"], wrong.training["score"]) == (1, 0)


def test_few_rows_are_cross_validated_and_noise_scores_as_chance(rng):
    X, y = rng.normal(size=(60, 40)), np.arange(60) % 2
    model = hwnn.train(X, y)
    assert "cross-validation" in model.training["scored_on"]
    assert model.training["score"] < 0.75 < evaluate(model, X, y).value


def test_overlapping_windows_never_straddle_a_split(rng):
    starts = np.arange(300) * 2
    spans = np.column_stack([starts, starts + 10])
    data = Dataset(X=np.zeros((300, 1)), y=starts // 100 % 2, channels=("a",), spans=spans)
    for kept, held in splits.folds(data, 5, rng, by_class=True):
        assert np.abs(starts[kept, None] - starts[held]).min() >= 10


def test_a_frame_is_scored_by_its_column_names(rng):
    X, y = blobs(rng, 200)
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=y)
    shuffled = frame[["kind", "c", "a", "b"]].assign(remark="text")
    model = hwnn.train(frame, "kind", test=(shuffled, "kind"))
    assert model.training["score"] == evaluate(model, shuffled, y).value == 1


@pytest.mark.parametrize(
    "options", [{}, {"activation": "sigmoid"}, {"activation": "step"}, {"rule": "perceptron"}]
)
@pytest.mark.parametrize("labels", [(30, 10), ("yes", "no"), (True, False), (20, 30, 10)])
def test_labels_and_polarity_come_back(labels, options):
    if len(labels) == 3 and "activation" in options:
        options = {**options, "hidden": 8}
    X = np.eye(len(labels), dtype=int) * 50
    assert hwnn.train(X, labels, **options).predict(X).tolist() == list(labels)


def test_a_far_reading_saturates(rng):
    x = rng.integers(100, size=300)
    model = hwnn.train(x, x > 50)
    far = [-1e30, -70_000, -200, 356, 65_536 + 10, 2**32 + 10, np.inf]
    assert model.predict(far).tolist() == [False] * 3 + [True] * 4


@pytest.mark.parametrize(("glitch", "share"), [(65535, 0.002), (4e9, 0.01), (-9999, 0.1)])
def test_glitches_do_not_flatten_a_column(rng, glitch, share):
    X, y = blobs(rng, 1000)
    model = hwnn.train(np.where(rng.random(X.shape) < share, glitch, X), y, test=blobs(rng, 300))
    assert model.training["score"] > 0.99
    assert all(i.hi - i.lo < 200 for i in model.inputs)
    assert "are clamped" in notes(model)


def test_a_heavy_tail_leaves_the_bulk_its_codes(rng):
    x = np.exp(rng.normal(0, 2, 3000))
    model = hwnn.train(x, np.digitize(x, [0.5, 2]), bits=8)
    assert model.training["score"] > 0.94


def test_a_small_difference_between_two_sensors_is_learnt(rng):
    common, difference = rng.normal(2000, 100, 1500), rng.normal(0, 4, 1500)
    model = hwnn.train(np.column_stack([common, common + difference]), difference > 0)
    assert model.training["score"] > 0.9


def test_a_spiky_channel_counts_whatever_its_units(rng):
    spiky, others = rng.standard_t(3, 300), rng.normal(0, 200, (300, 3))
    models = [hwnn.train(np.column_stack([spiky * x, others]), spiky > 0) for x in (2**-6, 2**6)]
    assert np.corrcoef([model.layers[0].weights.ravel() for model in models])[0, 1] > 0.99


def test_a_seldom_closed_switch_counts_beside_analogue_sensors(rng):
    X = np.column_stack([rng.integers(1024, size=(600, 3)), rng.random(600) < 0.05])
    model = hwnn.train(X, (X[:, 0] > 512) ^ X[:, 3])
    assert model.predict([[x, 500, 500, on] for on in (0, 1) for x in (100, 900)]).tolist() == [
        0,
        1,
        1,
        0,
    ]


def test_a_rare_class_is_found(rng):
    model = hwnn.train(*blobs(rng, 3000, (0.98, 0.01, 0.01), spread=17))
    X, y = blobs(rng, 900, spread=17)
    assert min(np.mean(model.predict(X[y == n]) == n) for n in range(3)) > 0.62
    assert "unbalanced" in notes(model)


def test_rare_far_classes_are_not_taken_for_glitches(rng):
    y = rng.choice(3, 2000, p=[0.98, 0.01, 0.01])
    model = hwnn.train(rng.normal(1000 * y, 2), y)
    assert model.predict([0, 1000, 2000]).tolist() == [0, 1, 2]


def test_a_class_of_two_rows_trains(rng):
    X, y = blobs(rng, 300, (0.5, 0.5, 0))
    model = hwnn.train(np.vstack([X, [[30, 30, 70], [32, 28, 72]]]), [*y, 2, 2])
    assert model.predict([[31, 29, 71]]).tolist() == [2]


def test_regression_gives_real_units_from_constant_offset_and_tiny_columns(rng):
    X = np.column_stack(
        [rng.uniform(-50, 50, 600) + 101_325, [3.3] * 600, rng.normal(0, 1e-4, 600)]
    )
    y = 1e6 + 2 * (X[:, 0] - 101_325) + 3e5 * X[:, 2]
    model = hwnn.train(X, y)
    assert "--task regress" in notes(model)
    assert model.predict([[101_350, 3.3, 1e-4]])[0] == pytest.approx(1e6 + 80, abs=2)
    assert not model.layers[0].weights[:, 1].any()


@pytest.mark.parametrize("counts", [np.arange(200, 3900, 8), np.arange(1, 4095)], ids=len)
def test_a_thermistor_curve_fits_to_its_ends(counts):
    celsius = 1 / (1 / 298.15 + np.log(counts / (4095 - counts)) / 3950) - 273.15
    model = hwnn.train(counts, celsius)
    assert min(model.training["score"], evaluate(model, counts, celsius).value) >= 0.999
    assert model.predict(counts[[0, -1]]) == pytest.approx(
        celsius[[0, -1]], abs=np.ptp(celsius) / 20
    )


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_every_ripple_of_a_curve_is_fitted(rng, activation):
    x = rng.uniform(0, 25, 800)
    assert hwnn.train(x, np.sin(x), activation=activation).training["score"] > 0.98


def test_noisy_targets_are_not_learnt_by_heart():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    assert hwnn.train(X[:300], y[:300], test=(X[300:], y[300:])).training["score"] > 0.45


def test_a_glitched_target_is_left_out(rng):
    x = rng.uniform(0, 100, 300)
    with pytest.warns(HwnnWarning, match="left out 3 of 300 rows.*65535"):
        model = hwnn.train(x, np.where(np.arange(300) % 100, x, 65535))
    assert model.predict([20, 80]) == pytest.approx([20, 80], abs=1)


def test_a_model_of_one_class_says_so():
    with pytest.warns(HwnnWarning, match="predicts one class only"):
        hwnn.train(np.ones((10, 2)), np.arange(10) % 2)


def test_a_loss_in_rounding_says_so(rng):
    x = rng.integers(1000, size=400)
    with pytest.warns(HwnnWarning, match="rounding to integers lowered the accuracy"):
        hwnn.train(x, x // 200, input_bits=1)


def test_readings_too_fine_for_a_float_say_so(rng):
    x = rng.normal(0, 0.01, 15)
    with pytest.warns(HwnnWarning) as caught:
        hwnn.train(1e7 + x, x > 0)
    assert any("subtract their usual value" in str(each.message) for each in caught)


@pytest.mark.parametrize("size", [1e-20, 1e25])
def test_extreme_magnitudes_give_a_finite_model(rng, size, tmp_path):
    x = rng.uniform(-1, 1, 200)
    hwnn.train(x * size, x * size, task="regress").save(tmp_path / "m.json")
    assert hwnn.load(tmp_path / "m.json").predict([size / 2]) / size == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh"])
@pytest.mark.parametrize("bits", [pytest.param(2, marks=pytest.mark.slow), 3])
def test_parity_is_learnt_exactly_for_every_seed(activation, bits):
    X = np.array(list(itertools.product((0, 1), repeat=bits)))
    for seed in range(10):
        model = hwnn.train(X, X.sum(axis=1) % 2, hidden=8, activation=activation, seed=seed)
        assert (model.predict(X) == X.sum(axis=1) % 2).all()
    assert "too small to split" in notes(model)


def test_a_whole_truth_table_is_never_split():
    X = np.array(list(itertools.product((0, 1), repeat=6)))
    model = hwnn.train(X, X.sum(axis=1) % 2)
    assert (model.training["score"], model.training["scored_on"]) == (1, "64 training rows")


@pytest.mark.parametrize(
    ("X", "y", "words"),
    [
        ([[1], [2]], ["a", "a"], "every row has the same class"),
        ([[1], [2]], None, "no target to learn"),
        ([[1e40], [2]], [0, 1], "past 1e\\+30"),
        ([[1], [2]], [1e40, 0.5], "past 1e30"),
        (np.arange(2000), np.arange(2000).astype(str), "classes is past the limit"),
    ],
)
def test_data_that_cannot_be_learnt_is_refused(X, y, words):
    with pytest.raises(InputError, match=words):
        hwnn.train(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [100, 60_000])
def test_any_number_of_rows_needs_no_tuning(rows):
    X, y = datasets.make_moons(rows + 2000, noise=0.15, random_state=0)
    assert hwnn.train(X[:rows], y[:rows], test=(X[rows:], y[rows:])).training["score"] > 0.96


def test_a_small_regression_has_room_past_its_thin_tails_but_not_past_a_hard_limit():
    X = np.column_stack([np.tan(np.linspace(-1.4, 1.4, 120)), np.linspace(0, 255, 120).round()])
    y = X @ [3, 0.01]
    bell, sweep = hwnn.train(X, y, test=(X, y), hidden=()).inputs
    assert bell.lowest < X[:, 0].min() and bell.highest > X[:, 0].max()
    assert sweep.lo >= 0 and sweep.hi <= 255
