"""Training to a cost: prune until the network fits, then freeze its weights at cheap values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwnn.fit.designs import Precision
from hwnn.fit.lessons import Feed, Lessons
from hwnn.fit.pruning import Prices, Pruner, in_use, only
from hwnn.model import Model
from hwnn.network import Floats, Network
from hwnn.quantize import Grid, Widths
from hwnn.quantize.grids import largest_weight
from hwnn.training.descent import Descent
from hwnn.training.problem import Problem

# The schedule, in hundredths of a run.
_PRUNING, _ROUNDING, _PRUNED, _FROZEN, _END = 10, 30, 60, 90, 100
_CALIBRATIONS = (_ROUNDING, 48)
_STEPS_PER_SHRINK = 10
_DECAY = 0.05


@dataclass(frozen=True, kw_only=True)
class Goal:
    load: Callable[[Model], float]
    """The share of its budget that a model takes, so 1 or less if it fits."""
    prices: Prices
    size: float
    """A first guess at the size that fits."""
    most: float = math.inf
    """A size not to pass, even if the budget would allow it."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A point from which a run can go on, with other rows or a tighter budget."""

    network: Network
    """Standardised. A weight of zero has been pruned."""
    inputs: Floats
    """Which inputs the network still reads."""
    tick: int = 0
    grids: Sequence[Grid] = ()


