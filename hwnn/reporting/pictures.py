"""Matplotlib figures of a model and of its results."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hwnn.model import Layer, Model

BLUE, RED, GREY = "#2166ac", "#b2182b", "#525d6b"
MOST_NEURONS_DRAWN = 16
MOST_CLASSES_NAMED = 32


def short(text: object, most: int = 18) -> str:
    """A user's text as one short line that Matplotlib will not read as mathematics."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return (line if len(line) <= most else line[: most - 1] + "…").replace("$", r"\$")


def _axes(height: float = 3.6) -> tuple[Figure, Axes]:
    figure = Figure((5, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def network(model: Model) -> Figure:
    """Neurons and their links. A large layer shows an even sample of its neurons."""
    figure, axes = _axes()
    shown = [np.linspace(0, n - 1, min(n, MOST_NEURONS_DRAWN)).astype(int) for n in model.shape]
    heights = [(len(picked) - 1) / 2 - np.arange(len(picked)) for picked in shown]
    for column, (layer, (sources, sinks)) in enumerate(
        zip(model.layers, pairwise(shown), strict=True)
    ):
        weights = layer.weights[np.ix_(sinks, sources)].ravel()
        strength = np.abs(weights) / max(np.abs(weights).max(), 1)
        links = [
            ((column, a), (column + 1, b)) for b in heights[column + 1] for a in heights[column]
        ]
        colours = np.where(weights > 0, RED, BLUE).tolist()
        axes.add_collection(
            LineCollection(links, colors=colours, linewidths=1.6 * strength**1.5, alpha=0.7)
        )
    for column, height in enumerate(heights):
        axes.scatter([column] * len(height), height, 60, "white", edgecolors=GREY, zorder=2)
    ends = (model.input_names, 0, -9, "right"), ([o.name for o in model.outputs], -1, 9, "left")
    for names, column, offset, side in ends:
        for index, height in zip(shown[column], heights[column], strict=True):
            place = (column % len(shown), height)
            axes.annotate(
                short(names[index], 14),
                place,
                (offset, 0),
                textcoords="offset points",
                ha=side,
                va="center",
                size=8,
            )
    kinds = ["inputs", *(layer.activation for layer in model.layers)]
    axes.set_xticks(
        range(len(kinds)), [f"{n}\n{k}" for n, k in zip(model.shape, kinds, strict=True)]
    )
    axes.set_yticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def weights(layer: Layer) -> Figure:
    figure, axes = _axes()
    reach = max(int(np.abs(layer.weights).max()), 1)
    image = axes.imshow(
        layer.weights, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    axes.set(xlabel="input", ylabel="neuron")
    axes.locator_params(integer=True, min_n_ticks=1)
    figure.colorbar(image)
    return figure


def retinas(layer: Layer, side: int) -> Figure:
    """The first neurons' weights as the square pictures that they look for."""
    count = min(layer.neurons, 32)
    columns = min(count, int(np.ceil(np.sqrt(count * 1.5))))
    mosaic = np.full((-(-count // columns), side + 1, columns, side + 1), np.nan)
    for neuron, row in enumerate(layer.weights[:count]):
        picture = row.reshape(side, side) / max(np.abs(row).max(), 1)
        mosaic[neuron // columns, :side, neuron % columns, :side] = picture
    figure, axes = _axes()
    flat = mosaic.reshape(-1, columns * (side + 1))
    axes.imshow(flat, "RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    axes.axis("off")
    return figure


def learning_curve(points: Sequence[Mapping[str, float | None]]) -> Figure:
    figure, axes = _axes()
    across, *series = dict.fromkeys(key for point in points for key in point)
    for key in series:
        known = [(p.get(across), p[key]) for p in points if p.get(key) is not None]
        axes.plot(*np.array(known, float).T, label=short(key.replace("_", " "), 30))
    if axes.dataLim.y0 > 0:
        axes.set_yscale("log")
    axes.set_xlabel(short(across))
    axes.legend(frameon=False)
    return figure


def confusion(counts: NDArray[Any], labels: Sequence[object]) -> Figure:
    figure, axes = _axes(4.4)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set(xlabel="answered", ylabel="true class")
    if len(labels) <= MOST_CLASSES_NAMED:
        names, size = [short(label) for label in labels], min(10, 160 / len(labels))
        upright = max(map(len, names)) * len(names) > 40
        axes.set_xticks(range(len(names)), names, size=size, rotation=90 * upright)
        axes.set_yticks(range(len(names)), names, size=size)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column,
                row,
                counts[row, column],
                ha="center",
                va="center",
                color=colour,
                size=size * 0.85,
            )
    return figure


def residuals(predicted: NDArray[Any], true: NDArray[Any], name: str) -> Figure:
    figure, axes = _axes()
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.scatter(true, predicted - true, 9, BLUE, alpha=0.5, linewidths=0, rasterized=True)
    axes.set(xlabel=f"true {short(name, 40)}", ylabel="predicted less true")
    return figure


def anomaly_scores(scores: NDArray[Any], threshold: int) -> Figure:
    figure, axes = _axes()
    axes.hist(scores, 40, color=BLUE, log=True)
    axes.axvline(threshold, color=RED, label="threshold")
    axes.set(xlabel="anomaly score", ylabel="rows")
    axes.legend(frameon=False)
    return figure


def boundary(model: Model, X: Any = None, y: Any = None) -> Figure:
    """The class that a two-input model answers everywhere, with rows `X` of classes `y` on top."""
    figure, axes = _axes(4.2)
    across, up = (
        np.linspace(i.lowest - margin, i.highest + margin, 300)
        for i in model.row_inputs
        for margin in [(i.highest - i.lowest) * 0.1 or 1]
    )
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    answers = np.array(model.run(model.encode(grid)).answers).reshape(len(up), len(across))
    palette = colormaps["tab10"](np.arange(len(model.labels)) % 10)
    extent = (across[0], across[-1], up[0], up[-1])
    axes.imshow(palette[answers], origin="lower", extent=extent, aspect="auto", alpha=0.25)
    rows = np.empty((0, 2)) if X is None else np.asarray(X)
    classes = model.predict(rows) if y is None else np.asarray(y)
    marks = [
        axes.scatter(
            rows[classes == label, 0],
            rows[classes == label, 1],
            s=60 if len(rows) < 40 else 12,
            color=colour,
            edgecolors="white",
            linewidths=0.4,
            rasterized=True,
        )
        for label, colour in zip(model.labels, palette, strict=True)
    ]
    if len(marks) <= 10:
        names = [short(label) for label in model.labels]
        columns = max(48 // (max(map(len, names)) + 6), 1)
        figure.legend(marks, names, loc="outside upper center", ncols=columns, frameon=False)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.set(xlabel=short(model.input_names[0], 40), ylabel=short(model.input_names[1], 40))
    return figure
