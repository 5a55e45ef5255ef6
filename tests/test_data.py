"""Tables as people save them: the clean file's result, or a message that places the fault."""

import io
import re
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwnn
from hwnn import limits
from hwnn.data import as_dataset, read_rows, read_test, read_training, sources

pytestmark = pytest.mark.filterwarnings("error::hwnn.HwnnWarning")

CLEAN = """\
heat,air pressure,kind
1.5,101325,007
-2.25,101300,NA
0.125,101375,None
40,101290,café
7.5,101310,007
3.75,101350,NA
"""
X = [[1.5, 101325], [-2.25, 101300], [0.125, 101375], [40, 101290], [7.5, 101310], [3.75, 101350]]
Y = ["007", "NA", "None", "café", "007", "NA"]
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="t.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def read(text, targets="kind", **options):
    return read_training(saved(text), targets=targets, **options)


def model_of(*names, **fields):
    layer = hwnn.Layer(np.ones((4, len(names)), int), np.zeros(4, int))
    inputs = [hwnn.Input(name, 0, 255) for name in names]
    return hwnn.Model(inputs=inputs, layers=[layer], labels=Y[:4], targets=["kind"], **fields)


SAME = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas in quotes": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "aligned with spaces": CLEAN.replace(" ", "_").replace(",", "   "),
    "spaces round cells": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "title": "Kiln log, March 2024\n\n" + CLEAN,
    "export details": "sep=,\nDevice:,Uno\nRate:,100\n" + CLEAN,
    "group names": "Sensors,,Result\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("NA\n", "NA\n\n  \n"),
    "rows of only commas": CLEAN.replace("NA\n", "NA\n,,\n") + ",,\n,,,,\n",
    "a comma after each row": CLEAN.replace("\n", ",\n"),
    "comments": "# by the logger\n" + CLEAN.replace("None\n", "None\n# battery changed\n"),
    "header again": CLEAN.replace("None\n", f"None\n{HEADER}\n"),
    "serial monitor times": re.sub(r"(?m)^(?=.)", "12:00:01.250 -> ", CLEAN),
    "exponents and typography": CLEAN.replace("40,", "4E+01,").replace("-", "\u2212"),
    "accents apart": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("name", SAME)
def test_ordinary_variation_equals_the_clean_file(name):
    for data in (
        read(SAME[name]),
        read_rows("t.csv", model_of("heat", "air pressure"), labelled=True),
    ):
        assert (data.X.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f"{HEADER}\n°C,Pa,\n{BODY}", "line 2 .*units"),
        (CLEAN + "50.625,607950,Total\n", "line 8 holds the totals"),
        (pd.read_csv(io.StringIO(CLEAN), dtype=str, na_filter=False).to_csv(), "index"),
    ],
)
def test_what_is_skipped_is_named(text, warning):
    with pytest.warns(hwnn.HwnnWarning, match=warning):
        data = read(text)
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)


