"""Rosenblatt's rule in the serial core, and the port that reads and restores its weights."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_exact, engine_params, probe_job, random_model, seeds

from hwnn import engines, hdl
from hwnn.engines import Job
from hwnn.engines.icarus import Icarus
from hwnn.model import Input, Layer, Learner, Model
from hwnn.options import Options

SIMULATORS = engine_params("amaranth", "icarus")


def blank_perceptron(neurons, top=15):
    inputs = [Input(name, 0, top) for name in "abc"]
    return Model(inputs=inputs, layers=[Layer(np.zeros((neurons, 3), int), [0] * neurons)])


def table(learner):
    return np.column_stack([learner.weights, learner.bias])


def simulator(name, **given):
    return type(engines.get(name))(**given)


@pytest.mark.parametrize(
    "engine", [pytest.param("amaranth", marks=pytest.mark.slow), *engine_params("icarus")]
)
def test_a_thousand_steps_end_with_numpys_weights_and_fewer_errors(engine):
    model, rng = blank_perceptron(3), np.random.default_rng(0)
    rows = rng.integers(0, 16, (1_000, 3))
    classes = (rows + rng.normal(0, 0.1, rows.shape)).argmax(axis=1)
    job = Job(model=model, options=Options(learn=True, lanes=3), readings=rows, classes=classes)
    result, learner = engines.get(engine).run(job), Learner(model)
    assert (result.outcome.scores == learner.run(rows, classes).scores).all()
    assert (result.learnt == table(learner)).all()
    wrong = result.outcome.answers != classes
    assert wrong[-200:].sum() < wrong[:200].sum()


@pytest.mark.parametrize("engine", SIMULATORS)
@settings(max_examples=3)
@given(
    seed=seeds, lanes=st.integers(1, 7), stalls=st.sampled_from([0, 40]), reset=st.integers(0, 90)
)
def test_random_learners(engine, seed, lanes, stalls, reset):
    model = random_model(seed, task="classify", bits=1 + seed % 8)
    board = [None, "icestick"][seed % 2]
    chosen = simulator(engine, stalls=stalls, reset_after=reset)
    assert_exact(chosen, model, 6, learn=True, lanes=lanes, board=board)


@pytest.mark.parametrize("engine", SIMULATORS)
def test_restored_weights_outlast_a_reset_and_learning_goes_on_from_them(engine):
    model = random_model(2, task="classify", shape=(5, 7, 3), bits=4, density=1)
    job, learner = probe_job(model, 10, learn=True, lanes=3), Learner(model)
    learner.run(job.codes, job.classes)
    saved = engines.get(engine).run(job).learnt
    assert (saved == table(learner)).all() and (saved != table(Learner(model))).any()

    result = simulator(engine, restored=saved, reset_after=25).run(job)
    assert (result.outcome.scores == learner.run(job.codes, job.classes).scores).all()
    assert (result.learnt == table(learner)).all()


@pytest.mark.parametrize("engine", SIMULATORS)
def test_weights_saturate_and_the_largest_sums_fit(engine):
    model = blank_perceptron(2, top=255)
    learner = Learner(model)
    most = np.array([learner.weight_limit] * 3 + [learner.bias_limit])
    restored = np.array([[2**31 - 1, most[1], most[2] + 1, most[3] + 1], -most - [0, 1, 9, 1]])
    learner.weights[:], learner.bias[:] = [most[:3], -most[:3]], [most[3], -most[3]]
    rows = np.array([[255, 255, 255], [0, 0, 0], [255, 0, 0]])
    classes = np.array([-1, -1, 1])
    job = Job(model=model, options=Options(learn=True), readings=rows, classes=classes)
    result = simulator(engine, restored=restored).run(job)
    assert (result.outcome.scores == learner.run(rows, classes).scores).all()
    assert (result.learnt == table(learner)).all()

    # A correction pushes the first weight of each neuron past its limit.
    restored = np.array([[most[0] - 1, -most[1], 0, 0], [1 - most[0], most[1], 0, 0]])
    job = replace(job, readings=np.array([[9, 255, 0]]), classes=np.array([0]))
    learnt = simulator(engine, restored=restored).run(job).learnt
    assert learnt[:, 0].tolist() == [most[0], -most[0]]


@pytest.mark.needs(*Icarus.needs)
def test_a_label_past_the_last_class_teaches_nothing():
    job = Job(
        model=blank_perceptron(3),
        options=Options(learn=True),
        readings=np.array([[1, 2, 3]]),
        classes=np.array([3]),
    )
    assert not Icarus().run(job).learnt.any()


@pytest.mark.needs(*Icarus.needs)
@pytest.mark.parametrize("neurons", [1, 3])
def test_a_correction_takes_the_stated_cycles(neurons):
    model, options = blank_perceptron(neurons), Options(learn=True)
    rows, taught = np.array([[1, 2, 3], [1, 2, 3]]), []
    for classes in ([-1, -1], [1, -1]):
        job = Job(model=model, options=options, readings=rows, classes=np.array(classes))
        taught.append(Icarus().trace(job).given[-1])
    assert f"for {taught[1] - taught[0]} cycles" in hdl.verilog(model, options)


def test_a_weight_that_does_not_exist_reads_as_zero_and_cannot_be_written():
    model = random_model(2, task="classify", shape=(5, 3), bits=4, density=1)
    core, expected, found = hdl.core(model, Options(learn=True, lanes=2)), table(Learner(model)), {}

    async def bench(ctx):
        port = core.weights
        for writes in (1, 0):
            for neuron, index in np.ndindex(4, 8):
                ctx.set(port.neuron, neuron)
                ctx.set(port.index, index)
                ctx.set(port.write, writes and (neuron > 2 or index > 5))
                ctx.set(port.write_data, 77)
                ctx.set(port.valid, 1)
                (found[neuron, index],) = await ctx.tick().sample(port.read_data).until(port.ready)

    simulation = Simulator(core)
    simulation.add_clock(1e-6)
    simulation.add_testbench(bench)
    simulation.run_until(1e-3)
    assert list(found.values()) == np.pad(expected, ((0, 1), (0, 2))).ravel().tolist()
