"""How a model is turned into C and Verilog."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from hwnn.board import Board, Fpga, load_board
from hwnn.errors import InputError, one_of, whole_number
from hwnn.model import Learner, Model
from hwnn.text import identifier

_ONLY_FOR = {"c": ("optimize",), "verilog": ("arch", "lanes", "stages", "bus", "bare")}
MOST_LANES = 1024
MOST_STAGES = 256


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str = "net"
    board: Board | None = None
    learn: bool = False
    optimize: str = "size"
    arch: str = "serial"
    lanes: int = 1
    stages: int | None = None
    """Registers on the way through the parallel core; `None` lets the core choose."""
    bus: str | None = None
    bare: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"--name must be text, not {self.name!r:.40}")
        object.__setattr__(self, "name", identifier(self.name))
        for key in ("learn", "bare"):
            if getattr(self, key) not in (True, False):
                raise InputError(f"--{key} must be True or False, not {getattr(self, key)!r:.40}")
        one_of("--optimize", self.optimize, ("size", "speed"))
        one_of("--arch", self.arch, ("serial", "parallel"))
        whole_number("--lanes", self.lanes, 1, MOST_LANES)
        if self.bus is not None:
            one_of("--bus", self.bus, ("axis", "wishbone"))
        if self.stages is not None:
            whole_number("--stages", self.stages, 0, MOST_STAGES)
            if self.arch == "serial":
                raise InputError("--stages is for the parallel core; add --arch parallel")
        if self.arch == "parallel" and self.lanes != 1:
            raise InputError("--lanes is for the serial core; drop it or use --arch serial")
        if self.arch == "parallel" and self.learn:
            raise InputError(
                "--learn keeps weights in RAM, which --arch parallel lacks; use serial"
            )
        if self.bare and self.learn:
            raise InputError("--learn needs the argmax, which --bare leaves out; drop one of them")
        if self.bare and self.bus:
            raise InputError("--bus wraps the whole core, not a --bare one; drop one of them")

    @classmethod
    def for_model(cls, model: Model, **given: Any) -> "Options":
        """The given options, over those that the model was fitted for. `None` means not given."""
        require_model(model)
        given = {key: value for key, value in given.items() if value is not None}
        chosen = dict(model.fitted_for)
        if given.get("learn") and "arch" not in given:
            given["arch"] = "serial"
        if given.get("arch", chosen.get("arch")) != chosen.get("arch"):
            chosen.pop("lanes", None)
            chosen.pop("stages", None)
        chosen.update(given)
        for key in chosen:
            one_of("an option", key, [field.name for field in fields(cls)])
        if "board" in chosen:
            chosen["board"] = load_board(chosen["board"])
        options = cls(**chosen)
        if options.learn:
            Learner(model)  # refuses a model that cannot learn
        return options


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"expected a hwnn.Model, not a {type(model).__name__}; "
            "hwnn.load reads a model file, and hwnn.convert takes an estimator"
        )


def asks_for(given: Mapping[str, Any], language: str) -> list[str]:
    """The given options that only `language` has."""
    present = {key for key, value in given.items() if value is not None and value is not False}
    flags = [f"--{key}" for key in _ONLY_FOR[language] if key in present]
    if "board" in present:
        board = load_board(given["board"])
        if isinstance(board, Fpga) == (language == "verilog"):
            flags.append(f"--board {board.name}")
    return flags


def refuse_unused(given: Mapping[str, Any], languages: Collection[str], use: str) -> None:
    """Refuse an option that could change nothing in any of `languages`."""
    for language in _ONLY_FOR.keys() - languages:
        for flag in asks_for(given, language):
            raise InputError(
                f"{flag} is for {language.title()}, so {use} has no use for it; drop it"
            )
