"""Which weight each lane multiplies in each cycle.

Neurons are summed one after another, a word of weights per cycle. Input `j` of a layer lies at
place `j // banks` of bank `j % banks`, and lane `n` reads its own copy of bank `n % banks`.
"""

import numpy as np

from hwnn.model import Ints


class Dense:
    """Every weight in order. There is a bank for each lane, and all lanes read the same place."""

    def __init__(self, weights: Ints, lanes: int) -> None:
        self._weights, self._lanes = weights, lanes
        neurons, inputs = weights.shape
        self.lengths: Ints = np.full(neurons, -(-inputs // lanes))
        """The words of each neuron."""
        self.first_use: Ints = np.arange(inputs) // lanes
        """The first word that needs each input."""

    def weights(self) -> Ints:
        spare = -self._weights.shape[1] % self._lanes
        return np.pad(self._weights, ((0, 0), (0, spare))).reshape(-1, self._lanes)

    def steps(self) -> Ints:
        return np.zeros((self.lengths.sum(), 0), np.int64)


class Deal:
    """A layer's non-zero weights, dealt in turn to the lanes that can read their inputs."""

    def __init__(self, weights: Ints, lanes: int, banks: int) -> None:
        self.shape, self.lanes = weights.shape, lanes
        neuron, column = np.nonzero(weights)
        pile = neuron * banks + column % banks
        order = np.argsort(pile, kind="stable")
        neuron, column = neuron[order], column[order]
        turn = _running_sums(np.ones_like(column), pile[order]) - 1
        hand = neuron * lanes + column % banks + banks * (turn % (lanes // banks))
        order = np.argsort(hand, kind="stable")
        self.hand, self.neuron, self.column = hand[order], neuron[order], column[order]
        self.weight = weights[self.neuron, self.column]
        place = self.column // banks
        self.gap = np.where(_opens(self.hand), place, np.diff(place, prepend=0))
        """How far each weight's place is past that of the one before it in its lane."""


class Sparse:
    """Only the non-zero weights, each with a step that moves its lane on to its input.

    A gap too long for one step is bridged by zero weights.
    """

    def __init__(self, deal: Deal, step_bits: int) -> None:
        self._deal, self._stride = deal, 2**step_bits - 1
        self._hops = np.maximum(-(-deal.gap // self._stride), 1)
        slot = _running_sums(self._hops, deal.hand) - 1
        neurons, inputs = deal.shape
        self.lengths: Ints = np.ones(neurons, np.int64)
        np.maximum.at(self.lengths, deal.neuron, slot + 1)
        self._word = (np.cumsum(self.lengths) - self.lengths)[deal.neuron] + slot
        self.first_use: Ints = np.full(inputs, 2**40)
        np.minimum.at(self.first_use, deal.column, self._word)

    def weights(self) -> Ints:
        return self._spread(self._deal.weight)

    def steps(self) -> Ints:
        bridges = self._hops - 1
        steps = self._spread(self._deal.gap - bridges * self._stride)
        owner = np.repeat(np.arange(len(bridges)), bridges)
        before = _running_sums(np.ones_like(owner), owner)
        steps[self._word[owner] - before, self._deal.hand[owner] % self._deal.lanes] = self._stride
        return steps

    def _spread(self, values: Ints) -> Ints:
        words = np.zeros((self.lengths.sum(), self._deal.lanes), np.int64)
        words[self._word, self._deal.hand % self._deal.lanes] = values
        return words


def _opens(groups: Ints) -> Ints:
    """Whether each item is the first of its group."""
    return np.diff(groups, prepend=-1) != 0


def _running_sums(values: Ints, groups: Ints) -> Ints:
    """Cumulative sums of positive values, starting afresh in each group."""
    sums = np.cumsum(values)
    return sums - np.maximum.accumulate(np.where(_opens(groups), sums - values, 0))
