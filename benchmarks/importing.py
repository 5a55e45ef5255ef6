"""How well imported ONNX models agree with onnxruntime, and how well the gesture captures train.

python benchmarks/importing.py --data DIR
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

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
        share = np.mean(ours == (theirs.argmax(axis=1) if theirs.ndim > 1 else theirs))
        return f"{share:.2%}"
    return f"R² {1 - np.mean((ours - theirs.ravel()) ** 2) / theirs.var():.5f}"


def imports(folder, seed):
    print("| Model | Rows | Input, weight, activation bits | On fresh rows | CPU s |")
    print("|---|---|---|---|---|")
    for path in sorted((folder / "onnx").glob("*.onnx")):
        width, run = runtime(path)
        for name, rows, fresh in cases(path, width, folder, np.random.default_rng(seed)):
            start = time.process_time()
            model = hwnn.convert(path, rows)
            seconds = time.process_time() - start
            widths = (
                model.input_bits,
                max(layer.weight_bits for layer in model.layers),
                max(int(bound.output_tops.max()).bit_length() for bound in model.bounds[:-1]),
            )
            print(
                f"| {path.stem} | {name} | {', '.join(map(str, widths))} "
                f"| {agreement(model, fresh, run(fresh))} | {seconds:.1f} |"
            )


def gestures(folder, seeds):
    data = read_training(sorted((folder / "gestures").glob("*.csv")), window=119)
    for seed in seeds:
        right = 0
        for kept, held in splits.folds(data, 5, np.random.default_rng(seed), by_class=True):
            model = hwnn.train(data.take(kept), seed=seed)
            right += round(evaluate(model, data.take(held)).value * len(held))
        print(f"gestures, 5-fold cross-validation, seed {seed}: {right} of {len(data)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds onnx/, tables/, gestures/")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    imports(arguments.data, arguments.seed)
    gestures(arguments.data, range(arguments.seed, arguments.seed + 3))
