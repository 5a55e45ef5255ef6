"""Each command's facts, as text for a person or as JSON."""

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from hwnn.text import format_score

Facts = dict[str, Any]
Lines = Iterator[str]


def show(facts: Facts, as_json: bool, words: Callable[[Facts], Lines]) -> None:
    if as_json:
        click.echo(json.dumps(facts, indent=2, default=str))
    else:
        click.echo("\n".join(words(facts)))


def trained(facts: Facts) -> Lines:
    yield from _network(facts)
    yield from _search(facts)
    yield _line("Wrote", facts["model"])
    yield _line("Next", f"hwnn export {_quoted(facts['model'])} --to arduino -o out")


def made(facts: Facts) -> Lines:
    yield from _network(facts)
    yield from _search(facts)
    files = facts["files"]
    # A search has already stated the cost on its own kind of board.
    if "optimize" not in facts["fitted_for"]:
        yield _header_estimate(facts["c"][0])
    if "arch" not in facts["fitted_for"]:
        yield _core_estimate(facts["verilog"][0])
    for status, heading in (
        ("agreed", "Exact in"),
        ("too big", "Too big for"),
        ("too slow", "Too slow in"),
        ("not installed", "Not installed"),
    ):
        if names := [check["engine"] for check in facts["checks"] if check["status"] == status]:
            advice = " (optional; `hwnn doctor` says how)" if status == "not installed" else ""
            yield _line(heading, ", ".join(names) + advice)
    if facts["built"]:
        yield from _build(facts["built"])
    for number, path in enumerate(files.values()):
        yield _line("" if number else "Wrote", path)
    board = "" if "board" in facts["fitted_for"] else "--board icebreaker "
    flashes = {"bitstream": " --flash", "firmware": " --flash --port DEVICE"}
    flash = flashes.get(facts["built"]["product"], "") if facts["built"] else ""
    library, built = files["arduino"] / f"{facts['name']}.zip", files["model"].parent / "board"
    yield _line("Next", f"in the Arduino IDE, add the .ZIP library {library} and open its examples")
    yield _line("", f"or: hwnn build {_quoted(files['model'])} {board}-o {_quoted(built)}{flash}")


def _header_estimate(header: Facts) -> str:
    return _line(
        header["board"].title(),
        f"{header['flash']:,} B of flash, {header['ram']:,} B of RAM, "
        f"{header['mean_cycles']:,.0f} {header['unit']} on average, "
        f"{header['cycles']:,} at worst (estimated)",
    )


def _core_estimate(core: Facts) -> str:
    return _line(
        "FPGA",
        f"{_core_name(core)}: {core['cells']:,} {core['family']} cells and {core['block_rams']} "
        f"block RAM{'s' * (core['block_rams'] != 1)} (estimated), "
        f"a result every {core['interval']:,} cycle{'s' * (core['interval'] != 1)}",
    )


def exported(facts: Facts) -> Lines:
    return (f"Wrote {path}" for path in facts["files"])


def verification(facts: Facts) -> Lines:
    def row(check: Facts) -> list[Any]:
        if check["status"] != "agreed":
            return [check["engine"], check["status"], check["detail"]]
        detail = f"{check['probe_rows']:,} random and extreme rows"
        if facts["given_rows"]:
            detail = f"{check['given_rows']:,} of {facts['given_rows']:,} rows, and {detail}"
        if check["worst_cycles"] is not None:
            detail += f"; {check['mean_cycles']:,.0f} {check['unit']}"
            if check["worst_cycles"] != check["mean_cycles"]:
                detail += f" on average, {check['worst_cycles']:,} at worst"
        return [check["engine"], "exact", detail]

    yield from _table(["Engine", "Result", "Simulated"], map(row, facts["checks"]))
    if facts["waveform"]:
        yield f"Wrote {facts['waveform']}"


def _build(facts: Facts) -> Lines:
    options = facts["options"]
    is_fpga = facts["product"] in ("bitstream", "sources")
    design = _core_name(options) if is_fpga else f"optimised for {options['optimize']}"
    yield _line("Built", f"{facts['product']} for {facts['board']}, {design}")
    source = "the tools' own figures" if facts["measured"] else "estimated"
    yield _line("Uses", f"{_uses(facts['uses'])} ({source})")
    clock = f"{facts['clock_hz'] / 1e6:g} MHz"
    if facts["max_clock_hz"]:
        clock += f"; nextpnr allows {facts['max_clock_hz'] / 1e6:.1f} MHz"
    yield _line("Clock", clock)


def built(facts: Facts) -> Lines:
    yield from _build(facts)
    yield _line("Wrote", facts["main"])
    for path in facts["files"]:
        if path != facts["main"]:
            yield _line("", path)
    if facts["flashed"]:
        step = f"hwnn predict {_quoted(facts['model'])} ROWS --port DEVICE"
    else:
        step = {
            "library": "add the .ZIP library in the Arduino IDE, and upload one of its examples",
            "sources": f"vivado -mode batch -source {_quoted(facts['main'])}",
            "firmware": "connect the board, and run this again with --flash --port DEVICE",
            "bitstream": "connect the board, and run this again with --flash",
        }[facts["product"]]
    yield _line("Next", step)


