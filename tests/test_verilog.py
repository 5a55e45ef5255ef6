"""The Verilog file as users get it: its text, and what other tools make of it."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import AWKWARD_NAMES, AWKWARD_TEXT, assert_exact, probe_job, random_model

import hwnn
from hwnn import hdl, tools
from hwnn.deploy import synthesis
from hwnn.engines.icarus import Icarus
from hwnn.engines.verilator import Verilator
from hwnn.model import Input, Layer, Model, Output
from hwnn.options import Options

SMALL = random_model(1, task="classify", shape=(7, 5, 3), bits=4, density=1)
CORES = {
    "dense": (SMALL, {"lanes": 3}),
    "pruned": (random_model(3, task="regress", shape=(50, 6, 1), density=0.1), {"lanes": 2}),
    "curves": (random_model(5, task="associate", activation="sigmoid"), {"bare": True}),
    "learning": (SMALL, {"learn": True, "lanes": 3}),
    "recall": (random_model(1, task="recall", shape=(6,)), {}),
    "anomaly": (random_model(1, task="anomaly", shape=(6, 2, 6)), {"lanes": 2}),
}
needs_ice40 = pytest.mark.needs(*synthesis.needs("ice40"))


def written(name, folder):
    model, options = CORES[name]
    (folder / "net.v").write_text(hdl.verilog(model, Options(**options)), "utf-8")


def awkward_model():
    texts = [
        *AWKWARD_TEXT,
        "`define",
        "verilator lint_off",
        "(* keep *)",
        "synthesis translate_off",
    ]
    weights = np.eye(len(texts), dtype=int)
    return Model(
        inputs=[Input(text, 0, 3) for text in texts],
        layers=[Layer(weights, weights[0])],
        labels=texts,
        outputs=[Output(text) for text in texts],
    )


def measure(model, *, place=False, **options):
    options = Options.for_model(model, **options)
    cost, verilog = hdl.cost(model, options), hdl.verilog(model, options)
    return cost, synthesis.synthesise(verilog, "net", infer_dsps=cost.dsps > 0, place=place)


def test_the_heading_says_how_to_use_the_core():
    inputs = [Input("pressure", 1_000, 1_510, 1, exponent=3), Input("count", 0, 9)]
    model = Model(inputs=inputs, layers=[Layer([[1, 2], [3, -4]], [0, 1])], labels=["dry", "wet"])
    heading, body = hdl.verilog(model, Options(name="rain")).split("\nmodule ")
    assert all(line.startswith("//") for line in heading.splitlines() if line)
    assert re.search(r"0 +2\^3 +1000 +1510 +1 +0\.\.255 +pressure", heading)
    assert f"Latency: {hdl.cost(model).latency} cycles" in heading
    assert re.search(r"\[21:11\] +signed +score 1: wet", heading)
    assert re.search(r"\[22:22\] +unsigned +answer", heading)
    ports = re.findall(r"(?m)^  (?:input|output) .*?(\w+)(?: = 0)?,?$", body)
    assert body.startswith("rain (")
    assert " ".join(ports) == "clk rst i_payload i_valid i_ready o_payload o_valid o_ready"


@pytest.mark.parametrize("name", CORES)
def test_the_text_is_tidy_and_always_the_same(name, tmp_path):
    model, options = CORES[name]
    text = hdl.verilog(model, Options(**options))
    assert text == hdl.verilog(model, Options(**options))
    body = text[text.index("\nmodule ") :]
    assert not re.search(r"\\|\.py|\b_\d+_|always @\*", body)
    assert max(map(len, body.splitlines())) <= 100


@pytest.mark.needs(*Icarus.needs)
@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "accumulator", "inputs_0", "i_valid", "café"])
def test_awkward_names_and_labels_stay_text(name):
    assert_exact("icarus", awkward_model(), 2, name=name, lanes=8)


@pytest.mark.needs("verilator")
@pytest.mark.parametrize("name", CORES)
def test_verilator_finds_no_lint(name, tmp_path):
    written(name, tmp_path)
    lint = ["--lint-only", "--default-language", "1364-2005", "-Wno-WIDTH", "net.v"]
    assert not tools.run([tools.require("verilator"), *lint], cwd=tmp_path).stderr


@pytest.mark.needs("verilator")
def test_awkward_labels_are_no_directives(tmp_path):
    (tmp_path / "net.v").write_text(hdl.verilog(awkward_model()), "utf-8")
    assert not tools.run([tools.require("verilator"), "--lint-only", "net.v"], cwd=tmp_path).stderr


@pytest.mark.slow
@pytest.mark.needs("yosys")
@pytest.mark.parametrize("name", CORES)
def test_yosys_finds_no_fault(name, tmp_path):
    written(name, tmp_path)
    script = "read_verilog net.v; proc; check -assert; select -assert-none t:$dlatch"
    assert not tools.run([tools.require("yosys"), "-q", "-p", script], cwd=tmp_path).stdout


@pytest.mark.slow
@pytest.mark.needs(*Verilator.needs)
def test_verilator_is_exact_and_builds_each_core_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    commands, run = [], tools.run
    monkeypatch.setattr(tools, "run", lambda x, **given: commands.append(x) or run(x, **given))
    for model, options in CORES.values():
        assert_exact("verilator", model, 50, **options)
        commands.clear()
        assert_exact(Verilator(stalls=50, reset_after=20), model, 1_000, **options)
        assert len(commands) == 1
    Verilator().run(replace(probe_job(SMALL, 2), vcd=tmp_path / "wave.vcd"))
    assert "accumulator" in (tmp_path / "wave.vcd").read_text()


@pytest.mark.slow
@needs_ice40
@pytest.mark.parametrize(("bits", "dsps"), [(4, 0), (8, 8)])
def test_digits_take_500_cells_bare_and_run_at_48_mhz(bits, dsps):
    from sklearn.datasets import load_digits

    model = hwnn.train(*load_digits(return_X_y=True), hidden=(32,), bits=bits, seed=0)
    cost, bare = measure(model, lanes=8, bare=True)
    assert cost.latency <= 310
    assert bare.cells <= 500
    assert bare.dsps == dsps
    assert measure(model, lanes=8, place=True)[1].clock_hz >= 48e6


@pytest.mark.slow
@needs_ice40
@pytest.mark.parametrize(
    ("task", "shape", "bits", "density", "options"),
    [
        ("classify", (16, 24, 10), 8, 1, {"lanes": 4}),
        ("classify", (300, 30, 10), 4, 0.1, {"lanes": 2, "board": "icebreaker"}),
        ("classify", (36, 16, 6), 5, 1, {"learn": True}),
        ("regress", (8, 16, 8, 1), 8, 1, {"lanes": 3, "board": "icestick"}),
        ("anomaly", (32, 6, 32), 6, 1, {"lanes": 2}),
        ("recall", (48,), 6, 1, {"lanes": 8}),
    ],
)
def test_the_stated_cost_is_what_the_tools_measure(task, shape, bits, density, options):
    model = random_model(7, task=task, shape=shape, bits=bits, density=density)
    cost, usage = measure(model, **options)
    assert cost.cells == pytest.approx(usage.cells, rel=0.1)
    assert (cost.block_rams, cost.dsps) == (usage.block_rams, usage.dsps)
