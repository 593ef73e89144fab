"""Keep the tiers apart. A test is quick unless it is `full`, and a quick test fails if it needs more than Python.

That holds in every run, so a test cannot come to lean on what a fuller run happens to have installed.
"""

import os
import tempfile
from pathlib import Path

import pytest

from support.quick.sitecustomize import LOG

FULL_FIXTURES = {"private_engine", "approval", "story", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if FULL_FIXTURES & set(item.fixturenames) or item.get_closest_marker("benchmark"):
            item.add_marker("full")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if item.get_closest_marker("full"):
        return (yield)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv(LOG, f"{folder}/refused")
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """The guard turns a refusal into a HOLD, which a test may well expect. So the attempt itself fails it."""
    report = yield
    if LOG in os.environ and (log := Path(os.environ[LOG])).exists():
        programs = ", ".join(sorted(set(log.read_text().split())))
        log.unlink()
        report.outcome = "failed"
        report.longrepr = f"This quick test tried to start {programs}. Mark it `@pytest.mark.full`."
    elif report.skipped:
        report.outcome = "failed"
        report.longrepr = "Tests never skip. Put this one in the tier that has what it needs."
    return report
