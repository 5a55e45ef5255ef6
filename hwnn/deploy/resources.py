"""Whether a model fits a board, and with which options, from the back ends' cost models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from hwnn import c
from hwnn.board import Board, BoardLike, Fpga, Microcontroller, load_board
from hwnn.c.plan import Plan
from hwnn.c.tables import shared_tables
from hwnn.deploy import protocol
from hwnn.errors import DoesNotFit, InputError
from hwnn.model import Model
from hwnn.options import Options

FLASH, RAM = "bytes of flash", "bytes of RAM"
CELLS, BLOCK_RAMS, DSPS = "logic cells", "block RAMs", "DSP blocks"

# The serial server's own needs, beyond the model's and the Arduino core's.
_SERVER_FLASH = 780
_BLINKING_FLASH = 380
_SERVER_VARIABLES = 16
_SERVER_STACK = 50  # with a serial interrupt on top
# What the other examples need to print a result.
_INTEGER_PRINTING_STACK, _FLOAT_PRINTING_STACK = 45, 60
# The serial link's cells in each family: a fixed part, and some for each bit that it can send.
_LINK_CELLS = {"ice40": (270, 1.12), "ecp5": (225, 1), "gowin": (215, 1), "xilinx7": (130, 0.32)}
_LINK_CHAIN_CELLS = 100


@dataclass(frozen=True)
class Use:
    what: str
    needed: int
    available: int


@dataclass(frozen=True)
class Fit:
    """What a whole design takes of a board: the model, and the firmware or top level around it."""

    options: Options
    uses: tuple[Use, ...]

    @property
    def ok(self) -> bool:
        return not self._shortages

    @property
    def problem(self) -> str:
        """What is needed, what there is and what to change. Empty if the design fits."""
        if self.ok:
            return ""
        board = board_of(self.options)
        needs = "; ".join(
            f"it needs {use.needed:,} {use.what} and the board has {use.available:,}"
            for use in self._shortages
        )
        cures = [*self._cures(), f"train it with --board {board.source}", "choose a larger board"]
        return f"the model does not fit {board.name}: {needs}; {', or '.join(cures)}"

    def require(self) -> None:
        if not self.ok:
            raise DoesNotFit(self.problem)

    @property
    def _shortages(self) -> list[Use]:
        return [use for use in self.uses if use.needed > use.available]

    def _cures(self) -> Iterator[str]:
        short, options = {use.what for use in self._shortages}, self.options
        if FLASH in short and options.optimize == "speed":
            yield "use --optimize size"
        if CELLS in short and options.arch == "parallel":
            yield "use --arch serial"
        if short & {CELLS, BLOCK_RAMS, DSPS} and options.lanes > 1:
            yield "use fewer --lanes"
        if RAM in short:
            yield "use fewer inputs or --hidden neurons"
        if short & {FLASH, BLOCK_RAMS, CELLS}:
            yield "use fewer --hidden neurons or --bits"


def board_of(options: Options) -> Board:
    if options.board is None:
        raise InputError("no board was named; give --board, from those that `hwnn boards` lists")
    return options.board


def fits(model: Model, options: Options) -> Fit:
    """Estimate what `hwnn build` would take of `options.board`, with no tool installed."""
    board = board_of(options)
    if isinstance(board, Microcontroller):
        cost = c.cost(model, options)
        flash = cost.flash + board.runtime_flash + _server_flash(model, options)
        ram = board.runtime_ram + _variable_bytes(model, options)
        ram += stack_bytes(model, cost)
        return microcontroller_fit(options, board, flash=flash, ram=ram)

    from hwnn import hdl

    core = hdl.cost(model, options)
    cells = core.cells + _link_cells(model, options, board.family)
    if options.arch == "parallel":
        from hwnn.hdl.graph import room

        # Carry chains can leave an iCE40 too tight to place, while it still has cells to spare.
        if (needed := room(model, options) + _LINK_CHAIN_CELLS) > board.cells:
            cells = max(cells, needed)
    return fpga_fit(options, board, cells=cells, block_rams=core.block_rams, dsps=core.dsps)


def microcontroller_fit(options: Options, board: Microcontroller, *, flash: int, ram: int) -> Fit:
    return Fit(options, (Use(FLASH, flash, board.flash), Use(RAM, ram, board.ram)))


def fpga_fit(options: Options, board: Fpga, *, cells: int, block_rams: int, dsps: int) -> Fit:
    uses = (
        Use(CELLS, cells, board.cells),
        Use(BLOCK_RAMS, block_rams, board.block_rams),
        Use(DSPS, dsps, board.dsps),
    )
    return Fit(options, uses)


def default_options(model: Model, board: BoardLike, **given: Any) -> Options:
    """The given options, then those that the model was fitted for, and else the best for `board`.

    That is the fastest kernel that fits, or the smallest core that keeps up with the serial link.
    Where nothing fits, these are the options that come nearest.
    """
    board = load_board(board)
    options = Options.for_model(model, board=board, **given)
    keys = ("arch", "lanes", "stages") if isinstance(board, Fpga) else ("optimize",)
    if any(given.get(key) is not None for key in keys):
        return options
    fitted = any(key in model.fitted_for for key in keys)
    if fitted and (model.fitted_for.get("board") == board.record or fits(model, options).ok):
        return options
    if isinstance(board, Fpga):
        return _smallest_core(model, replace(options, arch="serial", lanes=1, stages=None), board)
    fastest = replace(options, optimize="speed")
    return fastest if fits(model, fastest).ok else replace(options, optimize="size")


def _smallest_core(model: Model, one_lane: Options, board: Fpga) -> Options:
    from hwnn import hdl

    link_cycles = protocol.exchange_bytes(model) * protocol.BYTE_SECONDS * board.clock_hz
    chosen = one_lane
    for lanes in (1, 2, 4, 8, 16, 32, 64):
        options = replace(one_lane, lanes=lanes)
        if fits(model, options).ok:
            chosen = options
            if hdl.cost(model, options).interval <= link_cycles:
                break
    return chosen


def stack_bytes(model: Model, cost: c.Cost) -> int:
    """The deepest stack of the serial server, or of any other example."""
    printing = _FLOAT_PRINTING_STACK if model.largest_answer is None else _INTEGER_PRINTING_STACK
    sample = 4 * len(model.inputs) * (model.window > 1)
    return _SERVER_STACK + 4 * model.n_outputs + sample + max(cost.ram, printing)


def _server_flash(model: Model, options: Options) -> int:
    tables = shared_tables(Plan(model, options))
    encoding = sum(tables[name].size for name in ("lowest", "span", "dropped_bits"))
    return _SERVER_FLASH + encoding + _BLINKING_FLASH * (model.largest_answer is not None)


def _variable_bytes(model: Model, options: Options) -> int:
    codes = model.n_inputs * (1 if model.input_bits <= 8 else 2)
    learnt = model.n_outputs * (4 + 2 * model.layers[-1].inputs) * options.learn
    return _SERVER_VARIABLES + codes + learnt


def _link_cells(model: Model, options: Options, family: str) -> int:
    fixed, per_bit = _LINK_CELLS[family]
    cells = fixed + per_bit * model.n_outputs * model.score_bits
    if options.arch == "parallel" and family == "ice40":  # where a register takes a whole cell
        from hwnn.hdl.words import held_readings

        indices, shape = held_readings(model)
        cells += len(indices) * shape.width
    return round(cells)
