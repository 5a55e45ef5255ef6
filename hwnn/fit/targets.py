"""The ways in which a board can run a network, each priced by its back end's own cost model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from hwnn import c, deploy, hdl
from hwnn.board import Fpga, Microcontroller
from hwnn.fit.budget import BLOCK_RAMS, CELLS, FLASH, INTERVAL, RAM, Bill, Budget, Limit
from hwnn.fit.designs import Design, Precision
from hwnn.fit.pruning import Prices
from hwnn.model import Model
from hwnn.options import Options

_LANES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_CELLS_PER_BLOCK_RAM = 100
"""About the ratio in which small FPGAs have them."""
_MOST_CELLS_OF_A_SMALL_CORE = 600


@dataclass(frozen=True)
class Target(ABC):
    budget: Budget
    margins: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By `Limit.key`, what an estimate is multiplied by before it meets its limit."""
    rough: bool = False
    """Whether a design that is clearly small enough for the board may skip a slow estimate."""

    precisions: ClassVar[tuple[Precision, ...]]
    """What to try where answers are right or wrong, the likeliest first."""
    fine_precisions: ClassVar[tuple[Precision, ...]]
    """What to try where they are values."""

    @abstractmethod
    def bill(self, model: Model) -> Bill: ...

    @abstractmethod
    def prices(self, design: Design) -> Prices:
        """A first guess, which `bill` corrects in the course of training."""

    @property
    @abstractmethod
    def room(self) -> float:
        """A first guess at what the budget buys, in the units of `prices`."""

    def options(self, chosen: Mapping[str, Any]) -> Options:
        return Options(board=self.budget.board, **chosen)

    def _limits(
        self, uses: Iterable["deploy.Use"], *asked: Limit, elastic: str = ""
    ) -> tuple[Limit, ...]:
        board = [Limit(x.what, x.needed, x.available, "", x.what == elastic) for x in uses]
        return tuple(
            replace(limit, needed=math.ceil(limit.needed * self.margins.get(limit.key, 1)))
            for limit in (*asked, *board)
            if limit.allowed or not limit.option
        )


class Processor(Target):
    precisions = (
        Precision(4, 4, 4),
        Precision(4, 4, 3),
        Precision(3, 3, 2),
        Precision(3, 4, 3),
        Precision(5, 5, 4),
        Precision(8, 6, 6),
    )
    fine_precisions = (
        Precision(6, 6, 5),
        Precision(8, 8, 8),
        Precision(4, 4, 4),
        Precision(5, 5, 3),
        Precision(8, 7, 6),
        Precision(12, 12, 12),
    )

    def bill(self, model: Model) -> Bill:
        return _first_to_fit(self._bill(model, optimize) for optimize in ("speed", "size"))

    def _bill(self, model: Model, optimize: str) -> Bill:
        budget, chosen = self.budget, {"optimize": optimize}
        options, fast = self.options(chosen), optimize == "speed"
        cost = c.cost(model, options)
        cycles = cost.cycles + cost.float_cycles
        by_flash = budget.max_flash and not budget.max_cycles
        return Bill(
            options=chosen,
            cost={cost.unit: cycles, FLASH: cost.flash, RAM: cost.ram},
            price=cost.flash if by_flash else cycles,
            limits=self._limits(
                deploy.fits(model, options).uses,
                Limit(cost.unit, cycles, budget.max_cycles or 0, "--max-cycles"),
                Limit(FLASH, cost.flash, budget.max_flash or 0, "--max-flash", fast),
                elastic=FLASH if fast else "",
            ),
        )

    def prices(self, design: Design) -> Prices:
        first, later = (0.45 * (bits + design.bits) - 0.6 for bits in design.precision[:2])
        return Prices(first=first, later=later, neuron=20, input=4)

    @property
    def room(self) -> float:
        board = self.budget.board
        assert isinstance(board, Microcontroller)
        flash = min(self.budget.max_flash or math.inf, board.flash - board.runtime_flash)
        return min(self.budget.max_cycles or math.inf, flash * 2.5)


class Core(Target):
    @property
    def board(self) -> Fpga:
        assert isinstance(self.budget.board, Fpga)
        return self.budget.board

    def _bill(self, model: Model, **chosen: Any) -> Bill:
        budget, options = self.budget, self.options(chosen)
        bare = hdl.cost(model, replace(options, bare=True))
        interval = self._interval(model, options, bare)
        return Bill(
            options=chosen,
            cost={CELLS: bare.cells, BLOCK_RAMS: bare.block_rams, INTERVAL: interval},
            price=bare.cells + _CELLS_PER_BLOCK_RAM * bare.block_rams,
            limits=self._limits(
                self._uses(model, options, bare),
                Limit(INTERVAL, interval, budget.max_cycles or 0, "--max-cycles", elastic=True),
                Limit(CELLS, bare.cells, budget.max_luts or 0, "--max-luts"),
            ),
        )

    def _uses(self, model: Model, options: Options, bare: hdl.Cost) -> Iterable["deploy.Use"]:
        return deploy.fits(model, options).uses

    def _interval(self, model: Model, options: Options, bare: hdl.Cost) -> int:
        return max(hdl.cost(model, options).interval, bare.interval)


