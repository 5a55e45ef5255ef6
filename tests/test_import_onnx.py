"""ONNX files: each operator against onnxruntime, and the forms that exporters write."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import hwnn
from hwnn import limits
from hwnn.importers import read_original

onnxruntime.set_default_logger_severity(4)

RNG = np.random.default_rng(0)
ROWS = RNG.normal(0, 1.5, (300, 4)).astype(np.float32)
SHAPES = {"W": (4, 6), "Wt": (6, 4), "b": (6,), "c": (6,), "V": (6, 3), "S": (6, 6), "u": (6, 1)}
CONSTANTS = {name: RNG.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
CONSTANTS |= {
    "positive": RNG.uniform(0.5, 2, 6).astype(np.float32),
    "low": np.float32(-0.5),
    "high": np.float32(0.75),
    "one": np.array([1]),
    "five": np.array([5]),
    "order": np.array([5, 0, 0, 2, 4, 1]),
    "folded": np.array([-1, 2, 3]),
}


def node(kind, inputs, output, **attributes):
    domain = "" if onnx.defs.has(kind) else "ai.onnx.ml"
    names = [name.strip("_") for name in inputs.split()]
    return helper.make_node(kind, names, output.split(), domain=domain, **attributes)


def graph(*nodes, opset=17, shape=("rows", 4), constants=CONSTANTS):
    used = {name for step in nodes for name in step.input}
    body = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items() if k in used],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(body, opset_imports=opsets, ir_version=8)


def around(*middle, **options):
    """A dense layer into `h`, then the nodes from `h` to `g`, then another dense layer."""
    return graph(node("Gemm", "x W b", "h"), *middle, node("MatMul", "g V", "y"), **options)


def plain(**options):
    return around(node("Relu", "h", "g"), **options)


def runtime(model, rows=ROWS):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.asarray(session.run(None, {"x": rows})[0])


@pytest.fixture
def saved(tmp_path):
    def save(model, **options):
        onnx.save(model, tmp_path / "net.onnx", **options)
        return tmp_path / "net.onnx"

    return save


@pytest.fixture
def write_rows(tmp_path):
    def write(name="rows.csv", rows=ROWS, header="a,b,c,d"):
        np.savetxt(tmp_path / name, rows, "%s", ",", header=header, comments="")

    return write


def floats(path, rows=ROWS):
    return read_original(path, rows, task="regress")[0].network(rows.reshape(len(rows), -1))


EXACT = {
    **{
        kind: around(node(kind, "h", "g"))
        for kind in "Abs Dropout HardSigmoid Identity LeakyRelu Neg Relu Sigmoid Tanh".split()  # noqa: SIM905
    },
    **{
        f"{kind} {inputs}": around(node(kind, inputs, "k"), node("Tanh", "k", "g"))
        for kind, inputs in [
            ("Add", "c h"),
            ("Add", "h h"),
            ("Clip", "h low high"),
            ("Clip", "h high low"),
            ("Clip", "h _ high"),
            ("Clip", "h low"),
            ("Div", "h positive"),
            ("Max", "low h"),
            ("Min", "h high"),
            ("Mul", "c h"),
            ("PRelu", "h c"),
            ("Sub", "c h"),
            ("Sub", "h c"),
            ("Sum", "b c h h"),
        ]
    },
    "Gemm with alpha and beta": graph(node("Gemm", "x W b", "y", alpha=2.0, beta=0.5)),
    "Gemm with transB and no bias": graph(node("Gemm", "x Wt", "y", transB=1)),
    "Gemm with transA": graph(node("Transpose", "x", "t"), node("Gemm", "t W b", "y", transA=1)),
    "weights on the left": graph(
        node("Transpose", "x", "t"), node("MatMul", "Wt t", "h"), node("Transpose", "h", "y")
    ),
    "weights that are computed": graph(node("Transpose", "Wt", "w"), node("MatMul", "x w", "y")),
    "batch norm after ReLU": around(
        node("Relu", "h", "k"), node("BatchNormalization", "k c b c positive", "g", epsilon=0.1)
    ),
    "Clip by attributes": around(node("Clip", "h", "g", min=0.0, max=6.0), opset=9),
    "LeakyRelu with alpha": around(node("LeakyRelu", "h", "g", alpha=0.3)),
    "HardSigmoid with alpha": around(node("HardSigmoid", "h", "g", alpha=0.5, beta=0.1)),
    "Gather": around(node("Relu", "h", "k"), node("Gather", "k order", "g", axis=1)),
    "Split and Concat": around(
        node("Split", "h", "p q", axis=1), node("Concat", "q p", "g", axis=1)
    ),
    "Slice": graph(node("Gemm", "x W b", "h"), node("Slice", "h one five one", "y")),
    "Reshape, Transpose and Flatten": around(
        node("Reshape", "h folded", "p"),
        node("Transpose", "p", "q", perm=[0, 2, 1]),
        node("Flatten", "q", "g"),
    ),
    "Unsqueeze and Squeeze": around(node("Unsqueeze", "h one", "k"), node("Squeeze", "k one", "g")),
    "Reshape to a computed shape": around(node("Shape", "h", "s"), node("Reshape", "h s", "g")),
    "Scaler": around(node("Scaler", "h", "g", offset=[1.0] * 6, scale=[2.0, -1.0] * 3)),
    "Imputer": around(
        node("Imputer", "h", "g", imputed_value_floats=[1.0], replaced_value_float=np.nan)
    ),
    "LinearRegressor": graph(
        node(
            "LinearRegressor", "x", "y", coefficients=np.arange(8.0), intercepts=[1.0, 2], targets=2
        )
    ),
    "a skip connection with no activation to skip": around(
        node("MatMul", "h S", "k"), node("Add", "h k", "g")
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_operator_equals_onnxruntime(name, saved):
    np.testing.assert_allclose(floats(saved(EXACT[name])), runtime(EXACT[name]), atol=2e-4)


def ending(*nodes, weights="V", **options):
    layers = node("Gemm", "x W b", "h"), node("Tanh", "h", "g"), node("MatMul", f"g {weights}", "z")
    return graph(*layers, *nodes, **options)


CLASSIFIERS = {
    "Softmax": ending(node("Softmax", "z", "y")),
    "Softmax before opset 13": ending(node("Softmax", "z", "y"), opset=11),
    "LogSoftmax": ending(node("LogSoftmax", "z", "y")),
    "bare logits": ending(node("Identity", "z", "y")),
    "ArgMax": ending(node("ArgMax", "z", "y", axis=1, keepdims=0)),
    "ArgMax of ReLU": ending(node("Relu", "z", "r"), node("ArgMax", "r", "y", axis=1, keepdims=0)),
    "one sigmoid": ending(node("Sigmoid", "z", "y"), weights="u"),
    "a threshold": ending(node("Sigmoid", "z", "p"), node("Greater", "p high", "y"), weights="u"),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_picks_onnxruntimes_class(name, saved):
    theirs = runtime(CLASSIFIERS[name])
    if theirs.ndim == 2:
        theirs = theirs.argmax(axis=1) if theirs.shape[1] > 1 else theirs[:, 0] > 0.5
    original, _ = read_original(saved(CLASSIFIERS[name]), ROWS)
    assert original.task == "classify" and np.ptp(theirs * 1)
    assert (original.answers(ROWS) == theirs).all()


REFUSED = {
    "Erf .*no such operator": around(node("Erf", "h", "g")),
    "LayerNormalization": around(node("LayerNormalization", "h c", "g")),
    "Add .*skip connection": around(node("Relu", "h", "k"), node("Add", "h k", "g")),
    "Mul .*two of its inputs": around(node("Mul", "h h", "g")),
    "Div .*divides by": around(node("Div", "c h", "g")),
    "Div .*whole numbers": around(node("Div", "h five", "g")),
    "Cast .*whole numbers": around(node("Cast", "h", "g", to=TensorProto.INT32)),
    "MatMul": around(node("Softmax", "h", "g")),
    "Softmax .*all of a row": ending(node("Softmax", "z", "y", axis=0)),
    "ArgMax .*tie": ending(node("ArgMax", "z", "y", axis=1, select_last_index=1)),
    "BatchNormalization .*training mode": around(
        node("BatchNormalization", "h c b c positive", "g", training_mode=1)
    ),
    "Imputer": around(node("Imputer", "h", "g", imputed_value_floats=[1.0])),
    "Gemm .*do not fit": graph(node("Gemm", "x V", "y")),
    "damaged": graph(node("Relu", "nowhere", "y")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_exact_is_refused_by_name(message, saved):
    with pytest.raises(hwnn.InputError, match=message):
        hwnn.convert(saved(REFUSED[message]), ROWS)


@pytest.mark.parametrize("name", ["", " ", "a/b:0 */ é", "0"])
def test_blank_and_odd_node_names(name, saved):
    model = plain()
    for step in model.graph.node:
        step.name = name
    np.testing.assert_allclose(floats(saved(model)), runtime(plain()), atol=2e-4)


@pytest.mark.parametrize("shape", [None, (None, None), (1, 4), (128, 4), (4,)])
def test_any_record_of_the_shape_or_none(shape, saved):
    np.testing.assert_allclose(floats(saved(plain(shape=shape))), runtime(plain()), atol=2e-4)


def test_reshape_that_names_the_batch_size(saved):
    constants = CONSTANTS | {"size": np.array([32, -1])}
    model = around(node("Reshape", "h size", "g"), shape=(32, 4), constants=constants)
    np.testing.assert_allclose(floats(saved(model))[:32], runtime(model, ROWS[:32]), atol=2e-4)


def test_weights_listed_as_graph_inputs(saved):
    model = plain()
    for tensor in model.graph.initializer:
        listed = helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, tensor.dims)
        model.graph.input.insert(0, listed)
    np.testing.assert_allclose(floats(saved(model)), runtime(plain()), atol=2e-4)


def test_weights_in_a_side_file(saved):
    path = saved(plain(), save_as_external_data=True, location="net.data", size_threshold=0)
    np.testing.assert_allclose(floats(path), runtime(plain()), atol=2e-4)
    path.with_name("net.data").unlink()
    with pytest.raises(hwnn.InputError, match=r"'net\.data'.*copy it beside"):
        floats(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.onnx", b"", "not an ONNX model"),
        ("net.onnx", plain().SerializeToString()[:99], "not an ONNX model"),
        ("net.pkl", b"", "never unpickles"),
        ("net.pt", b"", "torch.onnx.export"),
        ("net.onnx", None, "cannot read"),
    ],
    ids=["empty", "cut short", "pickle", "PyTorch", "missing"],
)
def test_other_files_name_the_cure(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(hwnn.InputError, match=message):
        hwnn.convert(tmp_path / name, ROWS)


def test_file_past_the_limit(saved, monkeypatch):
    monkeypatch.setattr(limits, "ONNX_FILE_BYTES", 100)
    with pytest.raises(hwnn.InputError, match="past the limit"):
        hwnn.convert(saved(plain()), ROWS)


@pytest.mark.parametrize("freedom", [100, 3])
def test_integer_model_agrees_on_fresh_rows(freedom, saved):
    rows, fresh = np.random.default_rng(1).standard_t(freedom, (2, 3000, 4)).astype(np.float32)
    classifier = CLASSIFIERS["ArgMax"]
    model = hwnn.convert(saved(classifier), rows)
    assert np.mean(model.predict(fresh) == runtime(classifier, fresh)) >= 0.99
    theirs = runtime(plain(), fresh)
    errors = hwnn.convert(saved(plain()), rows, task="regress").predict(fresh) - theirs
    assert ((errors**2).mean(axis=0) < 0.001 * theirs.var(axis=0)).all()


def test_one_glitch_does_not_flatten_a_column(saved):
    rows = ROWS.copy()
    rows[7, 0] = 1e7
    with pytest.warns(hwnn.HwnnWarning, match="glitches"):
        model = hwnn.convert(saved(plain()), rows, task="regress")
    theirs = runtime(plain())
    assert np.mean((model.predict(ROWS) - theirs) ** 2) < 0.001 * theirs.var()


def test_a_rare_class_survives(saved):
    rows = np.random.default_rng(2).normal(size=(60_000, 4))
    rows[::20_000, 0] += 40
    alarm = {"w": np.float32([[1], [0], [0], [0]]), "limit": np.float32([-30])}
    path = saved(graph(node("Gemm", "x w limit", "z"), node("Sigmoid", "z", "y"), constants=alarm))
    assert hwnn.convert(path, rows).predict(rows[::20_000]).all()


def test_too_few_bits_are_obeyed_with_a_warning(saved):
    with pytest.warns(hwnn.HwnnWarning, match="give more bits"):
        model = hwnn.convert(saved(CLASSIFIERS["Softmax"]), ROWS, bits=2, input_bits=3)
    assert model.input_bits <= 3 and max(layer.weight_bits for layer in model.layers) == 2
    assert model.training["agreement"] < 0.99


def test_command_takes_columns_in_order_and_names_the_classes(command, saved, write_rows):
    saved(CLASSIFIERS["Softmax"])
    write_rows("one.csv", ROWS[:150])
    write_rows("two.csv", ROWS[150:, ::-1], "d,c,b,a")
    arguments = ["--data", "one.csv", "--data", "two.csv", "--labels", '007, NA,"a,b"', "--json"]
    facts = json.loads(command("import", "net.onnx", *arguments, "-o", "m.json").out)
    assert facts["labels"] == ["007", "NA", "a,b"] and facts["agreement"] >= 0.99
    answers = command("predict", "m.json", "two.csv").out.splitlines()[1:]
    theirs = np.array(["007", "NA", '"a,b"'])[runtime(CLASSIFIERS["ArgMax"])[150:]]
    assert np.mean(theirs == answers) >= 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--labels", "a,b"], "3 classes"),
        (["--task", "regress"], "does not suit"),
        (["--ignore", "a"], "takes 4 inputs but the data has 3"),
        (["--bits", "0"], "--bits"),
        (["--stride", "2"], "needs --window"),
    ],
)
def test_command_refuses_and_writes_nothing(options, message, command, saved, write_rows):
    output = saved(CLASSIFIERS["Softmax"]).with_name("m.json")
    write_rows()
    result = command("import", "net.onnx", "--data", "rows.csv", *options, "-o", output, status=2)
    assert message in result.err and not output.exists()


def test_target_fine_tunes(command, saved, write_rows):
    saved(CLASSIFIERS["Softmax"])
    drifted = runtime(CLASSIFIERS["ArgMax"], ROWS + np.float32([1, 0, -1, 0]))
    labels = np.array(["up", "down", "flat"])[drifted]
    write_rows(rows=np.column_stack([labels, ROWS]), header="way,a,b,c,d")
    arguments = ["--data", "rows.csv", "--target", "way", "-o", "m.json", "--json"]
    facts = json.loads(command("import", "net.onnx", *arguments).out)
    assert facts["labels"] == ["up", "down", "flat"] and facts["shape"] == [4, 6, 3]
    assert facts["score"] > np.mean(drifted == runtime(CLASSIFIERS["ArgMax"])) + 0.1


@pytest.mark.parametrize("shape", [("rows", 12), ("rows", 3, 4), ("rows", 4, 3)])
def test_windows_keep_samples_and_channels_apart(shape, command, saved, write_rows):
    weights = {"w": np.random.default_rng(3).normal(size=(12, 1)).astype(np.float32)}
    nodes = node("Flatten", "x", "f"), node("MatMul", "f w", "y")
    model = graph(*nodes, shape=shape, constants=weights)
    saved(model)
    write_rows()
    command("import", "net.onnx", "--data", "rows.csv", "--window", "3", "-o", "m.json")
    ours = np.array(command("predict", "m.json", "rows.csv").out.split()[1:], float)
    windows = ROWS.reshape(-1, 3, 4)
    given = windows.swapaxes(1, 2) if shape[1] == 4 else windows.reshape(-1, *shape[1:])
    theirs = runtime(model, given.copy())[:, 0]
    assert np.mean((ours - theirs) ** 2) < 0.001 * theirs.var()


def test_a_model_that_fits_its_board_is_left_as_it_is(saved):
    path = saved(CLASSIFIERS["Softmax"])
    model = hwnn.convert(path, ROWS, board="uno", max_flash=20_000)
    assert model.fitted_for["board"] == "uno" and "tradeoff" not in model.training
    assert np.mean(model.predict(ROWS) == runtime(CLASSIFIERS["ArgMax"])) >= 0.99


def test_a_budget_needs_a_board_and_other_options_are_refused(saved):
    with pytest.raises(hwnn.InputError, match="needs --board"):
        hwnn.convert(saved(plain()), ROWS, max_cycles=500)
    with pytest.raises(hwnn.InputError, match="'hidden'"):
        hwnn.convert(saved(plain()), ROWS, hidden=8)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hwnn.HwnnWarning")
@pytest.mark.parametrize("labelled", [False, True])
def test_a_model_past_its_budget_is_trained_until_it_fits(labelled, saved):
    path, theirs = saved(around(node("Relu", "h", "g"))), runtime(plain()).argmax(axis=1)
    most = int(hwnn.convert(path, ROWS, board="uno").training["cost"]["cycles"] * 0.7)
    model = hwnn.convert(
        path, ROWS, theirs if labelled else None, board="uno", max_cycles=most, jobs=1
    )
    assert model.training["cost"]["cycles"] <= most
    assert np.mean(model.predict(ROWS) == theirs) > 0.9
