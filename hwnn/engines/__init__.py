"""Engines run generated code, so that it can be compared with the model."""

from importlib import import_module

from hwnn.engines.base import Engine, Job, Result
from hwnn.errors import one_of

# Each loads on first use, since Amaranth is slow to import.
ENGINES = {
    "python": "python.Python",
    "c": "host.Host",
    "uno": "avr.Uno",
    "cortex-m0": "cortex.CortexM0",
    "cortex-m4": "cortex.CortexM4",
    "amaranth": "amaranth.Amaranth",
    "icarus": "icarus.Icarus",
    "verilator": "verilator.Verilator",
}

__all__ = ["ENGINES", "Engine", "Job", "Result", "get"]


def get(name: str) -> Engine:
    module, kind = ENGINES[one_of("--on", name, ENGINES)].split(".")
    return getattr(import_module(f"hwnn.engines.{module}"), kind)()
