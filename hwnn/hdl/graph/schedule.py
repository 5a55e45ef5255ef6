"""Where the registers go."""

from dataclasses import dataclass
from math import ceil, inf, log

from hwnn.hdl.graph import delays
from hwnn.hdl.graph.circuit import Add, Circuit, Lookup, Node, Or

_SPAN = 2.0**20
"""Parts lie this far apart in time, so that one list of times serves them all."""


@dataclass(frozen=True, eq=False)
class Schedule:
    circuit: Circuit
    parts: list[list[Node]]
    """The logic before, between and after the registers."""


def balanced(circuit: Circuit, registers: int) -> Schedule:
    """The schedule whose slowest part is the quickest."""
    if not registers:
        return Schedule(circuit, [circuit.nodes])
    parts, period = _cut(circuit, inf)
    shortest = period / (registers + 1)
    while period > 1.02 * shortest + 0.1:
        middle = min((period * shortest) ** 0.5, 1.3 * shortest + 0.1)
        tried, reached = _cut(circuit, middle)
        if len(tried) <= registers + 1 and reached <= middle:
            parts, period = tried, reached
        else:
            shortest = middle
    return Schedule(circuit, parts + [[] for _ in range(registers + 1 - len(parts))])


def parts_needed(circuit: Circuit, period: float) -> int:
    """How many parts keep within `period`, as far as a cut between two nodes can help."""
    return len(_cut(circuit, period)[0])


def slowest(plan: Schedule) -> float:
    """The longest path through any part, in nanoseconds on an UP5K. An estimate."""
    wires = len(plan.circuit.times)
    paths = [0.0]
    for part in plan.parts:
        times = [0.0] * wires
        paths += [_settle(node, times, 0.0) for node in part]
    return max(paths)


def crossings(plan: Schedule) -> list[list[int]]:
    """The literals that each register holds: a wire's inverse, if nothing later needs the wire."""
    needed = {bit for words in plan.circuit.outputs.values() for word in words for bit in word}
    held = []
    for part in reversed(plan.parts[1:]):
        needed.update(bit for node in part for bit in node.inputs)
        needed -= {bit ^ form for node in part for bit in node.out for form in (0, 1)}
        needed = {bit for bit in needed if bit > 1 and not (bit & 1 and bit ^ 1 in needed)}
        held.append(sorted(needed))
    return held[::-1]


def _gate_delay(node: Node) -> float:
    if isinstance(node, Lookup):
        return delays.LUT * max(1, len(node.inputs) - 3.5)
    if isinstance(node, Or):
        return delays.LUT * (ceil(log(len(node.inputs), 4)) - 0.5 * (len(node.inputs) < 3))
    # A gate on one word merges with its neighbour, and a choice between two does not.
    return delays.LUT * (1 if max(node.a) > 1 and max(node.b) > 1 else 0.5)


def _settle(node: Node, times: list[float], start: float) -> float:
    """Set when the node's outputs settle, given that no input does before `start`."""
    if not isinstance(node, Add):
        latest = max(start, *[times[bit >> 1] for bit in node.inputs]) + _gate_delay(node)
        for bit in node.out:
            times[bit >> 1] = latest
        return latest
    lut, into, along, out = delays.LUT, delays.INTO_CARRY, delays.CARRY, delays.OUT_OF_CARRY
    carry = max(times[node.carry >> 1], start) + into
    for x, y, bit in zip(node.a, node.b, node.out, strict=False):
        # This is the inner loop of the search, and `max` would double its time.
        p, q = times[x >> 1], times[y >> 1]
        ready = p if p > q else q
        times[bit >> 1] = latest = ready + lut if ready + lut > carry + out else carry + out
        carry = ready + into if ready + into > carry + along else carry + along
    if len(node.out) > len(node.a):
        times[node.out[-1] >> 1] = latest = carry + out
    return latest


def _cut(circuit: Circuit, period: float) -> tuple[list[list[Node]], float]:
    """Each node in the first part that has time for it, and the time that the slowest takes."""
    times = [0.0] * len(circuit.times)
    parts: list[list[Node]] = [[]]
    slowest = 0.0
    for node in circuit.nodes:
        latest = max([times[bit >> 1] for bit in node.inputs])
        part = int(latest // _SPAN)
        taken = _settle(node, times, part * _SPAN) - part * _SPAN
        if taken > period and latest > part * _SPAN:
            part += 1
            taken = _settle(node, times, part * _SPAN) - part * _SPAN
        if part == len(parts):
            parts.append([])
        parts[part].append(node)
        slowest = max(slowest, taken)
    return parts, slowest
