"""Rosenblatt's rule in integers, with an average of the weights and a pocket for noisy data."""

from functools import cache

import numpy as np

from hwnn import limits
from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.network import Dense, Floats, Network
from hwnn.progress import progress
from hwnn.quantize import Ranges, Widths, sample_rows
from hwnn.training import scoring, splits
from hwnn.training.problem import class_indices
from hwnn.training.result import Trained
from hwnn.training.settings import Settings
from hwnn.training.sizing import Lowered, Sizing
from hwnn.training.splits import Rows

_BLOCKS = 6000
"""Blocks of rows to present, in all."""
_PERSISTENCE = 8
"""How many times as long a small run may take while it has almost converged."""


def learn(data: Dataset, settings: Settings, rng: np.random.Generator) -> Trained:
    labels, classes = class_indices(data, settings)
    activation = settings.activation or "linear"
    if activation not in (("linear", "step", "sign") if len(labels) == 2 else ("linear",)):
        raise InputError(
            f"--activation {activation} cannot be used with --rule perceptron for "
            f"{len(labels)} classes; drop one of them"
        )
    limits.check(len(labels) * data.X.shape[1], limits.WEIGHTS, "weights", "use fewer inputs")
    ranges = Ranges.of(data.X, data.channels).separating(data.X, classes)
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

    @cache
    def mistakes(lowered: Lowered) -> int:
        return int(np.sum(scoring.answers(lowered.model, data.X) != classes))

    best, wider = sizing.lower(network, sizing.widths), sizing.wider(network)
    if not errors and settings.bits is None and splits.is_table(data):
        # No unseen row needs a margin, so a gate gets the small weights that a person would pick.
        narrow = (sizing.lower(network, Widths(bits)) for bits in range(2, 8))
        best = next((lowered for lowered in narrow if not mistakes(lowered)), best)
    allowed = errors + len(data) // 200 if errors else 0
    while mistakes(best) > allowed and (candidate := next(wider, None)):
        best = min(best, candidate, key=mistakes)
    note = _verdict(errors, len(curve), len(data))
    if not errors and (lost := mistakes(best)):
        note += f" Rounded to fewer bits, its weights get {lost:,} of them wrong; raise --bits."
    return Trained(best.model, network, ranges, [note], curve, {"converged": not errors})


def _balanced(codes: Floats) -> tuple[Floats, Floats, Floats]:
    """Whole numbers `codes * gains - centres` that are centred and alike in size, and a constant
    last column for the bias. On raw codes the rule would converge far more slowly.
    """
    tops = np.maximum(codes.max(axis=0), 1).astype(np.float64)
    # Bits all count alike, or a photocell that only noise ever lights would count most.
    spreads = np.maximum(sample_rows(codes, 4096).std(axis=0), np.maximum(tops / 6, 0.5))
    gains = np.maximum(np.rint(32 / spreads), 1)
    centres = np.rint(codes.mean(axis=0, dtype=np.float64) * gains)
    rows = np.empty((len(codes), codes.shape[1] + 1), np.float32)
    np.multiply(codes, gains, out=rows[:, :-1], casting="same_kind")
    rows[:, :-1] -= centres.astype(np.float32)
    rows[:, -1] = max(round(float(rows[:2000, :-1].std()) * 2), 1)
    return rows, gains, centres


def _run(
    rows: Floats, classes: Rows, count: int, rng: np.random.Generator
) -> tuple[Floats, int, list[dict[str, float]]]:
    """The best weights that were met, how many rows they get wrong, and the errors by epoch.

    Doubles hold these integers exactly. The mistakes of a block of rows are corrected together.
    """
    weights = np.zeros((1 if count == 2 else count, rows.shape[1]))
    block = int(np.clip(len(rows) // 100, 1, 256))
    blocks = -(-len(rows) // block)
    effort = min(20_000 / weights.size, 1) ** 0.5
    epochs = int(np.clip(_BLOCKS * effort // blocks, 3, 1000))
    pulls = np.array([[0.0], [1.0]]) if count == 2 else np.eye(count)
    total, pocket, fewest, improved, curve = weights.copy(), weights.copy(), len(rows) + 1, 0, []
    with progress("Training", epochs) as advance:
        for epoch in range(1, epochs * _PERSISTENCE + 1):
            order = rng.permutation(len(rows))
            for start in range(0, len(rows), block):
                chosen = order[start : start + block]
                inputs, right = rows.take(chosen, axis=0), classes[chosen]
                answers = _answers(weights, inputs)
                if len(wrong := np.flatnonzero(answers != right)):
                    weights += (pulls[right[wrong]] - pulls[answers[wrong]]).T @ inputs[wrong]
                total += epoch * weights  # later weights count for more
            for candidate in (total, weights):
                errors = _errors(candidate, rows, classes)
                if errors < fewest:
                    improved = epoch if errors < 0.99 * fewest else improved
                    pocket, fewest = candidate.copy(), errors
            curve.append({"step": epoch, "loss": fewest / len(rows)})
            advance(1)
            hopeless = fewest > len(rows) // 50 and (epoch - improved) * blocks > 1000
            nearly = weights.size <= 256 and fewest <= min(len(rows) // 200 + 1, 20)
            if not fewest or hopeless or (epoch >= epochs and not nearly):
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
