import pytest
from hypothesis import settings
from support.site import Site

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
