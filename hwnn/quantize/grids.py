"""What each integer of a layer stands for, and how those scales are chosen."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hwnn.errors import whole_number
from hwnn.model import Ints
from hwnn.network import Dense, Floats, activate

_TINY = 1e-30


@dataclass(frozen=True)
class Widths:
    """Upper limits. Lowering narrows them where a sum could pass 32 bits."""

    bits: int = 8
    """Of a weight. Two bits hold -1, 0 and +1, and one bit -1 and +1."""
    activation_bits: int = 8
    short_sums: Collection[int] = ()
    """The layers, counted from 0, whose sums must stay within 16 bits."""
    output_bits: int | None = None
    """Of a last sigmoid or tanh layer, if not `activation_bits`."""

    def __post_init__(self) -> None:
        whole_number("--bits", self.bits, 1, 16)
        whole_number("--activation-bits", self.activation_bits, 1, 16)


@dataclass(frozen=True, eq=False)
class Scale:
    """Unsigned codes that each stand for `code * step + zero`."""

    step: Floats
    zero: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    """The real values that one integer layer can hold."""

    given: Scale
    gives: Scale
    bits: int
    unit: Floats
    """For each neuron, what one count of its sum stands for."""
    origin: Floats
    """For each neuron, the real sum that level 0 stands for."""
    shift: Ints
    top: int | None = None
    table: Ints | None = None

    @property
    def weight_steps(self) -> Floats:
        """The real weight that an integer weight of 1 stands for, as neurons by inputs."""
        return self.unit[:, None] / self.given.step


def round_weights(weights: Floats, bits: int) -> Floats:
    if bits == 1:
        return np.sign(weights)
    limit = largest_weight(bits)
    return np.rint(weights).clip(-limit, limit)


def largest_weight(bits: int) -> int:
    return max(2 ** (bits - 1) - 1, 1)


def balanced_bits(inputs: int, weight_bits: int, sum_bits: int) -> int:
    """How wide a layer's inputs can be, and leave its weights their share of `sum_bits`."""
    # A typical weight is 40% of the largest, and about half of them pull each way.
    product_bits = sum_bits - 1 - math.log2(max(inputs / 5, 1))
    return max(round(max(product_bits / 2, product_bits - (weight_bits - 1))), 1)


def weight_units(weights: Floats, variances: Floats, bits: int, *, shared: bool) -> Floats:
    """For each neuron, the unit that disturbs its sum least, even if a few weights then clip."""
    largest = np.abs(weights).max(axis=1)
    if shared or not largest.any():
        largest = np.full_like(largest, largest.max() or 1.0)
    units = np.where(largest > _TINY, largest, largest.max()) / largest_weight(bits)
    if bits > 8:
        return units
    shares = 0.85 ** np.arange(14 if bits <= 5 else 5)
    errors = np.empty((len(shares), len(units)))
    for row, share in enumerate(shares):
        scaled = weights / (units * share)[:, None]
        errors[row] = (scaled - round_weights(scaled, bits)) ** 2 @ variances * share**2
    return units * shares[errors.sum(axis=1).argmin() if shared else errors.argmin(axis=0)]


def sum_grid(given: Scale, bits: int, units: Floats, origin: Floats) -> Grid:
    """A last layer that gives its sums as they are."""
    shift = np.zeros(len(units), np.int64)
    gives = Scale(units, origin)
    return Grid(given=given, gives=gives, bits=bits, unit=units, origin=origin, shift=shift)


def step_grid(given: Scale, bits: int, units: Floats, activation: str) -> Grid:
    zeros = np.zeros(len(units))
    gives = Scale(zeros + 2, zeros - 1) if activation == "sign" else Scale(zeros + 1, zeros)
    shift = zeros.astype(np.int64)
    return Grid(given=given, gives=gives, bits=bits, unit=units, origin=zeros, shift=shift, top=1)


