"""The store, the lock and the stored formats, with real checks of the small runner."""

import json
import os
import shutil
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock

import jsonschema
import pytest
from support.site import finish, statement_in
from support.watching import configure

from guard.app.pipeline.check import check
from guard.app.pipeline.proposal import Proposal
from guard.app.report.progress import Bars
from guard.app.report.summary import grid
from guard.core.proof import judge
from guard.errors import ChamberError, GuardError
from guard.policy.file import load_config
from guard.resources import shipped
from guard.store.acceptances import Acceptances
from guard.store.hashing import hash_trees
from guard.store.lock import Lock
from guard.store.receipt import Statement
from guard.store.signing import ensure_key, lock_key, open_envelope
from guard.store.store import Store, read_receipt

SAMPLES = Path(__file__).parents[1] / "samples" / "v1"


@pytest.fixture
def approved(site):
    site.first = site.runner().check()
    assert site.first.code == 0
    return site


@pytest.mark.full
def test_failure_of_our_own_does_not_cancel_an_approve(approved, monkeypatch):
    def broken(*_):
        raise ChamberError("no namespaces today")

    monkeypatch.setattr("guard.run.chamber.bubblewrap.Bubblewrap.prepare", broken)
    config = load_config(approved.top / "guard.toml")
    receipt = check(config, config.job("job"), Proposal(), Bars())[1]
    assert (receipt.exit_code, receipt.only_our_failure) == (3, True)
    assert approved.run("verify", "job", "--json").json["receipt"] == approved.first.json["receipt"]


@pytest.mark.full
def test_newer_hold_wins_and_damaging_it_does_not_bring_back_the_approve(site):
    site.runner(confine_reads=False).check()
    site.accept()
    assert site.check().code == 0
    (stored,) = site.top.glob("state/acceptances/*/job.json")
    kept = stored.read_bytes()
    stored.unlink()
    hold = site.top / site.check().json["receipt"]
    stored.write_bytes(kept)
    assert site.run("verify", "job").code == 1
    renamed = hold.rename(hold.with_name(hold.name.replace("hold", "approve")))
    assert "renamed" in site.run("verify", "job").out
    renamed.unlink()
    hold.write_text("{}")
    assert site.run("verify", "job").code == 3


@pytest.mark.full
@pytest.mark.parametrize("lost", ["deleted", "never written"])
def test_hold_that_is_lost_does_not_bring_back_the_approve(site, monkeypatch, lost):
    site.runner(confine_reads=False).check()
    site.accept()
    assert site.check().code == 0
    (stored,) = site.top.glob("state/acceptances/*/job.json")
    kept = stored.rename(site.top / "aside")
    if lost == "deleted":
        (site.top / site.check().json["receipt"]).unlink()
    else:
        config = load_config(site.top / "guard.toml")
        monkeypatch.setattr("guard.store.store.write_whole", Mock(side_effect=GuardError("No space left")))
        with pytest.raises(GuardError, match="No space"):
            check(config, config.job("job"), Proposal(), Bars())
    kept.rename(stored)
    refused = site.run("verify", "job")
    assert refused.code == 3 and "A later check held this job" in refused.out
    assert (site.check().code, site.run("verify", "job").code) == (0, 0)


@pytest.mark.full
def test_rejected_need_does_not_cancel_the_approve_and_an_approved_one_stays(approved):
    assert approved.check("--need", "write:~/elsewhere").kinds == {"job-broken"}
    assert approved.run("verify", "job").code == 0
    assert approved.check("--need", "read:~/app").code == 0
    assert "read:~/app" in approved.check().json["request"]["needs"]
    assert "read:~/app" not in approved.check("--forget-needs").json["request"]["needs"]


@pytest.mark.full
def test_verify_needs_only_the_public_key(approved):
    (approved.top / "state/signing-key.json").unlink()
    assert approved.run("verify", "job").code == 0
    approved.write("state/public-key.json", (SAMPLES / "public-key.json").read_text(), approved.top)
    assert "signed with another key" in approved.run("verify", "job").out


@pytest.mark.full
def test_two_checks_at_once_each_write_a_whole_receipt(site):
    site.runner()
    outcomes = [finish(each) for each in [site.start("check", "job", "--json") for _ in range(2)]]
    assert sorted(outcome.json["sequence"] for outcome in outcomes) == [1, 2]
    assert site.run("verify", "job").code == 0


@pytest.mark.full
def test_unknown_key_holds_until_that_value_is_accepted(approved):
    policy = json.loads((approved.home / "runner.json").read_text())
    approved.write("runner.json", policy | {"turbo": 1})
    (reason,) = approved.check().json["reasons"]
    approved.accept(reason["id"])
    assert "leans on 1 acceptance" in approved.run("check", "job").out.splitlines()[0]
    approved.write("runner.json", policy | {"turbo": 2})
    assert approved.check().kinds == {"untested"}


