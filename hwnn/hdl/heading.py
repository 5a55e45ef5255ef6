"""The comment at the top of a Verilog file, which says all that it takes to use the core."""

from dataclasses import dataclass

from amaranth.hdl import Shape
from amaranth.lib import data, wiring

import hwnn
from hwnn.board import Fpga
from hwnn.hdl import ports
from hwnn.hdl.costs import Cost
from hwnn.hdl.serial.datapath import Datapath
from hwnn.hdl.serial.learning import correction_cycles
from hwnn.model import Learner, Model
from hwnn.options import Options
from hwnn.text import render


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    shape: Shape

    @property
    def bits(self) -> str:
        return f"[{self.low + self.shape.width - 1}:{self.low}]"

    @property
    def kind(self) -> str:
        return "signed" if self.shape.signed else "unsigned"


def heading(model: Model, options: Options, top: wiring.Component, cost: Cost) -> str:
    return render(
        "core_heading.v.j2",
        version=hwnn.__version__,
        model=model,
        options=options,
        cost=cost,
        clockless="x" in top.signature.members,
        bus=top.describe() if options.bus else (),
        beat=_fields("reading", ports.input_layout(model, options)),
        result=_fields("", ports.output_layout(model, options)),
        lanes=Datapath(model, options).lanes if options.arch == "serial" else None,
        family=options.board.family if isinstance(options.board, Fpga) else "ice40",
        correction_cycles=correction_cycles(model),
        learner=Learner(model) if options.learn else None,
    )


def _fields(name: str, layout: Shape | data.Layout, low: int = 0) -> list[Field]:
    if not isinstance(layout, data.Layout):
        return [Field(name, low, Shape.cast(layout))]
    return [
        field
        for key, member in layout
        for field in _fields(
            key if isinstance(key, str) else name, member.shape, low + member.offset
        )
    ]
