"""How many cells a scheduled circuit takes, by following what Yosys and nextpnr do with it."""

from collections import Counter
from functools import lru_cache
from math import ceil

from hwnn.hdl.graph.circuit import Add, Lookup, Node, Or, Select
from hwnn.hdl.graph.schedule import Schedule


def crossings(plan: Schedule) -> list[list[int]]:
    """The literals that each register holds: a wire's inverse, if nothing later needs the wire."""
    needed = {bit for words in plan.circuit.outputs.values() for word in words for bit in word}
    held = []
    for part in reversed(plan.parts[1:]):
        needed.update(bit for node in part for bit in node.inputs)
        needed -= {bit ^ f for node in part for bit in node.out for f in (0, 1)}
        needed = {bit for bit in needed if bit > 1 and not (bit & 1 and bit ^ 1 in needed)}
        held.append(sorted(needed))
    return held[::-1]


def count_cells(plan: Schedule, family: str) -> int:
    circuit = plan.circuit
    held = crossings(plan)
    given = [[bit for word in circuit.inputs for bit in word], *held]
    taken = [*held, [bit for words in circuit.outputs.values() for word in words for bit in word]]
    cells = 2
    for number, nodes in enumerate(plan.parts):
        cells += _part_cells(nodes, given[number], taken[number], number < len(held))
    return cells


def _part_cells(nodes: list[Node], given: list[int], taken: list[int], stored: bool) -> int:
    adders = [node for node in nodes if isinstance(node, Add)]
    gates = _gates([node for node in nodes if not isinstance(node, Add)], 4)
    cells = sum(len(adder.out) for adder in adders)
    cells += sum(adder.carry > 1 for adder in adders)
    chained = Counter(bit for adder in adders for bit in adder.inputs if bit > 1)
    needed = {bit for bit in (*chained, *taken) if bit > 1}
    read: Counter[int] = Counter()
    mapped = set()
    waiting = [bit >> 1 for bit in needed]
    while waiting:
        wire = waiting.pop()
        if wire in gates and wire not in mapped:
            mapped.add(wire)
            read.update(gates[wire][0])
            waiting += gates[wire][0]
    cells += sum(gates[wire][1] for wire in mapped)
    sums = {bit >> 1 for adder in adders for bit in adder.out[: len(adder.a)]}
    alone = {w for w in sums if read[w] == 1 and 2 * w not in needed and 2 * w + 1 not in needed}
    cells -= sum(len(gates[w][0]) == 2 and not alone.isdisjoint(gates[w][0]) for w in mapped)
    present = needed | set(given)
    cells += sum(bit & 1 and bit ^ 1 in present for bit in present)
    if stored:
        arrived = set(given)
        cells += sum(b in arrived or b in chained or read[b >> 1] > 0 for b in taken)
    return cells


def _gates(nodes: list[Node], size: int) -> dict[int, tuple[set[int], int]]:
    """For each gate's wire, the wires that it reads and its LUTs, once it has absorbed the gates
    before it that fit."""
    gates: dict[int, tuple[set[int], int]] = {}
    for node in nodes:
        for place, bit in enumerate(node.out):
            inputs = node.inputs
            if isinstance(node, Select):
                inputs = [node.condition, node.a[place], node.b[place]]
            elif isinstance(node, Lookup):
                inputs = [inputs[n] for n in _support(node.truths[place], len(inputs))]
            wires = _absorbed({literal >> 1 for literal in inputs if literal > 1}, gates, size)
            if isinstance(node, Lookup):
                luts = _table_luts(node.truths[place], len(node.inputs), size)
            else:
                luts = ceil((len(wires) - 1) / (size - 1)) if isinstance(node, Or) else 1
            gates[bit >> 1] = wires, luts
    return gates


def _absorbed(wires: set[int], gates: dict[int, tuple[set[int], int]], size: int) -> set[int]:
    while inner := wires & gates.keys():
        outer = wires - inner
        choices = [outer.union(*(gates[wire][0] for wire in inner))]
        if len(inner) > 1:
            choices += [wires - {wire} | gates[wire][0] for wire in sorted(inner, reverse=True)]
        wider = next((choice for choice in choices if len(choice) <= size), None)
        if wider is None:
            break
        wires = wider
    return wires


@lru_cache(4096)
def _support(truth: int, inputs: int) -> list[int]:
    """The inputs on which a truth table depends."""
    ones = 2**2**inputs - 1
    return [n for n in range(inputs) if (truth ^ truth >> 2**n) & ones // (2**2**n + 1)]


def _table_luts(truth: int, inputs: int, size: int) -> int:
    luts, functions = 0, {truth}
    for level in range(inputs, size, -1):
        half = 2 ** (level - 1)
        pairs = {divmod(function, 2**half) for function in functions}
        luts += sum(high != low for high, low in pairs)
        functions = {function for pair in pairs for function in pair} - {0, 2**half - 1}
    return luts + len(functions)
