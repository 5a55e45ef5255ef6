"""Which kernel computes each layer, decided by counting the candidates' bytes and cycles."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from hwnn.c.avr.assembly import Code
from hwnn.c.avr.blocked import NAMES, blocked_kernels
from hwnn.c.avr.immediates import immediate_blocks, immediate_kernel
from hwnn.c.avr.neurons import Neurons
from hwnn.c.avr.sparse import sparse_kernels

_CYCLES_PER_BYTE = 12
"""Under --optimize size, a byte of flash is spent only if it saves this many cycles."""
_CYCLES_PER_LOOP_BYTE = 3
"""The same for a longer loop over unpacked weights, beside whose table the loop is small."""
_CYCLES_PER_IMMEDIATE_BYTE = 1.5
"""About what a byte saves when it goes to turning a table into immediates."""
_LEAST_IMMEDIATE_BYTES = 2
_SPARSEST, _FEW_WEIGHTS = 0.12, 100
"""A dense table is no candidate for a large layer with under this share of non-zero weights."""
_ANSWER_BYTES = 94
"""What a kernel saves the routine by giving the scores and their argmax itself."""


def choose(layers: list[Neurons], optimize: str, flash: int, spare: int) -> list[Code]:
    """Code for each layer. Together they take at most `flash` bytes, if any choice does.

    What is spent on speed leaves `spare` of those bytes free.
    """
    candidates = [_Candidates(layer) for layer in layers]
    for thrift in (1, 4, np.inf):
        chosen = [layer.compact(thrift) for layer in candidates]
        if sum(code.flash for code in chosen) <= flash:
            break
    if optimize == "speed":
        # Flash buys the most where a table spends the most cycles on each weight that matters.
        gain = [
            c.cycles / max(layer.weights, 1) for c, layer in zip(chosen, candidates, strict=True)
        ]
        for index in np.argsort(gain, kind="stable")[::-1]:
            room = flash - spare - sum(code.flash for code in chosen) + chosen[index].flash
            if room >= chosen[index].flash:
                chosen[index] = candidates[index].fastest(room, chosen[index])
    return chosen


class _Candidates:
    def __init__(self, neurons: Neurons) -> None:
        self._neurons = neurons
        self._tables = _tables(neurons)
        self._blocks: dict[range, Code] = {}
        self.weights = int(np.count_nonzero(neurons.weights))

    def compact(self, thrift: float) -> Code:
        """`thrift` raises the price of a byte."""
        # On one input, a last layer's loops would be no faster than plain C.
        lone_input = self._neurons.stage.is_last and self._neurons.stage.layer.inputs == 1
        cycles_per_byte = thrift * (1 if lone_input else _CYCLES_PER_BYTE)
        best = _cheapest(self._tables, cycles_per_byte)
        if best.kernel in (NAMES[8], NAMES[16]):
            alike = [table for table in self._tables if table.kernel == best.kernel]
            best = _cheapest(alike, thrift * _CYCLES_PER_LOOP_BYTE)
        room = best.flash + _ANSWER_BYTES + int(best.cycles / cycles_per_byte)
        immediates = self._immediates(len(self._neurons.span), room)
        return _cheapest([best, _joined(immediates)], cycles_per_byte) if immediates else best

    def fastest(self, room: int, so_far: Code) -> Code:
        """Immediates for as many neurons as fit in `room`, and a table for the rest."""
        count = len(self._neurons.span)
        found = [so_far, *(table for table in self._tables if table.flash <= room)]

        def too_big(immediate_neurons: int) -> bool:
            pieces = self._immediates(immediate_neurons, room)
            if pieces and immediate_neurons < count:
                rest = _tables(replace(self._neurons, span=range(immediate_neurons, count)))
                pieces.append(_cheapest(rest, _CYCLES_PER_IMMEDIATE_BYTE))
            if not pieces or sum(piece.flash for piece in pieces) > room:
                return True
            found.append(_joined(pieces))
            return False

        if too_big(count):
            bisect_left(range(1, count), True, key=too_big)
        return min(found, key=lambda code: code.cycles)

    def _immediates(self, count: int, room: int) -> list[Code]:
        """The first `count` neurons, or nothing if they pass `room`."""
        neurons, pieces = replace(self._neurons, span=range(count)), []
        if np.count_nonzero(neurons.weights) * _LEAST_IMMEDIATE_BYTES > room:
            return []
        for block in immediate_blocks(neurons):
            if block.span not in self._blocks:
                self._blocks[block.span] = immediate_kernel(block)
            pieces.append(self._blocks[block.span])
            room -= pieces[-1].flash
            if room < 0:
                return []
        return pieces


def _tables(neurons: Neurons) -> list[Code]:
    pruned = np.count_nonzero(neurons.weights) < _SPARSEST * neurons.weights.size - _FEW_WEIGHTS
    return [*([] if pruned else blocked_kernels(neurons)), *sparse_kernels(neurons)]


def _cheapest(codes: list[Code], cycles_per_byte: float) -> Code:
    return min(
        codes,
        key=lambda code: code.flash - _ANSWER_BYTES * code.answers + code.cycles / cycles_per_byte,
    )


def _joined(pieces: list[Code]) -> Code:
    code = Code(pieces[0].multiplier, " + ".join(dict.fromkeys(piece.kernel for piece in pieces)))
    for piece in pieces:
        code.extend(piece)
    return code
