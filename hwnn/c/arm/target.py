"""A family of Cortex-M cores as a target of the header."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from hwnn.c.arm.code import Code
from hwnn.c.arm.encoding import can_encode_floats, encoder
from hwnn.c.arm.network import dot_product, network
from hwnn.c.arm.thumb import Thumb
from hwnn.c.packing import hex_lines
from hwnn.c.plan import Plan
from hwnn.c.target import Cost, Target, render
from hwnn.model import Ints

# GCC before 6 cannot mix Thumb syntaxes. Position-independent code may keep its base in r9, where
# an interrupt handler would expect it.
GUARD = (
    "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && defined(__ARMEL__) \\\n"
    "    && defined(__GNUC__) && (__GNUC__ >= 6 || defined(__clang__) || defined(__thumb2__)) \\\n"
    "    && !defined(__PIC__) && !defined(__ARM_RWPI) && !defined(HWNN_PORTABLE)"
)
_LINE = 84


@dataclass(kw_only=True)
class Cortex(Target):
    title: str
    guard: str
    rank: int
    chips: tuple[str, ...]
    core: type[Thumb]
    float_instructions: int
    """At most, for libgcc to convert, multiply and add where there is no FPU."""

    def code(self, plan: Plan) -> str:
        codes = {
            "network": network(self.core, plan, self.chips).code,
            "asm_encode": encoder(self.core, plan, floats=False),
        }
        if can_encode_floats(plan):
            codes["asm_encode_float"] = encoder(self.core, plan, floats=True)
        if plan.learner:
            codes["dot"] = dot_product(self.core, plan)
        return render("c_arm.h.j2", plan, routines={k: _Routine(v) for k, v in codes.items()})

    def cost(self, plan: Plan, chip: str, codes: Ints | None) -> Cost:
        built, call = network(self.core, plan, self.chips), self.core.call_instructions
        return Cost(
            flash=built.code.flash + self.core.call_bytes,
            ram=built.stack + self.core.call_stack,
            cycles=built.worst + call,
            mean_cycles=None if codes is None else float(built.instructions(codes).mean()) + call,
            float_cycles=self.float_instructions * plan.gives_value,
            unit="instructions",
            kernels=tuple(layer.kernel.title for layer in built.layers),
        )


class _Routine:
    def __init__(self, code: Code) -> None:
        self.listing = list(_listing(code))
        self.tag = f"{zlib.crc32(''.join(self.listing).encode()):08x}"
        """Keeps two different models of one name apart in a program."""
        self.words = sum(words.count for words in code.tables)
        self.tables = [(words.title, hex_lines(words.values())) for words in code.tables]


def _listing(code: Code) -> Iterator[str]:
    """Lines of C: comments, and string literals of several instructions each."""
    pending = ""
    for line in [*code.lines, "end:"]:
        is_comment, is_label = line.startswith("/*"), line.endswith(":")
        if pending and (is_comment or is_label or len(pending) + len(line) > _LINE):
            yield f'"{pending}\\n"'
            pending = ""
        if is_comment:
            yield line
        else:
            pending += line if not pending else f" {line}" if pending[-1] == ":" else f"; {line}"
