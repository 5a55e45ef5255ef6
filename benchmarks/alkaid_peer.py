"""A model's layers as Verilog from alkaid, the generator that hwnn is measured against."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from alkaid.codegen import RTLModel
from alkaid.trace import FVArray, to_pipeline, trace

TOP = "peer"


@dataclass(frozen=True)
class Setting:
    ternary: bool = True
    guarded: bool = False
    """Whether its adder is edited, as hwnn's are written, so that Yosys cannot merge adders."""
    extra_depth: int | None = None
    """Its `hard_dc`: how many levels of adders it may have beyond the fewest. By default any."""


SETTINGS = {
    "default": Setting(),
    "edited": Setting(ternary=False, guarded=True),
    "edited, shallow": Setting(ternary=False, guarded=True, extra_depth=0),
}


@cache
def logic(model, setting):
    """alkaid's own graph of the layers, checked against the model."""
    tops = model.code_tops.astype(float)
    solver = {} if setting.extra_depth is None else {"hard_dc": setting.extra_depth}
    values = codes = FVArray.from_lhs(tops * 0, tops, np.ones_like(tops), solver_options=solver)
    for layer in model.layers:
        values = values @ layer.weights.T.astype(float) + layer.bias.astype(float)
        if layer.top is not None:
            values = (values * 2.0**-layer.shift).relu(f=0)
            fits = np.array([value.high <= layer.top for value in np.asarray(values)])
            clamped = values.quantize(0, layer.top.bit_length(), 0, overflow_mode="SAT")
            values = FVArray(np.where(fits, np.asarray(values), np.asarray(clamped)), solver)
    graph = trace(codes, values)
    rows = np.random.default_rng(0).integers(0, model.code_tops + 1, (500, model.n_inputs))
    if not np.array_equal(graph.predict(rows.astype(float)), model.run(rows).scores):
        raise SystemExit("alkaid's graph differs from the model")
    return graph


def verilog(model, setting, registers=0):
    graph = logic(model, setting)
    if registers:
        graph = to_pipeline(graph, registers + 1, verbose=False, reg_inp=False, reg_out=False)
    with TemporaryDirectory() as folder:
        RTLModel(graph, folder, TOP, ternary_fuse=setting.ternary).write()
        paths = sorted(Path(folder, "src").rglob("*.v"))
        sources = {path.stem: path.read_text() for path in paths if "wrapper" not in path.stem}
    if setting.guarded:
        sources["shift_adder"] = _guarded(sources["shift_adder"])
    return "\n".join(sources.values())


def _guarded(adder):
    def rewrite(match):
        total, a, sign, b = match.groups()
        low = int(sign == "+")
        return f"wire guard; assign {{{total}, guard}} = {{{a}, 1'b{low}}} {sign} {{{b}, 1'b0}};"

    return re.sub(r"assign (accum\S*) = (in0_ext\S*) ([+-]) (in1_ext[^\s;]*);", rewrite, adder)
