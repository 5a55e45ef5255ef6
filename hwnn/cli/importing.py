"""The command that quantises a network trained elsewhere."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hwnn.cli import parameters, training


def _labels(context: click.Context, option: click.Parameter, text: str | None) -> list[Any] | None:
    if text is None:
        return None
    from hwnn.data import labels_from

    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    return labels_from([cell.strip() for cell in cells])


@click.command("import", short_help="Quantise a network that was trained elsewhere.")
@click.argument("source", metavar="MODEL.onnx", type=parameters.FILE)
@click.option(
    "--data",
    required=True,
    multiple=True,
    metavar="ROWS",
    help="Typical rows, to set the ranges; repeatable.",
)
@parameters.output(parameters.FILE, "The model file to write.")
@parameters.columns
@click.option(
    "--task",
    type=click.Choice(["classify", "regress", "associate"], case_sensitive=False),
    help="What the outputs mean, where the file does not say.",
)
@click.option("--labels", metavar="A,B", callback=_labels, help="The classes, in output order.")
@click.option("--window", type=int, metavar="N", help="Samples per window of a sensor capture.")
@parameters.stride
@parameters.widths
@parameters.budgets
@parameters.as_json
def import_model(
    source: Path,
    data: tuple[str, ...],
    output: Path,
    target: tuple[str, ...],
    ignore: tuple[str, ...],
    window: int | None,
    stride: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Quantise a dense ONNX network. With --target, also fine-tune it.

    Files that are named after the classes in --labels take the place of --target.
    """
    import hwnn
    from hwnn.data import read_training

    parameters.protect(output, [source, *data])
    rows = read_training(data, targets=target, ignore=ignore, window=window, stride=stride)
    classes = {*(options["labels"] or ())}
    if not target and rows.y is not None and (rows.targets or not {*rows.y.tolist()} <= classes):
        rows = replace(rows, y=None)
    training.save(hwnn.convert(source, rows, **parameters.given(options)), output, as_json)
