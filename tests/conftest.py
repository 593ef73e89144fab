import os
import tempfile

import pytest
from hypothesis import settings
from support.engine import Engine
from support.harnesses import CACHE
from support.site import Site

pytest_plugins = ["support.approval", "support.story", "support.tiers"]

# Codex lets a job write anywhere under /tmp, so a home there would prove nothing.
os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")
os.environ["KF_RULE_CACHE_DIR"] = str(CACHE / "scanner-rules")

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def open_site():
    """One that an ordinary user can get to. Pytest keeps its own folders private."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="guard-site-") as folder:
        yield Site(folder)


@pytest.fixture(scope="session")
def private_engine():
    engine = Engine(tempfile.mkdtemp(prefix="guard-engine-", dir="/var/tmp")).start()
    yield engine
    engine.remove()


@pytest.fixture
def engine(private_engine):
    """Every test that uses it also shows that the guard left nothing there."""
    yield private_engine
    assert private_engine.held() == []
