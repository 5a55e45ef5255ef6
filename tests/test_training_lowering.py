"""Gradients, and the lowering of float networks to integers."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from support import seeds

from hwnn import InputError
from hwnn.network import Dense, Network
from hwnn.quantize import Lowering, Ranges, Widths
from hwnn.training.descent import Descent, random_network
from hwnn.training.losses import CrossEntropy, Logistic, Squared


def lowered(network, X, widths, input_bits):
    inputs = Ranges.of(X, [f"x{n}" for n in range(X.shape[1])], "full").inputs(input_bits)
    return Lowering(X, inputs, task="regress").lower(network, widths)[0]


@pytest.mark.parametrize("activation", ["relu", "linear", "sigmoid", "tanh"])
@pytest.mark.parametrize("loss", [CrossEntropy(3), Logistic(), Squared()], ids=repr)
def test_the_first_step_goes_down_every_slope(activation, loss):
    rng = np.random.default_rng(0)
    descent = Descent(random_network((4, 5, 4, 3), activation, "linear", rng), loss)
    rows = np.column_stack([rng.normal(size=(50, 4)), np.ones(50)]).astype(np.float32)
    targets = rng.integers(3, size=50) if loss == CrossEntropy(3) else rng.random((50, 3))
    before = descent.parameters.astype(np.float64)
    losses = [
        [loss.of_rows(descent.sums(rows, before + x).T, targets).sum() for x in (nudge, -nudge)]
        for nudge in np.eye(len(before)) * 1e-6
    ]
    slopes = np.subtract(*np.transpose(losses)) / 2e-6
    descent.step(rows, loss.wanted(targets).astype(np.float32), 0.01)
    clear = np.abs(slopes) > 0.01
    assert (descent.parameters - before)[clear] == pytest.approx(
        -0.01 * np.sign(slopes[clear]), 0.01
    )


@settings(max_examples=20)
@given(seeds)
def test_a_lowered_network_gives_the_float_ones_values(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 12, rng.integers(2, 5))
    kinds = [*rng.choice(["relu", "linear", "sigmoid", "tanh"], len(shape) - 2), "linear"]
    standard = Network(
        Dense(rng.normal(0, a**-0.5, (b, a)), rng.normal(0, 0.3, b), str(kind))
        for (a, b), kind in zip(pairwise(shape), kinds, strict=True)
    )
    scales = 10 ** rng.uniform(-4, 4, shape[0])
    offsets = scales * rng.normal(0, 50, shape[0])
    network = standard.after(1 / scales, -offsets / scales)
    X = rng.normal(offsets, scales, (500, shape[0]))
    for bits, error in ((8, 0.03), (12, 0.01)):
        model = lowered(network, X, Widths(bits, bits), bits)
        assert np.abs(model.values(X) - network(X)).mean() < error


def test_sums_are_narrowed_until_they_fit():
    rng = np.random.default_rng(0)
    X, network = rng.normal(size=(200, 300)), Network([Dense(rng.normal(size=(2, 300)), [0, 0])])
    for widths, input_bits, limit in ((Widths(16, 16), 16, 2**31), (Widths(8, 8, [0]), 4, 2**15)):
        model = lowered(network, X, widths, input_bits)
        assert max(model.bounds[0].high.max(), -model.bounds[0].low.min()) < limit
        assert np.corrcoef(model.values(X)[:, 0], network(X)[:, 0])[0, 1] > 0.97


def test_a_network_cannot_hold_nan():
    with pytest.raises(InputError, match="NaN or infinite"):
        Dense([[np.nan]], [0])
