import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from support import assert_exact, engine_params, seeds

import hwnn
from hwnn import InputError, Neuron, truth_table, wire

AND, OR, NAND = Neuron([1, 1], 2), Neuron([1, 1], 1), Neuron([-1, -1], -1)
HALF_ADDER = ([OR, AND], [Neuron([1, 0], 1, veto=[1]), Neuron([0, 1], 1)])


@pytest.mark.parametrize(
    ("layers", "wanted"),
    [
        ([AND], [0, 0, 0, 1]),
        ([OR], [0, 1, 1, 1]),
        ([NAND], [1, 1, 1, 0]),
        ([Neuron([-1], 0)], [1, 0]),
        ([Neuron([1, 1, 1], 2)], [0, 0, 0, 1, 0, 1, 1, 1]),
        ([[OR, NAND], AND], [0, 1, 1, 0]),
        (HALF_ADDER, [[0, 0], [1, 0], [1, 0], [0, 1]]),
        ([Neuron([0.1, 0.7], 0.8)], [0, 0, 0, 1]),
        ([Neuron([1 / 3] * 3, 1)], [0] * 7 + [1]),
        ([Neuron([1, 1], 1e12)], [0] * 4),
    ],
)
def test_gates_answer_every_input(layers, wanted):
    assert truth_table(wire(*layers)).outputs.tolist() == wanted


@given(seeds)
def test_a_neuron_fires_at_its_threshold_unless_vetoed(seed):
    rng = np.random.default_rng(seed)
    weights = [Fraction(int(n), 4) for n in rng.integers(-9, 10, 5)] + [0, 0]
    threshold = Fraction(int(rng.integers(-20, 20)), 8)
    wanted = [
        int(np.dot(weights, row) >= threshold and not any(row[5:]))
        for row in itertools.product((0, 1), repeat=7)
    ]
    assert truth_table(wire(Neuron(weights, threshold, veto=[5, 6]))).outputs.tolist() == wanted


def test_a_truth_table_prints_with_its_names(tmp_path):
    wire(*HALF_ADDER, inputs=["a", "b"], outputs=["sum", "carry"]).save(tmp_path / "adder.json")
    lines = str(truth_table(hwnn.load(tmp_path / "adder.json"))).splitlines()
    assert (lines[0], lines[-1]) == ("a b | sum carry", "1 1 |   0     1")


def test_a_trained_model_has_a_truth_table():
    model = hwnn.train([[-1, -1], [-1, 1], [1, -1], [1, 1]], list("nnny"), rule="perceptron")
    assert truth_table(model).outputs.tolist() == list("nnny")


@pytest.mark.parametrize("engine", engine_params("c", "amaranth"))
def test_wired_neurons_run_as_generated_code(engine):
    assert_exact(engine, wire(*HALF_ADDER))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Neuron([], 1), "a weight for each input"),
        (lambda: Neuron(1, 1), "must be a list"),
        (lambda: Neuron([1, "2"], 1), "a weight must be a number"),
        (lambda: Neuron([1], float("nan")), "the threshold must be a number"),
        (lambda: Neuron([1, 1e-9], 1), "rounder"),
        (lambda: Neuron([1, 0], 1, veto=[2]), "from 0 to 1"),
        (lambda: Neuron([1, 1], 1, veto=[1]), "the weight 0"),
        (lambda: wire(), "at least one neuron"),
        (lambda: wire([1, 1]), "layer 1 must be a hwnn.Neuron"),
        (lambda: wire([AND, Neuron([1], 1)]), "different numbers of weights"),
        (lambda: wire(AND, AND), "layer 2 takes 2 inputs but is given 1"),
        (lambda: wire(AND, inputs=["a", "a"]), "2 different names"),
        (lambda: truth_table(wire(Neuron([1] * 21, 1))), "past the limit"),
        (lambda: truth_table(hwnn.train([0, 9], [0, 1], rule="perceptron")), "runs from 0 to 9"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises(InputError, match=words):
        mistake()
