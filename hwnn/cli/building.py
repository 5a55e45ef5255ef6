"""Commands that turn a model into code: export and build."""

from pathlib import Path
from typing import Any

import click

from hwnn.cli import display, parameters


@click.command(short_help="Write a C header, an Arduino library or Verilog.")
@parameters.model_file
@click.option(
    "--to", required=True, type=click.Choice(["c", "arduino", "verilog"], case_sensitive=False)
)
@parameters.output(parameters.FOLDER, "The folder to write.")
@parameters.exporting
@parameters.as_json
def export(model_file: Path, to: str, output: Path, as_json: bool, **options: Any) -> None:
    """Write a model as a C header, an Arduino library, or Verilog with a test bench."""
    import hwnn

    model = hwnn.load(model_file)
    files = hwnn.export(model, output, to=to, **parameters.named(options, model_file))
    display.show({"files": files}, as_json, display.exported)


@click.command(short_help="Build a bitstream or firmware for a board, and program it.")
@parameters.model_file
@parameters.board("See `hwnn boards`.  [default: the one it was fitted for]")
@parameters.output(parameters.FOLDER, "The folder to write.")
@click.option("--flash", is_flag=True, help="Program the board.")
@click.option("--port", metavar="DEVICE", help="The serial port through which to flash an Arduino.")
@click.option("--clock", type=float, metavar="MHZ", help="Run an iCE40 from its PLL.")
@parameters.name
@parameters.generation
@parameters.as_json
def build(model_file: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Build a model, with a serial link, into a bitstream or firmware for a board."""
    from hwnn import deploy, load

    result = deploy.build(load(model_file), output, **parameters.named(options, model_file))
    display.show({**result.facts(), "model": model_file}, as_json, display.built)
