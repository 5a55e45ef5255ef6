"""What the user allows a network to cost, and how much of that a model takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from hwnn.board import Board, Fpga, load_board
from hwnn.errors import InputError, whole_number

CYCLES, FLASH, RAM = "cycles", "bytes of flash", "bytes of RAM"
CELLS, BLOCK_RAMS, INTERVAL = "logic cells", "block RAMs", "cycles between results"


@dataclass(frozen=True, kw_only=True)
class Budget:
    board: Board
    max_cycles: int | None = None
    max_flash: int | None = None
    max_luts: int | None = None
    min_score: float | None = None

    @classmethod
    def of(cls, board: Any, **limits: Any) -> "Budget":
        given = {key: value for key, value in limits.items() if value is not None}
        budget = cls(board=load_board(board))
        is_fpga = isinstance(budget.board, Fpga)
        if (wrong := "max_flash" if is_fpga else "max_luts") in given:
            kind, right = ("an FPGA", "luts") if is_fpga else ("a microcontroller", "flash")
            raise InputError(
                f"{flag(wrong)} has no meaning on {budget.board.name}, which is {kind}; "
                f"use --max-{right} or --max-cycles"
            )
        for key, value in given.items():
            if key != "min_score":
                given[key] = whole_number(flag(key), value, 1, 2**40)
            elif isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) <= 1:
                given[key] = float(value)
            else:
                raise InputError(
                    f"--min-score must be above 0 and at most 1, such as 0.97, not {value!r:.40}"
                )
        return replace(budget, **given)


@dataclass(frozen=True)
class Limit:
    """One resource, against a limit that an option or the board sets."""

    what: str
    needed: int
    allowed: int
    option: str = ""
    """Empty for the board's own limit, which the whole firmware or top level must keep."""
    elastic: bool = False
    """Whether the back end spends what it is given, so that being near the limit says nothing."""

    @property
    def key(self) -> tuple[str, str]:
        return self.what, self.option

    def __str__(self) -> str:
        source = f"{self.option} allows" if self.option else "the board has"
        return f"{self.needed:,} {self.what}, where {source} {self.allowed:,}"


@dataclass(frozen=True, kw_only=True)
class Bill:
    """What a model costs, with the export options that suit the budget best."""

    options: Mapping[str, Any]
    cost: Mapping[str, int]
    price: float
    """The one figure by which a model is cheaper than another."""
    limits: tuple[Limit, ...]
    source: str = field(default="estimated", compare=False)

    @property
    def excesses(self) -> list[Limit]:
        return [limit for limit in self.limits if limit.needed > limit.allowed]

    @property
    def fits(self) -> bool:
        return not self.excesses

    @property
    def load(self) -> float:
        """The largest share of any limit, so at most 1 if the model fits."""
        binding = (x for x in self.limits if x.needed > x.allowed or not x.elastic)
        return max(limit.needed / max(limit.allowed, 1) for limit in binding)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")
