"""Sensor captures: files of samples, cut into windows."""

from pathlib import Path

import numpy as np
import pytest

import hwnn
from hwnn.data import read_test, read_training
from hwnn.training import splits

pytestmark = pytest.mark.filterwarnings("error::hwnn.HwnnWarning")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capture(name, lengths, *, level=0, gap="\n", end="\n"):
    """Save captures of the given lengths, and return their samples."""
    rng = np.random.default_rng([level, *lengths])
    pieces = [rng.integers(level, level + 50, (length, 2)) for length in lengths]
    blocks = ["".join(f"{x},{y}{end}" for x, y in piece) for piece in pieces]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("aX,aY\n" + gap.join(blocks))
    return np.concatenate(pieces)


@pytest.mark.parametrize("form", [{}, {"gap": ",\n"}, {"gap": "aX,aY\n"}, {"end": "\n\n"}])
def test_each_file_is_a_class_and_each_capture_a_row(form):
    samples = capture("punch.csv", [119] * 3, **form), capture("flex.csv", [119] * 2, level=9)
    data = read_training(["punch.csv", "flex.csv"], window=119)
    assert data.y.tolist() == ["punch"] * 3 + ["flex"] * 2 and data.spans is None
    assert data.channels == ("aX", "aY")
    assert (np.concatenate(samples).reshape(5, -1) == data.X).all()


def test_a_short_capture_is_named():
    capture("punch.csv", [119, 118, 119])
    capture("flex.csv", [119])
    with pytest.raises(hwnn.InputError, match=r"punch\.csv, line 122: capture 2 has 118 samples"):
        read_training(["punch.csv", "flex.csv"], window=119)


def test_a_window_longer_than_the_captures_names_their_length():
    capture("a.csv", [119] * 2)
    with pytest.raises(hwnn.InputError, match="--window 119"):
        read_training("a.csv", window=120)


def test_a_folder_is_a_class():
    for name in ("up/1.csv", "up/2.csv", "down/1.csv"):
        capture(name, [4])
    assert read_training(["up", "down"], window=4).y.tolist() == ["up", "up", "down"]


def test_a_log_is_cut_every_stride_and_the_rest_is_named():
    samples = capture("log.csv", [21])
    with pytest.warns(hwnn.HwnnWarning, match="line 22: 1 sample"):
        data = read_training("log.csv", window=8, stride=3)
    assert data.X.tolist() == [samples[n : n + 8].ravel().tolist() for n in (0, 3, 6, 9, 12)]


def test_no_window_runs_from_one_label_into_the_next():
    labels = ["sit"] * 6 + ["run"] * 5 + ["sit"] * 4
    rows = "".join(f"{int(label == 'run')},{label}\n" for label in labels)
    Path("log.csv").write_text("a,doing\n" + rows)
    data = read_training("log.csv", targets="doing", window=4)
    assert data.y.tolist() == ["sit"] * 3 + ["run"] * 2 + ["sit"]
    assert ((data.y == "run")[:, None] == data.X).all()


def test_overlapping_windows_never_fall_on_both_sides_of_a_split():
    for offset, name in enumerate(("a.csv", "b.csv")):
        numbers = np.random.default_rng(0).permutation(400) * 2 + offset
        np.savetxt(name, numbers, "%d", header="reading", comments="")
    data = read_training(["a.csv", "b.csv"], window=8)
    rng = np.random.default_rng(0)
    parts = [
        splits.hold_out(data, 40, rng, by_class=True),
        *splits.folds(data, 5, rng, by_class=True),
    ]
    for kept, held in parts:
        assert len(held) > 30 and not np.intersect1d(data.X[kept], data.X[held]).size


def test_test_captures_are_named_after_their_class():
    for name in ("punch.csv", "flex.csv", "later/Flex.csv", "other.csv"):
        capture(name, [4, 4])
    training = read_training(["punch.csv", "flex.csv"], window=4)
    assert read_test("later/Flex.csv", training).y.tolist() == ["flex", "flex"]
    with pytest.raises(hwnn.InputError, match="named after its class, one of 'flex', 'punch'"):
        read_test("other.csv", training)


def test_from_captures_to_predictions(command):
    capture("punch.csv", [10] * 6)
    capture("flex.csv", [10] * 6, level=100)
    command("train", "punch.csv", "flex.csv", "--window", "10", "-o", "m.json")
    capture("new.csv", [10] * 3, level=101)
    assert command("predict", "m.json", "new.csv").out.split() == ["label"] + ["flex"] * 3
