"""Imported ONNX models against onnxruntime, the gesture captures, and the speed of reading.

python benchmarks/importing.py --data DIR [--only imports|gestures|reading]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from common import parser, print_table

import hwnn
from hwnn.data import read_training
from hwnn.training import evaluate, splits

DRAWS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "Student t, 3 d.f.": lambda rng, shape: rng.standard_t(3, shape),
    "Student t, 2 d.f.": lambda rng, shape: rng.standard_t(2, shape),
    "log-normal": lambda rng, shape: rng.lognormal(0, 1, shape),
}


def runtime(path):
    """A function that runs the file in onnxruntime, whatever batch size it was saved with."""
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    (given,) = (value for value in model.graph.input if value.name not in weights)
    for value in (given, *model.graph.output):
        for batch in value.type.tensor_type.shape.dim[:1]:
            batch.dim_param = "rows"
    del model.graph.value_info[:]
    if model.opset_import[0].version < 7 and not model.opset_import[0].domain:
        # onnxruntime starts at opset 7, which differs here only by dropping these attributes.
        model.opset_import[0].version = 7
        for node in model.graph.node:
            kept = [a for a in node.attribute if a.name not in ("broadcast", "is_test")]
            node.ClearField("attribute")
            node.attribute.extend(kept)
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    width = given.type.tensor_type.shape.dim[1].dim_value
    return width, lambda X: np.asarray(session.run(None, {given.name: X.astype(np.float32)})[0])


def cases(path, width, folder, rng):
    """Names, rows to calibrate on, and fresh rows."""
    if path.stem.startswith("wine"):
        rows = rng.permutation(read_training(folder / "onnx/wine_rows.csv").X)
        yield "half of the wines", rows[::2], rows[1::2]
    elif path.stem.startswith("concrete"):
        files = [folder / f"tables/concrete_{part}.csv" for part in ("train", "test")]
        yield "concrete", *(read_training(file, ignore=["strength"]).X for file in files)
    else:
        for name, draw in DRAWS.items():
            yield name, draw(rng, (5000, width)), draw(rng, (20_000, width))


def agreement(model, rows, theirs):
    ours = model.predict(rows)
    if model.task == "classify":
        return np.mean(ours == (theirs.argmax(axis=1) if theirs.ndim > 1 else theirs))
    return 1 - np.mean((ours - theirs.ravel()) ** 2) / theirs.var()


def imports(folder, seeds):
    for path in sorted((folder / "onnx").glob("*.onnx")):
        width, run = runtime(path)
        draws = [cases(path, width, folder, np.random.default_rng(seed)) for seed in seeds]
        for same_kind in zip(*draws, strict=True):
            scores, bits, start = [], [], time.perf_counter()
            for _, rows, fresh in same_kind:
                model = hwnn.convert(path, rows)
                scores.append(agreement(model, fresh, run(fresh)))
                bits.append((model.input_bits, max(layer.weight_bits for layer in model.layers)))
            form = "{:.2%}" if model.task == "classify" else "R² {:.5f}"
            yield (
                path.stem,
                same_kind[0][0],
                *np.max(bits, axis=0),
                *map(form.format, (np.median(scores), min(scores))),
                f"{(time.perf_counter() - start) / len(seeds):.1f}",
            )


def gestures(folder, seeds):
    data = read_training(sorted((folder / "gestures").glob("*.csv")), window=119)
    for budget in ({}, {"board": "uno"}):
        counts = []
        for seed in seeds:
            right = 0
            for kept, held in splits.folds(data, 5, np.random.default_rng(seed), by_class=True):
                model = hwnn.train(data.take(kept), seed=seed, holdout=False, **budget)
                right += round(evaluate(model, data.take(held)).value * len(held))
            counts.append(right)
        yield budget.get("board", "none"), ", ".join(map(str, counts))


def measured(code):
    """Wall time, CPU time and peak memory of a fresh Python that runs `code`, imports included."""
    report = (
        "import time; print(time.process_time(), "
        "*[line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line])"
    )
    start = time.perf_counter()
    cpu, peak = subprocess.check_output([sys.executable, "-c", f"{code}; {report}"]).split()
    return f"{time.perf_counter() - start:.2f} s, {float(cpu):.2f} s, {int(peak) // 1024} MB"


def reading():
    rng, count = np.random.default_rng(0), 600_000
    whole = pd.DataFrame(rng.integers(0, 1024, (count, 16))).add_prefix("a")
    whole["y"] = rng.choice(["walk", "run", "sit"], count)
    real = pd.DataFrame(rng.normal(0, 30, (count, 7)).round(3), columns=[*"abcdef", "y"])
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "rows.csv"))
        for name, frame, dialect in (
            ("150 rows of 16 integers and a label", whole[:150], {}),
            ("600,000 such rows", whole, {}),
            ("600,000 rows of 7 decimals", real, {}),
            ("the same with decimal commas", real, {"sep": ";", "decimal": ","}),
        ):
            frame.to_csv(path, index=False, **dialect)
            yield (
                name,
                measured(f"import hwnn.data; hwnn.data.read_training({path!r}, targets=['y'])"),
                measured(f"import pandas; pandas.read_csv({path!r}, **{dialect})"),
            )


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--only", choices=["imports", "gestures", "reading"])
    options.add_argument("--seeds", type=int, default=5)
    given = options.parse_args()
    seeds = range(given.seeds)
    if given.only in (None, "imports"):
        headings = ["Model", "Rows", "Input bits", "Weight bits", "Median", "Worst", "Seconds"]
        print_table(headings, imports(given.data, seeds))
    if given.only in (None, "gestures"):
        print_table(["Board", "Right of 30, for each seed"], gestures(given.data, seeds))
    if given.only in (None, "reading"):
        print_table(["File", "hwnn: wall, CPU, memory", "pandas.read_csv"], reading())
