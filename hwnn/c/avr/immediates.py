"""The kernel whose weights are instructions.

The sums of a block of neurons stay in registers. Each input is loaded once, each multiple of it
that the block needs is made once, and a zero weight leaves no trace.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from hwnn.c.avr import multiples
from hwnn.c.avr.assembly import BRANCH_REACH, FIRST_UPPER, Code, Pool, Registers, Y
from hwnn.c.avr.frame import ARGUMENTS, SCORES, Cursor, point
from hwnn.c.avr.multiples import CONSTANT, INPUT
from hwnn.c.avr.neurons import Neurons, clamp, compare_with, fits_signed
from hwnn.c.plan import blocks
from hwnn.model import Ints

_WORK = (CONSTANT, INPUT)
_ANSWER = ARGUMENTS[0]
_WORTH_SKIPPING = 14
"""The cycles of work on one input from which it pays to test the input for zero."""

_Term = tuple[Registers, bool]
"""The registers that a product goes into, and whether it is subtracted."""


def immediate_blocks(neurons: Neurons) -> list[Neurons]:
    """As many neurons at a time as the registers hold."""
    start = neurons.span.start
    runs = blocks(neurons.sum_bytes.tolist(), len(Pool([*_WORK, *Y])))
    return [replace(neurons, span=range(start + run.start, start + run.stop)) for run in runs]


def immediate_kernel(block: Neurons) -> Code:
    code, pool, stage = block.begin("immediates"), Pool([*_WORK, *Y]), block.stage
    tops, cursor, saved = stage.bounds.input_tops, Cursor(code, block.source), {}
    order = _input_order(block, cursor)
    ordered = block.weights[:, order]
    sums = [
        _Sum.of(pool.take(width), weights, bias, tops[order])
        for width, weights, bias in zip(
            block.sum_bytes.tolist(), ordered, block.bias.tolist(), strict=True
        )
    ]
    for total in sums:
        code.load(total.registers, total.start, _WORK)
    for turn, (index, column) in enumerate(zip(order.tolist(), ordered.T.tolist(), strict=True)):
        for byte in range(stage.input_bytes):
            top = min(int(tops[index]) >> 8 * byte, 255)
            if top and (terms := _terms(sums, column, turn, byte)):
                code("ldd", INPUT, cursor(index * stage.input_bytes + byte))
                saved[index] = _add_multiples(code, terms, top)
    code.saves(stage.number, saved, np.array(list(saved.values())))
    if block.picks_class and len(sums) == stage.layer.neurons:
        _answer(code, sums)
    else:
        _finish(code, block, sums)
    return code


def _input_order(block: Neurons, cursor: Cursor) -> Ints:
    """The inputs that matter. Those with small products go first, while sums need no top byte."""
    stage, used = block.stage, np.flatnonzero(block.weights.any(axis=0))
    weights = np.abs(block.weights[:, used])
    sizes = weights.sum(axis=0) / np.count_nonzero(weights, axis=0) * stage.bounds.input_tops[used]
    near = cursor.reaches((used + 1) * stage.input_bytes - 1)
    return used[np.argsort(np.where(near, sizes, np.inf), kind="stable")]


@dataclass(frozen=True)
class _Sum:
    """Starting `held_back` short keeps the first inputs from ever carrying into the top byte."""

    registers: Registers
    start: int
    narrow_inputs: int = 0
    held_back: int = 0
    """In units of the second byte from the top."""

    @classmethod
    def of(cls, registers: Registers, weights: Ints, bias: int, tops: Ints) -> "_Sum":
        if len(registers) == 1:
            return cls(registers, bias)
        unit = 256 ** (len(registers) - 2)
        below = bias % unit
        # The least start, in units, that keeps each partial sum from falling below zero.
        floor = -((np.cumsum(weights.clip(max=0) * tops) + below) // unit)
        ceiling = floor * unit + below + np.cumsum(weights.clip(min=0) * tops)
        count = int(np.count_nonzero(ceiling < 256 * unit))
        if np.count_nonzero(weights[:count]) <= 4:
            return cls(registers, bias)
        held_back = (bias // unit - int(floor[count - 1])) % 256
        return cls(registers, bias - held_back * unit, count, held_back)

    def settle(self, code: Code) -> None:
        """Add what was held back."""
        if self.held_back and min(self.registers[-2:]) >= FIRST_UPPER:
            code("subi", self.registers[-2], str(256 - self.held_back))
            code("sbci", self.registers[-1], "255")
        elif self.held_back:
            code("ldi", CONSTANT, str(self.held_back))
            code.add(self.registers[-2:], [CONSTANT])


def _terms(sums: list[_Sum], column: list[int], turn: int, byte: int) -> dict[int, list[_Term]]:
    """What one byte of an input goes into, by multiple. A wide weight is two multiples."""
    terms = defaultdict(list)
    for total, weight in zip(sums, column, strict=True):
        if weight:
            registers = total.registers[byte : -1 if turn < total.narrow_inputs else None]
            for multiple in (abs(weight) & 255, abs(weight) >> 8):
                if multiple and registers:
                    terms[multiple].append((registers, weight < 0))
                registers = registers[1:]
    return terms


def _add_multiples(code: Code, terms: dict[int, list[_Term]], top: int) -> int:
    """Returns the cycles that a zero input saves."""
    body, needed = Code(code.multiplier), tuple(sorted(terms))
    is_one = top == 1 and len(needed) > 2
    steps = multiples.of_one(needed) if is_one else multiples.of_input(needed, top, code.multiplier)
    for instructions, multiple, product in steps:
        for instruction in instructions:
            body(*instruction)
        for registers, negative in terms[multiple]:
            (body.subtract if negative else body.add)(registers, product)
    if body.cycles < _WORTH_SKIPPING and not is_one:
        code.extend(body)
        return 0
    code("tst", INPUT)
    if body.words <= BRANCH_REACH:
        code.branch("breq", "1f")
    else:
        code.branch("brne", "0f", 1)
        with code.times(0):
            code("rjmp", "1f")
        code.label(0)
    code.extend(body)
    code.label(1)
    return body.cycles - 1


def _finish(code: Code, block: Neurons, sums: list[_Sum]) -> None:
    cursor, top, saved = Cursor(code, block.target), block.stage.layer.top, []
    ranges = zip(block.low.tolist(), block.high.tolist(), block.shift.tolist(), strict=True)
    for neuron, total, (low, high, shift) in zip(block.span, sums, ranges, strict=True):
        result = registers = total.registers
        total.settle(code)
        if top is not None:
            result, if_negative = _WORK[: block.output_bytes], None
            if low < 0 and fits_signed(low, high, len(registers)):
                if not total.held_back:
                    code("tst", registers[-1])
                if_negative = "brmi"
            elif low < 0:
                compare_with(code, registers[-1], (high >> 8 * (len(registers) - 1)) + 1, CONSTANT)
                if_negative = "brsh"
            cycles = clamp(
                code, registers, result, if_negative=if_negative, shift=shift, top=top, high=high
            )
            saved.append(max(cycles - 1, 0))
        for byte, register in enumerate(result):
            code("std", cursor(neuron * block.output_bytes + byte), register)
    if saved:
        code.saves(block.stage.number + 1, block.span, np.array(saved))


def _answer(code: Code, sums: list[_Sum]) -> None:
    """The scores and their argmax, straight from the registers."""
    code.answers = True
    for total in sums:
        total.settle(code)
    code.comment("The scores, if they are wanted")
    point(code, Y, SCORES)
    code.test(Y)
    code.branch("brne", "0f")
    code("rjmp", "2f")
    code.label(0)
    with code.times(0):
        for total in sums:
            code.write("Y", total.registers)
            if len(total.registers) < 4:
                code("mov", 0, total.registers[-1])
                code("lsl", 0)
                code("sbc", 0, 0)
                code.write("Y", [0] * (4 - len(total.registers)))
    code.label(2)
    code.comment("The first of the highest scores")
    best = sums[0].registers
    code.load(_ANSWER, 0)
    for index, total in enumerate(sums[1:], 1):
        code.compare(best, total.registers)
        code.branch("brge", "2f")
        code.move(best, total.registers)
        code.load(_ANSWER[:1], index)
        code.label(2)
