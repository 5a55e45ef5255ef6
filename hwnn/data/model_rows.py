"""Files of rows for a model that exists, which says what columns it needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn.data.archives import Archive
from hwnn.data.assembly import assemble, label_each_row, side_by_side
from hwnn.data.dataset import Dataset
from hwnn.data.labels import LabelFinder, TargetColumn
from hwnn.data.opening import File, Paths, list_files, open_table
from hwnn.data.table import Cells, Table
from hwnn.errors import InputError, whole_number
from hwnn.model import Model
from hwnn.model.columns import are_unnamed, find_columns, fold, listing


def read_rows(
    paths: Paths, model: Model, *, labelled: bool = False, stride: int | None = None
) -> Dataset:
    """Read the model's inputs, by name, from one table or several.

    With `labelled`, `y` holds the true answers if the files have the model's target columns or
    are named after its classes. A continuous log gives a window every `stride` samples, by
    default a whole window.
    """
    if stride is not None:
        if model.window == 1:
            raise InputError("--stride is the step between windows, and this model has none")
        whole_number("--stride", stride, 1, model.window)
    channels = [channel.name for channel in model.inputs]
    files, read = list_files(paths), []
    for file in files:
        with open_table(file, {*channels, *model.input_names, *model.targets}) as table:
            numbers = _input_columns(table, model, channels)
            texts = _target_columns(table, model, numbers) if labelled else []
            read.append(table.read(numbers, texts, blanks=model.task == "recall"))
    return assemble(
        read,
        _answers(files, read, model) if labelled else None,
        channels=channels,
        targets=model.targets,
        window=model.window,
        stride=stride or model.window,
        classes=model.task == "classify",
    )


def _input_columns(table: Table | Archive, model: Model, channels: Sequence[str]) -> list[int]:
    layout = table.layout
    present = set(map(fold, layout.header))
    for wanted in (model.input_names, channels):
        if present >= set(map(fold, wanted)):
            return find_columns(wanted, layout.names, table.name)
    nameless = not any(layout.header) or (isinstance(table, Archive) and _bare(table, model))
    if not nameless and not (are_unnamed(channels) and present.isdisjoint(map(fold, channels))):
        return find_columns(channels, layout.names, table.name)
    # One side has no names, so only the order can tell which column is which.
    answers = set(map(fold, [*model.targets, *table.usual_targets])) & present
    columns = [
        index
        for index, name in enumerate(layout.header)
        if fold(name) not in answers
        and index not in layout.padding
        and not (index == 0 and layout.has_row_names)
    ]
    readings = [index for index in columns if index not in layout.filled - layout.numeric]
    counts = (len(channels), model.n_inputs)
    if len(readings) in counts:
        return readings
    if set(channels) <= set(layout.names):
        return find_columns(channels, layout.names, table.name)
    if len(columns) in counts:  # Reading them will name the text among them.
        return columns
    cause = "it has no header" if nameless else "the model's inputs have no names"
    raise InputError(
        f"{table.name} has {len(readings)} columns of numbers but the model takes "
        f"{len(channels)}, and {cause}; keep only the inputs, in order, "
        f"or name them in a first row: {listing(channels)}"
    )


def _bare(archive: Archive, model: Model) -> bool:
    """Whether an archive's inputs are one array with no names for its columns."""
    answers = {*model.targets, *archive.usual_targets}
    names = [name.partition("[")[0] for name in archive.layout.names if name not in answers]
    return are_unnamed(list(dict.fromkeys(names)))


def _target_columns(table: Table | Archive, model: Model, inputs: Sequence[int]) -> list[int]:
    layout = table.layout
    if model.task not in ("classify", "regress", "associate"):
        return []
    others = [i for i in range(len(layout.names)) if i not in {*inputs, *layout.padding}]
    free = {fold(layout.names[index]) for index in others}
    for wanted in (model.targets, table.usual_targets):
        if free & set(map(fold, wanted)):
            return find_columns(wanted, layout.names, table.name)
    in_order = not any(layout.header) and len(others) == len(model.targets)
    return others if in_order else []


def _answers(files: Sequence[File], read: Sequence[Cells], model: Model) -> NDArray[Any] | None:
    lacking = [cells.source for cells in read if not cells.texts.shape[1]]
    if not lacking:
        count = read[0].texts.shape[1]
        names = model.targets if len(model.targets) == count else ["y"] * count
        columns = [TargetColumn(name, read, index) for index, name in enumerate(names)]
        if model.task == "classify":
            return columns[0].as_labels(model.labels)
        return side_by_side([column.numbers() for column in columns])
    if len(lacking) < len(read):
        raise InputError(f"{lacking[0]} has no column {listing(model.targets)}, unlike the others")
    if model.task != "classify":
        return None
    finder = LabelFinder(model.labels)
    labels = [finder.find(file.label) if file.path else None for file in files]
    unknown = [cells.source for cells, x in zip(read, labels, strict=True) if x is None]
    if len(unknown) == len(files):
        return None
    if unknown:
        raise InputError(
            f"{unknown[0]} is not named after a class, unlike the others; "
            f"the classes are {listing(model.labels)}"
        )
    return label_each_row(read, np.array(labels))
