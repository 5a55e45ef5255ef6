"""The lanes' multipliers and the adder tree behind them."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value

from hwnn.hdl.serial.arithmetic import LEVELS_PER_STAGE, Arithmetic, Term
from hwnn.hdl.serial.parts import register, section, wire
from hwnn.hdl.serial.plan import Plan


def dot_product(m: Module, plan: Plan, weights: Sequence[Value], inputs: Sequence[Value]) -> Value:
    """The sum of the products plus `arithmetic.excess`, `arithmetic.stages` cycles later."""
    arithmetic, (products, *levels) = plan.path.arithmetic, plan.tree
    lanes, tree = section(m, "multipliers"), section(m, "adder_tree")
    shapes = [Shape(arithmetic.weight_bits, n < arithmetic.dsps) for n in range(arithmetic.lanes)]
    weights = [wire(lanes, weight, f"w_{n}", shapes[n]) for n, weight in enumerate(weights)]
    values: dict[Term, Value] = {
        term: _product(lanes, arithmetic, term, weights[term.lane], inputs[term.lane])
        for term in products
    }
    for level, terms in enumerate(levels, 1):
        make = wire if level % LEVELS_PER_STAGE else register
        values = {
            term: make(tree, _sum(term, values), f"level{level}_{index}", _shape(term))
            for index, term in enumerate(terms)
        }
    (total,) = values.values()
    return total


def add(a: Value, b: Value, bits: int) -> Value:
    """`a + b` in one carry chain. Yosys would merge plain sums into a far larger adder tree."""
    total = _below(Const(1, 1), a) + _below(Const(0, 1), b)
    return total[1 : bits + 1] if bits < len(total) else total.shift_right(1)


def _below(bit: Value, value: Value) -> Value:
    joined = Cat(bit, value)
    return joined.as_signed() if value.shape().signed else joined


def _shape(term: Term) -> Shape:
    return Shape(term.bits, term.signed)


def _sum(term: Term, values: dict[Term, Value]) -> Value:
    if len(term.parts) == 1:
        return values[term.parts[0]]
    lower, upper = (values[part] for part in term.parts)
    apart = term.parts[1].shift - term.shift
    if apart >= min(len(lower), term.bits):
        return lower + upper.shift_left(apart)
    return Cat(lower[:apart], add(lower.shift_right(apart), upper, term.bits - apart))


def _product(m: Module, arithmetic: Arithmetic, term: Term, weight: Value, x: Value) -> Value:
    shift, shape = term.shift, _shape(term)
    if term.lane < arithmetic.dsps:
        return register(m, weight * x, f"product_{term.lane}", shape)
    name = f"product_{term.lane}_times{2**shift}"
    if not arithmetic.fixed:
        row = Mux(weight[shift], x, 0)
        return register(m, -row if term.signed else row, name, shape)
    digit = weight[shift : shift + 2]
    if shift < arithmetic.top_digit:
        chosen = (
            _gated(~x, digit == 0) | _gated(x, digit == 2) | _gated(x.shift_left(1), digit == 3)
        )
        return register(m, chosen, name, shape)
    negative = digit[-1]
    size: Value = wire(m, x ^ negative.replicate(len(x)), f"signed_x_{term.lane}")
    is_zero = negative == _is_below(weight[:shift], arithmetic.digit_offset)
    if len(digit) == 2:
        size = _gated(size, digit[0]) | _gated(size.shift_left(1), ~digit[0])
        is_zero &= ~digit[0]
    product = register(m, size, name, shape)
    with m.If(is_zero):
        m.d.sync += product.eq(0)  # by the flip-flops' own reset, as the LUTs have no input left
    return product


def _gated(value: Value, flag: Value) -> Value:
    """Yosys would make a choice of zero into a reset, which costs a LUT for some of the bits."""
    return value & flag.replicate(len(value))


def _is_below(value: Value, limit: int) -> Value:
    """`value < limit`, with no carry chain."""
    below: Value = Const(0)
    for place, bit in enumerate(value):
        below = ~bit | below if limit >> place & 1 else ~bit & below
    return below
