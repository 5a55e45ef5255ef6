"""Rosenblatt's rule on the last layer, exactly as a device runs it."""

from dataclasses import replace
from typing import Any

import numpy as np

from hwnn.errors import InputError
from hwnn.model.integer_model import Model
from hwnn.model.layer import INT32_MAX, Ints, Layer, signed_bits
from hwnn.model.outputs import Outcome, Output

# Weights start at up to this many times the largest input, so that one correction nudges a trained
# layer instead of replacing it.
_INERTIA = 32


class Learner:
    """A classifier whose last layer goes on learning.

    The last layer gives raw sums. The answer is their argmax, or `sum > 0` for a lone neuron.
    After a wrong answer the right neuron's weights gain the layer's inputs and its bias gains 1,
    and the wrong winner's lose the same. A lone neuron gains for class 1 and loses for class 0.
    Weights saturate at +/- `weight_limit` and biases at +/- `bias_limit`, so no sum leaves 32 bits.
    """

    def __init__(self, model: Model) -> None:
        if model.task != "classify":
            raise InputError(f"--learn needs a classifier, and this model is for {model.task}")
        self._start = model
        last = model.layers[-1]
        self.input_tops = model.bounds[-1].input_tops
        largest_input = max(int(self.input_tops.max()), 1)
        room = 2**30 // max(int(self.input_tops.sum()), 1)
        self.weight_limit = min(2 ** (room.bit_length() - 1) - 1, 2**15 - 1)

        bias = last.bias - _firing_point(model)
        largest_weight, largest_bias = int(np.abs(last.weights).max()), int(np.abs(bias).max())
        if largest_weight > self.weight_limit or not self.weight_limit or largest_bias >= 2**30:
            raise InputError("the last layer is too wide for --learn; train with fewer --bits")
        ceiling = min(_INERTIA * largest_input, self.weight_limit // 2)
        gain = (
            min(ceiling // largest_weight, 2**29 // max(largest_bias, 1)) if largest_weight else 1
        )
        self.gain = max(gain.bit_length() - 1, 0)
        """The trained weights start shifted left by this."""
        self.weights: Ints = last.weights << self.gain
        self.bias: Ints = bias << self.gain
        reach = max(largest_bias << self.gain, self.weight_limit * largest_input)
        self.bias_limit = min(2 ** reach.bit_length() - 1, INT32_MAX // 2)

    @property
    def score_bits(self) -> int:
        """The signed width that holds every sum, whatever is learnt."""
        reach = self.bias_limit + self.weight_limit * int(self.input_tops.sum())
        return signed_bits(-reach, reach)

    @property
    def model(self) -> Model:
        """A model with the weights as they are now."""
        start = self._start
        return replace(
            start,
            layers=(*start.layers[:-1], Layer(self.weights, self.bias)),
            outputs=[Output(o.name, o.scale / 2**self.gain) for o in start.outputs],
            threshold=0,
            training={},
        )

    def learn(self, X: Any, y: Any) -> int:
        """Present each row with its label, once and in order. Return how many were wrong."""
        index = {label: number for number, label in enumerate(self._start.labels)}
        try:
            classes = np.array([index[label] for label in np.ravel(y).tolist()], np.int64)
        except KeyError as error:
            raise InputError(f"{error} is not among the model's labels, {list(index)}") from None
        codes = self._start.encode(X)
        if len(codes) != len(classes):
            raise InputError(f"{len(codes)} rows need as many labels, not {len(classes)}")
        return int(np.sum(self.run(codes, classes).answers != classes))

    def run(self, codes: Ints, classes: Ints) -> Outcome:
        """Answer each row, then learn from it unless its class is -1."""
        for layer in self._start.layers[:-1]:
            codes = layer.activate(codes @ layer.weights.T + layer.bias)
        lone = len(self.bias) == 1
        scores = np.empty((len(codes), len(self.bias)), np.int64)
        answers = np.empty(len(codes), np.int64)
        for row, (inputs, right) in enumerate(zip(codes, classes.tolist(), strict=True)):
            scores[row] = sums = self.weights @ inputs + self.bias
            answers[row] = answer = int(sums[0] > 0 if lone else sums.argmax())
            if right not in (answer, -1):
                for neuron, sign in [(0, right - answer)] if lone else [(right, 1), (answer, -1)]:
                    self._correct(neuron, sign, inputs)
        return Outcome(scores, answers)

    def _correct(self, neuron: int, sign: int, inputs: Ints) -> None:
        moved = self.weights[neuron] + sign * inputs
        self.weights[neuron] = moved.clip(-self.weight_limit, self.weight_limit)
        self.bias[neuron] = min(max(self.bias[neuron] + sign, -self.bias_limit), self.bias_limit)


def _firing_point(model: Model) -> int:
    """The largest sum at which a lone neuron still picks the first class."""
    last = model.layers[-1]
    if model.n_outputs > 1:
        return 0
    if last.top is None:
        return model.threshold
    levels = np.arange(last.top + 1) if last.table is None else last.table
    first = int(np.searchsorted(levels, model.threshold, side="right"))
    if not 0 < first <= last.top:
        raise InputError("this model's threshold allows one class only, so it cannot --learn")
    return (first << int(last.shift[0])) - 1