def test_warm_hash_sees_an_edit_that_keeps_size_and_mtime(tmp_path, monkeypatch):
    code = tmp_path / "tree" / "code.py"
    code.parent.mkdir()
    code.write_text("allow = 0")
    monkeypatch.setattr("guard.store.hashing._SETTLED_NS", 0)
    time.sleep(0.05)
    before, stamp = hash_trees([str(code.parent)], tmp_path / "cache"), code.stat()
    assert list((tmp_path / "cache").iterdir())
    code.write_text("allow = 1")
    os.utime(code, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert hash_trees([str(code.parent)], tmp_path / "cache") != before


def test_published_schema_is_current():
    published = json.loads((shipped("receipts") / "receipt.schema.json").read_text())
    assert published == Statement.model_json_schema(), "run scripts/schema"


def test_version_1_receipt_opens_whole_with_a_version_1_key():
    path = SAMPLES / "receipt-live.json"
    stored = json.loads(open_envelope(path.read_bytes(), SAMPLES))["predicate"]
    for each in (*stored["exposures"], *stored["acceptances"]):
        each["ways"] = each["tools"]
    for seen in (
        each for run in stored["runs"] for part in ("needs", "sightings") for each in run[part].values()
    ):
        seen.pop("unconfined", None)
    assert read_receipt(path, SAMPLES).model_dump(mode="json", exclude_unset=True) == stored | {"version": 3}


def test_sample_receipt_is_signed_and_fits_the_schema():
    path = shipped("receipts") / "sample.json"
    jsonschema.validate(statement_in(path), Statement.model_json_schema())
    assert read_receipt(path, SAMPLES).probes


def test_version_2_receipt_opens_as_the_version_1_receipt_that_it_was_made_from():
    packed = read_receipt(SAMPLES.with_name("v3") / "receipt-v2.json", SAMPLES)
    assert packed == read_receipt(SAMPLES / "receipt-live.json", SAMPLES) and packed.probes


@pytest.mark.parametrize("setting", [{}, {"receipt_format": 1}, {"receipt_format": 2}])
def test_receipt_is_written_in_the_compact_form_whatever_guard_toml_says(site, setting):
    plain = SAMPLES / "receipt-live.json"
    sample = read_receipt(plain, SAMPLES)
    config = load_config(configure(site.runner(), **setting).top / "guard.toml")
    ensure_key(config.state)
    store = Store(config, sample.job)
    assert store.write(sample).stat().st_size < plain.stat().st_size / 3
    [entry] = store.entries()
    assert store.open(entry) == sample
    assert (store.outline(entry).lock, store.outline(entry).runs) == (sample.lock, [])


def test_version_2_lock_and_its_key_open():
    newer = SAMPLES.with_name("v2")
    stored = json.loads((newer / "lock.json").read_text())
    assert Lock.model_validate(stored).model_dump() == stored and stored["version"] == 2
    assert len(lock_key(newer)) == 32 and lock_key(newer) == lock_key(SAMPLES)


def test_version_3_lock_and_an_acceptance_bound_to_its_reach_open(tmp_path):
    newest = SAMPLES.with_name("v3")
    stored = json.loads((newest / "lock.json").read_text())
    assert Lock.model_validate(stored).model_dump() == stored and stored["version"] == 3
    shutil.copy(SAMPLES / "guard.toml", tmp_path)
    acceptances = Acceptances(load_config(tmp_path / "guard.toml"), "wiki-digest")
    acceptances.path.parent.mkdir(parents=True)
    shutil.copy(newest / "acceptances.json", acceptances.path)
    [region] = acceptances.current(datetime(2027, 1, 1, tzinfo=UTC))
    assert "~/.hermes/.env" in region.spared and len(region.holds) == 2


def test_version_1_config_and_acceptances_open(tmp_path):
    shutil.copy(SAMPLES / "guard.toml", tmp_path)
    config = load_config(tmp_path / "guard.toml")
    assert {job.harness for job in config.file.jobs.values()} == {"hermes", "codex", "command"}
    acceptances = Acceptances(config, "wiki-digest")
    acceptances.path.parent.mkdir(parents=True)
    shutil.copy(SAMPLES / "acceptances.json", acceptances.path)
    assert acceptances.current(datetime(2026, 1, 1, tzinfo=UTC))[0].tools == ["read_file", "search_files"]


def test_lock_is_printed_with_every_part_that_version_1_had(site):
    sample = tomllib.loads((SAMPLES / "lock.toml").read_text())
    printed = tomllib.loads(site.runner().run("lock").out)
    assert printed["version"] == sample["version"] and set(sample["jobs"]["job"]) <= set(
        printed["jobs"]["job"]
    )


def test_stored_ledger_opens_and_is_judged_again_as_it_was():
    receipt = read_receipt(SAMPLES.with_name("v4") / "receipt-v3.json", SAMPLES)
    assert judge(receipt) == receipt.verdict == "APPROVE"
    assert judge(receipt.model_copy(update={"plan": receipt.plan[99:]})) == "HOLD"


def test_report_of_an_approve_shows_no_skipped_route_as_unknown():
    rows = grid(read_receipt(shipped("receipts") / "sample.json", SAMPLES))
    results = {row.cells["proposed"].result for each in rows.values() for row in each}
    assert "blocked" in results and "unknown" not in results
