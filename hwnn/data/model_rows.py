"""Files whose columns are already settled, by a model or by the rows that it is trained on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnn.data.archives import Archive
from hwnn.data.assembly import assemble, label_each_row, side_by_side
from hwnn.data.dataset import SUPERVISED, Dataset, holds_classes
from hwnn.data.labels import LabelFinder, TargetColumn
from hwnn.data.opening import File, Paths, list_files, open_table
from hwnn.data.table import Cells, Table
from hwnn.errors import InputError, warn, whole_number
from hwnn.model import Model
from hwnn.model.columns import are_unnamed, find_columns, fold, listing, window_names


class _Wanted(NamedTuple):
    channels: Sequence[str]
    window: int
    task: str
    targets: Sequence[str]
    labels: Sequence[Any]

    @property
    def places(self) -> tuple[str, ...]:
        return window_names(self.channels, self.window)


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
    wanted = _Wanted(channels, model.window, model.task, model.targets, model.labels)
    return _read(paths, wanted, stride or model.window, labelled and model.task in SUPERVISED)


def read_test(paths: Paths, training: Dataset, *, task: str | None = None) -> Dataset:
    """Read rows to score on, with the columns and the spelling of labels that `training` has.

    Where training has no target, a lone spare column of classes holds the truth.
    """
    y = training.y
    if task is None:
        task = "cluster" if y is None else "classify" if holds_classes(y) else "regress"
    labels = np.unique(y).tolist() if y is not None and task == "classify" else ()
    wanted = _Wanted(training.channels, training.window, task, training.targets, labels)
    test = _read(paths, wanted, training.window, labelled=True)
    if test.y is None and y is not None:
        first = list_files(paths)[0].path or "standard input"
        if training.targets:
            raise InputError(f"{first} has no column {listing(training.targets)} to score on")
        raise InputError(f"{first} must be named after its class, one of {listing(labels)}")
    return test


def _read(paths: Paths, wanted: _Wanted, stride: int, labelled: bool) -> Dataset:
    files, read, names = list_files(paths), [], list(wanted.targets)
    for file in files:
        with open_table(file, {*wanted.channels, *wanted.places, *wanted.targets}) as table:
            numbers = _input_columns(table, wanted)
            texts = _target_columns(table, wanted, numbers) if labelled else []
            names = [table.layout.names[index] for index in texts] or names
            read.append(table.read(numbers, texts, blanks=wanted.task == "recall"))
    return assemble(
        read,
        _answers(files, read, wanted, names) if labelled else None,
        channels=wanted.channels,
        targets=wanted.targets,
        window=wanted.window,
        stride=stride,
        classes=wanted.task == "classify",
    )


def _input_columns(table: Table | Archive, wanted: _Wanted) -> list[int]:
    layout, channels = table.layout, wanted.channels
    present = set(map(fold, layout.header))
    for names in (wanted.places, channels):
        if present >= set(map(fold, names)):
            return find_columns(names, layout.names, table.name)
    nameless = not any(layout.header) or (isinstance(table, Archive) and _bare(table, wanted))
    if not nameless and not (are_unnamed(channels) and present.isdisjoint(map(fold, channels))):
        return find_columns(channels, layout.names, table.name)
    # One side has no names, so only the order can tell which column is which.
    answers = set(map(fold, [*wanted.targets, *table.usual_targets])) & present
    columns = [
        index
        for index, name in enumerate(layout.header)
        if fold(name) not in answers
        and index not in layout.padding
        and not (index == 0 and layout.has_row_names)
    ]
    readings = [index for index in columns if index not in layout.words]
    counts = (len(channels), len(wanted.places))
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


def _bare(archive: Archive, wanted: _Wanted) -> bool:
    """Whether an archive's inputs are one array with no names for its columns."""
    answers = {*wanted.targets, *archive.usual_targets}
    names = [name.partition("[")[0] for name in archive.layout.names if name not in answers]
    return are_unnamed(list(dict.fromkeys(names)))


def _target_columns(table: Table | Archive, wanted: _Wanted, inputs: Sequence[int]) -> list[int]:
    layout = table.layout
    others = [i for i in range(len(layout.names)) if i not in {*inputs, *layout.padding}]
    if wanted.task not in SUPERVISED:
        spare = [index for index in others if index not in layout.numeric] or others
        return spare if len(spare) == 1 else []
    free = {fold(layout.names[index]) for index in others}
    for names in (wanted.targets, table.usual_targets):
        if free & set(map(fold, names)):
            return find_columns(names, layout.names, table.name)
    in_order = not any(layout.header) and len(others) == len(wanted.targets)
    return others if in_order else []


def _answers(
    files: Sequence[File], read: Sequence[Cells], wanted: _Wanted, names: Sequence[str]
) -> NDArray[Any] | None:
    lacking = [cells.source for cells in read if not cells.texts.shape[1]]
    if not lacking:
        columns = [TargetColumn(name, read, index) for index, name in enumerate(names)]
        if wanted.task not in SUPERVISED:
            return _spare_classes(columns[0])
        if wanted.task == "classify":
            return columns[0].as_labels(wanted.labels)
        return side_by_side([column.numbers() for column in columns])
    if len(lacking) < len(read):
        raise InputError(f"{lacking[0]} has no column {listing(wanted.targets)}, unlike the others")
    if wanted.task != "classify":
        return None
    finder = LabelFinder(wanted.labels)
    labels = [finder.find(file.label) if file.path else None for file in files]
    unknown = [cells.source for cells, x in zip(read, labels, strict=True) if x is None]
    if len(unknown) == len(files):
        return None
    if unknown:
        raise InputError(
            f"{unknown[0]} is not named after a class, unlike the others; "
            f"the classes are {listing(wanted.labels)}"
        )
    return label_each_row(read, np.array(labels))


def _spare_classes(column: TargetColumn) -> NDArray[Any] | None:
    """A column of times or ids is no truth, and those seldom repeat."""
    if not column.repeats():
        return None
    warn(f"{column.files[0].source}: column {column.name!r} is taken for the true classes")
    return column.typed("classify")
