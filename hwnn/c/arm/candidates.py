"""Every kernel that could compute a layer, with every way to finish it, counted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from hwnn.c.arm.code import Place
from hwnn.c.arm.columns import column_kernels
from hwnn.c.arm.finishing import Finishing
from hwnn.c.arm.immediates import immediate_kernel, least_instructions
from hwnn.c.arm.rows import row_kernels
from hwnn.c.arm.thumb import Thumb
from hwnn.c.pricing import PRICES, Candidate, Trace
from hwnn.model import Ints

_UNROLLS = {"speed": (1, 4, 8), "size": (1, 2, 4)}
_MOST_IMMEDIATES = 20_000
_MOST_UNROLLED_NEURONS = 128


@dataclass(frozen=True, eq=False, kw_only=True)
class ThumbLayer(Candidate):
    kernel: Thumb
    finishing: Thumb
    sum_words: int
    """The stack in which the one leaves its sums for the other."""


def candidates(
    source: Place, finishing: Finishing, probe: Trace, optimize: str
) -> list[ThumbLayer]:
    core, stage, sums = finishing.core, finishing.stage, finishing.sums
    neurons, price = stage.layer.neurons, PRICES[optimize] / core.pace

    @cache
    def finishings(lanes: int) -> list[tuple[Thumb, int, Ints]]:
        unrolls = sorted({1, 2, neurons if neurons <= _MOST_UNROLLED_NEURONS else 4})
        codes = [finishing.code(lanes, unroll, steady=False) for unroll in unrolls]
        if codes[0].shortcuts:
            codes += [finishing.code(lanes, unroll, steady=True) for unroll in unrolls]
        return [(code, code.worst, code.shortfalls(probe)) for code in codes]

    def finished(kernel: Thumb, lanes: int, sum_words: int) -> Iterator[ThumbLayer]:
        worst, shortfalls = kernel.worst, kernel.shortfalls(probe)
        for last, last_worst, last_shortfalls in finishings(lanes):
            yield ThumbLayer(
                flash=kernel.flash + last.flash,
                worst=worst + last_worst,
                shortfalls=shortfalls + last_shortfalls,
                kernel=kernel,
                finishing=last,
                sum_words=sum_words,
            )

    kernels = [
        *column_kernels(core, stage, source, sums, _UNROLLS[optimize]),
        *((code, 1, neurons) for code in row_kernels(core, stage, source, sums)),
    ]
    # Writing out immediates takes long, so it is left to layers on which they could win.
    to_beat = min(kernel.longest + price * kernel.flash for kernel, _, _ in kernels)
    least = least_instructions(core, stage)
    if stage.layer.nonzero_weights <= _MOST_IMMEDIATES and least * (1 + 2 * price) < to_beat:
        kernels.append((immediate_kernel(core, stage, source, sums), 1, neurons))
    return [layer for kernel in kernels for layer in finished(*kernel)]
