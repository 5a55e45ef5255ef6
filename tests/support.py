"""Random models, and the one check that every engine must pass."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from hwnn import engines
from hwnn.engines.comparison import first_mismatch
from hwnn.engines.probes import probe_floats, probe_readings
from hwnn.model import TASKS, Input, Layer, Model, Output
from hwnn.options import Options

ROOT = Path(__file__).parent.parent
DIGITS = ROOT / "examples" / "digits.csv"

AWKWARD_TEXT = [
    '6" pipe',
    "a\\b",
    "*/",
    "??/",
    "café",
    "<script>",
    "end\\",
    "two\nlines",
    "/*",
    "%s",
]
AWKWARD_NAMES = ["B1", "PI", "HIGH", "min", "A0", "int", "module", "2nd try"]

seeds = st.integers(0, 2**32 - 1)


def random_input(rng, name, bits):
    top = int(rng.choice([2**bits - 1, 2**bits - 1, 2 ** (bits - 1), rng.integers(2**bits)]))
    shift = int(rng.choice([0, 0, 0, 1, 3, 6]))
    lo = int(rng.choice([0, 0, -7, 300, -2000]))
    if rng.random() < 0.04:
        shift = int(rng.integers(32 - bits))
        lo = int(rng.choice([-(2**31), 101_275, 2**31 - ((top + 1) << shift)]))
    hi = min(lo + (top << shift) + int(rng.integers(2**shift)), 2**31 - 1)
    return Input(name, lo, hi, shift, int(rng.choice([0, 0, 0, 4, 11, -2])))


def random_layer(rng, tops, neurons, bits, activation, output_bits, density=None):
    """`activation` None gives raw sums."""
    while True:
        least, most = -(2 ** (bits - 1)), max(2 ** (bits - 1) - 1, 1)
        weights = rng.integers(least, most + 1, (neurons, len(tops)))
        style = rng.random()
        if style < 0.15:
            weights = rng.choice([least, most], weights.shape)
        elif style < 0.3:
            weights = np.sign(weights) << rng.integers(max(bits - 1, 1), size=weights.shape)
        kept = rng.choice([1, 1, 1, 0.6, 0.6, 0.25, 0.25, 0.1]) if density is None else density
        weights = weights * (rng.random(weights.shape) < kept)
        spread = np.abs(weights) @ tops
        if spread.max() < 2**29:
            break
        bits -= 1
    bias = -(weights @ tops) // 2 + rng.integers(-(spread // 4) - 2, spread // 4 + 3)
    if activation is None:
        return Layer(weights, bias)
    if activation in ("step", "sign"):
        return Layer(weights, bias, 0, 1, activation=activation)
    table, index_bits = None, output_bits
    if activation in ("sigmoid", "tanh"):
        index_bits = int(rng.integers(2, 9))
        curve = 1 / (1 + np.exp(-np.linspace(-6, 6, 2**index_bits)))
        table = np.rint(curve * (2**output_bits - 1)).astype(int)
    shift = np.log2(spread + 1).astype(int) - index_bits - rng.integers(0, 4, neurons)
    return Layer(weights, bias, shift.clip(0), 2**index_bits - 1, table, activation)


def random_model(seed, *, task=None, shape=None, bits=None, activation=None, density=None):
    """A valid model. What is not given is drawn from the seed, extremes included."""
    rng = np.random.default_rng(seed)

    def width():
        return bits or int(rng.integers(9, 17) if rng.random() < 0.12 else rng.integers(1, 9))

    task = task or str(rng.choice([*TASKS, "classify", "classify"]))
    window = 1
    if shape is None:
        window = int(rng.choice([1, 1, 1, 2, 3]))
        shape = [int(n) for n in rng.integers(1, 14, rng.integers(2, 5))]
        shape[0] = max(shape[0] // window, 1) * window
        if task == "regress" or (task == "classify" and rng.random() < 0.25):
            shape[-1] = 1
    shape = list(shape)
    if task == "recall":
        inputs = [Input(f"x{n}", 0, 1) for n in range(shape[0])]
        layer = random_layer(rng, np.ones(shape[0], int), shape[0], width(), "step", 1, density)
        return Model(task=task, inputs=inputs, layers=[layer], max_steps=int(rng.integers(1, 6)))

    input_bits = width()
    inputs = [random_input(rng, f"x{n}", input_bits) for n in range(shape[0] // window)]
    tops = codes = np.array([i.top for i in inputs] * window)
    last = None
    if task == "anomaly":
        shape[-1], last = shape[0], "linear"
    elif task == "associate" or (task == "classify" and shape[-1] == 1):
        last = [None, "step", "sigmoid", "tanh"][rng.integers(4)]
    layers = []
    for number, neurons in enumerate(shape[1:], 2):
        kind = activation or str(rng.choice(["relu"] * 4 + ["step", "sigmoid", "tanh", "linear"]))
        final = number == len(shape)
        out_bits = input_bits if final and task == "anomaly" else width()
        layer = random_layer(
            rng, tops, neurons, width(), last if final else kind, out_bits, density
        )
        layers.append(layer)
        tops = layer.bounds(tops).output_tops
    threshold = 0
    if task == "anomaly":
        threshold = int(codes.sum()) // 3
    elif task in ("classify", "cluster") and shape[-1] == 1:
        last_layer = layers[-1]
        if last_layer.top is None:
            threshold = int(rng.integers(-2, 3))
        elif last_layer.table is not None:
            threshold = int(last_layer.table[-1]) // 2
    scale = float(2 ** rng.uniform(-12, 0))
    return Model(
        task=task,
        inputs=inputs,
        window=window,
        input_bits=input_bits,
        layers=layers,
        threshold=threshold,
        outputs=[Output(f"y{n}", scale, 0.0) for n in range(shape[-1])],
    )


def models(**given):
    return seeds.map(lambda seed: random_model(seed, **given))


def corner_models():
    """Classifiers that other generators get wrong, by name."""
    inputs = [Input(name, 0, 255) for name in "abc"]
    zeros = np.zeros((3, 3), int)
    layers = {
        "bias alone": [Layer(zeros, [1, 5, 2])],
        "all negative": [Layer([[-1, -2, -3], [-3, -2, -1], [-2, -2, -2]], [-9, -8, -7])],
        "tied": [Layer([[0, 0, 0], [1, 1, 1], [1, 1, 1]], [0, 0, 0])],
        "most negative": [
            Layer(zeros - 128, [97_920, 0, 500], 2, 255),
            Layer(zeros - 128, [0, 1, 2]),
        ],
        "zero layer": [Layer(zeros, [0, 0, 0], 0, 255), Layer(np.eye(3, dtype=int), [0, 3, 1])],
    }
    return {name: Model(inputs=inputs, layers=stack) for name, stack in layers.items()}


def engine_params(*names):
    """pytest parameters that skip where an engine's tools are missing."""
    return [pytest.param(n, marks=pytest.mark.needs(*engines.get(n).needs)) for n in names]


def probe_job(model, rows=14, **options):
    """With `learn=True`, most rows also carry a class to learn."""
    chosen = Options.for_model(model, **options)
    classes = (
        np.random.default_rng(0).integers(-1, len(model.labels), rows) if chosen.learn else None
    )
    return engines.Job(
        model=model,
        options=chosen,
        readings=probe_readings(model, rows),
        floats=probe_floats(model, rows),
        classes=classes,
    )


def assert_exact(engine, model, rows=14, **options):
    """`engine` is a name or an `Engine`. Returns its result."""
    engine = engines.get(engine) if isinstance(engine, str) else engine
    job = probe_job(model, rows, **options)
    result = engine.run(job)
    mismatch = first_mismatch(engine, job, result)
    assert mismatch is None, str(mismatch)
    return result
