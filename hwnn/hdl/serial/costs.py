"""The size of a serial core, from its plan."""

from hwnn.hdl.costs import Cost
from hwnn.hdl.serial.plan import Plan, plan
from hwnn.hdl.serial.storage import Place, place_ram, place_rom
from hwnn.model import Model
from hwnn.options import Options


def cost(model: Model, options: Options) -> Cost:
    chosen = plan(model, options)
    places = _memories(chosen)
    path = chosen.path
    tree = chosen.tree
    cells = sum(term.bits for level in tree for term in level) + sum(x.cells for x in places)
    return Cost(
        cells=round(cells + 150 + path.score_bits * (model.n_outputs + 4)),
        block_rams=sum(place.blocks for place in places),
        dsps=path.arithmetic.dsps,
        latency=chosen.latency,
        interval=chosen.interval,
    )


def _memories(plan: Plan) -> list[Place]:
    path = plan.path
    tables = [plan.program, plan.neurons, path.curves]
    places = [*map(plan.place_inputs, plan.lane_groups)]
    if not path.options.bare:
        tables.append(path.channels)
    if path.learner:
        tables.append(plan.learnt_places)
        places += [place_ram(path.chip, plan.learnt_depth, path.learnt_weight_bits)] * path.lanes
        places.append(place_ram(path.chip, len(plan.biases), path.sum_bits))
    return places + [place_rom(path.chip, x.depth, x.width) for x in tables if x and x.width]
