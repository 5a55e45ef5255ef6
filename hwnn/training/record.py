"""What `Model.training` holds, and the warnings that a poor result deserves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hwnn.data import Dataset
from hwnn.errors import warn
from hwnn.model import Model
from hwnn.model.columns import listing
from hwnn.network import Floats
from hwnn.quantize import sample_rows
from hwnn.training import scoring
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

_CURVE_POINTS = 60
_NOTABLE_LOSS = 0.02


@dataclass(frozen=True, eq=False)
class Exam:
    """Rows, and the answers that the integer model and the float network gave for them."""

    data: Dataset
    answers: Floats
    float_answers: Floats
    phrase: str

    @classmethod
    def of(cls, trained: Trained, data: Dataset, kind: str) -> "Exam":
        given = scoring.answers(trained.model, data.X), scoring.float_answers(trained, data.X)
        return cls(data, *given, f"{len(data):,} {kind} row{'s' * (len(data) != 1)}")


def record(
    trained: Trained, data: Dataset, exam: Exam, settings: Settings, notes: list[str]
) -> dict[str, Any]:
    """`data` is what the model learnt from."""
    model = trained.model
    metric, score = scoring.score(model, exam.data, exam.answers)
    float_score = scoring.score(model, exam.data, exam.float_answers).value
    if float_score - score > max(_NOTABLE_LOSS, 1.5 / len(exam.data)) and model.task != "anomaly":
        warn(
            f"rounding to integers lowered the {metric} from {float_score:.3f} to {score:.3f}; "
            "raise --bits, --activation-bits or --input-bits"
        )
    notes = [*notes, *trained.notes, *_width_notes(model, settings), *_range_notes(model, data)]
    facts = dict(trained.facts)
    if model.task == "recall" and score < 0.9:
        warn(
            f"only {score:.0%} of copies with an eighth of their bits flipped are recalled; "
            "store fewer or less alike patterns, or longer ones"
        )
    if model.has_classes:
        _warn_of_one_class(model, data)
    if model.task == "classify":
        counts = scoring.confusion(model, exam.data, exam.answers)
        facts["confusion"] = counts.tolist()
        notes += _class_notes(model, counts, len(exam.data))
    chosen = np.unique(np.linspace(0, len(trained.curve) - 1, _CURVE_POINTS).round().astype(int))
    curve = [trained.curve[index] for index in chosen] if trained.curve else []
    return {
        "metric": metric,
        "score": score,
        "float_score": float_score,
        "scored_on": exam.phrase,
        "rows": len(data),
        "rule": settings.rule,
        "seed": settings.seed,
        "notes": notes,
        "curve": [{key: _short(value) for key, value in point.items()} for point in curve],
        **facts,
    }


def _short(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.4g}")


def _warn_of_one_class(model: Model, data: Dataset) -> None:
    given = scoring.answers(model, sample_rows(data.X, 2000))
    # A rare class can be missing from a sample, so make sure on all rows.
    if not np.ptp(given) and (scoring.answers(model, data.X) == given[0]).all():
        warn(
            f"the model predicts one class only, {str(model.labels[given[0]])!r}, for every "
            "training row; check that the inputs tell the classes apart, or raise --hidden "
            "or --bits"
        )


def _width_notes(model: Model, settings: Settings) -> list[str]:
    bits = max(layer.weight_bits for layer in model.layers)
    if settings.bits is None and bits > 8:
        return [
            f"Used {bits}-bit weights and {model.input_bits}-bit inputs, since 8 bits lost "
            "accuracy; --bits 8 gives a smaller and faster model."
        ]
    if (settings.bits or 0) > max(bits + 1, 9) and any(x.weights.any() for x in model.layers):
        return [f"Narrowed the weights to {bits} bits, so that no sum can pass 32 bits."]
    return []


def _range_notes(model: Model, data: Dataset) -> list[str]:
    readings = data.X.reshape(-1, len(model.inputs))
    ends = np.array([readings.min(axis=0), readings.max(axis=0)], np.float64).T
    far, blurred = {}, []
    for channel, (low, high) in zip(model.inputs, ends, strict=True):
        room = 10 * (channel.highest - channel.lowest)
        if room and (low < channel.lowest - room or high > channel.highest + room):
            far[channel.name] = high if high > channel.highest + room else low
        if channel.top < 8 and 0 < high - low < max(abs(high) * 2.0**-21, 1e-29) and high % 1:
            blurred.append(channel.name)
    if blurred:
        warn(
            f"a device's 32-bit floats hardly tell apart the readings of {listing(blurred, 3)}; "
            "subtract their usual value, or rescale them"
        )
    if not far:
        return []
    return [
        f"Some readings of {listing(list(far), 3)} lie far outside the rest, such as "
        f"{next(iter(far.values())):g}, and are clamped."
    ]


def _class_notes(model: Model, counts: Floats, rows: int) -> list[str]:
    sizes, notes = counts.sum(axis=1), []
    if unknown := rows - int(sizes.sum()):
        warn(
            f"{unknown:,} test rows have a class that training never saw, and count as wrong; "
            f"the classes are {listing(model.labels)}"
        )
    present = np.flatnonzero(sizes)
    if len(present) > 1 and sizes.max() > 4 * sizes[present].min():
        found = counts.diagonal()[present] / sizes[present]
        worst = present[found.argmin()]
        notes.append(
            f"The classes are unbalanced: the mean of their accuracies is {found.mean():.1%}, and "
            f"{str(model.labels[worst])!r} has the lowest, {counts[worst, worst]:,} of "
            f"{sizes[worst]:,}."
        )
    return notes