FAULTS = {
    "line 3, column 'heat': '1.5-2.5' is not a number": CLEAN.replace("-2.25", "1.5-2.5"),
    "line 3, column 4: the row has 6 cell": CLEAN.replace("NA\n", "NA,1,2,NA\n", 1),
    "line 4, column 'kind': the row has 2 cell": CLEAN.replace("101375,", ""),
    "line 2, column 'heat': the cell is blank": CLEAN.replace("1.5", ""),
    "line 4, column 'kind': the cell is blank": CLEAN.replace("None", ""),
    "line 5, column 'heat': 'nan' is not a number": CLEAN.replace("40,", "nan,"),
    "line 5, column 'heat': '1e99' is past": CLEAN.replace("40,", "1e99,"),
    "line 5, column 'heat': .*thousands separators": CLEAN.replace("40,", '"1,040.5",'),
    "line 2, column 'a': the comma in '1,250' could": 'a,kind\n"1,250",x\n950,y\n',
    "line 2, column 'a': the point in '1.250' could": "a;kind\n1.250;x\n950;y\n",
    "line 3, column 'a': '2.5' has a point": "a;kind\n1,5;x\n2.5;y\n",
    "line 3, column 3: a quote opens": CLEAN.replace("NA", '"NA', 1),
    "line 2, column 'who': 'me' is text.*--ignore \"who\"": "a,who,kind\n1,me,x\n2,7,y\n3,u,y\n",
    "column 'notes': the cells are blank.*--ignore": "a,notes,kind\n1,,x\n2,,y\n",
    "has no column 'kind'; its columns are 'a', 'b'": "a,b\n1,2\n",
    "has 2 columns named 'a'": "a,a,kind\n1,2,x\n3,4,y\n",
    "has no header.*number, from 1 to 3": BODY,
    "only one class": "a,kind\n1,x\n2,x\n",
    "line 2, column 'a': 'ERR' is not a number": "a,b,kind\nERR,ERR,x\n1,2,x\n3,4,y\n",
    "line 2 holds name:value pairs": "a:1,kind:2\na:3,kind:4\n",
    "is empty": "\n,,\n",
    "no rows": HEADER,
    "line 4, column 'kind': 'oops' is not a number": "a,kind\n1,0.5\n2,1.5\n3,oops\n",
    "line 4, column 'kind': 'NaN' is not a number": "a,kind\n1,10\n2,20\n3,NaN\n",
    "line 2, column 'kind': .*thousands separators": 'a,kind\n1,"1,000.5"\n2,"2,000.5"\n',
    'not UTF-8.*caf.*"CSV UTF-8"': CLEAN.encode("cp1252"),
    "not UTF-8": CLEAN.encode("utf-16"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_fault_is_placed_and_nothing_is_written(message, command, tmp_path):
    result = command("train", saved(FAULTS[message]), "--target", "kind", "-o", "m.json", status=2)
    assert re.fullmatch(rf"Error: t\.csv.*{message}.*\n", result.err)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_class_with_two_rows_trains(command):
    rows = "".join(f"{n % 7},{n % 5},usual\n" for n in range(120)) + "50,50,rare\n51,52,rare\n"
    command("train", saved("a,b,kind\n" + rows), "--target", "kind", "-o", "m.json")
    assert hwnn.load("m.json").predict([[50, 50], [3, 3]]).tolist() == ["rare", "usual"]


@pytest.mark.parametrize("name", ["id", "Time (ms)", "volts"])
def test_a_suspected_id_is_warned_of_and_kept(name):
    rows = "".join(f"{100 + 7 * n},{n % 3},{'xy'[n % 2]}\n" for n in range(20))
    with pytest.warns(hwnn.HwnnWarning, match="id or a timestamp.*--ignore"):
        assert read(f"{name},a,kind\n{rows}").channels == (name, "a")
    assert read(f"{name},a,kind\n{rows}", ignore=[name]).channels == ("a",)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("10 20 30", [10, 20, 30]),
        ("1.0 2.0 -1", [1, 2, -1]),
        ("007 010 1", ["007", "010", "1"]),
        ("True False True", ["True", "False", "True"]),
        ("0.5 1.5 2", [0.5, 1.5, 2.0]),
        ("a A b", ["a", "A", "b"]),
    ],
)
def test_labels_keep_their_spelling(cells, labels):
    y = read("x,kind\n" + "".join(f"1,{cell}\n" for cell in cells.split())).y.tolist()
    assert repr(y) == repr(labels)


def test_labels_that_look_alike_are_warned_of():
    with pytest.warns(hwnn.HwnnWarning, match="line 4.*'Walk' and 'walk'"):
        assert read("a,kind\n1,walk\n2,walk\n1,Walk\n").y.tolist() == ["walk", "walk", "Walk"]


@pytest.mark.parametrize("target", ["3", "last"])
def test_no_header(target):
    data = read(BODY, target)
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)
    assert read_rows("t.csv", model_of(*data.channels)).X.tolist() == X
    assert read_rows(saved("1,2\n"), model_of("heat", "air pressure")).X.tolist() == [[1, 2]]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["BOM and CRLF"].encode())))
    assert read_training("-", targets="kind").y.tolist() == Y


def test_rows_are_matched_by_name():
    path = saved("remark,Air_Pressure,day,HEAT\nfine,1,2024-01-02,2\n,3,,4\n")
    assert read_rows(path, model_of("heat", "air pressure")).X.tolist() == [[2, 1], [4, 3]]
    with pytest.raises(hwnn.InputError, match="no column 'wind'"):
        read_rows(path, model_of("heat", "wind"))


def test_boot_messages_do_not_choose_the_separator():
    text = "ets Jun 8 2016\nrst:0x1,boot:0x13\nSample rate = 119.00 Hz\n\na,b\n1,2\n3,4\n"
    assert read(text, (), task="anomaly").X.tolist() == [[1, 2], [3, 4]]


def test_wavelengths_can_be_names():
    assert read_rows(saved("410,400\n1,2\n"), model_of("400", "410")).X.tolist() == [[2, 1]]


def test_unnamed_inputs_take_the_columns_in_order_or_not_at_all():
    assert read_rows(saved(CLEAN), model_of("x0", "x1")).X.tolist() == X
    with pytest.raises(hwnn.InputError, match="3 columns of numbers but the model takes 2"):
        read_rows(saved("a,b,c\n1,2,3\n"), model_of("x0", "x1"))


def test_test_rows_follow_the_training_rows():
    training = read(CLEAN)
    test = read_test(saved("kind,spare,air pressure,heat\n007,x,5,6\n", "test.csv"), training)
    assert (test.X.tolist(), test.y.tolist()) == ([[6, 5]], ["007"])
    with pytest.raises(hwnn.InputError, match=r"test\.csv has no column 'kind'"):
        read_test(saved("heat,air pressure\n1,2\n", "test.csv"), training)


