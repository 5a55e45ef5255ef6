"""The C back end: one header that picks its kernel from the compiler's own macros."""

from hwnn import __version__
from hwnn.board import Microcontroller
from hwnn.c.plan import Plan
from hwnn.c.tables import shared_tables
from hwnn.c.target import Cost, all_targets, render
from hwnn.model import Ints, Model
from hwnn.options import Options

__all__ = ["Cost", "cost", "header"]


def header(model: Model, options: Options) -> str:
    """The text of `<options.name>.h`."""
    plan = Plan(model, options)
    return render(
        "c_header.h.j2",
        plan,
        version=__version__,
        latency="",
        tables=shared_tables(plan),
        kernels=[(target, target.code(plan)) for target in all_targets()],
    )


def cost(model: Model, options: Options, codes: Ints | None = None) -> Cost:
    """What the header costs on the chip of `options.board`, or else on an Uno. No compiler runs."""
    chip = options.board.chip if isinstance(options.board, Microcontroller) else "atmega328p"
    target = next((t for t in all_targets() if chip in t.chips), all_targets()[-1])
    return target.cost(Plan(model, options), chip, codes)
