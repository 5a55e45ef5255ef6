"""The header, built by arm-none-eabi-gcc and run under Unicorn, which counts instructions."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import tools
from hwnn.c.plan import Plan
from hwnn.engines import harness
from hwnn.engines.base import Engine, Job, Result
from hwnn.errors import ToolError, VerificationError
from hwnn.files import write_file
from hwnn.model import Ints, Model
from hwnn.options import Options

# The memory map is roomier than any chip's. `hwnn info` says whether a model fits a board.
_RETURN, _FLASH, _RAM, _STACK_TOP = 0x1800, 0x2000, 0x2000_0000, 0x2100_0000
_INPUT, _OUTPUT = 0x6000_0000, 0x8000_0000
_PAGE = 0x1000
_DEEPEST = 256 * 1024
_PAINT = b"\xa5"

_LINKER_SCRIPT = f"""\
SECTIONS {{
    .text {_FLASH:#x} : {{ *(.text*) *(.rodata*) }}
    .bss {_RAM:#x} : {{ *(.bss*) *(COMMON) }}
    /DISCARD/ : {{ *(.ARM.ex*) }}
}}
"""

# The first word of the output counts the bytes that follow it.
PLATFORM = f"""\
#ifndef START
#define START()
#define STOP()
#define BEGIN()
#endif
static uint32_t bytes_read;
static uint8_t get_byte(void) {{ return ((const uint8_t *){_INPUT:#x})[bytes_read++]; }}
static void put_byte(uint8_t byte)
{{
    ((uint8_t *){_OUTPUT + 4:#x})[(*(uint32_t *){_OUTPUT:#x})++] = byte;
}}
"""


@dataclass(frozen=True, eq=False)
class Measurement:
    """Of one function, with all that it calls."""

    flash: int
    stack: int
    instructions: Ints
    """For each row."""
    answers: Ints


class Processor:
    """A simulated core with one program in its flash."""

    def __init__(self, cpu: str, elf: bytes) -> None:
        unicorn = self.unicorn = tools.module("unicorn")
        self.names = unicorn.arm_const
        model = getattr(self.names, f"UC_CPU_ARM_{cpu.upper().replace('-', '_')}")
        self.core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, model)
        self.entry, self.flash = _entry_and_flash(elf)
        self.count = 0
        """Instructions run since `start_counting`."""
        # The first page is left out, so that a null pointer faults.
        read_only = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        self.core.mem_map(_PAGE, _whole_pages(_FLASH - _PAGE + len(self.flash)), read_only)
        self.core.mem_write(_FLASH, self.flash)
        self.buffer(_RAM, _STACK_TOP - _RAM)

    def buffer(self, address: int, size: int) -> int:
        """Make room that ends where memory does, so that a read past it faults. Gives its start."""
        room = _whole_pages(size)
        self.core.mem_map(address, room, self.unicorn.UC_PROT_READ | self.unicorn.UC_PROT_WRITE)
        return address + room - size

    def call(self, *arguments: int) -> int:
        """Run the program's entry, which must keep to the procedure call standard."""
        kept = {self.names.UC_ARM_REG_R0 + n: 0x0BAD_0000 + n for n in range(4, 12)}
        kept[self.names.UC_ARM_REG_SP] = _STACK_TOP
        given = {self.names.UC_ARM_REG_R0 + n: value for n, value in enumerate(arguments)}
        for register, value in {**kept, **given, self.names.UC_ARM_REG_LR: _RETURN | 1}.items():
            self.core.reg_write(register, value)
        try:
            self.core.emu_start(self.entry | 1, _RETURN)
        except self.unicorn.UcError as error:
            place = self.core.reg_read(self.names.UC_ARM_REG_PC)
            raise VerificationError(
                f"the simulated Cortex-M faulted at {place:#x}: {error}"
            ) from None
        if any(self.core.reg_read(register) != value for register, value in kept.items()):
            raise VerificationError("on the simulated Cortex-M, a call lost its caller's registers")
        return int(self.core.reg_read(self.names.UC_ARM_REG_R0))

    def start_counting(self) -> None:
        lengths: dict[tuple[int, int], int] = {}

        def on_block(_core: Any, address: int, size: int, _data: None) -> None:
            if (address, size) not in lengths:
                start = address - _FLASH
                lengths[address, size] = _instructions(self.flash[start : start + size])
            self.count += lengths[address, size]

        self.core.hook_add(self.unicorn.UC_HOOK_BLOCK, on_block)

    def measure(self, rows: NDArray[Any], output_bytes: int) -> Measurement:
        """Call the program on each row, as `entry(row, output)`."""
        self.start_counting()
        places = self.buffer(_INPUT, rows[:1].nbytes), self.buffer(_OUTPUT, output_bytes)
        self.paint_stack(_STACK_TOP)
        totals, answers = [0], []
        for row in rows:
            self.core.mem_write(places[0], row.tobytes())
            answers.append(self.call(*places))
            totals.append(self.count)
        stack = self.stack_used(_STACK_TOP)
        return Measurement(len(self.flash), stack, np.diff(totals), np.array(answers))

    def paint_stack(self, top: int) -> None:
        self.core.mem_write(top - _DEEPEST, _PAINT * _DEEPEST)

    def stack_used(self, top: int) -> int:
        """The bytes below `top` that have been reached since they were painted."""
        used = len(self.core.mem_read(top - _DEEPEST, _DEEPEST).lstrip(_PAINT))
        return used + -used % 4

    def serve(self, requests: bytes, most_reply_bytes: int) -> bytes:
        """Run a program that reads and writes through `PLATFORM`."""
        self.buffer(_INPUT, _whole_pages(len(requests)))
        self.buffer(_OUTPUT, _whole_pages(4 + most_reply_bytes))
        self.core.mem_write(_INPUT, requests)
        self.call()
        size = int.from_bytes(self.core.mem_read(_OUTPUT, 4), "little")
        return bytes(self.core.mem_read(_OUTPUT + 4, size))


class Cortex(Engine):
    language = "c"
    needs = ("arm-none-eabi-gcc", "unicorn")
    unit = "instructions"

    def __init__(self, flags: Sequence[str] = ("-Os",), cpu: str = "") -> None:
        """`cpu` names another core to build for and to simulate, such as cortex-m7."""
        self._flags, self._cpu = flags, cpu or self.name

    def rows_per_second(self, model: Model, options: Options) -> float:
        work = sum(layer.weights.size for layer in model.layers) * max(model.max_steps, 1)
        return 2e6 / (work + 20 * model.n_inputs + 500)

    def run(self, job: Job) -> Result:
        last = job.model.layers[-1]
        rows = len(job.readings) + (0 if job.floats is None else len(job.floats))
        with TemporaryDirectory(prefix="hwnn-") as folder:
            source = harness.write_program(job, Path(folder), PLATFORM)
            processor = self.load([source], "main")
            counts = self.measure(job, Path(folder)).instructions
        most = 4 * (rows + last.inputs + 2) * (last.neurons + 4)
        return harness.result(self.name, job, processor.serve(harness.requests(job), most), counts)

    def measure(self, job: Job, folder: Path) -> Measurement:
        """The call that hwnn's stated costs are for, linked alone. `folder` holds the header."""
        plan, net = Plan(job.model, job.options), job.options.name
        call = f"{net}_run(row, scores, 0)" if plan.needs_scores else f"{net}_predict_codes(row)"
        codes = job.codes.astype(f"<u{plan.stages[0].input_bytes}")
        source = write_caller(folder, net, f"{net}_code_t", call)
        return self.load([source], "timed").measure(codes, 4 * job.model.n_outputs)

    def load(self, sources: Sequence[Path], entry: str) -> Processor:
        """Build a program that starts at the function `entry`, with no start-up code."""
        script, elf = sources[0].with_suffix(".ld"), sources[0].with_suffix(".elf")
        write_file(script, _LINKER_SCRIPT)
        compiler = [tools.require("arm-none-eabi-gcc"), f"-mcpu={self._cpu}", "-mthumb"]
        sections = [
            "-fno-exceptions",
            "-ffunction-sections",
            "-fdata-sections",
            "-Wl,--gc-sections",
        ]
        linking = ["-nostdlib", "-T", script.name, f"-Wl,-e,{entry},-u,{entry}", "-lc", "-lgcc"]
        names = [source.name for source in sources]
        tools.run(
            [*compiler, *self._flags, *sections, *names, *linking, "-o", elf.name], cwd=elf.parent
        )
        return Processor(self._cpu, elf.read_bytes())


class CortexM0(Cortex):
    name = "cortex-m0"


class CortexM4(Cortex):
    name = "cortex-m4"


def write_caller(folder: Path, name: str, item: str, call: str) -> Path:
    """A file with one function, `timed(row, scores)`, for `Processor.measure`."""
    signature = f"int timed(const {item} *row, int32_t *scores)"
    write_file(
        folder / "timed.c",
        f'#include "{name}.h"\n{signature} __asm__("timed");\n'
        f"{signature} {{ (void)scores; return {call}; }}\n",
    )
    return folder / "timed.c"


def _whole_pages(size: int) -> int:
    return max(size + -size % _PAGE, _PAGE)


def _entry_and_flash(elf: bytes) -> tuple[int, bytes]:
    entry, _, headers, _, _, _, _, header_size, count = struct.unpack_from("<4I5H", elf, 24)
    for index in range(count):
        address, offset, size = struct.unpack_from("<3I", elf, headers + index * header_size + 12)
        if address == _FLASH:
            return entry, elf[offset : offset + size]
    raise ToolError("arm-none-eabi-gcc linked no code; run `hwnn doctor`")


def _instructions(code: bytes) -> int:
    """A Thumb instruction takes a second halfword if its top five bits are 11101 or more."""
    count = place = 0
    while place < len(code):
        place += 4 if code[place + 1] >= 0b1110_1000 else 2
        count += 1
    return count
