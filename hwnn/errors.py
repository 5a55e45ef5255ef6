"""What hwnn raises. Every message names the cause and the cure."""

import warnings
from collections.abc import Collection
from numbers import Integral


class HwnnError(Exception):
    """A failure that the command line shows as one message."""

    exit_status = 1


class InputError(HwnnError, ValueError):
    """A file, array or option that cannot be used."""

    exit_status = 2


class DoesNotFit(HwnnError):
    """A model that needs more than its board or budget allows."""


class VerificationError(HwnnError):
    """Generated code that disagrees with the model."""


class MissingTool(HwnnError):
    """An outside program or an optional package that is not installed."""


class ToolError(HwnnError):
    """An outside program or a device that failed or hung."""


class HwnnWarning(UserWarning):
    """Something that the user should know, although the work goes on."""


def warn(message: str) -> None:
    warnings.warn(message, HwnnWarning, stacklevel=3)


def whole_number(what: str, value: object, least: int, most: int) -> int:
    """Return `value` as an int, or refuse it by name."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise InputError(f"{what} must be a whole number from {least:,} to {most:,}, not {value!r:.40}")


def one_of(what: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`, or refuse it by name."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{what} must be one of {', '.join(choices)}, not {value!r:.40}")
