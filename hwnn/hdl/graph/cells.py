"""How many cells a scheduled circuit takes, by following what Yosys and nextpnr do with it."""

from collections import Counter
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from hwnn.hdl.graph.circuit import LUT_INPUTS, Add, Lookup, Node, Or, Select, support
from hwnn.hdl.graph.schedule import Schedule, crossings

_TILE = 8
"""The cells of an iCE40's tile."""
_WIDE_LUTS = 1.2
"""Where it can, Yosys joins LUTs into wider ones, which is quicker and takes more of them."""


class _Gate(NamedTuple):
    """One wire's logic, once it has absorbed the gates before it that fit."""

    wires: set[int]
    luts: float


class _Part:
    """The logic between two registers, which is `given` some literals and has others `taken`."""

    def __init__(self, nodes: list[Node], given: list[int], taken: list[int], size: int) -> None:
        self.given, self.taken = set(given), taken
        self.adders = [node for node in nodes if isinstance(node, Add)]
        self.chained = {bit for adder in self.adders for bit in adder.inputs if bit > 1}
        self.needed = self.chained | {bit for bit in taken if bit > 1}
        gates = _gates([node for node in nodes if not isinstance(node, Add)], size)
        self.gates: dict[int, _Gate] = {}
        self.readers: Counter[int] = Counter()
        waiting = [bit >> 1 for bit in self.needed]
        while waiting:
            wire = waiting.pop()
            if wire in gates and wire not in self.gates:
                self.gates[wire] = gates[wire]
                self.readers.update(gates[wire].wires)
                waiting += gates[wire].wires
        self.luts = sum(gate.luts for gate in self.gates.values())

    def twins(self) -> int:
        """The wires that must exist in both forms."""
        present = self.needed | self.given
        return sum(bit & 1 and bit ^ 1 in present for bit in present)

    def inverted_sums(self) -> int:
        """The outputs of chains that are needed only as their inverses."""
        needed = self.needed
        return sum(b ^ 1 in needed and b not in needed for adder in self.adders for b in adder.out)


def count_cells(plan: Schedule, family: str) -> int:
    circuit = plan.circuit
    held = crossings(plan)
    given = [[bit for word in circuit.inputs for bit in word], *held]
    taken = [*held, [bit for words in circuit.outputs.values() for word in words for bit in word]]
    size = 6 if family == "xilinx7" else LUT_INPUTS
    parts = [_Part(*ends, size) for ends in zip(plan.parts, given, taken, strict=True)]
    if family == "ice40":
        # Two cells give the constants.
        return round(2 + sum(map(_ice40, parts)) + sum(map(_lone_flip_flops, parts[:-1])))
    return round(sum(map({"ecp5": _ecp5, "gowin": _gowin, "xilinx7": _xilinx7}[family], parts)))


def chain_room(plan: Schedule) -> int:
    """The cells of an iCE40 in the tiles that chains take, since each must start a tile."""
    adders = (node for node in plan.circuit.nodes if isinstance(node, Add))
    return sum(_TILE * ceil((len(adder.out) + (adder.carry > 1)) / _TILE) for adder in adders)


def _ice40(part: _Part) -> float:
    """A cell is a LUT and a carry. The LUT of a sum can invert it, and has one input to spare."""
    chains = sum(len(adder.out) + (adder.carry > 1) for adder in part.adders)
    needed, readers = part.needed, part.readers
    sums = (bit for adder in part.adders for bit in adder.out[: len(adder.a)])
    alone = {
        b >> 1 for b in sums if readers[b >> 1] == 1 and b not in needed and b ^ 1 not in needed
    }
    merged = sum(
        len(wires) == 2 and not alone.isdisjoint(wires) for wires, _ in part.gates.values()
    )
    return chains + part.luts - merged + part.twins()


def _lone_flip_flops(part: _Part) -> int:
    """A flip-flop shares the cell of a LUT only if nothing else reads that LUT. nextpnr adds the
    cell that gives out a carry too late for that."""
    carries = {adder.out[-1] for adder in part.adders if len(adder.out) > len(adder.a)}
    unshared = part.given | part.chained | carries
    return sum(bit in unshared or part.readers[bit >> 1] > 0 for bit in part.taken)


def _ecp5(part: _Part) -> float:
    """Carry cells come in pairs, with one more pair to start a chain, and cannot invert a sum."""
    chains = sum(2 * (len(adder.out) // 2) + 4.6 for adder in part.adders)
    return chains + _WIDE_LUTS * part.luts + part.twins() + part.inverted_sums()


def _gowin(part: _Part) -> float:
    return _ecp5(part) - 2.5 * len(part.adders)


def _xilinx7(part: _Part) -> float:
    """Carries take no LUTs. A sum's LUT can invert its inputs, but not the one that carries."""
    places = (place for adder in part.adders for place in zip(adder.a, adder.b, strict=True))
    sums = sum(a > 1 and b > 1 for a, b in places)
    return sums + part.luts + 0.75 * (part.twins() + part.inverted_sums())


def _gates(nodes: list[Node], size: int) -> dict[int, _Gate]:
    gates: dict[int, _Gate] = {}
    for node in nodes:
        for place, bit in enumerate(node.out):
            if isinstance(node, Select):
                inputs = [node.condition, node.a[place], node.b[place]]
            elif isinstance(node, Lookup):
                inputs = [node.inputs[n] for n in support(node.truths[place], len(node.inputs))[0]]
            else:
                inputs = node.inputs
            wires = _absorbed({literal >> 1 for literal in inputs if literal > 1}, gates, size)
            luts = 1.0
            if isinstance(node, Or):
                luts = ceil((len(wires) - 1) / (size - 1))
            elif isinstance(node, Lookup) and len(wires) > size:
                luts = _table_luts(node.truths[place], len(node.inputs), size)
            gates[bit >> 1] = _Gate(wires, luts)
    return gates


def _absorbed(wires: set[int], gates: dict[int, _Gate], size: int) -> set[int]:
    while inner := [wire for wire in wires if wire in gates]:
        choices = [wires.difference(inner).union(*(gates[wire].wires for wire in inner))]
        if len(inner) > 1:
            choices += [wires - {wire} | gates[wire].wires for wire in sorted(inner, reverse=True)]
        wider = next((choice for choice in choices if len(choice) <= size), None)
        if wider is None:
            break
        wires = wider
    return wires


@lru_cache(4096)
def _table_luts(truth: int, inputs: int, size: int) -> int:
    """A LUT for each different part of the table, and one for each choice between two."""
    luts, functions = 0, {truth}
    for level in range(inputs, size, -1):
        half = 2 ** (level - 1)
        pairs = {divmod(function, 2**half) for function in functions}
        luts += sum(high != low for high, low in pairs)
        functions = {function for pair in pairs for function in pair} - {0, 2**half - 1}
    return luts + len(functions)
