"""Tables that hold one neuron after another: every weight, or only those that are not zero."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwnn.c.packing import WORD
from hwnn.c.plan import Stage
from hwnn.model import Ints, Layer

_MOST_ENTRIES = 8
_LEAST_GAP_BITS = 3
_DENSEST = 0.6


@dataclass(frozen=True, eq=False)
class DenseRows:
    """For each neuron, its bias and then its weights, `entries` to a word and the first lowest."""

    layer: Layer
    entries: int

    @property
    def bits(self) -> int:
        return 32 // self.entries

    @property
    def title(self) -> str:
        return f"rows of {self.bits}-bit weights"

    @property
    def row_words(self) -> int:
        return 1 + -(-self.layer.inputs // self.entries)

    @property
    def table_words(self) -> int:
        return self.layer.neurons * self.row_words

    def table(self) -> Ints:
        weights = np.pad(self.layer.weights, ((0, 0), (0, -self.layer.inputs % self.entries)))
        words = _packed(weights.ravel(), self.entries).reshape(len(weights), -1)
        return np.column_stack([self.layer.bias & WORD, words]).ravel()


@dataclass(frozen=True, eq=False)
class SparseRows:
    """For each neuron, its bias, the bytes that follow, and words of `entries`.

    An entry has a weight in its top `weight_bits`. Below is the byte at which its input lies or,
    if that does not fit, the gap from the input before. Zero weights bridge longer gaps.
    """

    stage: Stage
    entries: int
    weight_bits: int

    @property
    def bits(self) -> int:
        return 32 // self.entries

    @property
    def place_bits(self) -> int:
        return self.bits - self.weight_bits

    @property
    def has_gaps(self) -> bool:
        return self.stage.layer.inputs * self.stage.input_bytes > 2**self.place_bits

    @property
    def title(self) -> str:
        return f"sparse rows of {self.bits}-bit entries"

    @cached_property
    def _weights(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Of each that is not zero: its neuron, its value, its place, and the bridges before it."""
        neurons, inputs = np.nonzero(self.stage.layer.weights)
        values, places = self.stage.layer.weights[neurons, inputs], inputs * self.stage.input_bytes
        if not self.has_gaps:
            return neurons, values, places, np.zeros_like(places)
        is_first = np.diff(neurons, prepend=-1) > 0
        gaps = np.where(is_first, places, np.diff(places, prepend=0))
        bridges = np.maximum(gaps - 1, 0) // self._longest_gap
        return neurons, values, gaps - bridges * self._longest_gap, bridges

    @property
    def _longest_gap(self) -> int:
        return 2**self.place_bits - self.stage.input_bytes

    @cached_property
    def _counts(self) -> Ints:
        neurons, _, _, bridges = self._weights
        return np.bincount(neurons, bridges + 1, self.stage.layer.neurons).astype(np.int64)

    @cached_property
    def words(self) -> Ints:
        """Of entries, for each neuron. Each has at least one."""
        return np.maximum(-(-self._counts // self.entries), 1)

    @property
    def table_words(self) -> int:
        return int((self.words + 2).sum())

    def table(self) -> Ints:
        _, values, places, bridges = self._weights
        entries = np.full(self._counts.sum(), self._longest_gap)
        entries[np.cumsum(bridges + 1) - 1] = values << self.place_bits | places
        ends = np.cumsum(self._counts)
        entries = np.insert(entries, ends.repeat(self.words * self.entries - self._counts), 0)
        heads = np.column_stack([self.stage.layer.bias & WORD, 4 * self.words]).ravel()
        starts = np.cumsum(self.words) - self.words
        return np.insert(_packed(entries, self.entries), starts.repeat(2), heads)


def dense_rows(stage: Stage) -> list[DenseRows]:
    most = min(32 // stage.layer.weight_bits, _MOST_ENTRIES, stage.layer.inputs)
    return [DenseRows(stage.layer, entries) for entries in sorted({min(most, 4), most})]


def sparse_rows(stage: Stage) -> list[SparseRows]:
    """Those worth pricing, if the layer is pruned."""
    layer, found = stage.layer, []
    if layer.nonzero_weights > _DENSEST * layer.weights.size:
        return []
    for entries in (4, 3, 2, 1):
        # Fields of a whole byte are the cheapest to take out.
        bytewise = entries == 2 and layer.inputs * stage.input_bytes <= 256
        bits = max(layer.weight_bits, 8 if bytewise else 16 if entries == 1 else 1)
        if 32 // entries - bits >= _LEAST_GAP_BITS:
            found.append(SparseRows(stage, entries, bits))
    return found[:3]


def _packed(fields: Ints, entries: int) -> Ints:
    bits = 32 // entries
    return ((fields & 2**bits - 1).reshape(-1, entries) << np.arange(entries) * bits).sum(axis=1)
