"""The main job from a wheel, an sdist and a git URL, with no extras and no outside tool."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import DIGITS, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.needs("git")]


def run(*line, status=0, **options):
    done = subprocess.run(line, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A copy of the project as a git repository, its distributions, and a bare environment."""
    home = tmp_path_factory.mktemp("install") / "mes données à moi"
    source = home / "source"
    for name in run("git", "ls-files", "-z", cwd=ROOT).stdout.split("\0")[:-1]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy", cwd=source)
    run(sys.executable, "-m", "build", "--outdir", home / "dist", source)
    venv.create(home / "env", with_pip=True)
    shutil.copy(DIGITS, home / "mes chiffres.csv")
    return home


@pytest.mark.parametrize("kind", ["whl", "tar.gz", "git"])
def test_the_main_job_runs_from_an_installed_copy(home, kind):
    scripts = home / "env" / ("Scripts" if os.name == "nt" else "bin")
    url = f"git+{(home / 'source').as_uri()}"
    package = url if kind == "git" else next((home / "dist").glob(f"*.{kind}"))
    run(scripts / "python", "-m", "pip", "uninstall", "--yes", "hwnn")
    run(scripts / "python", "-m", "pip", "install", package)

    def hwnn(*arguments, status=0):
        env = os.environ | {"PATH": str(scripts), "XDG_CACHE_HOME": str(home / "cache")}
        return run(scripts / "hwnn", *arguments, status=status, cwd=home, env=env)

    made = hwnn("make", "mes chiffres.csv", "--target", "digit", "-o", f"été {kind}", "--json")
    facts = json.loads(made.stdout)
    assert facts["agreed"] == ["python", "amaranth"] and facts["score"] > 0.96
    model = facts["files"]["model"]
    for path in (home / f"été {kind}").rglob("*.[hv]"):
        assert home.name not in path.read_text("utf-8")
    assert "[report]" in hwnn("report", model, "-o", "r.html", status=1).stderr
    assert "[fpga]" in hwnn("build", model, "--board", "icebreaker", "-o", "b", status=1).stderr
    assert "apt install" in hwnn("build", model, "--board", "uno", "-o", "b", status=1).stderr
