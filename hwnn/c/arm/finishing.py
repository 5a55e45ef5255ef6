"""From the sums that a kernel left on the stack to a layer's outputs, and to the argmax."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnn.c.arm.code import HIGH, LOW, TABLE, Place, Shortcut, Words
from hwnn.c.arm.thumb import SUFFIX, Thumb
from hwnn.c.packing import finishing_words, lifts
from hwnn.c.plan import Stage
from hwnn.c.pricing import Trace
from hwnn.model import Ints
from hwnn.model.layer import INT32_MIN

_SUMS, _OUTPUT, _WORD, _VALUE, _ENTRY, _SCRATCH, _CURVE = LOW
_BEST, _BEST_PLACE = HIGH[:2]


@dataclass(frozen=True, eq=False)
class Finishing:
    core: type[Thumb]
    stage: Stage
    sums: int
    output: Place
    output_bytes: int
    argmax: bool
    """Whether to leave the index of the largest in r0."""

    def code(self, lanes: int, unroll: int, *, steady: bool) -> Thumb:
        """With no loop left, lifts and shifts go in the instructions. If not, in the table."""
        code, layer = self.core(steady=steady), self.stage.layer
        unrolled = unroll >= layer.neurons
        self._begin(code)
        varies = lanes > 1 or layer.shift.min() < layer.shift.max()
        if tabled := varies and not unrolled:
            words = Words(
                "lifts and shifts", layer.neurons, lambda: finishing_words(self.stage, lanes)
            )
            code.tables.append(words)
        lifted = lifts(self.stage, lanes).tolist() if unrolled else [0] * layer.neurons
        shifts = layer.shift.tolist()

        def word(first: int) -> int:
            count, saves = min(lanes, layer.neurons - first), 0
            code.load(_WORD, _SUMS, 4)
            entries = [_ENTRY, _SCRATCH] if code.high_registers_work else [_ENTRY]
            for lane, neuron in enumerate(range(first, first + count)):
                if tabled and lane % len(entries) == 0:
                    code.load_words(TABLE, entries[: count - lane])
                value = _WORD if lane == count - 1 else _VALUE
                place, bits = lane * (32 // lanes), 32 // lanes
                if lane == lanes - 1:
                    bits = 32 - place
                if tabled:
                    code.field(value, _WORD, place, bits)
                    self._lower_by(code, value, entries[lane % len(entries)], lanes)
                    shift = 0
                else:
                    lift, shift = lifted[neuron], shifts[neuron]
                    if lanes > 1 and shift < bits and lift % 2**shift == 0:
                        place, bits, lift, shift = place + shift, bits - shift, lift >> shift, 0
                    code.field(value, _WORD, place, bits)
                    code.add_constant(value, -lift, _SCRATCH)
                saves = self._put(code, value, shift)
            return saves

        whole, saves = layer.neurons // lanes, 0
        end = _CURVE if layer.table is None else _BEST
        for index in code.repeat(whole, unroll, _SUMS, 4, end, _SCRATCH):
            saves = word(index * lanes)
        if layer.neurons % lanes:
            saves = word(whole * lanes)
        self._end(code, saves)
        return code

    def _begin(self, code: Thumb) -> None:
        curve = self.stage.layer.table
        if curve is not None:
            content = curve.astype(f"<u{_entry_bytes(curve)}").tobytes()
            code.tables.append(Words.of_bytes("the activation's curve", content))
            code(f"mov r{_CURVE}, r{TABLE}")
            code.add_constant(TABLE, 4 * code.tables[-1].count, _SCRATCH)
        code.point(_SUMS, self.sums)
        code.point(_OUTPUT, self.output)
        if self.argmax:
            code.constant(_SCRATCH, INT32_MIN)
            code(f"mov r{_BEST}, r{_SCRATCH}")
            code(f"mov r{_BEST_PLACE}, r{_OUTPUT}")

    def _lower_by(self, code: Thumb, value: int, entry: int, lanes: int) -> None:
        if lanes > 1:
            code.add_shifted_down(value, entry, 8, _SCRATCH)
        if self.stage.layer.shift.any():
            code(f"asrs r{value}, r{entry}")  # which reads only the low byte

    def _put(self, code: Thumb, value: int, shift: int) -> int:
        layer, bounds, saves = self.stage.layer, self.stage.bounds, 0
        if layer.top is not None:
            reach = max(-(bounds.low >> layer.shift).min(), (bounds.high >> layer.shift).max() + 1)
            saves = code.clamp(value, shift, layer.top.bit_length(), int(reach), _SCRATCH)
        if layer.table is not None:
            size = _entry_bytes(layer.table)
            if size == 2:
                code(f"adds r{value}, r{value}, r{value}")
            code(f"ldr{SUFFIX[size]} r{value}, [r{_CURVE}, r{value}]")
        if self.argmax:
            saves = code.keep_best(_BEST, value, _BEST_PLACE, _OUTPUT)
        code.store(value, _OUTPUT, self.output_bytes)
        return saves

    def _end(self, code: Thumb, saves: int) -> None:
        layer, bounds = self.stage.layer, self.stage.bounds

        def unclamped(sums: Ints) -> NDArray[np.bool_]:
            return (sums >= 0) & (sums >> layer.shift <= (layer.top or 0))

        if self.argmax:
            code(f"mov r0, r{_BEST_PLACE}")
            code(f"subs r0, r0, r{_OUTPUT}")
            code("asrs r0, r0, #2")
            code.add_constant(0, layer.neurons, _SCRATCH)
        if saves and self.argmax:
            code.shortcuts.append(Shortcut(saves, _not_best_so_far))
        elif saves:
            always = int((unclamped(bounds.low) & unclamped(bounds.high)).sum())
            code.shortcuts.append(Shortcut(saves, lambda trace: unclamped(trace.sums), always))


def _entry_bytes(curve: Ints) -> int:
    return 1 + int(curve.max() > 255)


def _not_best_so_far(trace: Trace) -> NDArray[np.bool_]:
    return np.diff(np.maximum.accumulate(trace.sums, axis=1), axis=1, prepend=INT32_MIN) == 0
