"""Boards, each described by one TOML file.

A board file is only data. Every value that reaches a tool's command line or script must match a
narrow pattern, so a file from a stranger cannot run anything.
"""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from hwnn.errors import InputError, one_of, whole_number

CHIPS = (
    *("atmega168", "atmega328p", "atmega32u4", "atmega644p", "atmega1284p", "atmega2560"),
    *("attiny84", "attiny85"),
    *("cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7"),
    "generic",
)
FAMILIES = ("ice40", "ecp5", "gowin", "xilinx7")
# In these families a device's name is one of nextpnr's options, so it must be nothing else.
_DEVICES = {
    "ice40": ("lp384", "lp1k", "lp4k", "lp8k", "hx1k", "hx4k", "hx8k", "up3k", "up5k"),
    "ecp5": (
        "12k",
        *(kind + size for kind in ("", "um-", "um5g-") for size in ("25k", "45k", "85k")),
    ),
}
MOST_FILE_BYTES = 16_384
LEAST_FPGA_CLOCK_HZ = 4_000_000


@dataclass(frozen=True, kw_only=True)
class _Described:
    name: str
    source: str = field(default="", compare=False)
    """What to give `--board`, for messages: its name, or its file."""
    title: str = ""
    tested: str = "not tested"
    clock_hz: int
    """The processor's clock, or the FPGA's oscillator, at which the core runs by default."""

    @property
    def record(self) -> str | dict[str, Any]:
        """The board as a model file keeps it: a known board's name, or else all of its facts.

        `load_board` takes either, so a model needs no other file and holds no path.
        """
        if self.name in board_names() and self == load_board(self.name):
            return self.name
        stated = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "source"}
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in stated.items()
            if value != getattr(type(self), key, None)
        }


@dataclass(frozen=True, kw_only=True)
class Microcontroller(_Described):
    chip: str
    flash: int
    """Bytes left for a sketch, after the boot loader."""
    ram: int
    runtime_flash: int = 0
    """What the board's Arduino core takes, with its serial port."""
    runtime_ram: int = 0
    fqbn: str = ""
    """Arduino's fully qualified board name."""
    programmer: str = ""
    """avrdude's name for the boot loader."""
    upload_baud: int = 115_200

    @property
    def product(self) -> str:
        """What `hwnn build` makes."""
        return "firmware" if self.fqbn.startswith("arduino:avr:") else "library"


@dataclass(frozen=True, kw_only=True)
class Fpga(_Described):
    family: str
    cells: int
    block_rams: int
    """Blocks of 4 kbit on an iCE40, and of 18 kbit on the others."""
    dsps: int
    device: str
    package: str
    speed: str = ""
    clock_pin: str
    rx_pin: str
    tx_pin: str
    led_pins: tuple[str, ...] = ()
    leds_active_low: bool = False
    high_pins: tuple[str, ...] = ()
    """Pins that the board needs held high."""
    io_standard: str = "LVCMOS33"
    led_io_standard: str = ""
    """Where the LEDs' bank has a voltage of its own."""
    pll: str = ""
    """On an iCE40: `pad` if the clock pin is the PLL's own, or else `core`."""
    fast_clock_hz: int = 0
    """The clock that the PLL gives a core that was fitted for throughput."""
    programmer: str = ""
    """openFPGALoader's name for the board."""

    @property
    def product(self) -> str:
        """What `hwnn build` makes."""
        return "sources" if self.family == "xilinx7" else "bitstream"


Board = Microcontroller | Fpga
BoardLike = Board | str | os.PathLike[str] | Mapping[str, Any]


def board_names() -> list[str]:
    names = (entry.name for entry in files("hwnn.boards").iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def known_boards() -> list[Board]:
    """The boards that come with hwnn, microcontrollers first."""
    return sorted(map(load_board, board_names()), key=lambda board: isinstance(board, Fpga))


def load_board(board: BoardLike) -> Board:
    """One of `known_boards` by name, or a user's own by the path of its file or by its `record`."""
    if isinstance(board, Board):
        return board
    if isinstance(board, Mapping):
        return _recorded(dict(board))
    given = str(board)
    if given.lower() in board_names():
        return _board(_known_facts(given.lower()), name=given.lower(), source=given.lower())
    if not (given.lower().endswith(".toml") or os.path.isfile(given)):  # noqa: PTH113
        raise InputError(
            f"--board must be one of {', '.join(board_names())}, "
            f"or the path of a .toml file, not {given!r:.60}"
        )
    path = Path(given)
    try:
        return _board(_own_facts(path), name=_line("its name", path.stem), source=given)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check --board") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a board file: {error}; see docs/boards.md") from None


def _recorded(facts: dict[str, Any]) -> Board:
    try:
        name = _line("name", facts.pop("name", None))
        return _board(facts, name=name, source=f"{name}.toml")
    except InputError as error:
        raise InputError(f"the model's board is damaged: {error}; give --board") from None


def _known_facts(name: str) -> dict[str, Any]:
    return tomllib.loads((files("hwnn.boards") / f"{name}.toml").read_text("utf-8"))


