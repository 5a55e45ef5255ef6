"""Commands that run a model: predict and verify."""

import csv
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hwnn.cli import display, parameters
from hwnn.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from hwnn.engines import Engine
    from hwnn.model import Model, Outcome

ENGINE_NAMES = "python, c, uno, cortex-m0, cortex-m4, amaranth, icarus or verilator"


@click.command(short_help="Answer each row of a table, as CSV.")
@parameters.model_file
@click.argument("rows", type=parameters.TABLE)
@click.option("--scores", is_flag=True, help="Add the last layer's integers.")
@click.option("--values", is_flag=True, help="Add what the scores stand for, such as fuzzy truth.")
@click.option("--confidence", is_flag=True, help="Add the class's confidence, in percent.")
@click.option("--on", metavar="ENGINE", help=f"{ENGINE_NAMES}.  [default: python]")
@parameters.port
@parameters.stride
def predict(
    model_file: Path, rows: str, on: str | None, port: str | None, stride: int | None, **extra: bool
) -> None:
    """Answer each of ROWS, as CSV on standard output. Columns are matched by name."""
    from hwnn import data, engines, load

    if on and port:
        raise InputError("--on and --port each choose what answers; drop one of them")
    model = load(model_file)
    for key in ("values", "confidence"):
        if extra[key] and not model.has_classes:
            raise InputError(f"--{key} is for classifiers, not a model for {model.task}; drop it")
    engine = _port(port) if port else engines.get(on or "python")
    X = data.read_rows(rows, model, stride=stride).X
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for piece, outcome in enumerate(engine.outcomes(model, X)):
        names, columns = zip(*_columns(model, outcome, **extra), strict=True)
        if piece == 0:
            writer.writerow(names)
        writer.writerows(zip(*(column.tolist() for column in columns), strict=True))


def _columns(
    model: "Model", outcome: "Outcome", *, scores: bool, values: bool, confidence: bool
) -> Iterator[tuple[str, "NDArray[Any]"]]:
    answers, outputs = model.interpret(outcome), [output.name for output in model.outputs]
    if model.has_classes:
        yield next(iter(model.targets), "cluster" if model.task == "cluster" else "label"), answers
    elif outcome.distances is not None:
        yield from (("anomaly", answers), ("anomaly_score", outcome.distances))
    else:
        yield from zip(outputs, answers.reshape(-1, len(outputs)).T, strict=True)
    if confidence:
        yield "confidence", model.confidence_of(outcome.scores)
    if values:
        names = [f"value_{name}" for name in outputs]
        yield from zip(names, model.values_of(outcome.scores).T, strict=True)
    if scores:
        yield from zip([f"score_{name}" for name in outputs], outcome.scores.T, strict=True)


@click.command(short_help="Show that the C and Verilog equal the model.")
@parameters.model_file
@click.argument("rows", required=False, type=parameters.TABLE)
@click.option("--on", multiple=True, metavar="ENGINE", help=f"{ENGINE_NAMES}; repeatable.")
@parameters.port
@click.option("--vcd", type=parameters.FILE, help="Write a waveform of the first two rows.")
@parameters.exporting
@parameters.as_json
def verify(
    model_file: Path,
    rows: str | None,
    on: tuple[str, ...],
    port: str | None,
    vcd: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run the generated code on ROWS and on random and extreme rows, and compare every integer.

    Engines named by --on take all of ROWS. Without it, every installed engine takes as many as
    it can simulate in a few seconds.
    """
    import hwnn
    from hwnn import data

    parameters.protect(vcd, [model_file, rows])
    model = hwnn.load(model_file)
    X = data.read_rows(rows, model).X if rows else None
    chosen = [*on, _port(port)] if port else on
    result = hwnn.verify(model, X, on=chosen, vcd=vcd, **parameters.named(options, model_file))
    facts = {"agreed": result.agreed, **asdict(result), "waveform": vcd}
    display.show(facts, as_json, display.verification)


def _port(device: str) -> "Engine":
    from hwnn.deploy.port import Port

    return Port(device)
