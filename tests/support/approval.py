"""An inbox for alerts, and a gated Hermes job that several packages' tests share."""

import shutil

import pytest

from support import harnesses
from support.gateway import MODEL_URL, sealed
from support.inbox import Inbox
from support.site import SECRET, Site
from support.watching import configure


@pytest.fixture
def inbox():
    server = Inbox()
    yield server
    server.close()


@pytest.fixture(scope="session")
def approval(tmp_path_factory):
    """A Hermes job with the gate before its own script, approved by a watcher. It costs two checks."""
    site = Site(tmp_path_factory.mktemp("approved") / "site")
    model = {"provider": "custom", "default": "wiki-model", "base_url": MODEL_URL, "api_key": f"{SECRET}-a"}
    site.hermes(config={"model": model | {"context_length": 256000}}, entry={"script": "collect.sh"})
    configure(site, poll="1s", schedule="0 0 29 2 *")
    site.write(".hermes/scripts/collect.sh", "echo ran >> ~/collected\necho seven-new-pages\n")
    printed = site.run("gate", "job", "--hermes-script")
    assert printed.code == 0, printed.err
    site.write(".hermes/scripts/guard-gate-job.py", printed.out)
    sealed(site, harnesses.hermes(), "cron", "edit", "a1b2c3", "--script", "guard-gate-job.py")
    assert site.run("check", "job").code == 1
    site.accept()
    renewed = site.run("watch", "--once")
    assert "An acceptance was recorded" in renewed.err
    assert renewed.code == 0, renewed.err
    shutil.copytree(site.top, site.top.with_name("saved"), symlinks=True)
    return site.top, site.settings


@pytest.fixture
def approved(approval):
    """That job as it was approved. A lock holds paths, so each test gets it back in the same place."""
    top, settings = approval
    shutil.rmtree(top)
    shutil.copytree(top.with_name("saved"), top, symlinks=True)
    site = Site(top)
    site.settings = settings | {"jobs": {"job": dict(settings["jobs"]["job"])}}
    return site
