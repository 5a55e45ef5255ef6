"""Stepping through the program: each word's weights, and the places of its inputs."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from hwnn.hdl.serial.parts import Fields, ends, incremented, lookup, read_table, register, wire
from hwnn.hdl.serial.plan import Plan
from hwnn.hdl.words import select


@dataclass(frozen=True, kw_only=True)
class Word:
    places: list[Value]
    """What each lane reads."""
    closes: Value
    """Whether this is a neuron's last word. It is also high for a start, a cycle before word 0."""
    layer: Value
    weights: list[Value]
    """Those of the word before, whose inputs are now out of memory."""


def sequence(m: Module, plan: Plan, start: Value) -> Word:
    """One pass through the program, from the cycle after `start`."""
    counter = Signal(range(max(plan.words, 2)), name="next_word")
    unfinished, running = Signal(name="unfinished"), Signal(name="running")
    fetches = wire(m, start | unfinished, "fetches")
    continues = wire(m, fetches & ~ends(counter, range(plan.words)), "continues")
    m.d.sync += [
        running.eq(fetches),
        unfinished.eq(continues),
        counter.eq(Mux(continues, incremented(counter), 0)),
    ]
    program = read_table(m, "program", plan.program, counter, plan.path.chip)

    # These say that the word now addressed is its layer's last, and which layer is next.
    hidden_ends = Cat(counter == int(closings[-1]) for closings in plan.closings[:-1]).any()
    ends_layer = register(m, hidden_ends, "ends_layer")
    layer = Signal(range(max(len(plan.closings), 2)), name="layer", reset_less=True)
    following = wire(m, Mux(unfinished, layer + ends_layer, 0), "next_layer", layer.shape())
    m.d.sync += layer.eq(following)

    if plan.is_sparse:
        closes = Signal(name="closes")
        m.d.sync += closes.eq(running & program["next_closes"])
        rewinds = register(m, ~running | program["next_closes"], "rewinds")
        places = _pointers(m, plan, program, rewinds, following)
    else:
        place = Signal(range(max(plan.places, 2)), name="place", reset_less=True)
        starts = [base - wait for base, wait in zip(plan.bases, plan.waits, strict=True)]
        stops = [base + span for base, span in zip(plan.bases, plan.spans, strict=True)]
        lasts = [ends(place, range(*limits)) for limits in zip(starts, stops, strict=True)]
        is_last = wire(m, select(lasts, layer), "at_last_place")
        closes = wire(m, running & is_last, "closes")
        m.d.sync += place.eq(Mux(is_last, lookup(plan.bases, layer), incremented(place)))
        with m.If(ends_layer | ~unfinished):
            m.d.sync += place.eq(lookup(starts, following))
        places = [place] * plan.path.lanes
    weights = [program[f"weight_{lane}"] for lane in range(plan.path.lanes)]
    return Word(places=places, closes=closes | start, layer=layer, weights=weights)


def _pointers(m: Module, plan: Plan, program: Fields, rewinds: Value, layer: Value) -> list[Value]:
    shape = range(max(plan.places, 2))
    base = wire(m, lookup(plan.bases, layer), "base", shape)
    places = [Signal(shape, name=f"place_{n}", reset_less=True) for n in range(plan.path.lanes)]
    for lane, place in enumerate(places):
        m.d.sync += place.eq(Mux(rewinds, base, place) + program[f"next_step_{lane}"])
    return list(places)
