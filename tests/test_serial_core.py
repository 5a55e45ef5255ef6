"""The serial core gives the model's integers, in the stated number of cycles."""

import gc
import re
from dataclasses import replace

import numpy as np
import pytest
from amaranth.back import rtlil
from amaranth.hdl import Module
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_exact, corner_models, engine_params, probe_job, random_model, seeds

from hwnn import engines, hdl
from hwnn.engines.comparison import first_mismatch
from hwnn.engines.icarus import Icarus
from hwnn.errors import InputError, VerificationError
from hwnn.model import TASKS, Input, Layer, Model
from hwnn.options import Options

SIMULATORS = engine_params("amaranth", "icarus")
needs_icarus = pytest.mark.needs(*Icarus.needs)

# The boards differ in their DSP blocks and memories, and so in the logic that they get.
variants = st.fixed_dictionaries(
    {
        "lanes": st.integers(1, 9),
        "bare": st.booleans(),
        "board": st.sampled_from([None, "icestick", "icebreaker", "ulx3s"]),
    }
)


def pruned_model(seed, task=None):
    return random_model(seed, task=task, shape=(20 + seed % 31, 7, 3), density=0.15)


def assert_exact_and_on_time(engine, model, rows=8, **options):
    cycles = assert_exact(engine, model, rows, **options).cycles
    latency = hdl.cost(model, Options.for_model(model, **options)).latency
    assert (cycles <= latency if model.task == "recall" else cycles == latency).all()


def assert_survives(kind, seed, stalls, reset_after, options):
    model = pruned_model(seed) if seed % 3 == 0 else random_model(seed)
    assert_exact(kind(stalls=stalls, reset_after=reset_after), model, 6, **options)


@pytest.mark.parametrize("engine", SIMULATORS)
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=2)
@given(seed=seeds, options=variants)
def test_every_paradigm(engine, task, seed, options):
    assert_exact_and_on_time(engine, random_model(seed + TASKS.index(task), task=task), **options)


@pytest.mark.parametrize("engine", SIMULATORS)
@pytest.mark.parametrize("activation", ["relu", "step", "sign", "linear", "sigmoid", "tanh"])
def test_every_activation(engine, activation):
    model = random_model(5, task="associate", shape=(5, 6, 4, 3), activation=activation)
    assert_exact_and_on_time(engine, model, lanes=2)


@needs_icarus
@settings(max_examples=6)
@given(seed=seeds, options=variants)
def test_pruned_models(seed, options):
    assert_exact_and_on_time("icarus", pruned_model(seed), **options)


@pytest.mark.parametrize("engine", SIMULATORS)
@settings(max_examples=4)
@given(seed=seeds, stalls=st.integers(10, 80), reset_after=st.integers(1, 120), options=variants)
def test_stalls_on_both_streams_and_a_reset_at_any_moment(
    engine, seed, stalls, reset_after, options
):
    assert_survives(type(engines.get(engine)), seed, stalls, reset_after, options)


@pytest.mark.slow
@needs_icarus
@settings(max_examples=80)
@given(seed=seeds, stalls=st.integers(0, 80), reset_after=st.integers(0, 120), options=variants)
def test_many_more_cores(seed, stalls, reset_after, options):
    assert_survives(Icarus, seed, stalls, reset_after, options)


@pytest.mark.slow
@needs_icarus
@pytest.mark.parametrize("task", ["classify", "recall", "anomaly"])
def test_a_reset_in_every_cycle_of_a_row(task):
    model = random_model(3, task=task, shape=(3, 3, 2), bits=4, density=1)
    for cycle in range(1, 40):
        assert_exact(Icarus(reset_after=cycle), model, 4, lanes=2)


@pytest.mark.parametrize("lanes", range(1, 9))
def test_7_13_3_with_any_lanes(lanes):
    model = random_model(1, task="classify", shape=(7, 13, 3), bits=4, density=1)
    assert_exact_and_on_time("amaranth", model, 4, lanes=lanes)


@needs_icarus
@pytest.mark.parametrize("name", corner_models())
def test_corner_models(name):
    assert_exact_and_on_time("icarus", corner_models()[name], 14, lanes=2)


@needs_icarus
@pytest.mark.parametrize("bits", range(1, 9))
def test_every_weight_multiplies_without_dsp_blocks(bits):
    weights = np.arange(-(2 ** (bits - 1)), 2 ** (bits - 1))[:, None]
    layer = Layer(weights, np.zeros(len(weights), int))
    model = Model(task="associate", inputs=[Input("x", 0, 31)], layers=[layer])
    assert_exact("icarus", model, 6, board="icestick")


@needs_icarus
@pytest.mark.parametrize(
    ("shape", "density", "options"),
    [
        ((9, 8, 3), 1, {"lanes": 1}),
        ((40, 2), 1, {"lanes": 8}),
        ((40, 6, 2), 1, {"lanes": 8, "bare": True}),
        ((60, 8, 3), 0.1, {"lanes": 2}),
        ((9, 8, 3), 1, {"learn": True}),
    ],
)
def test_the_interval_is_exact(shape, density, options):
    model = random_model(2, task="classify", shape=shape, bits=4, density=density)
    job = replace(probe_job(model, 6, **options), classes=None)
    trace = Icarus().trace(job)
    assert set(np.diff(trace.given[1:])) == {hdl.cost(model, job.options).interval}


