"""Keeping the promise: the real tools' figures for a model, or else a safe margin on estimates."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hwnn import c, engines, hdl, tools
from hwnn.board import Board, Fpga
from hwnn.c.plan import Plan
from hwnn.deploy import synthesis
from hwnn.engines import avr
from hwnn.engines.cortex import Cortex
from hwnn.engines.probes import probe_readings
from hwnn.files import write_file
from hwnn.fit.budget import BLOCK_RAMS, CELLS, FLASH, RAM, Bill
from hwnn.fit.targets import Target
from hwnn.model import Model
from hwnn.options import Options

_TIMED_ROWS = 36
# A design must also be placed, or share the chip with a sketch, so these always hold.
_BOARD_MARGINS = {(CELLS, ""): 1.1, (FLASH, ""): 1.01, (RAM, ""): 1.03}
_CELL_MARGINS = {"ice40": 1.1, "ecp5": 1.4, "gowin": 1.4, "xilinx7": 1.5}
"""Past the most by which each family's estimates have been seen to fall short."""


def can_measure(board: Board) -> bool:
    if isinstance(board, Fpga):
        return all(map(tools.find, synthesis.needs(board.family)))
    name = "uno" if board.chip in avr.CHIPS else board.chip
    return name in engines.ENGINES and not engines.get(name).missing()


def margins(board: Board, *, measured: bool) -> dict[tuple[str, str], float]:
    """For `Target.margins`. Where no tool will confirm them, estimates get room for their error."""
    if measured:
        return dict(_BOARD_MARGINS)
    if isinstance(board, Fpga):
        cells = _CELL_MARGINS[board.family]
        return {**_BOARD_MARGINS, (CELLS, "--max-luts"): cells, (CELLS, ""): cells + 0.05}
    # An AVR's kernels are assembly, whose every cycle and byte is counted.
    room = 1.02 if board.chip in avr.CHIPS else 1.1
    timed = {(unit, "--max-cycles"): room for unit in ("cycles", "instructions")}
    return {**_BOARD_MARGINS, **timed, (FLASH, "--max-flash"): room + 0.03}


def measured(target: Target, model: Model, estimate: Bill) -> Bill:
    """`estimate`, corrected by the tools. What surrounds the network on a board stays estimated."""
    options = target.options(estimate.options)
    if isinstance(options.board, Fpga):
        found, source = _synthesised(model, options, options.board.family, target.budget.max_luts)
    else:
        found, source = _simulated(model, options, estimate)
    limits = []
    for limit in estimate.limits:
        if limit.what in found:
            corrected = limit.needed + found[limit.what] - estimate.cost[limit.what]
            limit = replace(limit, needed=found[limit.what] if limit.option else corrected)
        limits.append(limit)
    return replace(estimate, cost={**estimate.cost, **found}, limits=tuple(limits), source=source)


def _synthesised(
    model: Model, options: Options, family: str, most: int | None
) -> tuple[dict[str, int], str]:
    verilog = hdl.verilog(model, replace(options, bare=True))
    usage = synthesis.synthesise(verilog, options.name, family=family)
    # Without its streams the core maps a few cells differently, and both forms must fit.
    is_close = most is not None and 0.995 * most - 4 < usage.cells <= most
    if is_close and options.arch == "parallel" and model.task != "recall":
        verilog = hdl.verilog(model, replace(options, bare=True, stages=0))
        unclocked = synthesis.synthesise(verilog, options.name, family=family)
        usage = max(usage, unclocked, key=lambda found: found.cells)
    tool = "Yosys and nextpnr" if len(synthesis.needs(family)) > 1 else "Yosys"
    return {CELLS: usage.cells, BLOCK_RAMS: usage.block_rams}, f"the bare core, measured by {tool}"


def _simulated(model: Model, options: Options, estimate: Bill) -> tuple[dict[str, int], str]:
    job = engines.Job(model=model, options=options, readings=probe_readings(model, _TIMED_ROWS))
    chip = getattr(options.board, "chip", "")
    engine = engines.get("uno" if chip in avr.CHIPS else chip)
    flash, counts = compiled_flash(job), engine.run(job).cycles
    assert counts is not None
    found = {FLASH: flash}
    # No few rows are sure to take the longest path, so they can only raise the stated bound.
    if engine.unit in estimate.cost:
        found[engine.unit] = max(estimate.cost[engine.unit], int(counts.max()))
    simulator = "simavr" if chip in avr.CHIPS else "Unicorn"
    return found, f"compiled; the slowest row in {simulator} took {counts.max():,} {engine.unit}"


def compiled_flash(job: engines.Job) -> int:
    """The bytes that the compiler gives the call whose cost hwnn states."""
    model, options, chip = job.model, job.options, getattr(job.options.board, "chip", "")
    with TemporaryDirectory(prefix="hwnn-") as folder:
        write_file(Path(folder, f"{options.name}.h"), c.header(model, options))
        if chip in avr.CHIPS:
            return _avr_flash(model, options, chip, Path(folder))
        engine = engines.get(chip)
        assert isinstance(engine, Cortex)
        return engine.measure(replace(job, readings=job.readings[:1]), Path(folder)).flash


def _avr_flash(model: Model, options: Options, chip: str, folder: Path) -> int:
    """What the call adds to an empty program."""
    net = options.name
    call = f"{net}_predict_codes(codes)"
    if Plan(model, options).needs_scores:
        call = f"{net}_run(codes, scores, 0)"
    sizes = []
    for answer in (call, "0"):
        write_file(
            folder / "main.c",
            f'#include "{net}.h"\n{net}_code_t codes[{model.n_inputs}];\n'
            f"int32_t scores[{model.n_outputs}];\n"
            f"int main(void) {{ return codes[0] ? {answer} : (int)scores[0]; }}\n",
        )
        sizes.append(avr.build([folder / "main.c"], chip)[1])
    return sizes[0] - sizes[1]
