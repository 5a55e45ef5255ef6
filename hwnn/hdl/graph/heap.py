"""Sums of many words, as columns of bits that carry chains reduce to one bit each.

A cell on a chain turns two bits of a column into one. Whole words need not stay together, so
words that do not overlap share a chain, a constant fills places that would stay empty, and a
chain starts with a third bit as its carry. What is left to save is the cell at each end of a chain.

A chain cannot invert its inputs, but inverting all of them inverts its sum. So one group of
chains first takes the bits that exist only in one form, and a second takes all the rest.

The chains stop once the higher columns hold so few bits that a LUT can read them all.
"""

from collections.abc import Callable, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate
from math import inf
from typing import NamedTuple

from hwnn.hdl.graph import delays
from hwnn.hdl.graph.circuit import BOTH, LUT_INPUTS, Add, Bits, Circuit, Word
from hwnn.model import signed_bits

_INVERTER = 0.9
"""In cells. It may serve later neurons too."""
_PLANS_KEPT = 4

Pool = list[tuple[float, int]]
"""Bits of one column, as a heap by the time when they settle."""
Price = Callable[[int, int], float]
"""The cells that it takes to use a `Sum` with so many low bits and so many wires above them."""


class Sum(NamedTuple):
    """The number `unsigned(low) + (values[unsigned(wires)] << len(low))`."""

    low: Bits
    wires: Bits
    values: list[int]


def total(
    circuit: Circuit, name: str, words: Sequence[Word], bias: int, low: int, high: int
) -> Bits:
    """`bias + sum(words)` in two's complement, given that it stays within `low` and `high`."""
    varying = _varying_bits(low, high)
    found = _add(circuit, name, words, bias, low, high, lambda cut, n: (varying - cut) * (n > 1))
    above = signed_bits(low, high) - len(found.low)
    return found.low + circuit.lookup(f"{name} top", found.wires, found.values, above)


def negative(
    circuit: Circuit, name: str, words: Sequence[Word], bias: int, low: int, high: int
) -> int:
    """The sign of `total` alone."""
    if low >= 0 or high < 0:
        return int(high < 0)
    found = _add(circuit, f"{name} sum", words, bias, low, high, lambda _, wires: wires > 1)
    return circuit.lookup(name, found.wires, [value < 0 for value in found.values], 1)[0]


def clamped(
    circuit: Circuit,
    name: str,
    words: Sequence[Word],
    bias: int,
    low: int,
    high: int,
    kept: range,
) -> Bits:
    """The `kept` bits of `total`: all zeros if it is negative, and all ones if it is too large."""
    under, over = low < 0, high >> kept.stop > 0

    def price(cut: int, wires: int) -> float:
        below, beyond = len(range(kept.start, min(cut, kept.stop))), max(cut - kept.stop, 0)
        flags = wires + beyond * over
        if not below:
            return len(kept)
        if under and over:
            return len(kept) + (flags >= LUT_INPUTS) * (1 + (wires > 1) + (flags > 5))
        # A lone flag fits in the LUT that makes each bit, unless Yosys spreads its logic first.
        gates = 0 if flags < 2 or not (under or over) else below if flags < LUT_INPUTS else 1
        return len(kept) - below + gates

    bits, wires, values = _add(circuit, f"{name} sum", words, bias, low, high, price)
    cut, lower = len(bits), bits[kept.start : kept.stop]
    most = 2 ** len(kept) - 1
    levels = [min(max(value << cut >> kept.start, 0), most) >> len(lower) for value in values]
    upper = circuit.lookup(f"{name} top", wires, levels, len(kept) - len(lower))
    if over and lower:
        flags = [value << cut >> kept.stop > 0 for value in values]
        beyond = bits[kept.stop :] + circuit.lookup(f"{name} high", wires, flags, 1)
        past = circuit.any(f"{name} over", beyond)
        lower = circuit.select(f"{name} capped", past, [1] * len(lower), lower)
    if under and lower:
        [sign] = circuit.lookup(f"{name} negative", wires, [value < 0 for value in values], 1)
        lower = circuit.select(name, sign, [0] * len(lower), lower)
    return lower + upper


def _varying_bits(low: int, high: int) -> int:
    return signed_bits(low, high) if low < 0 <= high else (low ^ high).bit_length()


def _add(
    circuit: Circuit, name: str, words: Sequence[Word], bias: int, low: int, high: int, price: Price
) -> Sum:
    width = _varying_bits(low, high)
    if not width:
        return Sum([], [], [low])
    columns, bias = _columns(words, bias, width)
    if basis := circuit.basis([bit for column in columns for bit in column]):
        wires, truths = basis
        terms = list(
            zip((n for n, column in enumerate(columns) for _ in column), truths, strict=True)
        )
        cases = range(2 ** len(wires))
        sums = (bias + sum((truth >> case & 1) << n for n, truth in terms) for case in cases)
        return Sum([], wires, [low + (value - low) % 2**width for value in sums])
    bits, rest = _reduce(circuit, name, columns, bias, price)
    if len(bits) == width:
        bias, rest = 0, [[bits.pop()]]
    values = [bias >> len(bits)]
    for place, column in enumerate(rest):
        for _ in column:
            values += [value + 2**place for value in values]
    least, period = low >> len(bits), 2 ** (width - len(bits))
    wires = [bit for column in rest for bit in column]
    return Sum(bits, wires, [least + (value - least) % period for value in values])