def test_recall_that_never_settles_takes_the_stated_worst_case():
    flips = Layer(-np.eye(3, dtype=int), [1, 1, 1], 0, 1)
    inputs = [Input(name, 0, 1) for name in "abc"]
    model = Model(task="recall", inputs=inputs, layers=[flips], max_steps=3)
    assert set(assert_exact("amaranth", model, 3).cycles) == {hdl.cost(model).latency}


def test_eight_lanes_take_a_64_32_10_network_in_310_cycles():
    for bits in (4, 8):
        model = random_model(0, task="classify", shape=(64, 32, 10), bits=bits, activation="relu")
        assert hdl.cost(model, Options(lanes=8)).latency <= 310


def test_zeros_take_no_cycles_and_no_memory():
    shape = {"task": "classify", "shape": (784, 48, 10), "bits": 4, "activation": "relu"}
    dense, pruned = (random_model(4, density=density, **shape) for density in (1, 0.08))
    weights = sum(layer.nonzero_weights for layer in pruned.layers)
    options = Options.for_model(pruned, lanes=2, board="icebreaker")
    cost = hdl.cost(pruned, options)
    assert cost.latency < 1.1 * weights / 2
    assert cost.block_rams <= options.board.block_rams < hdl.cost(dense, options).block_rams
    assert options.board.fast_clock_hz / cost.interval > 20_000


def test_lanes_use_the_dsp_blocks_that_the_board_has():
    model = random_model(0, task="classify", shape=(20, 5), bits=8, density=1)
    used = [
        hdl.cost(model, Options.for_model(model, lanes=12, board=board)).dsps
        for board in ("icestick", "icebreaker", "ulx3s")
    ]
    assert used == [0, 8, 12]


@pytest.mark.parametrize("engine", SIMULATORS)
@pytest.mark.parametrize("lanes", [3, pytest.param(714, marks=pytest.mark.slow)])
def test_a_neuron_of_714_inputs(engine, lanes):
    model = random_model(0, task="regress", shape=(714, 1), bits=2, density=1)
    assert_exact_and_on_time(engine, model, 1, lanes=lanes)


@pytest.mark.parametrize("engine", SIMULATORS)
def test_a_rom_of_50_000_weights(engine):
    model = random_model(0, task="classify", shape=(500, 100), bits=8, density=1)
    assert_exact_and_on_time(engine, model, 1, lanes=8)


@pytest.mark.parametrize("engine", SIMULATORS)
def test_a_wrong_weight_is_caught(engine):
    model = random_model(1, task="regress", shape=(4, 1), bits=6, density=1)
    (layer,) = model.layers
    wrong = replace(model, layers=[Layer(layer.weights ^ [0, 1, 0, 0], layer.bias)])
    job = probe_job(model)
    result = engines.get(engine).run(replace(job, model=wrong))
    assert "score" in first_mismatch(engines.get(engine), job, result).what


@pytest.mark.parametrize("engine", SIMULATORS)
def test_a_core_that_never_answers_is_an_error(engine, monkeypatch):
    monkeypatch.setattr(hdl.SerialCore, "elaborate", lambda self, platform: Module())
    with pytest.raises(VerificationError, match="stopped"):
        assert_exact(engine, corner_models()["tied"])


@pytest.mark.parametrize("engine", SIMULATORS)
def test_no_rows_give_no_results(engine):
    assert assert_exact(engine, corner_models()["tied"], 0).outcome.scores.shape == (0, 3)


@pytest.mark.parametrize("engine", SIMULATORS)
def test_a_waveform_names_the_parts(engine, tmp_path):
    model = random_model(1, task="classify", shape=(4, 3, 3), bits=4, density=1)
    engines.get(engine).run(replace(probe_job(model, 2), vcd=tmp_path / "wave.vcd"))
    names = re.findall(r"\$var \w+ +\d+ \S+ (\w+)", (tmp_path / "wave.vcd").read_text())
    wanted = "accumulator layer running scores computing neuron_row x_0 i_valid o_ready"
    assert set(wanted.split()) <= {name.replace("__", "_") for name in names}


@pytest.mark.parametrize("bits", [1, 3, 4, 8])
def test_a_waveform_shows_the_weights_as_they_are(bits, tmp_path):
    weights = sorted({-(2 ** (bits - 1)), -1, 0, 2 ** (bits - 1) - 1})
    inputs = [Input(f"x{n}", 0, 3) for n in weights]
    model = Model(task="regress", inputs=inputs, layers=[Layer([weights], [0])])
    job = replace(probe_job(model, 1, board="icestick"), vcd=tmp_path / "wave.vcd")
    engines.get("amaranth").run(job)
    text = job.vcd.read_text()
    code = re.escape(re.search(r"(\S+) w_0 \$end", text)[1])
    shown = {int(digits, 2) for digits in re.findall(rf"(?m)^b?([01]+) ?{code}$", text)}
    assert shown == {weight % 2**bits for weight in weights}
    assert "$signature" not in text


def test_the_core_goes_through_amaranths_own_back_end():
    model = random_model(1, task="classify", shape=(4, 3, 3))
    assert "accumulator" in rtlil.convert(hdl.SerialCore(model, Options(lanes=3, learn=True)))


@pytest.mark.filterwarnings("ignore:.*created but never used")
def test_options_for_the_parallel_core_are_refused():
    with pytest.raises(InputError, match="arch='serial'"):
        hdl.SerialCore(corner_models()["tied"], Options(arch="parallel"))
    gc.collect()
