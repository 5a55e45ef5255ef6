"""Weights as signed powers of two, and the sums of two terms that several neurons can share."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush

import numpy as np

from hwnn.hdl.graph.circuit import Circuit, Word
from hwnn.hdl.graph.heap import add_pair
from hwnn.model import Ints

# Pairs grow with the square of a neuron's terms, so a large layer is searched in blocks.
_BLOCK_TERMS, _BLOCK_NEURONS = 400, 64

# In cells, as tuned on a range of trained networks. A neuron needs about as many chains as its
# tallest column has bits, so a pair is worth more the better its two words overlap.
_OVERLAP, _ENDS, _INVERTER = 2.5, 1.0, 0.5
_RIVAL = 0.03
"""Of two equal pairs, the better is the one whose words have fewer other uses."""

Pair = tuple[int, int, int, int]
"""Two words, how far left the second is shifted, and 1 if it is subtracted."""


def signed_digits(weights: Ints) -> Ints:
    """The fewest digits of -1, 0 and 1 that give each weight, along a new last axis."""
    size = np.abs(weights)
    places = np.arange(1, int(3 * size.max(initial=1)).bit_length())
    digits = ((3 * size)[..., None] >> places & 1) - (size[..., None] >> places & 1)
    for place in reversed(range(len(places) - 2)):
        # 2 + 1 has as few digits as 4 - 1, and a narrower sum.
        three = digits[..., place : place + 3]
        found = (three[..., 0] * three[..., 2] < 0) & (three[..., 1] == 0)
        three[found] = three[found][:, 2:] * [1, 1, 0]
    return digits * np.sign(weights)[..., None]


def products(circuit: Circuit, name: str, inputs: list[Word], weights: Ints) -> list[list[Word]]:
    """For each neuron, words that add up to `weights @ inputs`."""
    terms: list[list[Word]] = [[] for _ in weights]
    # Narrow words make as many pairs as wide ones, and save less.
    size = _BLOCK_TERMS * min(max(1, *(len(word.bits) for word in inputs)), 4) // 4
    for top in range(0, len(weights), _BLOCK_NEURONS):
        digits = signed_digits(weights[top : top + _BLOCK_NEURONS])
        most = np.count_nonzero(digits, axis=(1, 2)).max()
        for block in np.array_split(np.arange(len(inputs)), most // size + 1):
            search = _Search(circuit, name, [inputs[n] for n in block], digits[:, block])
            search.run()
            for neuron, word in search.terms():
                terms[top + neuron].append(word)
    return terms


class _Search:
    """Greedy: always build the pair that saves the most cells.

    Where a word is still used is a bit mask, with a field of shifts for each sign and neuron, so
    counting a pair is a shift and an AND. Counts only fall, so the queue is corrected lazily.
    """

    def __init__(self, circuit: Circuit, name: str, words: list[Word], digits: Ints) -> None:
        self.circuit, self.name, self.words = circuit, name, words
        self.field = 2 * digits.shape[2]
        self.half = self.field * len(digits)
        self.uses = [0] * len(words)
        self.opposite = [0] * len(words)
        self.by_neuron: list[set[tuple[int, int, int]]] = [set() for _ in digits]
        self.sizes = [self._size(word) for word in words]
        for neuron, word, shift in np.argwhere(digits).tolist():
            negative = int(digits[neuron, word, shift] < 0)
            self._toggle(word, negative * self.half + neuron * self.field + shift)
        self.queue = list(self._first_pairs())
        heapify(self.queue)

    def run(self) -> None:
        while self.queue:
            promised, pair = heappop(self.queue)
            places = self._places(pair)
            count = places.bit_count()
            if count < 2:
                continue
            gain = self._gain(pair, count)
            if gain >= -promised:
                gain -= _INVERTER * self._inverters(pair)
            if gain < -promised:
                if gain > 0:
                    heappush(self.queue, (-gain, pair))
            elif not self._meets_itself(pair):
                self._share(pair, places)

    def terms(self) -> Iterator[tuple[int, Word]]:
        for neuron, terms in enumerate(self.by_neuron):
            for word, shift, negative in sorted(terms):
                yield neuron, (-self.words[word] if negative else self.words[word]) << shift

    def _toggle(self, word: int, place: int) -> None:
        negative, rest = divmod(place, self.half)
        neuron, shift = divmod(rest, self.field)
        self.uses[word] ^= 1 << place
        self.opposite[word] ^= 1 << (rest if negative else rest + self.half)
        self.by_neuron[neuron] ^= {(word, shift, negative)}

    def _first_pairs(self) -> Iterator[tuple[float, Pair]]:
        shape = (len(self.words), len(self.words), self.field, 2)
        keys = [np.zeros(0, np.int64)]
        for terms in filter(None, self.by_neuron):
            word, shift, negative = np.array(sorted(terms, key=lambda term: term[1::-1])).T
            x, y = np.triu_indices(len(word), 1)
            pairs = word[x], word[y], shift[y] - shift[x], negative[x] ^ negative[y]
            keys.append(np.ravel_multi_index(pairs, shape))
        found, counts = np.unique(np.concatenate(keys), return_counts=True)
        columns = (column.tolist() for column in np.unravel_index(found[counts > 1], shape))
        for pair, count in zip(
            zip(*columns, strict=True), counts[counts > 1].tolist(), strict=True
        ):
            if (gain := self._gain(pair, count)) > 0:
                yield -gain, pair

    def _places(self, pair: Pair) -> int:
        """The uses of the pair's first word that have the second beside them."""
        x, y, shift, subtract = pair
        places = self.uses[x] & (self.opposite if subtract else self.uses)[y] >> shift
        if x == y:  # a term can be in only one pair
            taken = (places >> self.half | places) & (1 << self.half) - 1
            places &= ~((taken << self.half | taken) << shift)
        return places

    @staticmethod
    def _size(word: Word) -> tuple[int, int]:
        return len(word.bits), word.high - word.low

    def _gain(self, pair: Pair, count: int) -> float:
        x, y, shift, _ = pair
        (x_bits, x_span), (y_bits, y_span) = self.sizes[x], self.sizes[y]
        width = (x_span + (y_span << shift)).bit_length()
        overlap, saved = min(x_bits - shift, y_bits), x_bits + y_bits - width
        if x_bits == y_bits == overlap == 1:
            return count - 3  # two bits stay two, but a third can then join them for nothing
        if overlap < 1 or saved < 1:
            return 0
        rivals = self.uses[x].bit_count() + self.uses[y].bit_count() - 2 * count
        each = saved + _OVERLAP * overlap / max(x_bits, y_bits)
        return count * each - (width - shift + _ENDS) - _RIVAL * rivals

    def _meets_itself(self, pair: Pair) -> bool:
        """Whether one cell would take the same wire twice, which nextpnr may fail to route."""
        x, y, shift, _ = pair
        places = zip(self.words[x].bits[shift:], self.words[y].bits, strict=False)
        return any(a >> 1 == b >> 1 > 0 for a, b in places)

    def _inverters(self, pair: Pair) -> int:
        x, y, shift, subtract = pair
        bits = self.words[x].bits[shift:] + [bit ^ subtract for bit in self.words[y].bits]
        return min(self.circuit.inverters(bits))

    def _share(self, pair: Pair, places: int) -> None:
        x, y, shift, subtract = pair
        second = (-self.words[y] if subtract else self.words[y]) << shift
        new = len(self.words)
        self.words.append(add_pair(self.circuit, self.name, self.words[x], second))
        self.sizes.append(self._size(self.words[new]))
        self.uses.append(0)
        self.opposite.append(0)
        counts: dict[Pair, int] = {}
        while places:
            place = places.bit_length() - 1
            places ^= 1 << place
            self._toggle(x, place)
            self._toggle(y, (place + shift + subtract * self.half) % (2 * self.half))
            negative, rest = divmod(place, self.half)
            neuron, own = divmod(rest, self.field)
            for word, other, sign in self.by_neuron[neuron]:
                if other <= own:
                    found = word, new, own - other, sign ^ negative
                else:
                    found = new, word, other - own, sign ^ negative
                counts[found] = counts.get(found, 0) + 1
            self._toggle(new, place)
        for found, count in counts.items():
            if count > 1 and (gain := self._gain(found, count)) > 0:
                heappush(self.queue, (-gain, found))
