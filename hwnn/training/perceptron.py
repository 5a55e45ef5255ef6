"""Rosenblatt's rule in integers, with an average of the weights and a pocket for noisy data."""

import numpy as np

from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.network import Dense, Floats, Network
from hwnn.progress import progress
from hwnn.quantize import Ranges
from hwnn.training.problem import class_indices
from hwnn.training.result import Trained
from hwnn.training.settings import Settings
from hwnn.training.sizing import Lowered, Sizing
from hwnn.training.splits import Rows

_MOST_CORRECTIONS = 6000
"""Blocks of rows to present, in all."""


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    labels, classes = class_indices(data, settings)
    activation = settings.activation or "linear"
    if activation not in (("linear", "step", "sign") if len(labels) == 2 else ("linear",)):
        raise InputError(
            f"--activation {activation} cannot be used with --rule perceptron for "
            f"{len(labels)} classes; drop one of them"
        )
    ranges = Ranges.of(data.X, data.channels)
    sizing = Sizing(data, settings, ranges, labels=labels)
    lowering = sizing.lowering()
    rows, gains, centres = _balanced(lowering.encoder.codes(data.X))
    weights, errors, curve = _run(rows, classes, len(labels), rng)

    over_codes = Dense(weights[:, :-1], weights[:, -1] * rows[0, -1], activation)
    over_codes = over_codes.after(gains, -centres)
    # The rule gives its sums no meaning, so scale a typical margin to a confident logit.
    margin = np.abs(rows[:2000] @ weights.T).mean() or 1.0
    scale = lowering.scale
    network = Network([over_codes.after(1 / scale.step, -scale.zero / scale.step)]).scaled(
        4 / margin
    )

    def mistakes(lowered: Lowered) -> int:
        return int(np.sum(lowered.model.run(lowered.model.encode(data.X)).answers != classes))

    best, wider = sizing.lower(network, sizing.widths), sizing.wider(network)
    allowed = errors + len(data) // 200 if errors else 0
    while mistakes(best) > allowed and (candidate := next(wider, None)):
        best = min(best, candidate, key=mistakes)
    note = _verdict(errors, len(curve), len(data))
    return Trained(best.model, network, ranges, [note], curve, {"converged": not errors})


def _balanced(codes: Floats) -> tuple[Floats, Floats, Floats]:
    """Whole numbers `codes * gains - centres` that are centred and alike in size, and a constant
    last column for the bias. On raw codes the rule would converge far more slowly.
    """
    tops = np.maximum(codes.max(axis=0), 1).astype(np.float64)
    gains = np.maximum(np.rint(32 / np.maximum(codes.std(axis=0), tops / 6)), 1)
    centres = np.rint(codes.mean(axis=0, dtype=np.float64) * gains)
    rows = np.empty((len(codes), codes.shape[1] + 1), np.float32)
    rows[:, :-1] = codes * gains.astype(np.float32) - centres.astype(np.float32)
    rows[:, -1] = max(round(float(rows[:2000, :-1].std()) * 2), 1)
    return rows, gains, centres


def _run(
    rows: Floats, classes: Rows, count: int, rng: np.random.Generator
) -> tuple[Floats, int, list[dict[str, float]]]:
    """The best weights that were met, how many rows they get wrong, and the errors by epoch.

    Doubles hold these integers exactly. The mistakes of a block of rows are corrected together.
    """
    block = int(np.clip(len(rows) // 100, 1, 256))
    blocks = -(-len(rows) // block)
    epochs = int(np.clip(_MOST_CORRECTIONS // blocks, 3, 1000))
    weights = np.zeros((1 if count == 2 else count, rows.shape[1]))
    pulls = np.array([[0.0], [1.0]]) if count == 2 else np.eye(count)
    total, pocket, fewest, improved, curve = weights.copy(), weights.copy(), len(rows) + 1, 0, []
    with progress("Training", epochs) as advance:
        for epoch in range(1, epochs + 1):
            order = rng.permutation(len(rows))
            for start in range(0, len(rows), block):
                chosen = order[start : start + block]
                inputs = rows.take(chosen, axis=0)
                answers = _answers(weights, inputs)
                weights += (pulls.take(classes[chosen], 0) - pulls.take(answers, 0)).T @ inputs
                total += epoch * weights  # later weights count for more
            for candidate in (total, weights):
                errors = _errors(candidate, rows, classes)
                if errors < fewest:
                    improved = epoch if errors < 0.99 * fewest else improved
                    pocket, fewest = candidate.copy(), errors
            curve.append({"step": epoch, "loss": fewest / len(rows)})
            advance(1)
            hopeless = fewest > len(rows) // 50 and (epoch - improved) * blocks > 1000
            if not fewest or hopeless:
                break
    return pocket, fewest, curve


def _answers(weights: Floats, rows: Floats) -> Rows:
    sums = rows @ weights.T
    return (sums[:, 0] > 0).astype(np.intp) if len(weights) == 1 else sums.argmax(axis=1)


def _errors(weights: Floats, rows: Floats, classes: Rows) -> int:
    return sum(
        int(np.count_nonzero(_answers(weights, rows[n : n + 1024]) != classes[n : n + 1024]))
        for n in range(0, len(rows), 1024)
    )


def _verdict(errors: int, epochs: int, rows: int) -> str:
    passes = f"{epochs:,} epoch{'s' * (epochs != 1)}"
    if not errors:
        return f"The perceptron converged after {passes}: it separates all {rows:,} training rows."
    return (
        f"The perceptron did not converge: no separating line was found in {passes}, and the best "
        f"one gets {errors:,} of {rows:,} training rows wrong. "
        "Try --hidden 8 or more in place of --rule perceptron."
    )