def test_a_spare_column_of_classes_scores_an_anomaly_detector():
    training = read("a,b\n1,2\n3,1\n", (), task="anomaly")
    with pytest.warns(hwnn.HwnnWarning, match="'beat' is taken for the true classes"):
        test = read_test(saved("a,b,beat\n" + "1,2,ok\n9,9,odd\n" * 2), training, task="anomaly")
    assert test.y.tolist() == ["ok", "odd"] * 2
    assert read_test(saved("a,b,time\n1,2,5\n1,2,6\n"), training, task="anomaly").y is None


@settings(max_examples=60)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(-1e30, 1e30),
            st.integers(-(2**40), 2**40),
            st.text('ab ;,"\té#', max_size=5).map(lambda text: f"x{text}x"),
        ),
        min_size=1,
        max_size=40,
    ),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ".")]),
    quoting=st.sampled_from([0, 1, 2]),
    chunk=st.sampled_from([300, 2**19]),
)
def test_whatever_pandas_writes_comes_back_exactly(rows, dialect, quoting, chunk):
    rows = [(0.5, 1, "first"), *rows]
    frame = pd.DataFrame(rows, columns=["a", "b", "kind"])
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(sources, "_CHUNK_CHARACTERS", chunk)
        data = read(frame.to_csv(index=False, sep=dialect[0], decimal=dialect[1], quoting=quoting))
    assert [(*x, y) for x, y in zip(data.X.tolist(), data.y.tolist(), strict=True)] == rows


def test_a_fault_far_down_has_its_own_line_number():
    text = "a,b,kind\n" + "1000,2000.5,x\n\n3000,4000.5,y\n" * 40_000 + "1,2..5,x\n"
    with pytest.raises(hwnn.InputError, match="line 120002, column 'b'"):
        read(text)


def workbook(rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("log")
    for row in [["Kiln log"], [], *rows]:
        sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def test_workbook():
    rows = [HEADER.split(","), *([*x, y] for x, y in zip(X, Y, strict=True))]
    data = read_training(workbook(rows), targets="kind")
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)
    rows[2][0] = "1.5-2.5"
    with pytest.raises(hwnn.InputError, match="sheet 'log', row 5, column 'heat'"):
        read_training(workbook(rows), targets="kind")


def test_archive():
    np.savez("t.npz", X=X, y=Y, columns=["heat", "air pressure"])
    data = read_training("t.npz")
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)
    assert data.channels == ("heat", "air pressure")
    np.save("t.npy", X)
    assert read_rows("t.npy", model_of("heat", "air pressure")).X.tolist() == X
    np.savez("t.npz", X=X, y=np.array(Y, object))
    with pytest.raises(hwnn.InputError, match="never unpickles"):
        read_training("t.npz")


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.xlsx", "not a readable Excel"), ("t.npz", "no NumPy file"), ("t.xls", "save it as CSV")],
)
def test_file_that_is_not_what_its_name_says(name, message):
    with pytest.raises(hwnn.InputError, match=message):
        read_training(saved(CLEAN, name), targets="kind")


def test_workbook_that_swells_is_refused_unread():
    with zipfile.ZipFile(workbook([]), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle:
        bundle.writestr("xl/worksheets/sheet9.xml", bytes(2**26))
    with pytest.raises(hwnn.InputError, match=r"unpacked bytes in t\.xlsx is past the limit"):
        read_training("t.xlsx", targets="kind")


def test_archive_is_refused_by_the_size_that_it_claims():
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**4)}
    with zipfile.ZipFile("t.npz", "w") as bundle, bundle.open("X.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, header)
    with pytest.raises(hwnn.InputError, match=r"readings in t\.npz is past the limit"):
        read_training("t.npz")


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS", "CLASSES"])
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(hwnn.InputError, match="past the limit of 1;"):
        read(CLEAN)


def test_a_small_file_loads_no_heavy_library():
    code = "import sys, hwnn.data as d; d.read_training('t.csv', targets='kind')"
    code += "; print(*sys.modules)"
    saved(CLEAN)
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded and not {"pandas", "openpyxl", "sklearn", "amaranth"} & {*loaded}


def test_frame_gives_its_names():
    data = as_dataset(pd.DataFrame(X, columns=["a", "b"]).assign(Kind=Y), "kind")
    assert (data.channels, data.targets, data.y.tolist()) == (("a", "b"), ("Kind",), Y)


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        ([[1, 2], [3]], [0, 1], "equally long"),
        ([[1, 2], [3, np.nan]], [0, 1], "row 1, input 'x1' is NaN"),
        ([[1], [2]], [0], "2 rows but y has 1"),
        ([[1], [2]], ["a", np.nan], "row 1 of y"),
        (pd.DataFrame({"a": [1], "who": ["me"]}), [0], "column 'who' holds text"),
        ("rows.csv", None, "not a file name"),
        ([], None, "empty"),
    ],
)
def test_bad_arrays(rows, y, message):
    with pytest.raises(hwnn.InputError, match=message):
        as_dataset(rows, y)
