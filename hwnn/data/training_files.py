"""Files to train on, in which every column is an input unless the user says otherwise."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnn import limits
from hwnn.data.archives import Archive
from hwnn.data.arrays import channels_of
from hwnn.data.assembly import assemble, label_each_row, side_by_side
from hwnn.data.dataset import SUPERVISED, Dataset, holds_classes
from hwnn.data.labels import TargetColumn, labels_from
from hwnn.data.notation import is_numeric
from hwnn.data.opening import File, Paths, list_files, open_table
from hwnn.data.table import Cells, Table
from hwnn.errors import InputError, one_of, warn, whole_number
from hwnn.model import TASKS
from hwnn.model.columns import find_columns, fold, listing, position_name

_UNSUPERVISED = tuple(task for task in TASKS if task not in SUPERVISED)
_COUNTER_NAME = re.compile(
    r"(.*[ _])?(id|idx|index|row|no|nr|#|t|ts|ms|time|timestamp|millis|micros|date|sample|seq)"
    r"([ _(\[].*)?"
)


def read_training(
    paths: Paths,
    *,
    targets: Sequence[str] = (),
    ignore: Sequence[str] = (),
    window: int | None = None,
    stride: int | None = None,
    task: str | None = None,
) -> Dataset:
    """Read one table or several. Without `targets`, each of several files is one class.

    With a `window`, rows are samples. A continuous log gives a window every `stride` samples,
    by default a quarter of a window.
    """
    targets, ignore = _as_names(targets), _as_names(ignore)
    _check_options(targets, window, stride, task)
    files = list_files(paths)
    hints = [name for name in (*targets, *ignore) if not is_numeric(name)]
    inputs: list[str] = []
    read: list[Cells] = []
    unused = set(ignore)
    for file in files:
        with open_table(file, [*hints, *inputs]) as table:
            if not targets and task not in _UNSUPERVISED:
                targets = [name for name in table.usual_targets if name not in ignore]
            names = table.layout.names
            texts = _find(targets, table)
            # Of several files, only some may have a column that is to be ignored.
            present = [name for name in ignore if _has(table, name)]
            unused -= set(present)
            if unused and file is files[-1]:
                _find(sorted(unused), table)
            numbers = _input_columns(table, texts, _find(present, table), inputs)
            if not read:
                inputs, targets = [names[i] for i in numbers], [names[i] for i in texts]
            read.append(table.read(numbers, texts, blanks=task == "recall"))
            window = window or table.window
    _warn_of_counters(read, inputs)
    y = _targets(read, targets, task) if targets else _file_classes(files, read, task)
    classes = y is not None and (task == "classify" or (task is None and holds_classes(y)))
    window = window or 1
    dataset = assemble(
        read,
        y,
        channels=channels_of(inputs, window) or inputs,
        targets=targets,
        window=window,
        stride=stride or max(window // 4, 1),
        classes=classes,
    )
    if classes and y is not None and dataset.y is not None:
        _check_classes(y, dataset.y, read[0].source, targets)
    return dataset


def _as_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _check_options(
    targets: Sequence[str], window: int | None, stride: int | None, task: str | None
) -> None:
    if task is not None:
        one_of("--task", task, TASKS)
    if window is not None:
        whole_number("--window", window, 1, limits.COLUMNS)
    if stride is not None:
        if (window or 1) == 1:
            raise InputError("--stride is the step between windows, so it needs --window")
        whole_number("--stride", stride, 1, window or 1)
    if targets and task in _UNSUPERVISED:
        raise InputError(f"--task {task} takes no --target; use --ignore to leave a column out")


def _spelt_out(name: str, table: Table | Archive) -> str:
    """A column with no name goes by its number from 1, or by "first" or "last"."""
    header = table.layout.header
    if fold(name) in map(fold, header):
        return name
    ends = {"first": 1, "last": len(header), "-1": len(header)}
    place = int(name) if name.isdecimal() else ends.get(fold(name), 0)
    return position_name(place - 1) if 0 < place <= len(header) and not header[place - 1] else name


def _has(table: Table | Archive, name: str) -> bool:
    return fold(_spelt_out(name, table)) in map(fold, table.layout.names)


def _find(wanted: Sequence[str], table: Table | Archive) -> list[int]:
    layout = table.layout
    missing = [name for name in wanted if not _has(table, name)]
    if missing and not any(layout.header):
        raise InputError(
            f"{table.name} has no header, and so no column {listing(missing)}; add a first row "
            f"of names, or give the column's number, from 1 to {len(layout.header)}"
        )
    return find_columns([_spelt_out(name, table) for name in wanted], layout.names, table.name)


def _input_columns(
    table: Table | Archive, targets: Sequence[int], ignored: Sequence[int], earlier: Sequence[str]
) -> list[int]:
    """The columns that remain, in the order of the `earlier` files' inputs."""
    layout, names = table.layout, table.layout.names
    for index in targets:
        if index in ignored or targets.count(index) > 1:
            also = "--ignore" if index in ignored else "a second --target"
            raise InputError(f"{names[index]!r} is given as --target and as {also}; drop one")
    taken = {*targets, *ignored, *layout.padding}
    if 0 not in taken and layout.has_row_names:
        warn(f"{table.name}: the first column has no name, so it is taken for an index and unused")
        taken.add(0)
    columns = [index for index in range(len(names)) if index not in taken]
    if not columns:
        raise InputError(f"{table.name} has no column left as an input; add some readings")
    if earlier:
        if not any(layout.header) and len(columns) == len(earlier):
            return columns
        found = find_columns(earlier, names, table.name)
        if extra := [names[index] for index in columns if index not in found]:
            raise InputError(
                f"{table.name} has a column {listing(extra)} that the first file lacks; "
                "leave it out with --ignore"
            )
        return found
    _check_numeric(table, columns, has_target=bool(targets))
    return find_columns([names[index] for index in columns], names, table.name)


