"""Training by gradient descent, on a schedule that the data sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.network import Network
from hwnn.progress import progress
from hwnn.quantize import sample_rows
from hwnn.training import splits
from hwnn.training.batches import Batches
from hwnn.training.descent import Descent, random_network
from hwnn.training.problem import Problem
from hwnn.training.result import Trained
from hwnn.training.settings import Settings
from hwnn.training.sizing import Lowered

Hook = Callable[[Descent, float], None]
"""Called after each step, with the share of the steps that is done."""

_DEFAULT_WEIGHTS = 20_000
"""As many 8-bit weights as fit an Uno's flash beside the Arduino core."""
_CHECK_STEPS = 100
_LEAST_VALIDATED_ROWS = 80
_TABLE_ATTEMPTS = 8


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int
    """The most steps at the full rate."""
    batch: int
    rate: float
    decay: float
    noise: float

    @classmethod
    def suiting(cls, problem: Problem, network: Network) -> "Recipe":
        rows, inputs = problem.data.X.shape
        # Adam moves every weight alike, so a neuron with more inputs needs a lower rate.
        rate = 0.02 * min(64 / max(network.shape[:-1]), 1) ** 0.5
        # Noise stands in for more rows, and is safe where many inputs share the evidence.
        noise = min(0.25 * (inputs / 64) ** 0.75 * (3000 / rows) ** 0.25, 0.35)
        return cls(
            steps=int(4000 * np.clip(rows / 15_000, 0.5, 4) ** 0.5),
            batch=int(np.clip(rows // 12, 32, 256)),
            rate=rate if problem.settings.start is None else rate / 10,
            decay=0.05,
            noise=noise * problem.is_crisp,
        )


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    problem = Problem(data, settings)
    whole = problem.is_crisp and (len(data) < splits.LEAST_ROWS or splits.is_table(data))
    results = []
    # A table must be learnt exactly. A small network can miss, so it may start afresh.
    for attempt in range(_TABLE_ATTEMPTS if whole and len(data) <= 1024 else 1):
        run = Run(problem, rng, validated=not whole and len(data) >= _LEAST_VALIDATED_ROWS)
        if attempt or (whole and len(data) >= splits.LEAST_ROWS):
            steps = 1000 + 8 * min(len(data), 256)
            run.recipe = replace(run.recipe, steps=steps, noise=0.0, decay=0.01)
        with progress("Training", run.recipe.steps * 2) as advance:
            network = run.train(advance)
            lowered = run.quantise(network)
        trained = Trained(lowered.model, problem.raw(network), problem.ranges, run.notes, run.curve)
        results.append((run.mistakes(lowered) if whole else 0, attempt, trained))
        if not results[-1][0]:
            break
    return min(results)[-1]


def descend(
    descent: Descent, batches: Batches, rates: Sequence[float], hook: Hook | None = None
) -> None:
    """One step at each of the rates."""
    for done, (rate, batch) in enumerate(zip(rates, batches, strict=False), 1):
        descent.step(*batch, rate)
        if hook is not None:
            hook(descent, done / len(rates))


def falling(rate: float, steps: int) -> list[float]:
    return [rate * (1 - step / steps) for step in range(steps)]


def first_network(problem: Problem, rng: np.random.Generator) -> Network:
    """The standardised network that training starts from."""
    settings, inputs = problem.settings, problem.data.X.shape[1]
    if (start := settings.start) is not None:
        if (start.shape[0], start.shape[-1]) != (inputs, problem.outputs):
            raise InputError(
                f"the network has {start.shape[0]} inputs and {start.shape[-1]} outputs, but the "
                f"data needs {inputs} and {problem.outputs}; check the columns and the --target"
            )
        return problem.standard(start)
    hidden = settings.hidden
    if hidden is None:
        room = _DEFAULT_WEIGHTS // (inputs + problem.outputs) // 8 * 8
        roomy = problem.outputs > 32 or (not problem.is_crisp and inputs > 2)
        hidden = (min(max(room or _DEFAULT_WEIGHTS // inputs, 4), 64 if roomy else 32),)
    if not hidden:
        _refuse_idle_options(problem)
    shape = (inputs, *hidden, problem.outputs)
    weights = sum(a * b for a, b in pairwise(shape))
    limits.check(weights, limits.WEIGHTS, "weights", "use a smaller --hidden")
    # Training can reach any steepness from a start within a factor of 4.
    gain = (settings.slope or 1.0) ** 0.3
    return random_network(shape, settings.activation or "relu", problem.last, rng, gain=gain)


def _refuse_idle_options(problem: Problem) -> None:
    idle = [] if problem.settings.activation == problem.last else ["activation"]
    idle += [] if problem.last in ("sigmoid", "tanh") else ["activation_bits"]
    idle += [] if problem.is_crisp else ["slope"]
    problem.settings.refuse(idle, "--hidden 0 for these targets")


class Run:
    """Holds the rate until rows set aside stop improving, then lowers it to zero on all rows."""

    def __init__(self, problem: Problem, rng: np.random.Generator, *, validated: bool) -> None:
        self._problem, self._rng, self._validated = problem, rng, validated
        self._start = first_network(problem, rng)
        self.recipe = Recipe.suiting(problem, self._start)
        if not validated:
            steps, decay = (600, 0.05) if problem.is_crisp else (2000, 0.02)
            self.recipe = replace(self.recipe, steps=steps, decay=decay)
        self.notes: list[str] = []
        self.curve: list[dict[str, float]] = []
        self._watched = sample_rows(np.arange(len(problem.data)), 500)
        self._X = problem.data.X[problem.sample]
        self._closing_steps = self.recipe.steps

    def train(self, advance: Callable[[float], None]) -> Network:
        """The standardised float network."""
        problem, recipe = self._problem, self.recipe
        descent = Descent(self._start, problem.loss, decay=recipe.decay)
        rates = [recipe.rate] * recipe.steps + falling(recipe.rate, recipe.steps)
        if self._validated:
            useful = self._hold(descent, advance)
            self._closing_steps = max(useful, min(3 * useful, 1500))
            rates = falling(recipe.rate, self._closing_steps)
        batches = Batches(problem, self._rng, size=recipe.batch, noise=recipe.noise)
        for start in range(0, len(rates), _CHECK_STEPS):
            descend(descent, batches, rates[start : start + _CHECK_STEPS])
            loss = self._loss(descent.network(), self._watched)
            self.curve.append({"step": descent.steps, "loss": loss})
            advance(_CHECK_STEPS)
        return descent.network()

    def _hold(self, descent: Descent, advance: Callable[[float], None]) -> int:
        """Leave `descent` at its best, with the decay that it then had, and return that step."""
        problem, recipe = self._problem, self.recipe
        count = int(np.clip(len(problem.data) // 8, 20, 2000))
        kept, aside = splits.hold_out(problem.data, count, self._rng, by_class=bool(problem.labels))
        if not len(aside):
            return recipe.steps
        self._watched = sample_rows(kept, max(count // 2, 500))
        batches = Batches(problem, self._rng, size=recipe.batch, among=kept, noise=recipe.noise)
        average = descent.parameters.copy()  # far steadier than the weights at a high rate
        least, best, best_step, best_decay = np.inf, average.copy(), 0, descent.decay
        while descent.steps < min(recipe.steps, 1.3 * best_step + 800):
            for _ in range(_CHECK_STEPS // 10):
                descend(descent, batches, [recipe.rate] * 10)
                average += (descent.parameters - average) * max(0.1, 20 / (descent.steps + 10))
            network = descent.network(average)
            loss, validation = self._loss(network, self._watched), self._loss(network, aside)
            self.curve.append({"step": descent.steps, "loss": loss, "validation_loss": validation})
            advance(_CHECK_STEPS)
            if validation < least:
                least, best = validation, average.copy()
                best_step, best_decay = descent.steps, descent.decay
            if validation > max(1.03 * least, 1.25 * loss):  # overfitting
                descent.decay = min(descent.decay * 2, 3.0)
            elif validation < 1e-3 and not problem.is_crisp:  # exact data, which decay only bends
                descent.decay /= 2
        descent.parameters[:], descent.decay = best, best_decay
        return best_step

    def _loss(self, network: Network, rows: splits.Rows) -> float:
        return self._problem.mean_loss(network.sums(self._problem.rows[rows, :-1]), rows)

    def quantise(self, network: Network) -> Lowered:
        """The cheapest integer model that loses nothing measurable, or else the best."""
        problem, sizing, rows = self._problem, self._problem.sizing, self._problem.sample
        raw, sums = problem.raw(network), network.sums(problem.rows[rows, :-1])

        def damage(lowered: Lowered) -> float:
            return problem.loss.damage(sums.T, self._sums(lowered).T, problem.targets[rows])

        def shortfall(lowered: Lowered) -> float:
            """Above 1 where the loss is worth wider numbers."""
            if problem.is_crisp:
                return (self.mistakes(lowered) - problem.mistakes(sums, rows)) / 0.007
            ideal = problem.mean_loss(sums, rows)
            return (self._mean_loss(lowered) - ideal) / (0.1 * ideal + 2e-6)

        best = sizing.lower(raw, sizing.widths)
        if damage(best) <= 1 and shortfall(best) <= 1:
            harmless = (x for x in sizing.cheaper(raw) if damage(x) <= 1 and shortfall(x) <= 1)
            return next(harmless, best)
        best = min([best, *sizing.coarser(raw)], key=damage)
        best = min(best, self._tune(network, best), key=self._mean_loss)
        wider = iter(() if problem.settings.task == "anomaly" else sizing.wider(raw))
        while shortfall(best) > 1 and (candidate := next(wider, None)):
            best = min(best, candidate, key=shortfall)
        return best

    def _tune(self, network: Network, lowered: Lowered) -> Lowered:
        """Train on, with the inputs, weights and activations rounded as the integer model's are."""
        problem, recipe, grids = self._problem, self.recipe, lowered.grids
        descent = Descent(network, problem.loss)
        descent.grids = grids
        descent.round_weights(problem.weight_steps(grids), grids[0].bits)
        rows = problem.coded_rows(lowered.lowering)
        batches = Batches(problem, self._rng, size=recipe.batch, noise=recipe.noise, rows=rows)
        rate = recipe.rate * (0.5 if grids[0].bits <= 4 else 0.1)
        steps = max(self._closing_steps, 600) if grids[0].bits <= 4 else 600
        descend(descent, batches, falling(rate, steps))
        model, _ = lowered.lowering.lower(problem.raw(descent.network()), grids)
        return replace(lowered, model=model)

    def mistakes(self, lowered: Lowered) -> float:
        return self._problem.mistakes(self._sums(lowered), self._problem.sample)

    def _mean_loss(self, lowered: Lowered) -> float:
        return self._problem.mean_loss(self._sums(lowered), self._problem.sample)

    def _sums(self, lowered: Lowered) -> np.ndarray:
        return self._problem.standard_sums(lowered.sums(self._X))
