"""The training options, checked against each other and against the data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from hwnn import limits
from hwnn.data import SUPERVISED, Dataset, holds_classes
from hwnn.errors import InputError, one_of, whole_number
from hwnn.model import ACTIVATIONS, TASKS
from hwnn.network import Network

_RULES_OF = {
    "classify": ("backprop", "perceptron"),
    "regress": ("backprop",),
    "associate": ("backprop",),
    "recall": ("projection", "hebb"),
    "cluster": ("competitive",),
    "anomaly": ("pca", "backprop"),
}
"""The first of each is the default."""
RULES = tuple(dict.fromkeys(rule for rules in _RULES_OF.values() for rule in rules))

_LAYER_OPTIONS = ("hidden", "activation", "slope", "activation_bits", "start")
_IGNORED_BY = {
    "perceptron": ("hidden", "slope", "activation_bits", "start"),
    "competitive": _LAYER_OPTIONS,
    "projection": (*_LAYER_OPTIONS, "input_bits"),
    "hebb": (*_LAYER_OPTIONS, "input_bits"),
    "pca": ("activation", "slope", "start"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`None` means not given, so that training chooses."""

    task: str | None = None
    rule: str | None = None
    hidden: tuple[int, ...] | None = None
    activation: str | None = None
    slope: float | None = None
    bits: int | None = None
    activation_bits: int | None = None
    input_bits: int | None = None
    clusters: int | None = None
    seed: int = 0
    start: Network | None = None
    """A float network over raw readings, to fine-tune."""
    labels: Sequence[Any] | None = None
    """The classes in the order of the outputs; by default sorted."""

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        for key in given:
            one_of("a training option", key, [field.name for field in fields(cls)])
        return cls(**{key: value for key, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for key, choices in (("task", TASKS), ("rule", RULES), ("activation", ACTIVATIONS)):
            if getattr(self, key) is not None:
                one_of(_flag(key), getattr(self, key), choices)
        for key, least, most in (
            ("bits", 1, 16),
            ("activation_bits", 1, 16),
            ("input_bits", 1, 16),
            ("clusters", 2, limits.CLASSES),
            ("seed", 0, 2**64 - 1),
        ):
            if (value := getattr(self, key)) is not None:
                self.__dict__[key] = whole_number(_flag(key), value, least, most)
        if self.hidden is not None:
            self.__dict__["hidden"] = _layer_sizes(self.hidden)
        if self.slope is not None:
            if not (isinstance(self.slope, Real) and 0.01 <= float(self.slope) <= 100):
                raise InputError(f"--slope must be from 0.01 to 100, not {self.slope!r:.40}")
            self.__dict__["slope"] = float(self.slope)
            if self.activation not in ("sigmoid", "tanh"):
                raise InputError("--slope needs --activation sigmoid or tanh; add one or drop it")
        if self.start is not None:
            if not isinstance(self.start, Network):
                raise InputError(f"start must be a hwnn.network.Network, not {self.start!r:.40}")
            self.refuse(("hidden", "activation"), "a start network, which has its own layers")

    def for_data(self, data: Dataset) -> "Settings":
        """With the task and the rule settled, and every option known to have an effect."""
        task = self.task or self._implied_task(data)
        _check_targets(task, data)
        rules = _RULES_OF[task]
        bent = self.activation is not None or len(self.hidden or ()) > 1 or self.start is not None
        rule = self.rule or ("backprop" if task == "anomaly" and bent else rules[0])
        if rule not in rules:
            (other, *_) = (name for name, its in _RULES_OF.items() if rule in its)
            raise InputError(
                f"--rule {rule} cannot learn --task {task}; drop it, or give --task {other}"
            )
        culprit = f"--rule {rule}" if self.rule else f"--task {task}"
        self.refuse(_IGNORED_BY.get(rule, ()), culprit)
        if self.activation in ("step", "sign"):
            self.refuse(["activation_bits"], f"--activation {self.activation}, which gives one bit")
        if task != "cluster":
            self.refuse(["clusters"], f"--task {task}")
        if task != "classify":
            self.refuse(["labels"], f"--task {task}")
        if task == "recall" and self.bits == 1:
            raise InputError("--task recall needs weights of -1, 0 and +1; use --bits 2 or more")
        if task == "anomaly" and self.hidden == ():
            raise InputError("--task anomaly needs a narrow hidden layer; drop --hidden 0")
        if rule == "pca" and len(self.hidden or ()) > 1:
            raise InputError("--rule pca has one hidden layer; drop it or give --hidden one size")
        return replace(self, task=task, rule=rule)

    def refuse(self, keys: Sequence[str], culprit: str) -> None:
        """Refuse those of the options that were given, since `culprit` leaves them no effect."""
        for key in keys:
            if getattr(self, key) not in (None, ()):
                raise InputError(f"{_flag(key)} cannot be used with {culprit}; drop one of them")

    def _implied_task(self, data: Dataset) -> str:
        if data.y is None:
            if self.clusters is not None or self.rule == "competitive":
                return "cluster"
            if self.rule in ("projection", "hebb", "pca"):
                return "anomaly" if self.rule == "pca" else "recall"
            raise InputError(
                "there is no target to learn; name one with --target, "
                "or choose --task recall, cluster or anomaly"
            )
        if data.y.ndim == 2:
            return "associate"
        return "classify" if holds_classes(data.y) or self.labels is not None else "regress"


def _flag(key: str) -> str:
    return key if key in ("start", "labels") else "--" + key.replace("_", "-")


def _layer_sizes(hidden: Any) -> tuple[int, ...]:
    if isinstance(hidden, str) or not (isinstance(hidden, Integral) or hasattr(hidden, "__len__")):
        raise InputError(f"--hidden must be layer sizes, such as (32, 16), not {hidden!r:.40}")
    sizes = [hidden] if isinstance(hidden, Integral) else list(hidden)
    if sizes == [0]:
        return ()
    limits.check(len(sizes) + 1, limits.LAYERS, "layers", "give --hidden fewer sizes")
    return tuple(whole_number("a size in --hidden", size, 1, limits.NEURONS) for size in sizes)


def _check_targets(task: str, data: Dataset) -> None:
    if task not in SUPERVISED:
        if data.y is not None:
            raise InputError(
                f"--task {task} learns without a target; drop --target, and --ignore that column"
            )
    elif data.y is None:
        raise InputError(f"--task {task} needs something to predict; name it with --target")
    elif task == "classify" and data.y.ndim == 2:
        raise InputError("--task classify takes one --target; use --task associate for several")
    elif task != "classify" and data.y.dtype.kind not in "biuf":
        raise InputError(
            f"--task {task} needs targets that are numbers, not text such as "
            f"{str(data.y.flat[0])!r:.40}; use --task classify with one --target"
        )
