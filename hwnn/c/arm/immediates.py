"""Weights as instructions: zeros cost nothing, and powers of two need no multiplication."""

from collections import defaultdict

import numpy as np

from hwnn.c.arm.code import HIGH, LOW, TABLE, Place, Words
from hwnn.c.arm.thumb import Thumb
from hwnn.c.packing import WORD
from hwnn.c.plan import Stage

_INPUT, _VALUE, _SCRATCH, *_OTHERS = LOW


def least_instructions(core: type[Thumb], stage: Stage) -> float:
    """About the best that this kernel could do, to decide whether it is worth writing out."""
    sizes = np.abs(stage.layer.weights)
    multiplied = np.count_nonzero(sizes & (sizes - 1))
    return float(np.count_nonzero(sizes) + multiplied * (0.7 if core.has_pairs else 1.4))


def immediate_kernel(core: type[Thumb], stage: Stage, source: Place, sums: int) -> Thumb:
    code, layer, size = core("immediates"), stage.layer, stage.input_bytes
    code.tables.append(Words("biases", layer.neurons, lambda: layer.bias & WORD))
    room = [*_OTHERS, *HIGH]
    for block in np.array_split(np.arange(layer.neurons), -(-layer.neurons // len(room))):
        registers, weights = sorted(room[: len(block)]), layer.weights[block]
        code.load_words(TABLE, registers, [_INPUT, _VALUE, _SCRATCH])
        code.point(_INPUT, source)
        read, reached = np.flatnonzero(weights.any(axis=0)), 0
        for index, column in zip(read.tolist(), weights.T[read].tolist(), strict=True):
            code.pass_over(_INPUT, (index - reached) * size)
            code.load(_VALUE, _INPUT, size)
            reached = index + 1
            sharing: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
            for register, weight in zip(registers, column, strict=True):
                if weight:
                    sharing[abs(weight)][weight < 0].append(register)
            for magnitude, (gaining, losing) in sharing.items():
                code.add_multiple(gaining, losing, _VALUE, magnitude, _SCRATCH)
        code.point(_INPUT, sums + 4 * int(block[0]))
        code.store_words(_INPUT, registers, [_VALUE, _SCRATCH])
    return code
