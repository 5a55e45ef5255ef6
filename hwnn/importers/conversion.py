"""From an imported float network to the integer model, with an honest score."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hwnn.data import Dataset
from hwnn.errors import InputError
from hwnn.importers.original import Original
from hwnn.importers.widths import USUAL_BITS, Choice, Trial, narrowest
from hwnn.model import Model
from hwnn.text import format_score
from hwnn.training import Settings, evaluate, splits, train

_LEAST_TO_HOLD_OUT = 500
_LEAST_TO_TRAIN_APART = 40
_MOST_HELD_OUT = 5000


class Conversion:
    """An original and its rows, of which some are held out where enough can be spared."""

    def __init__(self, original: Original, data: Dataset, settings: Settings) -> None:
        if len(data) < 2:
            raise InputError("one row shows no input's range; give rows of typical readings")
        if not original.has_activations:
            settings.refuse(["activation_bits"], "a model of one linear layer")
        self.widths = {key: bits for key in Choice._fields if (bits := getattr(settings, key))}
        """Those that the user gave."""
        self._original, self._data, self._seed = original, data, settings.seed
        self._rng = np.random.default_rng(settings.seed)

    def direct(self) -> Model:
        """The original's own network in integers, fine-tuned if the rows have targets."""
        tuned = self._data.y is not None
        kept, held = self._split(self._data, _LEAST_TO_TRAIN_APART if tuned else _LEAST_TO_HOLD_OUT)
        # Sums in another order would round differently.
        with threadpool_limits(1, "blas"):
            trial = narrowest(self._original, kept, self.widths, self._rng)
        if tuned:
            return self._fine_tuned(trial, kept, held)
        return self._scored(self._with_notes(trial, len(kept)), held, "held-out")

    def trained_by(self, trainer: Callable[..., Model]) -> Model:
        """What a function like `hwnn.train` makes of the original."""
        kept, held = self._split(self._data, _LEAST_TO_TRAIN_APART)
        options = {"seed": self._seed, **self.widths, **self._original.training_options}
        model = trainer(self._taught(kept), test=self._taught(held), **options)
        return self._scored(model, held, "held-out")

    def _split(self, data: Dataset, least: int, share: float = 0.2) -> tuple[Dataset, Dataset]:
        """Rows to choose on and a `share` to judge on, or all for both if they are too few."""
        if len(data) >= least:
            count = min(int(len(data) * share), _MOST_HELD_OUT)
            by_class = self._original.task == "classify"
            kept, held = splits.hold_out(self._taught(data), count, self._rng, by_class=by_class)
            if len(held):
                return data.take(kept), data.take(held)
        return data, data

    def _taught(self, data: Dataset) -> Dataset:
        """The rows with their own targets, or else with the original's answers."""
        if data.y is not None:
            return data
        answers = self._original.answers(data.X)
        if self._original.task == "classify":
            return replace(data, y=np.array(self._original.labels)[answers])
        return replace(data, y=answers[:, 0] if answers.shape[1] == 1 else answers)

    def _with_notes(self, trial: Trial, rows: int) -> Model:
        notes = []
        chosen = {**trial.widths._asdict(), **dict.fromkeys(self.widths, 0)}
        if wide := [key.replace("_", "-") for key, bits in chosen.items() if bits > USUAL_BITS]:
            flags = " ".join(f"--{key} {USUAL_BITS}" for key in wide)
            notes.append(
                f"It took more than {USUAL_BITS} bits to keep the original's answers; "
                f"{flags} gives a smaller and faster model that keeps fewer."
            )
        if rows < 100:
            notes.append(
                f"{rows} rows set the inputs' ranges, and readings far outside them saturate; "
                "more rows are safer."
            )
        return replace(trial.model, training={"rows": rows, "notes": notes})

    def _fine_tuned(self, trial: Trial, kept: Dataset, held: Dataset) -> Model:
        original, widths = self._original, trial.widths._asdict()
        if len(original.network.layers) == 1:
            del widths["activation_bits"]
        judges, test = self._split(held, 200, 0.5)
        model = train(kept, test=test, seed=self._seed, **widths, **original.training_options)
        # A few rows can teach a good network less than they make it forget.
        if evaluate(trial.model, judges).value > evaluate(model, judges).value:
            notes = ["Fine-tuning did not help, so the original's weights are kept."]
            model = replace(trial.model, training={"rows": len(kept), "notes": notes})
        return self._scored(model, test, "validation" if test is judges else "held-out")

    def _scored(self, model: Model, rows: Dataset, kind: str) -> Model:
        """With its score on the rows' targets, or where they have none, against the original."""
        agreement = self._original.agreement(model, rows.X)
        notes = [*self._original.notes, *model.training["notes"]]
        record = {**model.training, "agreement": agreement.value, "notes": notes}
        kind = "calibration" if rows is self._data else kind
        record["scored_on"] = f"{len(rows):,} {kind} rows"
        if rows.y is None:
            record["scored_on"] += ", against the original"
            record["metric"], record["score"] = agreement
        else:
            record["metric"], record["score"] = evaluate(model, rows)
            shown = format_score(*agreement)
            notes.append(
                f"Against the original, its {agreement.metric} is {shown}. If the original learnt "
                "from these rows, the score flatters both."
            )
        return replace(model, training=record)
