"""What the report shows, and in which words."""

import base64
import io
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hwnn import summary
from hwnn.data import Dataset
from hwnn.model import Model
from hwnn.reporting import pictures, waveform
from hwnn.text import render
from hwnn.training import evaluate
from hwnn.training.scoring import answers, confusion

MOST_POINTS = 3_000
MOST_SATURATED = 12
MOST_LAYERS_DRAWN = 6


@dataclass(frozen=True)
class Image:
    source: str
    caption: str
    wide: bool


def page(model: Model, data: Dataset | None, name: str, trained_on: bool) -> str:
    rows = f"the {len(data or ()):,} rows {'of the training data' if trained_on else 'given'}"
    fresh = None if trained_on or data is None or data.y is None else data
    record, scores = model.training, []
    if record.get("score") is not None:
        measured = record.get("metric", "score"), record["score"], record.get("float_score")
        scores.append((record.get("scored_on"), *measured))
    if fresh:
        scores.append((rows, *evaluate(model, fresh), None))
    # The browser draws the text, in any script, and the salt makes the file repeatable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hwnn"}):
        return render(
            "report.html.j2",
            model=model,
            name=name,
            rows=rows,
            scores=scores,
            network=list(_network(model)),
            results=list(_results(model, data, fresh, rows)),
            saturated=data and _saturated(model, data),
            unused=summary.unused_inputs(model),
            boards=summary.board_fits(model),
            inference=_inference(model, data),
        )


def _network(model: Model) -> Iterator[Image]:
    caption = "Red links excite and blue ones inhibit."
    if max(model.shape) > pictures.MOST_NEURONS_DRAWN:
        caption += f" At most {pictures.MOST_NEURONS_DRAWN} neurons of each layer are drawn."
    yield _image(pictures.network(model), caption)
    side = math.isqrt(model.n_inputs)
    if side >= 5 and side**2 == model.n_inputs and model.window == 1:
        caption = f"The first neurons' weights, laid out as {side} by {side} pictures."
        yield _image(pictures.retinas(model.layers[0], side), caption)
    for number, layer in enumerate(model.layers[:MOST_LAYERS_DRAWN], 1):
        yield _image(pictures.weights(layer), f"The integer weights of layer {number}.")


def _results(
    model: Model, data: Dataset | None, fresh: Dataset | None, rows: str
) -> Iterator[Image]:
    record = model.training
    if sum(len(point) > 1 for point in record.get("curve", ())) > 1:
        yield _image(pictures.learning_curve(record["curve"]), "The learning curve.")
    if model.task == "classify" and (fresh or "confusion" in record):
        counts = confusion(model, fresh, answers(model, fresh.X)) if fresh else record["confusion"]
        caption = f"The confusion matrix on {rows if fresh else record.get('scored_on')}."
        yield _image(pictures.confusion(np.array(counts), model.labels), caption)
    few = data and data.sample(MOST_POINTS)
    if model.has_classes and model.n_inputs == 2:
        points = (few.X, few.y if model.task == "classify" else None) if few else ()
        yield _image(pictures.boundary(model, *points), "The integer model's decision boundary.")
    if data and model.task == "anomaly":
        figure = pictures.anomaly_scores(model.anomaly_score(data.X), model.threshold)
        yield _image(figure, f"Anomaly scores of {rows}.")
    if few and few.y is not None and model.task in ("regress", "associate"):
        columns = zip(model.values(few.X).T, few.y.reshape(len(few), -1).T, strict=True)
        for output, (predicted, true) in zip(model.outputs[:4], columns, strict=False):
            yield _image(pictures.residuals(predicted, true, output.name), f"Residuals on {rows}.")


def _saturated(model: Model, data: Dataset) -> list[dict[str, Any]]:
    """The channels whose readings most often fall outside their range."""
    sample = data.sample(2**22 // model.n_inputs)
    readings = model.encoder.readings(np.nan_to_num(sample.X), 40).reshape(-1, len(model.inputs))
    found: list[dict[str, Any]] = [
        {
            "name": channel.name,
            "lowest": channel.lowest,
            "highest": channel.highest,
            "below": np.mean(column < channel.lo),
            "above": np.mean(column > channel.hi),
        }
        for channel, column in zip(model.inputs, readings.T, strict=True)
    ]
    found.sort(key=lambda channel: -channel["below"] - channel["above"])
    return [channel for channel in found[:MOST_SATURATED] if channel["below"] or channel["above"]]


def _inference(model: Model, data: Dataset | None) -> Image | None:
    options = waveform.options_to_draw(model)
    if options is None:
        return None
    row = data.X[0] if data else [(i.lowest + i.highest) / 2 for i in model.row_inputs]
    caption = (
        f"The serial core with {options.lanes} lane{'s' * (options.lanes > 1)}, "
        f"simulated in Amaranth on {'the first row' if data else 'mid-range readings'}."
    )
    return _image(waveform.figure(model, row, options), caption, wide=True)


def _image(figure: Figure, caption: str, wide: bool = False) -> Image:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Image(source, caption, wide)
