"""Training for a chip: the most accurate network that fits a board and a budget."""

from typing import Any

from hwnn import training
from hwnn.errors import InputError
from hwnn.model import Model

__all__ = ["train"]


def train(
    X: Any,
    y: Any = None,
    *,
    board: Any = None,
    max_cycles: int | None = None,
    max_flash: int | None = None,
    max_luts: int | None = None,
    min_score: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Model:
    """Train an integer model. `options` are those of `hwnn.training.train`."""
    budget = (board, max_cycles, max_flash, max_luts, min_score, jobs, scheduler)
    if all(value is None for value in budget):
        return training.train(X, y, **options)
    raise InputError("training under a budget is not available yet; drop --board")
