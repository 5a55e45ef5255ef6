"""McCulloch-Pitts neurons, whose weights are set by hand instead of learnt."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.errors import InputError, whole_number
from hwnn.model import Input, Ints, Layer, Model, Output
from hwnn.model.columns import default_names

_LARGEST_WEIGHT = 2**15 - 1
_MOST_TABLE_INPUTS = 20


@dataclass(frozen=True)
class Neuron:
    """Gives 1 when the weighted sum of its 0/1 inputs is at least `threshold`, and otherwise 0.

    A positive weight excites and a negative one inhibits. An input whose index is in `veto`
    inhibits absolutely, as in McCulloch and Pitts's paper: while it is on, the neuron is off.
    """

    weights: Sequence[float]
    threshold: float
    veto: Sequence[int] = ()

    def __post_init__(self) -> None:
        weights = _sequence("a neuron's weights", self.weights)
        if not weights:
            raise InputError("a neuron needs a weight for each input, such as [1, 1]")
        veto = tuple(
            whole_number("an index in veto", index, 0, len(weights) - 1)
            for index in _sequence("veto", self.veto)
        )
        self.__dict__.update(weights=weights, veto=veto)
        self.integers()

    def integers(self) -> tuple[list[int], int]:
        """Whole weights and a bias, whose sum is above zero exactly when the neuron fires."""
        fractions = [_fraction("a weight", weight) for weight in self.weights]
        if any(fractions[index] for index in self.veto):
            raise InputError("an input in veto can only inhibit; give it the weight 0")
        scale = math.lcm(*(fraction.denominator for fraction in fractions))
        weights = [int(fraction * scale) for fraction in fractions]
        least, most = sum(w for w in weights if w < 0), sum(w for w in weights if w > 0)
        threshold = math.ceil(_fraction("the threshold", self.threshold) * scale)
        threshold = min(max(threshold, least), most + 1)
        for index in self.veto:
            weights[index] = threshold - 1 - most
        if max(map(abs, weights)) > _LARGEST_WEIGHT:
            raise InputError(
                f"as whole numbers, the weights {self.weights!r:.60} pass {_LARGEST_WEIGHT:,}; "
                "use smaller or rounder ones"
            )
        return weights, 1 - threshold


def wire(
    *layers: Neuron | Iterable[Neuron],
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
) -> Model:
    """The model made of these layers, first to last, with names for its inputs and outputs.

    A layer is a neuron or a list of them, each with a weight for every neuron of the layer before.
    """
    if not layers:
        raise InputError("give at least one neuron, such as hwnn.Neuron([1, 1], threshold=2)")
    built = [_layer(number, layer) for number, layer in enumerate(layers, 1)]
    count = built[-1].neurons
    targets = _names("outputs", outputs, [f"y{n}" for n in range(count)] if count > 1 else ["y"])
    return Model(
        task="classify" if count == 1 else "associate",
        inputs=[Input(x, 0, 1) for x in _names("inputs", inputs, default_names(built[0].inputs))],
        layers=built,
        outputs=[Output(name) for name in targets],
        targets=targets,
    )


@dataclass(frozen=True, eq=False, repr=False)
class TruthTable:
    names: tuple[str, ...]
    """Those of the inputs, then of the outputs."""
    inputs: Ints
    """Every row, counting up in binary."""
    outputs: NDArray[Any]
    """What the model predicts for each."""

    def __repr__(self) -> str:
        answers = self.outputs.reshape(len(self.inputs), -1).tolist()
        rows = [a + b for a, b in zip(self.inputs.tolist(), answers, strict=True)]
        lines = [list(self.names)]
        lines += [[f"{x:.3g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            line[:] = map(str.rjust, line, widths)
            line.insert(self.inputs.shape[1], "|")
        return "\n".join(map(" ".join, lines))


def truth_table(model: Model) -> TruthTable:
    """The answer to every row, for a wired or trained model whose inputs are 0/1 or -1/+1."""
    limits.check(model.n_inputs, _MOST_TABLE_INPUTS, "inputs", "use model.predict on some rows")
    for channel in model.inputs:
        if (channel.lowest, channel.highest) not in ((0, 1), (-1, 1)) or channel.exponent:
            raise InputError(
                f"a truth table needs inputs that are bits, and {channel.name!r} runs from "
                f"{channel.lowest:g} to {channel.highest:g}; use model.predict"
            )
    rows = np.array(list(itertools.product(*((i.lo, i.hi) for i in model.row_inputs))))
    answers = model.predict(rows)
    names = [o.name for o in model.outputs] if answers.ndim == 2 else model.targets or ["y"]
    return TruthTable((*model.input_names, *names), rows, answers)


def _layer(number: int, given: Neuron | Iterable[Neuron]) -> Layer:
    neurons = [given] if isinstance(given, Neuron) else _sequence(f"layer {number}", given)
    if not neurons or not all(isinstance(neuron, Neuron) for neuron in neurons):
        raise InputError(f"layer {number} must be a hwnn.Neuron or a list of them")
    if len({len(neuron.weights) for neuron in neurons}) > 1:
        raise InputError(
            f"the neurons of layer {number} have different numbers of weights; "
            "give 0 for an input that a neuron does not read"
        )
    weights, bias = zip(*(neuron.integers() for neuron in neurons), strict=True)
    return Layer(weights, bias, 0, 1)


def _names(what: str, given: Iterable[str] | None, usual: Sequence[str]) -> Sequence[str]:
    if given is None:
        return usual
    names = (given,) if isinstance(given, str) else _sequence(what, given)
    if len(names) != len(usual) or len(set(map(str, names))) != len(usual):
        raise InputError(f"{what} must list {len(usual)} different names, not {given!r:.60}")
    return names


def _sequence(what: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, str | dict) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not {values!r:.40}")
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


def _fraction(what: str, value: Any) -> Fraction:
    """The fraction that was meant, so that 0.1 + 0.2 reaches 0.3 and three thirds reach 1."""
    if not isinstance(value, Real) or not abs(float(value)) < 1e18:
        raise InputError(f"{what} must be a number below 1e18, not {value!r:.40}")
    exact = Fraction(float(value))
    simple = exact.limit_denominator(_LARGEST_WEIGHT)
    return simple if math.isclose(simple, exact, rel_tol=1e-12) else exact
