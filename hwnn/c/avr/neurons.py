"""What every AVR kernel shares: the width of a sum, and the step from a sum to an output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwnn.c.avr.assembly import FIRST_UPPER, ZERO, Code, Registers, X, Z, bytes_for, counter_bytes
from hwnn.c.avr.frame import Place, point
from hwnn.c.plan import Stage
from hwnn.model import Ints, signed_bits


def output_bytes(stage: Stage) -> int:
    """The width of each stored output. Raw sums are signed, and all else is unsigned."""
    bounds = stage.bounds
    if stage.layer.top is None:
        return (signed_bits(bounds.low.min(), bounds.high.max()) + 7) // 8
    return bytes_for(bounds.output_tops.max())


@dataclass(frozen=True, eq=False)
class Neurons:
    """A run of one stage's neurons, for one kernel to compute."""

    stage: Stage
    span: range
    source: Place
    target: Place
    multiplier: bool
    picks_class: bool = False
    """Whether an argmax follows, which a kernel with every score in registers may do itself."""

    def _of(self, values: Ints) -> Ints:
        return values[self.span.start : self.span.stop]

    @property
    def weights(self) -> Ints:
        return self._of(self.stage.layer.weights)

    @property
    def bias(self) -> Ints:
        return self._of(self.stage.layer.bias)

    @property
    def shift(self) -> Ints:
        return self._of(self.stage.layer.shift)

    @property
    def low(self) -> Ints:
        return self._of(self.stage.bounds.low).clip(max=0)

    @property
    def high(self) -> Ints:
        return self._of(self.stage.bounds.high).clip(min=0)

    @cached_property
    def output_bytes(self) -> int:
        return output_bytes(self.stage)

    @cached_property
    def sum_bytes(self) -> Ints:
        """Sums may wrap, so long as the top byte tells a negative one from a positive one."""
        if self.stage.layer.top is None:
            return np.full(len(self.span), self.output_bytes)
        too_few = [(self.high >> bits) - (self.low >> bits) > 255 for bits in (0, 8, 16)]
        return 1 + np.sum(too_few, axis=0)

    @property
    def table_label(self) -> int:
        return 100 + 2 * self.stage.number

    def begin(self, kernel: str) -> Code:
        code = Code(self.multiplier, kernel)
        first, last = self.span[0], self.span[-1]
        code.comment(f"Layer {self.stage.number}, neurons {first} to {last}: {kernel}")
        return code


def fits_signed(low: int, high: int, width: int) -> bool:
    return signed_bits(low, high) <= 8 * width