class Run:
    def __init__(
        self,
        problem: Problem,
        lessons: Lessons,
        precision: Precision,
        goal: Goal,
        start: Checkpoint,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._precision, self._goal, self._start = problem, precision, goal, start
        self._lowering = problem.sizing.lowering(precision.input_bits)
        self._feed = Feed(problem, lessons, precision.input_bits, rng)
        self._feed.narrow(start.inputs)
        self._inputs = start.inputs
        self._begin(start.network)
        self._grids: Sequence[Grid] = ()
        if start.grids:
            self._use_grids(start.grids)
        if precision.powers_of_two:
            self._levels = np.array([0, *2 ** np.arange(max(precision.bits - 1, 1))])
        else:
            self._levels = np.arange(largest_weight(precision.bits) + 1)
        if start.tick >= _FROZEN:
            self._freeze(1)
        self._least = goal.prices.first * (problem.outputs + 1) + goal.prices.neuron
        self._most = max(goal.most, self._least)
        self.size = self._allowed(goal.size)
        """What the network is being pruned to."""
        self.pruned = self.frozen = start
        self._pull = 1.0

    def train(self, steps: int, rate: float) -> Model:
        """`steps` are those of a whole run, of which a resumed one takes its share."""
        full, groups = self._pruner.size(), steps // _STEPS_PER_SHRINK
        if self._start.tick:
            self._trim()
        for tick in range(self._start.tick + 1, _END + 1):
            now = rate * min(1, (_END + 0.5 - tick) / (_END - _PRUNED))
            for _ in range(groups * tick // _END - groups * (tick - 1) // _END):
                self._learn(_STEPS_PER_SHRINK, now)
                if tick < _PRUNED:
                    self._pruner.shrink(
                        self._pull * _STEPS_PER_SHRINK * now * self._feed.size**0.5 / self.size
                    )
            if tick <= _PRUNED:
                self._steer(tick, rate)
                self._prune(tick, full)
            elif tick <= _FROZEN:
                self._freeze((tick - _PRUNED) / (_FROZEN - _PRUNED))
            if tick in (_FROZEN, _END):
                self._trim()
            if tick == _PRUNED:
                self.pruned = self._checkpoint(_PRUNED)
        self.frozen = self._checkpoint(_FROZEN)
        return self._model(self._pruner.live)

    @property
    def taken(self) -> float:
        """The network's present size, which a roomy budget leaves below `size`."""
        return self._pruner.size()

    def _begin(self, network: Network) -> None:
        self._descent = Descent(network, self._problem.loss, decay=_DECAY)
        self._pruner = Pruner(self._descent, self._goal.prices)
        self._learn(10, 0.0)  # so that Adam knows each gradient's size

    def _learn(self, steps: int, rate: float) -> None:
        for _ in range(steps):
            self._descent.step(*next(self._feed), rate)

    def _checkpoint(self, tick: int) -> Checkpoint:
        return Checkpoint(self._descent.network(), self._inputs, tick, self._grids)

    # Pruning

    def _steer(self, tick: int, rate: float) -> None:
        """Pull so hard that the weights which stand clear of zero dwindle to `size` by themselves.

        A weight that was only drawn to zero can come back, as one that was pruned cannot.
        """
        standing = self._pruner.size((np.abs(self._descent.parameters) > rate).astype(np.float32))
        wanted = self.size * (1 + 3 * (1 - tick / _PRUNED) ** 2)
        self._pull = min(self._pull * min(max(standing / wanted, 0.7), 1.4) ** 0.6, 30)
        self._pull = max(self._pull, 0.05)

    def _prune(self, tick: int, full: float) -> None:
        if tick in _CALIBRATIONS:
            self._choose_grids()
            self._calibrate(3)
        if tick == _PRUNED:
            self._calibrate(2)
        if tick > _PRUNING:
            left = (_PRUNED - tick) / (_PRUNED - _PRUNING)
            # A little is kept in hand until the last, since pruning cannot be undone.
            size = self.size * (1.04 if left else 1) + max(full - self.size, 0) * left**1.5
            self._pruner.keep(self._pruner.within(size))
        used = in_use(self._descent.split(self._pruner.live))
        if tick <= _CALIBRATIONS[-1] and used[0].mean() * used[-1].mean() < 0.75:
            self._compact()

    def _compact(self) -> None:
        """Drop the inputs and neurons that are gone, so that each step gets cheaper."""
        used, grids = in_use(self._descent.split(self._pruner.live)), self._grids
        self._inputs = self._inputs.copy()
        self._inputs[self._inputs.copy()] = used[0]
        self._feed.narrow(used[0])
        self._begin(only(self._descent.network(), used))
        if grids:
            self._use_grids(_narrowed(grids, used))

    def _load(self, size: float) -> float:
        return self._goal.load(self._model(self._pruner.within(size)))

    def _calibrate(self, tries: int) -> None:
        """Move `size` toward the largest that fits, by asking the back end what some would cost."""
        alive, size = self._pruner.size(), self.size
        under = over = None
        for attempt in range(1, tries + 1):
            size = min(size, alive)
            load = self._load(size)
            if load <= 1 and (load > 0.985 or size in (alive, self._most)):
                size /= load
                break
            under, over = ((size, load), over) if load <= 1 else (under, (size, load))
            if under and over:
                size = under[0] + (over[0] - under[0]) * min(
                    (1 - under[1]) / (over[1] - under[1]), 0.7
                )
            else:
                size /= load**attempt  # a cost that has a fixed part moves less than the size
            size = self._allowed(size)
        self.size = self._allowed(size)

    def _allowed(self, size: float) -> float:
        return min(max(size, self._least), self._most)

    def _trim(self) -> None:
        """Prune until the model really fits, or is too small to be of use."""
        for attempt in range(12):
            size = self._pruner.size()
            if (load := self._load(size)) <= 1 or size <= self._least:
                return
            smaller = max(size / max(load, 1.002) ** (1.5**attempt), self._least)
            self._pruner.keep(self._pruner.within(smaller))

    # Rounding

    def _choose_grids(self) -> None:
        _, activation_bits, bits, powers_of_two = self._precision
        # Powers of two are far apart at the top, so most weights should lie lower down.
        widths = Widths(max(bits - 2, 2) if powers_of_two else bits, activation_bits)
        grids = self._lowering.lower(self._raw(self._descent.parameters), widths)[1]
        self._use_grids([replace(grid, bits=max(bits, 2)) for grid in grids])

    def _use_grids(self, grids: Sequence[Grid]) -> None:
        descent = self._descent
        self._grids = descent.grids = grids
        steps = self._problem.weight_steps(grids)
        steps[0] = steps[0][:, self._inputs]
        self._steps = np.ones_like(descent.parameters)
        for matrix, step in zip(descent.split(self._steps), steps, strict=True):
            matrix[:, :-1] = step

    def _nearest(self, places: Floats) -> Floats:
        """These weights, each at its nearest level."""
        weights, steps, levels = self._descent.parameters[places], self._steps[places], self._levels
        chosen = np.searchsorted((levels[1:] + levels[:-1]) / 2, np.abs(weights) / steps)
        return np.copysign(levels[chosen] * steps, weights)

    def _freeze(self, share: float) -> None:
        """Fix the weights that matter most first, while others can still make up for them."""
        descent, pruner = self._descent, self._pruner
        loose = np.flatnonzero(pruner.free * descent.is_weight > 0)
        count = len(loose) - int((pruner.live @ descent.is_weight) * (1 - share))
        weight = np.abs(descent.parameters[loose]) * descent.second_moment[loose] ** 0.25
        chosen = loose[np.argsort(-weight)[: max(count, 0)]]
        descent.parameters[chosen] = self._nearest(chosen)
        pruner.free[chosen] = 0
        pruner.live[chosen] = descent.parameters[chosen] != 0

    def _raw(self, parameters: Floats) -> Network:
        first, *rest = self._descent.network(parameters).layers
        weights = np.zeros((len(first.bias), len(self._inputs)))
        weights[:, self._inputs] = first.weights
        return self._problem.raw(Network([replace(first, weights=weights), *rest]))

    def _model(self, live: Floats) -> Model:
        """The integer model of the weights that are `live`."""
        parameters = self._descent.parameters * live
        places = np.flatnonzero(live * self._descent.is_weight > 0)
        parameters[places] = self._nearest(places)
        used = in_use(self._descent.split(parameters))
        network = only(self._raw(parameters), [np.ones_like(self._inputs), *used[1:]])
        return self._lowering.lower(network, _narrowed(self._grids, used))[0]


def _narrowed(grids: Sequence[Grid], used: Sequence[Floats]) -> list[Grid]:
    """The grids of only these hidden neurons. The first layer keeps every input."""
    found: list[Grid] = []
    for grid, kept in zip(grids, [*used[1:], np.ones(len(grids[-1].unit), bool)], strict=True):
        gives = replace(grid.gives, step=grid.gives.step[kept], zero=grid.gives.zero[kept])
        own = {key: getattr(grid, key)[kept] for key in ("unit", "origin", "shift")}
        given = found[-1].gives if found else grid.given
        found.append(replace(grid, given=given, gives=gives, **own))
    return found
