"""From a model trained elsewhere to the integer model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hwnn import fit
from hwnn.data import Dataset
from hwnn.errors import InputError, warn
from hwnn.importers.matching import read_original
from hwnn.importers.original import Original
from hwnn.importers.widths import USUAL_BITS, Trial, narrowest
from hwnn.model import Model
from hwnn.text import format_score
from hwnn.training import Settings, evaluate, splits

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
    window: int | None = None,
    bits: int | None = None,
    activation_bits: int | None = None,
    input_bits: int | None = None,
    seed: int = 0,
    board: Any = None,
    max_cycles: int | None = None,
    max_flash: int | None = None,
    max_luts: int | None = None,
    min_score: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Quantise a fitted scikit-learn estimator or pipeline, or the ONNX file at a path.

    `X` holds typical raw readings. Widths that are not given are 8 bits, or as many more as keep
    the original's answers on such rows. With targets `y`, the model is also fine-tuned.
    `task` and `labels` say what the outputs mean where the original does not.
    Budgets are those of `hwnn.train`. Without `y`, their search imitates the original.
    """
    widths = _given(bits=bits, activation_bits=activation_bits, input_bits=input_bits)
    budget = _given(board=board, max_cycles=max_cycles, max_flash=max_flash, max_luts=max_luts)
    budget |= _given(min_score=min_score, jobs=jobs, scheduler=scheduler)
    rng = np.random.default_rng(Settings.of(seed=seed, **widths).seed)
    original, data = read_original(source, X, y, task=task, labels=labels, window=window)
    if len(data) < 2:
        raise InputError("one row shows no input's range; give rows of typical readings")
    if activation_bits and not original.has_activations:
        raise InputError("--activation-bits has no effect on a model of one linear layer; drop it")
    least = _LEAST_TO_TUNE_APART if budget or data.y is not None else _LEAST_TO_HOLD_OUT
    kept, held = _split(data, original, least, min(len(data) // 5, _MOST_HELD_OUT), rng)
    if budget:
        return _fitted(original, kept, held, seed=seed, **widths, **budget)
    # Sums in another order would round differently.
    with threadpool_limits(1, "blas"):
        trial = narrowest(original, kept, widths, rng)
        if data.y is None:
            return _quantised(trial, original, kept, held, widths)
        return _fine_tuned(trial, original, kept, held, seed, rng)


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _split(
    data: Dataset, original: Original, least: int, count: int, rng: np.random.Generator
) -> tuple[Dataset, Dataset]:
    """Rows to choose on and `count` others to judge on, or all for both if they are too few."""
    if len(data) >= least:
        by_class = original.task == "classify"
        # By the original's answers too, so that a rare class is never held out altogether.
        kept, held = splits.hold_out(_taught(original, data), count, rng, by_class=by_class)
        if len(held):
            return data.take(kept), data.take(held)
    return data, data


def _taught(original: Original, data: Dataset) -> Dataset:
    """The rows with their own targets, or else with the original's answers."""
    if data.y is not None:
        return data
    answers = original.answers(data.X)
    if original.task == "classify":
        return replace(data, y=np.array(original.labels)[answers])
    return replace(data, y=answers[:, 0] if answers.shape[1] == 1 else answers)


def _quantised(
    trial: Trial, original: Original, kept: Dataset, held: Dataset, given: dict[str, int]
) -> Model:
    notes = []
    wide = [key for key, bits in trial.widths._asdict().items() if bits > USUAL_BITS]
    if flags := [f"--{key.replace('_', '-')} {USUAL_BITS}" for key in wide if key not in given]:
        notes.append(
            f"It took more than {USUAL_BITS} bits to keep the original's answers; "
            f"{' '.join(flags)} gives a smaller and faster model that keeps fewer."
        )
    if len(kept) < 100:
        notes.append(
            f"{len(kept)} rows set the inputs' ranges, and readings far outside them saturate; "
            "more rows are safer."
        )
    model = replace(trial.model, training={"rows": len(kept), "notes": notes})
    model = _scored(model, original, held, "calibration" if held is kept else "held-out")
    if (score := model.training["agreement"]) < (0.99 if original.decides else 0.999):
        cure = "give more bits" if given else "give more rows, without glitches"
        warn(
            f"against the original, the model's {model.training['metric']} is only {score:.4f}; "
            f"{cure}, or fine-tune it with --target"
        )
    return model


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
    model = fit.train(kept, test=test, seed=seed, **widths, **original.training_options)
    # A few rows can teach a good network less than they make it forget.
    if evaluate(trial.model, judges).value > evaluate(model, judges).value:
        notes = ["Fine-tuning did not help, so the original's weights are kept."]
        model = replace(trial.model, training={"rows": len(kept), "notes": notes})
    kind = "training" if held is kept else "validation" if test is judges else "held-out"
    return _scored(model, original, test, kind)


def _fitted(original: Original, kept: Dataset, held: Dataset, **options: Any) -> Model:
    taught, test = _taught(original, kept), _taught(original, held)
    model = fit.train(taught, test=test, **options, **original.training_options)
    return _scored(model, original, held, "training" if held is kept else "held-out")


def _scored(model: Model, original: Original, rows: Dataset, kind: str) -> Model:
    """With its score on the rows' targets, or where they have none, against the original."""
    agreement = original.agreement(model, rows.X)
    notes = [*original.notes, *model.training["notes"]]
    record = {**model.training, "agreement": agreement.value, "notes": notes}
    record["scored_on"] = f"{len(rows):,} {kind} rows"
    if rows.y is None:
        record.pop("float_score", None)
        record["scored_on"] += ", against the original"
        record["metric"], record["score"] = agreement
    else:
        record["metric"], record["score"] = evaluate(model, rows)
        shown = format_score(*agreement)
        notes.append(f"Against the original, its {agreement.metric} is {shown}.")
    return replace(model, training=record)
