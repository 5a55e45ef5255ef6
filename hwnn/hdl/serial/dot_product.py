"""The lanes' multipliers and the adder tree behind them."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value

from hwnn.hdl.serial.arithmetic import LEVELS_PER_STAGE, Arithmetic, Term
from hwnn.hdl.serial.parts import register, wire


def dot_product(
    m: Module, arithmetic: Arithmetic, weights: Sequence[Value], inputs: Sequence[Value]
) -> Value:
    """The sum of the products plus `arithmetic.excess`, `arithmetic.stages` cycles later."""
    values: dict[Term, Value] = {
        term: _product(m, arithmetic, term, weights[term.lane], inputs[term.lane])
        for term in arithmetic.products
    }
    for level, terms in enumerate(arithmetic.levels, 1):
        make = wire if level % LEVELS_PER_STAGE else register
        values = {
            term: make(m, _sum(term, values), f"sum_{level}_{index}", _shape(term))
            for index, term in enumerate(terms)
        }
    (total,) = values.values()
    return total


def add(a: Value, b: Value, bits: int) -> Value:
    """`a + b` in one carry chain. Yosys would merge plain sums into a far larger adder tree."""
    return (_below(Const(1, 1), a) + _below(Const(0, 1), b))[1 : bits + 1]


def _below(bit: Value, value: Value) -> Value:
    joined = Cat(bit, value)
    return joined.as_signed() if value.shape().signed else joined


def _shape(term: Term) -> Shape:
    return Shape(term.bits, term.low < 0)


def _sum(term: Term, values: dict[Term, Value]) -> Value:
    if len(term.parts) == 1:
        return values[term.parts[0]]
    lower, upper = (values[part] for part in term.parts)
    apart = term.parts[1].shift - term.shift
    if apart >= len(lower):
        total = lower + upper.shift_left(apart)
    else:
        above = add(lower.shift_right(apart), upper, term.bits - apart)
        total = Cat(lower[:apart], above)
    return total


def _product(m: Module, arithmetic: Arithmetic, term: Term, weight: Value, x: Value) -> Value:
    name, shift = f"product_{term.lane}_{term.shift}", term.shift
    if term.lane < arithmetic.dsps:
        return register(m, weight.as_signed() * x, name, _shape(term))
    if not arithmetic.fixed:
        row = Mux(weight[shift], x, 0)
        return register(m, -row if term.low < 0 else row, name, _shape(term))
    digit, once, twice = weight[shift : shift + 2], Cat(x, Const(0, 1)), Cat(Const(0, 1), x)
    if shift < arithmetic.top_digit:
        chosen = Mux(digit[1], Mux(digit[0], twice, once), Mux(digit[0], 0, ~once))
        return register(m, chosen, name, _shape(term))
    # The digit has one value more than its bits can tell apart, but the lower bits settle it.
    wrapped = ~digit[:-1].any() & (weight[:shift] < arithmetic.digit_offset)
    negative = wire(m, digit[-1] & ~wrapped, f"negative_{term.lane}")
    product = Signal(term.bits, name=name, reset_less=True)
    m.d.sync += product.eq(Mux(digit[0], once, twice) ^ negative.replicate(len(once)))
    with m.If(digit == 0):  # the flip-flops' own reset does this, as the LUTs have no input left
        m.d.sync += product.eq(0)
    return product
