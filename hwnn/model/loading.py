"""A model from its file, which may be damaged in any way."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from hwnn.errors import InputError
from hwnn.model import file_format
from hwnn.model.encoding import Input
from hwnn.model.integer_model import Model
from hwnn.model.layer import Layer
from hwnn.model.outputs import Output
from hwnn.model.validity import tuple_of

_NUMBER = int | float | None
# The entries of `training` that summaries and the report read. `[x]` is a list of x, and
# `{str: x}` an object of x.
_RECORD: dict[str, Any] = {
    "metric": str,
    "score": _NUMBER,
    "float_score": _NUMBER,
    "scored_on": str,
    "notes": [str],
    "curve": [{str: _NUMBER}],
    "confusion": [[int]],
    "cost": dict,
    "cost_source": str,
    "tradeoff": [dict],
}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `hwnn train` wrote."""
    content = file_format.read(Path(path))
    try:
        _check_keys("the model", content, Model)
        for key, kind in (("inputs", Input), ("outputs", Output), ("layers", Layer)):
            parts = tuple_of(key, content[key], dict)
            for part in parts:
                _check_keys(f"one of the {key}", part, kind)
            content[key] = [kind(**part) for part in parts]
        for key in ("fitted_for", "training"):
            if not isinstance(content[key], dict):
                raise InputError(f"{key} must be a JSON object")
        # Lone surrogates and NaN are legal to Python's reader, but could never be saved again.
        names = [part.name for part in content["inputs"] + content["outputs"]]
        rest = [content[key] for key in ("labels", "targets", "fitted_for", "training")]
        json.dumps([names, rest], ensure_ascii=False, allow_nan=False).encode()
        model = Model(**content)
        _check_record(model)
        return model
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}; restore or retrain it") from None


def _check_keys(what: str, content: dict[str, Any], kind: type) -> None:
    expected = {f.name for f in fields(kind)}
    if missing := expected - content.keys():
        raise InputError(f"{what} lacks {min(missing)!r}")
    if unknown := content.keys() - expected:
        raise InputError(f"{what} has an unknown key {min(unknown)!r:.40}")


def _check_record(model: Model) -> None:
    record = model.training
    for key in record.keys() & _RECORD.keys():
        if not _has_form(record[key], _RECORD[key]):
            raise InputError(f"training cannot have this {key}: {record[key]!r:.40}")
    if "confusion" in record:
        sizes = {len(record["confusion"]), *map(len, record["confusion"])}
        if sizes != {len(model.labels)}:
            raise InputError("the confusion matrix needs a row and a column for each label")


def _has_form(value: Any, form: Any) -> bool:
    if isinstance(form, list):
        return isinstance(value, list) and all(_has_form(item, form[0]) for item in value)
    if isinstance(form, dict):
        return isinstance(value, dict) and _has_form(list(value.values()), [form[str]])
    return isinstance(value, form) and not (isinstance(value, int) and value.bit_length() > 63)
