import runpy

import pytest
from support import ROOT

import hwnn

EXAMPLES = ROOT / "examples"
SCRIPTS = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem != "glyphs")
SLOWEST = ("classify", "learning")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Each example asserts its own result. This gives the model that it saved."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def saved_by(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
        return hwnn.load(f"build/{name}.json")

    return saved_by


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOWEST)) for x in SCRIPTS]
)
def test_an_example_runs(run, name):
    assert run(name).layers[0].weights.any()


def test_every_example_is_listed():
    listed = (EXAMPLES / "README.md").read_text("utf-8")
    assert [name for name in SCRIPTS if f"({name}.py)" not in listed] == []


@pytest.mark.slow
@pytest.mark.needs("cc", "avr-gcc", "simavr", "iverilog", "vvp")
@pytest.mark.parametrize("name", SCRIPTS)
def test_an_example_is_exact_in_c_on_an_uno_and_in_verilog(run, name):
    engines = ["c", "uno", "icarus"]
    assert hwnn.verify(run(name), on=engines, seconds=0.5).agreed == engines
