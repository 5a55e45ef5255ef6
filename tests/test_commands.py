"""The command line, as a user types it."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import AWKWARD_TEXT, DIGITS, engine_params, random_model

import hwnn
from hwnn import Input, Layer, Model, engines, tools


def table(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def small(tmp_path):
    """`m.json` says which of two inputs is larger, and `rows.csv` has rows for it."""
    inputs = [Input("left", 0, 100), Input("right", 0, 100)]
    layers = [Layer([[3, 0], [0, 3]], [0, 0], 1, 255), Layer([[2, -1], [-1, 2]], [0, 0])]
    model = Model(inputs=inputs, layers=layers, labels=["L", "R"], targets=["side"])
    model.save(tmp_path / "m.json")
    (tmp_path / "rows.csv").write_text("note,RIGHT,left\nx,2,90\ny,80,4\nz,9999,-5\n")
    return model


@pytest.fixture
def no_tools(monkeypatch):
    monkeypatch.setattr(tools, "find", lambda name: None)


def test_the_main_job_needs_no_outside_tool(command, tmp_path, no_tools):
    arguments = ["make", DIGITS, "--target", "digit", "-o", "build/digits"]
    facts = json.loads(command(*arguments, "--json").out)
    assert facts["score"] > 0.96 and "held-out" in facts["scored_on"]
    assert facts["agreed"] == ["python", "amaranth"]
    written = {path.name for path in (tmp_path / "build/digits").rglob("*")}
    assert {"digits.json", "digits.v", "digits.h", "digits.zip", "library.properties"} <= written
    assert any(name.endswith(".ino") for name in written)


def test_make_says_what_it_did_and_keeps_edits(command, tmp_path, no_tools):
    (tmp_path / "xor.csv").write_text("a,b,q\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    arguments = ["make", "xor.csv", "--target", "q", "--hidden", "8", "-o", "out"]
    said = command(*arguments).out
    for words in ("100.00%", "flash", "RAM", "cycles", "Exact in", "Not installed", "Next"):
        assert words in said
    command(*arguments, "--seed", "1")
    model = (tmp_path / "out/xor_net.json").read_bytes()
    (tmp_path / "out/verilog/xor_net.v").write_text("// mine")
    assert "was edited" in command(*arguments, "--seed", "2", status=2).err
    assert (tmp_path / "out/verilog/xor_net.v").read_text() == "// mine"
    assert (tmp_path / "out/xor_net.json").read_bytes() == model


def test_predict_matches_columns_by_name(command, small):
    assert table(command("predict", "m.json", "rows.csv", "--scores").out) == [
        ["side", "score_L", "score_R"],
        ["L", "267", "-129"],
        ["R", "-108", "234"],
        ["R", "-150", "300"],
    ]


@pytest.mark.parametrize("engine", engine_params(*engines.ENGINES))
def test_predict_gives_the_same_table_on_every_engine(command, small, engine):
    arguments = ["predict", "m.json", "rows.csv", "--scores", "--confidence"]
    assert command(*arguments, "--on", engine).out == command(*arguments).out


@pytest.mark.parametrize("task", hwnn.model.TASKS)
def test_every_task_predicts_and_has_info(command, tmp_path, task):
    model = random_model(3, task=task, shape=(4, 5, 3), bits=6)
    model.save(tmp_path / "m.json")
    np.savetxt(tmp_path / "rows.csv", np.eye(4), "%d", ",", header="x0,x1,x2,x3", comments="")
    header, *rows = table(command("predict", "m.json", "rows.csv", "--scores").out)
    scores = [[int(cell) for cell in row[-model.n_outputs :]] for row in rows]
    assert scores == model.scores(np.eye(4)).tolist()
    assert float(rows[0][0]) == pytest.approx(np.ravel(model.predict(np.eye(4)))[0])
    assert len(header) == len(rows[0])
    assert "Cycles per result" in command("info", "m.json").out


def test_labels_stay_text_in_csv(command, tmp_path):
    count = len(AWKWARD_TEXT)
    layer = Layer([[2 * n] for n in range(count)], [-n * n for n in range(count)])
    Model(inputs=[Input("x", 0, 15)], layers=[layer], labels=AWKWARD_TEXT).save(tmp_path / "m.json")
    (tmp_path / "rows.csv").write_text("\n".join(["x", *map(str, range(count))]))
    assert [
        row[0] for row in table(command("predict", "m.json", "rows.csv").out)[1:]
    ] == AWKWARD_TEXT


@pytest.mark.parametrize("engine", engine_params(*list(engines.ENGINES)[1:]))
def test_a_planted_wrong_weight_fails_verify(command, small, monkeypatch, engine):
    wrong = replace(small, layers=[small.layers[0], Layer([[2, -1], [-1, 3]], [0, 0])])
    kind = type(engines.get(engine))
    run = kind.run
    monkeypatch.setattr(kind, "run", lambda self, job: run(self, replace(job, model=wrong)))
    said = command("verify", "m.json", "rows.csv", "--on", engine, status=1).err
    assert (
        f"{engine} disagrees on row 1, score 1: the model gives -129 and {engine} gives -126"
        in said
    )


def test_verify_skips_a_missing_engine_unless_it_is_named(command, small, no_tools):
    assert "not installed" in command("verify", "m.json").out
    assert "apt install iverilog" in command("verify", "m.json", "--on", "icarus", status=1).err


def test_verify_leaves_out_a_hopelessly_slow_engine(no_tools):
    model = random_model(0, task="classify", shape=(1000, 1000, 2), bits=4, density=1)
    checks = {check.engine: check for check in hwnn.verify(model).checks}
    assert checks["amaranth"].status == "too slow" and "--on amaranth" in checks["amaranth"].detail


def test_verify_writes_a_waveform(command, small, tmp_path):
    command("verify", "m.json", "rows.csv", "--on", "amaranth", "--vcd", "w.vcd")
    assert "accumulator" in (tmp_path / "w.vcd").read_text()


def test_info_states_costs_with_no_tool(command, digits_file, no_tools):
    facts = json.loads(command("info", digits_file, "--json").out)
    assert {cost["unit"] for cost in facts["c"]} == {"cycles", "instructions"}
    assert {cost["arch"] for cost in facts["verilog"]} == {"serial", "parallel"}
    assert "fits" in command("info", digits_file, "--board", "uno").out
    too_big = command("info", digits_file, "--board", "icestick", "--arch", "parallel").out
    assert "does not fit icestick" in too_big


def test_doctor_names_the_cure(command, no_tools):
    said = command("doctor").out
    assert "apt install gcc-avr" in said and "[fpga]" in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train none.csv --target q -o out", "none.csv"),
        ("train rows.csv --target q -o out", "no column 'q'"),
        ("train rows.csv --target left -o out", "--ignore"),
        ("train rows.csv --target note -o rows.csv", "is an input"),
        ("train rows.csv --target note --bits 0 -o out", "--bits"),
        ("train rows.csv --target note --hidden a -o out", "--hidden"),
        ("train rows.csv --target note --hidden 9999999 -o out", "--hidden"),
        ("train rows.csv --target note --max-cycles 9 -o out", "--board"),
        ("make rows.csv --target note --board nope -o out", "nope"),
        ("predict none.json rows.csv", "none.json"),
        ("predict rows.csv m.json", "no model file"),
        ("predict m.json rows.csv --on abacus", "--on"),
        ("export m.json --to c --lanes 4 -o out", "--lanes"),
        ("export m.json --to verilog --optimize speed -o out", "--optimize"),
        ("export m.json --to verilog --stages 2 -o out", "--stages"),
        ("export m.json --to verilog --arch parallel --learn -o out", "--learn"),
        ("export m.json --to verilog --board uno -o out", "uno"),
        ("export m.json --to c --board ulx3s -o out", "ulx3s"),
        ("export m.json --to c -o rows.csv", "rows.csv"),
        ("verify m.json --on python --vcd out", "--vcd"),
        ("build m.json -o out", "--board"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(command, small, tmp_path, line, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    said = command(*line.split(), status=2)
    assert cause in said.err and not said.out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_no_heavy_library():
    code = "import sys, hwnn.cli; hwnn.cli.run(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "make" in loaded and not {"numpy", "amaranth", "pandas", "rich"} & set(loaded)


def test_make_and_export_know_each_others_files(command, tmp_path, no_tools):
    (tmp_path / "gate.csv").write_text("a,b,q\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n")
    make = ["make", "gate.csv", "--target", "q", "--hidden", "0", "-o", "out"]
    command(*make)
    command("export", "out/gate.json", "--to", "verilog", "--bus", "axis", "-o", "out/verilog")
    command("export", "out/gate.json", "--to", "arduino", "--learn", "-o", "out/arduino")
    (tmp_path / "out/board").mkdir()
    (tmp_path / "out/board/gate.hex").write_text("firmware")
    assert "earlier model" not in command(*make).err
    assert "axis" not in (tmp_path / "out/verilog/gate.v").read_text()
    assert not (tmp_path / "out/arduino/gate/examples/Learn").exists()
    assert "earlier model" in command(*make, "--bits", "3").err
    (tmp_path / "out/verilog/gate.v").write_text("// mine")
    said = command("export", "out/gate.json", "--to", "verilog", "-o", "out/verilog", status=2)
    assert "was edited" in said.err


@pytest.mark.parametrize("edited", [False, True])
def test_a_library_loses_only_unedited_old_examples(command, small, tmp_path, edited):
    export = ["export", "m.json", "--to", "arduino", "-o", "out"]
    command(*export, "--learn")
    sketch, notes = tmp_path / "out/m/examples/Learn/Learn.ino", tmp_path / "out/m/notes.txt"
    notes.write_text("mine")
    if edited:
        sketch.write_text("// mine")
    command(*export)
    assert sketch.exists() == edited and notes.exists()


def test_a_files_name_is_not_made_into_a_folder(command, small, tmp_path):
    assert "give a folder" in command("export", "m.json", "--to", "c", "-o", "m.h", status=2).err
    assert not (tmp_path / "m.h").exists()


def test_python_refuses_arguments_of_the_wrong_kind(small, tmp_path):
    for function in (hwnn.export, hwnn.report, hwnn.verify):
        with pytest.raises(hwnn.InputError, match=r"hwnn\.load"):
            function("m.json", tmp_path / "out")
    for options in ({"name": 3}, {"bare": "no"}, {"learn": "no"}):
        with pytest.raises(hwnn.InputError, match=f"--{next(iter(options))} must be"):
            hwnn.export(small, tmp_path / "out", to="verilog", **options)


def test_documented_modules_need_no_import_of_their_own():
    subprocess.run([sys.executable, "-c", "import hwnn; hwnn.data.read_rows"], check=True)


def test_a_table_is_never_replaced_by_an_output(command, small, tmp_path):
    before = (tmp_path / "rows.csv").read_text()
    said = command("train", DIGITS, "--target", "digit", "-o", "rows.csv", status=2)
    assert "holds data" in said.err and (tmp_path / "rows.csv").read_text() == before
