import os

import pytest
from hypothesis import settings
from support.site import Site

# Codex lets a job write anywhere under /tmp, so a home there would prove nothing.
os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
