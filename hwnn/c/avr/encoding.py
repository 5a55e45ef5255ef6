"""The routines `void (readings, codes)`, for rows of 16-bit readings and of floats."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from hwnn.c.avr.assembly import ZERO, Code, Registers, X, Y, counter_bytes
from hwnn.c.avr.frame import ARGUMENTS, Routine, routine
from hwnn.model import Model

_VALUE, _FIELD = (18, 19), (20, 21)
_SAMPLES_LEFT, _CHANNELS_LEFT = (22, 23), (24, 25)
_TABLE = 100
_EXPONENT_OF_BIT_15 = 127 + 15


def row_encoder(model: Model, *, floats: bool) -> Routine:
    """Only its size is counted, not its cycles."""
    code, body = Code(multiplier=False), Code(multiplier=False)
    fields, channels = _Fields(body), len(model.inputs)
    code.move(X, ARGUMENTS[0])
    code.move(Y, ARGUMENTS[1])
    if floats:
        _read_float(body, fields, [channel.exponent for channel in model.inputs])
    else:
        body.read(_VALUE, "X")
    _encode(body, fields, model)
    with ExitStack() as loops:
        if model.window > 1:
            left = _SAMPLES_LEFT[: counter_bytes(model.window)]
            loops.enter_context(code.loop(10, left, model.window))
        if fields.columns:
            table = np.column_stack(fields.columns).tobytes()
            code.table(_TABLE, "what differs between channels", len(table), lambda: table)
            code.point_at_table(_TABLE, _FIELD[0])
        with code.loop(11, _CHANNELS_LEFT[: counter_bytes(channels)], channels):
            code.extend(body)
    return routine(code)


class _Fields:
    """Numbers that each channel has. A byte that all of them share stays out of the table."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.columns: list[Any] = []

    def get(self, values: list[int], target: Registers) -> list[int]:
        """Returns the registers that hold the number. Leaves the flags alone."""
        found = []
        for byte, register in enumerate(target):
            column = (np.array(values) >> 8 * byte).astype(np.uint8)
            if column.min() < column.max():
                self.columns.append(column)
                self.code.fetch(register)
            elif column[0]:
                self.code.load([register], column[0])
            found.append(register if column.any() else ZERO)
        return found


def _encode(code: Code, fields: _Fields, model: Model) -> None:
    code.comment("Clamp, subtract the lowest reading and shift")
    code.subtract(_VALUE, fields.get([channel.lo for channel in model.inputs], _FIELD))
    code.branch("brge", "1f")
    code.load(_VALUE, 0)
    code.label(1)
    span = fields.get([channel.hi - channel.lo for channel in model.inputs], _FIELD)
    code.compare(span, _VALUE)
    code.branch("brsh", "2f")
    code.move(_VALUE, span)
    code.label(2)
    shifts = [channel.shift for channel in model.inputs]
    code.shift_right(_VALUE, min(shifts))
    if min(shifts) < max(shifts):
        (places,) = fields.get([shift - min(shifts) for shift in shifts], _FIELD[:1])
        code("rjmp", "4f")
        code.label(3)
        code.shift_right(_VALUE)
        code.label(4)
        code("dec", places)
        code.branch("brpl", "3b")
    code.write("Y", _VALUE[: 1 + (model.input_bits > 8)])


def _read_float(code: Code, fields: _Fields, exponents: list[int]) -> None:
    """As `net_reading`: the top 16 bits of the significand, shifted down to the binary point."""
    (low, high), (places, exponent) = _VALUE, _FIELD
    code.comment("Unpack a float. The T flag takes its sign.")
    code.read([0, low, high, exponent], "X")
    code("bst", exponent, "7")
    code.shift_left([high, exponent])
    fields.get([_EXPONENT_OF_BIT_15 - fraction for fraction in exponents], [places])
    code("sub", places, exponent)
    code.branch("breq", "5f")
    code.branch("brlo", "5f")
    code("cpi", places, "16")
    code.branch("brlo", "6f")
    code.load(_VALUE, 0)
    code("rjmp", "9f")

    code.comment("Too large: the highest reading, or the lowest if it is negative or NaN")
    code.label(5)
    code.branch("brts", "0f")
    code("ldi", places, "255")
    code.compare([ZERO, ZERO, ZERO, places], [0, low, high, exponent])
    code.load(_VALUE, 2**15 - 1)
    code.branch("brsh", "9f")
    code.label(0)
    code.load(_VALUE, -(2**15))
    code("rjmp", "9f")

    code.comment("Restore the leading one, and shift by 8, 4, 2 and 1")
    code.label(6)
    code("sec")
    code("ror", high)
    for bit in (3, 2, 1, 0):
        code("sbrs", places, str(bit))
        code("rjmp", "0f")
        _shift_down(code, 2**bit)
        code.label(0)
    code.branch("brtc", "9f")
    code.negate(_VALUE)
    code.label(9)


def _shift_down(code: Code, places: int) -> None:
    low, high = _VALUE
    if places == 8:
        code.move(_VALUE, [high])
    elif places == 4:
        for register in _VALUE:
            code("swap", register)
        for register in _VALUE:
            code("andi", register, "15")
            code("eor", low, high)
    else:
        code.shift_right(_VALUE, places)
