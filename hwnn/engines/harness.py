"""The C program that every engine for the header runs, and the words that go in and out of it.

Both streams are little-endian 32-bit words. In go commands, each with its row. Out come, for each
row, the scores, the answer, the anomaly score, the confidence, and the number of any entry point
that disagreed with the others.
"""

from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import c
from hwnn.c.plan import Plan
from hwnn.c.target import render
from hwnn.engines.base import Job, Result
from hwnn.errors import ToolError, VerificationError
from hwnn.files import write_file
from hwnn.model import Ints, Model, Outcome

THOROUGH_ROWS = 64
"""So many rows of each kind go through every entry point, and the rest only through the kernel."""

_ENTRIES = (
    "run",
    "predict_codes",
    "scores",
    "predict",
    "anomaly_score",
    "push",
    "window",
    "predict_learned",
    "learn",
)


class Command(IntEnum):
    INTEGERS = 0
    FLOATS = 1
    THOROUGH = 2
    """Added to either of the above."""
    LEARN = 4
    LEARNT = 5
    END = 6


def write_program(job: Job, folder: Path, platform: str, *, whole_rows: bool = True) -> Path:
    """Write the header and the harness, and return the file to compile.

    `platform` is C that defines `get_byte()`, `put_byte(byte)` and three macros: `BEGIN()` runs
    first, and `START()` and `STOP()` surround one timed call for each row.
    Without `whole_rows`, readings only pass through `net_encode`, which saves RAM.
    """
    name = job.options.name
    write_file(folder / f"{name}.h", c.header(job.model, job.options))
    program = render(
        "harness.c.j2",
        Plan(job.model, job.options),
        platform=platform,
        whole_rows=whole_rows,
        learns=job.options.learn,
        Command=Command,
        entry=_ENTRIES.index,
    )
    write_file(folder / "harness.c", program)
    return folder / "harness.c"


def requests(job: Job) -> bytes:
    """All that the harness is to read."""
    if job.classes is None:
        parts = [_rows(Command.INTEGERS, job.readings)]
    else:
        commands = np.full(len(job.readings), Command.LEARN)
        parts = [np.column_stack([commands, job.classes, job.readings])]
    if job.floats is not None:
        parts.append(_rows(Command.FLOATS, job.floats.astype(np.float32).view(np.int32)))
    parts.append(np.array([Command.LEARNT] * (job.classes is not None) + [Command.END]))
    return b"".join(part.astype("<i4").tobytes() for part in parts)


def result(engine: str, job: Job, replies: bytes, counts: Ints | None = None) -> Result:
    """`replies` is all that the harness wrote, and `counts` has one for each timed call."""
    model, rows = job.model, len(job.readings)
    all_rows = rows + (0 if job.floats is None else len(job.floats))
    row_words = all_rows * (model.n_outputs + 4)
    learnt_words = 0 if job.classes is None else model.layers[-1].weights.size + model.n_outputs
    if len(replies) != 4 * (row_words + learnt_words):
        raise ToolError(f"the {engine} engine stopped before its last row; run `hwnn doctor`")
    words = np.frombuffer(replies, "<i4").astype(np.int64)
    table = words[:row_words].reshape(all_rows, model.n_outputs + 4)
    _check_agreement(engine, job, table)
    return Result(
        outcome=_outcome(model, table[:rows]),
        float_outcome=None if job.floats is None else _outcome(model, table[rows:]),
        cycles=None if counts is None else counts[:rows],
        learnt=words[row_words:].reshape(model.n_outputs, -1) if learnt_words else None,
    )


def _rows(command: Command, rows: NDArray[Any]) -> NDArray[Any]:
    thorough = np.arange(len(rows)) < THOROUGH_ROWS
    return np.column_stack([command + thorough * Command.THOROUGH, rows])


def _outcome(model: Model, table: Ints) -> Outcome:
    return Outcome(
        table[:, :-4],
        None if model.largest_answer is None else table[:, -4],
        table[:, -3] if model.task == "anomaly" else None,
    )


def _check_agreement(engine: str, job: Job, table: Ints) -> None:
    name, model = job.options.name, job.model
    for row in np.flatnonzero(table[:, -1])[:1]:
        raise VerificationError(
            f"on {engine}, {name}_{_ENTRIES[table[row, -1]]} disagrees with {name}_run "
            f"on row {row + 1}"
        )
    if model.has_classes:
        first = 0 if job.classes is None else len(job.readings)  # learnt scores have no confidence
        wanted, found = model.confidence_of(table[first:, :-4]), table[first:, -2]
        for row in np.flatnonzero(wanted != found)[:1]:
            raise VerificationError(
                f"{engine} disagrees on row {first + row + 1}, confidence: "
                f"the model gives {wanted[row]} and {engine} gives {found[row]}"
            )
