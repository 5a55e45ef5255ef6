"""The kernel for any C compiler: one neuron at a time, in 32-bit sums."""

import numpy as np

from hwnn.c.plan import Plan, Stage
from hwnn.c.source import Table
from hwnn.c.target import Cost, LayerTarget, render
from hwnn.errors import InputError
from hwnn.model import Ints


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

    def cost(self, plan: Plan, chip: str, codes: Ints | None) -> Cost:
        raise InputError(f"hwnn has no cost model for the chip {chip!r}; choose another --board")


TARGETS = [Plain()]
