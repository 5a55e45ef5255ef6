"""How the immediates kernel makes the multiples of one input that a block of neurons needs."""

from collections import deque
from functools import cache, lru_cache
from typing import Any, NamedTuple

from hwnn.c.avr.assembly import PRODUCT, Code, Registers

CONSTANT, INPUT = 24, 25

_Instructions = list[tuple[Any, ...]]


class Step(NamedTuple):
    instructions: _Instructions
    multiple: int
    registers: Registers
    """Where the multiple then is."""


def of_one(multiples: tuple[int, ...]) -> list[Step]:
    """For an input that is known to be 1."""
    return [Step([("ldi", CONSTANT, str(m))], m, (CONSTANT,)) for m in multiples]


def of_input(multiples: tuple[int, ...], top: int, multiplier: bool) -> list[Step]:
    """For an input in `INPUT` that is at most `top`. `multiples` rise."""
    return _steps(multiples, min(255 // top, multiples[-1]), multiplier)


@lru_cache(maxsize=2**14)
def _steps(multiples: tuple[int, ...], one_byte: int, multiplier: bool) -> list[Step]:
    """Each comes from the last, from the input or by multiplying, whichever is quickest.

    Multiples up to `one_byte` fit in one register.
    """
    steps = []
    scale, last, high_is_valid = 1, 0, False  # the input's register and PRODUCT, as multiples
    for position, multiple in enumerate(multiples):
        product = PRODUCT[: 1 + (multiple > one_byte)]
        ratio = multiple // scale
        doubles = ratio in (2, 4, 8) and not any(m % multiple for m in multiples[position:])
        if ratio == 1 or (doubles and len(product) == 1):
            steps.append(Step([("lsl", INPUT)] * (ratio.bit_length() - 1), multiple, (INPUT,)))
            scale = multiple
            continue
        lines = [("mov", 0, INPUT), *_walk(1, ratio, product, False)]
        if last and last % scale == 0:
            lines = min(lines, _walk(last // scale, ratio, product, high_is_valid), key=len)
        if multiplier and len(lines) >= 3:
            lines = [("ldi", CONSTANT, str(ratio)), ("mul", CONSTANT, INPUT)]
        high_is_valid = high_is_valid or len(product) == 2 or lines[-1][0] == "mul"
        steps.append(Step(lines, multiple, product))
        last = multiple
    return steps


@cache
def _walk(start: int, end: int, product: Registers, high_is_valid: bool) -> _Instructions:
    code = Code(multiplier=False)
    if len(product) == 2 and not high_is_valid:
        code("clr", 1)
    for move in _routes(start)[end]:
        if move == "*":
            code.shift_left(product)
        else:
            (code.add if move == "+" else code.subtract)(product, [INPUT])
    return code.lines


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
