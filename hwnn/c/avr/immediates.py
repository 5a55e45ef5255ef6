"""The kernel whose weights are instructions.

The sums of a block of neurons stay in registers. Each input is loaded once, each multiple of it
that the block needs is made once, and a zero weight leaves no trace.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from hwnn.c.avr.assembly import BRANCH_REACH, FIRST_UPPER, PRODUCT, Code, Pool, Registers, Y
from hwnn.c.avr.frame import Cursor
from hwnn.c.avr.neurons import Neurons, clamp, compare_with, fits_signed
from hwnn.c.plan import blocks
from hwnn.model import Ints

_WORK = _CONSTANT, _INPUT = (24, 25)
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
    tops = stage.bounds.input_tops
    sums = [
        _Sum.of(pool.take(width), weights, bias, tops)
        for width, weights, bias in zip(
            block.sum_bytes.tolist(), block.weights, block.bias.tolist(), strict=True
        )
    ]
    for total in sums:
        code.load(total.registers, total.start, _WORK)
    cursor, saved = Cursor(code, block.source), {}
    used = np.flatnonzero(block.weights.any(axis=0)).tolist()
    for index, column in zip(used, block.weights.T[used].tolist(), strict=True):
        for byte in range(stage.input_bytes):
            top = min(int(tops[index]) >> 8 * byte, 255)
            if top and (terms := _terms(sums, column, index, byte)):
                code("ldd", _INPUT, cursor(index * stage.input_bytes + byte))
                saved[index] = _add_multiples(code, terms, top)
    code.saves(stage.number, saved, np.array(list(saved.values())))
    _finish(code, block, sums)
    return code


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


def _terms(sums: list[_Sum], column: list[int], index: int, byte: int) -> dict[int, list[_Term]]:
    """What one byte of an input goes into, by multiple. A wide weight is two multiples."""
    terms = defaultdict(list)
    for total, weight in zip(sums, column, strict=True):
        if weight:
            registers = total.registers[byte : -1 if index < total.narrow_inputs else None]
            for multiple in (abs(weight) & 255, abs(weight) >> 8):
                if multiple and registers:
                    terms[multiple].append((registers, weight < 0))
                registers = registers[1:]
    return terms


def _add_multiples(code: Code, terms: dict[int, list[_Term]], top: int) -> int:
    """Returns the cycles that a zero input saves."""
    body, multiples = Code(code.multiplier), tuple(sorted(terms))
    is_one = top == 1 and len(multiples) > 2
    recipe = _constants(multiples) if is_one else _recipe(multiples, top, code.multiplier)
    for multiple, (steps, product) in zip(multiples, recipe, strict=True):
        for step in steps:
            body(*step)
        for registers, negative in terms[multiple]:
            (body.subtract if negative else body.add)(registers, product)
    if body.cycles < _WORTH_SKIPPING and not is_one:
        code.extend(body)
        return 0
    code("tst", _INPUT)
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


_Steps = list[tuple[Any, ...]]


def _constants(multiples: tuple[int, ...]) -> list[tuple[_Steps, Registers]]:
    """The multiples of an input that is known to be 1."""
    return [([("ldi", _CONSTANT, str(multiple))], (_CONSTANT,)) for multiple in multiples]


@lru_cache(maxsize=2**14)
def _recipe(
    multiples: tuple[int, ...], top: int, multiplier: bool
) -> list[tuple[_Steps, Registers]]:
    """How to make each of some rising multiples of the input, and where each then is."""
    recipe: list[tuple[_Steps, Registers]] = []
    scale, last, high_is_valid = 1, 0, False  # the input's register and PRODUCT, as multiples
    for position, multiple in enumerate(multiples):
        product = PRODUCT[: 1 + (multiple * top > 255)]
        ratio = multiple // scale
        doubles = ratio in (2, 4, 8) and not any(m % multiple for m in multiples[position:])
        if ratio == 1 or (doubles and len(product) == 1):
            recipe.append(([("lsl", _INPUT)] * (ratio.bit_length() - 1), (_INPUT,)))
            scale = multiple
            continue
        choices = [_walk([("mov", 0, _INPUT)], 1, ratio, product, high_is_valid=False)]
        if last and last % scale == 0:
            choices.append(_walk([], last // scale, ratio, product, high_is_valid))
        steps = min(choices, key=len)
        if multiplier and len(steps) >= 3:
            steps = [("ldi", _CONSTANT, str(ratio)), ("mul", _CONSTANT, _INPUT)]
        high_is_valid = high_is_valid or len(product) == 2 or steps[-1][0] == "mul"
        recipe.append((steps, product))
        last = multiple
    return recipe


def _walk(first: _Steps, start: int, end: int, product: Registers, high_is_valid: bool) -> _Steps:
    code = Code(multiplier=False)
    if len(product) == 2 and not high_is_valid:
        code("clr", 1)
    for move in _routes(start)[end]:
        if move == "*":
            code.shift_left(product)
        else:
            (code.add if move == "+" else code.subtract)(product, [_INPUT])
    return first + code.lines


@cache
def _routes(start: int) -> dict[int, str]:
    """The fewest doublings and steps of one that lead from `start` to each multiple."""
    routes, queue = {start: ""}, deque([start])
    while queue:
        value = queue.popleft()
        for move, reached in (("*", 2 * value), ("+", value + 1), ("-", value - 1)):
            if 0 < reached <= 256 and reached not in routes:
                routes[reached] = routes[value] + move
                queue.append(reached)
    return routes


def _finish(code: Code, block: Neurons, sums: list[_Sum]) -> None:
    cursor, top, saved = Cursor(code, block.target), block.stage.layer.top, []
    ranges = zip(block.low.tolist(), block.high.tolist(), block.shift.tolist(), strict=True)
    for neuron, total, (low, high, shift) in zip(block.span, sums, ranges, strict=True):
        result = registers = total.registers
        if total.held_back and min(registers[-2:]) >= FIRST_UPPER:
            code("subi", registers[-2], str(256 - total.held_back))
            code("sbci", registers[-1], "255")
        elif total.held_back:
            code("ldi", _CONSTANT, str(total.held_back))
            code.add(registers[-2:], [_CONSTANT])
        if top is not None:
            result, if_negative = _WORK[: block.output_bytes], None
            if low < 0 and fits_signed(low, high, len(registers)):
                if not total.held_back:
                    code("tst", registers[-1])
                if_negative = "brmi"
            elif low < 0:
                compare_with(code, registers[-1], (high >> 8 * (len(registers) - 1)) + 1, _CONSTANT)
                if_negative = "brsh"
            cycles = clamp(
                code, registers, result, if_negative=if_negative, shift=shift, top=top, high=high
            )
            saved.append(max(cycles - 1, 0))
        for byte, register in enumerate(result):
            code("std", cursor(neuron * block.output_bytes + byte), register)
    if saved:
        code.saves(block.stage.number + 1, block.span, np.array(saved))
