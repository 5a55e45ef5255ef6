"""Programs that drive libsimavr, each built once and kept."""

import hashlib
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from hwnn import tools
from hwnn.errors import ToolError


def runner(source_name: str) -> Path:
    """The program that a C file of `sim/` compiles to."""
    source = (files("hwnn.sim") / source_name).read_bytes()
    header = Path(tools.require("simavr"))
    digest = hashlib.sha256(source + header.read_bytes()).hexdigest()[:16]
    program = tools.cache_folder() / f"{Path(source_name).stem}-{digest}.exe"
    if program.is_file():
        return program
    try:
        program.parent.mkdir(parents=True, exist_ok=True)
        # Built aside and renamed, so that two processes can do this at once.
        with TemporaryDirectory(dir=program.parent) as folder:
            Path(folder, source_name).write_bytes(source)
            include = header.parent.parent
            paths = [
                "-I",
                str(include),
                "-I",
                str(header.parent),
                "-L",
                str(include.parent / "lib"),
            ]
            command = [tools.require("cc"), "-O2", *paths, source_name, "-o", program.name]
            tools.run([*command, "-lsimavr", "-lelf"], cwd=Path(folder))
            Path(folder, program.name).replace(program)
    except OSError as error:
        raise ToolError(
            f"cannot write to {program.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that can be written"
        ) from error
    return program
