"""Amaranth's values as Verilog expressions."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from amaranth.hdl import Const, Shape, Signal, Value
from amaranth.hdl._ast import Concat, Operator, Part, Slice, SwitchValue

from hwnn.hdl.emission import syntax
from hwnn.hdl.emission.design import matches, resized, width_of
from hwnn.hdl.emission.syntax import Bits, Code, Formula, Number, binary, cast, joined, unary

_BITWISE = ("~", "&", "|", "^")
_REDUCTIONS = {"b": "|", "r|": "|", "r&": "&", "r^": "^"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_NOUNS = {"+": "sum", "-": "difference", "*": "product", ">>": "shifted", "<<": "shifted"}


def operands(value: Any) -> Sequence[Value]:
    if isinstance(value, Slice):
        return (value.value,)
    if isinstance(value, Operator):
        return value.operands
    if isinstance(value, Concat):
        return value.parts
    if isinstance(value, SwitchValue):
        return (value.test, *(result for _, result in value.cases))
    return (value.value, value.offset) if isinstance(value, Part) else ()


def is_logic(value: Value) -> bool:
    """Whether it takes gates, apart from those of its operands."""
    if isinstance(value, Operator):
        return value.operator not in ("u", "s")
    return isinstance(value, SwitchValue | Part)


def is_wiring(value: Value) -> bool:
    return not is_logic(value) and all(map(is_wiring, operands(value)))


class Expressions:
    """`source` gives a signal's wire, or a value to put in its place.

    `define` makes a wire for a result that is shared, or of which Verilog cannot select bits.
    """

    def __init__(
        self, source: Callable[[Value], Bits | Value], define: Callable[[str, Shape, Code], Bits]
    ) -> None:
        self._source, self._define = source, define
        self._uses: Counter[int] = Counter()
        self._wires: dict[int, tuple[Value, Bits]] = {}

    def survey(self, value: Value) -> Iterator[Value]:
        """Count a use of `value`, and give the signals in it that may not have been met yet."""
        waiting = [value]
        while waiting:
            value = waiting.pop()
            if is_logic(value):
                self._uses[id(value)] += 1
                if self._uses[id(value)] > 1:
                    continue
            if isinstance(value, Signal):
                yield value
            waiting += operands(value)

    def code(self, value: Value, low: int = 0, high: int | None = None) -> Code:
        """Bits `low` to `high` of `value`, which is extended as far as need be."""
        high = max(width_of(value), 1) if high is None else high
        return joined(self._extended(value, low, high))

    def flag(self, value: Value) -> Code:
        return self.code(value) if len(value) <= 1 else unary("|", self.code(value))

    def _extended(self, value: Value, low: int, high: int) -> list[Code]:
        shape = Shape(width_of(value)) if isinstance(value, Slice | Concat) else value.shape()
        if high <= shape.width or isinstance(value, Const):
            return self._parts(value, low, high)
        spare = high - max(low, shape.width)
        fill: list[Code] = [Number(0, spare)]
        if shape.signed:
            inner = value
            while isinstance(inner, Operator) and not is_logic(inner):
                (inner,) = inner.operands
            if is_logic(inner):
                self._wire(inner)
            fill = self._parts(value, shape.width - 1, shape.width) * spare
        return self._parts(value, low, shape.width) + fill

    def _parts(self, value: Any, low: int, high: int) -> list[Code]:
        if low >= high:
            return []
        if isinstance(value, Const):
            return [Number(value.value >> low & (2 ** (high - low) - 1), high - low)]
        if isinstance(value, Slice):
            return self._parts(value.value, value.start + low, value.start + high)
        if isinstance(value, Concat):
            parts = []
            for part in value.parts:
                width = width_of(part)
                parts += self._parts(part, max(low, 0), min(high, width))
                low, high = low - width, high - width
                if high <= 0:
                    break
            return parts
        if is_logic(value):
            if not self._needs_wire(value, low, high):
                return [self._logic(value, low, high)]
            found: Bits | Value = self._wire(value)
        else:
            found = value.operands[0] if isinstance(value, Operator) else self._source(value)
        if isinstance(found, Bits):
            return [Bits(found.name, found.size, found.signed, low, high - low)]
        return self._parts(found, low, high)

    def _needs_wire(self, value: Any, low: int, high: int) -> bool:
        if id(value) in self._wires:
            return True
        operator = getattr(value, "operator", None)
        if self._uses[id(value)] > 1:
            slight = operator == "~" or len(value) == 1
            if not (slight and all(map(is_wiring, operands(value)))):
                return True
        if operator == ">>":
            return value.shape().signed or high - low < len(value)
        return operator == "*" or (low > 0 and operator in _NOUNS)

    def _wire(self, value: Any) -> Bits:
        if id(value) not in self._wires:
            noun = _NOUNS.get(getattr(value, "operator", ""), "when" if len(value) == 1 else "part")
            code = self._logic(value, 0, len(value)) if is_logic(value) else self.code(value)
            self._wires[id(value)] = value, self._define(noun, value.shape(), code)
        return self._wires[id(value)][1]

    def _logic(self, value: Any, low: int, high: int) -> Code:
        if isinstance(value, SwitchValue):
            return self._choice(value, low, high)
        if isinstance(value, Part):
            return self._selection(value, low, high)
        operator, (a, *rest) = value.operator, value.operands
        if operator in _REDUCTIONS:
            if len(a) > 1:
                return unary(_REDUCTIONS[operator], self.code(a))
            return self.code(a) if len(a) else Number(int(operator == "r&"), 1)
        if not rest:
            code = self.code(a, low, high)
            return syntax.inverted(code, high - low) if operator == "~" else unary(operator, code)
        (b,) = rest
        if operator in (*_BITWISE, "+", "-"):
            return binary(operator, self.code(a, low, high), self.code(b, low, high))
        if operator in ("<<", ">>"):
            shifted, amount = self.code(a, 0, high), cast(self.code(b), signed=False)
            if operator == ">>" and a.shape().signed:
                return binary(">>>", cast(shifted, signed=True), amount)
            return binary(operator, shifted, amount)
        signed = a.shape().signed or b.shape().signed
        widths = [max(len(x) + (signed and not x.shape().signed), 1) for x in (a, b)]
        if operator in ("//", "%"):
            # Verilog rounds negative quotients the other way, and gives x for a division by zero.
            if signed or not (isinstance(b, Const) and b.value):
                raise NotImplementedError(f"no Verilog for {operator} but by a positive constant")
            a, b = (cast(self.code(x, 0, max(widths)), signed=False) for x in (a, b))
            whole = self._define("part", Shape(max(widths)), binary(operator[0], a, b))
            return Bits(whole.name, whole.size, False, low, high - low)
        if operator in _COMPARISONS:
            widths = [max(widths)] * 2
        # Factors keep their own widths, by which synthesis fits them to a DSP block.
        codes = [self.code(x, 0, width) for x, width in zip((a, b), widths, strict=True)]
        if operator not in ("==", "!="):
            codes = [cast(code, signed=signed) for code in codes]
        return binary(operator, *codes)

    def _choice(self, value: SwitchValue, low: int, high: int) -> Code:
        patterns = [pattern for pattern, _ in value.cases]
        results = [self.code(result, low, high) for _, result in value.cases]
        if patterns == [("0" * len(value.test),), None]:
            return syntax.choice(self.flag(value.test), results[1], results[0])
        code: Code = Number(0, high - low)
        for pattern, result in zip(patterns[::-1], results[::-1], strict=True):
            condition = Const(1) if pattern is None else matches(value.test, pattern)
            code = syntax.choice(self.code(condition), result, code)
        return code

    def _selection(self, value: Part, low: int, high: int) -> Code:
        whole, offset = value.value, value.offset
        if value.width == value.stride == 1 and len(whole) == 2 ** len(offset) > 1:
            code = self.code(whole)
            if not (isinstance(code, Bits) and code.width == code.size):
                code = self._define("table", Shape(len(whole)), code)
            return Formula(f"{code}[{cast(self.code(offset), signed=False)}]")
        shifted = whole >> (offset if value.stride == 1 else offset * value.stride)
        return self.code(resized(shifted, value.width), low, high)
