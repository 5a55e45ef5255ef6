"""Processor time and peak memory of each command and Python call, for each task, small and large.

    python benchmarks/interfaces.py [--size small|rows|weights] [--task classify]

`small` is 2,000 rows of 16 readings, `rows` is 600,000 of them, and `weights` is a network of a
million weights on 2,000 rows. The data are generated. Commands run as a user would start them, so
their figures include Python's start and every outside tool. It needs Linux or macOS.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import parser, print_table

from hwnn.model import TASKS

SIZES = {"small": (2_000, 16), "rows": (600_000, 16), "weights": (2_000, 1_000)}
MILLION_WEIGHTS = {
    "classify": ["--hidden", "1000"],
    "regress": ["--hidden", "1000"],
    "associate": ["--hidden", "1000"],
    "cluster": ["--clusters", "1000"],
    "anomaly": ["--hidden", "500"],
}
COMMANDS = {
    "train": "train rows.csv {options} -o m.json",
    "predict": "predict m.json rows.csv",
    "info": "info m.json",
    "export c": "export m.json --to c -o c",
    "export arduino": "export m.json --to arduino -o arduino",
    "export verilog": "export m.json --to verilog -o verilog",
    "verify": "verify m.json rows.csv",
    "report": "report m.json rows.csv -o r.html",
    "make": "make rows.csv {options} -o made",
}
TIMER = """\
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(status, used.ru_utime + used.ru_stime, megabytes)
"""
# The other calls do the same work as their commands.
CALLS = """\
import time, numpy as np, hwnn
load, X = hwnn.load, np.load("X.npy")
start = time.process_time(); model = load("m.json"); print(time.process_time() - start)
for call in (lambda: model.predict(X), lambda: model.save("again.json")):
    start = time.process_time(); call(); print(time.process_time() - start)
"""


def write_data(folder: Path, task: str, rows: int, width: int) -> list[str]:
    """Ten-bit readings of a few hidden causes. Returns the options that name the targets."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(rows, 6))
    mixed = causes @ rng.normal(size=(6, width)) + 0.2 * rng.normal(size=(rows, width))
    X = np.clip(512 + 50 * mixed, 0, 1023).astype(int)
    if task == "recall":
        patterns = rng.integers(2, size=(width // 8, width))
        X = patterns[rng.integers(len(patterns), size=rows)]
    bent = np.rint(100 * (np.abs(causes[:, :3]) + causes[:, 3:])).astype(int)
    y = {"classify": np.abs(causes).argmax(axis=1)[:, None], "regress": bent[:, :1]}
    targets = (y | {"associate": bent}).get(task, bent[:, :0])
    names = [f"y{n}" for n in range(targets.shape[1])]
    header = ",".join([*(f"x{n}" for n in range(width)), *names])
    np.savetxt(folder / "rows.csv", np.hstack([X, targets]), "%d", ",", header=header, comments="")
    np.save(folder / "X.npy", X)
    return ["--task", task, *(word for name in names for word in ("--target", name))]


def measure(arguments: list[str], folder: Path) -> str:
    # A child inherits its parent's peak memory, so a small process stands between.
    line = [sys.executable, "-c", TIMER, sys.executable, "-m", "hwnn", *arguments]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True)
    status, seconds, megabytes = map(float, done.stdout.split())
    if status:
        print(done.stderr, file=sys.stderr)
    return f"{'refused in ' * bool(status)}{seconds:.1f} s, {megabytes:,.0f} MB"


def row(task: str, size: str, commands: list[str]) -> list[str]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options = write_data(folder, task, *SIZES[size])
        options += MILLION_WEIGHTS.get(task, []) * (size == "weights")
        lines = (COMMANDS[name].format(options=" ".join(options)) for name in commands)
        cells = [measure(line.split(), folder) for line in lines]
        calls = subprocess.check_output([sys.executable, "-c", CALLS], cwd=folder).split()
    return [task, *cells, *(f"{float(seconds) * 1000:,.0f} ms" for seconds in calls)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--size", choices=SIZES, action="append")
    arguments.add_argument("--task", choices=TASKS, action="append")
    arguments.add_argument("--command", choices=list(COMMANDS)[1:], action="append")
    chosen = arguments.parse_args()
    commands = ["train", *chosen.command] if chosen.command else list(COMMANDS)
    for size in chosen.size or SIZES:
        headings = [size, *commands, "`load`", "`model.predict`", "`model.save`"]
        print_table(headings, (row(task, size, commands) for task in chosen.task or TASKS))


if __name__ == "__main__":
    main()
