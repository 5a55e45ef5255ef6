"""From rows of readings to an integer model, for every task and rule."""

from hwnn.training.scoring import evaluate
from hwnn.training.settings import RULES, Settings
from hwnn.training.trainer import train, train_with

__all__ = ["RULES", "Settings", "evaluate", "train", "train_with"]
