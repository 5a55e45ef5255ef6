"""From the paths that a user gives to open tables."""

import io
import os
import sys
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hwnn import limits
from hwnn.data.archives import Archive
from hwnn.data.sources import SheetSource, TextSource
from hwnn.data.table import Table
from hwnn.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

_WORKBOOKS = (".xlsx", ".xlsm")
_ARCHIVES = (".npz", ".npy")
_TABLES = (".csv", ".tsv", ".txt", ".log", ".dat", *_WORKBOOKS, *_ARCHIVES)
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".parquet", ".pkl", ".mat", ".gz", ".zip")


class File(NamedTuple):
    path: Path | None
    """None for standard input."""
    label: str
    """The class that the file stands for, where there is one file or folder for each."""


def list_files(paths: Paths) -> list[File]:
    """The files named by `paths`, in which "-" is standard input and a folder its tables."""
    files = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given)
        if os.fspath(given) == "-":
            files.append(File(None, "-"))
        elif os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on some bad names)
            files += [File(inner, _label(path.resolve().name)) for inner in _tables_in(path)]
        else:
            files.append(File(path, _label(path.stem)))
    if not files:
        raise InputError("no file of rows was given; name one, or - for standard input")
    seen = set()
    for file in files:
        if (real := file.path and os.path.realpath(file.path)) in seen:
            raise InputError(f"{file.path or '-'} is given twice; name each file once")
        seen.add(real)
    return files


def _label(stem: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(stem).decode(errors="replace"))


def _tables_in(folder: Path) -> list[Path]:
    found = sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in _TABLES and not path.name.startswith((".", "~$"))
    )
    if not found:
        raise InputError(f"{folder} is a folder with no tables in it; name a CSV file")
    return found


@contextmanager
def open_table(file: File, hints: Collection[str]) -> Iterator[Table | Archive]:
    """Open a table whose header may hold the names in `hints`."""
    path = file.path
    name, suffix = (str(path), path.suffix.lower()) if path else ("standard input", "")
    if suffix in _UNREAD:
        raise InputError(f"{name}: hwnn does not read {suffix} files; save it as CSV or .xlsx")
    try:
        with path.open("rb") if path else _standard_input() as stream:
            if suffix in _WORKBOOKS:
                yield Table(SheetSource(stream, name, hints), hints)
            elif suffix in _ARCHIVES:
                yield Archive(stream, name)
            else:
                text = io.TextIOWrapper(stream, encoding="utf-8-sig")
                try:
                    yield Table(TextSource(text, name), hints, lines=_count_lines(path))
                finally:
                    text.detach()
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 12, 0) : error.end + 12]
        raise InputError(
            f'{name} is not UTF-8 text (near {repr(near)[1:]}); save it as "CSV UTF-8"'
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None


@contextmanager
def _standard_input() -> Iterator[io.BufferedReader]:
    if sys.stdin is None:
        raise InputError("standard input is closed; name a file instead of -")
    yield sys.stdin.buffer  # type: ignore[misc]


def _count_lines(path: Path | None) -> int:
    """The lines of a file so large that it may pass a limit, found far faster than by parsing."""
    if path is None or path.stat().st_size < 2 * limits.ROWS:
        return 0
    lines = 0
    with path.open("rb") as stream:
        while lines <= 2 * limits.ROWS and (piece := stream.read(2**20)):
            lines += piece.count(b"\n")
    return lines