def _columns(words: Sequence[Word], bias: int, width: int) -> tuple[list[Bits], int]:
    """No wire is twice in a column: nextpnr may never finish routing both inputs of such a cell."""
    columns: list[dict[int, int]] = [{} for _ in range(width)]

    def put(place: int, bit: int) -> int:
        """Returns the constant that is left over."""
        if bit < 2 or place >= width:
            return (bit == 1) << place
        twin = columns[place].pop(bit >> 1, None)
        if twin is None:
            columns[place][bit >> 1] = bit
            return 0
        return put(place + 1, bit) if twin == bit else 1 << place

    for word in words:
        bias += word.offset
        for place, bit in enumerate(word.bits):
            if bit:
                bias += put(place, bit)
    for place, column in enumerate(columns):
        if len(column) > 1:
            break
        if column and bias >> place & 1:
            # A bit plus one is its inverse, and the bit itself is the carry.
            [(wire, bit)] = column.items()
            column[wire] = bit ^ 1
            bias += put(place + 1, bit) - (1 << place)
    return [list(column.values()) for column in columns], bias


class _Column(NamedTuple):
    first: Bits
    """Bits that only the first group can take without an inverter."""
    either: Bits
    second: Bits
    one: int


def _reduce(
    circuit: Circuit, name: str, columns: list[Bits], bias: int, price: Price
) -> tuple[Bits, list[Bits]]:
    """The low bits of the sum, and the columns that are left above them."""
    forms = circuit.forms
    by_form = []
    for place, bits in enumerate(columns):
        kinds: tuple[Bits, Bits, Bits] = [], [], []
        for bit in bits:
            form = forms[bit >> 1]
            kinds[1 if form in (0, BOTH) else 0 if form == 1 + (bit & 1) else 2].append(bit)
        by_form.append(_Column(*kinds, bias >> place & 1))
    swapped = [_Column(c.second, c.either, c.first, c.one) for c in by_form]
    # If the bits all agree, the second group takes them and the first has nothing to do.
    flips = [n for n, way in enumerate((by_form, swapped)) if not any(c.first for c in way)][:1]
    (_, plan), flip = min((_plan(swapped if n else by_form, price), n) for n in flips or (0, 1))
    first, second = _Group(circuit, name, flip), _Group(circuit, name, flip ^ 1)
    result = []
    passed: Bits = []
    for cells, column in zip(plan, swapped if flip else by_form, strict=False):
        own, pool = first.pool(column.first), first.pool(column.either)
        one = first.advance(cells, own, pool, column.one)
        pool += own + second.pool(column.second + passed)
        heapify(pool)
        passed = []
        if one and len(pool) + len(second.chains) == 1:
            second.advance(0, [], pool, 0)
            passed = [pool[0][1]]
            result.append(pool[0][1] ^ 1)
            continue
        one = second.advance((len(pool) + one + len(second.chains)) // 2, [], pool, one)
        result.append(pool[0][1] if pool else one)
    rest = columns[len(plan) :]
    if rest:
        carries: Pool = []
        for group in (first, second):
            group.advance(0, [], carries, 0)
        rest[0] = rest[0] + passed + [bit for _, bit in carries]
    for chain in first.all_chains() + second.all_chains():
        circuit.add(chain)
    return result, rest


def _plan(columns: list[_Column], price: Price) -> tuple[float, tuple[int, ...]]:
    """The least cost found, and for it the first group's cells in each column that is reduced."""
    heights = [len(c.first) + len(c.either) + len(c.second) for c in columns]
    above = list(accumulate(heights[::-1]))[::-1]
    plans: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {(0, 0): (0.0, ())}
    cheapest: tuple[float, tuple[int, ...]] = inf, ()
    for place, column in enumerate(columns):
        for chains, (cost, plan) in plans.items():
            wires = above[place] + sum(chains)
            if (
                wires <= LUT_INPUTS
                and (cost := cost + sum(chains) + price(place, wires)) < cheapest[0]
            ):
                cheapest = cost, plan
        if cheapest[0] <= min(plans.values())[0]:
            return cheapest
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
                spent += _INVERTER * max(own - places, 0) + carries_in
                if spent < longer.get((cells, later), (spent + 1,))[0]:
                    longer[cells, later] = spent, (*plan, cells)
        # Each open chain still owes its carry's cell.
        best = sorted(longer, key=lambda state: longer[state][0] + 1.5 * sum(state))
        plans = {state: longer[state] for state in best[:_PLANS_KEPT]}
    cost, plan = min(plans.values())
    return min(cheapest, (cost + price(len(columns) - 1, 1), plan))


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

    def all_chains(self) -> list[Add]:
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
        plain, inverted = circuit.inverters(a + b)
        flip = int(inverted < plain)
        chain = Add(name, [], [p ^ flip for p in a], [q ^ flip for q in b], flip)
        times, carry_time = circuit.times, 0.0
        for p, q in zip(a, b, strict=True):
            late = max(times[p >> 1], times[q >> 1])
            chain.out.append(circuit.wire(max(late + delays.LUT, carry_time + delays.OUT_OF_CARRY)))
            carry_time = max(late + delays.INTO_CARRY, carry_time + delays.CARRY)
        if width > end:
            chain.out.append(circuit.wire(carry_time + delays.OUT_OF_CARRY))
        circuit.add(chain)
        bits += [bit ^ flip for bit in chain.out]
    offset = x.offset + y.offset
    return Word(bits, offset, low + offset, high + offset)
