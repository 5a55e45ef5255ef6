"""The parallel core as plain data: its arithmetic, size and registers, with no simulator."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import models, random_layer, random_model, seeds

from hwnn import hdl
from hwnn.engines.probes import probe_readings
from hwnn.errors import InputError
from hwnn.hdl import graph
from hwnn.hdl.graph.circuit import Add
from hwnn.hdl.graph.schedule import slowest
from hwnn.hdl.graph.sharing import signed_digits
from hwnn.model import Input, Layer, Model
from hwnn.options import Options

BARE = Options(arch="parallel", stages=0, bare=True)


def network(*layers, top=15):
    inputs = [Input(f"x{n}", 0, top) for n in range(layers[0].inputs)]
    return Model(task="associate", inputs=inputs, layers=layers)


def cells(model):
    return hdl.cost(model, BARE).cells


def assert_exact_for_every_input(model):
    codes = np.array(list(itertools.product(*(range(top + 1) for top in model.code_tops))))
    scores = graph.design(model, BARE).main.circuit.evaluate(codes)["scores"]
    assert np.array_equal(scores, model.run(codes).scores)


@settings(max_examples=100)
@given(model=models())
def test_the_circuit_equals_the_model(model):
    readings = probe_readings(model, 100)
    wanted = model.run(model.encoder.codes_of_readings(readings))
    options = Options(arch="parallel", stages=0)
    found = graph.design(model, options).main.circuit.evaluate(readings)
    assert np.array_equal(found["scores"], wanted.scores)
    for name, values in (("answer", wanted.answers), ("distance", wanted.distances)):
        assert values is None or np.array_equal(found[name][:, 0], values)


@settings(max_examples=150)
@given(seed=seeds)
def test_small_layers_are_exact_for_every_input(seed):
    rng = np.random.default_rng(seed)
    tops = rng.choice([1, 2, 3, 7, 8, 12, 15], rng.integers(1, 5))
    activation = rng.choice([None, "relu", "relu", "relu", "step", "sigmoid"])
    layer = random_layer(rng, tops, 6, rng.integers(2, 7), activation, rng.integers(1, 6))
    inputs = [Input(f"x{n}", 0, top) for n, top in enumerate(tops)]
    assert_exact_for_every_input(Model(task="associate", inputs=inputs, layers=[layer]))


@settings(max_examples=40)
@given(lo=st.integers(-(2**15), 30_000), span=st.integers(1, 2000), shift=st.integers(0, 6))
def test_every_reading_is_encoded_exactly(lo, span, shift):
    channel = Input("x", lo, lo + span, shift)
    model = Model(task="regress", inputs=[channel], layers=[Layer([[1]], [0])])
    readings = np.arange(-(2**15), 2**15)[:, None]
    circuit = graph.design(model, Options(arch="parallel", stages=0)).main.circuit
    codes = (readings.clip(lo, lo + span) - lo) >> shift
    assert np.array_equal(circuit.evaluate(readings)["scores"], codes)


def test_signed_digits_are_exact_and_fewest():
    weights = np.arange(-(2**15), 2**15)
    digits = signed_digits(weights)
    assert np.array_equal(digits @ 2 ** np.arange(digits.shape[1]), weights)
    fewest = np.bitwise_count(3 * abs(weights) ^ abs(weights))
    assert np.array_equal(np.count_nonzero(digits, axis=1), fewest)


def test_a_sum_that_many_neurons_need_is_built_once():
    row = np.array([3, -5, 7, 1, -2, 6])
    one, eight = (network(Layer(np.tile(row, (n, 1)), 2**12 * np.arange(n))) for n in (1, 8))
    assert cells(eight) < 3 * cells(one)


def test_a_neuron_that_nothing_hears_costs_nothing():
    first = [[3, -5, 7], [1, 6, -2], [7, 7, -7]]
    heard = network(Layer(first[:2], [4, 9], 2, 15), Layer([[1, -3]], [0]))
    unheard = network(Layer(first, [4, 9, 1], 2, 15), Layer([[1, -3, 0]], [0]))
    assert cells(unheard) == cells(heard)


def twins():
    first = Layer([[3, -5, 7]] * 3 + [[1, 0, 0]] * 2, [4, 4, 4, 0, 0], [2, 2, 2, 0, 0], 15)
    return network(first, Layer([[1, 1, 0, 2, 2], [2, 2, -2, 1, -1], [0, 3, 3, 1, 1]], [0, 1, 2]))


def test_identical_neurons_are_built_once():
    assert_exact_for_every_input(twins())
    names = {node.name.split()[0] for node in graph.design(twins(), BARE).main.circuit.nodes}
    assert "layer1_n0" in names
    assert not names & {"layer1_n1", "layer1_n2"}


def test_a_network_on_four_bits_is_one_lut_for_each_bit_of_its_scores():
    rng = np.random.default_rng(0)
    first = random_layer(rng, np.array([1, 1, 3]), 8, 8, "relu", 8, 1)
    second = random_layer(rng, np.full(8, 255), 2, 8, None, 8, 1)
    inputs = [Input("a", 0, 1), Input("b", 0, 1), Input("c", 0, 3)]
    model = Model(inputs=inputs, layers=[first, second])
    assert_exact_for_every_input(model)
    assert cells(model) <= 2 + 2 * model.score_bits


@settings(max_examples=40)
@given(model=st.just(twins()) | models())
def test_no_adder_takes_one_wire_twice_in_a_place(model):
    """nextpnr may never finish routing such a cell."""
    for node in graph.design(model, BARE).main.circuit.nodes:
        if isinstance(node, Add):
            assert not any(a == b > 1 for a, b in zip(node.a, node.b, strict=True))


@pytest.mark.parametrize("stages", [1, 2, 3, 5])
def test_registers_part_the_delay_evenly(stages):
    model = random_model(5, task="classify", shape=(16, 12, 6), bits=4, density=1)
    whole, parted = (
        slowest(graph.design(model, Options(arch="parallel", stages=n)).main) for n in (0, stages)
    )
    assert whole / (stages + 1) <= parted < 1.4 * whole / (stages + 1)


def test_a_faster_clock_gets_more_stages_and_a_bare_core_none():
    model = random_model(5, task="classify", shape=(16, 12, 6), bits=4, density=1)

    def latency(**options):
        return hdl.cost(model, Options.for_model(model, arch="parallel", **options)).latency

    assert 0 == latency(bare=True) < latency(board="icebreaker") < latency() < latency(board="arty")
    assert hdl.cost(model, Options(arch="parallel", bare=True)).cells == cells(model)


def test_a_core_past_the_limit_is_refused_and_still_has_a_rough_size():
    model = network(Layer(np.full((500, 784), 85), np.zeros(500, int)), top=255)
    with pytest.raises(InputError, match=r"12,544,000 bits.*limit of 300,000.*--arch serial"):
        hdl.verilog(model, BARE)
    assert cells(model) > 1_000_000


def test_the_cost_needs_no_amaranth():
    code = "import sys, hwnn.hdl.graph; sys.exit('amaranth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
