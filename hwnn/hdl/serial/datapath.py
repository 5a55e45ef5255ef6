"""What a serial core computes and how wide and deep its pipeline is, whatever its schedule."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hwnn.board import Fpga
from hwnn.hdl.serial.arithmetic import Arithmetic
from hwnn.hdl.serial.storage import CHIPS, Table
from hwnn.model import Ints, Layer, Learner, Model, signed_bits
from hwnn.options import Options

# With no board, narrower weights are multiplied in logic, where they take about as much as the
# adders around a DSP block would.
_LEAST_DSP_WEIGHT_BITS = 5
# A choice of more shifts than this is too slow to share a cycle with the write of its result.
_QUICK_SHIFTS = 4


@dataclass(frozen=True, eq=False)
class Stratum:
    """A layer without the neurons that nothing reads."""

    weights: Ints
    bias: Ints
    shift: Ints
    top: int | None
    table: Ints | None


class Datapath:
    """Stages count cycles from the one in which a word's inputs are addressed."""

    def __init__(self, model: Model, options: Options) -> None:
        self.model, self.options = model, options
        self.board = options.board if isinstance(options.board, Fpga) else None
        self.family = self.board.family if self.board else "ice40"
        self.chip = CHIPS[self.family]
        self.learner = Learner(model) if options.learn else None
        self.layers = self._strata()
        self.lanes = min(options.lanes, max(layer.weights.shape[1] for layer in self.layers))
        self.score_bits = self.learner.score_bits if self.learner else model.score_bits
        widths = [signed_bits(bound.low.min(), bound.high.max()) for bound in model.bounds]
        self.sum_bits = max(widths + [self.score_bits] * options.learn)

    def _strata(self) -> list[Stratum]:
        layers = list(self.model.layers)
        if self.learner:
            layers[-1] = Layer(self.learner.weights, self.learner.bias)
        strata: list[Stratum] = []
        kept = np.ones(self.model.n_outputs, bool)
        for layer, bound in zip(layers[::-1], self.model.bounds[::-1], strict=True):
            stratum = Stratum(
                layer.weights[kept], layer.bias[kept], layer.shift[kept], layer.top, layer.table
            )
            kept = np.ones(layer.inputs, bool)
            if strata or not self.learner:
                weights = stratum.weights * (bound.input_tops > 0)
                if layer is not layers[0]:
                    kept = np.count_nonzero(weights, axis=0) > 0
                    kept[0] |= not kept.any()
                stratum = replace(stratum, weights=weights[:, kept])
            strata.insert(0, stratum)
        return strata

    @cached_property
    def arithmetic(self) -> Arithmetic:
        input_top = max(1, *(int(bound.input_tops.max()) for bound in self.model.bounds))
        widths = [signed_bits(x.weights.min(), x.weights.max()) for x in self.layers]
        weight_bits = max(widths + [self.learnt_weight_bits] * self.options.learn)
        narrow, wide = sorted((weight_bits, input_top.bit_length()))
        chip = self.chip
        worthwhile = narrow >= chip.smallest_factor and narrow + wide >= chip.smallest_product
        if self.board:
            dsps = min(self.lanes, self.board.dsps)
        else:
            dsps = self.lanes * (weight_bits >= _LEAST_DSP_WEIGHT_BITS)
        return Arithmetic(
            lanes=self.lanes,
            dsps=dsps * worthwhile,
            weight_bits=weight_bits,
            input_bits=input_top.bit_length(),
            fixed=not self.learner,
        )

    @property
    def learnt_weight_bits(self) -> int:
        return self.learner.weight_limit.bit_length() + 1 if self.learner else 0

    @property
    def recalls(self) -> bool:
        return self.model.task == "recall"

    @property
    def keeps_codes(self) -> bool:
        """Whether each output is compared with the input in the same place."""
        return self.recalls or self.measures_distance

    @property
    def measures_distance(self) -> bool:
        return self.model.task == "anomaly" and not self.options.bare

    # The input stage

    @cached_property
    def channels(self) -> Table:
        """Each channel's encoding, or one for all if they are alike."""
        encodings = np.array([(i.lo, i.shift, i.top) for i in self.model.inputs])
        if not (self.keeps_codes or self.learner):
            # A channel that no weight reads can have any encoding, so it gets one that is there.
            used = self.layers[0].weights.any(axis=0).reshape(self.model.window, -1).any(axis=0)
            encodings[~used] = encodings[used.argmax()]
        lo, shift, top = encodings.T
        width = np.frexp(top)[1].astype(np.int64)
        # Where tops are all ones, one clamp does it all. Otherwise a second one follows.
        ragged = (top & (top + 1)).any()
        widths = np.full_like(width, width.max()) if ragged else width
        columns = {"offset": -lo, **clamp_columns(shift, widths, self.model.reading_bits)}
        if ragged:
            columns["top"] = top
        table = Table(columns)
        return table if table.width else Table({name: x[:1] for name, x in columns.items()})

    @property
    def input_stages(self) -> int:
        """Cycles from a reading to its code."""
        return 0 if self.options.bare else 2

    # Activations

    @cached_property
    def activated(self) -> list[Stratum]:
        return [layer for layer in self.layers if layer.top is not None]

    @cached_property
    def curves(self) -> Table | None:
        """The layers' tables, one after another, each padded to the longest."""
        tables = [layer.table for layer in self.layers if layer.table is not None]
        if not tables:
            return None
        size = max(map(len, tables))
        padded = [np.pad(table, (0, size - len(table)), "edge") for table in tables]
        return Table({"value": np.concatenate(padded)})

    @cached_property
    def registers_level(self) -> bool:
        """Whether a shifted and clamped sum has a register to itself."""
        if not self.activated:
            return False
        shifts = np.concatenate([layer.shift for layer in self.activated])
        slow = np.ptp(shifts) >= _QUICK_SHIFTS
        return bool(slow or self.curves or self.layers[-1].top is not None)

    @property
    def sum_stage(self) -> int:
        """When a neuron's sum is in the accumulator, counting from its last word."""
        return 2 + self.arithmetic.stages

    @property
    def value_stage(self) -> int:
        """When its activation is known. It can be read from memory two cycles later."""
        return self.sum_stage + self.registers_level + bool(self.curves)

    @property
    def score_stage(self) -> int:
        return self.sum_stage if self.layers[-1].top is None else self.value_stage

    @property
    def result_stage(self) -> int:
        """When the result is valid, counting from the last neuron's last word."""
        return self.score_stage + (3 if self.measures_distance else 1)


def clamp_columns(shift: Ints, width: Ints, magnitude_bits: int) -> dict[str, Ints]:
    """What it takes to shift values of `magnitude_bits` and a sign, and clamp them to `width`."""
    shift = np.minimum(shift, magnitude_bits)
    return {
        "least_shift": np.full_like(shift, shift.min()),
        "shift": shift - shift.min(),
        "overflow": -(1 << (shift + width)) % 2**magnitude_bits,
        "full": (1 << width) - 1,
    }
