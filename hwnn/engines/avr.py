"""The header on an AVR: built by avr-gcc, and run cycle by cycle under simavr."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hwnn import c, tools
from hwnn.engines import harness, simavr
from hwnn.engines.base import Engine, Job, Result
from hwnn.errors import DoesNotFit, ToolError
from hwnn.model import Ints, Model
from hwnn.options import Options
from hwnn.text import render

_OUT_OF_RAM = 3


@dataclass(frozen=True)
class Chip:
    flash: int
    ram: int
    port: int
    """The data address of GPIOR1, which carries the rows. GPIOR2 follows it, and marks times."""


CHIPS = {
    "atmega168": Chip(16 * 1024, 1024, 0x4A),
    "atmega328p": Chip(32 * 1024, 2048, 0x4A),
    "atmega32u4": Chip(32 * 1024, 2560, 0x4A),
    "atmega644p": Chip(64 * 1024, 4096, 0x4A),
    "atmega1284p": Chip(128 * 1024, 16384, 0x4A),
    "atmega2560": Chip(256 * 1024, 8192, 0x4A),
    "attiny84": Chip(8 * 1024, 512, 0x34),
    "attiny85": Chip(8 * 1024, 512, 0x32),
}


@dataclass(frozen=True, eq=False)
class Run:
    replies: bytes
    cycles: Ints
    """For each stretch from `START()` to `STOP()`."""
    stack: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class AvrResult(Result):
    stack: int
    """The most bytes that the timed call took."""


class Uno(Engine):
    """Simulates the chip of the options' board if that is an AVR, and else an ATmega328P."""

    name = "uno"
    language = "c"
    needs = ("avr-gcc", "simavr", "cc")

    def __init__(self, flags: Sequence[str] = ("-Os",), *, interrupts: bool = False) -> None:
        """With `interrupts`, a timer interrupts the program every few hundred cycles."""
        self._flags, self._interrupts = flags, interrupts

    def rows_per_second(self, model: Model, options: Options) -> float:
        weights = sum(layer.weights.size for layer in model.layers) * max(model.max_steps, 1)
        return 2e7 / (30 * weights + 400 * (model.n_inputs + model.n_outputs) + 3000)

    def run(self, job: Job) -> AvrResult:
        chip = getattr(job.options.board, "chip", "")
        if chip not in CHIPS:
            chip, job = "atmega328p", replace(job, options=replace(job.options, board=None))
        try:
            run = self._run(job, chip, whole_rows=True)
        except DoesNotFit:
            run = self._run(job, chip, whole_rows=False)
        result = harness.result(self.name, job, run.replies, run.cycles)
        return AvrResult(**vars(result), stack=int(run.stack.max(initial=0)))

    def _run(self, job: Job, chip: str, *, whole_rows: bool) -> Run:
        model, cost = job.model, c.cost(job.model, job.options)
        rows = model.n_inputs * (1 + (model.input_bits > 8) + 4 * whole_rows)
        learnt = (2 * model.layers[-1].weights.size + 4 * model.n_outputs) * job.options.learn
        _check_room(chip, cost.flash, cost.ram + rows + learnt + 4 * model.n_outputs)
        with TemporaryDirectory(prefix="hwnn-") as folder:
            glue = platform(chip, interrupts=self._interrupts)
            source = harness.write_program(job, Path(folder), glue, whole_rows=whole_rows)
            program, _ = build([source], chip, self._flags)
            seconds = 60 + len(job.readings) * cost.cycles / 1e5
            return simulate(program, chip, harness.requests(job), timeout=seconds)


def platform(chip: str, *, interrupts: bool = False) -> str:
    """The C through which a program talks to `simulate`."""
    return render("avr_platform.h.j2", port=CHIPS[chip].port, interrupts=interrupts)


def build(sources: Sequence[Path], chip: str, flags: Sequence[str] = ("-Os",)) -> tuple[Path, int]:
    """Link a program beside its first source. Returns it, and the flash that it takes."""
    gcc, program = tools.require("avr-gcc"), sources[0].with_suffix(".elf")
    # The linker is told of more room than there is, so that the shortfall can be stated.
    linker = (
        "-Wl,--gc-sections,-Map,link.map"
        ",--defsym,__TEXT_REGION_LENGTH__=0x400000,--defsym,__DATA_REGION_LENGTH__=0xff00"
    )
    command = [gcc, f"-mmcu={chip}", "-ffunction-sections", "-fdata-sections", linker, *flags]
    tools.run([*command, *sources, "-o", program], cwd=program.parent)
    link_map = (program.parent / "link.map").read_text("utf-8", "replace")
    found = re.findall(r"^\.(text|data|bss)\s+0x\w+\s+(0x\w+)", link_map, re.MULTILINE)
    size = {"data": 0, "bss": 0} | {section: int(length, 16) for section, length in found}
    _check_room(chip, size["text"] + size["data"], size["data"] + size["bss"])
    return program, size["text"] + size["data"]


def simulate(program: Path, chip: str, requests: bytes, *, timeout: float = 600) -> Run:
    replies, measures = program.with_suffix(".replies"), program.with_suffix(".measures")
    command = [str(simavr.runner("avr_runner.c")), chip, str(program), str(CHIPS[chip].port)]
    done = tools.run([*command, replies, measures], stdin=requests, timeout=timeout, check=False)
    if done.returncode == _OUT_OF_RAM:
        raise DoesNotFit(
            f"the model's stack needs more than the {CHIPS[chip].ram:,} bytes of RAM on an {chip}; "
            "train a smaller one, or name a larger --board"
        )
    if done.returncode:
        raise ToolError(
            f"the simulated {chip} crashed: {done.stderr.decode(errors='replace')[-500:]}"
        )
    cycles, stack = np.fromfile(measures, np.uint32).astype(np.int64).reshape(-1, 2).T
    return Run(replies.read_bytes(), cycles, stack)


def _check_room(chip: str, flash: int, ram: int) -> None:
    for what, needed, room in (("flash", flash, CHIPS[chip].flash), ("RAM", ram, CHIPS[chip].ram)):
        if needed > room:
            raise DoesNotFit(
                f"the model needs at least {needed:,} bytes of {what} and an {chip} has {room:,}; "
                "train it with --board, or name a larger one"
            )
