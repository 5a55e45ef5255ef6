"""What the benchmarks share: data, the digits network and tables."""

import argparse
import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import hwnn

# Where Debian's dataset-fashion-mnist puts its files.
FASHION = Path("/usr/share/datasets/fashion-mnist")


class Split(NamedTuple):
    X: NDArray[Any]
    y: NDArray[Any]
    X_test: NDArray[Any]
    y_test: NDArray[Any]


def parser(doc: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    if data:
        made.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    return made


def table(data: Path, name: str) -> Split:
    """One of the UCI tables, whose target is `label` or, for concrete, `strength`."""
    import pandas as pd

    parts = []
    for part in ("train", "test"):
        frame = pd.read_csv(data / "tables" / f"{name}_{part}.csv")
        target = frame.pop("label" if "label" in frame else "strength")
        parts += [frame.to_numpy(), np.array(target.tolist())]
    return Split(*parts)


def fashion_mnist() -> Split:
    def read(name: str, header: int) -> NDArray[np.uint8]:
        raw = gzip.decompress((FASHION / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header)

    parts = []
    for part in ("train", "t10k"):
        parts += [read(f"{part}-images-idx3", 16).reshape(-1, 784), read(f"{part}-labels-idx1", 8)]
    return Split(*parts)


def digits() -> tuple[NDArray[Any], NDArray[Any]]:
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


def digits_network(bits: int = 8) -> "hwnn.Model":
    """The dense 64-32-10 ReLU network that the figures call "digits"."""
    return hwnn.train(*digits(), hidden=(32,), bits=bits, seed=0)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In Markdown, each row as soon as it is known."""
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        cells = (f"{cell:,}" if isinstance(cell, int | np.integer) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
