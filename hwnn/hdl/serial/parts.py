"""Small pieces of logic that the parts of the serial core share."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, ShapeLike, Signal, Value
from amaranth.lib.memory import Memory

from hwnn.hdl.serial.storage import Chip, Place, Table, place_rom

Fields = Mapping[str, Value]

_MOST_BITS_WITHOUT_CARRY = 4
_COMMENTS = {
    "input_stage": "Turns each reading into a code, and counts out its bank and place in memory.",
    "sequencer": "Steps through the program, a word of weights a cycle and a neuron at a time. "
    "A neuron's last word sends a pulse down `closing`, to meet its sum at the accumulator. "
    "The neuron ROM says what becomes of that sum, and has the next neuron's bias.",
    "learning": "The last layer's weights in RAM. Between rows, a correction or a request at the "
    "port for weights changes one of them at a time.",
    "multipliers": "Each lane multiplies its weight w by its input x. A lane with no DSP block "
    "does so digit by digit, from a recoded weight; the biases make up for its complements.",
    "adder_tree": "Sums the products. The spare bit below each sum keeps it one carry chain.",
    "neuron": "Adds a neuron's words to its bias, and then shifts and clamps the sum.",
    "input_memory": "Codes and activations, in banks from which all lanes can read at once.",
    "result": "Gathers the scores, and finds the answer.",
    "handshake": "A row is loaded, then computed, and its result is held until it is taken.",
}


def section(m: Module, name: str) -> Module:
    """A submodule, which is a scope in a waveform, and has a title and a comment in the Verilog."""
    m.submodules[name] = inner = Module()
    inner.comment = _COMMENTS[name]
    return inner


def register(m: Module, value: Value, name: str, shape: ShapeLike | None = None) -> Signal:
    """`value` a cycle later. Data needs no reset, since a flag always says when it counts."""
    held = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    m.d.sync += held.eq(value)
    return held


def wire(m: Module, value: Value, name: str, shape: ShapeLike | None = None) -> Signal:
    named = Signal(value.shape() if shape is None else shape, name=name)
    m.d.comb += named.eq(value)
    return named


def delay(m: Module, value: Value, cycles: int, name: str) -> Value:
    for cycle in range(0 if isinstance(value, Const) else cycles):
        value = register(m, value, f"{name}_{cycle + 1}")
    return value


def flags(m: Module, flag: Value, cycles: int, name: str) -> list[Value]:
    """`flag` now and in each of the next cycles, unless there is a reset."""
    line = [flag, *(Signal(name=f"{name}_{cycle + 1}") for cycle in range(cycles))]
    m.d.sync += [later.eq(earlier) for earlier, later in pairwise(line)]
    return line


def incremented(counter: Value) -> Value:
    """`counter + 1`, wrapping. A few bits need no carry chain, and so can share their LUTs."""
    if len(counter) > _MOST_BITS_WITHOUT_CARRY:
        return (counter + 1)[: len(counter)]
    return counter ^ Cat(counter[:bit].all() for bit in range(len(counter)))


def ends(counter: Value, values: range) -> Value:
    """Whether a counter that runs through `values` is at the last, from as few bits as can tell."""
    last = values[-1]
    # No smaller number has all of its ones, and the bits above those that change tell nothing.
    mask = last & (2 ** (values[0] ^ last).bit_length() - 1)
    return Cat(bit for place, bit in enumerate(counter) if mask >> place & 1).all()


def lookup(values: Sequence[int], index: Value) -> Value:
    """`values[index]`, for a few small constants."""
    chosen: Value = Const(values[-1])
    for position, value in enumerate(values[:-1]):
        if value != values[-1]:
            chosen = Mux(index == position, value, chosen)
    return chosen


class Store:
    """A memory, whose ports have names in a waveform."""

    def __init__(
        self, m: Module, name: str, place: Place, shape: ShapeLike, init: Sequence[int]
    ) -> None:
        # No word is used in the cycle in which it is written, so a collision needs no logic.
        attrs = {"ram_style": place.style, "no_rw_check": 1}
        self._m, self._name = m, name
        self._memory = Memory(shape=shape, depth=len(init), init=init, attrs=attrs)
        m.submodules[name] = self._memory

    def read(self, address: Value, enable: Value | None = None) -> Value:
        """The word that `address` pointed at a cycle ago, or when last enabled."""
        port = self._named(self._memory.read_port(), "read")
        self._m.d.comb += [port.addr.eq(address), port.en.eq(1 if enable is None else enable)]
        return port.data

    def write(self, address: Value, word: Value, enable: Value) -> None:
        port = self._named(self._memory.write_port(), "write")
        self._m.d.comb += [port.addr.eq(address), port.data.eq(word), port.en.eq(enable)]

    def _named(self, port: Any, kind: str) -> Any:
        for role, signal in (("address", port.addr), ("data", port.data), ("enable", port.en)):
            signal.name = f"{self._name}_{kind}_{role}"
        return port


def read_table(
    m: Module, name: str, table: Table, address: Value, chip: Chip, enable: Value | None = None
) -> Fields:
    """The columns of the row that `address` pointed at a cycle ago, or when last enabled."""
    stored = iter(())
    if table.width:
        place = place_rom(chip, table.depth, table.width)
        rom = Store(m, f"{name}_rom", place, table.width, table.words())
        stored = iter(rom.read(address, enable))
    fields = {}
    for column, changing in table.stored.items():
        shape = Shape(max(table.bits(column), 1), table.is_signed(column))
        first = Const(int(table.columns[column][0]), shape)
        bits = [
            next(stored) if bit in changing else Const(first.value >> bit & 1, 1)
            for bit in range(shape.width)
        ]
        fields[column] = wire(m, Cat(bits), f"{name}_{column}", shape) if changing else first
    return fields


def shift_and_clamp(value: Value, fields: Fields) -> Value:
    """`min(max(value, 0) >> shift, full)`, by the fields of `clamp_columns`."""
    magnitude, full = value[:-1], fields["full"]
    shifted = magnitude[Const.cast(fields["least_shift"]).value :]
    if not isinstance(fields["shift"], Const):
        shifted >>= fields["shift"]
    overflows = (magnitude & fields["overflow"]).any()
    return Mux(value[-1], 0, Mux(overflows, full, shifted))[: len(full)]
