"""The Arduino library, and its examples on a simulated board."""

import io
import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from boards_support import HERE, documented_exchange, lively_classifier, needs_avr, simavr_bridge
from support import AWKWARD_NAMES, AWKWARD_TEXT, random_model

from hwnn import Input, Layer, Model, deploy, tools
from hwnn.board import load_board
from hwnn.deploy.arduino import library
from hwnn.deploy.firmware import compile_example
from hwnn.deploy.vectors import sample_readings
from hwnn.deploy.workshop import Workshop
from hwnn.files import write_folder
from hwnn.model import TASKS
from hwnn.options import Options

EXAMPLES = ["SelfTest", "SerialServer", "AnalogPins", "LiveStream", "Learn"]
# What the bridge's voltages read as, on A0 and A1.
ANALOG = [102, 204]
# What the stand-in core's analogRead gives, call after call.
STAND_IN_READS = np.arange(48) * 389 % 1024


def analog_model(window=1):
    """It answers "A1" if that pin reads higher than A0."""
    layer = Layer([[1, 0] * window, [0, 1] * window], [0, 0])
    inputs = [Input(AWKWARD_TEXT[2], 0, 1023, 2), Input(AWKWARD_TEXT[6], 0, 1023, 2)]
    return Model(inputs=inputs, layers=[layer], labels=["A0", "A1"], window=window)


def sensor_model(task):
    """A random model of two 10-bit sensors, or for recall of four bits."""
    model = random_model(7, task=task, shape=(4, 3, 3), bits=6)
    if task == "recall":
        return model
    inputs = [Input(name, 0, 1023, 4) for name in "ab"]
    return replace(model, inputs=inputs, window=2)


def run_on_uno(folder, files, name, example, typed=b"", milliseconds=400):
    """The lines that it prints, and the RAM that it took. It must cause no warning."""
    shop = Workshop(folder, name)
    shop.put({f"libraries/{path}": content for path, content in files.items()})
    shop.put({"sketch.hex": compile_example(shop, load_board("uno"), example)})
    assert not re.findall(r".*libraries.*warning.*", shop.log("arduino-builder"))
    command = [simavr_bridge(), "atmega328p", folder / "sketch.hex", *[str(milliseconds)] * 2]
    done = tools.run(command, stdin=typed)
    return done.stdout.decode(errors="replace").splitlines(), int(done.stderr.split()[-1])


def compile_on_stand_in(folder, files, name, example, compiler, *flags):
    write_folder(folder, files)
    sketch = folder / name / "examples" / example / f"{example}.ino"
    strict = ["-std=gnu++11", "-Wall", "-Wextra", "-Werror", "-DLOOPS=12", "-xc++"]
    core = ["-include", HERE / "arduino_stand_in.h", "-I", folder / name / "src"]
    tools.run([tools.require(compiler), *strict, *core, *flags, sketch, "-o", folder / example])


def run_on_host(folder, files, name, example, typed=b""):
    compile_on_stand_in(folder, files, name, example, "c++")
    return tools.run([folder / example], stdin=typed).stdout


def assert_shown(model, rows, lines, *, confidence):
    assert len(lines) == len(rows) > 3
    if model.task == "anomaly":
        words = np.where(model.predict(rows), "anomaly", "normal")
        pairs = zip(words, model.anomaly_score(rows), strict=True)
        assert lines == [f"{word}, score {score}" for word, score in pairs]
    elif model.task == "recall":
        assert lines == ["".join(map(str, pattern)) for pattern in model.scores(rows)]
    elif model.has_classes:
        pairs = zip(model.predict(rows), model.confidence(rows), strict=True)
        assert lines == [str(label) + f" ({sure}% sure)" * confidence for label, sure in pairs]
    else:
        shown = np.array([line.split() for line in lines], float)
        assert shown == pytest.approx(model.values(rows), abs=1e-3)


def test_the_library_follows_the_specification():
    files = library(analog_model(3), Options(name="2nd try", learn=True))
    name = "net_2nd_try"
    assert set(files) == {
        f"{name}.zip",
        *(f"{name}/{path}" for path in ("library.properties", "library.json", f"src/{name}.h")),
        *(f"{name}/examples/{example}/{example}.ino" for example in EXAMPLES),
    }
    facts = dict(line.split("=", 1) for line in files[f"{name}/library.properties"].splitlines())
    required = ["version", "author", "maintainer", "sentence", "paragraph", "category", "url"]
    assert all(facts[key] for key in required)
    assert (facts["name"], facts["includes"], facts["architectures"]) == (name, f"{name}.h", "*")
    assert json.loads(files[f"{name}/library.json"])["name"] == name


