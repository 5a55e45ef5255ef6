"""A serial core as plain data: its schedule, its memories and its exact timing."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from hwnn.hdl.serial.arithmetic import Term
from hwnn.hdl.serial.datapath import Datapath, clamp_columns
from hwnn.hdl.serial.schedule import Deal, Dense, Sparse
from hwnn.hdl.serial.storage import Place, Table, place_ram, place_rom
from hwnn.model import Ints, Model
from hwnn.options import Options

_MOST_DENSITY_FOR_SPARSE = 0.5
_MOST_COPIES = 16


def plan(model: Model, options: Options) -> "Plan":
    """The plan that gives the most results for its area, among those that fit the board."""
    return min(_candidates(Datapath(model, options)), key=lambda candidate: candidate.demerit)


def _candidates(path: Datapath) -> Iterator["Plan"]:
    for schedules, banks, step_bits in _schedules(path):
        yield Plan(path, schedules, banks, step_bits, overlaps=False)
        if not (path.keeps_codes or path.learner):
            yield Plan(path, schedules, banks, step_bits, overlaps=True)


def _schedules(path: Datapath) -> Iterator[tuple[Sequence[Dense | Sparse], int, int]]:
    lanes, weights = path.lanes, [layer.weights for layer in path.layers]
    yield [Dense(layer, lanes) for layer in weights], lanes, 0
    density = sum(map(np.count_nonzero, weights)) / sum(layer.size for layer in weights)
    if path.learner or density > _MOST_DENSITY_FOR_SPARSE:
        return
    for copies in range(1, min(lanes, _MOST_COPIES) + 1):
        if lanes % copies == 0:
            deals = [Deal(layer, lanes, lanes // copies) for layer in weights]
            gaps = np.concatenate([[1], *(deal.gap for deal in deals)])
            widest = int(gaps.max()).bit_length()
            for step_bits in range(max(int(gaps.mean()).bit_length(), 1), widest + 1):
                yield [Sparse(deal, step_bits) for deal in deals], lanes // copies, step_bits


class Plan:
    """A row's last beat is taken in cycle 0, and word `n` of the program is addressed in `n + 2`.

    With `overlaps`, the memory of inputs and activations has two sides, so that one row can be
    loaded while the one before it is computed.
    """

    def __init__(
        self,
        path: Datapath,
        schedules: Sequence[Dense | Sparse],
        banks: int,
        step_bits: int,
        *,
        overlaps: bool,
    ) -> None:
        self.path, self.schedules = path, schedules
        self.banks, self.step_bits, self.overlaps = banks, step_bits, overlaps
        self.sides = 2 if overlaps or path.recalls else 1
        self.spans = [-(-layer.weights.shape[1] // banks) for layer in path.layers]
        """The places that each layer's inputs take in a bank."""
        self.waits: list[int] = []
        """The words of zeros before each layer, which wait for its inputs to be written."""
        self.bases: list[int] = []
        """Where each layer's inputs start in a bank."""
        self.closings: list[Ints] = []
        """The last word of each neuron of each layer."""
        self._lay_out()

    def _lay_out(self) -> None:
        path, word, free = self.path, 0, 0
        readable = path.input_stages - np.arange(path.model.n_inputs)[::-1]
        for schedule, span in zip(self.schedules, self.spans, strict=True):
            # A sparse program opens with a word that only says where the next one reads.
            least = int(self.is_sparse and not word)
            wait = max(int((readable - schedule.first_use).max()) - word, least)
            # The dense core waits by counting up to a layer's base from before it.
            base = free if self.is_sparse else max(free, wait)
            closings = word + wait + np.cumsum(schedule.lengths) - 1
            self.waits.append(wait)
            self.bases.append(base)
            self.closings.append(closings)
            word, free = int(closings[-1]) + 1, base + span
            readable = closings + path.value_stage + 2
        self.words, self.places = word, free

    @property
    def is_sparse(self) -> bool:
        return self.step_bits > 0

    # Timing

    @property
    def pass_cycles(self) -> int:
        """One pass through the layers. Only recall makes more."""
        return self.words + self.path.result_stage

    @property
    def latency(self) -> int:
        return 1 + self.pass_cycles * (self.path.model.max_steps if self.path.recalls else 1)

    @property
    def yield_stage(self) -> int:
        """A reading taken in this stage of a neuron would be written along with its activation."""
        return self.path.value_stage - self.path.input_stages

    @cached_property
    def interval(self) -> int:
        readings = self.path.model.n_inputs
        if not self.overlaps:
            return self.latency + readings
        # The start counts as a neuron that closes just before the first word.
        refused = np.concatenate([[-1], *self.closings]) + 2 + self.yield_stage
        taken_before = refused - 2 - np.arange(len(refused))
        return max(self.latency, 1 + readings + int(np.count_nonzero(taken_before < readings)))

    # Memories

    @cached_property
    def _weights(self) -> Ints:
        parts = [schedule.weights() for schedule in self.schedules]
        if self.path.learner:
            parts[-1] = np.zeros_like(parts[-1])
        return self._after_waits(parts)

    def _after_waits(self, parts: list[Ints]) -> Ints:
        waits = [((wait, 0), (0, 0)) for wait in self.waits]
        return np.concatenate(list(map(np.pad, parts, waits)))

    @cached_property
    def tree(self) -> list[list[Term]]:
        path = self.path
        counts = np.diff([closings[-1] for closings in self.closings], prepend=-1)
        tops = np.repeat([bound.input_tops.max() for bound in path.model.bounds], counts)
        if not path.learner:
            return path.arithmetic.tree(self._weights, tops)
        half = 2 ** (path.arithmetic.weight_bits - 1)
        extremes = np.repeat([[-half], [half - 1]], path.lanes, axis=1)
        return path.arithmetic.tree(extremes, np.full(2, max(tops.max(), 1)))

    @cached_property
    def program(self) -> Table:
        """Steps are a word ahead and weights a word behind, as they are needed."""
        weights = np.roll(self._weights, 1, axis=0)
        if self.path.learner:
            hidden = self.words - int(self.schedules[-1].lengths.sum())
            weights = weights[: hidden + 1]
        else:
            weights = self.path.arithmetic.recode(weights)
        columns = {f"weight_{lane}": column for lane, column in enumerate(weights.T)}
        if self.is_sparse:
            steps = self._after_waits([schedule.steps() for schedule in self.schedules])
            steps = np.roll(steps, -1, axis=0)
            columns |= {f"next_step_{lane}": column for lane, column in enumerate(steps.T)}
            columns["next_closes"] = np.zeros(self.words, np.int64)
            columns["next_closes"][np.concatenate(self.closings) - 1] = 1
        return Table(columns)

    @cached_property
    def biases(self) -> Ints:
        """What the accumulator starts from, in the rows of `neurons`."""
        closings = np.concatenate(self.closings)
        excess = np.cumsum(self.path.arithmetic.excess(self._weights))[closings]
        bias = np.concatenate([layer.bias for layer in self.path.layers])
        half = 2 ** (self.path.sum_bits - 1)
        wrapped = (bias - np.diff(excess, prepend=0) + half) % (2 * half) - half
        return np.concatenate([wrapped[:1], wrapped, wrapped[-1:]])

    @cached_property
    def neurons(self) -> Table:
        """Row `n + 2` says what becomes of neuron `n`'s sum, and has the next neuron's bias.

        Row 0 is idle, and row 1 has the first bias.
        """
        rows = [self._destinations(number) for number in range(len(self.path.layers))]
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        if self.path.activated:
            columns |= self._activations()
        columns = {name: np.pad(column, (2, 0), "edge") for name, column in columns.items()}
        for flag in ("stores", "scores", "final"):
            columns[flag][:2] = 0
        return Table(columns if self.path.learner else {"bias": self.biases, **columns})

    def _destinations(self, number: int) -> dict[str, Ints]:
        index = np.arange(len(self.path.layers[number].bias))
        last = number == len(self.bases) - 1
        stores = not last or self.path.recalls
        ranks = self.path.model.has_classes and not self.path.options.bare
        base = self.bases[(number + 1) % len(self.bases)]
        return {
            # An output is not stored, so its place can be the class that it stands for.
            "place": base + index // self.banks if stores else index * ranks,
            "bank": index % self.banks * stores,
            "stores": np.full_like(index, stores),
            "scores": np.full_like(index, last),
            "final": (index == index[-1]) * int(last),
        }

    def _activations(self) -> dict[str, Ints]:
        layers = self.path.activated
        counts = [len(layer.bias) for layer in layers]
        shift = np.concatenate([layer.shift for layer in layers])
        width = np.repeat([int(layer.top or 0).bit_length() for layer in layers], counts)
        curved = [int(layer.table is not None) for layer in layers]
        columns = clamp_columns(shift, width, self.path.sum_bits - 1)
        columns["curved"] = np.repeat(curved, counts)
        columns["curve"] = np.repeat([max(n - 1, 0) for n in accumulate(curved)], counts)
        linear = sum(map(len, self.closings)) - sum(counts)
        return {name: np.pad(column, (0, linear), "edge") for name, column in columns.items()}

    @property
    def learnt_depth(self) -> int:
        """The words in a lane's RAM of learnt weights. A neuron's are padded to a power of two."""
        return self.path.model.n_outputs << (self.spans[-1] - 1).bit_length()

    @property
    def learnt_places(self) -> Table | None:
        """Where each input of the last layer lies, unless its number's bits say so already."""
        lanes, inputs = self.path.lanes, self.path.layers[-1].weights.shape[1]
        place, lane = np.divmod(np.minimum(np.arange(inputs + 1), inputs - 1), lanes)
        return Table({"place": place, "lane": lane}) if lanes & (lanes - 1) else None

    @cached_property
    def lane_groups(self) -> list[range]:
        """The lanes that share each memory of inputs. Dense lanes can, where it is shallow."""
        lanes, chip, size = self.path.lanes, self.path.chip, 1
        widest = max(chip.block_shapes)
        shallow = self.sides * self.places <= chip.block_shapes[widest]
        if shallow and not (self.is_sparse or chip.lut_ram_depth):
            size = widest >> max((self.path.arithmetic.input_bits - 1).bit_length(), 1)
        return [range(start, min(start + size, lanes)) for start in range(0, lanes, size)]

    def place_inputs(self, group: range) -> Place:
        width = len(group) * self.path.arithmetic.input_bits
        return place_ram(self.path.chip, self.sides * self.places, width)

    @property
    def demerit(self) -> tuple[int, float]:
        """The block RAMs that the board lacks, and roughly the area times the interval."""
        path, arithmetic = self.path, self.path.arithmetic
        width = path.lanes * (arithmetic.weight_bits + self.step_bits) + self.is_sparse
        places = [*map(self.place_inputs, self.lane_groups)]
        places.append(place_rom(path.chip, self.words, width))
        blocks = sum(place.blocks for place in places)
        logic = 300 + 12 * self.overlaps + path.lanes * (45 + 20 * self.is_sparse)
        cells = logic + sum(place.cells for place in places)
        lacking = 0
        if path.board:
            channels = place_rom(path.chip, path.channels.depth, path.channels.width)
            lacking = max(blocks + channels.blocks + 2 - path.board.block_rams, 0)
        return lacking, (cells + 4 * path.chip.block_worth * blocks) * self.interval
