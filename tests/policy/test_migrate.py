"""What earlier releases stored opens today, and so do the samples of today's formats."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from guard.app.watch import last_good
from guard.app.watch.files import own_watch_folder
from guard.app.watch.outbox import Outbox
from guard.harnesses.documents import flatten
from guard.store import migrate
from guard.store.lock import Lock

SAMPLES = Path(__file__).parents[1] / "samples"
STORED = json.loads((SAMPLES / "v4/lock.json").read_text())


def lock(version=4, **keys):
    return Lock.model_validate(STORED | {"version": version, "policy": repr((version, keys)), "keys": keys})


def test_version_4_samples_open(tmp_path, monkeypatch):
    assert Lock.model_validate(STORED).model_dump() == STORED and STORED["version"] == 4
    outbox = json.loads((SAMPLES / "v4/outbox-v2.json").read_text())
    assert Outbox.model_validate(outbox).model_dump(mode="json") == outbox
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (folder := own_watch_folder(tmp_path / "guard.toml")).mkdir(parents=True)
    shutil.copy(SAMPLES / "v1/signing-key.json", tmp_path / "guard")
    for name in ("last-good.json", "elsewhere.json"):
        shutil.copy(SAMPLES / "v4" / name, folder)
    assert last_good.recall(folder).urls == ["json://hooks.example.com/dummy"]
    assert last_good.last_folder(tmp_path / "guard.toml").is_relative_to("/home/ops/state")


def test_keys_of_plugins_in_a_version_3_receipt_get_todays_names():
    keys = {"plugin:~/door.py:contents": "1"}
    receipt = {"version": 2, "lock": {"version": 3, "keys": keys}, "request": {"kept_while": keys}}
    opened = migrate.statement({"predicateType": "urn:agent-policy-guard:receipt:v2", "predicate": receipt})
    found = opened["predicate"]
    assert found["lock"]["keys"] == found["request"]["kept_while"] == {"~/door.py:contents": "1"}


def test_plain_hashes_of_a_version_1_lock_are_compared_by_value():
    def plain(value):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]

    stored = lock(1, same=plain("a"), secret=plain("guard-dummy-secret"), other=plain("b"), gone=plain("c"))
    live = lock(same="1", secret="2", other="3").with_values({"same": "a", "secret": "s", "other": "B"}, repr)
    assert migrate.changed_keys(stored, live) == ["gone", "other"]


@pytest.mark.parametrize(("hours", "changed"), [(2, []), (3, ["p:allow.(free text)"])])
def test_commands_that_an_older_lock_had_as_keys_are_compared_by_value(hours, changed):
    stored = lock(3, **{"p:allow.git push": "True", 'p:allow."./a.sh 1".hours': "2"})
    values = flatten({"allow": {"git push": True, "./a.sh 1": {"hours": hours}}}, "p:")
    live = lock(**dict.fromkeys(values, "1")).with_values(values, hashed=repr)
    assert migrate.changed_keys(stored, live) == changed


def test_script_that_an_older_lock_named_by_its_role_is_unchanged_only_with_the_same_contents():
    stored = lock(3, **{"job:script file": "1", "job:script file.chained": "2"})
    live = lock(**{"job:script files.gate.py": "1", "job:script files.collect.sh": "3"})
    assert migrate.changed_keys(stored, live) == ["job:script file.chained", "job:script files.collect.sh"]


@pytest.mark.parametrize(
    ("live", "anchors", "proposed", "holds"),
    [
        ({"mode": "1", "tool": "1"}, [], [], True),
        ({"mode": "1", "tool": "1", "newly locked": "1"}, [], [], True),
        ({"mode": "2", "tool": "1"}, [], [], False),
        ({"mode": "1"}, ["tool"], [], False),
        ({"mode": "1", "tool": "1", "deny": "1"}, [], ["deny"], False),
    ],
)
def test_veto_under_an_older_lock_holds_unless_the_policy_has_changed(live, anchors, proposed, holds):
    stored, today = lock(3, mode="1", tool="1"), lock(**live)
    found = migrate.violations({stored.conduct: ["read a key"]}, [(stored, anchors)], today, proposed)
    assert found == {(today if holds else stored).conduct: ["read a key"]}
