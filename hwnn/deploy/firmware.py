"""The serial server as AVR firmware; for other microcontrollers, the library to build it from."""

import re
from pathlib import Path

from hwnn import c, tools
from hwnn.board import Microcontroller
from hwnn.deploy import arduino
from hwnn.deploy.resources import Fit, microcontroller_fit, server_stack_bytes
from hwnn.deploy.workshop import Product, Workshop
from hwnn.errors import ToolError
from hwnn.model import Model


def make(shop: Workshop, model: Model, board: Microcontroller, estimate: Fit) -> Product:
    options, name = estimate.options, estimate.options.name
    library = arduino.library(model, options)
    if board.product == "library":
        return Product(
            files=library, main=f"{name}.zip", fit=estimate, measured=False, clock_hz=board.clock_hz
        )

    shop.put({f"libraries/{path}": content for path, content in library.items()})
    try:
        image, flash, variables = compile_example(shop, board, arduino.SERVER)
    except ToolError:
        estimate.require()
        raise
    ram = variables + c.cost(model, options).ram + server_stack_bytes(model)
    fit = microcontroller_fit(options, board, flash=flash, ram=ram)
    fit.require()
    return Product(
        files={f"{name}.hex": image, **library},
        main=f"{name}.hex",
        fit=fit,
        measured=True,
        clock_hz=board.clock_hz,
    )


def compile_example(shop: Workshop, board: Microcontroller, example: str) -> tuple[bytes, int, int]:
    """From the library in `libraries/`: the image, and its bytes of flash and of variables."""
    tools.require("avr-gcc")
    shared = Path(tools.require("arduino-builder")).resolve().parents[1] / "share"
    build = shop.folder / "build"
    build.mkdir(exist_ok=True)
    preferences = [
        # Debian's avr-gcc lacks a macro that the Arduino core uses.
        "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",
        f"build.f_cpu={board.clock_hz}L",
        # The sizes are judged here, against the board's file.
        "upload.maximum_size=999999999",
        "upload.maximum_data_size=999999999",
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
    sizes = re.search(r"(?s)Sketch uses (\d+).*variables use (\d+)", shop.log("arduino-builder"))
    if not sizes:
        raise ToolError("arduino-builder did not state the firmware's size; run `hwnn doctor`")
    return shop.get(f"build/{example}.ino.hex"), int(sizes[1]), int(sizes[2])
