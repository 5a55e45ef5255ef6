"""The dense table kernel.

The sums of a block of neurons stay in registers. Each input is loaded once for the block, and its
weights stream from flash, or are stepped over if the input is zero.
"""

from collections.abc import Iterator

import numpy as np

from hwnn.c.avr.assembly import (
    BRANCH_REACH,
    Code,
    Pool,
    Registers,
    X,
    Y,
    Z,
    bytes_for,
    counter_bytes,
)
from hwnn.c.avr.frame import point
from hwnn.c.avr.neurons import Finisher, Neurons
from hwnn.model import signed_bits

MOST_PADDING = 7
"""Neurons that fill up the last block."""
_FIELD_POSITIONS = {2: (0, 4, 6, 2), 4: (0, 4)}
"""Where the weights of one byte sit, in the order that swaps and shifts reach them soonest."""
_WORK = tuple(range(18, 24))
"""`mulsu` takes only r16 to r23."""


def blocked_kernels(neurons: Neurons) -> Iterator[Code]:
    """One for each block size that is worth a look."""
    needed = signed_bits(neurons.weights.min(), neurons.weights.max())
    count, finisher = len(neurons.span), Finisher(neurons)
    narrowest = next(bits for bits in (2, 4, 8, 16) if needed <= bits)
    for bits in sorted({narrowest, max(narrowest, 8)}):
        for size in range(1, min(count, 16) + 1):
            even = size == -(-count // -(-count // size))
            if (even or (bits < 8 and size * bits % 8 == 0)) and -count % size <= MOST_PADDING:
                kernel = _Blocked(neurons, finisher, bits, size)
                if kernel.has_registers and (code := kernel.emit()):
                    yield code


class _Blocked:
    def __init__(self, neurons: Neurons, finisher: Finisher, bits: int, size: int) -> None:
        self.neurons, self.finisher, self.bits, self.size = neurons, finisher, bits, size
        stage, width = neurons.stage, finisher.width
        self.tops = stage.bounds.input_tops
        self.blocks = -(-len(neurons.span) // size)
        self.row_bytes = -(-size * bits // 8)
        self.inputs_are_bits = self.tops.max() <= 1
        # A signed product needs its sign carried up. It is quicker to store every weight plus a
        # constant, and to take that constant times the inputs' sum off at the end.
        signed = bits >= 8 and width <= bits // 8 + 1 and not self.inputs_are_bits
        self.offset = 0 if signed else 2 ** (bits - 1)

        work = iter(_WORK)
        self.x = [next(work) for _ in range(stage.input_bytes)]
        self.weight = next(work)
        self.field = next(work) if bits < 8 else self.weight
        self.inputs_left = [next(work) for _ in range(counter_bytes(len(self.tops)))]
        self.total = _WORK[:width]
        self.result = _WORK[width : width + finisher.scratch_bytes]
        last_work = max(self.inputs_left[-1], *self.total, *self.result)
        self.blocks_left = [24, 25] if self.blocks > 256 else [3] if self.blocks > 1 else []
        pool = Pool([*range(_WORK[0], last_work + 1), *X, *Y, *Z, *self.blocks_left])
        self.has_registers = (size + bool(self.offset)) * width <= len(pool)
        if self.has_registers:
            self.sums = [pool.take(width) for _ in range(size)]
            self.input_sum = pool.take(width if self.offset else 0)

    def emit(self) -> Code | None:
        neurons = self.neurons
        packing = {2: "ternary", 4: "4-bit", 8: "8-bit", 16: "16-bit"}[self.bits]
        code = neurons.begin(f"{packing} table")
        code.table(neurons.table_label, f"Layer {neurons.stage.number}", self._table())
        code.spill = (self.blocks * self.size - len(neurons.span)) * neurons.output_bytes
        point(code, X, neurons.source)
        point(code, Y, neurons.target, neurons.span.start * neurons.output_bytes)
        code.point_at_table(neurons.table_label, self.weight)
        code.load(self.blocks_left, self.blocks, _WORK)
        code.label(1)
        with code.times(self.blocks):
            if not self._accumulate(code):
                return None
            excess = _shifted_left(code, self.input_sum, self.bits - 1)
            for registers in self.sums:
                code.move(self.total, registers)
                if self.size > 1:
                    code.call(5)
                else:
                    self._finish(code, excess)
            if self.blocks > 1:
                code.add_constant(X, -len(self.tops) * len(self.x))
                code.count_down(self.blocks_left)
                code.repeat("brne", 1, 1)
        if self.size > 1:
            code("rjmp", "6f")
            with code.times(self.blocks * self.size):
                code.label(5)
                self._finish(code, excess)
                code("ret")
            code.label(6)
        code.place_subroutines()
        return code

    def _finish(self, code: Code, excess: Registers) -> None:
        if excess:
            code.subtract(self.total, excess)
        self.finisher.emit(code, self.total, self.result, self.blocks * self.size)

    def _accumulate(self, code: Code) -> bool:
        """One block's sums. False if its loop is too long for a branch."""
        code.load(_WORK[:2], 0)
        for registers in (*self.sums, self.input_sum):
            code.move(registers, _WORK[:2] * 2)
        code.load(self.inputs_left, len(self.tops))
        code("rjmp", "3f")
        start, live = code.position, int(np.count_nonzero(self.tops))
        idle = len(self.tops) - live
        with code.each(idle):
            code.label(2)
            code.add_constant(Z, self.row_bytes)
            code.carry_into_page()
            code.count_down(self.inputs_left)
            code.branch("breq", "4f")
        with code.each(len(self.tops)):
            code.label(3)
            code.read(self.x, "X")
            code.compare(self.x, ())
            code.branch("breq", "2b", idle * self.blocks)
        with code.each(live):
            before = code.cycles
            self._multiply(code)
            saved = (code.cycles - before) / max(live, 1) - 2 * self.blocks
            code.saves(self.neurons.stage.number, np.flatnonzero(self.tops), saved)
            code.count_down(self.inputs_left)
            code.branch("brne", "3b", (live - 1 if self.tops[-1] else live + 1) * self.blocks)
        code.label(4)
        return code.position - start <= BRANCH_REACH

    def _multiply(self, code: Code) -> None:
        if self.offset:
            code.add(self.input_sum[: bytes_for(self.tops.sum())], self.x)
        for index, total in enumerate(self.sums):
            for byte in range(max(self.bits // 8, 1)):
                weight = self._next_weight(code, index)
                if self.inputs_are_bits:
                    code.add(total[byte:], [weight])
                else:
                    signed = not self.offset and byte == self.bits // 8 - 1
                    code.multiply_add(total[byte:], weight, self.x, weight if signed else None)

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
