"""What the kernels ask of a core, in the instructions that every Cortex-M has (Armv6-M).

Registers are numbers, and must be low ones unless a method says otherwise. Any method may change
the flags. Words are only read from aligned addresses.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from hwnn.c.arm.code import TABLE, Code, Place, Slot
from hwnn.c.packing import WORD, Packing
from hwnn.c.plan import Plan

SUFFIX = {1: "b", 2: "h", 4: ""}
_FIRST_LOOP_LABEL = 3


@dataclass(frozen=True)
class Helpers:
    """The registers that multiplying a word takes, beside the word and its sums."""

    value: int
    slice: int | None
    mask: int | None


def listed(registers: Sequence[int]) -> str:
    return "{" + ", ".join(f"r{register}" for register in registers) + "}"


class Thumb(Code):
    pace = 1.0
    """About how much of a layer one instruction gets through."""
    has_pairs = False
    """Whether one instruction adds the products of two inputs."""
    high_registers_work = False
    """Whether they can do all that low ones can."""
    call_bytes, call_stack, call_instructions = 22, 8, 7
    """What a C function takes to pass the arguments on."""

    def __init__(self, title: str = "", *, steady: bool = False) -> None:
        super().__init__(title)
        self.is_steady = steady
        """Whether clamps and comparisons take as many instructions either way."""
        self._behind: dict[int, int] = defaultdict(int)
        """Bytes that each pointer has yet to be moved by. Until then, offsets make up for it."""
        self._depth = 0

    # Arithmetic

    def constant(self, to: int, value: int) -> None:
        value &= WORD
        if value < 256:
            self(f"movs r{to}, #{value}")
        elif value > 2**32 - 2**24:
            self.constant(to, -value)
            self(f"negs r{to}, r{to}")
        elif value % 2 == 0:
            zeros = (value & -value).bit_length() - 1
            self.constant(to, value >> zeros)
            self(f"lsls r{to}, r{to}, #{zeros}")
        else:
            self.constant(to, value & ~255)
            self(f"adds r{to}, #{value & 255}")

    def add_constant(self, to: int, value: int, scratch: int) -> None:
        operation = "adds" if value > 0 else "subs"
        if abs(value) > 2 * 255:
            self.constant(scratch, abs(value))
            self(f"{operation} r{to}, r{to}, r{scratch}")
        elif value:
            for part in [255] * (abs(value) > 255) + [(abs(value) - 1) % 255 + 1]:
                self(f"{operation} r{to}, #{part}")

    def add_shifted_down(self, to: int, value: int, shift: int, scratch: int) -> None:
        self(f"asrs r{scratch}, r{value}, #{shift}")
        self(f"adds r{to}, r{to}, r{scratch}")

    def subtract_shifted(self, to: int, value: int, shift: int, scratch: int) -> None:
        """`to` and `value` may be high."""
        if value > 7:
            self(f"mov r{scratch}, r{value}")
            value = scratch
        self(f"lsls r{scratch}, r{value}, #{shift}")
        self._take([to], scratch, scratch)

    def field(self, to: int, word: int, first: int, bits: int, *, signed: bool = False) -> None:
        down = "asrs" if signed else "lsrs"
        if first == 0 and bits in (8, 16):
            self(f"{'s' if signed else 'u'}xt{SUFFIX[bits // 8]} r{to}, r{word}")
        elif first + bits < 32:
            self(f"lsls r{to}, r{word}, #{32 - first - bits}")
            self(f"{down} r{to}, r{to}, #{32 - bits}")
        elif first:
            self(f"{down} r{to}, r{word}, #{first}")
        elif to != word:
            self(f"mov r{to}, r{word}")

    def multiply_add(self, to: int, spent: int, value: int) -> None:
        """`to` may be high. `spent` is lost."""
        self(f"muls r{spent}, r{value}, r{spent}")
        self(f"add r{to}, r{spent}")

    def add_multiple(
        self, gaining: Sequence[int], losing: Sequence[int], value: int, size: int, scratch: int
    ) -> None:
        """Add `size * value` to some registers and take it from others. They may be high."""
        product = value if size == 1 else scratch
        if size & (size - 1):
            self.constant(scratch, size)
            self(f"muls r{scratch}, r{value}, r{scratch}")
        elif size > 1:
            self(f"lsls r{scratch}, r{value}, #{size.bit_length() - 1}")
        for register in gaining:
            self(f"add r{register}, r{product}")
        self._take(losing, product, scratch)

    def _take(self, losing: Sequence[int], value: int, scratch: int) -> None:
        for register in losing:
            if register < 8:
                self(f"subs r{register}, r{register}, r{value}")
        if high := [register for register in losing if register > 7]:
            self(f"negs r{scratch}, r{value}")
            for register in high:
                self(f"add r{register}, r{scratch}")

    def clamp(self, value: int, shift: int, bits: int, reach: int, scratch: int) -> int:
        """Shift down and hold within `bits`. The shifted value is below `reach` in size.

        Returns the instructions saved where it was within them already.
        """
        if shift:
            self(f"asrs r{value}, r{value}, #{shift}")
        if bits == 1 and reach < 2**31:
            self(f"negs r{value}, r{value}")
            self(f"lsrs r{value}, r{value}, #31")
            return 0
        self(f"lsrs r{scratch}, r{value}, #{bits}")
        # The top bits are copies of the sign, and so their opposite is the end to hold it at.
        held = [f"mvns r{value}, r{value}", f"lsrs r{value}, r{value}, #{32 - bits}"]
        if reach > 2 ** (32 - bits):
            held.insert(1, f"asrs r{value}, r{value}, #31")
        return self._only_if("ne", "eq", held)

    def keep_best(self, best: int, value: int, best_place: int, place: int) -> int:
        """`best` and `best_place` may be high. Returns what is saved where `best` stays."""
        self(f"cmp r{value}, r{best}")
        moves = [f"mov r{best}, r{value}", f"mov r{best_place}, r{place}"]
        return self._only_if("gt", "le", moves)

    def _only_if(self, condition: str, opposite: str, instructions: Sequence[str]) -> int:
        if self.is_steady:
            self(f"b{condition} 1f")
            with self.times(0):
                for instruction in ["nop"] * (len(instructions) - 1) + ["b 2f"]:
                    self(instruction)
            self.label(1)
        else:
            self(f"b{opposite} 2f")
        for instruction in instructions:
            self(instruction)
        self.label(2)
        return 0 if self.is_steady else len(instructions)

    # Packed words

    @staticmethod
    def helpers_for(packing: Packing) -> int:
        """How many of `Helpers.slice` and `Helpers.mask` it takes, in that order."""
        if packing.slices == 1 or packing.one_product:
            return 0
        return 1 if packing.lanes == 1 else 2

    def multiply_word(self, word: int, sums: Sequence[int], packing: Packing, by: Helpers) -> None:
        if packing.one_product:
            self.multiply_add(sums[0], word, by.value)
            for register in sums[1:]:
                self(f"lsrs r{word}, r{word}, #{packing.bits}")
                self(f"add r{register}, r{word}")
            return
        for place, register in enumerate(sums[1:], 1):
            assert by.slice is not None
            self(f"lsrs r{by.slice}, r{word}, #{place * packing.bits}")
            if by.mask is not None:
                self(f"ands r{by.slice}, r{by.mask}")
            self.multiply_add(register, by.slice, by.value)
        self.multiply_add(sums[0], word, by.value)

    def step(
        self,
        value: int,
        words: int,
        holders: Sequence[int],
        multiply: Callable[[int, int], None],
        *,
        skips: bool,
    ) -> int:
        """Read `words` of the table into `holders`, calling `multiply(index, holder)` for each.

        With `skips`, pass them by where `value` is zero. Returns the instructions that saves.
        """
        if skips:
            self(f"cmp r{value}, #0")
            self("bne 1f")
            with self.times(0):
                self(f"adds r{TABLE}, #{4 * words}")
                self("b 2f")
            self.label(1)
        before = self.longest
        for first in range(0, words, len(holders)):
            held = holders[: words - first]
            self.load_words(TABLE, held)
            for index, holder in enumerate(held, first):
                multiply(index, holder)
        if skips:
            self.label(2)
        return ((self.longest - before) // self._times - 2) * skips

    def load_pair(self, to: int, pointer: int, size: int, part: int) -> None:
        """One of the pairs in a word of values, for a core with `has_pairs`."""
        raise NotImplementedError

    def add_up(self, total: int, pointer: int, count: int, size: int, free: Sequence[int]) -> None:
        """Add `count` values of `size` bytes to `total`."""
        value, end = free[:2]
        for _ in self.repeat(count, 4, pointer, size, end, value):
            self.load(value, pointer, size)
            self(f"adds r{total}, r{total}, r{value}")

    def encode_in_fours(self, plan: Plan, readings: int, codes: int, free: Sequence[int]) -> int:
        """Encode a row's first readings, if the core can take several at once. Gives how many."""
        return 0

    # Memory. Each access moves its pointer on.

    def point(self, pointer: int, place: Place) -> None:
        self._behind[pointer] = 0
        if isinstance(place, Slot):
            self(f"ldr r{pointer}, [sp, #{place:d}]")
        elif place <= 1020:
            self(f"add r{pointer}, sp, #{place}")
        else:
            self.sum_of(pointer, "sp", place)

    def sum_of(self, to: int, base: str, offset: int) -> None:
        self.constant(to, offset)
        self(f"add r{to}, {base}")

    def save(self, slot: Slot, value: int) -> None:
        self(f"str r{value}, [sp, #{slot:d}]")

    def pass_over(self, pointer: int, count: int) -> None:
        self._behind[pointer] += count

    def settle(self, pointer: int, scratch: int) -> None:
        """Make the register itself point where its accesses have got to."""
        self.add_constant(pointer, self._behind.pop(pointer, 0), scratch)

    def load(self, to: int, pointer: int, size: int) -> None:
        self._access("ldr", to, pointer, size)

    def load_signed(self, to: int, pointer: int, size: int) -> None:
        self.load(to, pointer, size)
        self.field(to, to, 0, 8 * size, signed=True)

    def store(self, value: int, pointer: int, size: int) -> None:
        self._access("str", value, pointer, size)

    def _access(self, operation: str, register: int, pointer: int, size: int) -> None:
        if size == 4:
            self.settle(pointer, register)
            self(f"{operation[:2]}m r{pointer}!, {{r{register}}}")
            return
        if self._behind[pointer] > 31 * size:
            self.settle(pointer, register)  # only loads pass over enough to need the scratch
        self(f"{operation}{SUFFIX[size]} r{register}, [r{pointer}, #{self._behind[pointer]}]")
        self._behind[pointer] += size

    def load_words(self, pointer: int, registers: Sequence[int], free: Sequence[int] = ()) -> None:
        """`registers` ascend, and may be high if some low ones are `free`."""
        low = [register for register in registers if register < 8]
        if low:
            self(f"ldm r{pointer}!, {listed(low)}")
        for batch in _batches(registers[len(low) :], free):
            self(f"ldm r{pointer}!, {listed([through for _, through in batch])}")
            for register, through in batch:
                self(f"mov r{register}, r{through}")

    def store_words(self, pointer: int, registers: Sequence[int], free: Sequence[int]) -> None:
        low = [register for register in registers if register < 8]
        if low:
            self(f"stm r{pointer}!, {listed(low)}")
        for batch in _batches(registers[len(low) :], free):
            for register, through in batch:
                self(f"mov r{through}, r{register}")
            self(f"stm r{pointer}!, {listed([through for _, through in batch])}")

    # Loops

    @contextmanager
    def loop(
        self, turns: int, pointer: int, stride: int, end: int | Slot, scratch: int
    ) -> Iterator[None]:
        """Each turn moves `pointer` on by `stride` bytes. `end` is a slot or any register."""
        if turns == 1:
            yield
            return
        self.settle_all(scratch)
        usable = not isinstance(end, Slot) and (end < 8 or self.high_registers_work)
        self.sum_of(end if usable else scratch, f"r{pointer}", turns * stride)
        if isinstance(end, Slot):
            self.save(end, scratch)
        elif not usable:
            self(f"mov r{end}, r{scratch}")
        with self.until_equal(self._times * turns):
            yield
            self.settle_all(scratch)
            if isinstance(end, Slot):
                self.point(scratch, end)
            self(f"cmp r{pointer}, r{scratch if isinstance(end, Slot) else end}")

    def repeat(
        self, count: int, unroll: int, pointer: int, stride: int, end: int | Slot, scratch: int
    ) -> Iterator[int]:
        """Yield wherever a copy of a body goes, so that `count` run, `unroll` of them a turn.

        What is yielded is how many have run before that copy first does.
        """
        turns = count // unroll if count >= 2 * unroll else 0
        if turns:
            with self.loop(turns, pointer, stride * unroll, end, scratch):
                yield from range(unroll)
        yield from range(turns * unroll, count)

    @contextmanager
    def until_equal(self, runs: int, label: int = 0) -> Iterator[None]:
        """A body that runs `runs` times in all, and ends with the test that closes it.

        A loop around pieces that were written apart needs a `label` that none of theirs has.
        """
        label, start, entries = label or _FIRST_LOOP_LABEL + self._depth, self.size, self._times
        self.label(label)
        self._depth += 1
        with self.times(runs):
            yield
            if self.size + 4 - start <= 256:
                self(f"bne {label}b")
            else:
                self._far_back(label, self.size + 4 - start, runs - entries)
        self._depth -= 1

    def _far_back(self, label: int, distance: int, taken: int) -> None:
        self("beq 0f")
        with self.times(taken):
            # Only the outer loops are long enough to need `bl`, and lr holds nothing across them.
            self(*((f"b {label}b", 2) if distance + 2 <= 2048 else (f"bl {label}b", 4)))
        self.label(0)

    def settle_all(self, scratch: int) -> None:
        for pointer in list(self._behind):
            self.settle(pointer, scratch)

    def forget(self, pointer: int) -> None:
        """Nothing more is read through it, so it need never be settled."""
        self._behind.pop(pointer, None)

    # Entry and exit

    def save_registers(self, registers: Sequence[int]) -> None:
        high = [register for register in registers if register > 7]
        self(f"push {listed([4, 5, 6, 7, 14])}")
        for through, register in enumerate(high, 4):
            self(f"mov r{through}, r{register}")
        if high:
            self(f"push {listed(range(4, 4 + len(high)))}")

    def restore_and_return(self, registers: Sequence[int]) -> None:
        high = [register for register in registers if register > 7]
        if high:
            self(f"pop {listed(range(4, 4 + len(high)))}")
        for through, register in enumerate(high, 4):
            self(f"mov r{register}, r{through}")
        self("pop {r4, r5, r6, r7, pc}")

    def move_stack(self, count: int, scratch: int) -> None:
        if abs(count) > 508:
            self.constant(scratch, count)
            self(f"add sp, r{scratch}")
        else:
            self(f"{'add' if count > 0 else 'sub'} sp, #{abs(count)}")


def _batches(registers: Sequence[int], free: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
    for first in range(0, len(registers), len(free) or 1):
        yield list(zip(registers[first:], sorted(free), strict=False))
