"""Ctrl-C, a full disk, a closed pipe and a hung tool: earlier files survive and nothing strays."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import DIGITS, random_model

import hwnn
from hwnn import InputError, tools
from hwnn.errors import ToolError
from hwnn.files import MANIFEST, write_folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource limits")


def start(*arguments, cwd, limits=None, **options):
    def prepare():
        import resource

        signal.signal(signal.SIGINT, signal.SIG_DFL)
        for name, most in (limits or {}).items():
            resource.setrlimit(getattr(resource, name), (most, most))

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    line = [sys.executable, "-m", "hwnn", *map(str, arguments)]
    return subprocess.Popen(line, cwd=cwd, text=True, preexec_fn=prepare, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


@pytest.fixture
def hung_tool(tmp_path):
    """An `iverilog` that starts a child, leaves the child's id in `pid`, and never ends."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("iverilog", "vvp"):
        (folder / name).write_text(
            f"#!/bin/sh\nsleep 600 &\necho $! > '{folder}/new'\n"
            f"mv '{folder}/new' '{folder}/pid'\nwait\n"
        )
        (folder / name).chmod(0o755)
    return folder


@posix
@pytest.mark.needs("ps")
def test_a_hung_tool_is_stopped_with_its_children(hung_tool):
    with pytest.raises(ToolError, match="iverilog was stopped after"):
        tools.run([hung_tool / "iverilog"], timeout=2)
    wait_until(lambda: has_ended(int((hung_tool / "pid").read_text())))


@posix
@pytest.mark.needs("ps")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_ctrl_c_leaves_no_process_or_scratch_file(tmp_path, hung_tool, name):
    random_model(1).save(tmp_path / "m.json")
    (tmp_path / "scratch").mkdir()
    path = f"{hung_tool}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "TMPDIR": str(tmp_path / "scratch")}
    process = start("verify", "m.json", "--on", "icarus", cwd=tmp_path, env=env)
    wait_until((hung_tool / "pid").exists)
    process.send_signal(getattr(signal, name))
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and said.strip().startswith("Stopped")
    assert not list((tmp_path / "scratch").iterdir())
    wait_until(lambda: has_ended(int((hung_tool / "pid").read_text())))


@posix
def test_a_full_disk_leaves_the_earlier_files(tmp_path, digits_file):
    hwnn.export(random_model(1), tmp_path / "out", to="arduino", name="digits")
    before = contents(tmp_path)
    arguments = ["export", digits_file, "--to", "arduino", "-o", "out"]
    process = start(*arguments, cwd=tmp_path, limits={"RLIMIT_FSIZE": 9_000})
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and "cannot write" in said and "Traceback" not in said
    assert contents(tmp_path) == before


@posix
def test_a_closed_pipe_ends_quietly(tmp_path, digits_file):
    process = start("predict", digits_file, DIGITS, "--scores", cwd=tmp_path)
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60)) == ("", 1)


@posix
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("info huge.json", "64 MB"),
        ("train wide.csv --target c0 -o out", "limit"),
        ("train classes.csv --target name -o out", "limit"),
        ("train two.csv --target name --hidden 9000,9000 -o out", "limit"),
    ],
)
def test_past_a_limit_is_refused_within_little_memory_and_time(tmp_path, line, cause):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(2**33)
    names = [f"c{n}" for n in range(20_000)]
    np.savetxt(
        tmp_path / "wide.csv", np.eye(3, 20_000), "%d", ",", header=",".join(names), comments=""
    )
    for name, classes in (("classes", 5_000), ("two", 2)):
        rows = (f"{n * 7 % 11},class {n % classes}" for n in range(10_000))
        (tmp_path / f"{name}.csv").write_text("\n".join(["x,name", *rows]))
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    limits = {"RLIMIT_AS": 2**30, "RLIMIT_CPU": 20}
    process = start(*line.split(), cwd=tmp_path, env=env, limits=limits)
    said = process.communicate(timeout=300)[1]
    assert process.returncode == 2 and cause in said, said


def test_a_folder_takes_new_versions_but_keeps_the_users_files(tmp_path):
    write_folder(tmp_path, {"a.h": "one\n", "sub/b.h": "one\n"})
    (tmp_path / "a.h").write_bytes(b"one\r\n")
    write_folder(tmp_path, {"a.h": "two\n", "sub/b.h": "two\n"})
    (tmp_path / "sub/b.h").write_text("edited")
    (tmp_path / "c.h").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"b\.h was edited"):
        write_folder(tmp_path, {"a.h": "three\n", "sub/b.h": "three\n"})
    with pytest.raises(InputError, match=r"c\.h is not hwnn's own"):
        write_folder(tmp_path, {"c.h": "three\n"})
    assert contents(tmp_path) == before
    assert before[tmp_path / "a.h"] == b"two\n" and tmp_path / MANIFEST in before
