"""Test accuracy under a budget, and whether budgets are kept, measured by the real tools.

    python benchmarks/budgets.py --data DIR [--only pendigits] [--seeds 3] [--keep FOLDER]
    python benchmarks/budgets.py --data DIR --only random

Each search is one `hwnn train` command, which is given only a board and budgets. Its model is then
measured afresh: cells by Yosys and nextpnr, cycles by simavr on test rows and extreme ones.
With --keep, models and results stay in FOLDER, and a later run does only what is missing.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import common
import numpy as np
import psutil
from sklearn import datasets

import hwnn
from hwnn import deploy, engines, hdl
from hwnn.board import Fpga
from hwnn.deploy.synthesis import synthesise
from hwnn.engines.probes import probe_readings
from hwnn.fit.confirmation import compiled_flash
from hwnn.options import Options

Facts = dict[str, Any]


class Case(NamedTuple):
    data: str
    budget: Facts
    peer: str = ""


PARALLEL = {"board": "icebreaker", "max_cycles": 1}
CASES = {
    "pendigits": Case("pendigits", {**PARALLEL, "max_luts": 1550}, "99.20% at 4,698 cells"),
    "optdigits": Case("optdigits", {**PARALLEL, "max_luts": 1800}, "97.37% at 6,136 cells"),
    "satimage": Case("satimage", {**PARALLEL, "max_luts": 1000}, "89.62% at 3,347 cells"),
    "optdigits-uno": Case("optdigits", {"board": "uno", "max_cycles": 2500}),
    "fashion-uno": Case("fashion", {"board": "uno", "max_cycles": 64_000}),
    "fashion-icebreaker": Case("fashion", {"board": "icebreaker", "max_cycles": 2000}),
}
RANDOM_BUDGETS = 20


def flags(budget: Facts) -> list[str]:
    return [f"--{key.replace('_', '-')}={value}" for key, value in budget.items()]


def search(arguments: list[Any]) -> Facts:
    """Run `hwnn train`. Its memory is the most that all its processes held together."""
    command = [sys.executable, "-m", "hwnn", "train", *map(str, arguments)]
    before, start, peak = os.times(), time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(memory, "pss", memory.uss) for memory in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        raise SystemExit(f"failed: hwnn train {' '.join(command[4:])}")
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return {"seconds": time.perf_counter() - start, "cpu": cpu, "megabytes": peak >> 20}


def measure(model: hwnn.Model, X: np.ndarray) -> Facts:
    """By the names of the budgets, with the options that `export` now defaults to."""
    options = Options.for_model(model)
    readings = np.concatenate([model.readings(X[:300]), probe_readings(model, 60, seed=1)])
    if isinstance(options.board, Fpga):
        stages = 0 if options.arch == "parallel" else None
        verilog = hdl.verilog(model, Options.for_model(model, bare=True, stages=stages))
        cells = synthesise(verilog, options.name, family=options.board.family).cells
        return {"max_luts": cells, "max_cycles": hdl.cost(model, options).interval}
    assert options.board
    engine = engines.get(options.board.chip if "cortex" in options.board.chip else "uno")
    job = engines.Job(model=model, options=options, readings=readings)
    result = engine.run(job)
    if result.cycles is None or (result.outcome.scores != model.run(job.codes).scores).any():
        raise SystemExit(f"the {engine.name} engine disagrees with {model}")
    return {"max_cycles": int(result.cycles.max()), "max_flash": compiled_flash(job)}


def run_case(case: Case, seed: int, data: Path, stem: Path, extra: list[str]) -> Facts:
    fashion = case.data == "fashion"
    rows = common.fashion_mnist() if fashion else common.table(data, case.data)
    files = [stem.with_name(f"{case.data}_{part}.npz") for part in ("train", "test")]
    np.savez(files[0], X=rows.X, y=rows.y)
    np.savez(files[1], X=rows.X_test, y=rows.y_test)
    path = stem.with_suffix(".model.json")
    inputs = [files[0], "--target=y", "--test", files[1]]
    facts = search([*inputs, *flags(case.budget), f"--seed={seed}", *extra, "-o", path])
    model = hwnn.load(path)
    facts["accuracy"] = float(np.mean(model.predict(rows.X_test) == rows.y_test))
    facts |= measure(model, rows.X_test)
    if fashion:
        with TemporaryDirectory() as folder:
            built = deploy.build(model, folder)
        facts["whole"] = {use.what: use.needed for use in built.uses if use.needed}
        if built.max_clock_hz:
            facts["whole"]["images/s"] = built.clock_hz // facts["max_cycles"]
    return facts


def case_row(name: str, runs: list[Facts]) -> list[Any]:
    case = CASES[name]
    limit, unit = ("max_luts", "cells") if "max_luts" in case.budget else ("max_cycles", "cycles")
    measured = [f"{max(run[limit] for run in runs):,} {unit}"]
    for what in runs[0].get("whole", ()):
        worst = min if what == "images/s" else max
        measured.append(f"{worst(run['whole'].get(what, 0) for run in runs):,} {what}")
    return [
        case.data,
        f"`{' '.join(flags(case.budget)).replace('=', ' ')}`",
        f"{median(run['accuracy'] for run in runs):.2%}",
        ", ".join(f"{run['accuracy'] * 100:.2f}" for run in runs),
        ", ".join(measured),
        case.peer,
        *(round(max(run[key] for run in runs)) for key in ("seconds", "cpu", "megabytes")),
    ]


def random_case(number: int, data: Path) -> tuple[str, np.ndarray, Any, Facts]:
    rng = np.random.default_rng(number)

    def between(least: int, most: int) -> int:
        return round(least * (most / least) ** rng.random())

    budget: Facts = [
        {"board": "uno", "max_cycles": between(1200, 8000)},
        {**PARALLEL, "max_luts": between(250, 1500)},
        {"board": "uno", "max_flash": between(700, 3000)},
        {"board": "mega", "max_cycles": between(1500, 8000), "max_flash": between(900, 4000)},
        {"board": "icebreaker", "max_cycles": between(100, 400), "max_luts": between(500, 1200)},
        {"board": "pico", "max_cycles": between(600, 3000)},
        {"board": "ulx3s", "max_cycles": 1, "max_luts": between(400, 1200)},
        {"board": "nano33ble", "max_cycles": between(600, 3000), "max_flash": between(900, 4000)},
    ][number % 8]
    name = ("wine", "concrete", "breast_cancer", "digits", "normal wine")[number % 5]
    if name == "concrete":
        X, y = common.table(data, name)[:2]
    else:
        X, y = getattr(datasets, f"load_{name.split()[-1]}")(return_X_y=True)
    if name == "normal wine":
        return name, X, None, {**budget, "task": "anomaly"}
    return name, X[:800], y[:800], budget


def run_random(number: int, data: Path, jobs: int | None) -> Facts:
    name, X, y, budget = random_case(number, data)
    facts = {"data": name, "budget": budget}
    try:
        model = hwnn.train(X, y, seed=number, jobs=jobs, **budget)
    except hwnn.DoesNotFit:
        return facts
    return {**facts, "score": model.training["score"], "measured": measure(model, X)}


def random_rows(runs: Iterator[Facts]) -> Iterator[list[Any]]:
    for run in runs:
        budget = f"`{' '.join(flags(run['budget'])).replace('=', ' ')}`"
        found = {k: v for k, v in run.get("measured", {}).items() if k in run["budget"]}
        kept = all(value <= run["budget"][key] for key, value in found.items())
        verdict = "refused" if not found else "kept" if kept else "EXCEEDED"
        score = f"{run['score']:.3f}" if found else ""
        yield [run["data"], budget, ", ".join(f"{x:,}" for x in found.values()), score, verdict]


def remembered(path: Path, run: Callable[[], Facts]) -> Facts:
    if not path.exists():
        path.write_text(json.dumps(run()), "utf-8")
    return json.loads(path.read_bytes())


def main() -> None:
    parser = common.parser(__doc__, data=True)
    parser.add_argument("--only", action="append", choices=[*CASES, "random"], help="repeatable")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    given = parser.parse_args()
    chosen = given.only or [*CASES, "random"]
    extra = [f"--jobs={given.jobs}"] * bool(given.jobs)
    with TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)

        def runs(name: str) -> Iterator[Facts]:
            for seed in range(given.seeds):
                stem = folder / f"{name}-{seed}"
                run = partial(run_case, CASES[name], seed, given.data, stem, extra)
                yield remembered(stem.with_suffix(".json"), run)

        if names := [name for name in chosen if name in CASES]:
            headings = ["Data", "Options", "Median accuracy", "Seeds", "Measured, worst seed"]
            headings += ["HGQ2 and alkaid", "Wall s", "CPU s", "MB"]
            common.print_table(headings, (case_row(name, list(runs(name))) for name in names))
        if "random" in chosen:
            found = (
                remembered(
                    folder / f"random-{n}.json", partial(run_random, n, given.data, given.jobs)
                )
                for n in range(RANDOM_BUDGETS)
            )
            common.print_table(
                ["Data", "Options", "Measured", "Score", "Budget"], random_rows(found)
            )


if __name__ == "__main__":
    main()
