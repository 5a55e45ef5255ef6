"""Cortex-M4, M7, M33 and others with Thumb-2 and the DSP instructions."""

from collections.abc import Callable, Sequence

import numpy as np

from hwnn.c.arm.code import HIGH, TABLE, Words
from hwnn.c.arm.target import GUARD, Cortex
from hwnn.c.arm.thumb import SUFFIX, Helpers, Thumb, listed
from hwnn.c.packing import WORD, Packing
from hwnn.c.plan import Plan

WIDE = 4


def _is_immediate(value: int) -> bool:
    """Whether a Thumb-2 instruction can hold it: a shifted byte, or one that repeats."""
    repeats = ((value & 255) * 0x10001, (value & 0xFF00) * 0x10001, (value & 255) * 0x1010101)
    return value in repeats or value // (value & -value) < 256


class ThumbDsp(Thumb):
    pace = 2.5
    has_pairs = True
    high_registers_work = True
    call_bytes, call_stack, call_instructions = 18, 0, 6

    def constant(self, to: int, value: int) -> None:
        value &= WORD
        if value < 256 and to < 8:
            self(f"movs r{to}, #{value}")
        elif _is_immediate(value):
            self(f"mov.w r{to}, #{value:#x}", WIDE)
        elif _is_immediate(value ^ WORD):
            self(f"mvn r{to}, #{value ^ WORD:#x}", WIDE)
        else:
            self(f"movw r{to}, #{value & 0xFFFF}", WIDE)
            if value >> 16:
                self(f"movt r{to}, #{value >> 16}", WIDE)

    def add_constant(self, to: int, value: int, scratch: int) -> None:
        if abs(value) < 256:
            super().add_constant(to, value, scratch)
        elif abs(value) < 4096 or _is_immediate(abs(value)):
            self(f"{'add' if value > 0 else 'sub'} r{to}, r{to}, #{abs(value)}", WIDE)
        else:
            self.constant(scratch, value)
            self(f"add r{to}, r{scratch}")

    def sum_of(self, to: int, base: str, offset: int) -> None:
        if offset < 4096:
            self(f"addw r{to}, {base}, #{offset}", WIDE)
        else:
            super().sum_of(to, base, offset)

    def add_shifted_down(self, to: int, value: int, shift: int, scratch: int) -> None:
        self(f"add r{to}, r{to}, r{value}, asr #{shift}", WIDE)

    def subtract_shifted(self, to: int, value: int, shift: int, scratch: int) -> None:
        self(f"sub r{to}, r{to}, r{value}, lsl #{shift}", WIDE)

    def field(self, to: int, word: int, first: int, bits: int, *, signed: bool = False) -> None:
        if (first == 0 and bits in (8, 16)) or first + bits == 32:
            super().field(to, word, first, bits, signed=signed)
        else:
            self(f"{'s' if signed else 'u'}bfx r{to}, r{word}, #{first}, #{bits}", WIDE)

    def multiply_add(self, to: int, spent: int, value: int) -> None:
        self(f"mla r{to}, r{spent}, r{value}, r{to}", WIDE)

    def add_multiple(
        self, gaining: Sequence[int], losing: Sequence[int], value: int, size: int, scratch: int
    ) -> None:
        if size & (size - 1):
            self.constant(scratch, size)
        for registers, plain, fused in ((gaining, "add", "mla"), (losing, "sub", "mls")):
            for to in registers:
                if size & (size - 1):
                    self(f"{fused} r{to}, r{scratch}, r{value}, r{to}", WIDE)
                elif size == 1 and plain == "add":
                    self(f"add r{to}, r{value}")
                elif size == 1 and to < 8:
                    self(f"subs r{to}, r{to}, r{value}")
                else:
                    self(f"{plain}.w r{to}, r{to}, r{value}, lsl #{size.bit_length() - 1}", WIDE)

    def clamp(self, value: int, shift: int, bits: int, reach: int, scratch: int) -> int:
        self(f"usat r{value}, #{bits}, r{value}" + f", asr #{shift}" * (shift > 0), WIDE)
        return 0

    def keep_best(self, best: int, value: int, best_place: int, place: int) -> int:
        self(f"cmp r{value}, r{best}")
        self("itt gt")
        self(f"movgt r{best}, r{value}")
        self(f"movgt r{best_place}, r{place}")
        return 0

    @staticmethod
    def helpers_for(packing: Packing) -> int:
        in_place = packing.slices == 1 or (packing.width, packing.slices) == (16, 2)
        return 0 if in_place or packing.width == 32 else 2

    def multiply_word(self, word: int, sums: Sequence[int], packing: Packing, by: Helpers) -> None:
        multiply = "smlad" if packing.pairs else "mla"
        for place, to in enumerate(sums):
            factor = word
            if by.mask is not None and (place or packing.pairs):
                assert by.slice is not None
                factor, shift = by.slice, f", lsr #{place * packing.bits}" * (place > 0)
                self(f"and.w r{factor}, r{by.mask}, r{word}{shift}", WIDE)
            elif place and packing.width == 32:
                self(f"lsr.w r{word}, r{word}, #{packing.bits}", WIDE)
            elif place:
                self(f"{'s' if packing.pairs else 'u'}xtb16 r{word}, r{word}, ror #8", WIDE)
            self(f"{multiply} r{to}, r{factor}, r{by.value}, r{to}", WIDE)

    def step(
        self,
        value: int,
        words: int,
        holders: Sequence[int],
        multiply: Callable[[int, int], None],
        *,
        skips: bool,
    ) -> int:
        if not skips:
            return super().step(value, words, holders, multiply, skips=False)
        # Reading at offsets leaves the pointer alone, so a skip has nothing to make up for.
        self(f"cbz r{value}, 1f")
        before, offset = self.longest, self._behind[TABLE]
        for first in range(0, words, len(holders[:2])):
            held = holders[: min(words - first, 2)]
            place = f"[r{TABLE}, #{offset + 4 * first}]"
            if len(held) == 2:
                self(f"ldrd r{held[0]}, r{held[1]}, {place}", WIDE)
            else:
                self(f"ldr r{held[0]}, {place}", 2 if offset + 4 * first < 128 else WIDE)
            for index, holder in enumerate(held, first):
                multiply(index, holder)
        self.label(1)
        self.pass_over(TABLE, 4 * words)
        return (self.longest - before) // self._times

    def load_pair(self, to: int, pointer: int, size: int, part: int) -> None:
        self.settle(pointer, to)
        if part == 2 // size - 1:
            self(f"ldr r{to}, [r{pointer}], #4", WIDE)
        else:
            self(f"ldr r{to}, [r{pointer}]")
        if size == 1:
            self(f"uxtb16 r{to}, r{to}" + ", ror #8" * part, WIDE)

    def add_up(self, total: int, pointer: int, count: int, size: int, free: Sequence[int]) -> None:
        if size == 1 and count >= 4:
            value, end, zero = free[:3]
            self.constant(zero, 0)
            for _ in self.repeat(count // 4, 4, pointer, 4, end, value):
                self(f"ldr r{value}, [r{pointer}], #4", WIDE)
                self(f"usada8 r{total}, r{value}, r{zero}, r{total}", WIDE)
            count %= 4
        super().add_up(total, pointer, count, size, free)

    def encode_in_fours(self, plan: Plan, readings: int, codes: int, free: Sequence[int]) -> int:
        model, count = plan.model, plan.model.n_inputs // 4 * 4
        lowest, shifts, tops = np.array([(i.lo, i.shift, i.top) for i in model.row_inputs]).T
        shift = int(shifts[tops.argmax()])
        # A channel with one code can take any shift. A long window would repeat too much table.
        is_even = (shifts[tops > 0] == shift).all() and shift < 8
        if model.reading_bits > 16 or model.input_bits > 8 or not is_even or model.window > 4:
            return 0
        columns = {}
        if has_lowest := lowest.any():
            columns["lowest"] = lowest[:count].astype("<i2")
        if has_tops := (tops < 255).any():
            columns["top"] = tops[:count].astype("u1")
        if columns:
            content = np.hstack([c.view("u1").reshape(count // 4, -1) for c in columns.values()])
            title = f"the {' and '.join(columns)} of four readings at a time"
            self.tables.append(Words.of_bytes(title, content.tobytes()))
        first, second, *settings = free
        with self.loop(count // 4, readings, 8, HIGH[0], first):
            if columns:
                self.load_words(TABLE, settings[0 if has_lowest else 2 : 3 if has_tops else 2])
            for pair, least in zip((first, second), settings, strict=False):
                self(f"ldr r{pair}, [r{readings}], #4", WIDE)
                if has_lowest:
                    self(f"qsub16 r{pair}, r{pair}, r{least}", WIDE)
                self(f"usat16 r{pair}, #{8 + shift}, r{pair}", WIDE)
                if shift:
                    self(f"lsrs r{pair}, r{pair}, #{shift}")
                    self(f"uxtb16 r{pair}, r{pair}", WIDE)
            self(f"pkhbt r{settings[0]}, r{first}, r{second}, lsl #16", WIDE)
            self(f"pkhtb r{second}, r{second}, r{first}, asr #16", WIDE)
            self(f"orr r{first}, r{settings[0]}, r{second}, lsl #8", WIDE)
            if has_tops:
                self(f"uqsub8 r{second}, r{first}, r{settings[2]}", WIDE)
                self(f"subs r{first}, r{first}, r{second}")
            self(f"str r{first}, [r{codes}], #4", WIDE)
        return count

    def load_signed(self, to: int, pointer: int, size: int) -> None:
        self._access("ldrs" if size < 4 else "ldr", to, pointer, size)

    def _access(self, operation: str, register: int, pointer: int, size: int) -> None:
        name = f"{operation}{SUFFIX[size]} r{register}"
        is_short = operation != "ldrs" and self._behind[pointer] <= 31 * size
        if size < 4 and self._depth and not self._behind[pointer]:
            self(f"{name}, [r{pointer}], #{size}", WIDE)
        elif size < 4 and self._behind[pointer] < 4096 and not is_short:
            self(f"{name}, [r{pointer}, #{self._behind[pointer]}]", WIDE)
            self._behind[pointer] += size
        else:
            super()._access(operation, register, pointer, size)

    def load_words(self, pointer: int, registers: Sequence[int], free: Sequence[int] = ()) -> None:
        self(f"ldm r{pointer}!, {listed(registers)}", 2 if max(registers) < 8 else WIDE)

    def store_words(self, pointer: int, registers: Sequence[int], free: Sequence[int]) -> None:
        self(f"stm r{pointer}!, {listed(registers)}", 2 if max(registers) < 8 else WIDE)

    def _far_back(self, label: int, distance: int, taken: int) -> None:
        self(f"bne.w {label}b", WIDE)

    def save_registers(self, registers: Sequence[int]) -> None:
        self(f"push {listed([*registers, 14])}", 2 if max(registers) < 8 else WIDE)

    def restore_and_return(self, registers: Sequence[int]) -> None:
        self(f"pop {listed(registers)[:-1]}, pc}}", 2 if max(registers) < 8 else WIDE)


TARGETS = [
    Cortex(
        title="Cortex-M4, M7 and M33",
        guard=f"{GUARD} \\\n    && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_UNALIGNED)",
        rank=20,
        chips=("cortex-m4", "cortex-m7"),
        core=ThumbDsp,
        float_instructions=150,
    )
]
