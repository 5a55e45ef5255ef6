import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from hwnn import tools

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
