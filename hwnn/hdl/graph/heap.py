"""Sums of many words, as columns of bits that carry chains reduce to one bit each.

A cell on a chain turns two bits of a column into one. Whole words need not stay together, so
words that do not overlap share a chain, a constant fills places that would stay empty, and a
chain starts with a third bit as its carry. What is left to save is the cell that ends each chain.

A chain cannot invert its inputs, but inverting all of them inverts its sum. So one group of
chains first takes the bits that exist only in one form, and a second takes all the rest.
"""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from hwnn.hdl.graph import delays
from hwnn.hdl.graph.circuit import Add, Bits, Circuit, Word, constant, inverse
from hwnn.model import signed_bits

# In cells. An inverter may serve later neurons too, and a carry often enters at another's end.
_INVERTER, _CARRY_IN = 0.7, 0.3
_PLANS_KEPT = 4

Pool = list[tuple[float, int]]
"""Bits of one column, as a heap by the time when they settle."""


def total(
    circuit: Circuit, name: str, words: Sequence[Word], bias: int, low: int, high: int
) -> Bits:
    """`bias + sum(words)` in two's complement, given that it stays within `low` and `high`."""
    width = signed_bits(low, high)
    varying = width if low < 0 <= high else (low ^ high).bit_length()
    columns: list[Bits] = [[] for _ in range(varying)]
    for word in words:
        bias += word.offset
        for place, bit in enumerate(word.bits[:varying]):
            if bit > 1:
                columns[place].append(bit)
            else:
                bias += bit << place
    return _reduce(circuit, name, columns, bias) + constant(low, width)[varying:]


class _Column(NamedTuple):
    first: Bits
    """Bits that only the first group can take without an inverter."""
    either: Bits
    second: Bits
    one: int


