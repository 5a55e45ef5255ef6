"""The dense table kernel.

The sums of a block of neurons stay in registers. Each input is loaded once for the block, and its
weights stream from flash, or are stepped over if the input is zero. The sums then go on the stack,
from which one short loop finishes them.
"""

from collections.abc import Iterator

import numpy as np

from hwnn.c.avr.assembly import (
    BRANCH_REACH,
    PRODUCT,
    ZERO,
    Code,
    Pool,
    Registers,
    X,
    Y,
    Z,
    bytes_for,
    counter_bytes,
)
from hwnn.c.avr.frame import Place, point
from hwnn.c.avr.neurons import Finisher, Neurons
from hwnn.model import signed_bits

NAMES = {2: "ternary table", 4: "4-bit table", 8: "8-bit table", 16: "16-bit table"}
MOST_PADDING = 7
"""Neurons that fill up the last block."""
_FIELD_POSITIONS = {2: (0, 4, 6, 2), 4: (0, 4)}
"""Where the weights of one byte sit, in the order that swaps and shifts reach them soonest."""
_WORK = tuple(range(18, 24))
"""`mulsu` takes only r16 to r23."""
_NEURONS_LEFT = 24


def blocked_kernels(neurons: Neurons) -> Iterator[Code]:
    """One for each block size that is worth a look."""
    needed = signed_bits(neurons.weights.min(), neurons.weights.max())
    count, finisher = len(neurons.span), Finisher(neurons)
    narrowest = next(bits for bits in NAMES if needed <= bits)
    for bits in sorted({narrowest, max(narrowest, 8)}):
        for size in range(1, min(count, 16) + 1):
            even = size == -(-count // -(-count // size))
            if (even or (bits < 8 and size * bits % 8 == 0)) and -count % size <= MOST_PADDING:
                kernel = _Blocked(neurons, finisher, bits, size)
                code = kernel.emit() if kernel.sums else None
                if code is None:
                    break
                yield code


class _Blocked:
    def __init__(self, neurons: Neurons, finisher: Finisher, bits: int, size: int) -> None:
        self.neurons, self.finisher, self.bits, self.size = neurons, finisher, bits, size
        self.tops = neurons.stage.bounds.input_tops
        self.blocks = -(-len(neurons.span) // size)
        self.row_bytes = -(-size * bits // 8)
        self.inputs_are_bits = self.tops.max() <= 1
        # A signed product needs its sign carried up. It is quicker to store every weight plus a
        # constant, and to take that constant times the inputs' sum, the excess, off at the end.
        signed = bits >= 8 and finisher.width <= bits // 8 + 1 and not self.inputs_are_bits
        self.offset = 0 if signed else 2 ** (bits - 1)
        self._allocate()

    def _allocate(self) -> None:
        """Leaves `sums` empty if the registers run out."""
        width, work = self.finisher.width, iter(_WORK)
        self.x = [next(work) for _ in range(self.neurons.stage.input_bytes)]
        used_once = self.offset and self.bits >= 8 and len(self.x) == 1
        self.weight = PRODUCT[0] if used_once else next(work)
        self.field = next(work) if self.bits < 8 else self.weight
        self.inputs_left = next(work)
        inner = [*range(_WORK[0], self.inputs_left + 1), *X, *Z]

        self.total = _WORK[:width]
        self.result = _WORK[width : width + self.finisher.scratch_bytes]
        finishing = [*self.total, *self.result, _NEURONS_LEFT]
        self.blocks_left = [16, 17] if self.blocks > 256 else [25] if self.blocks > 1 else []
        outer = [*Y, *self.blocks_left]
        self.input_sum = Pool(inner + finishing + outer).take(width if self.offset else 0)
        outer += self.input_sum

        pool = Pool(inner + outer + finishing * (self.size == 1))
        self.borrows = self.size * width > len(pool)
        """Whether the outer loop's registers wait on the stack while they hold sums."""
        # Carrying with the input in place of a zero frees one more. The excess makes up for it.
        self.borrows_zero = (
            self.size * width > len(Pool(inner))
            and (width, len(self.x)) == (3, 1)
            and self.bits <= 8
            and not self.inputs_are_bits
        )
        if self.borrows:
            pool = Pool(inner, with_zero=self.borrows_zero)
        fits = self.size * width <= len(pool)
        self.sums = [pool.take(width) for _ in range(self.size * fits)]
        self.registers = [register for total in self.sums for register in total]
        borrowed = [r for r in outer if r in Y or r in self.registers]
        self.borrowed = borrowed if self.borrows else []

    def emit(self) -> Code | None:
        """`None` if the inner loop is too long for a branch."""
        neurons = self.neurons
        code = neurons.begin(NAMES[self.bits])
        code.table(
            neurons.table_label,
            f"Layer {neurons.stage.number}: each block's weights by input, and then its biases",
            self.blocks * (len(self.tops) * self.row_bytes + self.size * self.finisher.record_size),
            self._table,
        )
        code.spill = (self.blocks * self.size - len(neurons.span)) * neurons.output_bytes
        point(code, X, neurons.source)
        excess = self._sum_inputs(code) if self.borrows else ()
        point(code, Y, neurons.target, neurons.span.start * neurons.output_bytes)
        code.point_at_table(neurons.table_label, self.inputs_left)
        code.load(self.blocks_left, self.blocks)
        code.label(1)
        with code.times(self.blocks):
            code.push(self.borrowed)
            if not self._accumulate(code):
                return None
            if not self.borrows:
                excess = _shifted_left(code, self.input_sum, self.bits - 1)
            self._finish(code, excess)
            code.pop([0] * len(self.borrowed))
            if self.blocks > 1:
                self._rewind(code)
                code.count_down(self.blocks_left)
                code.repeat("brne", 1, 1)
        code.place_subroutines()
        return code

    def _rewind(self, code: Code) -> None:
        code.add_constant(X, -len(self.tops) * len(self.x))

    def _sum_inputs(self, code: Code) -> Registers:
        """The excess, once for all blocks."""
        if not self.offset:
            return ()
        count, value = len(self.tops), PRODUCT[: len(self.x)]
        code.clear(self.input_sum)
        with code.loop(1, Z[: counter_bytes(count)], count):
            code.read(value, "X")
            code.add(self.input_sum[: bytes_for(self.tops.sum())], value)
        self._rewind(code)
        if self.borrows_zero:
            code("mov", 0, self.input_sum[0])
        excess = _shifted_left(code, self.input_sum, self.bits - 1)
        if self.borrows_zero:
            code("add", excess[2], 0)
        return excess

    def _accumulate(self, code: Code) -> bool:
        count, live = len(self.tops), int(np.count_nonzero(self.tops))
        # One register counts the inputs, so a long row goes in pages of 256, the short one first.
        pages, live_ends = -(-count // 256), int(np.count_nonzero(self.tops[::-256]))
        code.comment(f"The sums of {self.size} at a time" if self.size > 1 else "One sum at a time")
        code.clear(self.registers + self.input_sum * (not self.borrows))
        if count > 256:
            code.load([self.inputs_left], pages)
            code.push([self.inputs_left])
        code.load([self.inputs_left], count)
        code("rjmp", "3f")
        start = code.position
        with code.each(count - live):
            code.label(2)
            code.add_constant(Z, self.row_bytes)
            code.carry_into_page()
            code("dec", self.inputs_left)
            code.branch("breq", "4f", (pages - live_ends) * self.blocks)
        with code.each(count):
            code.label(3)
            code.read(self.x, "X")
            code.test(self.x)
            code.branch("breq", "2b", (count - live) * self.blocks)
        with code.each(live):
            before = code.cycles
            self._multiply(code)
            saved = (code.cycles - before) / max(live, 1) - 2 * self.blocks
            code.saves(self.neurons.stage.number, np.flatnonzero(self.tops), saved)
            code("dec", self.inputs_left)
            code.branch("brne", "3b", (live - live_ends) * self.blocks)
        code.label(4)
        if code.position - start > BRANCH_REACH:
            return False
        if count > 256:
            with code.each(pages):
                code.pop([0])
                code("dec", 0)
                code.push([0])
                code.repeat("brne", 3, self.blocks)
            code.pop([0])
        return True

    def _multiply(self, code: Code) -> None:
        if self.offset and not self.borrows:
            code.add(self.input_sum[: bytes_for(self.tops.sum())], self.x)
        for index, total in enumerate(self.sums):
            for byte in range(max(self.bits // 8, 1)):
                weight = self._next_weight(code, index)
                if self.inputs_are_bits:
                    code.add(total[byte:], [weight])
                elif self.borrows_zero:
                    code.multiply(weight, self.x[0])
                    code.add(total, PRODUCT, self.x[0])
                else:
                    signed = not self.offset and byte == self.bits // 8 - 1
                    code.multiply_add(total[byte:], weight, self.x, weight if signed else None)

    def _finish(self, code: Code, excess: Registers) -> None:
        code.comment("Add each bias, activate and store")
        if self.size == 1:
            code.move(self.total, self.sums[0])
            self._finish_one(code, excess)
            return
        code.push(self.registers[::-1])
        self._take_back(code)
        with code.loop(5, [_NEURONS_LEFT], self.size):
            code.pop(self.total, turns=self.size)
            self._finish_one(code, excess)

    def _finish_one(self, code: Code, excess: Registers) -> None:
        if excess:
            code.subtract(self.total, excess)
        self.finisher.emit(code, self.total, self.result, self.blocks * self.size)

    def _take_back(self, code: Code) -> None:
        """Reload the borrowed registers from under the sums; Y, which reaches them, last."""
        if not self.borrows:
            return
        if self.borrows_zero:
            code("clr", ZERO)
        point(code, Y, Place(0))
        for depth, register in enumerate(self.borrowed[::-1], len(self.registers) + 1):
            code("ldd", PRODUCT[register - Y[0]] if register in Y else register, f"Y+{depth}")
        code.move(Y, PRODUCT)

    def _next_weight(self, code: Code, index: int) -> int:
        """Returns the register that holds it."""
        per_byte = max(8 // self.bits, 1)
        turn = index % per_byte
        if turn == 0:
            code.fetch(self.weight)
        elif turn == 2:
            code.shift_right([self.weight], 2)
        else:
            code("swap", self.weight)
        if per_byte == 1:
            return self.weight
        register = self.weight
        if turn < per_byte - 1 and index < self.size - 1:
            register = self.field
            code("mov", register, self.weight)
        code("andi", register, str(2**self.bits - 1))
        return register

    def _table(self) -> bytes:
        def in_blocks(rows: np.ndarray) -> np.ndarray:
            padded = np.zeros((self.blocks * self.size, rows.shape[1]), rows.dtype)
            padded[: len(rows)] = rows
            return padded.reshape(self.blocks, self.size, -1)

        fields = in_blocks((self.neurons.weights + self.offset).astype("<u2")).transpose(0, 2, 1)
        if self.bits >= 8:
            rows = fields.astype(f"<u{self.bits // 8}", order="C").view(np.uint8)
        else:
            rows = np.zeros((*fields.shape[:2], self.row_bytes), np.uint8)
            positions = _FIELD_POSITIONS[self.bits]
            for index in range(self.size):
                byte, turn = divmod(index, len(positions))
                rows[:, :, byte] |= fields[:, :, index].astype(np.uint8) << positions[turn]
        parts = (rows, in_blocks(self.finisher.records))
        return np.hstack([part.reshape(self.blocks, -1) for part in parts]).tobytes()


def _shifted_left(code: Code, value: Registers, places: int) -> Registers:
    """Whole bytes move by renaming, so this returns the registers in their new order."""
    if not value:
        return value
    whole_bytes, places = divmod(places, 8)
    if places == 7:
        code.shift_right(value)
        code("clr", value[-1])
        code("ror", value[-1])
        value = [value[-1], *value[:-1]]
    else:
        code.shift_left(value, places)
    for _ in range(whole_bytes):
        code("clr", value[-1])
        value = [value[-1], *value[:-1]]
    return value