class ParallelCore(Core):
    precisions = (
        Precision(4, 4, 6, True),
        Precision(3, 4, 6, True),
        Precision(5, 4, 6, True),
        Precision(4, 3, 6, True),
        Precision(5, 3, 6, True),
        Precision(2, 3, 6, True),
        Precision(7, 5, 6, True),
    )
    fine_precisions = (
        Precision(5, 5, 6, True),
        Precision(4, 4, 6, True),
        Precision(6, 6, 7, True),
        Precision(8, 8, 8, True),
        Precision(8, 8, 7),
        Precision(12, 12, 10),
    )

    def bill(self, model: Model) -> Bill:
        return self._bill(model, arch="parallel")

    def _uses(self, model: Model, options: Options, bare: hdl.Cost) -> Iterable["deploy.Use"]:
        inputs = np.count_nonzero(model.layers[0].weights.any(axis=0))
        ports = inputs * 1.7 * model.reading_bits + model.n_outputs * 4 * model.score_bits
        guess = round(1.05 * bare.cells + ports + 400)
        small = guess * self.margins.get((CELLS, ""), 1) < 0.9 * self.board.cells
        if self.rough and small and model.task not in ("anomaly", "recall"):
            return [deploy.Use(CELLS, guess, self.board.cells)]
        return super()._uses(model, options, bare)

    def _interval(self, model: Model, options: Options, bare: hdl.Cost) -> int:
        return super()._interval(model, options, bare) if model.task == "recall" else 1

    def prices(self, design: Design) -> Prices:
        terms = 1 if design.precision.powers_of_two else max(design.bits / 3, 1)
        first, later = (0.85 * terms * (bits + 1) for bits in design.precision[:2])
        return Prices(first=first, later=later, neuron=design.precision.activation_bits + 2)

    @property
    def room(self) -> float:
        return min(self.budget.max_luts or math.inf, self.board.cells * 0.6)


class SerialCore(Core):
    precisions = (
        Precision(4, 4, 4),
        Precision(4, 4, 3),
        Precision(8, 6, 6),
        Precision(3, 3, 2),
        Precision(5, 5, 5),
    )
    fine_precisions = Processor.fine_precisions

    def bill(self, model: Model) -> Bill:
        if self.budget.max_cycles is None:
            return self._bill(model, arch="serial")
        return _first_to_fit(self._bills(model, self.budget.max_cycles))

    def _bills(self, model: Model, cycles: int) -> Iterator[Bill]:
        """With ever more lanes, for as long as only the cycles are too many."""
        weights = sum(layer.nonzero_weights for layer in model.layers)
        least = weights / cycles
        # One count too few shows how far a model is from doing without the next lane.
        for lanes in _LANES[max(sum(lanes < least for lanes in _LANES) - 1, 0) :]:
            yield (bill := self._bill(model, arch="serial", lanes=lanes))
            if [limit.what for limit in bill.excesses] != [INTERVAL] or lanes > 4 * least + 4:
                return

    def prices(self, design: Design) -> Prices:
        return Prices(first=design.bits + 4, later=design.bits + 4, neuron=32)

    @property
    def room(self) -> float:
        """Bits of block RAM."""
        block = 4096 if self.board.family == "ice40" else 18_432
        lanes = min(self.budget.max_luts or math.inf, self.board.cells) / 120
        paced = 8 * (self.budget.max_cycles or math.inf) * max(lanes - 1, 1)
        return min(0.7 * block * self.board.block_rams, paced)


def targets_for(budget: Budget, inputs: int) -> list[Target]:
    """Those that stand a chance."""
    if isinstance(budget.board, Microcontroller):
        return [Processor(budget)]
    cycles = budget.max_cycles or math.inf
    found: list[Target] = [SerialCore(budget)] * (cycles > inputs + 8)
    if cycles < 2 * inputs + 100 or (budget.max_luts or math.inf) < _MOST_CELLS_OF_A_SMALL_CORE:
        found.append(ParallelCore(budget))
    return found


def _first_to_fit(bills: Iterable[Bill]) -> Bill:
    """Or else the nearest."""
    missed = []
    for bill in bills:
        if bill.fits:
            return bill
        missed.append(bill)
    return min(missed, key=lambda bill: bill.load)