def clamp(
    code: Code,
    total: Registers,
    result: Registers,
    *,
    if_negative: str | None,
    shift: int,
    top: int,
    high: int,
    first_shift: Callable[[], None] = lambda: None,
) -> int:
    """Set `result`, in upper registers, to `min(max(total, 0) >> shift, top)`.

    The flags already make the branch `if_negative` go for a negative total. After `first_shift`,
    the total is at most `high`. Returns the cycles that negative totals would save.
    """
    if if_negative:
        code.load(result, 0)
        code.branch(if_negative, "9f")
    start = code.cycles
    first_shift()
    limit = (top + 1) << shift
    if high >= limit:
        byte, bit = divmod(limit.bit_length() - 1, 8)
        compare_with(code, total[byte], 1 << bit, result[0])
        for register in total[byte + 1 : bytes_for(high)]:
            code("cpc", register, ZERO)
        code.load(result, top)
        code.branch("brsh", "9f")
    _shift_into(code, result, total[shift // 8 :], shift % 8, min(high, limit - 1) >> (shift & ~7))
    code.label(9)
    return code.cycles - start if if_negative else 0


def compare_with(code: Code, register: int, value: int, scratch: int) -> None:
    if register >= FIRST_UPPER:
        code("cpi", register, str(value))
    else:
        code("ldi", scratch, str(value))
        code("cp", register, scratch)


def _shift_into(code: Code, result: Registers, value: Registers, places: int, high: int) -> None:
    """`value >> places`, for under 8 places, where `value` is at most `high` and that fits."""
    value = value[: bytes_for(high)] if high else ()
    if len(value) > len(result) and places > 4 + (high < 2**12):
        code.shift_left(value, 8 - places)
        code.move(result, value[1:])
    elif value and len(result) == 1 and places >= 4 and high < 2**12:
        code.move(result, value)
        code("andi", result[0], "240")
        if len(value) > 1:
            code("or", result[0], value[1])
        code("swap", result[0])
        code.shift_right(result, places - 4)
    else:
        for done in range(places * bool(value)):
            code.shift_right(value[: bytes_for(high >> done)])
        code.move(result, value)


class Finisher:
    """For kernels that loop: adds the bias, activates, and stores through Y.

    What differs between neurons follows each one's weights in the table, as its `records` row.
    """

    def __init__(self, neurons: Neurons) -> None:
        self._neurons = neurons
        self.width = width = int(neurons.sum_bytes.max())
        self._activates = neurons.stage.layer.top is not None
        self._wraps = not fits_signed(neurons.low.min(), neurons.high.max(), width)
        self._extra_shift = neurons.shift - neurons.shift.min()
        columns = [neurons.bias >> 8 * byte for byte in range(width)]
        if self._extra_shift.any():
            columns.append(self._extra_shift)
        if self._wraps:
            columns.append(neurons.high >> 8 * (width - 1))
        self.records = np.column_stack(columns).astype(np.uint8)
        self.record_size = len(columns)
        self.scratch_bytes = neurons.output_bytes if self._activates else 0

    def emit(self, code: Code, total: Registers, result: Registers, runs: int) -> None:
        """`runs` is how often it runs: once for each neuron, and for any padding."""
        neurons, top = self._neurons, self._neurons.stage.layer.top
        for byte, register in enumerate(total):
            code.fetch(0)
            code("adc" if byte else "add", register, 0)
        if top is None:
            code.write("Y", total)
            return
        if self._extra_shift.any():
            code.fetch(1)
        if self._wraps:
            code.fetch(0)
            code("cp", 0, total[-1])

        def shift_by_record() -> None:
            if not self._extra_shift.any():
                return
            code("rjmp", "8f")
            steps = int(self._extra_shift.sum())
            with code.times(steps):
                code.label(7)
                code.shift_right(total)
            with code.times(steps + runs):
                code.label(8)
                code("dec", 1)
                code.branch("brpl", "7b", steps)

        saved = clamp(
            code,
            total,
            result,
            if_negative="brlo" if self._wraps else "brmi",
            shift=int(neurons.shift.min()),
            top=top,
            high=int((neurons.high >> self._extra_shift).max()),
            first_shift=shift_by_record,
        )
        code.saves(neurons.stage.number + 1, neurons.span, saved / runs - 1)
        code.write("Y", result)


def look_up(stage: Stage, place: Place, multiplier: bool) -> Code:
    """Replace each stored level by its entry in the activation's table."""
    code, layer, width = Code(multiplier), stage.layer, output_bytes(stage)
    if layer.table is None:
        return code
    label, value = 101 + 2 * stage.number, (18, 19)[:width]
    entries = layer.table[: np.clip(stage.bounds.high >> layer.shift, 0, layer.top).max() + 1]
    title = f"Layer {stage.number}: the {layer.activation} curve"
    code.comment(title)
    code.table(label, title, width * len(entries), entries.astype(f"<u{width}").tobytes)
    point(code, X, place)
    with code.loop(1, (24, 25)[: counter_bytes(layer.neurons)], layer.neurons):
        code.point_at_table(label, value[0])
        code("ld", value[0], "X")
        for _ in range(width):
            code.add(Z, value[:1])
            code.carry_into_page()
        code.fetch(*value)
        code.write("X", value)
    return code
