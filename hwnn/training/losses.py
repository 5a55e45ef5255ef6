"""What gradient descent minimises. Sums are outputs by rows, which NumPy reduces fastest."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hwnn.network import Floats, activate


class Loss(Protocol):
    def wanted(self, targets: Floats) -> Floats:
        """Rows by outputs."""

    def to_gradient(self, sums: Floats, wanted: Floats) -> None:
        """Replace `sums` by the loss's gradient."""

    def of_rows(self, sums: Floats, targets: Floats) -> Floats:
        """The loss of each row."""

    def damage(self, sums: Floats, disturbed: Floats, targets: Floats) -> float:
        """How much it matters that `sums` became `disturbed`. Below 1 it cannot be measured."""


_HARMLESS_DIVERGENCE = 0.0004
"""With logits halved, the divergence of two classifiers is about the accuracy lost between them."""


@dataclass(frozen=True)
class CrossEntropy:
    """Softmax over classes. Targets are class indices."""

    classes: int

    def wanted(self, targets: Floats) -> Floats:
        wanted = np.zeros((self.classes, len(targets)), np.float32)
        wanted[targets, np.arange(len(targets))] = 1
        return wanted.T  # so that a batch's part lies in memory as its sums do

    def to_gradient(self, sums: Floats, wanted: Floats) -> None:
        _softmax(sums)
        sums -= wanted

    def of_rows(self, sums: Floats, targets: Floats) -> Floats:
        return -np.log(_softmax(sums.copy())[targets, np.arange(len(targets))])

    def damage(self, sums: Floats, disturbed: Floats, targets: Floats) -> float:
        shares, others = _softmax(sums / 2), _softmax(disturbed / 2)
        return float((shares * np.log(shares / others)).sum(axis=0).mean()) / _HARMLESS_DIVERGENCE


@dataclass(frozen=True)
class Logistic:
    """Each output is a truth value of its own. Targets are rows of values from 0 to 1."""

    def wanted(self, targets: Floats) -> Floats:
        return targets

    def to_gradient(self, sums: Floats, wanted: Floats) -> None:
        np.subtract(activate("sigmoid", sums), wanted, out=sums)

    def of_rows(self, sums: Floats, targets: Floats) -> Floats:
        return (np.logaddexp(0, sums) - sums * targets.T).mean(axis=0)

    def damage(self, sums: Floats, disturbed: Floats, targets: Floats) -> float:
        truths = activate("sigmoid", sums / 2).T
        excess = self.of_rows(disturbed / 2, truths) - self.of_rows(sums / 2, truths)
        return float(excess.mean()) / _HARMLESS_DIVERGENCE


@dataclass(frozen=True)
class Squared:
    """Targets are rows of standardised values."""

    def wanted(self, targets: Floats) -> Floats:
        return targets

    def to_gradient(self, sums: Floats, wanted: Floats) -> None:
        sums -= wanted

    def of_rows(self, sums: Floats, targets: Floats) -> Floats:
        return ((sums - targets.T) ** 2).mean(axis=0)

    def damage(self, sums: Floats, disturbed: Floats, targets: Floats) -> float:
        harmless = 0.03 * self.of_rows(sums, targets).mean() + 1e-6
        return float(((disturbed - sums) ** 2).mean() / harmless)


def _softmax(sums: Floats) -> Floats:
    """In place."""
    sums -= np.maximum.reduce(sums)
    np.maximum(sums, -30, out=sums)  # smaller shares would become denormals, which are slow
    np.exp(sums, out=sums)
    sums /= np.add.reduce(sums)
    return sums
