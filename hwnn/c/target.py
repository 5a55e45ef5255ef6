"""What a chip family gives the header: a preprocessor guard, its code and its cost."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from hwnn import text
from hwnn.c import source, targets
from hwnn.c.plan import Plan, Stage
from hwnn.model import Ints


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Of `net_predict_codes` at -Os, or of `net_run` where the scores are the result."""

    flash: int
    """Bytes of code and tables."""
    ram: int
    """Bytes of stack, without the caller's codes."""
    cycles: int
    """The worst case, in `unit`."""
    mean_cycles: float | None = None
    """Over the rows of codes that were given."""
    float_cycles: int = 0
    """The most that a regression's `net_predict_codes` adds, to turn its score into a float."""
    unit: str = "cycles"
    kernels: tuple[str, ...] = ()
    """One name for each layer."""


class Target(ABC):
    """A module of `hwnn.c.targets` lists its own in `TARGETS`."""

    title: str
    guard: str
    """A preprocessor condition on the compiler's own macros."""
    rank: int
    """The header takes the lowest-ranked target whose guard holds."""
    chips: tuple[str, ...]
    """The `chip` of each board that it serves."""

    @abstractmethod
    def code(self, plan: Plan) -> str:
        """C that defines `net_run` and, for learning, `net_features` and `net_dot`.

        It may define `net_encode_row` too, and then the macro `NET_HAS_ENCODE_ROW`; and likewise
        `net_encode_row_float` and `NET_HAS_ENCODE_ROW_FLOAT`.
        """

    def cost(self, plan: Plan, chip: str, codes: Ints | None) -> Cost:
        """Needed by a target that lists `chips`."""
        raise NotImplementedError


class LayerTarget(Target):
    """A target that gives only a function for each layer, and leaves the rest to shared C."""

    @abstractmethod
    def layer(self, plan: Plan, stage: Stage) -> str:
        """C that defines `net_layer<number>(const input_type *in, output_type *out)`."""

    def code(self, plan: Plan) -> str:
        layers = [self.layer(plan, stage) for stage in plan.stages]
        return "\n".join([*layers, render("c_run.h.j2", plan)])


@cache
def all_targets() -> tuple[Target, ...]:
    modules = [
        import_module(f"{targets.__name__}.{m.name}") for m in iter_modules(targets.__path__)
    ]
    return tuple(sorted((t for m in modules for t in m.TARGETS), key=lambda target: target.rank))


def render(template: str, plan: Plan, /, **values: Any) -> str:
    """Render a template of C, in which `net` and `NET` are the model's prefixes."""
    return text.render(
        template,
        plan=plan,
        model=plan.model,
        net=plan.name,
        NET=plan.name.upper(),
        c=source,
        **values,
    )
