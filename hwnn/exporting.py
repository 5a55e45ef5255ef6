"""A model as source files."""

import os
from pathlib import Path
from typing import Any

from hwnn.errors import one_of
from hwnn.files import Files, write_folder
from hwnn.model import Model
from hwnn.options import Options, refuse_unused

LANGUAGES = {"c": "c", "arduino": "c", "verilog": "verilog"}


def export(
    model: Model, folder: str | os.PathLike[str], *, to: str = "c", **options: Any
) -> list[Path]:
    """Write `model` as a C header, an Arduino library or Verilog, and return the files' paths.

    `options` are `name`, `board` and `learn`; for C, `optimize`; for Verilog, `arch`, `lanes`,
    `stages`, `bus` and `bare`. Those that the model was fitted for are the defaults.
    """
    refuse_unused(options, {LANGUAGES[one_of("--to", to, LANGUAGES)]}, f"--to {to}")
    chosen = Options.for_model(model, **options)
    library = chosen.name if to == "arduino" else None
    return write_folder(folder, source_files(model, to, chosen), renew=library)


def source_files(model: Model, to: str, options: Options) -> Files:
    # Imported here so that exporting C does not wait for Amaranth.
    if to == "c":
        from hwnn.c import header

        return {f"{options.name}.h": header(model, options)}
    if to == "arduino":
        from hwnn.deploy.arduino import library

        return library(model, options)
    from hwnn.deploy import verilog_files

    return verilog_files(model, options)
