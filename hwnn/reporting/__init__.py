"""One offline HTML page about a model."""

import os
from typing import Any

from hwnn import tools
from hwnn.data import Dataset
from hwnn.files import write_file
from hwnn.model import Model
from hwnn.options import require_model


def report(
    model: Model, path: str | os.PathLike[str], X: Any = None, y: Any = None, *, name: str = "net"
) -> None:
    """Write a page about `model` and, if given, about how it does on rows `X` with targets `y`."""
    from hwnn.training.scoring import rows_for

    require_model(model)
    write_file(path, html(model, None if X is None else rows_for(model, X, y), name=name))


def html(model: Model, data: Dataset | None, *, name: str, trained_on: bool = False) -> str:
    """`trained_on` says that `data` holds the training rows, whose score would flatter."""
    tools.require("matplotlib")
    from hwnn.reporting.page import page

    return page(model, data, name, trained_on)
