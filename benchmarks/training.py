"""Accuracy, time and memory of training with default options, beside scikit-learn.

python benchmarks/training.py --data DIR [PART ...]
"""

import itertools
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import Split, fashion_mnist, parser, print_table, table
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron
from sklearn.metrics import accuracy_score, adjusted_rand_score, r2_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hwnn
from hwnn import engines

TABLES = ("pendigits", "optdigits", "satimage", "letter")
SEEDS = range(3)
Rows = Iterator[list[Any]]


class Trial(NamedTuple):
    score: float
    wall: float
    cpu: float


def trial(fit: Callable[..., Any], split: Split, seed: int, metric: Any = accuracy_score) -> Trial:
    wall, cpu = time.perf_counter(), time.process_time()
    model = fit(split.X, split.y, seed=seed)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return Trial(metric(split.y_test, model.predict(split.X_test)), wall, cpu)


def mean(trials: list[Trial]) -> Trial:
    return Trial(*np.mean(trials, axis=0))


def float_classifier(X: Any, y: Any, seed: int) -> Any:
    network = MLPClassifier((32,), max_iter=300, random_state=seed)
    return make_pipeline(StandardScaler(), network).fit(X, y)


def float_regressor(X: Any, y: Any, seed: int) -> Any:
    network = MLPRegressor(hidden_layer_sizes=(32,), max_iter=2000, tol=1e-6, random_state=seed)
    pipeline = make_pipeline(StandardScaler(), network)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler()).fit(X, y)


def compared(name: str, splits: list[Split], regress: bool = False) -> list[Any]:
    """One seed for each split, with the two trainers taking turns."""
    theirs, metric = (float_regressor, r2_score) if regress else (float_classifier, accuracy_score)
    pairs = [
        [trial(fit, split, seed, metric) for fit in (hwnn.train, theirs)]
        for seed, split in enumerate(splits)
    ]
    ours, peer = map(mean, zip(*pairs, strict=True))
    shown = "R² {:.3f}".format if regress else "{:.2%}".format
    scores = map(shown, (ours.score, min(pair[0].score for pair in pairs), peer.score))
    shares = f"{ours.wall / peer.wall:.2f} ({ours.cpu / peer.cpu:.2f})"
    return [name, *scores, f"{ours.wall:.2f}", f"{peer.wall:.2f}", shares]


COMPARED = ["Set", "hwnn", "Worst seed", "Float MLP", "hwnn, s", "MLP, s", "Time ratio (CPU)"]


def tables(data: Path) -> None:
    names = [*TABLES, "concrete"]
    rows = (compared(x, [table(data, x)] * len(SEEDS), x == "concrete") for x in names)
    print_table(COMPARED, rows)


def others(data: Path) -> None:
    def rows() -> Rows:
        for name in ("iris", "wine", "breast_cancer", "digits", "diabetes"):
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
            parts = (train_test_split(X, y, random_state=seed) for seed in range(10))
            yield compared(name, [Split(a, c, b, d) for a, b, c, d in parts], name == "diabetes")

    print_table(COMPARED, rows())


def fashion(data: Path) -> None:
    def row(name: str, **options: Any) -> list[Any]:
        score, wall, cpu = trial(partial(hwnn.train, **options), split, 0)
        return [name, f"{score:.2%}", f"{wall:.1f}", f"{cpu:.1f}"]

    split = fashion_mnist()
    rows = [row("Default options"), row("`--hidden 128`", hidden=128)]
    print_table(["Fashion-MNIST", "Accuracy", "Wall, s", "CPU, s"], rows)


def perceptron(data: Path) -> None:
    def ours(X: Any, y: Any, seed: int) -> Any:
        return hwnn.train(X, y, rule="perceptron", seed=seed)

    def theirs(X: Any, y: Any, seed: int) -> Any:
        return make_pipeline(StandardScaler(), Perceptron(random_state=seed)).fit(X, y)

    def rows() -> Rows:
        for name in TABLES:
            split = table(data, name)
            results = [mean([trial(fit, split, seed) for seed in SEEDS]) for fit in (ours, theirs)]
            yield [name, *(f"{x.score:.1%}" for x in results), *(f"{x.wall:.2f}" for x in results)]

    print_table(["Set", "`--rule perceptron`", "`Perceptron`", "hwnn, s", "Peer, s"], rows())


def paradigms(data: Path) -> None:
    parts = (_clusters(data), _heartbeats(data), _thermistor(), _truth_tables(), _recall())
    print_table(["Job", "Measure", "Mean", "Worst seed"], map(_spread, itertools.chain(*parts)))


def _spread(row: list[Any]) -> list[Any]:
    *words, values = row
    return [*words, f"{np.mean(values):.5g}", f"{min(values):.5g}"]


def _clusters(data: Path) -> Rows:
    X, _, X_test, y_test = table(data, "optdigits")
    for name, fit in {
        "Clustering optdigits": lambda seed: hwnn.train(X, clusters=10, seed=seed),
        "... `KMeans(10, n_init=10)`": lambda seed: KMeans(10, n_init=10, random_state=seed).fit(X),
    }.items():
        indices = [adjusted_rand_score(y_test, fit(seed).predict(X_test)) for seed in range(10)]
        yield [name, "adjusted Rand index", indices]


