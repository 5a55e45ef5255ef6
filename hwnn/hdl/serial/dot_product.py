"""The lanes' multipliers and the adder tree behind them."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value, signed

from hwnn.hdl.serial.arithmetic import LEVELS_PER_STAGE, Arithmetic, Term
from hwnn.hdl.serial.parts import register, section, wire
from hwnn.hdl.serial.plan import Plan


def dot_product(m: Module, plan: Plan, weights: Sequence[Value], inputs: Sequence[Value]) -> Value:
    """The sum of the products plus `arithmetic.excess`, `arithmetic.stages` cycles later."""
    arithmetic, (products, *levels) = plan.path.arithmetic, plan.tree
    lanes, tree = section(m, "multipliers"), section(m, "adder_tree")
    weights = [_name(lanes, arithmetic, lane, weight) for lane, weight in enumerate(weights)]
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


def _name(m: Module, arithmetic: Arithmetic, lane: int, weight: Value) -> Value:
    if lane < arithmetic.dsps or not arithmetic.fixed:
        return wire(m, weight, f"w_{lane}", signed(arithmetic.weight_bits))
    digits = wire(m, weight, f"digits_{lane}", arithmetic.weight_bits)
    if not lane:
        # Nothing reads this, but it shows the first lane's weight in a waveform.
        shift = arithmetic.top_digit
        size = Mux(_is_odd(arithmetic, digits), 1, 2 - arithmetic.weight_bits % 2)
        top = Mux(_is_zero(arithmetic, digits), 0, Mux(digits[-1], -size, size))
        weight = top.shift_left(shift) + digits[:shift] - arithmetic.digit_offset
        wire(m, weight, "w_0", signed(arithmetic.weight_bits))
    return digits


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
    size: Value = wire(m, x ^ digit[-1].replicate(len(x)), f"signed_x_{term.lane}")
    if len(digit) == 2:
        size = _gated(size, digit[0]) | _gated(size.shift_left(1), ~digit[0])
    product = register(m, size, name, shape)
    with m.If(_is_zero(arithmetic, weight)):
        m.d.sync += product.eq(0)  # by the flip-flops' own reset, as the LUTs have no input left
    return product


def _is_odd(arithmetic: Arithmetic, digits: Value) -> Value:
    """Whether a recoded weight's last digit has two bits, and is 1 or -1."""
    return Const(0) if arithmetic.weight_bits % 2 else digits[-2]


def _is_zero(arithmetic: Arithmetic, digits: Value) -> Value:
    """Whether a recoded weight's last digit is 0."""
    below: Value = Const(0)  # the lower digits, than their offset; this needs no carry chain
    for place, bit in enumerate(digits[: arithmetic.top_digit]):
        below = ~bit | below if arithmetic.digit_offset >> place & 1 else ~bit & below
    return (digits[-1] == below) & ~_is_odd(arithmetic, digits)


def _gated(value: Value, flag: Value) -> Value:
    """Yosys would make a choice of zero into a reset, which costs a LUT for some of the bits."""
    return value & flag.replicate(len(value))
