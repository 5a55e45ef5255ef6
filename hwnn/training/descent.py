"""The forward pass, the backward pass and AdamW, laid out for few NumPy calls in a step."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from hwnn.network import Dense, Floats, Network, activate
from hwnn.quantize import Grid
from hwnn.quantize.grids import largest_weight
from hwnn.training.losses import Loss

_MOMENTUM, _MEMORY = 0.9, 0.99
_BIAS_STEP = 2.0**-20


class Descent:
    """A network in training.

    Each layer is a matrix of neurons by inputs, with the bias as one more column, and so each row
    of inputs ends in a 1. The matrices are views of `parameters`, which a caller may change between
    steps; `split` gives the same views of any array like it.
    """

    def __init__(self, network: Network, loss: Loss, *, decay: float = 0.0) -> None:
        self.loss, self.decay = loss, decay
        self.shape = network.shape
        self.activations = [layer.activation for layer in network.layers]
        self.parameters = np.concatenate(
            [np.column_stack([x.weights, x.bias]).ravel() for x in network.layers]
        ).astype(np.float32)
        self.matrices = self.split(self.parameters)
        self.is_weight = np.ones_like(self.parameters)
        for matrix in self.split(self.is_weight):
            matrix[:, -1] = 0
        self.free: Floats | None = None
        """If set, 1 for each parameter that may move and 0 for each that is frozen."""
        self.grids = None
        self.steps = 0
        self._gradient, self._momentum, self._squares, self._scratch = (
            np.zeros_like(self.parameters) for _ in range(4)
        )
        self._gradients = self.split(self._gradient)
        self._effective, self._forward_matrices = self.parameters, self.matrices
        self._weight_steps: Floats | None = None
        self._buffers: list[Floats] = []

    @property
    def grids(self) -> Sequence[Grid] | None:
        """If set, the forward pass rounds and clamps hidden activations as these do."""
        return self._grids

    @grids.setter
    def grids(self, grids: Sequence[Grid] | None) -> None:
        self._grids = grids
        self._levels = [_Levels(grid) for grid in (grids or ())[:-1]]

    def split(self, flat: Floats) -> list[Floats]:
        shapes = [(neurons, inputs + 1) for inputs, neurons in pairwise(self.shape)]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        return [
            x.reshape(shape) for x, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)
        ]

    @property
    def second_moment(self) -> Floats:
        """Adam's running mean of each parameter's squared gradient."""
        return self._squares * (1 - _MEMORY)

    def network(self, parameters: Floats | None = None) -> Network:
        """The network as the forward pass sees it, or one with other `parameters`."""
        self._round()
        matrices = self._forward_matrices if parameters is None else self.split(parameters)
        pairs = zip(matrices, self.activations, strict=True)
        return Network([Dense(matrix[:, :-1], matrix[:, -1], name) for matrix, name in pairs])

    def sums(self, rows: Floats, parameters: Floats) -> Floats:
        """The last layer's sums under these `parameters`, as rows by outputs."""
        values = rows[:, :-1]
        for matrix, name in zip(self.split(parameters), self.activations, strict=True):
            sums = values @ matrix[:, :-1].T + matrix[:, -1]
            values = activate(name, sums)
        return sums

    def round_weights(self, steps: Sequence[Floats], bits: int) -> None:
        """From now on, the forward pass sees each weight at the nearest multiple of its step."""
        self._weight_steps = np.full_like(self.parameters, _BIAS_STEP)
        for matrix, step in zip(self.split(self._weight_steps), steps, strict=True):
            matrix[:, :-1] = step
        self._binary = bits == 1
        # A weight may stray almost half a step past the last level, and no further.
        reach = self._weight_steps * (largest_weight(bits) + 0.49)
        self._highest = np.where(self.is_weight, reach, np.inf).astype(np.float32)
        self._lowest = -self._highest
        self._effective = np.empty_like(self.parameters)
        self._forward_matrices = self.split(self._effective)

    def run(self, batches: Iterable[tuple[Floats, Floats]], rates: Iterable[float]) -> None:
        """One step at each of the rates."""
        for rate, (rows, wanted) in zip(rates, batches, strict=False):
            self.step(rows, wanted, rate)

    def step(self, rows: Floats, wanted: Floats, rate: float) -> None:
        """Learn from a batch of rows, and the outputs that `loss.wanted` gave for them."""
        self._round()
        if not self._buffers or self._buffers[0].shape[1] != len(rows):
            self._buffers = [np.ones((n + 1, len(rows)), np.float32) for n in self.shape[1:]]
        values, slopes = [rows.T], []
        for number, matrix in enumerate(self._forward_matrices):
            sums = np.dot(matrix, values[-1], out=self._buffers[number][:-1])
            if number + 1 < len(self._buffers):
                slopes.append(self._activate(number, sums))
                values.append(self._buffers[number])
        errors = sums
        self.loss.to_gradient(errors, wanted.T)
        for number in reversed(range(len(values))):
            np.dot(errors, values[number].T, out=self._gradients[number])
            if number:
                errors = np.dot(self._forward_matrices[number].T, errors)[:-1]
                errors *= slopes[number - 1]
        self._update(rate)

    def _round(self) -> None:
        if self._weight_steps is None:
            return
        np.minimum(self.parameters, self._highest, out=self.parameters)
        np.maximum(self.parameters, self._lowest, out=self.parameters)
        levels = np.divide(self.parameters, self._weight_steps, out=self._effective)
        if self._binary:
            np.copyto(levels, np.sign(levels), where=self.is_weight > 0)
        np.rint(levels, out=levels)
        levels *= self._weight_steps

    def _activate(self, number: int, sums: Floats) -> Floats | float:
        """Turn `sums` into activations, in place, and return their slopes."""
        name = self.activations[number]
        slopes: Floats | float = 1.0
        if name == "relu":
            if self._levels:
                return self._levels[number].round(sums)  # whose clamp at zero is the ReLU
            slopes = (sums > 0).astype(np.float32)
            sums *= slopes
        elif name in ("step", "sign"):
            slopes = 1 / (1 + 4 * sums * sums)  # a step has no slope, so borrow a smooth one's
            sums[:] = activate(name, sums)
            return slopes
        elif name != "linear":
            sums[:] = activate(name, sums)
            slopes = 1 - sums * sums if name == "tanh" else sums - sums * sums
        return slopes * self._levels[number].round(sums) if self._levels else slopes

    def _update(self, rate: float) -> None:
        gradient, momentum, squares, change = (
            self._gradient,
            self._momentum,
            self._squares,
            self._scratch,
        )
        self.steps += 1
        momentum *= _MOMENTUM
        momentum += gradient
        squares *= _MEMORY
        gradient *= gradient
        squares += gradient
        if self.steps % 8 == 1:  # what changes slowly need not be done in every step
            squares += 1e-10
            momentum += 1e-20  # keeps an idle neuron's momentum clear of denormals
            kept = self.is_weight if self.free is None else self.is_weight * self.free
            self.parameters *= 1 - kept * (8 * rate * self.decay)
        np.sqrt(squares, out=change)
        np.divide(momentum, change, out=change)
        unbiased = (1 - _MOMENTUM) / (1 - _MOMENTUM**self.steps)
        change *= rate * unbiased * ((1 - _MEMORY**self.steps) / (1 - _MEMORY)) ** 0.5
        if self.free is not None:
            change *= self.free
        self.parameters -= change


