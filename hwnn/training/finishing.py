"""From a trained float network to the cheapest integer model that is as good."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hwnn.network import Floats, Network
from hwnn.training.batches import Batches
from hwnn.training.descent import Descent
from hwnn.training.problem import Problem
from hwnn.training.sizing import Lowered

_LOST_ACCURACY = 0.007
_LOST_ERROR = 0.1
"""Past these, rounding costs enough to be worth numbers wider than 8 bits, which are slower."""


class Finisher:
    """`batch`, `noise` and `rates` are for training on with rounded numbers, if that is needed."""

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        batch: int,
        noise: float,
        rates: Sequence[float],
    ) -> None:
        self._problem, self._rng = problem, rng
        self._batch, self._noise, self._rates = batch, noise, rates
        X = problem.data.X[problem.sample]
        self._sums = cache(lambda lowered: problem.standard_sums(lowered.sums(X)))

    def loss(self, lowered: Lowered) -> float:
        return self._problem.mean_loss(self._sums(lowered), self._problem.sample)

    def mistakes(self, lowered: Lowered) -> float:
        return self._problem.mistakes(self._sums(lowered), self._problem.sample)

    def lower(self, network: Network, unseen_loss: float) -> Lowered:
        """`unseen_loss` is the standardised network's on rows set aside, or 0."""
        problem, sizing, rows = self._problem, self._problem.sizing, self._problem.sample
        raw, sums = problem.raw(network), network.sums(problem.rows[rows, :-1])

        def damage(lowered: Lowered) -> float:
            return problem.loss.damage(sums.T, self._sums(lowered).T, problem.targets[rows])

        def shortfall(lowered: Lowered) -> float:
            return self._shortfall(lowered, sums, unseen_loss)

        best = sizing.lower(raw, sizing.widths)
        if damage(best) <= 1 and shortfall(best) <= 1:
            harmless = (x for x in sizing.cheaper(raw) if damage(x) <= 1 and shortfall(x) <= 1)
            return next(harmless, best)
        best = min([best, *sizing.coarser(raw)], key=damage)
        best = min(best, self._tune(network, best), key=self.loss)
        wider = iter(() if problem.settings.task == "anomaly" else sizing.wider(raw))
        while shortfall(best) > 1 and (candidate := next(wider, None)):
            best = min(best, candidate, key=shortfall)
        return best

    def _shortfall(self, lowered: Lowered, sums: Floats, unseen_loss: float) -> float:
        """Above 1 where the model is clearly worse than the float network, which gave `sums`."""
        problem, rows = self._problem, self._problem.sample
        if not problem.is_crisp:
            ideal = problem.mean_loss(sums, rows)
            allowed = _LOST_ERROR * max(ideal, unseen_loss) + 2e-6
            return (self.loss(lowered) - ideal) / allowed
        return (self.mistakes(lowered) - problem.mistakes(sums, rows)) / _LOST_ACCURACY

    def _tune(self, network: Network, lowered: Lowered) -> Lowered:
        """Train on, with the inputs, weights and activations rounded as the integer model's are."""
        problem, grids = self._problem, lowered.grids
        descent = Descent(network, problem.loss)
        descent.grids = grids
        descent.round_weights(problem.weight_steps(grids), grids[0].bits)
        rows = problem.coded_rows(lowered.lowering)
        batches = Batches(problem, self._rng, size=self._batch, noise=self._noise, rows=rows)
        descent.run(batches, self._rates)
        model, _ = lowered.lowering.lower(problem.raw(descent.network()), grids)
        return replace(lowered, model=model)