def _check_numeric(table: Table | Archive, columns: Sequence[int], *, has_target: bool) -> None:
    layout = table.layout
    if text := [index for index in columns if index in layout.words]:
        line, cell = layout.words[text[0]]
        names = [layout.names[index] for index in text]
        options = " ".join(f'--ignore "{name}"' for name in names[:8])
        raise InputError(
            f"{table.name}, {table.unit} {line}, column {names[0]!r}: {cell!r:.40} is text, but "
            f"inputs must be numbers; leave text out with {options}"
            + ("" if has_target else ", or name the class with --target")
        )
    if empty := [layout.names[i] for i in columns if layout.filled and i not in layout.filled]:
        raise InputError(
            f"{table.name}, {table.unit} {layout.first_line}, column {empty[0]!r}: the cells are "
            f'blank; fill them in, or leave the column out with --ignore "{empty[0]}"'
        )


def _warn_of_counters(files: Sequence[Cells], inputs: Sequence[str]) -> None:
    """An id or a time lets a model learn the order of the rows, but a sweep looks the same."""
    for column, name in enumerate(inputs):
        named = _COUNTER_NAME.fullmatch(name.casefold())
        for cells in files:
            values = cells.numbers[:, column]
            if _counts_up(values, named=bool(named)) or (named and _is_id(name, values)):
                warn(
                    f"{cells.source}: column {name!r} looks like an id or a timestamp; "
                    f'if it is no reading, leave it out with --ignore "{name}"'
                )
                break


def _counts_up(values: NDArray[Any], *, named: bool) -> bool:
    if not named:
        return len(values) >= 12 and all((np.diff(v) > 0).all() for v in (values[:12], values))
    steps = np.diff(values)
    return len(values) >= 4 and bool((steps < 0).mean() <= 0.1 and (steps > 0).sum() >= 3)


def _is_id(name: str, values: NDArray[Any]) -> bool:
    """Shuffled ids and times no longer rise, but their names give them away and none repeats."""
    whole = len(values) >= 12 and bool((values % 1 == 0).all())
    return whole and len(name) > 1 and len(np.unique(values)) == len(values)


def _targets(files: Sequence[Cells], names: Sequence[str], task: str | None) -> NDArray[Any]:
    columns = [TargetColumn(name, files, index) for index, name in enumerate(names)]
    if len(columns) == 1:
        return columns[0].typed(task)
    if task == "classify":
        raise InputError(f"--task classify takes one --target, not {len(names)}")
    return side_by_side([column.numbers() for column in columns])


def _file_classes(
    files: Sequence[File], read: Sequence[Cells], task: str | None
) -> NDArray[Any] | None:
    if task not in (None, "classify") or len(files) < 2:
        return None
    if any(file.path is None for file in files):
        raise InputError("each file's name is its class, and - has none; save it as a file")
    labels = [file.label for file in files]
    if len(set(labels)) == 1:
        return None
    return label_each_row(read, np.array(labels_from(labels)))


def _check_classes(
    of_rows: NDArray[Any], of_windows: NDArray[Any], source: str, targets: Sequence[str]
) -> None:
    where = f"{source}, column {targets[0]!r}" if targets else source
    if (of_rows == of_rows[0]).all():
        raise InputError(
            f"{where} has only one class, {str(of_rows[0])!r}; add rows of another, "
            "or use --task anomaly to learn what is normal"
        )
    if len(of_windows) < len(of_rows) and len(lost := np.setdiff1d(of_rows, of_windows)):
        raise InputError(
            f"{where}: class {listing(lost.tolist())} never fills a window; "
            "record more of it, or use a shorter --window"
        )
