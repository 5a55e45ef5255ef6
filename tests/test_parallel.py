"""The parallel core in simulators: exact, on time, and patient with its streams."""

import re

import numpy as np
import pytest
from amaranth.back import rtlil
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_exact, corner_models, engine_params, models, random_model

from hwnn import engines, hdl, tools
from hwnn.engines.probes import probe_readings
from hwnn.errors import InputError
from hwnn.model import TASKS
from hwnn.options import Options

stages = st.sampled_from([None, 0, 1, 2, 3, 5, 9, 40])


def parallel(**options):
    return Options(arch="parallel", **options)


def small(seed, **given):
    return random_model(seed, **{"task": "classify", "shape": (5, 4, 3), "bits": 4} | given)


@pytest.mark.parametrize("name", engine_params("amaranth", "icarus"))
@given(model=models(), stages=stages, bare=st.booleans())
def test_results_are_exact_and_take_the_stated_cycles(name, model, stages, bare):
    result = assert_exact(name, model, arch="parallel", stages=stages, bare=bare)
    assert set(result.cycles) == {hdl.cost(model, parallel(stages=stages, bare=bare)).latency}


@pytest.mark.parametrize("name", engine_params("amaranth", "icarus"))
@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    task=st.sampled_from([*TASKS, "recall"]),
    stages=stages,
    stalls=st.integers(5, 80),
    reset_after=st.integers(0, 12),
)
def test_stalls_and_a_reset_lose_nothing(name, seed, task, stages, stalls, reset_after):
    engine = type(engines.get(name))(stalls=stalls, reset_after=reset_after)
    assert_exact(engine, small(seed, task=task), 25, arch="parallel", stages=stages)


@pytest.mark.parametrize("activation", ["relu", "step", "sign", "linear", "sigmoid", "tanh"])
def test_every_activation(activation):
    model = small(3, activation=activation, density=1)
    assert_exact("amaranth", model, arch="parallel", stages=2)


@pytest.mark.parametrize("name", corner_models())
def test_corner_models(name):
    assert_exact("amaranth", corner_models()[name], arch="parallel", stages=3)


@pytest.mark.parametrize(("task", "stages"), [("classify", 0), ("classify", 4), ("recall", 2)])
def test_results_come_at_the_stated_interval(task, stages):
    model, options = small(1, task=task), parallel(stages=stages)
    core, seen = hdl.core(model, options), []

    async def bench(ctx):
        ctx.set(core.i.valid, 1)
        ctx.set(core.o.ready, 1)
        for cycle in range(60):
            seen.extend([cycle] * ctx.get(core.o.valid))
            await (ctx.tick() if stages else ctx.delay(1e-6))

    simulator = Simulator(core)
    simulator.add_clock(1e-6, if_exists=True)
    simulator.add_testbench(bench)
    simulator.run()
    cost = hdl.cost(model, options)
    assert seen == list(range(cost.latency, 60, cost.interval))


@pytest.mark.needs("iverilog", "vvp")
def test_the_clockless_core_packs_codes_and_scores_from_the_lowest_bits(tmp_path):
    model = small(2, density=1)
    codes = model.encoder.codes_of_readings(probe_readings(model, 20))
    verilog = hdl.verilog(model, parallel(stages=0, bare=True))
    ports = re.findall(r"^ *(input|output) +(?:wire +)?\[(\d+):0\] (\w+)", verilog, re.MULTILINE)
    x_bits, width = 5 * model.input_bits, model.score_bits
    assert ports == [("input", str(x_bits - 1), "x"), ("output", str(3 * width - 1), "y")]
    assert "clk" not in verilog

    rows = [sum(code << n * model.input_bits for n, code in enumerate(row)) for row in codes]
    scores = ", ".join(f"$signed(y[{n * width} +: {width}])" for n in range(3))
    steps = "".join(f'x = {row}; #1 $display("%d %d %d", {scores});' for row in rows)
    bench = f"""module bench; reg [{x_bits - 1}:0] x; wire [{3 * width - 1}:0] y;
        net core(.x(x), .y(y)); initial begin {steps} end endmodule"""
    (tmp_path / "bench.v").write_text(verilog + bench, "utf-8")
    tools.run([tools.require("iverilog"), "-g2005", "-o", "bench", "bench.v"], cwd=tmp_path)
    printed = tools.run([tools.require("vvp"), "-n", "bench"], cwd=tmp_path).stdout.split()
    assert np.array_equal(np.array(printed, int).reshape(-1, 3), model.run(codes).scores)


@pytest.mark.needs("verilator")
@given(model=models(), stages=stages, bare=st.booleans())
def test_the_verilog_passes_lint(tmp_path_factory, model, stages, bare):
    folder = tmp_path_factory.mktemp("lint")
    (folder / "net.v").write_text(hdl.verilog(model, parallel(stages=stages, bare=bare)), "utf-8")
    assert not tools.run([tools.require("verilator"), "--lint-only", "net.v"], cwd=folder).stderr


@pytest.mark.parametrize("task", ["classify", "recall"])
def test_amaranth_converts_the_core_itself(task):
    core = hdl.ParallelCore(small(4, task=task, density=1), parallel(stages=2))
    assert "cell $add" in rtlil.convert(core)


def test_learning_is_refused_by_name():
    with pytest.raises(InputError, match=r"--learn.*--arch parallel"):
        parallel(learn=True)


@pytest.mark.slow
@pytest.mark.needs(*engines.get("verilator").needs)
def test_verilator_under_stalls():
    engine = type(engines.get("verilator"))(stalls=30, reset_after=3)
    model = random_model(0, task="classify", shape=(16, 12, 6), bits=4, density=1)
    assert_exact(engine, model, 2000, arch="parallel", stages=4)


@pytest.mark.slow
def test_a_neuron_of_714_inputs():
    model = random_model(0, task="regress", shape=(714, 1), bits=4, density=1)
    assert_exact("amaranth", model, 4, arch="parallel", stages=2)
