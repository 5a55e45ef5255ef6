"""Where the registers go, and which adders share one carry chain."""

from bisect import bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from math import ceil, inf, log

from hwnn.hdl.graph import delays
from hwnn.hdl.graph.circuit import Add, Circuit, Lookup, Node, Or

_SLACK = 1.08
"""How much longer than its slowest path a stage may become for the sake of fewer cells."""
_LONGEST_CHAIN = 0
_STAGGER = 3


@dataclass(frozen=True, eq=False)
class Schedule:
    circuit: Circuit
    parts: list[list[list[Node]]]
    """The logic before, between and after the registers, as runs of nodes in order.

    A run of several is adders on one chain. The cell that gives out one adder's last carry also
    takes in the next one's first, which would otherwise need a cell of its own.
    """
    delay: float
    """The slowest path through any part, in nanoseconds on an UP5K. An estimate."""


def schedule(circuit: Circuit, registers: int) -> Schedule:
    parts, period = _cut(circuit, inf, 1)
    shortest = period / (registers + 1)
    while period > 1.02 * shortest + 0.1:
        middle = (period * shortest) ** 0.5
        tried, reached = _cut(circuit, middle, registers + 1)
        if tried:
            parts, period = tried, reached
        else:
            shortest = middle
    parts += [[] for _ in range(registers + 1 - len(parts))]
    linked = [_link(circuit, part, period * _SLACK) for part in parts]
    return Schedule(circuit, linked, period * _SLACK)


def _gate_delay(node: Node) -> float:
    if isinstance(node, Lookup):
        return delays.LUT * max(1, len(node.inputs) - 3.5)
    if isinstance(node, Or):
        return delays.LUT * (ceil(log(len(node.inputs), 4)) - 0.5 * (len(node.inputs) < 3))
    # A gate on one word merges with its neighbour, and a choice between two does not.
    return delays.LUT * (1 if max(node.a) > 1 and max(node.b) > 1 else 0.5)


def _settle(node: Node, times: list[float], start: float, carry: float = 0.0) -> float:
    """Set when the node's outputs settle, given that no input does before `start`."""
    if not isinstance(node, Add):
        latest = max(start, *[times[bit >> 1] for bit in node.inputs]) + _gate_delay(node)
        for bit in node.out:
            times[bit >> 1] = latest
        return latest
    lut, into, along, out = delays.LUT, delays.INTO_CARRY, delays.CARRY, delays.OUT_OF_CARRY
    carry = max(carry, max(times[node.carry >> 1], start) + into)
    for x, y, bit in zip(node.a, node.b, node.out, strict=False):
        ready = max(times[x >> 1], times[y >> 1])
        times[bit >> 1] = latest = max(ready + lut, carry + out)
        carry = max(ready + into, carry + along)
    if len(node.out) > len(node.a):
        times[node.out[-1] >> 1] = latest = carry + out
    return latest


def _cut(circuit: Circuit, period: float, most: int) -> tuple[list[list[Node]], float]:
    """Each node in the first part that has time for it, or no parts if `most` are too few."""
    times = [0.0] * len(circuit.times)
    part_of = [0] * len(times)
    parts: list[list[Node]] = [[] for _ in range(most)]
    span = 1e4  # parts lie this far apart in time, so one list serves them all
    slowest = 0.0
    for node in circuit.nodes:
        first = max([part_of[bit >> 1] for bit in node.inputs])
        for part in (first, first + 1):
            taken = _settle(node, times, part * span) - part * span
            if taken <= period:
                break
        if taken > period or part >= most:
            return [], inf
        for bit in node.out:
            part_of[bit >> 1] = part
        parts[part].append(node)
        slowest = max(slowest, taken)
    return parts, slowest


def _carry_deadlines(nodes: list[Node], wires: int, period: float) -> dict[Node, float]:
    """For each adder, when its first carry must be there if the part is to end in time."""
    due = [period] * wires
    deadlines: dict[Node, float] = {}
    for node in reversed(nodes):
        if not isinstance(node, Add):
            time = min(due[bit >> 1] for bit in node.out) - _gate_delay(node)
            for bit in node.inputs:
                due[bit >> 1] = min(due[bit >> 1], time)
            continue
        carry = due[node.out[-1] >> 1] - delays.OUT_OF_CARRY if len(node.out) > len(node.a) else inf
        for place in reversed(range(len(node.a))):
            own, x, y = due[node.out[place] >> 1], node.a[place] >> 1, node.b[place] >> 1
            time = min(own - delays.LUT, carry - delays.INTO_CARRY)
            due[x], due[y] = min(due[x], time), min(due[y], time)
            carry = min(own - delays.OUT_OF_CARRY, carry - delays.CARRY)
        due[node.carry >> 1] = min(due[node.carry >> 1], carry - delays.INTO_CARRY)
        deadlines[node] = carry
    return deadlines


def _rounds(nodes: list[Node], wires: int) -> list[list[Node]]:
    """Sets of nodes that need only earlier sets. Neighbouring neurons start in different rounds,
    so that a round holds both early adders and late ones, which can follow them at no cost."""
    round_of = [-1] * wires
    rounds: dict[int, list[Node]] = defaultdict(list)
    sums: dict[str, int] = defaultdict(count().__next__)
    for node in nodes:
        number = 1 + max([round_of[bit >> 1] for bit in node.inputs])
        if isinstance(node, Add):
            number = max(number, sums[node.name] % _STAGGER)
        for bit in node.out:
            round_of[bit >> 1] = number
        rounds[number].append(node)
    return [rounds[number] for number in sorted(rounds)]


def _link(circuit: Circuit, nodes: list[Node], period: float) -> list[list[Node]]:
    """No carry really passes between linked adders, but timing analysis assumes that one does."""
    times = [0.0] * len(circuit.times)
    deadlines = _carry_deadlines(nodes, len(times), period)
    runs: list[list[Node]] = []
    for group in _rounds(nodes, len(times)):
        ends: list[tuple[float, int, int]] = []  # when its carry is there, its run, its length
        for node in sorted(group, key=lambda n: deadlines[n] if _takes_carry(n) else -inf):
            carry, run, length = 0.0, len(runs), 0
            if _takes_carry(node):
                assert isinstance(node, Add)
                free = times[node.carry >> 1] + delays.INTO_CARRY
                place = max(bisect_right(ends, (min(free, deadlines[node]), inf)) - 1, 0)
                if ends and ends[place][0] <= deadlines[node]:
                    carry, run, length = ends.pop(place)
            if run == len(runs):
                runs.append([])
            runs[run].append(node)
            latest = _settle(node, times, 0.0, carry)
            length += len(node.out)
            if isinstance(node, Add) and len(node.out) > len(node.a) and length < _LONGEST_CHAIN:
                insort(ends, (latest - delays.OUT_OF_CARRY + delays.CARRY, run, length))
    return runs


def _takes_carry(node: Node) -> bool:
    return isinstance(node, Add) and node.carry > 1
