"""One candidate's training, which is the unit of work that a worker is given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hwnn.fit.budget import Bill
from hwnn.fit.designs import Design
from hwnn.fit.frugal import Checkpoint, Goal, Run
from hwnn.fit.study import Study, Verdict
from hwnn.fit.targets import Target
from hwnn.model import Model
from hwnn.network import Network
from hwnn.training import backprop, trainer
from hwnn.training.descent import random_network
from hwnn.training.problem import Problem

_RATE = 0.05
_MOST_WEIGHTS = 110_000
"""Before pruning. It bounds the time of a step."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    target: Target
    design: Design | None = None
    """`None` for ordinary training, which prunes nothing."""
    widths: Mapping[str, Any] = field(default_factory=dict)
    """The options of ordinary training."""
    steps: int = 0
    size: float | None = None
    """What an earlier trial found to fit, in the units of the target's prices."""
    most: float = math.inf
    start: Checkpoint | None = None
    number: int = 0
    """Its place in the search, which seeds it and breaks ties."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    trial: Trial
    model: Model
    bill: Bill
    verdict: Verdict
    size: float = 0
    """What would fit, in the units of the target's prices."""
    taken: float = 0
    """What the network takes, in the same units."""
    pruned: Checkpoint | None = None
    frozen: Checkpoint | None = None
    network: Network | None = None
    """What ordinary training learnt, over raw readings."""

    @property
    def is_blind(self) -> bool:
        """Whether pruning has left nothing between the inputs and the answer."""
        return bool(self.frozen) and not all(x.nonzero_weights for x in self.model.layers)


def attempt(study: Study, trial: Trial) -> Candidate:
    """The result depends only on the arguments, wherever it runs."""
    with threadpool_limits(1, "blas"):
        if trial.design is None or study.problem is None:
            return _ordinary(study, trial)
        return _frugal(study, study.problem, trial, trial.design)


def _ordinary(study: Study, trial: Trial) -> Candidate:
    settings = replace(study.settings, **trial.widths)
    rng = np.random.default_rng(settings.seed)
    trained = trainer.learn(study.data.take(study.among), settings, rng)
    model = study.completed(trained.model)
    bill, verdict = trial.target.bill(model), study.judge(model)
    return Candidate(trial=trial, model=model, bill=bill, verdict=verdict, network=trained.network)


def _frugal(study: Study, problem: Problem, trial: Trial, design: Design) -> Candidate:
    rng = np.random.default_rng([study.settings.seed, trial.number])
    target, bills = trial.target, dict[int, Bill]()

    def bill(model: Model) -> Bill:
        if model.fingerprint not in bills:
            bills[model.fingerprint] = target.bill(study.completed(model))
        return bills[model.fingerprint]

    goal = Goal(
        load=lambda model: bill(model).load,
        prices=target.prices(design),
        size=trial.size or target.room,
        most=trial.most,
    )
    weights = min(target.room, trial.most) / goal.prices.first
    start = trial.start or checkpoint(_first_network(problem, design, weights, rng))
    run = Run(problem, study.lessons[design.lessons], design.precision, goal, start, rng)
    # Adam moves every weight alike, so a neuron with more inputs needs a lower rate.
    rate = _RATE * min(64 / len(start.inputs), 1) ** 0.5
    model = run.train(trial.steps, rate if study.settings.start is None else rate / 3)
    return Candidate(
        trial=trial,
        model=study.completed(model),
        bill=bill(model),
        verdict=study.judge(model),
        size=run.size,
        taken=run.taken,
        pruned=run.pruned,
        frozen=run.frozen,
    )


def checkpoint(network: Network) -> Checkpoint:
    return Checkpoint(network, np.ones(network.shape[0], bool))


def _first_network(
    problem: Problem, design: Design, weights: float, rng: np.random.Generator
) -> Network:
    """With about twice the neurons that so many weights can keep busy."""
    settings, inputs = problem.settings, problem.data.X.shape[1]
    if settings.hidden is not None or settings.start is not None:
        return backprop.first_network(problem, rng)
    most = max(_MOST_WEIGHTS // (inputs + problem.outputs), 4)
    usual = min(np.clip(3.3 * weights**0.5, 12, 128), most * 0.6)
    hidden = [max(min(round(usual * share), most), 2) for share in design.breadth]
    shape, gain = (inputs, *hidden, problem.outputs), (settings.slope or 1.0) ** 0.3
    return random_network(shape, settings.activation or "relu", problem.last, rng, gain=gain)