def info(facts: Facts) -> Lines:
    yield from _network(facts)
    if facts["fitted_for"]:
        options = (f"--{key} {value}" for key, value in facts["fitted_for"].items())
        yield _line("Fitted for", " ".join(options))
    if fit := facts.get("fit"):
        yield _line(fit["board"].title(), fit["problem"] or f"fits: {_uses(fit['uses'])}")
    yield ""
    yield from _table(
        ["Layer", "Inputs", "Neurons", "Activation", "Weight bits", "Sum bits", "Output bits"],
        ([number, *layer.values()] for number, layer in enumerate(facts["layers"], 1)),
    )
    if facts["c"]:
        yield "\nC header (estimated)"
        keys = ("board", "optimize", "flash", "ram", "cycles", "unit")
        yield from _table(
            ["Board", "Optimize", "Flash", "RAM", "At worst", "", "Kernels"],
            ([*map(cost.get, keys), ", ".join(cost["kernels"])] for cost in facts["c"]),
        )
    if facts["verilog"]:
        yield f"\nVerilog on {facts['verilog'][0]['family']} (cells estimated, cycles exact)"
        figures = ("cells", "block_rams", "dsps", "latency", "interval")
        yield from _table(
            ["Core", "Cells", "Block RAMs", "DSPs", "Latency", "Cycles per result"],
            ([_core_name(cost), *map(cost.get, figures)] for cost in facts["verilog"]),
        )


def boards(facts: Facts) -> Lines:
    def row(board: Facts) -> list[Any]:
        if "chip" in board:
            room = f"{board['flash']:,} B flash, {board['ram']:,} B RAM"
        else:
            room = f"{board['cells']:,} cells, {board['block_rams']} RAMs, {board['dsps']} DSPs"
        return [board["name"], room, board["product"], board["tested"]]

    yield from _table(["Board", "Room", "Builds", "Tested"], map(row, facts["boards"]))


def doctor(facts: Facts) -> Lines:
    yield from _table(
        ["Tool", "Status", "For", "To install"],
        (
            [t["name"], "found", t["purpose"], ""]
            if t["path"]
            else [t["name"], "missing", t["purpose"], t["install"]]
            for t in facts["tools"]
        ),
    )
    yield "\nAll are optional. The apt packages are Debian's and Ubuntu's."


def _network(facts: Facts) -> Lines:
    weights = f"{facts['weights']:,} weights"
    if facts["nonzero_weights"] < facts["weights"] * 0.9:
        weights = f"{facts['nonzero_weights']:,} of {weights} in use"
    bits = max(layer["weight_bits"] for layer in facts["layers"])
    yield _line(
        "Network", f"{facts['task']}, {'-'.join(map(str, facts['shape']))}, {weights}, {bits}-bit"
    )
    if facts.get("score") is not None:
        metric = str(facts.get("metric", "score"))
        score = f"{format_score(metric, facts['score'])} on {facts.get('scored_on')}"
        if facts.get("float_score") is not None:
            score += f", in integers ({format_score(metric, facts['float_score'])} in floats)"
        yield _line(metric[:1].upper() + metric[1:], score)
    if unused := facts["unused_inputs"]:
        more = f" and {len(unused) - 12} more" if len(unused) > 12 else ""
        yield _line("Unused inputs", ", ".join(unused[:12]) + more)
    for note in facts.get("notes", ()):
        yield _line("Note", note)


def _search(facts: Facts) -> Lines:
    if cost := facts.get("cost"):
        figures = ", ".join(
            f"{_cell(value)} {key.replace('_', ' ')}" for key, value in cost.items()
        )
        yield _line("Cost", f"{figures} ({facts['cost_source']})")
    if rows := facts.get("tradeoff"):
        yield ""
        headings = [key.replace("_", " ").capitalize() for key in rows[0]]
        yield from _table(headings, (list(row.values()) for row in rows))
        yield ""


def _core_name(core: Facts) -> str:
    if core["arch"] == "serial":
        return f"serial, {core['lanes']} lane{'s' * (core['lanes'] > 1)}"
    return "parallel" if core["stages"] is None else f"parallel, {core['stages']} stages"


def _uses(uses: Iterable[Facts]) -> str:
    return ", ".join(f"{u['needed']:,} of {u['available']:,} {u['what']}" for u in uses)


def _line(heading: str, text: object) -> str:
    return f"{click.style(f'{heading:<14}', bold=True)} {text}"


def _quoted(path: Path | str) -> str:
    """In double quotes where needed, which every system's shell takes."""
    plain = all(letter.isalnum() or letter in "_-./\\:" for letter in str(path))
    return str(path) if plain else f'"{path}"'


def _cell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Lines:
    from rich.console import Console
    from rich.table import Table

    listed = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        numeric = any(type(row[column]) in (int, float) for row in listed)
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*map(_cell, row))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 400
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    with console.capture() as capture:
        console.print(table)
    return (line.rstrip() for line in capture.get().splitlines())
