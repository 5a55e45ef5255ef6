"""The emitted Verilog compiled by Verilator, which is fast enough for whole test sets."""

import hashlib
import os
import re
import secrets
import shutil
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from hwnn import tools
from hwnn.engines.verilog_bench import BENCH, VerilogEngine

MOST_CACHE_BYTES = 256 * 2**20
MOST_COMPILED_TABLE_LETTERS = 100_000

_PROGRAM = "Vbench.exe" if os.name == "nt" else "Vbench"
# Its dataflow pass would undo the grouping of a wide result, and join it in quadratic time.
_VERILATOR_FLAGS = "--cc --exe --prefix Vbench -O3 -fno-dfg --x-assign fast -Wno-fatal -Wno-lint"
# One translation unit builds fastest on a few cores. Large cores gain nothing from more than -O1.
_MAKE_FLAGS = "VM_PARALLEL_BUILDS=0 OPT_FAST=-O1 OPT_GLOBAL=-O2"


class Verilator(VerilogEngine):
    name = "verilator"
    needs = ("verilator", "make", "c++")
    seconds_per_cycle = 8e-8
    seconds_per_cell = {"serial": 5e-11, "parallel": 3e-10}  # noqa: RUF012

    def build(self, source: str, folder: Path, *, vcd: bool) -> list[str | Path]:
        verilator = tools.require("verilator")
        source = _with_large_tables_in_files(source, folder)
        main = (files("hwnn.sim") / "verilator_main.cpp").read_text("utf-8")
        flags = _VERILATOR_FLAGS.split() + ["--trace"] * vcd
        setup = [_identity(verilator), _identity(tools.require("c++")), *flags, _MAKE_FLAGS]
        program, built = _cached(*setup, main, source), folder / "obj_dir"
        built.mkdir()
        if not _fetch(program, built / _PROGRAM):
            (folder / "bench.v").write_text(source, "utf-8")
            (folder / "main.cpp").write_text(main, "utf-8")
            tools.run([verilator, *flags, "--top-module", BENCH, "bench.v", "main.cpp"], cwd=folder)
            _make(built, setup, vcd=vcd)
            _store(built / _PROGRAM, program)
            _trim(program.parent)
        return [built / _PROGRAM]


def _with_large_tables_in_files(source: str, folder: Path) -> str:
    """Verilator makes a C++ statement of each word, and a million take minutes to compile."""

    def move(table: re.Match[str]) -> str:
        if len(table[0]) <= MOST_COMPILED_TABLE_LETTERS:
            return table[0]
        words, file = re.finditer(r"\[ *(\d+)\] = \d+'h(\w+);", table[0]), f"{table.start()}.hex"
        (folder / file).write_text("".join(f"@{int(w[1]):x} {w[2]}\n" for w in words), "ascii")
        return f'  initial $readmemh("{file}", {table[1]});\n'

    start = "  initial (?:begin )?"
    return re.sub(rf"(?m)^{start}(\w+)\[.*\n(?:{start}\1\[.*\n)*+", move, source)


def _make(folder: Path, setup: list[str], *, vcd: bool) -> None:
    """Verilator's own library takes longer to compile than most cores, so it is cached too."""
    names = ["verilated.o", "verilated_threads.o"] + ["verilated_vcd_c.o"] * vcd
    missing = [name for name in names if not _fetch(_cached(*setup, name), folder / name)]
    jobs = f"-j{min(os.cpu_count() or 1, 4)}"
    # Verilator's makefile refuses a folder with a space in its path, which only it ever names.
    flags = [*_MAKE_FLAGS.split(), "CURDIR=."]
    tools.run([tools.require("make"), jobs, "-f", "Vbench.mk", *flags], cwd=folder, timeout=3600)
    for name in missing:
        _store(folder / name, _cached(*setup, name))


def _identity(program: str) -> str:
    path = Path(program).resolve()
    return f"{path} {path.stat().st_mtime_ns}"


def _cached(*ingredients: str) -> Path:
    digest = hashlib.sha256("\0".join(ingredients).encode()).hexdigest()
    return tools.cache_folder() / "verilator" / digest[:32]


def _fetch(cached: Path, target: Path) -> bool:
    """Work on a copy, since another process may trim the cache at any time."""
    try:
        shutil.copy(cached, target)
    except OSError:
        target.unlink(missing_ok=True)
        return False
    with suppress(OSError):
        os.utime(cached)
    return True


def _store(built: Path, cached: Path) -> None:
    """A file appears whole or not at all. A cache that cannot be written only costs time."""
    draft = cached.with_name(f"{secrets.token_hex(8)}.tmp")
    with suppress(OSError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, draft)
        draft.replace(cached)


def _trim(folder: Path) -> None:
    """Delete the files that were used longest ago."""
    with suppress(OSError):
        entries = [(path.stat(), path) for path in folder.iterdir()]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            kept += status.st_size
            if kept > MOST_CACHE_BYTES:
                path.unlink()
