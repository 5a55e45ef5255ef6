"""The C back end: one header that picks its kernel from the compiler's own macros."""

from hwnn import __version__
from hwnn.board import Microcontroller
from hwnn.c import heading
from hwnn.c.plan import Plan
from hwnn.c.tables import shared_tables
from hwnn.c.target import Cost, Target, all_targets, render
from hwnn.errors import InputError
from hwnn.model import Ints, Model
from hwnn.options import Options

__all__ = ["Cost", "cost", "header"]


def header(model: Model, options: Options) -> str:
    """The text of `<options.name>.h`."""
    plan, chip = Plan(model, options), _chip(options)
    target = _target(chip)
    return render(
        "c_header.h.j2",
        plan,
        version=__version__,
        heading=heading,
        chip=chip,
        cost=target.cost(plan, chip, None) if target else None,
        tables=shared_tables(plan),
        kernels=[(target, target.code(plan)) for target in all_targets()],
    )


def cost(model: Model, options: Options, codes: Ints | None = None) -> Cost:
    """What the header costs on the chip of `options.board`, or else on an Uno. No compiler runs."""
    chip = _chip(options)
    target = _target(chip)
    if target is None:
        known = ", ".join(name for target in all_targets() for name in target.chips)
        raise InputError(f"hwnn has no costs for the chip {chip!r}; name the nearest of {known}")
    return target.cost(Plan(model, options), chip, codes)


def _chip(options: Options) -> str:
    return options.board.chip if isinstance(options.board, Microcontroller) else "atmega328p"


def _target(chip: str) -> Target | None:
    return next((target for target in all_targets() if chip in target.chips), None)
