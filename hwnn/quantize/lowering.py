"""From a float network over raw readings to the integer model, a layer at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwnn.errors import InputError
from hwnn.model import Input, Ints, Layer, Model, Output
from hwnn.model.encoding import Encoder
from hwnn.network import Dense, Floats, Network
from hwnn.quantize import grids
from hwnn.quantize.grids import Grid, Scale, Widths
from hwnn.quantize.inputs import sample_rows
from hwnn.quantize.rounding import Rounder

_CALIBRATION_ROWS = 4096


class Lowering:
    """Lowers networks over one encoding of the inputs. `fields` go to `Model`.

    A classifier ends in a linear layer of logits, or in a lone neuron that picks the second class
    when its sum is above zero. An anomaly network ends in a linear layer that gives the readings.
    """

    def __init__(self, X: Floats, inputs: Sequence[Input], **fields: Any) -> None:
        self._fields = {"task": "classify", "inputs": tuple(inputs), **fields}
        places = tuple(inputs) * fields.get("window", 1)
        self.encoder = Encoder(places)
        X = np.asarray(X)
        rows = sample_rows(X, _CALIBRATION_ROWS)
        if len(X) > len(rows) and len(places) <= 256:  # the sums must cover the ends of each range
            rows = np.concatenate([rows, X[X.argmin(axis=0)], X[X.argmax(axis=0)]])
        self._codes = self.encoder.codes(rows).astype(np.float64)
        self._rounder = Rounder(self._codes)
        self._tops = np.array([i.top for i in places])
        lo, hi, shift, exponent = np.array([(i.lo, i.hi, i.shift, i.exponent) for i in places]).T
        step = 2.0 ** (shift - exponent)
        # Measuring the zero point takes up the bias of the encoder's truncation.
        clamped = rows.clip(lo * 2.0**-exponent - step, hi * 2.0**-exponent + step)
        self.scale = Scale(step, (clamped - self._codes * step).mean(axis=0))
        """What the inputs' codes stand for."""

    def lower(self, network: Network, plan: Widths | Sequence[Grid]) -> tuple[Model, list[Grid]]:
        """Round onto the given grids, or onto the best ones for some widths."""
        codes, rounder, tops, given = self._codes, self._rounder, self._tops, self.scale
        layers, used = [], []
        for number, real in enumerate(network.layers):
            if isinstance(plan, Widths):
                dense = _over_codes(real, given, tops)
                grid, layer = self._fit(network, number, dense, given, codes, rounder, tops, plan)
            else:
                grid = plan[number]
                dense = _over_codes(real, grid.given, tops)
                layer = _layer(*self._round(dense, grid, rounder), dense, grid)
            layers.append(layer)
            used.append(grid)
            if number + 1 < len(network.layers):
                sums = (codes @ layer.weights.T.astype(float)).astype(np.int64) + layer.bias
                codes = layer.activate(sums).astype(np.float64)
                rounder, tops, given = Rounder(codes), layer.bounds(tops).output_tops, grid.gives
        return self._model(layers, used[-1]), used

    def _fit(
        self,
        network: Network,
        number: int,
        dense: Dense,
        given: Scale,
        codes: Floats,
        rounder: Rounder,
        tops: Ints,
        widths: Widths,
    ) -> tuple[Grid, Layer]:
        """The finest grid on which the layer's sums stay within their width."""
        task, last = self._fields["task"], number + 1 == len(network.layers)
        shared = last and task in ("classify", "cluster")
        sums, bits, output_bits = dense.sums(codes), widths.bits, widths.activation_bits
        if last:
            output_bits = widths.output_bits or output_bits
        else:
            output_bits = min(output_bits, grids.balanced_bits(len(dense.bias), bits, 32))
        raw = last and task != "anomaly" and dense.activation == "linear"
        origin = sums.mean(axis=0) * (raw and not shared)

        def grid_for(units: Floats) -> Grid:
            if raw:
                return grids.sum_grid(given, bits, units, origin)
            if last and task == "anomaly":
                top = 2 ** max(int(self._tops.max()).bit_length(), 1) - 1
                return grids.code_grid(given, bits, units, self.scale, top)
            if dense.activation in ("step", "sign"):
                return grids.step_grid(given, bits, units, dense.activation)
            if dense.activation in ("sigmoid", "tanh"):
                return grids.curve_grid(given, bits, units, dense, sums, output_bits)
            snug = task == "anomaly"
            return grids.ramp_grid(given, bits, units, dense, sums, output_bits, snug=snug)

        # An input that hardly moved in these rows may move in others.
        variances = rounder.variances + (tops / 32) ** 2
        units = grids.weight_units(dense.weights, variances, bits, shared=shared)
        # Training on the grid moves the weights, so 32-bit sums keep a bit in hand.
        limit = 2**15 - 1 if number in widths.short_sums else 2**30
        for _ in range(60):
            grid = grid_for(units)
            weights, bias = self._round(dense, grid, rounder)
            reach = np.maximum(
                bias + weights.clip(min=0) @ tops, -bias - weights.clip(max=0) @ tops
            )
            if reach.max() <= limit:
                return grid, _layer(weights, bias, dense, grid)
            units = np.where(
                reach > limit, np.maximum(grid.unit, units) * reach / limit * 1.02, units
            )
            if shared:
                units[:] = units.max()
        raise InputError(f"the sums of layer {number + 1} cannot fit; use fewer --input-bits")

    def _round(self, dense: Dense, grid: Grid, rounder: Rounder) -> tuple[Ints, Ints]:
        exact = dense.weights / grid.unit[:, None]
        weights = rounder(exact, grid.bits)
        bias = (dense.bias - grid.origin) / grid.unit + (exact - weights) @ rounder.mean
        lone = self._fields["task"] == "classify" and grid.top is None and len(bias) == 1
        if lone or dense.activation in ("step", "sign"):
            bias = np.ceil(bias - 1e-9)
        else:
            bias = np.floor(bias + 2.0**grid.shift / 2)  # so that the shift rounds to nearest
        return weights.astype(np.int64), bias.clip(-(2.0**61), 2.0**61).astype(np.int64)

    def _model(self, layers: Sequence[Layer], last: Grid) -> Model:
        fields = dict(self._fields)
        if fields["task"] == "classify" and last.table is not None:
            fields.setdefault("threshold", int(last.table[0] + last.table[-1]) // 2)
        model = Model(layers=layers, **fields)
        names: Sequence[str] = [output.name for output in model.outputs]
        if model.task == "anomaly":
            names = model.input_names
        elif len(model.targets) == model.n_outputs:
            names = model.targets
        outputs = list(map(Output, names, last.gives.step, last.gives.zero))
        return replace(model, outputs=outputs)


def _over_codes(layer: Dense, given: Scale, tops: Ints) -> Dense:
    """The same layer over codes. An input that is always code 0 gets no weight."""
    return layer.after(given.step * (tops > 0), given.zero)


def _layer(weights: Ints, bias: Ints, dense: Dense, grid: Grid) -> Layer:
    return Layer(weights, bias, grid.shift, grid.top, grid.table, dense.activation)
