"""Verilog expressions of known width.

An operator's operands are always as wide as its result, so Verilog's rules for sizing and for
signs never come into play.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Number:
    value: int
    width: int

    def __str__(self) -> str:
        if self.width == 1:
            return f"1'b{self.value}"
        digits = f"d{self.value}" if self.value < 10_000 else f"h{self.value:x}"
        return f"{self.width}'{digits}"


@dataclass(frozen=True)
class Bits:
    """Part of the wire `name`, which has `size` bits."""

    name: str
    size: int
    signed: bool
    low: int
    width: int

    def __str__(self) -> str:
        if self.width == self.size:
            return self.name
        high = self.low + self.width - 1
        return f"{self.name}[{high}:{self.low}]" if self.width > 1 else f"{self.name}[{high}]"


@dataclass(frozen=True)
class Formula:
    text: str
    operator: str = ""
    """The outermost one; none if the text is closed."""

    def __str__(self) -> str:
        return self.text


Code = Number | Bits | Formula


def joined(parts: Iterable[Code]) -> Code:
    """The concatenation of `parts`, the least significant first."""
    merged: list[Code] = []
    for part in parts:
        last = merged[-1] if merged else None
        if isinstance(part, Number) and isinstance(last, Number):
            merged[-1] = Number(last.value | part.value << last.width, last.width + part.width)
        elif (
            isinstance(part, Bits)
            and isinstance(last, Bits)
            and (part.name, part.low) == (last.name, last.low + last.width)
        ):
            merged[-1] = Bits(last.name, last.size, last.signed, last.low, last.width + part.width)
        else:
            merged.append(part)
    if len(merged) == 1:
        return merged[0]
    runs = [(part, len(list(run))) for part, run in groupby(reversed(merged))]
    texts = [f"{{{count}{{{part}}}}}" if count > 1 else str(part) for part, count in runs]
    return Formula(texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}")


def inverted(code: Code, width: int) -> Code:
    if isinstance(code, Number):
        return Number(code.value ^ (2**width - 1), width)
    return unary("!" if width == 1 else "~", code)


def unary(operator: str, code: Code) -> Code:
    return Formula(operator + _operand(code), "!" if operator in "!~" else "unary")


def binary(operator: str, a: Code, b: Code) -> Code:
    if operator == "==" and isinstance(b, Number) and b.width == 1:
        return a if b.value else inverted(a, 1)
    for kept, other, commutes in ((a, b, True), (b, a, operator in "+&|^")):
        if commutes and isinstance(other, Number):
            zero, full = other.value == 0, other.value == 2**other.width - 1
            if (zero and operator in ("+", "-", "|", "^", "<<", ">>")) or (
                full and operator == "&"
            ):
                return kept
            if (zero and operator == "&") or (full and operator == "|"):
                return other
    chains = [operator] * (operator in ("+", "&", "|", "^"))
    return Formula(f"{_operand(a, '!', *chains)} {operator} {_operand(b, '!')}", operator)


def choice(condition: Code, a: Code, b: Code) -> Code:
    if isinstance(condition, Number):
        return a if condition.value else b
    if a == b:
        return a
    if b == Number(0, 1):
        return binary("&", condition, a)
    if a == Number(1, 1):
        return binary("|", condition, b)
    return Formula(f"{_operand(condition, '!')} ? {_operand(a, '!', '+')} : {b}", "?")


def cast(code: Code, *, signed: bool) -> Code:
    """`code` for the few operators to which its sign matters."""
    if isinstance(code, Bits):
        known: bool | None = code.signed and code.width == code.size
    else:
        known = False if isinstance(code, Number) or not code.operator else None
    if known == signed:
        return code
    return Formula(f"${'signed' if signed else 'unsigned'}({code})")


def _operand(code: Code, *bare: str) -> str:
    closed = not isinstance(code, Formula) or code.operator in ("", *bare)
    return str(code) if closed else f"({code})"
