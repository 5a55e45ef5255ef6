"""Training by gradient descent, with a schedule that the data sets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.network import Network
from hwnn.progress import progress
from hwnn.training import splits
from hwnn.training.descent import Descent, random_network
from hwnn.training.problem import Batches, Problem
from hwnn.training.result import Trained
from hwnn.training.settings import Settings
from hwnn.training.sizing import Lowered

P = dict(
    rate=0.02,
    decay=0.02,
    batch=128,
    noise=0.1,
    most=4000,
    anneal=0.7,
    least=500,
    qrate=0.5,
    qsteps=1.0,
    gap=1.3,
    up=0.02,
    maxn=0.5,
)

Hook = Callable[[Descent, float], None]
"""Called after each step, with the share of the run that is done."""

_DEFAULT_WEIGHTS = 20_000
"""As many 8-bit weights as fit an Uno's flash beside the Arduino core."""
_CHECK_STEPS = 100
_LEAST_VALIDATED_ROWS = 80


@dataclass(frozen=True)
class Recipe:
    steps: int
    """The most steps at the full rate."""
    batch: int
    rate: float
    decay: float
    noise: float


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    problem = Problem(data, settings)
    run = Run(problem, rng)
    network = run.train()
    lowered = run.quantise(network)
    return Trained(lowered.model, problem.raw(network), problem.ranges, run.notes, run.curve)


def descend(
    descent: Descent, batches: Batches, rates: Iterable[float], hook: Hook | None = None
) -> None:
    """One step at each of the rates."""
    rates = list(rates)
    for done, (rate, batch) in enumerate(zip(rates, batches, strict=False), 1):
        descent.step(*batch, rate)
        if hook is not None:
            hook(descent, done / len(rates))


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
        hidden = (min(max(room, 8), 32 if problem.outputs <= 32 else 64),)
    shape = (inputs, *hidden, problem.outputs)
    weights = sum(a * b for a, b in pairwise(shape))
    limits.check(weights, limits.WEIGHTS, "weights", "use a smaller --hidden")
    activation = settings.activation or "relu"
    return random_network(shape, activation, problem.last, rng, gain=settings.slope or 1.0)


class Run:
    """Holds the rate until rows set aside stop improving, then lowers it to zero on all rows."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self.notes: list[str] = []
        self.curve: list[dict[str, float]] = []
        rows = len(problem.data)
        self.recipe = Recipe(
            steps=int(P["most"] * np.clip(rows / 15000, 0.5, 4) ** 0.5),
            batch=int(np.clip(rows // 8, 32, P["batch"])) * (2 if rows > 30000 else 1),
            rate=P["rate"] * min(1, (64 / problem.data.X.shape[1]) ** 0.5),
            decay=P["decay"],
            noise=P["noise"] if problem.labels else 0,
        )

    def train(self) -> Network:
        problem, recipe = self.problem, self.recipe
        descent = Descent(first_network(problem, self.rng), problem.loss, decay=recipe.decay)
        self.noise = recipe.noise
        held = self._hold(descent) if len(problem.data) >= _LEAST_VALIDATED_ROWS else 1000
        self.steps = max(int(held * P["anneal"]), P["least"])
        batches = Batches(problem, self.rng, size=recipe.batch, noise=self.noise)
        descend(descent, batches, np.linspace(recipe.rate, 0, self.steps, endpoint=False).tolist())
        self.notes.append(f"{held} {descent.steps} {self.noise:.2f}")
        return descent.network()

    def _hold(self, descent: Descent) -> int:
        problem, recipe = self.problem, self.recipe
        count = int(np.clip(len(problem.data) // 8, 20, 2000))
        kept, aside = splits.hold_out(problem.data, count, self.rng, by_class=bool(problem.labels))
        seen = self.rng.choice(kept, min(len(kept), max(count, 300)), replace=False)
        batches = Batches(problem, self.rng, size=recipe.batch, among=kept, noise=self.noise)
        average = descent.parameters.copy()
        best, least, best_step = average.copy(), np.inf, 0
        while descent.steps < min(recipe.steps, 1.3 * best_step + 500):
            for _ in range(_CHECK_STEPS // 10):
                descend(descent, batches, [recipe.rate] * 10)
                average += (descent.parameters - average) * max(0.1, 20 / (descent.steps + 10))
            network = descent.network(average)
            loss, validation = (
                problem.mean_loss(network.sums(problem.rows[rows, :-1]), rows)
                for rows in (seen, aside)
            )
            self.curve.append({"step": descent.steps, "loss": loss, "validation_loss": validation})
            if P["up"]:
                change = P["up"] if validation > P["gap"] * loss else -P["up"]
                batches.noise = float(np.clip(batches.noise + change, 0, P["maxn"]))
            if validation < least:
                best, least, best_step, self.noise = (
                    average.copy(),
                    validation,
                    descent.steps,
                    batches.noise,
                )
        descent.parameters[:] = best
        return best_step

    def quantise(self, network: Network) -> Lowered:
        problem, sizing, raw = self.problem, self.problem.sizing, self.problem.raw(network)
        rows = problem.sample
        X, sums = problem.data.X[rows], network.sums(problem.rows[rows, :-1])

        def damage(lowered: Lowered) -> float:
            disturbed = problem.standard_sums(lowered.sums(X))
            return problem.loss.damage(sums.T, disturbed.T, problem.targets[rows])

        usual = sizing.usual(raw)
        self.notes.append(f"d{damage(usual):.2f}")
        if damage(usual) <= 1:
            return next((x for x in sizing.cheaper(raw) if damage(x) <= 1), usual)
        descent = Descent(network, problem.loss)
        descent.grids = usual.grids
        descent.round_weights(problem.weight_steps(usual.grids), usual.grids[0].bits)
        batches = Batches(
            problem,
            self.rng,
            size=self.recipe.batch,
            noise=self.noise,
            rows=problem.coded_rows(usual.lowering),
        )
        descend(
            descent,
            batches,
            np.linspace(
                self.recipe.rate * P["qrate"], 0, int(self.steps * P["qsteps"]), endpoint=False
            ).tolist(),
        )
        tuned = Lowered(
            *usual.lowering.lower(problem.raw(descent.network()), usual.grids), usual.lowering
        )
        return min(
            usual, tuned, key=lambda x: problem.mean_loss(problem.standard_sums(x.sums(X)), rows)
        )