def test_the_longest_name_is_within_the_limits_of_the_ide_and_platformio():
    options = Options(name="9" * 100)
    files = library(analog_model(), options)
    assert re.fullmatch(r"[A-Za-z][\w.-]{0,62}", options.name)
    assert len(json.loads(files[f"{options.name}/library.json"])["name"]) <= 50


def test_the_zip_holds_the_folder_and_no_date():
    files = dict(library(analog_model(), Options()))
    archive = zipfile.ZipFile(io.BytesIO(files.pop("net.zip")))
    assert {name: archive.read(name).decode() for name in archive.namelist()} == files
    assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


@needs_avr
def test_the_self_test_passes_over_an_unos_serial_port(tmp_path):
    labels = [text * 20 for text in AWKWARD_TEXT[:4]]
    model = replace(lively_classifier(9, 6, 4), labels=labels)
    options = Options(name="PI", board=load_board("uno"))
    lines, ram = run_on_uno(tmp_path, library(model, options), "PI", "SelfTest")
    assert lines[-1] == "PASS"
    rows = sample_readings(model, 8)
    assert [line.split(": ")[1] for line in lines[:-1]] == model.predict(rows).tolist()
    assert ram <= deploy.fits(model, options).uses[1].needed


@pytest.mark.needs("c++")
def test_the_self_test_finds_a_wrong_weight(tmp_path):
    model = analog_model()
    wrong = replace(model, layers=[Layer([[1, 1], [0, 1]], [0, 0])])
    files = {**library(model, Options())}
    files["net/src/net.h"] = library(wrong, Options())["net/src/net.h"]
    assert run_on_host(tmp_path, files, "net", "SelfTest").split()[-1] == b"FAIL"


@pytest.mark.slow
@pytest.mark.needs("c++")
@pytest.mark.parametrize("task", TASKS)
def test_every_example_answers_as_the_model_does_where_an_int_has_32_bits(tmp_path, task):
    model = sensor_model(task)
    files = library(model, Options())

    def lines(example):
        return run_on_host(tmp_path, files, "net", example).decode().splitlines()

    assert lines("SelfTest")[-1] == "PASS"
    assert_shown(model, STAND_IN_READS.reshape(12, 4), lines("AnalogPins"), confidence=True)
    if model.window > 1:
        windows = np.lib.stride_tricks.sliding_window_view(STAND_IN_READS[:24], 4)[::2]
        assert_shown(model, windows, lines("LiveStream"), confidence=False)
    _, request, reply = documented_exchange(model, [1, -300, 0x7E, 900])
    assert run_on_host(tmp_path, files, "net", "SerialServer", request).endswith(reply)


@pytest.mark.slow
@pytest.mark.needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("board", ["pico", "nano33ble"])
def test_every_example_compiles_for_the_arm_boards(tmp_path, board):
    files = library(analog_model(3), Options(board=load_board(board), learn=True))
    flags = ["-c", "-Os", "-mthumb", "-funsigned-char", f"-mcpu={load_board(board).chip}"]
    flags += ["-DARDUINO_ARCH_RP2040"] * (board == "pico")
    for example in EXAMPLES:
        compile_on_stand_in(tmp_path, files, "net", example, "arm-none-eabi-gcc", *flags)


@pytest.mark.slow
@needs_avr
@pytest.mark.parametrize(("task", "name"), list(zip(TASKS, AWKWARD_NAMES, strict=False)))
def test_every_task_follows_an_unos_pins_within_the_stated_ram(tmp_path, task, name):
    model, options = sensor_model(task), Options(name=name, board=load_board("uno"))
    files = library(model, options)
    assert run_on_uno(tmp_path, files, options.name, "SelfTest")[0][-1] == "PASS"
    example = "LiveStream" if model.window > 1 else "AnalogPins"
    lines, ram = run_on_uno(tmp_path, files, options.name, example, milliseconds=1000)
    assert_shown(model, [ANALOG * 2] * 4, lines[:4], confidence=False)
    assert ram <= deploy.fits(model, options).uses[1].needed


@pytest.mark.slow
@needs_avr
def test_an_uno_reads_its_pins_and_learns(tmp_path):
    model = analog_model()
    files = library(model, Options(learn=True))
    sure = model.confidence([ANALOG])[0]
    assert run_on_uno(tmp_path, files, "net", "AnalogPins")[0][0] == f"A1 ({sure}% sure)"
    lines, _ = run_on_uno(tmp_path, files, "net", "Learn", b"0\n" * 20 + b"s\n", 4800)
    assert (lines[0], lines[-1]) == ("A1", "A0")
    assert "saved" in lines
