import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from support import DIGITS

from hwnn import cli, tools

# Examples are whole models drawn from a seed, so shrinking would only rerun slow simulators.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=10,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for name in mark.args:
            if not (tools.find(name) if name in tools.TOOLS else tools.which(name)):
                pytest.skip(f"{name} is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HWNN_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def digits_file(tmp_path_factory):
    """The README's network. Tests only read it."""
    path = tmp_path_factory.mktemp("digits") / "digits.json"
    assert cli.run(["train", str(DIGITS), "--target", "digit", "-o", str(path)]) == 0
    return path


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `hwnn ...` in `tmp_path`, checks its exit status, and gives its `.out` and `.err`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        found = cli.run([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run
