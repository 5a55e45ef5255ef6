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
_RETURN, _FLASH, _RAM, _STACK_TOP = 0x0, 0x1000, 0x2000_0000, 0x2100_0000
_INPUT, _OUTPUT = 0x6000_0000, 0x8000_0000
_PAGE = 0x1000
_PAINT = b"\xa5"

_LINKER_SCRIPT = f"""\
SECTIONS {{
    .text {_FLASH:#x} : {{ *(.text*) *(.rodata*) }}
    .bss {_RAM:#x} : {{ *(.bss*) *(COMMON) }}
    /DISCARD/ : {{ *(.ARM.ex*) }}
}}
"""

# The first word of the output counts the bytes that follow it.
_PLATFORM = f"""\
#define BEGIN()
#define START()
#define STOP()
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
        self.core.mem_map(_RETURN, _whole_pages(_FLASH + len(self.flash)))
        self.core.mem_write(_FLASH, self.flash)
        self.core.mem_map(_RAM, _STACK_TOP - _RAM, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)

    def buffer(self, address: int, size: int) -> int:
        """Make room that ends where memory does, so that a read past it faults. Gives its start."""
        room = _whole_pages(size)
        self.core.mem_map(address, room, self.unicorn.UC_PROT_READ | self.unicorn.UC_PROT_WRITE)
        return address + room - size

    def call(self, *arguments: int) -> int:
        for number, value in enumerate(arguments):
            self.core.reg_write(self.names.UC_ARM_REG_R0 + number, value)
        self.core.reg_write(self.names.UC_ARM_REG_SP, _STACK_TOP)
        self.core.reg_write(self.names.UC_ARM_REG_LR, _RETURN | 1)
        try:
            self.core.emu_start(self.entry | 1, _RETURN)
        except self.unicorn.UcError as error:
            place = self.core.reg_read(self.names.UC_ARM_REG_PC)
            raise VerificationError(
                f"the simulated Cortex-M faulted at {place:#x}: {error}"
            ) from None
        return int(self.core.reg_read(self.names.UC_ARM_REG_R0))

    def measure(self, rows: NDArray[Any], output_bytes: int) -> Measurement:
        """Call the program on each row, as `entry(row, output)`."""
        lengths: dict[int, int] = {}
        count = 0

        def on_block(_core: Any, address: int, size: int, _data: None) -> None:
            nonlocal count
            if address not in lengths:
                lengths[address] = _instructions(self.flash[address - _FLASH :][:size])
            count += lengths[address]

        self.core.hook_add(self.unicorn.UC_HOOK_BLOCK, on_block)
        places = self.buffer(_INPUT, rows[:1].nbytes), self.buffer(_OUTPUT, output_bytes)
        depth = (_STACK_TOP - _RAM) // 16
        self.core.mem_write(_STACK_TOP - depth, _PAINT * depth)
        totals, answers = [0], []
        for row in rows:
            self.core.mem_write(places[0], row.tobytes())
            answers.append(self.call(*places))
            totals.append(count)
        used = len(self.core.mem_read(_STACK_TOP - depth, depth).lstrip(_PAINT))
        return Measurement(len(self.flash), used + -used % 4, np.diff(totals), np.array(answers))


class Cortex(Engine):
    language = "c"
    needs = ("arm-none-eabi-gcc", "unicorn")
    unit = "instructions"

    def __init__(self, flags: Sequence[str] = ("-Os",)) -> None:
        self._flags = flags

    def rows_per_second(self, model: Model, options: Options) -> float:
        return 2e6 / (sum(layer.weights.size for layer in model.layers) + 50 * model.n_inputs)

    def run(self, job: Job) -> Result:
        requests = harness.requests(job)
        last = job.model.layers[-1]
        rows = len(job.readings) + (0 if job.floats is None else len(job.floats))
        with TemporaryDirectory(prefix="hwnn-") as folder:
            source = harness.write_program(job, Path(folder), _PLATFORM)
            processor = self.load(source, "main")
            counts = self.measure(job, Path(folder)).instructions
        processor.buffer(_INPUT, _whole_pages(len(requests)))
        processor.buffer(_OUTPUT, 4 * (rows + last.inputs + 2) * (last.neurons + 4))
        processor.core.mem_write(_INPUT, requests)
        processor.call()
        size = int.from_bytes(processor.core.mem_read(_OUTPUT, 4), "little")
        replies = bytes(processor.core.mem_read(_OUTPUT + 4, size))
        return harness.result(self.name, job, replies, counts)

    def measure(self, job: Job, folder: Path) -> Measurement:
        """The call that hwnn's stated costs are for, linked alone. `folder` holds the header."""
        plan, net = Plan(job.model, job.options), job.options.name
        call = (
            f"{net}_run(codes, scores, 0)" if plan.needs_scores else f"{net}_predict_codes(codes)"
        )
        write_file(
            folder / "timed.c",
            f'#include "{net}.h"\n'
            f'int timed(const {net}_code_t *codes, int32_t *scores) __asm__("timed");\n'
            f"int timed(const {net}_code_t *codes, int32_t *scores)\n"
            f"{{ (void)scores; return {call}; }}\n",
        )
        codes = job.codes.astype(f"<u{plan.stages[0].input_bytes}")
        return self.load(folder / "timed.c", "timed").measure(codes, 4 * job.model.n_outputs)

    def load(self, source: Path, entry: str) -> Processor:
        """Build a program that starts at the function `entry`, with no start-up code."""
        script, elf = source.with_suffix(".ld"), source.with_suffix(".elf")
        write_file(script, _LINKER_SCRIPT)
        compiler = [tools.require("arm-none-eabi-gcc"), f"-mcpu={self.name}", "-mthumb"]
        sections = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
        linking = ["-nostdlib", "-T", script.name, f"-Wl,-e,{entry},-u,{entry}", "-lc", "-lgcc"]
        tools.run(
            [*compiler, *self._flags, *sections, source.name, *linking, "-o", elf.name],
            cwd=source.parent,
        )
        return Processor(self.name, elf.read_bytes())


class CortexM0(Cortex):
    name = "cortex-m0"


class CortexM4(Cortex):
    name = "cortex-m4"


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
