"""From a model to a board: libraries, test benches, bitstreams, firmware and the serial link."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwnn.deploy.building import Build, build, missing_tools
    from hwnn.deploy.resources import Fit, Use, default_options, fits
    from hwnn.deploy.verilog_sources import verilog_files

# Names load on first use, so that work for an Arduino does not wait for Amaranth.
_HOMES = {
    "Build": "building",
    "Fit": "resources",
    "Use": "resources",
    "build": "building",
    "default_options": "resources",
    "fits": "resources",
    "missing_tools": "building",
    "verilog_files": "verilog_sources",
}
__all__ = [
    "Build",
    "Fit",
    "Use",
    "build",
    "default_options",
    "fits",
    "missing_tools",
    "verilog_files",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hwnn.deploy' has no attribute {name!r}")
    return getattr(import_module(f"hwnn.deploy.{_HOMES[name]}"), name)
