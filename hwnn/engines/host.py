"""The header, built by this computer's own C compiler."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from hwnn import tools
from hwnn.engines import harness
from hwnn.engines.base import Engine, Job, Result
from hwnn.model import Model
from hwnn.options import Options

_PLATFORM = """\
#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#define BEGIN() (_setmode(0, _O_BINARY), _setmode(1, _O_BINARY))
#else
#define BEGIN()
#endif
#define START()
#define STOP()
static uint8_t get_byte(void) { return (uint8_t)getchar(); }
static void put_byte(uint8_t byte) { putchar(byte); }
"""


class Host(Engine):
    name = "c"
    language = "c"
    needs = ("cc",)

    def __init__(self, flags: Sequence[str] = ("-O1",)) -> None:
        self._flags = flags

    def rows_per_second(self, model: Model, options: Options) -> float:
        return 5e8 / (sum(layer.weights.size for layer in model.layers) + 50 * model.n_inputs)

    def run(self, job: Job) -> Result:
        with TemporaryDirectory(prefix="hwnn-") as folder:
            source = harness.write_program(job, Path(folder), _PLATFORM)
            program = source.with_suffix(".exe")
            tools.run([tools.require("cc"), *self._flags, source, "-o", program])
            replies = tools.run([program], stdin=harness.requests(job)).stdout
        return harness.result(self.name, job, replies)
