"""The tables that the header holds beside its kernels."""

import numpy as np

from hwnn.c.plan import Plan
from hwnn.c.source import Table
from hwnn.model.confidence import SIXTEENTHS

_SKETCH_BYTES = 2_900
_LEARNING_BYTES = 1_500


def shared_tables(plan: Plan) -> dict[str, Table]:
    inputs = plan.model.inputs
    values = {
        "lowest": np.array([i.lo for i in inputs]),
        "span": np.array([i.hi - i.lo for i in inputs]),
        "dropped_bits": np.array([i.shift for i in inputs]),
        "fraction_bits": np.array([i.exponent for i in inputs]),
        "sixteenths": np.array(SIXTEENTHS),
    }
    if plan.learner:
        values.update(first_weights=plan.learner.weights, first_bias=plan.learner.bias)
    return {name: Table(plan.name, name, array) for name, array in values.items()}


def sketch_flash(plan: Plan) -> int:
    """Room to leave beside the kernels and the Arduino core: a sketch, and the header's rest."""
    model = plan.model
    names = model.labels or [output.name for output in model.outputs]
    return (
        _SKETCH_BYTES
        + _LEARNING_BYTES * plan.options.learn
        + sum(table.size for table in shared_tables(plan).values())
        + sum(len(str(name).encode()) + 3 for name in names)
    )
