"""One call from a model to a programmed board."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hwnn import tools
from hwnn.board import Board, BoardLike, Fpga
from hwnn.deploy import arduino, firmware, flashing, protocol
from hwnn.deploy.resources import Use, board_of, default_options, fits
from hwnn.deploy.workshop import workshop
from hwnn.errors import InputError, MissingTool
from hwnn.files import write_folder
from hwnn.model import Model
from hwnn.options import Options, refuse_unused

# The cost models can be this far out, so a design that is nearer its limit is left to the tools.
_ESTIMATE_MARGIN = 1.1


@dataclass(frozen=True, kw_only=True)
class Build:
    main: Path
    """The bitstream or firmware; for a board that hwnn cannot build for, the script or library."""
    files: tuple[Path, ...]
    options: Options
    uses: tuple[Use, ...]
    measured: bool
    """Whether `uses` are the tools' own figures, and not estimates."""
    clock_hz: int
    max_clock_hz: int | None
    """The fastest clock that nextpnr allows."""
    flashed: bool

    def facts(self) -> dict[str, Any]:
        """As plain data, which is what `hwnn build --json` prints."""
        board = board_of(self.options)
        facts = asdict(self)
        facts["options"]["board"] = board.name
        return facts | {"board": board.name, "product": board.product}


def missing_tools(board: Board) -> list[str]:
    """The keys of `tools.TOOLS` that `build` needs for `board`, and that are not installed."""
    if isinstance(board, Fpga):
        from hwnn.deploy import bitstream

        needed = bitstream.needs(board)
    else:
        needed = firmware.needs(board)
    return [name for name in needed if not tools.find(name)]


def build(
    model: Model,
    folder: str | os.PathLike[str],
    *,
    board: BoardLike | None = None,
    flash: bool = False,
    port: str | None = None,
    clock: float | None = None,
    **options: Any,
) -> Build:
    """Build `model` with the serial link for `board`, by default the one it was fitted for.

    `flash` then programs the board, through `port` if it is an Arduino. `clock`, in MHz, runs an
    iCE40 from its PLL. `options` are `name`, `optimize`, `arch`, `lanes` and `stages`.
    Raises `DoesNotFit` if the design is too big or too slow.
    """
    chosen = default_options(model, board or board_of(Options.for_model(model)), **options)
    target = board_of(chosen)
    refuse_unused(options, {"verilog" if isinstance(target, Fpga) else "c"}, target.name)
    protocol.check_options(chosen, "hwnn build")
    if clock is not None and not (isinstance(target, Fpga) and target.pll):
        raise InputError(f"--clock needs an iCE40's PLL, and {target.name} has none; drop it")
    flashing.check(target, flash=flash, port=port)
    estimate = fits(model, chosen)
    margin = _ESTIMATE_MARGIN if target.product in ("bitstream", "firmware") else 1
    if any(use.needed > use.available * margin for use in estimate.uses):
        estimate.require()
    _require_tools(target)

    with workshop(Path(folder), chosen.name) as shop:
        if isinstance(target, Fpga):
            from hwnn.deploy import bitstream

            product = bitstream.make(shop, model, target, estimate, clock)
        else:
            product = firmware.make(shop, model, target, estimate)
    library = None if isinstance(target, Fpga) else chosen.name
    files = write_folder(folder, {**product.files, **shop.logs}, renew=library)
    main = Path(folder, product.main)
    if flash:
        flashing.flash(target, main, port)
    return Build(
        main=main,
        files=tuple(files),
        options=chosen,
        uses=product.fit.uses,
        measured=product.measured,
        clock_hz=product.clock_hz,
        max_clock_hz=product.max_clock_hz,
        flashed=flash,
    )


def _require_tools(board: Board) -> None:
    for name in missing_tools(board):
        try:
            tools.require(name)
        except MissingTool as error:
            if isinstance(board, Fpga):
                raise
            raise MissingTool(
                f"{error}\nOr use hwnn export --to arduino, and upload its {arduino.SERVER} "
                "example from the Arduino IDE, which gives the same firmware"
            ) from None
