"""The parallel core as plain data, with its own evaluation and cost. It needs no Amaranth."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hwnn import limits
from hwnn.board import Fpga
from hwnn.hdl.collector import collector_paused
from hwnn.hdl.costs import Cost
from hwnn.hdl.graph import delays, lowering
from hwnn.hdl.graph.cells import chain_room, count_cells
from hwnn.hdl.graph.schedule import Schedule, balanced, parts_needed
from hwnn.model import Model
from hwnn.options import MOST_STAGES, Options

__all__ = ["MOST_BITS", "Design", "cost", "design", "room"]

MOST_BITS = 300_000
"""The most bits that a core may add up. That is about three times the largest known board."""
_CELLS_PER_BIT = 0.8
"""For a core that is past the limit."""
_CLOCK_HZ = 24_000_000
"""The rate on an UP5K that the stages are chosen for, where no board is named."""


@dataclass(frozen=True, eq=False)
class Design:
    stages: int
    main: Schedule
    encoder: Schedule | None = None
    """Where recall iterates, `main` is one step and this gives its first state."""


def design(model: Model, options: Options) -> Design:
    limits.check(
        _bits_to_add(model, options),
        MOST_BITS,
        "bits to add in one parallel core",
        "use --arch serial, or train a smaller network with --max-luts",
    )
    iterates = _iterates(model, options)
    stages = options.stages or 0 if options.bare and not iterates else options.stages
    return _design(model, options.bare, iterates, stages, _period(options))


def cost(model: Model, options: Options) -> Cost:
    """Past `MOST_BITS` there is no such core, and this says only roughly how large it would be."""
    if (bits := _bits_to_add(model, options)) > MOST_BITS:
        return Cost(round(bits * _CELLS_PER_BIT), 0, 0, latency=options.stages or 0, interval=1)
    built, family = design(model, options), _family(options)
    cells = count_cells(built.main, family)
    if built.encoder is None:
        return Cost(cells + built.stages + (built.stages > 0), 0, 0, built.stages, interval=1)
    cycles = 1 + built.stages * model.max_steps
    cells += count_cells(built.encoder, family) + model.n_inputs + 3 * cycles.bit_length()
    return Cost(cells, 0, 0, latency=cycles, interval=cycles)


def room(model: Model, options: Options) -> int:
    """The cells that a chip must have for the core's carry chains alone, or 0 if `cost` tells.

    On an iCE40 each chain starts a tile. Other logic can fill the rest of it, but no other chain.
    """
    if _family(options) != "ice40" or _bits_to_add(model, options) > MOST_BITS:
        return 0
    built = design(model, options)
    return sum(chain_room(plan) for plan in (built.main, built.encoder) if plan)


# One export asks for the same design several times.
@lru_cache(maxsize=1)
@collector_paused()
def _design(model: Model, bare: bool, iterates: bool, stages: int | None, period: float) -> Design:
    circuit = lowering.recall_step(model) if iterates else lowering.whole(model, bare=bare)
    if stages is None:
        # That is one register more than it takes to part them, for the logic around the core.
        stages = min(parts_needed(circuit, period), MOST_STAGES)
    if iterates:
        first = balanced(lowering.encoder(model, bare=bare), 0)
        return Design(stages, balanced(circuit, stages - 1), first)
    return Design(stages, balanced(circuit, stages))


def _iterates(model: Model, options: Options) -> bool:
    return model.task == "recall" and options.stages != 0


def _family(options: Options) -> str:
    return options.board.family if isinstance(options.board, Fpga) else "ice40"


def _period(options: Options) -> float:
    """The time for a stage's logic, in an UP5K's nanoseconds."""
    board = options.board
    hz = board.clock_hz / delays.PACE[board.family] if isinstance(board, Fpga) else _CLOCK_HZ
    return 1e9 / hz - delays.REGISTER


def _bits_to_add(model: Model, options: Options) -> int:
    """Each input's bits, once for every signed power of two in its weights."""
    bits = 0
    for layer, bounds in zip(model.layers, model.bounds, strict=True):
        size = np.abs(layer.weights)
        digits = np.bitwise_count(3 * size ^ size).sum(axis=0, dtype=np.int64)
        bits += int(digits @ np.frexp(bounds.input_tops)[1])
    return bits * (1 if _iterates(model, options) else max(model.max_steps, 1))
