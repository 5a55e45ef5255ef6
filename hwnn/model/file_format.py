"""The JSON text of a model file."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwnn import limits
from hwnn.errors import InputError

VERSION = 1


def plain(value: Any) -> Any:
    """Lists, dicts and Python numbers, as JSON takes them."""
    if is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def dumps(content: dict[str, Any]) -> str:
    return _layout({"format": "hwnn", "version": VERSION, **content}, "") + "\n"


def read(path: Path) -> dict[str, Any]:
    """The content of a model file of a version that we know."""
    try:
        with path.open("rb") as file:
            text = file.read(limits.MODEL_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(text) > limits.MODEL_FILE_BYTES:
        raise InputError(
            f"{path} is past the limit of {limits.MODEL_FILE_BYTES >> 20} MB for a model file; "
            "check that it is one that `hwnn train` wrote"
        )
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or is no model file ({error}); use one that `hwnn train` wrote"
        ) from None
    if not isinstance(content, dict) or content.pop("format", None) != "hwnn":
        raise InputError(f"{path} is no hwnn model; use a file that `hwnn train` wrote")
    version = content.pop("version", None)
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged: it has no format version; restore or retrain it")
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer hwnn than this one, "
            f"which reads up to {VERSION}; upgrade hwnn"
        )
    return content


def _layout(value: Any, indent: str) -> str:
    """JSON with one input, output or neuron to a line."""
    items = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | list) or {dict, list}.isdisjoint(map(type, items)):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{_layout(key, '')}: {_layout(item, inner)}" for key, item in value.items()]
    else:
        lines = [_layout(item, inner) for item in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"
