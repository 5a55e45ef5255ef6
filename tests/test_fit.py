"""Training under a budget. Each search takes seconds, so most are slow tests."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from support import probe_job, random_model

import hwnn
from hwnn import c, deploy, engines, hdl, summary, tools
from hwnn.deploy.synthesis import synthesise
from hwnn.fit import confirmation, if_it_fits, workers
from hwnn.network import Dense, Network
from hwnn.options import Options

UNO = {"board": "uno", "max_cycles": 500}
PARALLEL = {"board": "icebreaker", "max_cycles": 1}
AVR_TOOLS = ("avr-gcc", "simavr", "cc")


def quadrants(rows=400, seed=0):
    """Two inputs decide the class, and six are noise."""
    X = np.random.default_rng(seed).integers(0, 1024, (rows, 8))
    return X, (X[:, 1] > 512) + 2 * (X[:, 4] > 512)


def train(X, y=None, **options):
    return hwnn.train(X, y, **{"jobs": 1, **options})


def cycles(model):
    cost = c.cost(model, Options.for_model(model))
    return cost.cycles + cost.float_cycles


@pytest.fixture
def no_tools(monkeypatch):
    monkeypatch.setattr(confirmation, "can_measure", lambda board: False)


@pytest.fixture(scope="module")
def fitted():
    return train(*quadrants(), board="uno", max_cycles=230)


def test_the_winner_is_accurate_and_within_its_budget(fitted):
    X, y = quadrants(2000, seed=1)
    assert np.mean(fitted.predict(X) == y) > 0.93
    assert cycles(fitted) == fitted.training["cost"]["cycles"] <= 230


@pytest.mark.needs(*AVR_TOOLS)
def test_the_simulator_confirms_the_cycles(fitted):
    assert "simavr" in fitted.training["cost_source"]
    assert engines.get("uno").run(probe_job(fitted, 100)).cycles.max() <= 230


def test_inputs_that_tell_nothing_are_given_up(fitted):
    unused = summary.unused_inputs(fitted)
    assert unused
    assert not {fitted.inputs[1].name, fitted.inputs[4].name} & set(unused)


def test_the_board_and_the_tradeoff_are_saved(fitted, tmp_path):
    fitted.save(tmp_path / "net.json")
    loaded = hwnn.load(tmp_path / "net.json")
    options = Options.for_model(loaded)
    assert (options.board.name, options.optimize) == ("uno", "speed")
    rows = loaded.training["tradeoff"]
    assert len(rows) > 1
    assert [row["cycles"] for row in rows] == sorted(row["cycles"] for row in rows)
    assert [row["cycles"] for row in rows if row["chosen"]] == [cycles(loaded)]


def test_an_impossible_budget_names_the_nearest_and_writes_nothing(command, tmp_path):
    X, y = quadrants(100)
    np.savez(tmp_path / "rows.npz", X=X, y=y)
    budget = ("--board", "uno", "--max-cycles", 20, "--jobs", 1)
    said = command("train", "rows.npz", "--target", "y", *budget, "-o", "net.json", status=1).err
    assert "the nearest needs" in said
    assert "--max-cycles allows 20" in said
    assert not (tmp_path / "net.json").exists()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_cycles": 100}, "--max-cycles .* needs --board"),
        ({"jobs": 2}, "--jobs .* needs --board"),
        ({"board": "nonesuch"}, "--board must be one of"),
        ({"board": "uno", "max_luts": 100}, "--max-luts has no meaning on uno"),
        ({"board": "icebreaker", "max_flash": 100}, "--max-flash has no meaning on icebreaker"),
        ({"board": "uno", "max_cycles": 0}, "--max-cycles must be a whole number"),
        ({"board": "uno", "min_score": 97}, "--min-score must be above 0 and at most 1"),
        ({"board": "uno", "min_score": float("nan")}, "--min-score must be above 0"),
        ({"board": "uno", "jobs": 0}, "--jobs must be a whole number"),
        ({"board": "uno", "jobs": 2, "scheduler": "unused"}, "drop --jobs"),
        ({"board": "uno", "hiden": 3}, "hiden"),
    ],
)
def test_options_that_cannot_apply_are_refused_by_name(options, complaint):
    with pytest.raises(hwnn.InputError, match=complaint):
        hwnn.train(*quadrants(), **options)


@contextmanager
def interrupted_at(monkeypatch, number):
    attempt = workers.attempt

    def until_interrupted(study, trial):
        if trial.number == number:
            raise KeyboardInterrupt
        return attempt(study, trial)

    monkeypatch.setattr(workers, "attempt", until_interrupted)
    yield


def test_an_interrupt_keeps_the_best_so_far(monkeypatch):
    with interrupted_at(monkeypatch, 3), pytest.warns(hwnn.HwnnWarning, match="stopped early"):
        model = train(*quadrants(), **UNO)
    assert cycles(model) <= 500
    assert model.training["score"] > 0.85
    assert "safe margin" in model.training["cost_source"]


def test_an_interrupt_before_any_result_is_passed_on(monkeypatch):
    with interrupted_at(monkeypatch, 0), pytest.raises(KeyboardInterrupt):
        train(*quadrants(), **UNO)


def test_a_winner_that_the_tools_find_too_big_is_trimmed(monkeypatch):
    surcharges = []

    def dearer(target, model, estimate):
        """Adds to every model what puts the first one 20 cycles over."""
        timed, *others = estimate.limits
        surcharges.append(timed.allowed + 20 - estimate.cost["cycles"])
        limits = (replace(timed, needed=estimate.cost["cycles"] + surcharges[0]), *others)
        return replace(estimate, limits=limits)

    monkeypatch.setattr(confirmation, "can_measure", lambda board: True)
    monkeypatch.setattr(confirmation, "measured", dearer)
    X, y = load_digits(return_X_y=True)
    widths = {"hidden": 12, "bits": 4, "input_bits": 4, "activation_bits": 4}
    model = train(X[:300], y[:300], board="uno", max_cycles=700, **widths)
    assert cycles(model) + surcharges[0] <= 700
    assert model.shape[1] <= 12
    assert model.input_bits == 4
    assert max(layer.weight_bits for layer in model.layers) <= 4


def test_without_tools_a_model_needs_a_margin(no_tools):
    model = random_model(3, task="classify", shape=(8, 6, 3), bits=3, activation="relu")
    cells = hdl.cost(model, Options(arch="parallel", bare=True)).cells
    assert if_it_fits(model, **PARALLEL, max_luts=cells + 1) is None
    kept = if_it_fits(model, **PARALLEL, max_luts=2 * cells)
    assert kept.fitted_for == {"board": "icebreaker", "arch": "parallel"}
    assert kept.training["cost"]["logic_cells"] == cells


def test_few_rows_keep_the_ordinary_network_if_it_fits(no_tools):
    X, y = quadrants(15)
    model = train(X, y, board="uno")
    assert model.fingerprint == hwnn.train(X, y).fingerprint
    assert model.fitted_for["board"] == "uno"


def test_ordinary_training_loads_no_search():
    program = (
        "import sys, hwnn; hwnn.train([[0], [1]], [0, 1], hidden=());"
        "sys.exit(any(name in sys.modules for name in ('hwnn.fit.search', 'amaranth')))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.slow
@pytest.mark.needs("dask")
def test_any_workers_give_the_same_model(fitted):
    budget = {"board": "uno", "max_cycles": 230}
    assert hwnn.train(*quadrants(), jobs=2, **budget).to_json() == fitted.to_json()
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with tools.module("dask").LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        model = hwnn.train(*quadrants(), scheduler=cluster.scheduler_address, **budget)
    assert model.to_json() == fitted.to_json()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_ctrl_c_in_a_terminal_saves_the_model(tmp_path):
    X, y = quadrants()
    np.savez(tmp_path / "rows.npz", X=X, y=y)
    # The search reports that its second round has begun, and is then sent Ctrl-C.
    program = (
        "import signal; from hwnn import cli; from hwnn.fit.search import Search;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); variants = Search._variants;"
        "Search._variants = lambda *given: print(flush=True) or variants(*given) * 50; cli.main()"
    )
    arguments = "train rows.npz --target y --board uno --max-cycles 500 --jobs 2 -o net.json"
    with subprocess.Popen(
        [sys.executable, "-c", program, *arguments.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        _, said = process.communicate(timeout=300)
    assert process.returncode == 0, said
    assert "stopped early" in said
    assert "Traceback" not in said
    assert cycles(hwnn.load(tmp_path / "net.json")) <= 500


@pytest.mark.slow
@pytest.mark.needs("yosys", "nextpnr-ice40")
def test_a_parallel_core_keeps_to_its_cells():
    model = train(*load_wine(return_X_y=True), **PARALLEL, max_luts=200)
    for stages in (None, 0):
        verilog = hdl.verilog(model, Options.for_model(model, bare=True, stages=stages))
        assert synthesise(verilog, "net").cells <= 200
    sizes = np.abs(np.concatenate([layer.weights.ravel() for layer in model.layers]))
    assert not (sizes & (sizes - 1)).any()
    assert model.training["score"] > 0.85


@pytest.mark.slow
def test_a_serial_core_gets_the_lanes_that_its_cycles_need(no_tools):
    X = np.random.default_rng(0).integers(0, 256, (400, 40))
    y = X[:, :20].sum(axis=1) > X[:, 20:].sum(axis=1)
    model = train(X, y, board="icebreaker", max_cycles=200)
    options = Options.for_model(model)
    assert options.arch == "serial"
    assert hdl.cost(model, options).interval <= 200
    assert deploy.fits(model, options).ok
    assert model.training["score"] > 0.8


@pytest.mark.slow
def test_a_board_alone_is_a_budget(tmp_path, no_tools):
    board = tmp_path / "small.toml"
    board.write_text('based_on = "uno"\nflash = 6000\n')
    X, y = quadrants()
    model = train(X, y, board=board, hidden=(64, 64), bits=8)
    assert deploy.fits(model, Options.for_model(model)).ok
    assert not deploy.fits(hwnn.train(X, y, hidden=(64, 64)), Options.for_model(model)).ok


@pytest.mark.slow
def test_a_lower_score_is_cheaper_and_one_out_of_reach_is_refused():
    X, y = quadrants(600)
    rough, good = (train(X, y, board="uno", min_score=score) for score in (0.45, 0.9))
    assert cycles(rough) <= cycles(good) < 400
    assert good.training["score"] >= 0.88
    with pytest.raises(hwnn.DoesNotFit, match=r"reached --min-score 0\.99; the nearest had"):
        train(X[:200], np.random.default_rng(0).permutation(y[:200]), **UNO, min_score=0.99)


@pytest.mark.slow
def test_regression_keeps_its_units_on_a_cortex():
    X, _ = quadrants()
    y = 1000 + np.abs(X[:, 0] - 500) / 10 + X[:, 3] / 20
    model = train(X, y, board="pico", max_cycles=600, max_flash=900)
    cost = model.training["cost"]
    assert cost["instructions"] <= 600
    assert cost["bytes_of_flash"] <= 900
    assert np.abs(model.predict(X) - y).mean() < 2


@pytest.mark.slow
def test_a_pruned_anomaly_detector_still_detects():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3)) @ rng.normal(size=(3, 16)) + rng.normal(0, 0.05, (900, 16))
    dense = cycles(replace(hwnn.train(X[:600], task="anomaly"), fitted_for={"optimize": "speed"}))
    model = train(X[:600], task="anomaly", board="uno", max_cycles=int(dense * 0.8))
    assert cycles(model) <= dense * 0.8
    assert model.predict(X[600:]).mean() < 0.05
    assert model.predict(rng.permuted(X[600:], axis=1)).mean() > 0.8


@pytest.mark.slow
def test_a_start_network_keeps_its_layers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 10))
    hidden = Dense(rng.normal(size=(12, 10)) / 2, np.zeros(12), "tanh")
    start = Network([hidden, Dense(rng.normal(size=(3, 12)), np.zeros(3))])
    model = train(X, start(X).argmax(axis=1), start=start, board="uno", max_cycles=900)
    assert [layer.activation for layer in model.layers] == ["tanh", "linear"]
    assert cycles(model) <= 900
    assert model.training["score"] > 0.75


@pytest.mark.slow
def test_a_truth_table_is_learnt_whole():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert train(X, y, board="uno", max_cycles=200).predict(X).tolist() == y


@pytest.mark.slow
def test_a_rule_that_cannot_prune_narrows_its_widths():
    X, _ = quadrants()
    wide = cycles(train(X, clusters=4, board="uno"))
    assert cycles(train(X, clusters=4, board="uno", max_cycles=int(wide * 0.8))) <= wide * 0.8
