"""Showing that generated code gives the model's exact integers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hwnn import engines, tools
from hwnn.engines import Engine, Job
from hwnn.engines.base import pieces
from hwnn.engines.comparison import first_mismatch
from hwnn.engines.probes import probe_floats, probe_readings
from hwnn.errors import DoesNotFit, InputError, VerificationError
from hwnn.files import write_file
from hwnn.model import Ints, Model
from hwnn.options import Options, refuse_unused
from hwnn.progress import progress

MOST_PROBES = 200
FEWEST_PROBES = 3
# An engine that nobody named is left out if even the fewest rows would take longer than this.
MOST_SECONDS = 60
WAVEFORM_ROWS = 2


@dataclass(frozen=True)
class Check:
    """What became of one engine."""

    engine: str
    status: str
    """agreed, not installed, too big or too slow."""
    given_rows: int = 0
    probe_rows: int = 0
    mean_cycles: float | None = None
    """Over the given rows, or else the probes."""
    worst_cycles: int | None = None
    unit: str = "cycles"
    detail: str = ""


@dataclass(frozen=True)
class Verification:
    """The result of a verification that found no difference."""

    checks: tuple[Check, ...]
    given_rows: int

    @property
    def agreed(self) -> list[str]:
        return [check.engine for check in self.checks if check.status == "agreed"]


def verify(
    model: Model,
    X: Any = None,
    *,
    on: str | Sequence[str | Engine] | None = None,
    vcd: str | os.PathLike[str] | None = None,
    seconds: float = 5,
    **options: Any,
) -> Verification:
    """Run generated code on `X` and on random and extreme rows, and compare every integer.

    Engines named in `on` must be installed and take every row of `X`. Without `on`, each installed
    engine takes as many rows as it can simulate in about `seconds`. `options` are `export`'s.
    Raises `VerificationError` at the first difference.
    """
    names = [on] if isinstance(on, str) else list(dict.fromkeys(on or engines.ENGINES))
    chosen = [engines.get(name) if isinstance(name, str) else name for name in names]
    refuse_unused(options, {e.language for e in chosen}, ", ".join(e.name for e in chosen))
    settled = Options.for_model(model, **options)
    rows = model.readings(np.empty((0, model.n_inputs)) if X is None else X)
    if on:
        for engine in chosen:
            engine.require()
    if vcd is not None:
        write_file(vcd, _waveform(model, settled, rows, chosen))

    checks = []
    with progress("Simulating", len(chosen)) as advance:
        for engine in chosen:
            try:
                checks.append(_check(engine, model, settled, rows, seconds, every_row=bool(on)))
            except DoesNotFit as error:
                if on:
                    raise
                checks.append(Check(engine.name, "too big", detail=str(error)))
            advance(1)
    return Verification(tuple(checks), len(rows))


def _check(
    engine: Engine, model: Model, options: Options, rows: Ints, seconds: float, *, every_row: bool
) -> Check:
    if missing := engine.missing():
        cures = dict.fromkeys(tools.TOOLS[name].install for name in missing)
        return Check(engine.name, "not installed", detail="; ".join(cures))
    pace = engine.rows_per_second(model, options)
    if not every_row and pace * max(seconds, MOST_SECONDS) < FEWEST_PROBES + 1:
        detail = f"about {1 / pace:,.0f} s a row; run it with --on {engine.name}"
        return Check(engine.name, "too slow", detail=detail)
    affordable = int(pace * seconds)
    probes = min(max(affordable // 3, FEWEST_PROBES), MOST_PROBES)
    given = rows if every_row else rows[: max(affordable - probes, 1)]

    counts, done = [], 0
    for job in _jobs(model, options, given, probes):
        result = engine.run(job)
        if mismatch := first_mismatch(engine, job, result):
            raise VerificationError(mismatch.explain(first_row=done, given_rows=len(given)))
        done += len(job.readings)
        if result.cycles is not None:
            counts.append(result.cycles)
    check = Check(engine.name, "agreed", len(given), probes, unit=engine.unit)
    if not counts:
        return check
    cycles = np.concatenate(counts)
    mean = float(cycles[: len(given) or None].mean())
    return replace(check, mean_cycles=mean, worst_cycles=int(cycles.max()))


def _jobs(model: Model, options: Options, given: Ints, probes: int) -> Iterator[Job]:
    """The given rows in pieces of bounded size, with the probes after the last piece."""
    *earlier, last = pieces(given)
    for readings in (*earlier, np.concatenate([last, probe_readings(model, probes)])):
        classes = None
        if options.learn:
            classes = np.random.default_rng(0).integers(-1, len(model.labels), len(readings))
        floats = probe_floats(model, probes)
        yield Job(model=model, options=options, readings=readings, floats=floats, classes=classes)


def _waveform(model: Model, options: Options, rows: Ints, chosen: Sequence[Engine]) -> bytes:
    """The first rows only, since a waveform of thousands would be too big to open."""
    simulators = [e for e in chosen if e.language == "verilog" and not e.missing()]
    if not simulators:
        raise InputError("--vcd needs a hardware engine; add --on amaranth, icarus or verilator")
    readings = np.concatenate([rows[:WAVEFORM_ROWS], probe_readings(model, 2 + WAVEFORM_ROWS)[2:]])
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "wave.vcd")
        job = Job(model=model, options=options, readings=readings[:WAVEFORM_ROWS], vcd=path)
        simulators[0].run(job)
        return path.read_bytes()
