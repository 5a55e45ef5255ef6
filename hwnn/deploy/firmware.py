"""The serial server as AVR firmware; for other microcontrollers, the library to build it from."""

import re
from pathlib import Path

from hwnn import c, tools
from hwnn.board import Microcontroller
from hwnn.deploy import arduino
from hwnn.deploy.resources import Fit, microcontroller_fit, stack_bytes
from hwnn.deploy.workshop import Product, Workshop
from hwnn.errors import ToolError
from hwnn.model import Model
from hwnn.options import Options


def needs(board: Microcontroller) -> tuple[str, ...]:
    return ("arduino-builder", "avr-gcc") if board.product == "firmware" else ()


def make(shop: Workshop, model: Model, board: Microcontroller, estimate: Fit) -> Product:
    options, name = estimate.options, estimate.options.name
    library = arduino.library(model, options)
    if board.product == "library":
        return Product(
            files=library, main=f"{name}.zip", fit=estimate, measured=False, clock_hz=board.clock_hz
        )

    shop.put({f"libraries/{path}": content for path, content in library.items()})
    try:
        image = compile_example(shop, board, arduino.SERVER)
    except ToolError:
        (_measure(shop, model, board, options) or estimate).require()
        raise
    fit = _measure(shop, model, board, options)
    if fit is None:
        raise ToolError("arduino-builder did not state the firmware's size; run `hwnn doctor`")
    fit.require()
    return Product(
        files={f"{name}.hex": image, **library},
        main=f"{name}.hex",
        fit=fit,
        measured=True,
        clock_hz=board.clock_hz,
    )


def compile_example(shop: Workshop, board: Microcontroller, example: str) -> bytes:
    """The `.hex` of an example of the library in the workshop's `libraries/`."""
    shared = Path(tools.require("arduino-builder")).resolve().parents[1] / "share"
    build = shop.folder / "build"
    build.mkdir(exist_ok=True)
    preferences = [
        # Debian's avr-gcc lacks a macro that the Arduino core uses.
        "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",
        f"build.f_cpu={board.clock_hz}L",
        f"upload.maximum_size={board.flash}",
        f"upload.maximum_data_size={board.ram}",
    ]
    shop.run(
        "arduino-builder",
        *("-compile", "-fqbn", board.fqbn, "-warnings", "all", "-build-path", build),
        *("-hardware", shared / "arduino" / "hardware", "-hardware", shared / "arduino-builder"),
        *("-tools", shared / "arduino-builder", "-libraries", shop.folder / "libraries"),
        *(f"-prefs={preference}" for preference in preferences),
        shop.folder / "libraries" / shop.name / "examples" / example / f"{example}.ino",
        doing="Compiling",
    )
    return shop.get(f"build/{example}.ino.hex")


def _measure(shop: Workshop, model: Model, board: Microcontroller, options: Options) -> Fit | None:
    """The linker's sizes. It knows nothing of the stack, so that part is estimated."""
    sizes = re.search(r"(?s)Sketch uses (\d+).*variables use (\d+)", shop.log("arduino-builder"))
    if sizes is None:
        return None
    stack = stack_bytes(model, c.cost(model, options))
    return microcontroller_fit(options, board, flash=int(sizes[1]), ram=int(sizes[2]) + stack)