def _reduce(circuit: Circuit, name: str, columns: list[Bits], bias: int) -> Bits:
    forms = circuit.forms
    by_form = []
    for place, bits in enumerate(columns):
        kinds: tuple[Bits, Bits, Bits] = [], [], []
        for bit in bits:
            form = forms[bit >> 1]
            kinds[1 if form in (0, 3) else 0 if form == 1 + (bit & 1) else 2].append(bit)
        by_form.append(_Column(*kinds, bias >> place & 1))
    swapped = [_Column(c.second, c.either, c.first, c.one) for c in by_form]
    (_, plan), flip = min((_plan(by_form), 0), (_plan(swapped), 1))
    first, second = _Group(circuit, name, flip), _Group(circuit, name, flip ^ 1)
    result = []
    passed: Bits = []
    for cells, column in zip(plan, swapped if flip else by_form, strict=True):
        own, pool = first.pool(column.first), first.pool(column.either)
        one = first.advance(cells, own, pool, column.one)
        pool += own + second.pool(column.second + passed)
        heapify(pool)
        passed = []
        if one and len(pool) + len(second.chains) == 1:
            # A bit plus one is its inverse, and the bit itself is the carry.
            second.advance(0, [], pool, 0)
            passed = [pool[0][1]]
            result.append(pool[0][1] ^ 1)
            continue
        one = second.advance((len(pool) + one + len(second.chains)) // 2, [], pool, one)
        result.append(pool[0][1] if pool else one)
    circuit.nodes += first.finish() + second.finish()
    return result


def _plan(columns: list[_Column]) -> tuple[float, tuple[int, ...]]:
    """The least cost found, and for it the first group's cells in each column."""
    plans: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {(0, 0): (0.0, ())}
    for column in columns:
        own, either, other, one = *map(len, column[:3]), column.one
        longer: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {}
        for (first, second), (cost, plan) in plans.items():
            enough = -(-own // 2) if own <= 2 * first else first - (2 * first - own) // 3
            full = (own + either + one + first - 1) // 2
            for cells in {max(enough - 1, 0), enough, max(min(first, full), enough)}:
                starts, ends = max(cells - first, 0), max(first - cells, 0)
                places = 2 * cells + starts
                filled = min(places, own + either + ends + max(cells - 1, 0))
                if places - filled > max(starts, cells > 0):
                    continue
                left = own + either + other + ends + cells - filled + (one and filled == places)
                later = (left + second) // 2
                carries_in = max(starts - places + filled, 0)
                carries_in += max(later - second - (left + second + 1) % 2, 0)
                spent = cost + cells + ends + max(later, second)
                spent += _INVERTER * max(own - places, 0) + _CARRY_IN * carries_in
                if spent < longer.get((cells, later), (spent + 1,))[0]:
                    longer[cells, later] = spent, (*plan, cells)
        # Each open chain still owes its carry's cell.
        best = sorted(longer, key=lambda state: longer[state][0] + 1.5 * sum(state))
        plans = {state: longer[state] for state in best[:_PLANS_KEPT]}
    return min(plans.values())


class _Group:
    """Chains that grow a column at a time. Each takes bits only from those before it."""

    def __init__(self, circuit: Circuit, name: str, flip: int) -> None:
        self.circuit, self.name, self.flip = circuit, name, flip
        self.chains: list[Add] = []
        self._carry_times: list[float] = []
        self._ended: list[Add] = []

    def pool(self, bits: Bits) -> Pool:
        times = self.circuit.times
        return sorted([(times[bit >> 1], bit) for bit in bits])

    def advance(self, cells: int, urgent: Pool, pool: Pool, one: int) -> int:
        """Spend `cells` on one column, `urgent` bits first. Returns `one` if it found no place."""
        wire, flip = self.circuit.wire, self.flip
        while len(self.chains) > cells:
            time = self._carry_times.pop(0) + delays.OUT_OF_CARRY
            self._ended.append(self.chains.pop(0))
            self._ended[-1].out.append(wire(time))
            heappush(pool, (time, self._ended[-1].out[-1] ^ flip))
        starts = cells - len(self.chains)
        self.chains[:0] = [Add(self.name, [], [], [], 0) for _ in range(starts)]
        self._carry_times[:0] = [0.0] * starts
        empty = 2 * cells + starts - (len(urgent) + len(pool) + max(cells - 1, 0))
        for number, chain in enumerate(self.chains):
            if number < empty:
                (early, x), one = (0.0, one), 0
            else:
                early, x = heappop(urgent or pool)
            carry_time = self._carry_times[number]
            if number < starts:
                chain.carry, carry_time = x ^ flip, early + delays.INTO_CARRY
                early, x = heappop(urgent or pool)
            late, y = heappop(urgent or pool)
            late = max(early, late)
            time = max(late + delays.LUT, carry_time + delays.OUT_OF_CARRY)
            self._carry_times[number] = max(late + delays.INTO_CARRY, carry_time + delays.CARRY)
            chain.a.append(y ^ flip)
            chain.b.append(x ^ flip)
            chain.out.append(wire(time))
            heappush(pool, (time, chain.out[-1] ^ flip))
        return one

    def finish(self) -> list[Add]:
        for chain in self._ended + self.chains:
            self.circuit.need(chain.inputs)
        return self._ended + self.chains


def sum_range(x: Word, y: Word) -> tuple[int, int]:
    """What the bits of two words add up to, leaving out their offsets."""
    offset = x.offset + y.offset
    return x.low + y.low - offset, x.high + y.high - offset


def add_pair(circuit: Circuit, name: str, x: Word, y: Word) -> Word:
    """The sum of two words on one chain, with whatever offset makes it narrowest."""
    if sum_range(-x, -y)[1].bit_length() < sum_range(x, y)[1].bit_length():
        return -add_pair(circuit, name, -x, -y)
    bare = [Word(w.bits, 0, w.low - w.offset, w.high - w.offset) for w in (x, y)]
    low, high = sum_range(x, y)
    width = high.bit_length()
    a, b = ((w.bits + [0] * width)[:width] for w in bare)
    start = next((n for n in range(width) if a[n] and b[n]), width)
    bits = [p | q for p, q in zip(a[:start], b[:start], strict=True)]
    end = max(len(x.bits), len(y.bits))
    a, b = a[start:end], b[start:end]
    if a:
        flip = int(circuit.inverters(inverse(a + b)) < circuit.inverters(a + b))
        chain = Add(name, [], [p ^ flip for p in a], [q ^ flip for q in b], flip)
        times, carry_time = circuit.times, 0.0
        for p, q in zip(a, b, strict=True):
            late = max(times[p >> 1], times[q >> 1])
            chain.out.append(circuit.wire(max(late + delays.LUT, carry_time + delays.OUT_OF_CARRY)))
            carry_time = max(late + delays.INTO_CARRY, carry_time + delays.CARRY)
        if width > end:
            chain.out.append(circuit.wire(carry_time + delays.OUT_OF_CARRY))
        circuit.need(chain.inputs)
        circuit.nodes.append(chain)
        bits += [bit ^ flip for bit in chain.out]
    offset = x.offset + y.offset
    return Word(bits, offset, low + offset, high + offset)
