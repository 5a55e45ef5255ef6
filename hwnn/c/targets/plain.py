"""The kernel for any C compiler: one neuron at a time, in 32-bit sums."""

import numpy as np

from hwnn.c.plan import Plan, Stage
from hwnn.c.source import Table
from hwnn.c.target import LayerTarget, render


class Plain(LayerTarget):
    title = "Any other chip"
    guard = "1"
    rank = 100
    chips = ()

    def layer(self, plan: Plan, stage: Stage) -> str:
        tables = {
            key: Table(plan.name, f"{key}{stage.number}", np.asarray(values))
            for key in ("weights", "bias", "shift", "table")
            if (values := getattr(stage.layer, key)) is not None
        }
        return render("c_plain.h.j2", plan, stage=stage, layer=stage.layer, tables=tables)


TARGETS = [Plain()]
