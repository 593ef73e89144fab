"""A check that does not live to write its receipt."""

import shutil

import pytest

from guard.app.pipeline import arms, check
from guard.app.pipeline.proposal import Proposal
from guard.app.report.progress import Bars
from guard.policy.file import load_config

pytestmark = pytest.mark.full


def crashing_check(site, monkeypatch, module, name):
    def crash(*_, **__):
        raise RuntimeError("a fault of the guard's")

    config = load_config(site.top / "guard.toml")
    with monkeypatch.context() as patch, pytest.raises(RuntimeError), Bars() as bars:
        patch.setattr(module, name, crash)
        check.check(config, config.job("job"), Proposal(), bars)
    return [reason["id"] for reason in site.run("verify", "job", "--json").json["reasons"]]


def test_crash_ends_the_old_approve_once_an_exposure_was_seen_or_evidence_was_lost(site, monkeypatch):
    assert site.runner().check().code == 0
    assert crashing_check(site, monkeypatch, check, "assess") == []
    # No lock holds this file, and only a check sees that the job can read it.
    site.write("app/service/.env", "TOKEN=dummy\n")
    assert [each["id"] for each in site.run("verify", "job", "--json").json["reasons"]] == ["view"]
    assert crashing_check(site, monkeypatch, check, "assess") == ["overruled"]
    shutil.rmtree(site.home / "app/service")
    assert (site.check().code, site.run("verify", "job").code) == (0, 0)
    assert crashing_check(site, monkeypatch, arms, "interpret") == ["overruled"]
