"""The size of a serial core, from its plan."""

from collections import Counter

from hwnn.hdl.costs import Cost
from hwnn.hdl.serial.arithmetic import LEVELS_PER_STAGE
from hwnn.hdl.serial.plan import Plan, plan
from hwnn.hdl.serial.prices import PRICES
from hwnn.hdl.serial.storage import Place, Table, place_ram, place_rom
from hwnn.model import Model
from hwnn.options import Options


def cost(model: Model, options: Options) -> Cost:
    chosen = plan(model, options)
    prices = PRICES[chosen.path.family]
    places = [place for _, place in _roms(chosen)] + _rams(chosen)
    return Cost(
        cells=round(sum(prices.get(name, 0) * count for name, count in inventory(chosen).items())),
        block_rams=sum(place.blocks for place in places),
        dsps=_dsps(chosen),
        latency=chosen.latency,
        interval=chosen.interval,
    )


def inventory(plan: Plan) -> dict[str, float]:
    """How much the core has of each kind of logic that `PRICES` lists, mostly in bits."""
    return {
        "core": 1,
        **_arithmetic(plan),
        **_control(plan),
        **_clamps(plan),
        **_memories(plan),
        **_results(plan),
    }


def _arithmetic(plan: Plan) -> dict[str, float]:
    path, (products, *levels) = plan.path, plan.tree
    arithmetic = path.arithmetic
    in_dsps = sum(term.bits for term in products if term.lane < arithmetic.dsps)
    adders = passed = 0
    for level, terms in enumerate(levels, 1):
        for term in terms:
            adds = sum(not part.is_zero for part in term.parts) == 2
            lowest = term.parts[1].shift - term.shift if adds else term.bits * (not term.is_zero)
            adders += max(term.bits - lowest, 0) * adds
            passed += min(lowest, term.bits) * (level % LEVELS_PER_STAGE == 0)
    return {
        "dsp products": in_dsps,
        "logic products": sum(term.bits for term in products if not term.is_zero) - in_dsps,
        "logic weights": sum(_changing_bits(plan, n) for n in range(arithmetic.dsps, path.lanes)),
        "adders": adders,
        "registers in the tree": passed,
        "accumulator": path.sum_bits,
    }


def _control(plan: Plan) -> dict[str, float]:
    path = plan.path
    places, banks = _address_bits(plan.places), _address_bits(plan.banks)
    counters = _address_bits(plan.words) + _address_bits(plan.neurons.depth) + 2 * places + banks
    if not path.options.bare:
        counters += _address_bits(path.model.n_inputs)
        counters += _address_bits(path.channels.depth) * (path.channels.depth < path.model.n_inputs)
    stores = len(path.layers) > 1 or path.recalls
    written = path.arithmetic.input_bits + places + banks
    delayed = sum(len(plan.neurons.stored[name]) for name in ("place", "bank", "stores", "scores"))
    learnt = path.learnt_weight_bits
    return {
        "counters": counters,
        "stages": path.value_stage + path.input_stages * (1 + plan.overlaps),
        "layers": (len(path.layers) - 1) * _address_bits(plan.words),
        "pointers": path.lanes * places * plan.is_sparse,
        "writes": written + len(plan.lane_groups),
        "stores": path.arithmetic.input_bits * stores,
        "delays": delayed * (path.value_stage - path.sum_stage),
        "learning": bool(learnt) * (path.sum_bits + _address_bits(plan.learnt_depth)),
        "learnt weights": learnt * path.lanes,
    }


