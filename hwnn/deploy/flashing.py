"""Programming a board, with openFPGALoader or avrdude."""

from pathlib import Path

from hwnn import tools
from hwnn.board import Board, Fpga
from hwnn.errors import InputError, ToolError
from hwnn.progress import progress


def check(board: Board, *, flash: bool, port: str | None) -> None:
    """Refuse before a long build what would fail after it."""
    if not flash:
        if port:
            raise InputError("--port says where --flash finds the board; add --flash or drop it")
        return
    if board.product not in ("bitstream", "firmware"):
        tool = "Vivado" if isinstance(board, Fpga) else "the Arduino IDE"
        raise InputError(f"--flash cannot program {board.name}; drop it, and finish in {tool}")
    if not board.programmer:
        raise InputError(f"--flash needs a programmer in {board.source}; see docs/boards.md")
    if isinstance(board, Fpga) and port:
        raise InputError("--port is for an Arduino, since openFPGALoader finds an FPGA; drop it")
    if not isinstance(board, Fpga) and not port:
        raise InputError("--flash needs the Arduino's --port, such as /dev/ttyACM0 or COM3")
    tools.require(_programmer(board))


def flash(board: Board, image: Path, port: str | None) -> None:
    if isinstance(board, Fpga):
        arguments = ["--board", board.programmer, "--write-flash", image.name]
    else:
        # A boot loader erases page by page, so -D leaves out the chip erase.
        arguments = ["-p", board.chip, "-c", board.programmer, "-P", str(port)]
        arguments += ["-b", str(board.upload_baud), "-D", "-U", f"flash:w:{image.name}:i"]
    program = tools.require(_programmer(board))
    try:
        with progress(f"Programming {board.name}"):
            tools.run([program, *arguments], cwd=image.parent, timeout=300)
    except ToolError as error:
        raise ToolError(
            f"{error}\n{image} was built but not programmed; check the cable, close any serial "
            "monitor, and check that you may use the device"
        ) from None


def _programmer(board: Board) -> str:
    return "openFPGALoader" if isinstance(board, Fpga) else "avrdude"
