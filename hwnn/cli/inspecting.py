"""Commands that show things: report, info, boards and doctor."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hwnn.cli import display, parameters


@click.command(short_help="Write one HTML page about a model.")
@parameters.model_file
@click.argument("rows", required=False, type=parameters.TABLE)
@parameters.output(parameters.FILE, "The HTML file to write.")
@parameters.as_json
def report(model_file: Path, rows: str | None, output: Path, as_json: bool) -> None:
    """Write one offline HTML page about a model, and about how it does on ROWS."""
    import hwnn
    from hwnn.data import read_rows

    parameters.protect(output, [model_file, rows])
    model = hwnn.load(model_file)
    dataset = read_rows(rows, model, labelled=True) if rows else None
    hwnn.report(model, output, dataset, name=model_file.stem)
    display.show({"files": [output]}, as_json, display.exported)


@click.command(short_help="State a model's sizes and costs, with no tool installed.")
@parameters.model_file
@parameters.board("Costs on this board, and whether the model fits it.")
@parameters.generation
@parameters.flag("--bare", "Verilog: the layers alone.")
@parameters.flag("--learn", "With learning on the device.")
@parameters.as_json
def info(model_file: Path, as_json: bool, **options: Any) -> None:
    """State a model's layers, and its flash, RAM, cycles and logic, with no tool installed."""
    from hwnn import load, summary

    model = load(model_file)
    facts = summary.about(model) | summary.costs(model, **parameters.given(options))
    display.show(facts, as_json, display.info)


@click.command(short_help="List the known boards.")
@parameters.as_json
def boards(as_json: bool) -> None:
    """List the known boards, and how far each has been tested."""
    from hwnn.board import known_boards

    listed = [asdict(board) | {"product": board.product} for board in known_boards()]
    display.show({"boards": listed}, as_json, display.boards)


@click.command(short_help="Say which outside tools are here, and how to get the rest.")
@parameters.as_json
def doctor(as_json: bool) -> None:
    """Say which outside tools are installed, and how to get the rest. All are optional."""
    from hwnn import tools

    listed = [
        {"name": name, "path": tools.find(name), "purpose": tool.purpose, "install": tool.install}
        for name, tool in tools.TOOLS.items()
    ]
    display.show({"tools": listed}, as_json, display.doctor)
