"""The parallel core as plain data, with its own evaluation and cost. It needs no Amaranth."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, log2

import numpy as np

from hwnn.board import Fpga
from hwnn.hdl.costs import Cost
from hwnn.hdl.graph import delays, lowering
from hwnn.hdl.graph.cells import count_cells
from hwnn.hdl.graph.circuit import Circuit
from hwnn.hdl.graph.schedule import Schedule, balanced
from hwnn.model import Model
from hwnn.options import Options

__all__ = ["Design", "cost", "design"]


@dataclass(frozen=True, eq=False)
class Design:
    main: Schedule
    encoder: Schedule | None = None
    """Where recall iterates, `main` is one step and this gives its first state."""


def stages(model: Model, options: Options) -> int:
    return 2 * (not options.bare) if options.stages is None else options.stages


def design(model: Model, options: Options) -> Design:
    registers = stages(model, options)
    if model.task == "recall" and registers:
        first = balanced(lowering.encoder(model, bare=options.bare), 0)
        return Design(balanced(lowering.recall_step(model), registers - 1), first)
    return Design(balanced(lowering.whole(model, bare=options.bare), registers))


def cost(model: Model, options: Options) -> Cost:
    family = options.board.family if isinstance(options.board, Fpga) else "ice40"
    built, registers = design(model, options), stages(model, options)
    cells = count_cells(built.main, family)
    if built.encoder is None:
        return Cost(cells + registers + (registers > 0), 0, 0, latency=registers, interval=1)
    cycles = 1 + registers * model.max_steps
    cells += count_cells(built.encoder, family) + model.n_inputs + 3 * cycles.bit_length()
    return Cost(cells, 0, 0, latency=cycles, interval=cycles)