def _heartbeats(data: Path) -> Rows:
    normal, mixed = (pd.read_csv(data / "ecg" / f"{x}.csv") for x in ("normal_train", "mixed_test"))
    beats = mixed.pop("beat")
    ectopic = (beats != beats.mode()[0]).to_numpy()
    models = [hwnn.train(normal, task="anomaly", seed=seed) for seed in range(10)]
    outcomes = [next(engines.get("uno").outcomes(model, mixed.to_numpy())) for model in models]
    yield [
        "ECG, on a simulated Uno",
        "AUC",
        [roc_auc_score(ectopic, x.distances) for x in outcomes],
    ]
    yield ["...", "ectopic beats flagged", [x.answers[ectopic].mean() for x in outcomes]]
    yield ["...", "normal beats passed", [1 - x.answers[~ectopic].mean() for x in outcomes]]


def _thermistor() -> Rows:
    """A 10 kΩ NTC with B = 3950 under a 10 kΩ resistor. Odd readings test what even ones taught."""
    counts = np.arange(100, 4000)
    celsius = 1 / (1 / 298.15 + np.log(counts / (4095 - counts)) / 3950) - 273.15
    split = Split(counts[::2], celsius[::2], counts[1::2], celsius[1::2])
    yield ["12-bit thermistor", "R²", [trial(hwnn.train, split, x, r2_score)[0] for x in range(10)]]


def _truth_tables() -> Rows:
    exact = []
    for bits, activation, seed in itertools.product((2, 3), ("relu", "sigmoid", "tanh"), range(10)):
        X = np.array(list(itertools.product((0, 1), repeat=bits)))
        model = hwnn.train(X, X.sum(axis=1) % 2, hidden=8, activation=activation, seed=seed)
        exact.append(np.mean(model.predict(X) == X.sum(axis=1) % 2))
    yield ["XOR and 3-bit parity, `--hidden 8`, ReLU, sigmoid and tanh", "accuracy", exact]


def _recall() -> Rows:
    rates: dict[str, list[float]] = {"flipped": [], "blank": []}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        patterns = rng.integers(2, size=(12, 64))
        model, wanted = hwnn.train(patterns, task="recall", seed=seed), patterns.repeat(100, axis=0)
        hit = rng.permuted(np.tile(np.arange(64) < 8, (len(wanted), 1)), axis=1)
        for how, probes in (("flipped", wanted ^ hit), ("blank", np.where(hit, np.nan, wanted))):
            rates[how].append((model.predict(probes) == wanted).all(axis=1).mean())
    for how, values in rates.items():
        yield [f"12 patterns of 64 bits, 8 {how}", "recalled", values]


# Each job's options, then its inputs and further options at about a million weights.
JOBS: dict[str, tuple[dict[str, Any], int, dict[str, Any]]] = {
    "classify": ({"task": "classify"}, 1000, {"hidden": 1000}),
    "perceptron": ({"task": "classify", "rule": "perceptron"}, 4000, {}),
    "regress": ({"task": "regress"}, 1000, {"hidden": 1000}),
    "associate": ({"task": "associate"}, 1000, {"hidden": 1000}),
    "cluster": ({"clusters": 10}, 2000, {"clusters": 500}),
    "anomaly": ({"task": "anomaly"}, 2000, {"hidden": 250}),
    "recall": ({"task": "recall"}, 1000, {}),
}


def scale(data: Path) -> None:
    def rows() -> Rows:
        sizes = ((600, False), (60_000, False), (600_000, False), (6_000, True))
        for job, (count, wide) in itertools.product(JOBS, sizes):
            # A process of its own for each job, so that the peak of memory is that job's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield pool.submit(_scaled, job, count, wide).result()

    print_table(["Job", "Rows", "Weights", "Score", "Wall, s", "CPU, s", "Peak, MB"], rows())


def _scaled(job: str, count: int, wide: bool) -> list[Any]:
    import resource

    options, inputs, more = JOBS[job]
    options, inputs = (options | more, inputs) if wide else (options, 32)
    rng = np.random.default_rng(0)
    centres, mixing = rng.normal(size=(250, 8)), rng.normal(0, 30, (8, inputs)).astype("f4")
    groups = rng.integers(250 if wide and job == "perceptron" else 10, size=count)
    causes = (centres[groups] + rng.normal(0, 0.5, (count, 8))).astype("f4")
    X = causes @ mixing
    X = X.astype(np.int16) + rng.integers(490, 510, X.shape, np.int16)
    if job == "recall":
        X = rng.integers(2, size=(inputs // 8, inputs), dtype=np.uint8)
        X = X[np.arange(count) % len(X)]
    curves = np.sin(causes[:, :4]) + causes[:, 4:] * causes[:, :4] / 2
    y = {"classify": groups, "regress": curves.sum(axis=1), "associate": curves}
    wall, cpu = time.perf_counter(), time.process_time()
    model = hwnn.train(X, y.get(options.get("task", "")), **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    weights = sum(layer.weights.size for layer in model.layers)
    score = f"{model.training['metric']} {model.training['score']:.3f}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return [job, count, weights, score, f"{wall:.1f}", f"{cpu:.1f}", peak]


PARTS = {part.__name__: part for part in (tables, others, perceptron, paradigms, fashion, scale)}

if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    arguments = options.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.data)
