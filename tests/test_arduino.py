"""The Arduino library, and its examples on a simulated board."""

import io
import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from boards_support import needs_avr, simavr_bridge
from support import AWKWARD_NAMES, AWKWARD_TEXT, random_model

from hwnn import Input, Layer, Model, tools
from hwnn.board import load_board
from hwnn.deploy.arduino import library
from hwnn.deploy.firmware import compile_example
from hwnn.deploy.workshop import Workshop
from hwnn.model import TASKS
from hwnn.options import Options

# What the bridge's voltages read as, on A0 and A1.
ANALOG = [102, 204]


def analog_model(window=1):
    """It answers "A1" if that pin reads higher than A0."""
    layer = Layer([[1, 0] * window, [0, 1] * window], [0, 0])
    inputs = [Input(AWKWARD_TEXT[2], 0, 1023, 2), Input(AWKWARD_TEXT[6], 0, 1023, 2)]
    return Model(inputs=inputs, layers=[layer], labels=["A0", "A1"], window=window)


def run_example(folder, files, name, example, typed=b"", milliseconds=400):
    """What the example prints on an Uno. It must compile with no warning of its own."""
    shop = Workshop(folder, name)
    shop.put({f"libraries/{path}": content for path, content in files.items()})
    shop.put({"sketch.hex": compile_example(shop, load_board("uno"), example)})
    assert not re.findall(r".*libraries.*warning.*", shop.log("arduino-builder"))
    command = [simavr_bridge(), "atmega328p", folder / "sketch.hex", *[str(milliseconds)] * 2]
    return tools.run(command, stdin=typed).stdout.decode(errors="replace").splitlines()


def test_the_library_follows_the_specification():
    files = library(analog_model(3), Options(name="2nd try", learn=True))
    name = "net_2nd_try"
    examples = ["SelfTest", "SerialServer", "AnalogPins", "LiveStream", "Learn"]
    assert set(files) == {
        f"{name}.zip",
        *(f"{name}/{path}" for path in ("library.properties", "library.json", f"src/{name}.h")),
        *(f"{name}/examples/{example}/{example}.ino" for example in examples),
    }
    facts = dict(line.split("=", 1) for line in files[f"{name}/library.properties"].splitlines())
    required = ["version", "author", "maintainer", "sentence", "paragraph", "category", "url"]
    assert all(facts[key] for key in required)
    assert (facts["name"], facts["includes"], facts["architectures"]) == (name, f"{name}.h", "*")
    assert json.loads(files[f"{name}/library.json"])["name"] == name


def test_the_zip_holds_the_folder_and_no_date():
    files = dict(library(analog_model(), Options()))
    archive = zipfile.ZipFile(io.BytesIO(files.pop("net.zip")))
    assert {name: archive.read(name).decode() for name in archive.namelist()} == files
    assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


@needs_avr
def test_the_self_test_passes_over_the_serial_port(tmp_path):
    model = replace(random_model(1, task="classify", shape=(9, 6, 4)), labels=AWKWARD_TEXT[:4])
    lines = run_example(tmp_path, library(model, Options(name="PI")), "PI", "SelfTest")
    assert lines[-1] == "PASS"
    assert len(lines) == 9
    assert {line.split(": ")[1] for line in lines[:-1]} <= set(model.labels)


@pytest.mark.slow
@needs_avr
def test_the_self_test_finds_a_wrong_weight(tmp_path):
    model = analog_model()
    wrong = replace(model, layers=[Layer([[1, 1], [0, 1]], [0, 0])])
    files = {
        **library(model, Options()),
        "net/src/net.h": library(wrong, Options())["net/src/net.h"],
    }
    assert run_example(tmp_path, files, "net", "SelfTest")[-1] == "FAIL"


@pytest.mark.slow
@needs_avr
@pytest.mark.parametrize(("task", "name"), list(zip(TASKS, AWKWARD_NAMES, strict=False)))
def test_every_task_has_working_examples(tmp_path, task, name):
    model = random_model(7, task=task, shape=(4, 3, 3))
    if task != "recall":
        model = random_model(7, task=task, shape=(4, 3, 3), bits=6)
        model = replace(model, inputs=[Input("a", 0, 1023, 4), Input("b", 0, 1023, 4)], window=2)
    options = Options(name=name)
    files = library(model, options)
    assert run_example(tmp_path, files, options.name, "SelfTest")[-1] == "PASS"

    row = np.array([ANALOG * 2 if model.window > 1 else [1] * 4])
    example = "LiveStream" if model.window > 1 else "AnalogPins"
    line = run_example(tmp_path, files, options.name, example)[0]
    if task == "anomaly":
        assert line.endswith(f"score {model.anomaly_score(row)[0]}")
    elif task == "recall":
        assert line == "".join(map(str, model.scores(row)[0]))
    elif model.has_classes:
        assert line == str(model.predict(row)[0])
    else:
        assert list(map(float, line.split())) == pytest.approx(model.values(row)[0], abs=1e-3)


@pytest.mark.slow
@needs_avr
def test_analog_pins_and_learning(tmp_path):
    model = analog_model()
    files = library(model, Options(learn=True))
    sure = model.confidence([ANALOG])[0]
    assert run_example(tmp_path, files, "net", "AnalogPins")[0] == f"A1 ({sure}% sure)"
    lines = run_example(tmp_path, files, "net", "Learn", b"0\n" * 20 + b"s\n", 4800)
    assert (lines[0], lines[-1]) == ("A1", "A0")
    assert "saved" in lines
