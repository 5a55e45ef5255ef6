"""A model as hardware: Amaranth components, their Verilog, and what they cost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hwnn.hdl.collector import collector_paused
from hwnn.hdl.costs import Cost
from hwnn.model import Model
from hwnn.options import Options

if TYPE_CHECKING:
    from amaranth.lib import wiring

# These load on first use, since Amaranth is slow to import and a cost does not need it.
_HOMES = {
    "SerialCore": "serial.core",
    "ParallelCore": "parallel",
    "AxisCore": "axis",
    "WishboneCore": "wishbone",
}
_CORES = {"serial": "SerialCore", "parallel": "ParallelCore"}
_BUSES = {"axis": "AxisCore", "wishbone": "WishboneCore"}
_COSTS = {"serial": "serial.costs", "parallel": "graph"}

__all__ = ["Cost", "core", "cost", "verilog", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hwnn.hdl' has no attribute {name!r}")
    return getattr(import_module(f"hwnn.hdl.{_HOMES[name]}"), name)


def core(model: Model, options: Options | None = None) -> "wiring.Component":
    """The core of `options.arch`, behind `options.bus` if there is one."""
    options = options or Options.for_model(model)
    plain = __getattr__(_CORES[options.arch])(model, options)
    return __getattr__(_BUSES[options.bus])(model, options, plain) if options.bus else plain


@collector_paused()
def verilog(model: Model, options: Options | None = None) -> str:
    """One Verilog-2005 file, whose top module is `options.name`."""
    from hwnn.hdl.emission import module
    from hwnn.hdl.heading import heading

    options = options or Options.for_model(model)
    top = core(model, options)
    return heading(model, options, top, cost(model, options)) + module(top, options.name)


def cost(model: Model, options: Options | None = None) -> Cost:
    """What the core takes on the family of `options.board`, or else on an iCE40 UP5K."""
    options = options or Options.for_model(model)
    return import_module(f"hwnn.hdl.{_COSTS[options.arch]}").cost(model, options)
