"""How many cells a scheduled circuit takes, by following what Yosys and nextpnr do with it."""

from collections import Counter
from math import ceil

from hwnn.hdl.graph.circuit import Add, Lookup, Node, Or, Select
from hwnn.hdl.graph.schedule import Schedule


def crossings(plan: Schedule) -> list[list[int]]:
    """The literals that each register holds: a wire's inverse, if nothing later needs the wire."""
    needed = {bit for words in plan.circuit.outputs.values() for word in words for bit in word}
    held = []
    for part in reversed(plan.parts[1:]):
        needed.update(bit for run in part for node in run for bit in node.inputs)
        needed -= {bit ^ f for run in part for node in run for bit in node.out for f in (0, 1)}
        needed = {bit for bit in needed if bit > 1 and not (bit & 1 and bit ^ 1 in needed)}
        held.append(sorted(needed))
    return held[::-1]


def count_cells(plan: Schedule, family: str) -> int:
    circuit = plan.circuit
    held = crossings(plan)
    given = [[bit for word in circuit.inputs for bit in word], *held]
    taken = [*held, [bit for words in circuit.outputs.values() for word in words for bit in word]]
    cells = 2
    for number, runs in enumerate(plan.parts):
        cells += _part_cells(runs, given[number], taken[number], number < len(held))
    return cells


def _part_cells(runs: list[list[Node]], given: list[int], taken: list[int], stored: bool) -> int:
    adders = [node for run in runs for node in run if isinstance(node, Add)]
    gates = _gates([node for run in runs for node in run if not isinstance(node, Add)], 4)
    cells = sum(len(adder.out) for adder in adders)
    cells += sum(isinstance(run[0], Add) and run[0].carry > 1 for run in runs)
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
            wires = {literal >> 1 for literal in inputs if literal > 1}
            for wire in sorted(wires & gates.keys(), reverse=True):
                if len(wider := wires - {wire} | gates[wire][0]) <= size:
                    wires = wider
            if isinstance(node, Lookup):
                luts = _table_luts(node.truths[place], len(node.inputs), size)
            else:
                luts = ceil((len(wires) - 1) / (size - 1)) if isinstance(node, Or) else 1
            gates[bit >> 1] = wires, luts
    return gates


def _table_luts(truth: int, inputs: int, size: int) -> int:
    luts, functions = 0, {truth}
    for level in range(inputs, size, -1):
        half = 2 ** (level - 1)
        pairs = {divmod(function, 2**half) for function in functions}
        luts += sum(high != low for high, low in pairs)
        functions = {function for pair in pairs for function in pair} - {0, 2**half - 1}
    return luts + len(functions)
