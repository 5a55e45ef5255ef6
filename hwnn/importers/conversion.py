"""From a model trained elsewhere to the integer model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwnn.data import Dataset
from hwnn.errors import InputError, warn, whole_number
from hwnn.importers.matching import read_original
from hwnn.importers.original import Original
from hwnn.importers.widths import Trial, narrowest
from hwnn.model import Model
from hwnn.training import evaluate, splits, train

_LEAST_TO_HOLD_OUT = 500
_LEAST_TO_TUNE_APART = 40
_MOST_HELD_OUT = 5000


def convert(
    source: Any,
    X: Any,
    y: Any = None,
    *,
    task: str | None = None,
    labels: Sequence[Any] | None = None,
    bits: int | None = None,
    activation_bits: int | None = None,
    input_bits: int | None = None,
    seed: int = 0,
) -> Model:
    """Quantise a fitted scikit-learn estimator or pipeline, or the ONNX file at a path.

    `X` holds typical raw readings. Widths that are not given are the narrowest that keep the
    original's answers on such rows. With targets `y`, the model is also fine-tuned.
    `task` and `labels` say what the outputs mean where the original does not.
    """
    asked = {"bits": bits, "activation_bits": activation_bits, "input_bits": input_bits}
    given = {
        key: whole_number("--" + key.replace("_", "-"), value, 1, 16)
        for key, value in asked.items()
        if value is not None
    }
    rng = np.random.default_rng(whole_number("--seed", seed, 0, 2**64 - 1))
    original, data = read_original(source, X, y, task=task, labels=labels)
    if len(data) < 2:
        raise InputError("one row shows no input's range; give rows of typical readings")
    if activation_bits and [layer.activation for layer in original.network.layers] == ["linear"]:
        raise InputError("--activation-bits has no effect on a model of one linear layer; drop it")
    least = _LEAST_TO_HOLD_OUT if data.y is None else _LEAST_TO_TUNE_APART
    kept, held = _split(data, original, least, min(len(data) // 5, _MOST_HELD_OUT), rng)
    trial = narrowest(original, kept, given, rng)
    if data.y is None:
        return _quantised(trial, original, kept, held, given)
    return _fine_tuned(trial, original, kept, held, seed, rng)


def _split(
    data: Dataset, original: Original, least: int, count: int, rng: np.random.Generator
) -> tuple[Dataset, Dataset]:
    """Rows to choose on and `count` others to judge on, or all for both if they are too few."""
    if len(data) >= least:
        kept, held = splits.hold_out(data, count, rng, by_class=original.task == "classify")
        if len(held):
            return data.take(kept), data.take(held)
    return data, data


def _quantised(
    trial: Trial, original: Original, kept: Dataset, held: Dataset, given: dict[str, int]
) -> Model:
    metric, score = original.agreement(trial.model, held.X)
    notes = [*original.notes]
    if score < (0.99 if original.decides else 0.999):
        cure = "give more bits" if given else "give more rows, without glitches"
        warn(f"the model's {metric} is only {score:.4f}; {cure}, or fine-tune it with --target")
    if len(kept) < 100:
        notes.append(
            f"{len(kept)} rows set the inputs' ranges, and readings far outside them saturate; "
            "more rows are safer."
        )
    rows = "calibration" if held is kept else "held-out"
    record = {
        "metric": metric,
        "score": score,
        "agreement": score,
        "scored_on": f"{len(held):,} {rows} rows",
        "rows": len(kept),
        "notes": notes,
    }
    return replace(trial.model, training=record)


def _fine_tuned(
    trial: Trial,
    original: Original,
    kept: Dataset,
    held: Dataset,
    seed: int,
    rng: np.random.Generator,
) -> Model:
    widths = trial.widths._asdict()
    if len(original.network.layers) == 1:
        del widths["activation_bits"]
    judges, test = _split(held, original, 200, len(held) // 2, rng)
    model = train(kept, test=test, seed=seed, **widths, **original.training_options)
    record = dict(model.training)
    notes = [*original.notes, *record["notes"]]
    # A few rows can teach a good network less than they make it forget.
    if evaluate(trial.model, judges).value > evaluate(model, judges).value:
        model = trial.model
        record = {"rows": len(kept)}
        notes = [*original.notes, "Fine-tuning did not help, so the original's weights are kept."]
    metric, score = evaluate(model, test)
    agreement = original.agreement(model, test.X)
    notes.append(f"Its {agreement.metric} is {agreement.value:.4f}.")
    rows = "training" if held is kept else "validation" if test is judges else "held-out"
    record |= {
        "metric": metric,
        "score": score,
        "agreement": agreement.value,
        "scored_on": f"{len(test):,} {rows} rows",
        "notes": notes,
    }
    return replace(model, training=record)
