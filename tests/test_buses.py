"""AXI4-Stream, Wishbone, and the test bench that ships with the Verilog."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from amaranth.sim import Simulator
from boards_support import lively_classifier, needs_verilator
from hypothesis import given, settings
from support import assert_exact, models, probe_job, random_model, seeds

from hwnn import Layer, Learner, hdl, tools
from hwnn.deploy import verilog_files
from hwnn.deploy.vectors import result_words
from hwnn.engines.icarus import Icarus
from hwnn.files import write_folder
from hwnn.hdl.wishbone import Register, result_addresses
from hwnn.model import TASKS
from hwnn.options import Options

HERE = Path(__file__).parent
MODEL = lively_classifier(6, 5, 4)
needs_icarus = pytest.mark.needs("iverilog", "vvp")


@pytest.mark.parametrize("bus", ["axis", "wishbone"])
@pytest.mark.parametrize("arch", ["serial", "parallel"])
@settings(max_examples=2)
@given(model=models(shape=(4, 3, 2)))
def test_an_engine_drives_each_bus(bus, arch, model):
    assert_exact("amaranth", model, 4, bus=bus, arch=arch)


@pytest.mark.slow
@needs_icarus
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("bus", ["axis", "wishbone"])
@settings(max_examples=2)
@given(seed=seeds)
def test_every_task_and_core_bears_stalls_and_a_reset_behind_each_bus(task, bus, seed):
    model, engine = random_model(seed, task=task), Icarus(stalls=40, reset_after=5 + seed % 90)
    assert_exact(engine, model, 8, bus=bus, lanes=1 + seed % 5)
    assert_exact(engine, model, 8, bus=bus, arch="parallel", stages=seed % 3)


@pytest.mark.slow
@needs_icarus
@pytest.mark.parametrize(
    ("shape", "arch"), [((714, 2), "serial"), ((2, 300), "serial"), ((100, 2), "parallel")]
)
def test_wide_models_pass_their_bench_behind_wishbone(tmp_path, shape, arch):
    model = random_model(0, task="classify", shape=shape, bits=2, density=0.6)
    files = verilog_files(model, Options(bus="wishbone", arch=arch))
    assert run_bench(tmp_path, files) == (0, "PASS")


@needs_icarus
@pytest.mark.parametrize("bus", ["axis", "wishbone"])
def test_learning_through_each_bus(bus):
    assert_exact("icarus", MODEL, 12, bus=bus, learn=True)


@pytest.fixture
def run_cocotb(tmp_path, monkeypatch):
    from cocotb_tools.runner import get_results, get_runner

    def run(job, module, **plan):
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        (tmp_path / "net.v").write_text(hdl.verilog(job.model, job.options), "utf-8")
        runner, top = get_runner("icarus"), {"hdl_toplevel": "net", "build_dir": tmp_path}
        runner.build(sources=[tmp_path / "net.v"], timescale=("1ns", "1ps"), **top)
        assert get_results(runner.test(test_module=module, test_dir=tmp_path, **top)) == (1, 0)

    monkeypatch.syspath_prepend(HERE)
    return run


@needs_icarus
@pytest.mark.parametrize("options", [{"lanes": 2}, {"arch": "parallel"}], ids=str)
def test_axis_under_cocotbext_axi(run_cocotb, options):
    job = probe_job(MODEL, 12, bus="axis", **options)
    rows = [row.astype("<i2").tobytes().hex() for row in job.readings]
    packets = [*rows[:4], "".join(rows[4:8]), *rows[8:]]
    if job.options.arch == "serial":
        packets[2:2] = [rows[0][:4], rows[1][:-4]]  # rows that are cut short have no result
    results = [w.astype("<i4").tobytes().hex() for w in result_words(MODEL.run(job.codes))]
    run_cocotb(job, "axis_cocotb", packets=packets, results=results)


@pytest.mark.slow
@needs_icarus
def test_wishbone_under_cocotbext_wishbone(run_cocotb):
    job = probe_job(MODEL, 8, bus="wishbone")
    rows, results = (x % 2**32 for x in (job.readings, result_words(MODEL.run(job.codes))))
    plan = {"rows": rows.tolist(), "results": results.tolist()}
    run_cocotb(job, "wishbone_cocotb", addresses=[16, 17, 18, 19, 4], **plan)


class WishboneMaster:
    """Makes standard cycles, and checks the slave against the rules of B4 at every clock."""

    def __init__(self, context, bus):
        self.context, self.bus, self.chance = context, bus, random.Random(0)

    async def clock(self, cyc, stb):
        self.context.set(self.bus.wb_cyc_i, cyc)
        self.context.set(self.bus.wb_stb_i, stb)
        *_, ack, value = await self.context.tick().sample(self.bus.wb_ack_o, self.bus.wb_dat_o)
        assert not ack or (cyc and stb), "ACK_O must answer CYC_I and STB_I, and fall with them"
        return value if ack else None

    async def transfer(self, address, value=None, *, patience=2000):
        """Alone or in a block, after wait states or back to back. `None` if it was given up."""
        self.context.set(self.bus.wb_adr_i, address)
        self.context.set(self.bus.wb_we_i, value is not None)
        self.context.set(self.bus.wb_dat_i, (value or 0) % 2**32)
        while self.chance.random() < 0.4:
            await self.clock(*self.chance.choice([(0, 0), (1, 0), (0, 1)]))
        for _ in range(patience):
            if (word := await self.clock(1, 1)) is not None:
                return word - (word >> 31 << 32)
        await self.clock(0, 0)
        assert patience < 100, "the bus hangs"
        return None

    async def predict(self, model, row):
        for reading in row:
            await self.transfer(Register.READING, reading)
        assert any([await self.transfer(Register.DONE) for _ in range(40)])
        return [await self.transfer(address) for address in result_addresses(model)]


def on_wishbone(model, script, **options):
    bus, finished = hdl.core(model, Options(bus="wishbone", **options)), []

    async def bench(context):
        await script(WishboneMaster(context, bus))
        finished.append(True)

    simulator = Simulator(bus)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert finished


@pytest.mark.parametrize("options", [{}, {"arch": "parallel"}, {"learn": True}], ids=str)
def test_wishbone_follows_b4_and_survives_any_accesses(options):
    job = probe_job(MODEL, 6)
    reference = Learner(MODEL).model if options.get("learn") else MODEL
    harmless = [a for a in range(32) if a not in (Register.LABEL, Register.WEIGHT)]

    async def script(master):
        chance = master.chance
        assert await master.transfer(Register.FINGERPRINT) % 2**32 == MODEL.fingerprint
        for row, words in zip(job.readings, result_words(reference.run(job.codes)), strict=True):
            for _ in range(chance.randrange(25)):
                if chance.random() < 0.3:
                    await master.transfer(
                        chance.randrange(32), patience=chance.choice([1, 2, 2000])
                    )
                else:
                    address = chance.choice([Register.READING, chance.choice(harmless)])
                    value = chance.getrandbits(32)
                    await master.transfer(address, value, patience=chance.choice([1, 2000]))
            await master.transfer(Register.RESTART, 1)
            assert await master.transfer(Register.DONE) == 0
            assert await master.predict(MODEL, row.tolist()) == words.tolist()
        assert await master.transfer(31) == 0

    on_wishbone(MODEL, script, **options)


def test_wishbone_saturates_a_wide_reading():
    row = [70_000, -70_000, 2**31 - 1, -(2**31), 65_536, -32_769]
    wanted = result_words(MODEL.run(MODEL.encode([row])))[0].tolist()

    async def script(master):
        assert await master.predict(MODEL, row) == wanted

    on_wishbone(MODEL, script)


@pytest.mark.slow
@needs_verilator
def test_the_c_driver_works_the_verilated_core(tmp_path):
    job = probe_job(MODEL, 20, bus="wishbone", learn=True)
    write_folder(tmp_path, verilog_files(MODEL, job.options))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc"]
    tools.run([tools.require("cc"), *strict, "net_wishbone.h"], cwd=tmp_path)
    build = ["--cc", "--exe", "--build", "-Wno-WIDTH", "net.v", HERE / "wishbone_host.cpp"]
    tools.run([tools.require("verilator"), *build, "-CFLAGS", "-I.."], cwd=tmp_path)
    lines = [" ".join(map(str, row)) for row in np.column_stack([job.classes, job.readings])]
    said = tools.run([tmp_path / "obj_dir" / "Vnet"], stdin="\n".join(lines).encode()).stdout

    classes = np.column_stack([job.classes, np.full(20, -1)]).ravel()
    outcome = Learner(MODEL).run(job.codes.repeat(2, axis=0), classes)
    wanted = np.column_stack([outcome.answers[::2], outcome.scores[1::2]])
    assert [list(map(int, line.split())) for line in said.splitlines()] == wanted.tolist()


def run_bench(folder, files):
    write_folder(folder, files)
    tools.run([tools.require("iverilog"), "-g2005", "-o", "tb", "net_tb.v", "net.v"], cwd=folder)
    done = tools.run([tools.require("vvp"), "tb"], cwd=folder, check=False)
    return done.returncode, done.stdout.decode().splitlines()[-1][:4]


BENCHES = [
    {},
    {"lanes": 3, "bare": True},
    {"learn": True},
    {"arch": "parallel"},
    {"arch": "parallel", "stages": 0},
    {"arch": "parallel", "stages": 0, "bare": True},
    {"bus": "axis", "learn": True},
    {"bus": "axis", "arch": "parallel", "stages": 0},
    {"bus": "wishbone", "learn": True},
    {"bus": "wishbone", "arch": "parallel"},
]


@needs_icarus
@pytest.mark.parametrize("options", BENCHES, ids=str)
def test_the_bench_passes_its_core(tmp_path, options):
    assert run_bench(tmp_path, verilog_files(MODEL, Options(**options))) == (0, "PASS")


@needs_icarus
@pytest.mark.parametrize("options", [BENCHES[0], BENCHES[5], BENCHES[9]], ids=str)
def test_the_bench_fails_a_wrong_core(tmp_path, options):
    last = MODEL.layers[-1]
    wrong = replace(MODEL, layers=[MODEL.layers[0], Layer(last.weights, last.bias + 1)])
    files = {**verilog_files(MODEL, Options(**options))}
    files["net.v"] = hdl.verilog(wrong, Options(**options))
    assert run_bench(tmp_path, files) == (1, "FAIL")


@pytest.mark.slow
@needs_verilator
def test_the_bench_runs_in_verilator_too(tmp_path):
    model = random_model(3, task="anomaly")
    write_folder(tmp_path, verilog_files(model, Options(bus="axis")))
    build = ["--binary", "-Wno-WIDTH", "--top-module", "net_tb", "net_tb.v", "net.v"]
    tools.run([tools.require("verilator"), *build], cwd=tmp_path)
    assert b"PASS" in tools.run([tmp_path / "obj_dir" / "Vnet_tb"]).stdout
