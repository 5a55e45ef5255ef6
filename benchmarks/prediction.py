"""`model.predict` on a million digits, beside scikit-learn's float network of the same shape.

python benchmarks/prediction.py
"""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from common import digits, digits_network, print_table
from sklearn.neural_network import MLPClassifier

ROWS = 1_000_000


def measure(predict: Callable[[Any], Any], rows: Any) -> tuple[str, int]:
    """The best of three runs in seconds, and the megabytes allocated at the peak."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        predict(rows)
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{min(times):.2f}", peak >> 20


def main() -> None:
    X, y = digits()
    rows = X[np.random.default_rng(0).integers(len(X), size=ROWS)]
    peer = MLPClassifier((32,), max_iter=1000, random_state=0).fit(X, y)
    models = {"hwnn": digits_network(), "`MLPClassifier`": peer}
    lines = ((name, *measure(model.predict, rows)) for name, model in models.items())
    print_table(["Model", "Seconds", "Peak MB, beyond the rows"], lines)


if __name__ == "__main__":
    main()
