"""The generated header as a user meets it: exact, easy to compile, and safe with any names."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from support import (
    AWKWARD_NAMES,
    AWKWARD_TEXT,
    ROOT,
    assert_exact,
    corner_models,
    engine_params,
    models,
    probe_job,
    random_model,
)

import hwnn
from hwnn import c, engines, tools
from hwnn.board import load_board
from hwnn.engines.comparison import first_mismatch
from hwnn.engines.host import Host
from hwnn.engines.probes import probe_readings
from hwnn.model import TASKS, Input, Layer, Learner, Model, Output
from hwnn.options import Options

pytestmark = pytest.mark.needs("cc")

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wundef", "-pedantic", "-Werror"]
LANGUAGES = {"c": ["-xc", "-std=c99"], "c++": ["-xc++", "-std=c++11"]}
COMPILERS = {
    "cc": ("cc", []),
    "uno": ("avr-gcc", ["-mmcu=atmega328p"]),
    "cortex-m0": ("arm-none-eabi-gcc", ["-mcpu=cortex-m0plus", "-mthumb"]),
    "cortex-m4": ("arm-none-eabi-gcc", ["-mcpu=cortex-m4", "-mthumb"]),
}
SANITISED = ["-O0", "-fsanitize=undefined", "-fno-sanitize-recover"]


def compilers(*names):
    return [pytest.param(n, marks=pytest.mark.needs(COMPILERS[n][0])) for n in names]


def write(folder, model, name="net", **options):
    hwnn.export(model, folder, to="c", name=name, **options)


def run_c(folder, body, before='#include "net.h"', more=()):
    """What the statements `body` print."""
    source = folder / "main.c"
    source.write_text(f"#include <stdio.h>\n{before}\nint main(void) {{\n{body}\nreturn 0; }}\n")
    tools.run([tools.require("cc"), *STRICT, source, *more, "-o", folder / "main.exe"])
    return tools.run([folder / "main.exe"]).stdout.decode()


def c_array(kind, name, rows):
    lines = ("{" + ", ".join(map(str, row)) + "}" for row in rows.tolist())
    return f"static const {kind} {name}[][{rows.shape[1]}] = {{{', '.join(lines)}}};"


def streaming_learner(seed=3):
    """A model whose header has every function of a classifier."""
    model = random_model(seed, task="classify", shape=(12, 6, 3), bits=8)
    inputs = [Input("a", -500, 500, 2), Input("b", 0, 200, exponent=4), Input("c", 7, 90)]
    return replace(model, inputs=inputs, window=4)


# Exactness


@given(models())
@settings(max_examples=6)
def test_random_models_are_exact(model):
    assert_exact("c", model)


@pytest.mark.parametrize("task", TASKS)
def test_the_plain_kernel_is_exact_and_has_no_undefined_behaviour(task):
    assert_exact(Host([*SANITISED, "-DHWNN_PLAIN"]), random_model(11, task=task))


@pytest.mark.parametrize("name", corner_models())
def test_corner_cases(name):
    assert_exact(Host(["-O0"]), corner_models()[name])


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("flags", ["-O0", "-Os", "-O2 -ffast-math", "-O2 -flto -funsigned-char"])
@pytest.mark.parametrize("kernel", [[], ["-DHWNN_PLAIN"]])
@pytest.mark.needs("c++")
def test_exact_at_every_optimisation(language, flags, kernel):
    engine = Host([*STRICT, *LANGUAGES[language], *flags.split(), *kernel])
    assert_exact(engine, streaming_learner(), learn=True)
    assert_exact(engine, random_model(len(flags)))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("3276800 +", "3000000 +", "confidence"),
        ("return net_predict_codes(codes);", "return !net_predict_codes(codes);", "net_predict"),
    ],
)
def test_a_fault_in_any_entry_point_is_caught(monkeypatch, old, new, complaint):
    header = c.header
    monkeypatch.setattr(c, "header", lambda *args: header(*args).replace(old, new))
    with pytest.raises(hwnn.VerificationError, match=complaint):
        assert_exact(Host(["-O0"]), corner_models()["tied"])


@pytest.mark.parametrize("engine", engine_params("c", "uno"))
def test_a_wrong_weight_is_caught(monkeypatch, engine):
    model = corner_models()["all negative"]
    wrong = Layer(model.layers[0].weights + np.eye(3, dtype=int), model.layers[0].bias)
    header = c.header(replace(model, layers=[wrong]), Options())
    monkeypatch.setattr(c, "header", lambda *_: header)
    engine, job = engines.get(engine), probe_job(model)
    assert "score 0" in str(first_mismatch(engine, job, engine.run(job)))


# What the functions give


def test_regression_gives_the_targets_own_units(tmp_path):
    inputs = [Input("pressure", 101_275, 101_375), Input("constant", 5, 5)]
    layer = Layer([[40, 0]], [0])
    model = Model(task="regress", inputs=inputs, layers=[layer], outputs=[Output("m", -0.25, 300)])
    write(tmp_path, model)
    printed = run_c(
        tmp_path,
        """const net_input_t readings[] = {101325, 0}; const float far[] = {1e30f, 5};
        printf("%g %g", net_predict(readings), net_predict_float(far));""",
    )
    assert [*map(float, printed.split())] == model.predict([[101325, 0], [1e30, 5]]).tolist()


def test_each_output_has_its_own_scale(tmp_path):
    outputs = [Output("a", 0.5, -3), Output("b", 2, 100)]
    layer = Layer([[3], [-2]], [1, 7])
    model = Model(task="associate", inputs=[Input("x", 0, 99)], layers=[layer], outputs=outputs)
    write(tmp_path, model)
    printed = run_c(
        tmp_path,
        """const net_input_t reading = 20; float values[NET_OUTPUTS];
        net_values(&reading, values); printf("%g %g", values[0], values[1]);""",
    )
    assert [*map(float, printed.split())] == model.values([[20]])[0].tolist()


def test_push_answers_for_every_window_of_a_stream(tmp_path):
    model = streaming_learner()
    samples = probe_readings(model, 12).reshape(-1, 3)
    write(tmp_path, model)
    printed = run_c(
        tmp_path,
        f"""{c_array("net_input_t", "samples", samples)}
        net_state_t state; net_init(&state);
        for (int n = 0; n < {len(samples)}; n++) printf("%d ", net_push(&state, samples[n]));""",
    )
    windows = np.lib.stride_tricks.sliding_window_view(samples.ravel(), 12)[::3]
    answers = model.run(model.encoder.codes_of_readings(windows)).answers.tolist()
    assert len(set(answers)) > 1
    assert [*map(int, printed.split())] == [-1, -1, -1, *answers]


@pytest.mark.parametrize(("channels", "window"), [(7, 2340), (4, 3), (1, 5)])
def test_each_place_in_a_window_is_encoded_as_its_channel(channels, window):
    inputs = [Input(f"x{n}", 3 * n, 40 + n) for n in range(channels)]
    layer = Layer(np.ones((1, channels * window), int), [0])
    model = Model(task="regress", inputs=inputs, window=window, layers=[layer])
    assert_exact(Host(["-O0"]), model, rows=3)


# Learning


@pytest.mark.parametrize("engine", engine_params("c", "uno"))
@pytest.mark.parametrize("shape", [(8, 12, 4), (8, 1)])
def test_a_thousand_learning_steps_equal_numpys(engine, shape):
    model = random_model(5, task="classify", shape=shape, bits=6, activation="relu", density=1)
    rng, lo = np.random.default_rng(0), np.array([i.lo for i in model.inputs])
    span = np.array([i.hi - i.lo for i in model.inputs])
    classes = rng.integers(len(model.labels), size=1000)
    shares = rng.random((len(model.labels), 8))[classes] + rng.normal(0, 0.03, (1000, 8))
    readings = lo + (shares.clip(0, 1) * span).astype(int)
    job = engines.Job(model=model, options=Options(learn=True), readings=readings, classes=classes)
    result, learner = engines.get(engine).run(job), Learner(model)

    assert (result.outcome.scores == learner.run(job.codes, classes).scores).all()
    assert (result.learnt == np.column_stack([learner.weights, learner.bias])).all()
    wrong = result.outcome.answers != classes
    assert wrong[-100:].sum() < wrong[:100].sum() / 2


def test_weights_saturate_and_are_restored_within_their_limits(tmp_path):
    model = Model(inputs=[Input("x", 0, 255)], layers=[Layer([[0], [0]], [0, 0])])
    write(tmp_path, model, learn=True)
    printed = run_c(
        tmp_path,
        """const net_input_t reading = 255;
        const net_learnt_t damaged = {{2147483647, -2147483647}, {{-32768}, {-32700}}};
        net_state_t state, other; net_init(&state); net_init(&other);
        net_learn(&state, &reading, 1);
        printf("%d ", net_predict_learned(&other, &reading));
        net_restore(&other, &state.learnt);
        printf("%d ", net_predict_learned(&other, &reading));
        net_restore(&other, &damaged);
        printf("%d %ld ", other.learnt.weights[0][0], (long)other.learnt.bias[0]);
        net_learn(&other, &reading, 1);
        printf("%d %d", other.learnt.weights[0][0], other.learnt.weights[1][0]);""",
    )
    learner = Learner(model)
    limit = learner.weight_limit
    assert [*map(int, printed.split())] == [0, 1, -limit, learner.bias_limit, -limit, -32700 + 255]


# Compiling


def check_compiles(folder, compiler, *flags):
    tool, machine = COMPILERS[compiler]
    source = folder / "use.c"
    source.write_text(
        '#include "net.h"\n#include "net.h"\n'
        "void use(const float *readings, float *values) { net_values_float(readings, values); }\n"
    )
    tools.run([tools.require(tool), *machine, *STRICT, *flags, "-c", source], cwd=folder)


@pytest.mark.parametrize("compiler", compilers(*COMPILERS))
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.needs("c++")
def test_it_compiles_without_a_warning_when_included_twice(tmp_path, compiler, language):
    write(tmp_path, streaming_learner(), learn=True)
    check_compiles(tmp_path, compiler, *LANGUAGES[language], "-O0", "-funsigned-char")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", compilers(*COMPILERS))
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.needs("c++")
def test_every_task_compiles_without_a_warning(tmp_path, compiler, task):
    for seed, flags in enumerate(["-Os -flto", "-O2"]):
        write(tmp_path, random_model(seed, task=task), optimize=["size", "speed"][seed])
        for language in LANGUAGES.values():
            check_compiles(tmp_path, compiler, *language, *flags.split())


@pytest.mark.needs("avr-gcc", "arduino-builder")
def test_it_compiles_after_arduino_h_whatever_the_names(tmp_path):
    share = Path(tools.require("arduino-builder")).resolve().parents[1] / "share"
    core = share / "arduino/hardware/arduino/avr"
    inputs = [Input(name, 0, 9) for name in AWKWARD_NAMES]
    layer = Layer(np.eye(len(inputs), dtype=int), [0] * len(inputs))
    model, lines = Model(inputs=inputs, layers=[layer], labels=AWKWARD_NAMES), []
    for name in AWKWARD_NAMES:
        (path,) = hwnn.export(model, tmp_path, to="c", name=name, learn=True)
        net = path.stem
        lines += [
            f'#include "{path.name}"',
            f"int {net}_a(float *x) {{ return {net}_predict_float(x); }}",
        ]
    (tmp_path / "sketch.cpp").write_text("\n".join(["#include <Arduino.h>", *lines, ""]))
    includes = ["-I", core / "cores/arduino", "-I", core / "variants/standard"]
    flags = [
        "-mmcu=atmega328p",
        "-DF_CPU=16000000L",
        "-std=gnu++11",
        "-Os",
        "-DDECIMAL_DIG=9",
        "-Werror",
    ]
    tools.run([tools.require("avr-gcc"), *flags, *includes, "-c", "sketch.cpp"], cwd=tmp_path)


def test_two_models_live_in_two_source_files(tmp_path):
    write(tmp_path, corner_models()["bias alone"], "left")
    write(tmp_path, corner_models()["all negative"], "right")
    includes = '#include "left.h"\n#include "right.h"\nstatic const int16_t row[3] = {0};\n'
    call = "10 * left_predict(row) + right_predict(row)"
    (tmp_path / "other.c").write_text(f"{includes}int other(void) {{ return {call}; }}\n")
    body = f'printf("%d %d", other(), {call});'
    assert run_c(tmp_path, body, includes + "int other(void);", [tmp_path / "other.c"]) == "12 12"


def test_names_stay_text(tmp_path):
    count = len(AWKWARD_TEXT)
    inputs = [Input(name, 0, 9) for name in AWKWARD_TEXT]
    layer = Layer(np.eye(count, dtype=int), [0] * count)
    write(tmp_path, Model(inputs=inputs, layers=[layer], labels=AWKWARD_TEXT))
    body = f'for (int n = -1; n <= {count}; n++) printf("%s|", net_label(n));'
    printed = run_c(tmp_path, body, more=["-std=c99", "-trigraphs"])
    assert printed.replace("\r", "").split("|") == ["", *AWKWARD_TEXT, "", ""]


@pytest.mark.needs("avr-gcc", "avr-nm")
def test_the_integer_path_needs_no_variables_library_or_floats(tmp_path):
    write(tmp_path, random_model(2, task="classify", shape=(20, 6, 3), bits=8))
    (tmp_path / "use.c").write_text(
        '#include "net.h"\nint use(net_input_t *row) { return net_predict(row); }\n'
    )
    tools.run([tools.require("avr-gcc"), "-mmcu=atmega328p", "-Os", "-c", "use.c"], cwd=tmp_path)
    symbols = tools.run([tools.which("avr-nm"), tmp_path / "use.o"]).stdout.decode().splitlines()
    assert {line.split()[-2].lower() for line in symbols} <= {"a", "t", "w", "n", "r"}


# Reading it


def test_the_opening_comment_states_inputs_outputs_and_costs():
    inputs = [Input("light", 0, 1023, 2), Input("volts", -32, 160, exponent=5)]
    model = Model(inputs=inputs, layers=[Layer([[1, 2], [3, -4]], [0, 0])], labels=["day", "night"])
    opening = " ".join(c.header(model, Options()).split("*/")[0].split())
    assert "0 light 0 to 1023" in opening
    assert "1 volts -1 to 5 (integer: value * 32)" in opening
    assert "1 night" in opening
    assert f"{c.cost(model, Options()).cycles} cycles" in opening


def test_the_manuals_examples_compile(tmp_path):
    write(tmp_path, streaming_learner(), learn=True)
    examples = re.findall(r"(?ms)^```c\n(.*?)^```$", (ROOT / "docs/c.md").read_text("utf-8"))
    assert examples
    (tmp_path / "manual.c").write_text("\n".join(examples))
    tools.run([tools.require("cc"), *STRICT, "-c", "manual.c"], cwd=tmp_path)


def test_a_chip_without_costs_still_gets_a_header():
    model, options = random_model(0), Options(board=replace(load_board("uno"), chip="msp430"))
    assert "Estimated" not in c.header(model, options)
    with pytest.raises(hwnn.InputError, match=r"'msp430'.*atmega328p"):
        c.cost(model, options)
