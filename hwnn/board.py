"""Boards, each described by one TOML file."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True, kw_only=True)
class Microcontroller:
    name: str
    chip: str
    """atmega328p, atmega2560, attiny85, cortex-m0, cortex-m4 or generic."""
    clock_hz: int
    flash: int
    """Bytes left for a sketch, after the boot loader."""
    ram: int


@dataclass(frozen=True, kw_only=True)
class Fpga:
    name: str
    family: str
    """ice40, ecp5, gowin or xilinx7."""
    clock_hz: int
    cells: int
    block_rams: int
    dsps: int


Board = Microcontroller | Fpga


def load_board(name: str) -> Board:
    facts = tomllib.loads((files("hwnn.boards") / f"{name}.toml").read_text("utf-8"))
    return Fpga(name=name, **facts) if "family" in facts else Microcontroller(name=name, **facts)