def _own_facts(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MOST_FILE_BYTES or not path.is_file():
        raise InputError(f"it must be a plain file of at most {MOST_FILE_BYTES:,} bytes")
    facts = tomllib.loads(path.read_text("utf-8-sig"))
    if "based_on" not in facts:
        return facts
    base = _known_facts(one_of("based_on", facts.pop("based_on"), board_names()))
    del base["title"], base["tested"]
    return base | facts


def _board(facts: dict[str, Any], *, name: str, source: str) -> Board:
    if ("family" in facts) == ("chip" in facts):
        raise InputError("it needs either a chip (a microcontroller) or a family (an FPGA)")
    kind = Fpga if "family" in facts else Microcontroller
    keys = {f.name: f.default is MISSING for f in fields(kind) if f.name in _RULES}
    if missing := [key for key, required in keys.items() if required and key not in facts]:
        raise InputError(f"it lacks {', '.join(missing)}")
    checked = {}
    for key, value in facts.items():
        rule = _RULES[one_of("a key", key, keys)]
        # A board that is based on another can take a fact back, with "" or 0.
        default = getattr(kind, key, MISSING)
        if not (type(value) is type(default) and value == default):
            checked[key] = rule(key, value)
    board = kind(name=name, source=source, **{"title": name, **checked})
    if isinstance(board, Fpga):
        _check_wiring(board)
    return board


def _check_wiring(board: Fpga) -> None:
    pins = [board.clock_pin, board.rx_pin, board.tx_pin, *board.led_pins, *board.high_pins]
    if twice := [pin for pin in pins if pins.count(pin) > 1]:
        raise InputError(f"pin {twice[0]} is used twice")
    if board.family in _DEVICES:
        one_of("device", board.device, _DEVICES[board.family])
    if board.clock_hz < LEAST_FPGA_CLOCK_HZ:
        raise InputError(f"the serial link needs a clock_hz of at least {LEAST_FPGA_CLOCK_HZ:,}")
    if board.pll and board.family != "ice40":
        raise InputError("pll is for the ice40 family only")
    if board.pll and not 10e6 <= board.clock_hz <= 133e6:
        raise InputError('the PLL needs a clock_hz from 10 to 133 MHz; set pll = ""')
    if board.fast_clock_hz and not board.pll:
        raise InputError("fast_clock_hz needs a pll; set it to 0")
    if board.fast_clock_hz and not 17e6 <= board.fast_clock_hz <= 275e6:
        raise InputError("fast_clock_hz must be from 17 to 275 MHz, or 0")
    if board.family in ("ecp5", "xilinx7") and not board.speed:
        raise InputError(f"the {board.family} family needs a speed grade, as speed")


def _matching(pattern: str, example: str, key: str, value: object) -> str:
    if isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII):
        return value
    raise InputError(f'{key} must be text such as "{example}", not {value!r:.40}')


def _line(key: str, value: object) -> str:
    if isinstance(value, str) and value.isprintable() and len(value) <= 200:
        return value
    raise InputError(f"{key} must be one short line of text, not {value!r:.40}")


def _pin(key: str, value: object) -> str:
    return _matching(r"[A-Z]{0,2}\d{1,3}", "G2", key, str(value) if type(value) is int else value)


def _pins(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or len(value) > 32:
        raise InputError(f"{key} must be a list of at most 32 pins, not {value!r:.40}")
    return tuple(_pin(key, pin) for pin in value)


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, not {value!r:.40}")
    return value


_word = partial(_matching, r"[A-Za-z0-9][\w-]{0,39}")
_amount = partial(whole_number, least=0, most=2**31)
_size = partial(whole_number, least=1, most=2**31)
_clock = partial(whole_number, least=1_000_000, most=1_000_000_000)

_RULES: dict[str, Callable[[str, Any], Any]] = {
    "title": _line,
    "tested": _line,
    "clock_hz": _clock,
    "programmer": partial(_word, "arduino"),
    "chip": partial(one_of, choices=CHIPS),
    "flash": _size,
    "ram": _size,
    "runtime_flash": _amount,
    "runtime_ram": _amount,
    "fqbn": partial(_matching, r"\w[\w-]*(:[\w-]+){2}(:\w+=\w+(,\w+=\w+)*)?", "arduino:avr:uno"),
    "upload_baud": _size,
    "family": partial(one_of, choices=FAMILIES),
    "cells": _size,
    "block_rams": _amount,
    "dsps": _amount,
    "device": partial(_word, "up5k"),
    "package": partial(_matching, r"[A-Za-z0-9][\w/:-]{0,39}", "sg48"),
    "speed": partial(_word, "6"),
    "clock_pin": _pin,
    "rx_pin": _pin,
    "tx_pin": _pin,
    "led_pins": _pins,
    "leds_active_low": _flag,
    "high_pins": _pins,
    "io_standard": partial(_word, "LVCMOS33"),
    "led_io_standard": partial(_word, "LVCMOS18"),
    "pll": partial(one_of, choices=("pad", "core")),
    "fast_clock_hz": _clock,
}
