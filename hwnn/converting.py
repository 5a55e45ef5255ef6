"""A model trained elsewhere, as an integer model that keeps to a budget if there is one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from hwnn import fit
from hwnn.errors import one_of, warn
from hwnn.importers import Conversion, read_original
from hwnn.model import Model
from hwnn.text import format_score
from hwnn.training import Settings

_LIMITS = ("board", "max_cycles", "max_flash", "max_luts")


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
    **budget: Any,
) -> Model:
    """Quantise a fitted scikit-learn estimator or pipeline, or the ONNX file at a path.

    `X` holds typical raw readings. Widths that are not given are 8 bits, or as many more as keep
    the original's answers on such rows. With targets `y`, the model is also fine-tuned.
    `task` and `labels` say what the outputs mean where the original does not.

    `budget` is that of `hwnn.train`: `board`, `max_cycles` and so on. A model that passes it is
    pruned and trained until it fits, on `y` or else on the original's answers.
    """
    for key in budget:
        one_of("an option of convert", key, (*_LIMITS, "min_score", "jobs", "scheduler"))
    budget = {key: value for key, value in budget.items() if value is not None}
    settings = Settings.of(
        bits=bits, activation_bits=activation_bits, input_bits=input_bits, seed=seed
    )
    original, data = read_original(source, X, y, task=task, labels=labels, window=window)
    conversion = Conversion(original, data, settings)
    model = None
    if not budget:
        model = conversion.direct()
    elif "board" in budget and "min_score" not in budget:
        model = fit.if_it_fits(conversion.direct(), **{key: budget.get(key) for key in _LIMITS})
    cure = "give more bits" if conversion.widths else "give more rows, without glitches"
    if model is None:
        model, cure = conversion.trained_by(partial(fit.train, **budget)), "raise the budget"

    metric, score = model.training["metric"], model.training["score"]
    if data.y is None and score < budget.get("min_score", 0.99 if original.decides else 0.999):
        warn(
            f"against the original, the model's {metric} is only {format_score(metric, score)}; "
            f"{cure}, or fine-tune it with --target"
        )
    return model