class _Levels:
    """The values that a hidden layer's integers can stand for."""

    def __init__(self, grid: Grid) -> None:
        self._step, zero = (
            x[:, None].astype(np.float32) for x in (grid.gives.step, grid.gives.zero)
        )
        self._per_step, self._zero = 1 / self._step, zero if zero.any() else None
        self._top = np.float32(grid.top if grid.table is None else grid.table[-1])

    def round(self, values: Floats) -> Floats:
        """Round in place, and return 1 for each value that was not clamped."""
        if self._zero is not None:
            values -= self._zero
        scaled = values * self._per_step
        scaled.clip(np.float32(0), self._top, out=values)
        inside = (values == scaled).astype(np.float32)
        np.rint(values, out=values)
        values *= self._step
        if self._zero is not None:
            values += self._zero
        return inside


def falling(rate: float, steps: int) -> list[float]:
    return [rate * (1 - step / steps) for step in range(steps)]


def random_network(
    shape: Sequence[int], activation: str, last: str, rng: np.random.Generator, *, gain: float = 1.0
) -> Network:
    """A start for training on standardised inputs. `gain` steepens the hidden layers."""
    layers = []
    for inputs, neurons in pairwise(shape[:-1]):
        spread = gain * (2 if activation == "sigmoid" else 1) / inputs**0.5
        # With few inputs, the neurons' bends must be spread along them from the start.
        bias = rng.uniform(-1.5, 1.5, neurons) * spread
        layers.append(Dense(rng.normal(0, spread, (neurons, inputs)), bias, activation))
    weights = rng.normal(0, 0.3 / shape[-2] ** 0.5, (shape[-1], shape[-2]))
    return Network([*layers, Dense(weights, np.zeros(shape[-1]), last)])
