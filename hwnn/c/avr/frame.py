"""Where a routine keeps its arrays, and how it starts and ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hwnn.c.avr.assembly import RAMPZ, SPH, SPL, SREG, ZERO, Code, Registers, X, Y, Z

ARGUMENTS = ((24, 25), (22, 23), (20, 21))
"""Where avr-gcc passes the first three pointers. An `int` returns in the first."""
_CALLEE_SAVED = (*range(2, 18), *Y)


@dataclass(frozen=True)
class Place:
    """An array at `offset` from the stack pointer, or one whose address is stored there."""

    offset: int
    indirect: bool = False


CODES, SCORES, EXTRA = (Place(offset, indirect=True) for offset in (1, 3, 5))
"""The arguments of the network's routine, at the bottom of its frame."""


def point(code: Code, pointer: Registers, place: Place, start: int = 0) -> None:
    """Aim `pointer` at byte `start` of an array. Aiming X at an indirect one overwrites Z."""
    base = Z if place.indirect and pointer == X else pointer
    code("in", base[0], SPL)
    code("in", base[1], SPH)
    if place.indirect:
        name = "Y" if base == Y else "Z"
        low = pointer[0] if pointer == X else 0
        code("ldd", low, f"{name}+{place.offset}")
        code("ldd", pointer[1], f"{name}+{place.offset + 1}")
        if low == 0:
            code("mov", pointer[0], 0)
    code.add_constant(pointer, start + (0 if place.indirect else place.offset))


class Cursor:
    """Walks Y up an array, moving it only when a byte is out of a displacement's reach."""

    def __init__(self, code: Code, place: Place) -> None:
        self._code = code
        self._at = 0 if place.indirect else -place.offset
        point(code, Y, place, self._at)

    def reaches(self, byte: Any) -> Any:
        return byte - self._at <= 63

    def __call__(self, byte: int) -> str:
        if not self.reaches(byte):
            step = 63 if byte - self._at < 80 else byte - self._at
            self._code.add_constant(Y, step)
            self._at += step
        return f"Y+{byte - self._at}"


@dataclass(frozen=True, eq=False)
class Routine:
    code: Code
    stack: int
    """Bytes, without its own return address."""


def routine(body: Code, kept: Sequence[Registers] = (), arrays: int = 0) -> Routine:
    """A function that C can call. Its frame holds the arguments `kept`, and then `arrays` bytes."""
    code = Code(body.multiplier)
    used = body.registers | {ZERO} | (set(Y) if Y[0] in body.registers else set())
    saved = [register for register in _CALLEE_SAVED if register in used]
    for register in saved:
        code("push", register)
    code("clr", ZERO)
    _move_stack(code, -arrays)
    for pair in reversed(kept):
        code("push", pair[1])
        code("push", pair[0])
    code.extend(body)
    code.comment("Return")
    _move_stack(code, arrays + 2 * len(kept))
    for register in reversed(saved):
        code("pop", register)
    code("clr", 1)  # C takes r1 to be zero
    if body.data:
        code.far("out", RAMPZ, 1)
    code("ret")
    return Routine(code, len(saved) + arrays + 2 * len(kept) + body.stack)


def _move_stack(code: Code, change: int) -> None:
    if not change:
        return
    point(code, Z, Place(change))
    # The low byte goes first, as on XMEGA cores; no interrupt may see it without the high one.
    code("in", 0, SREG)
    code("cli")
    code("out", SPL, Z[0])
    code("out", SPH, Z[1])
    code("out", SREG, 0)
