"""The widths to try for a trained network, cheapest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwnn.data import Dataset
from hwnn.model import Model
from hwnn.network import Floats, Network
from hwnn.quantize import Grid, Lowering, Ranges, Widths, balanced_bits
from hwnn.training.settings import Settings

_LARGEST_AVR = 2**18
"""Bytes of flash."""


@dataclass(frozen=True, eq=False)
class Lowered:
    model: Model
    grids: Sequence[Grid]
    lowering: Lowering

    def sums(self, X: Floats) -> Floats:
        """The real values of the last layer's sums, as rows by outputs."""
        values = self.lowering.encoder.codes(X).astype(np.float64)
        for layer in self.model.layers:
            sums = values @ layer.weights.T.astype(np.float64) + layer.bias
            values = layer.activate(sums.astype(np.int64)).astype(np.float64)
        last = self.grids[-1]
        if last.top == 1 or (self.model.has_classes and self.model.n_outputs == 1 and not last.top):
            return (sums - 0.5) * last.unit  # such a neuron turns between 0 and 1
        return (sums - (2.0**last.shift - 1) / 2) * last.unit + last.origin


class Sizing:
    """Lowers networks for some rows. A width that was given is never changed."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        ranges: Ranges,
        *,
        shared: bool = False,
        **fields: Any,
    ) -> None:
        self.data, self.settings, self.ranges, self._shared = data, settings, ranges, shared
        self._fields = {"task": settings.task, "window": data.window, **fields}
        self._fields.update(targets=data.targets, input_bits=settings.input_bits or 0)
        self._lowerings: dict[int, Lowering] = {}

    def lowering(self, input_bits: int | None = None) -> Lowering:
        bits = input_bits or self.settings.input_bits or 8
        if bits not in self._lowerings:
            inputs = self.ranges.inputs(bits, shared=self._shared)
            self._lowerings[bits] = Lowering(self.data.X, inputs, **self._fields)
        return self._lowerings[bits]

    def lower(
        self, network: Network, plan: Widths | Sequence[Grid], input_bits: int | None = None
    ) -> Lowered:
        lowering = self.lowering(input_bits)
        return Lowered(*lowering.lower(network, plan), lowering)

    @property
    def widths(self) -> Widths:
        """8 bits, or those that were given. Very short weights gain nothing from long inputs."""
        bits = self.settings.bits or 8
        given = self.settings.activation_bits
        return Widths(bits, given or (6 if bits <= 4 else 8), output_bits=given or 8)

    def cheaper(self, network: Network) -> Iterator[Lowered]:
        """With sums of 16 bits, which an 8-bit processor adds fastest: everywhere, then in part."""
        bits, depth = self.widths.bits, len(network.layers)
        if max(bits, self.settings.input_bits or 8) > 8 or network.weight_count > _LARGEST_AVR:
            return
        narrow = min(
            balanced_bits(max(network.shape[1:-1], default=1), bits, 16),
            self.widths.activation_bits,
        )
        choices = [range(depth), range(1), range(1, depth)] if depth > 1 else [range(1)]
        for short in choices:
            activation_bits = self.settings.activation_bits or (narrow if short[-1] else 8)
            if activation_bits <= 8:
                yield self.lower(
                    network, Widths(bits, activation_bits, short, self.widths.output_bits)
                )

    def coarser(self, network: Network) -> Iterator[Lowered]:
        """With fewer input bits. Beside a switch, a long code leaves its weights few levels."""
        tops = np.array([i.top for i in self.ranges.inputs(8, shared=self._shared)])
        if self.settings.input_bits is None and ((tops > 0) & (tops * 8 < tops.max())).any():
            for input_bits in (6, 5, 4, 3):
                yield self.lower(network, self.widths, input_bits)

    def wider(self, network: Network) -> Iterator[Lowered]:
        """Past 8 bits, where the widths were left open. Given weights keep inputs to 8 too."""
        given = self.settings
        if given.bits is None or given.bits > 8:
            for width in (12, 16):
                widths = Widths(given.bits or width, given.activation_bits or width)
                if width == 12:
                    yield self.lower(network, widths)
                # Inputs and weights share the 31 bits of a sum.
                room = balanced_bits(network.shape[0], widths.bits, 32)
                yield self.lower(network, widths, given.input_bits or min(width, room))
