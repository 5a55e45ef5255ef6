"""From a table of sensor readings to an exact neural network on an Arduino or a small FPGA."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `hwnn --help` waits for neither NumPy nor Amaranth.
_HOMES = {
    "DoesNotFit": "errors",
    "HwnnError": "errors",
    "HwnnWarning": "errors",
    "InputError": "errors",
    "Input": "model",
    "Layer": "model",
    "Learner": "model",
    "Model": "model",
    "Neuron": "neurons",
    "Output": "model",
    "convert": "converting",
    "load": "model",
    "report": "reporting",
    "export": "exporting",
    "truth_table": "neurons",
    "wire": "neurons",
    "verify": "verification",
    "VerificationError": "errors",
    "train": "fit",
}
_MODULES = ("data", "deploy", "hdl", "sklearn")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"hwnn.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hwnn' has no attribute {name!r}")
    return getattr(import_module(f"hwnn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