def code_grid(given: Scale, bits: int, units: Floats, gives: Scale, top: int) -> Grid:
    """A clamped linear layer whose output scale is fixed, as an auto-associator's is."""
    shift = _shifts(np.floor(np.log2(gives.step / units)))
    unit = gives.step / 2.0**shift
    return Grid(
        given=given, gives=gives, bits=bits, unit=unit, origin=gives.zero, shift=shift, top=top
    )


def ramp_grid(
    given: Scale,
    bits: int,
    units: Floats,
    layer: Dense,
    sums: Floats,
    output_bits: int,
    *,
    snug: bool = False,
) -> Grid:
    """A ReLU layer, or a hidden linear one, whose levels cover the sums that were seen.

    A `snug` one covers little more, so that an auto-associator cannot follow a row that goes far.
    """
    top = 2**output_bits - 1
    # Rows to come can pass those that were seen, and wide codes can afford room for them.
    headroom = 0.0 if output_bits < 7 else 0.1 if output_bits < 10 else 1.0
    if snug:
        headroom = max(1.5 / len(sums) ** 0.5, 0.05)
    origin, spread = np.zeros(len(units)), np.ptp(sums, axis=0)
    if layer.activation == "linear":
        origin = sums.min(axis=0) - spread * headroom
    peaks = np.maximum(sums.max(axis=0) - origin, spread / 16) * (1 + headroom)
    steps = np.maximum(peaks / top, _TINY)
    if output_bits < 6:
        steps = _least_error_steps(np.maximum(sums[:1024] - origin, 0), steps, top)
    octaves = np.log2(steps / units)
    # Where the levels are the scarcer, the weights give up the odd fraction of a bit.
    if output_bits < bits or (snug and bits > 4):
        shift = _shifts(np.floor(octaves))
        units = np.maximum(units, steps / 2.0**shift)
    else:
        shift = _shifts(np.ceil(octaves) if output_bits >= 6 else np.rint(octaves))
    gives = Scale(units * 2.0**shift, origin)
    return Grid(
        given=given, gives=gives, bits=bits, unit=units, origin=origin, shift=shift, top=top
    )


def curve_grid(
    given: Scale, bits: int, units: Floats, layer: Dense, sums: Floats, output_bits: int
) -> Grid:
    """A sigmoid or tanh layer. Its neurons share one table, which is symmetric about zero."""
    full, top = 2**output_bits - 1, 2 ** min(output_bits + 2, 8) - 1
    steepness, low = (2, -1) if layer.activation == "tanh" else (1, 0)
    saturated = math.log(2 * min(full, 1023) + 1) / steepness
    reach = min(saturated, max(1.5 * float(np.abs(sums).max()), 0.01))
    step = max(2 * reach / top, float(units.max()))
    while top > 3 and step * (top // 2) >= 2 * saturated:
        top //= 2
    curve = activate("sigmoid", (np.arange(top + 1) - top / 2) * step * steepness)
    # Where weights are few, clipping some costs less than leaving half of their range idle.
    shift = _shifts(np.floor(np.log2(step / units) + (0.5 if bits <= 4 else 0)))
    ones = np.ones(len(units))
    return Grid(
        given=given,
        gives=Scale(ones * (1 - low) / full, ones * low),
        bits=bits,
        unit=step / 2.0**shift,
        origin=ones * -step * top / 2,
        shift=shift,
        top=top,
        table=np.rint(curve * full).astype(np.int64),
    )


def _shifts(octaves: Floats) -> Ints:
    return octaves.clip(0, 30).astype(np.int64)


def _least_error_steps(values: Floats, steps: Floats, top: int) -> Floats:
    shares = 0.8 ** np.arange(7)
    errors = [
        ((np.rint(values / step).clip(max=top) * step - values) ** 2).sum(axis=0)
        for step in shares[:, None] * steps
    ]
    return steps * shares[np.argmin(errors, axis=0)]
