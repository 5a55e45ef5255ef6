"""Arguments and options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from hwnn.errors import InputError

Decorator = Callable[[Any], Any]

_DATA_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".npz", ".npy", ".onnx")


class _Folder(click.Path):
    _FILE_SUFFIXES = (".h", ".v", ".ino", ".zip", ".json", ".hex", ".bin", ".bit", ".fs")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if path.suffix.lower() in self._FILE_SUFFIXES and not path.is_dir():
            self.fail(f"{path} is a file's name; give a folder, and --name to name its files")
        return super().convert(value, param, ctx)


FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = _Folder(file_okay=False, path_type=Path)
TABLE = click.Path(allow_dash=True)


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _layer_sizes(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        sizes = tuple(int(size) for size in text.split(","))
    except ValueError:
        raise click.BadParameter(f"give sizes such as 32 or 32,16, not {text!r}") from None
    return () if sizes == (0,) else sizes


def _number(name: str, help: str, kind: type = int) -> Decorator:
    return click.option(name, type=kind, metavar="N" if kind is int else "X", help=help)


def _word(name: str, words: str, help: str) -> Decorator:
    return click.option(name, type=click.Choice(words.split(), case_sensitive=False), help=help)


def flag(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, default=None, help=help)


def output(kind: click.Path, help: str) -> Decorator:
    return click.option("-o", "--output", type=kind, required=True, help=help)


def board(help: str, required: bool = False) -> Decorator:
    return click.option("--board", metavar="NAME|FILE", required=required, help=help)


model_file = click.argument("model_file", metavar="MODEL.json", type=FILE)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
name = click.option("--name", help="The name in C and Verilog.  [default: the file's stem]")
port = click.option("--port", metavar="DEVICE", help="A programmed board's serial port.")
stride = _number("--stride", "Samples from one window of a continuous log to the next.")

columns = _together(
    click.option("--target", multiple=True, metavar="COLUMN", help="What to predict; repeatable."),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave it out; repeatable."),
)

widths = _together(
    _number("--bits", "Bits per weight."),
    _number("--activation-bits", "Bits per hidden value."),
    _number("--input-bits", "Bits per input code."),
    _number("--seed", "The same seed gives the same model.  [default: 0]"),
)

budgets = _together(
    board("Search for the best network that fits this board."),
    _number("--max-cycles", "Worst-case cycles; on an FPGA, cycles between results."),
    _number("--max-flash", "Bytes of flash for the network."),
    _number("--max-luts", "Logic cells for the bare core."),
    _number("--min-score", "Find the cheapest network that is this good.", float),
    _number("--jobs", "Processes for the search.  [default: all cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Search on this Dask cluster."),
)

training = _together(
    click.argument("data", nargs=-1, required=True, type=TABLE),
    columns,
    click.option(
        "--test", type=TABLE, multiple=True, help="Score on these rows, not on held-out ones."
    ),
    _word(
        "--task",
        "classify regress associate recall cluster anomaly",
        "[default: inferred from the target]",
    ),
    _word(
        "--rule",
        "backprop perceptron projection hebb competitive pca",
        "How to learn.  [default: the best for the task]",
    ),
    click.option(
        "--hidden", metavar="N,N", callback=_layer_sizes, help="Hidden layer sizes; 0 for none."
    ),
    _word("--activation", "relu step sign linear sigmoid tanh", "[default: relu]"),
    _number("--slope", "The steepness of sigmoid or tanh.", float),
    _number("--window", "Samples per window of a sensor capture."),
    stride,
    _number("--clusters", "How many clusters to find."),
    widths,
    budgets,
)

generation = _together(
    _word("--optimize", "size speed", "C: small tables or the fastest code.  [default: size]"),
    _word("--arch", "serial parallel", "Verilog: weights in RAM, or one result per clock."),
    _number("--lanes", "Multipliers in the serial core."),
    _number("--stages", "Register stages in the parallel core."),
)

exporting = _together(
    name,
    board("Generate for this board's chip."),
    generation,
    _word("--bus", "axis wishbone", "Verilog: wrap the core in a bus."),
    flag("--bare", "Verilog: the layers alone, with no input encoding or argmax."),
    flag("--learn", "Let the last layer go on learning on the device."),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def named(options: dict[str, Any], model_file: Path) -> dict[str, Any]:
    return {"name": model_file.stem, **given(options)}


def protect(output: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Refuse to write over a file that the command reads, or over any other data."""
    for path in map(Path, filter(None, inputs)):
        if output and output.exists() and path.exists() and output.samefile(path):
            raise InputError(
                f"{output} is an input of this command; choose another name for output"
            )
    # As in `hwnn train -o *.csv`, with the model's name forgotten.
    if output and output.suffix.lower() in _DATA_SUFFIXES and output.exists():
        raise InputError(
            f"{output} holds data, which would be lost; choose another name for output"
        )
