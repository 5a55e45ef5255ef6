"""Commands that produce a model: make and train."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hwnn.cli import display, parameters

if TYPE_CHECKING:
    from hwnn.data import Dataset
    from hwnn.model import Model


@click.command(short_help="Train, write Verilog and an Arduino library, and verify both.")
@parameters.output(parameters.FOLDER, "The folder to write.")
@parameters.training
@parameters.name
@parameters.as_json
def make(output: Path, name: str | None, as_json: bool, **options: Any) -> None:
    """Train a network on DATA, write its Verilog and Arduino library, and verify both."""
    from hwnn import making

    first = options["data"][0]
    stem = Path(first).stem if len(options["data"]) == 1 and first != "-" else "net"
    model, dataset = _train(**options)
    display.show(making.make(model, dataset, output, name=name or stem), as_json, display.made)


@click.command(short_help="Train a fixed-point network on a table or on sensor captures.")
@parameters.output(parameters.FILE, "The model file to write.")
@parameters.training
@parameters.as_json
def train(output: Path, as_json: bool, **options: Any) -> None:
    """Train a fixed-point network on DATA: one or more tables, or one file for each class."""
    parameters.protect(output, [*options["data"], *options["test"]])
    save(_train(**options)[0], output, as_json)


def _train(
    *,
    data: tuple[str, ...],
    target: tuple[str, ...],
    ignore: tuple[str, ...],
    window: int | None,
    stride: int | None,
    test: tuple[str, ...],
    **options: Any,
) -> "tuple[Model, Dataset]":
    import hwnn
    from hwnn.data import read_test, read_training

    dataset = read_training(
        data, targets=target, ignore=ignore, window=window, stride=stride, task=options["task"]
    )
    if test:
        options["test"] = read_test(test, dataset, task=options["task"])
    return hwnn.train(dataset, **parameters.given(options)), dataset


def save(model: "Model", output: Path, as_json: bool) -> None:
    from hwnn import summary

    model.save(output)
    display.show({**summary.about(model), "model": output}, as_json, display.trained)
