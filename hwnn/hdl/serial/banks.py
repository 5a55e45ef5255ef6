"""The memory of inputs: banks of codes and activations, which share one way in."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, ShapeLike, Value

from hwnn.hdl.serial.loader import Write
from hwnn.hdl.serial.parts import Store, register
from hwnn.hdl.serial.plan import Plan


def remember(
    m: Module,
    plan: Plan,
    *,
    code: Write,
    activation: Write,
    side: Value,
    places: Sequence[Value],
    inputs: Sequence[Value],
) -> None:
    """Drive each lane's input from its place, a cycle later. The two writes never coincide."""
    bits, depth = plan.path.arithmetic.input_bits, plan.sides * plan.places

    def address(side: Value, place: Value) -> Value:
        return Cat(side, place) if plan.sides == 2 else place

    def either(name: str, shape: ShapeLike, loaded: Value, computed: Value) -> Value:
        return register(m, Mux(activation.valid, computed, loaded), f"write_{name}", shape)

    writes = register(m, code.valid | activation.valid, "writes")
    value = either("value", bits, code.value, activation.value)
    bank = either("bank", range(max(plan.banks, 2)), code.bank, activation.bank)
    targets = (address(write.side, write.place) for write in (code, activation))
    target = either("address", range(max(depth, 2)), *targets)
    spread = (len(plan.lane_groups[0]) - 1).bit_length()
    for number, group in enumerate(plan.lane_groups):
        # Lanes that share a memory read neighbouring words, which synthesis makes one wide read.
        low = (len(group) - 1).bit_length()
        ram = Store(m, f"inputs_{number}", plan.place_inputs(group), bits, [0] * (depth << low))
        first = group[0] % plan.banks
        enable = writes & (bank[spread:] == first >> spread) if plan.banks > 1 << spread else writes
        ram.write(Cat(bank[:low], target), value, enable)
        for slot, lane in enumerate(group):
            m.d.comb += inputs[lane].eq(
                ram.read(Cat(Const(slot, low), address(side, places[lane])))
            )
