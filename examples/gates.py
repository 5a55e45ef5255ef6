"""Logic gates from McCulloch-Pitts neurons, with weights set by hand."""

import hwnn
from hwnn import Neuron

AND = Neuron([1, 1], threshold=2)
OR = Neuron([1, 1], threshold=1)
NAND = Neuron([-1, -1], threshold=-1)

gates = {
    "AND": (hwnn.wire(AND), lambda a, b: a and b),
    "OR": (hwnn.wire(OR), lambda a, b: a or b),
    "NOT": (hwnn.wire(Neuron([-1], threshold=0)), lambda a: not a),
    "NAND": (hwnn.wire(NAND), lambda a, b: not (a and b)),
    "majority": (hwnn.wire(Neuron([1, 1, 1], threshold=2)), lambda *bits: sum(bits) >= 2),
    "XOR": (hwnn.wire([OR, NAND], AND), lambda a, b: a != b),
}
for name, (model, logic) in gates.items():
    table = hwnn.truth_table(model)
    assert table.outputs.tolist() == [logic(*row) for row in table.inputs]
    print(f"{name}\n{table}\n")

gates["XOR"][0].save("build/gates.json")
