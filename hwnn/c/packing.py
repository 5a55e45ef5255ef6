"""How a 32-bit chip holds several weights in a word, and several sums in a register.

Multiplying an input by `w0 + (w1 << 16)` gives two products at once, side by side in *lanes*. All
of it wraps around at 32 bits, and only the finished sums must fit their lanes. Each is *lifted*
into its lane's unsigned range, and lowered again when it is taken out.

Where weights are narrower than lanes, a word interleaves the weights of several registers, in
*slices*. These are stored less the layer's least weight, so that a mask can part them, and that
weight times the total of the inputs is added afterwards. The lowest slice needs no mask: it is
multiplied with the others still in it, and their finished sums are *peeled* off.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from hwnn.c.plan import Stage
from hwnn.model import Ints

WORD = 2**32 - 1
_MOST_LIFT = 2**23
"""A lift shares a word with its neuron's shift."""


@dataclass(frozen=True)
class Packing:
    lanes: int = 1
    slices: int = 1
    pairs: bool = False
    """A word's halves belong to two inputs, for an instruction that adds both products."""
    one_product: bool = False
    """Products fit their slices too, so one multiplication serves the whole word."""

    @property
    def width(self) -> int:
        """Of a lane, or of one of a pair."""
        return 16 if self.pairs else 32 // self.lanes

    @property
    def bits(self) -> int:
        """Of a stored weight."""
        return self.width // self.slices

    @property
    def lane_ones(self) -> int:
        return sum(1 << lane * self.width for lane in range(self.lanes))

    @property
    def mask(self) -> int:
        """Picks the lowest slice."""
        return (2**self.bits - 1) * (0x10001 if self.pairs else self.lane_ones)

    def is_signed(self, place: int) -> bool:
        """Whether a slice holds its weights as they are."""
        return self.slices == 1 or (self.pairs and self.slices == 2 and place == 1)

    def peels(self, sums: int) -> Iterator[tuple[int, int, int]]:
        """The steps `sum[a] -= sum[b] << shift` that finish a block of `sums` registers."""
        if self.pairs and self.slices > 2:
            return  # The multiplier would read a sign into the top slice, so all are masked.
        for index in range(sums):
            if place := index % self.slices:
                # Slices of a lone lane are only shifted, so each holds all those above it.
                below = 1 if self.lanes == 1 else place
                yield index - below, index, below * self.bits

    @property
    def title(self) -> str:
        parts = {1: "", 2: "two", 3: "three", 4: "four"}[self.lanes]
        kind = "pairs" if self.pairs else f"{parts} lanes" if parts else "columns"
        return f"{kind} of {self.bits}-bit weights"


