"""Training by gradient descent, on a schedule that the data sets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.network import Network
from hwnn.progress import progress
from hwnn.quantize import sample_rows
from hwnn.training import bends, splits
from hwnn.training.batches import Batches
from hwnn.training.descent import Descent, falling, random_network
from hwnn.training.finishing import Finisher
from hwnn.training.problem import Problem
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

_DEFAULT_WEIGHTS = 20_000
"""As many 8-bit weights as fit an Uno's flash beside the Arduino core."""
_LEAST_VALIDATED_ROWS = 80
_TABLE_ATTEMPTS = 8


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int
    """The most steps at the full rate."""
    interval: int
    """Steps between looks at the loss."""
    batch: int
    rate: float
    decay: float
    noise: float

    @classmethod
    def suiting(cls, problem: Problem, network: Network, *, validated: bool) -> "Recipe":
        rows, inputs = problem.data.X.shape
        # Adam moves every weight alike, so a neuron with more inputs needs a lower rate.
        rate = 0.02 * min(64 / max(network.shape[:-1]), 1) ** 0.5
        # Noise stands in for more rows, and is safe where many inputs share the evidence.
        noise = min(0.25 * (inputs / 64) ** 0.75 * (3000 / rows) ** 0.25, 0.35)
        steps, decay = 4000 * np.clip(rows / 15_000, 0.5, 4) ** 0.5, 0.05
        if not validated:
            steps, decay = (600, 0.05) if problem.is_crisp else (2000, 0.02)
        elif problem.is_crisp and rows < 500:  # so few are set aside that overfitting shows late
            decay = float(np.clip(5 * inputs / rows, decay, 0.6))
        # A large network learns more from each step, and takes far longer over it.
        effort = float(np.clip((50_000 / network.weight_count) ** 0.5, 0.2, 1))
        return cls(
            steps=int(steps * effort),
            interval=10 * round(10 * effort),
            batch=min(max(rows // 12, 32) * (1 if problem.is_crisp else 2), 256),
            rate=rate if problem.settings.start is None else rate / 10,
            decay=decay,
            noise=noise * problem.is_crisp,
        )


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    problem = Problem(data, settings)
    whole = problem.is_crisp and (len(data) < splits.LEAST_ROWS or splits.is_table(data))
    results = []
    # A table must be learnt exactly. A small network can miss, so it may start afresh.
    for attempt in range(_TABLE_ATTEMPTS if whole and len(data) <= 1024 else 1):
        run = Run(problem, rng, validated=not whole and len(data) >= _LEAST_VALIDATED_ROWS)
        small = run.weight_count <= _DEFAULT_WEIGHTS
        if small and (attempt or (whole and len(data) >= splits.LEAST_ROWS)):
            steps = 1000 + 8 * min(len(data), 256)
            run.recipe = replace(run.recipe, steps=steps, noise=0.0, decay=0.01)
        with progress("Training", run.recipe.steps * 2) as advance:
            trained, mistakes = run.finish(run.train(advance))
        results.append((mistakes if whole else 0, attempt, trained))
        if not results[-1][0] or not small:
            break
    return min(results)[-1]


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
        room = _DEFAULT_WEIGHTS // (inputs + problem.outputs)
        roomy = problem.outputs > 32 or (not problem.is_crisp and inputs > 2)
        # Fitting an Uno matters less than being able to tell the classes apart.
        least = int(np.clip(2 * problem.outputs**0.5, 4, 32))
        hidden = (min(max(room // 8 * 8 or room, least), 64 if roomy else 32),)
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
        self._problem, self._rng = problem, rng
        self._kept, self._aside = np.arange(len(problem.data)), np.arange(0)
        if validated:
            count, by_class = int(np.clip(len(problem.data) // 8, 20, 2000)), bool(problem.labels)
            self._kept, self._aside = splits.hold_out(problem.data, count, rng, by_class=by_class)
        self._watched = sample_rows(self._kept, max(len(self._aside) // 2, 500))
        self._start = first_network(problem, rng)
        self.weight_count = self._start.weight_count
        self.recipe = Recipe.suiting(problem, self._start, validated=len(self._aside) > 0)
        self._curve: list[dict[str, float]] = []
        self._closing_steps = self.recipe.steps
        self._unseen_loss = 0.0

    def train(self, advance: Callable[[float], None]) -> Network:
        """The standardised float network."""
        problem, recipe = self._problem, self.recipe
        descent = Descent(self._start, problem.loss, decay=recipe.decay)
        rates = [recipe.rate] * recipe.steps + falling(recipe.rate, recipe.steps)
        useful = 0
        if len(self._aside):
            useful = self._hold(descent, advance)
            self._closing_steps = max(useful, min(3 * useful, 15 * recipe.interval))
            rates = falling(recipe.rate, self._closing_steps)
        batches = Batches(problem, self._rng, size=recipe.batch, noise=recipe.noise)
        for start in range(0, len(rates), recipe.interval):
            descent.run(batches, some := rates[start : start + recipe.interval])
            loss = self._loss(descent, descent.parameters, self._watched)
            self._curve.append({"step": useful + start + len(some), "loss": loss})
            advance(recipe.interval)
        return descent.network()

    def _hold(self, descent: Descent, advance: Callable[[float], None]) -> int:
        """Leave `descent` at its best, with the decay that it then had, and return that step."""
        problem, recipe = self._problem, self.recipe
        batches = Batches(
            problem, self._rng, size=recipe.batch, among=self._kept, noise=recipe.noise
        )
        average = descent.parameters.copy()  # far steadier than the weights at a high rate
        least, best, best_step, best_decay = np.inf, average.copy(), 0, descent.decay
        while descent.steps < min(recipe.steps, 1.3 * best_step + 8 * recipe.interval):
            for _ in range(recipe.interval // 10):
                descent.run(batches, [recipe.rate] * 10)
                average += (descent.parameters - average) * max(0.1, 20 / (descent.steps + 10))
            loss, unseen = (self._loss(descent, average, x) for x in (self._watched, self._aside))
            self._curve.append({"step": descent.steps, "loss": loss, "validation_loss": unseen})
            advance(recipe.interval)
            if unseen < least:
                least, best = unseen, average.copy()
                best_step, best_decay = descent.steps, descent.decay
            if descent.decay > best_decay and loss > 1.5 * least:
                break  # the decay now costs more than the overfitting did
            if unseen > max(1.03 * least, 1.25 * loss):  # overfitting
                descent.decay = min(descent.decay * 2, 3.0)
            elif unseen < 1e-3 and not problem.is_crisp:  # exact data, which decay only bends
                descent.decay /= 2
        if problem.is_curve:
            # Few noisy rows of many inputs need more decay than so few rows set aside can show.
            scarcity = (self._start.shape[0] / len(problem.data)) ** 2 * recipe.batch
            best_decay = max(best_decay, min(35 * least * scarcity, 1.0))
        # The steps after the best are undone, so the curve shows only those that made the model.
        del self._curve[best_step // recipe.interval :]
        descent.parameters[:], descent.decay, self._unseen_loss = best, best_decay, least
        return best_step

    def _loss(self, descent: Descent, parameters: np.ndarray, rows: splits.Rows) -> float:
        return self._problem.mean_loss(descent.sums(self._problem.rows[rows], parameters), rows)

    def finish(self, network: Network) -> tuple[Trained, float]:
        """The integer model, and the share of the training rows that it gets wrong."""
        problem, recipe = self._problem, self.recipe
        narrow = problem.sizing.widths.bits <= 4
        finisher = Finisher(
            problem,
            self._rng,
            batch=recipe.batch,
            noise=recipe.noise,
            rates=falling(
                recipe.rate * (0.5 if narrow else 0.1),
                max(self._closing_steps * narrow, 6 * recipe.interval),
            ),
        )
        options = [(network, finisher.lower(network, self._unseen_loss))]
        if problem.is_curve and len(self._aside):
            parts = sample_rows(self._kept, 4096), self._aside
            kept, aside = ((problem.rows[x, :-1], problem.targets[x]) for x in parts)
            if (moved := bends.moved(network, kept, aside, self._rng)) is not network:
                options.append((moved, finisher.lower(moved, 0.0)))
        network, lowered = min(options, key=lambda option: finisher.loss(option[1]))
        trained = Trained(lowered.model, problem.raw(network), problem.ranges, curve=self._curve)
        return trained, finisher.mistakes(lowered) if problem.is_crisp else 0.0
