"""One inference of the serial core, simulated and drawn cycle by cycle."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hwnn import engines, hdl
from hwnn.model import Ints, Model
from hwnn.options import Options
from hwnn.reporting.pictures import BLUE, GREY, RED

COMFORTABLE_CYCLES = 450
MOST_CYCLES = 4_000
MOST_CYCLES_NUMBERED = 48
_LANES = (1, 2, 4, 8, 16)

# The core's signals, each with its caption and whether it is signed.
TRACES = {
    "taken": ("reading taken", False),
    "i__payload": ("reading", True),
    "computing": ("computing", False),
    "neuron_row": ("neuron", False),
    "x_0": ("input, lane 0", False),
    "w_0": ("weight, lane 0", True),
    "accumulator": ("accumulator", True),
    "o__valid": ("result ready", False),
}


def options_to_draw(model: Model) -> Options | None:
    """The fewest lanes that give a readable picture, or `None` for too large a model."""
    if sum(layer.nonzero_weights for layer in model.layers) > MOST_CYCLES * _LANES[-1]:
        return None
    for lanes in _LANES:
        options = Options(lanes=lanes)
        latency = hdl.cost(model, options).latency
        if latency <= COMFORTABLE_CYCLES:
            break
    return options if model.n_inputs + latency <= MOST_CYCLES else None


def figure(model: Model, row: Any, options: Options) -> Figure:
    traces = simulate(model, row, options)
    heights = [3 if name == "accumulator" else 1 for name in traces]
    drawn = Figure((10, 0.5 * sum(heights) + 0.6), layout="constrained")
    panels = drawn.subplots(len(traces), sharex=True, height_ratios=heights)
    for axes, (name, values) in zip(panels, traces.items(), strict=True):
        _draw(axes, TRACES[name][0], values, RED if name == "accumulator" else BLUE)
    panels[-1].set_xlabel("clock cycle")
    panels[-1].locator_params("x", integer=True)
    return drawn


def simulate(model: Model, row: Any, options: Options) -> dict[str, Ints]:
    """Each signal's value in every cycle."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "wave.vcd")
        job = engines.Job(model=model, options=options, readings=model.readings([row]), vcd=path)
        engines.get("amaranth").run(job)
        return _sample(path.read_text("utf-8"))


def _sample(vcd: str) -> dict[str, Ints]:
    """The values just before each rising edge. pyvcd's reader refuses some of Amaranth's names."""
    declared = re.findall(r"\$var \w+ (\d+) (\S+) (\S+)", vcd)
    variables = {name: (code, int(bits)) for bits, code, name in reversed(declared)}
    now: dict[str, str] = {}
    cycles = []
    for vector, bit, code in re.findall(r"(?m)^(?:b([01]+) |([01]))(\S+)$", vcd):
        if bit == "1" and code == variables["clk"][0]:
            cycles.append(now.copy())
        now[code] = vector or bit
    traces = {}
    for name, (_, is_signed) in TRACES.items():
        if name in variables:
            code, bits = variables[name]
            values = np.array([int(cycle.get(code, "0"), 2) for cycle in cycles])
            traces[name] = values - (values >> (bits - 1) << bits) * is_signed
    return traces


def _draw(axes: Axes, caption: str, values: Ints, colour: str) -> None:
    axes.stairs(values, color=colour, baseline=None, linewidth=1.1)
    axes.stairs(values, color=colour, fill=True, alpha=0.12)
    axes.set_ylabel(caption, rotation=0, ha="right", va="center", size=9)
    axes.set_xlim(0, len(values))
    axes.set_yticks(sorted({min(values.min(), 0), values.max()}))
    axes.tick_params("y", labelsize=7, colors=GREY)
    axes.spines[["top", "right"]].set_visible(False)
    if len(values) <= MOST_CYCLES_NUMBERED:
        axes.margins(y=0.35)
        for cycle in np.flatnonzero(np.diff(values, prepend=0)):
            axes.text(cycle + 0.1, values[cycle], str(values[cycle]), size=6.5, va="bottom")