def packings(stage: Stage, *, most_sums: int, pairs: bool = False) -> list[Packing]:
    """The exact ways to pack a layer that are worth pricing, with `most_sums` registers."""
    weights, top = stage.layer.weights, int(stage.bounds.input_tops.max())
    least, most = int(weights.min()), int(weights.max())
    spread = max(most - least, 1)
    lanes = max(min(32 // max(int(stage.sum_bits.max()), 1), 4, stage.layer.neurons), 1)
    if max(-stage.bounds.low.min(), stage.bounds.high.max()) >= _MOST_LIFT - 2**16:
        lanes = 1

    def slicings(width: int) -> list[int]:
        finest = max(min(width // spread.bit_length(), most_sums), 1)
        useful = {1, 2, 4, finest} if width == 32 else {1, 2, finest}
        return sorted(slices for slices in useful if slices <= finest)

    # A whole word for a narrow weight would cost more in flash reads than it saves.
    found = [
        Packing(lanes, slices)
        for slices in slicings(32 // lanes)
        if lanes * slices > 1 or spread > 255
    ]
    if lanes == 1:
        found += [
            Packing(1, slices, one_product=True)
            for slices in slicings(32)[1:]
            if spread * top < 2 ** (32 // slices)
        ]
    if pairs and top < 2**15:
        bytes_fit = least >= -128 and most < 128
        found += [Packing(1, slices, True) for slices in slicings(16) if slices != 2 or bytes_fit]
    return found


def blockings(stage: Stage, packing: Packing, most_sums: int) -> list[tuple[int, ...]]:
    """Ways to share a layer's sums among blocks: padded to one size, or with a shorter last."""
    sums = -(-stage.layer.neurons // packing.lanes)
    if sums <= most_sums:
        return [(sums,)]
    words = -(-sums // packing.slices)
    blocks = -(-words // (most_sums // packing.slices))
    each = -(-words // blocks) * packing.slices
    full, rest = divmod(sums, each)
    return [(each,) * blocks] + [(each,) * full + (rest,)] * (rest > 0)


def lifts(stage: Stage, lanes: int) -> Ints:
    """What each neuron's sum is raised by in its lane: the roundest number that will do."""
    if lanes == 1:
        return np.zeros(stage.layer.neurons, np.int64)
    least, most = -stage.bounds.low, 2 ** (32 // lanes) - 1 - stage.bounds.high
    places = np.arange(24)[:, None]
    rounded = most >> places << places
    return np.where(rounded >= least, rounded, most).min(axis=0)


def finishing_words(stage: Stage, lanes: int) -> Ints:
    """For each neuron, its shift in the low byte and minus its lift above."""
    return (-lifts(stage, lanes) << 8 | stage.layer.shift) & WORD


def input_steps(stage: Stage, *, pairs: bool) -> Ints:
    """The inputs of each multiplication, in order. An absent partner is `layer.inputs`."""
    count = stage.layer.inputs
    if not pairs:
        return np.arange(count)[:, None]
    group = 4 // stage.input_bytes
    whole = count - count % group
    # A word of four bytes parts most cheaply into its even and its odd ones.
    paired = np.arange(whole).reshape(-1, 2, group // 2).transpose(0, 2, 1).reshape(-1, 2)
    return np.vstack(
        [paired, np.column_stack([np.arange(whole, count), [count] * (count - whole)])]
    )


@dataclass(frozen=True, eq=False)
class PackedLayer:
    stage: Stage
    packing: Packing
    blocks: tuple[int, ...]
    """How many registers of sums each block has. A block makes one pass over the inputs."""

    @cached_property
    def floor(self) -> int:
        """What slices that are not signed are stored less."""
        return 0 if self.packing.slices == 1 else int(self.stage.layer.weights.min())

    @cached_property
    def steps(self) -> Ints:
        return input_steps(self.stage, pairs=self.packing.pairs).astype(np.int64)

    @cached_property
    def runs(self) -> tuple[tuple[int, int], ...]:
        """Each size of block, and how many have it."""
        return tuple((sums, len(list(run))) for sums, run in groupby(self.blocks))

    def idle(self, inputs: Ints) -> NDArray[np.bool_]:
        """For each row and step, whether the step has only zeros to multiply."""
        if not self.packing.pairs:
            return np.equal(inputs, 0)
        first, second = self.steps.T
        # An absent partner stands in as the input itself.
        return np.equal(
            inputs[:, first] | inputs[:, np.where(second < inputs.shape[1], second, first)], 0
        )

    @cached_property
    def always_idle(self) -> int:
        return int(self.idle(self.stage.bounds.input_tops[None]).sum())

    @property
    def correction(self) -> int:
        """What a register gains for each unit in the total of the inputs."""
        return self.floor * self.packing.lane_ones & WORD

    def words_per_step(self, sums: int) -> int:
        return -(-sums // self.packing.slices)

    @cached_property
    def table_words(self) -> int:
        return sum(sums + len(self.steps) * self.words_per_step(sums) for sums in self.blocks)

    def table(self) -> Ints:
        """For each block, what its sums start at and then the words of each step."""
        layer, packing = self.stage.layer, self.packing
        padding = sum(self.blocks) * packing.lanes - layer.neurons
        places = np.arange(packing.lanes) * packing.width
        starts = np.pad(layer.bias + lifts(self.stage, packing.lanes), (0, padding))
        starts = (starts.reshape(-1, packing.lanes) << places).sum(axis=1)
        weights = np.pad(layer.weights, ((0, padding), (0, 1)))
        weights = weights.reshape(len(starts), packing.lanes, -1)
        parts, first = [], 0
        for sums in self.blocks:
            begun = starts[first : first + sums] & WORD
            for holder, held, shift in reversed(list(packing.peels(sums))):
                begun[holder] = (begun[holder] + (begun[held] << shift)) & WORD
            parts += [begun, self._words(weights[first : first + sums], places).ravel()]
            first += sums
        return np.concatenate(parts)

    def _words(self, weights: Ints, places: Ints) -> Ints:
        """From registers x lanes x inputs to steps x words."""
        packing = self.packing
        words = np.zeros((self.words_per_step(len(weights)), weights.shape[2]), np.int64)
        for index, register in enumerate(weights):
            word, place = divmod(index, packing.slices)
            stored = register - (0 if packing.is_signed(place) else self.floor)
            words[word] += (stored << places[:, None]).sum(axis=0) << place * packing.bits
        columns = words.T[self.steps]
        if packing.pairs:
            return (columns[:, 0] & 0xFFFF | columns[:, 1] << 16) & WORD
        return columns[:, 0] & WORD


def hex_lines(words: Ints) -> str:
    """The lines between the braces of an array of words."""
    digits = words.astype(">u4").tobytes().hex(",", 4).replace(",", ", 0x")
    text, line = f"0x{digits}, ", 8 * len("0x12345678, ")
    return "\n".join(f"    {text[at : at + line].rstrip()}" for at in range(0, len(text), line))