def _clamps(plan: Plan) -> dict[str, float]:
    path = plan.path
    found: Counter[str] = Counter()
    tables = [plan.neurons] * bool(path.activated) + [path.channels] * (not path.options.bare)
    for table in tables:
        bits, shifts = table.bits("full"), table.columns["shift"]
        found["clamps"] += bits + len(table.stored["overflow"]) + len(table.stored["full"])
        found["shifters"] += bits * table.bits("shift") + int(shifts.max())
    if not path.options.bare:
        table = path.channels
        lowest = int(table.columns["least_shift"][0]) * (not table.columns["offset"].any())
        found["readings"] = path.model.reading_bits - lowest
        found["offsets"] = path.model.reading_bits * bool(table.columns["offset"].any())
        delayed = table.width - len(table.stored["offset"])
        found["encodings"] = delayed + len(table.stored.get("top", ()))
        found["tops"] = table.bits("top") if "top" in table.columns else 0
    return dict(found)


def _memories(plan: Plan) -> dict[str, float]:
    names = ("rom bits", "rom luts", "rom choices", "rams", "block choices")
    found: dict[str, float] = dict.fromkeys(names, 0)
    for table, place in _roms(plan):
        if place.blocks:
            found["block choices"] += place.cells
        else:
            columns, luts, choices = _in_logic(table, plan.path.chip.lut_inputs)
            found["rom bits"] += columns
            found["rom luts"] += luts
            found["rom choices"] += choices
    for place in _rams(plan):
        found["block choices" if place.blocks else "rams"] += place.cells
    return found


def _results(plan: Plan) -> dict[str, float]:
    path, model = plan.path, plan.path.model
    ranks = model.has_classes and not path.options.bare
    if path.layers[-1].top is None:
        scores = path.score_bits * (model.n_outputs - 1)
    else:
        scores = max(path.score_bits - 1, model.input_bits * path.keeps_codes) * model.n_outputs
    return {
        "scores": scores,
        "argmax": path.score_bits * (ranks and model.n_outputs > 1),
        "threshold": path.score_bits * (ranks and model.n_outputs == 1),
        "distance": model.largest_distance.bit_length() if path.measures_distance else 0,
        "recall": path.recalls,
    }


def _dsps(plan: Plan) -> int:
    """A lane that has only zeros to multiply takes none."""
    path, arithmetic = plan.path, plan.path.arithmetic
    used = sum(_changing_bits(plan, lane) > 0 for lane in range(arithmetic.dsps))
    in_halves = max(arithmetic.weight_bits, arithmetic.input_bits + 1) <= path.chip.half_dsp_bits
    return -(-used // 2) if in_halves else used


def _changing_bits(plan: Plan, lane: int) -> int:
    if plan.path.learner:
        return plan.path.arithmetic.weight_bits
    return len(plan.program.stored[f"weight_{lane}"])


def _roms(plan: Plan) -> list[tuple[Table, Place]]:
    path = plan.path
    tables = [plan.program, plan.neurons, path.curves]
    tables.append(None if path.options.bare else path.channels)
    tables.append(plan.learnt_places if path.learner else None)
    return [(x, place_rom(path.chip, x.depth, x.width)) for x in tables if x and x.width]


def _rams(plan: Plan) -> list[Place]:
    path = plan.path
    places = [*map(plan.place_inputs, plan.lane_groups)]
    if path.learner:
        places += [place_ram(path.chip, plan.learnt_depth, path.learnt_weight_bits)] * path.lanes
        places.append(place_ram(path.chip, len(plan.biases), path.sum_bits))
    return places


def _in_logic(table: Table, lut_inputs: int) -> tuple[int, int, int]:
    """A ROM's different columns, and the LUTs and multiplexers of their decision diagram."""
    size, depth = 2**lut_inputs, 2 ** _address_bits(table.depth)
    pieces = columns = {column.tobytes() for column in table.planes().T}
    nodes = 0
    while depth > size:
        depth //= 2
        nodes += sum(not piece.startswith(piece[depth:]) for piece in pieces)
        pieces = {half for piece in pieces for half in (piece[:depth], piece[depth:])}
    # A piece of a few entries shares a LUT with its multiplexer or its flip-flop.
    luts = sum(len(piece) > size // 4 and len(set(piece)) > 1 for piece in pieces)
    return len(columns), luts, nodes


def _address_bits(size: int) -> int:
    return (size - 1).bit_length()
