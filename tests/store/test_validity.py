"""When a stored receipt is valid. No harness runs: the receipts are made up, and really signed."""

import base64
import hashlib
import json
import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from securesystemslib.dsse import Envelope
from support.forging import least_proof

from guard.app.pipeline.needs import Kept, kept_needs
from guard.app.pipeline.verify import live_lock, verify
from guard.core.records import Acceptance, Kind, Reason, Verdict
from guard.errors import GuardError, InputError, ReceiptError
from guard.policy.file import load_config
from guard.policy.needs import Need
from guard.store import signing
from guard.store.acceptances import Acceptances
from guard.store.expiry import expired
from guard.store.lock import Lock, needs_hash
from guard.store.locking import keyed_digest_in
from guard.store.store import Store, read_receipt
from guard.text import short_id

SAMPLES = Path(__file__).parents[1] / "samples" / "v1"
SIGNED = json.loads(base64.b64decode(json.loads((SAMPLES / "receipt-live.json").read_text())["payload"]))
SAMPLE = read_receipt(SAMPLES / "receipt-live.json", SAMPLES)
NOW, DAY, SECOND = datetime(2026, 1, 1, tzinfo=UTC), timedelta(days=1), timedelta(seconds=1)
PARTS = ["harness", "model", "policy", "prompt", "boundary", "trusted", "budget", "fixtures", "platform"]
KEYED = keyed_digest_in(SAMPLES)
LOCK = Lock(**{part: part for part in PARTS}, needs=needs_hash([], KEYED), keys={"mode": "1"})
GIT = Need("run", "git")


def reason(kind=Kind.EXPOSURE, infrastructure=False):
    return Reason(id="held", kind=kind, message="Held.", next="Again.", infrastructure=infrastructure)


def acceptance(name="x", tools=("cat",), expires=NOW + DAY):
    return Acceptance(
        id=name,
        subject=name,
        tools=list(tools),
        ways=list(tools),
        reason="test",
        created=NOW,
        expires=expires,
    )


def other(**parts):
    return LOCK.model_copy(update=parts)


class Ledger:
    """One job's receipts and acceptances."""

    def __init__(self, top):
        self.config = load_config(top / "guard.toml")
        self.job, self.acceptances = self.config.job("job"), Acceptances(self.config, "job")
        self.config.state.mkdir(exist_ok=True)
        shutil.copy(SAMPLES / "signing-key.json", self.config.state)

    @property
    def store(self):
        return Store(self.config, "job")

    def add(self, *reasons, kept=(), kept_while=None, **fields):
        request = SAMPLE.request.model_copy(update={"kept_needs": list(kept), "kept_while": kept_while or {}})
        usual = {"job": "job", "lock": LOCK, "created": NOW, "expires": NOW + 7 * DAY, "request": request}
        usual |= {"verdict": Verdict.HOLD if reasons else Verdict.APPROVE, "reasons": list(reasons)}
        usual |= least_proof() | {"live": None}
        return self.store.add(lambda number: SAMPLE.model_copy(update=usual | {"sequence": number} | fields))[
            0
        ]

    def verify(self, now=NOW, lock=LOCK):
        return verify(self.config, self.job, now, lock)

    def answer(self, now=NOW, lock=LOCK):
        found = self.verify(now, lock)
        return found.exit_code, *(f"{each.kind} {each.id}" for each in found.reasons)


def overwrite(path, data):
    path.unlink()
    path.write_bytes(data)


@pytest.fixture
def ledger(tmp_path):
    text = 'version = 1\nstate = "state"\n[jobs.job]\nharness = "codex"\nworkdir = "~"\nhome = "."\n'
    (tmp_path / "guard.toml").write_text(text)
    return Ledger(tmp_path)


def test_approve_is_valid_and_no_receipt_is_not(ledger):
    assert ledger.answer() == (3, "untested unchecked") and ledger.store.latest() is None
    assert ledger.verify().reasons[0].next.endswith("check job")
    path = ledger.add()
    found = ledger.verify()
    assert (found.exit_code, found.path, found.receipt) == (0, *ledger.store.latest()) and found.path == path


@pytest.mark.parametrize(("lasts", "valid"), [(2 * DAY, 2 * DAY), (30 * DAY, 7 * DAY)])
def test_receipt_expires_by_its_own_date_or_by_valid_for(ledger, lasts, valid):
    ledger.add(expires=NOW + lasts)
    assert (ledger.answer(NOW + valid - SECOND), ledger.answer(NOW + valid)) == ((0,), (3, "stale expired"))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_approve_with_an_older_lock_is_not_valid_even_if_every_hash_is_the_same(ledger, version):
    ledger.add(lock=other(version=version))
    assert ledger.answer() == (3, "stale older-lock") and ledger.verify().reasons[0].next.endswith(
        "check --all"
    )


def test_clock_set_back_by_over_five_minutes_voids_a_receipt(ledger):
    ledger.add()
    assert (ledger.answer(NOW - 300 * SECOND), ledger.answer(NOW - 301 * SECOND)) == (
        (0,),
        (3, "stale clock"),
    )


def test_clock_set_back_does_not_revive_a_receipt_that_was_found_expired(ledger):
    ledger.add()
    assert ledger.answer(NOW + 7 * DAY) == ledger.answer() == (3, "stale expired")
    said = [ledger.verify(now).reasons[0].message for now in (NOW + 7 * DAY, NOW)]
    assert said[0].endswith("UTC.") and said[1] == f"{said[0]} The clock has been set back since."
    (note,) = (ledger.config.state / "cache").iterdir()
    assert note.stat().st_mode & 0o777 == 0o644
    ledger.add()
    assert ledger.answer() == (0,)


def test_longer_valid_for_revives_a_receipt_and_expiry_needs_no_room_for_a_note(ledger):
    ledger.add(expires=NOW + 30 * DAY)
    assert ledger.answer(NOW + 8 * DAY) == (3, "stale expired")
    ledger.config = replace(ledger.config, valid_for=9 * DAY)
    assert ledger.answer(NOW + 8 * DAY) == (0,)
    shutil.rmtree(ledger.config.state / "cache")
    (ledger.config.state / "cache").touch()
    assert ledger.answer(NOW + 9 * DAY) == (3, "stale expired")


def test_each_job_remembers_its_own_expiry(tmp_path):
    first, second = (tmp_path / job / "000001.json" for job in "ab")
    assert expired(first, NOW, NOW, tmp_path) and not expired(second, NOW, NOW - DAY, tmp_path)
    assert expired(second, NOW, NOW, tmp_path) and expired(first, NOW, NOW - DAY, tmp_path)


def test_needed_server_whose_program_has_gone_voids_an_approve_until_it_is_back_or_accepted(site):
    program = site.write("bin/crm", "#!/bin/sh\n")
    site.write(".codex/config.toml", {"mcp_servers": {"crm": {"command": str(program)}}})
    ledger = Ledger(site.job(harness="codex", workdir="~").top)
    wanted = other(needs=needs_hash([Need("mcp", "crm/find")], KEYED))
    program.chmod(0o755)
    ledger.add(lock=wanted, kept=["mcp:crm/find"])
    assert ledger.answer() == (0,)
    program.unlink()
    assert ledger.answer() == (3, "stale server")
    (reason,) = ledger.verify().reasons
    assert str(program) in reason.message and reason.next.startswith("Install it")
    accepted = acceptance(short_id("g", f"server:crm:{program}"))
    ledger.acceptances.add([accepted])
    ledger.add(lock=wanted, kept=["mcp:crm/find"], acceptances=[accepted])
    assert ledger.answer() == (0,)


def test_hold_made_after_the_clock_was_set_back_still_wins(ledger):
    ledger.add()
    ledger.add(reason(), created=NOW - 30 * DAY, expires=NOW - 23 * DAY)
    assert ledger.answer() == (1, "exposure held")


@pytest.mark.parametrize(
    ("kind", "code"), [("exposure", 1), ("job-broken", 1), ("untested", 3), ("stale", 3)]
)
def test_newest_receipt_wins(ledger, kind, code):
    ledger.add()
    ledger.add(reason(Kind(kind)))
    assert ledger.answer() == (code, f"{kind} held")
    ledger.add()
    assert ledger.answer() == (0,)


def test_numbers_count_from_one_and_outgrow_six_digits(ledger):
    assert ledger.add().name == f"000001-{LOCK.id[:16]}-approve.json"
    assert next(ledger.store.entries()).lock == LOCK.id[:16]
    ledger.add(sequence=999_999)
    assert ledger.add(reason()).name.startswith("1000000-")
    assert ledger.answer() == (1, "exposure held")


def test_store_sees_a_receipt_that_came_after_it_was_opened_unless_it_is_brief(ledger):
    ledger.add()
    lasting, brief = ledger.store, Store(ledger.config, "job", brief=True)
    ledger.add()
    assert [len(list(store.entries())) for store in (lasting, brief)] == [2, 1]


def test_only_a_failure_that_is_wholly_ours_is_passed_over(ledger):
    ours = reason(Kind.UNTESTED, infrastructure=True)
    ledger.add(ours)
    newest = ledger.add(ours)
    assert (ledger.verify().exit_code, ledger.verify().path) == (3, newest)
    ledger.add()
    ledger.add(ours)
    assert ledger.answer() == (0,)
    ledger.add(ours, reason())
    assert ledger.verify().exit_code == 1


@pytest.mark.parametrize("part", [*PARTS, "needs"])
def test_change_to_any_part_of_the_lock_is_drift(ledger, part):
    ledger.job = replace(ledger.job, needs=(GIT,) if part == "needs" else ())
    ledger.add()
    live = other(**{part: "changed"})
    assert len(live.drift(LOCK)) == 1 and part in live.drift(LOCK)[0]
    assert (
        ledger.answer(lock=live) == (3, "stale drift") and part in ledger.verify(lock=live).reasons[0].message
    )


def test_drift_names_the_keys_that_differ():
    before, after = other(keys={"a": "1", "b": "1", "c": "1"}), other(keys={"b": "2", "c": "1", "d": "1"})
    assert before.changed_keys(after) == ["a", "b", "d"] and before.drift(before) == []
    wider = after.model_copy(update={"model": "new", "policy": "new"})
    assert before.drift(wider) == ["the model", "the policy (a, b and d)"]


def test_violation_sticks_to_the_build_model_policy_and_prompt():
    assert [part for part in PARTS if other(**{part: "changed"}).conduct != LOCK.conduct] == PARTS[:4]


def test_ids_and_hashes_are_those_that_stored_receipts_have(ledger):
    assert SAMPLE.lock.id == SIGNED["subject"][0]["digest"]["sha256"]
    statement = json.loads(signing.open_envelope(ledger.add().read_bytes(), SAMPLES))
    assert statement["subject"] == [{"name": "job", "digest": {"sha256": LOCK.id}}]


def test_lock_that_only_starts_like_the_live_one_does_not_count(ledger, monkeypatch):
    monkeypatch.setattr(Lock, "id", property(lambda lock: "0" * 16 + lock.policy))
    ledger.add(lock=other(policy="another"))
    assert ledger.answer() == (3, "stale drift")


def test_damaged_receipt_of_another_lock_is_passed_over(ledger):
    good = ledger.add()
    overwrite(ledger.add(lock=other(policy="another")), b"")
    (good.parent / f"notes-{LOCK.id}").touch()
    assert ledger.answer() == (0,) and [each.sequence for each in ledger.store.approvals()] == [1]


def test_approve_brings_its_needs_and_a_hold_counts_only_for_the_jobs_own(ledger):
    wider = other(needs=needs_hash([GIT], KEYED))
    ledger.add(lock=wider, kept=["run:git"])
    ledger.add(reason(), lock=wider, kept=["run:git"])
    assert (ledger.answer(), ledger.answer(lock=wider)) == ((0,), (1, "exposure held"))
    assert [each.sequence for each in ledger.store.approvals()] == [1]


def test_approve_with_needs_of_its_own_counts_once_they_are_the_jobs(ledger):
    wider = other(needs=needs_hash([GIT], KEYED))
    ledger.add(lock=wider)
    assert ledger.answer(lock=wider) == (0,)


def test_live_lock_keeps_an_approved_need_while_its_change_is_in_force(site, monkeypatch):
    ledger = Ledger(site.runner().top)
    plain = live_lock(ledger.config, ledger.job)
    key = next(key for key in plain.keys if key.endswith("root"))
    anchors, notes = {key: plain.keys[key], "removed": ""}, Need("read", f"{site.home}/notes")
    ledger.add(lock=plain, kept=["read:~/notes"], kept_while=anchors)
    ledger.add(lock=plain, kept=["run:make"], kept_while=anchors | {key: "never applied"})
    assert kept_needs(ledger.store, ledger.job, plain) == Kept([notes], list(anchors))
    assert live_lock(ledger.config, ledger.job).needs == needs_hash([*ledger.job.needs, notes], KEYED)
    assert plain.keys[key] != hashlib.sha256(b'"~/app"').hexdigest()[:16]
    monkeypatch.setattr("guard.app.pipeline.needs._SEARCHED", 1)
    assert kept_needs(ledger.store, ledger.job, plain) == Kept()
    now = datetime.now(UTC)
    ledger.add(lock=plain, created=now, expires=now + DAY, kept_while=anchors)
    assert kept_needs(ledger.store, ledger.job, plain) == Kept()
    assert verify(ledger.config, ledger.job).exit_code == 0
    site.runner(confine_reads=False)
    assert "confine_reads" in verify(ledger.config, ledger.job).reasons[0].message


@pytest.mark.parametrize(
    ("standing", "valid"),
    [
        (acceptance(), True),
        (acceptance(tools=["cat", "read"]), True),
        (acceptance(tools=["read"]), False),
        (acceptance("y"), False),
        (acceptance(expires=NOW), False),
    ],
)
def test_receipt_stands_only_while_its_acceptances_do(ledger, standing, valid):
    ledger.add(acceptances=[acceptance()])
    ledger.acceptances.add([standing])
    assert ledger.answer() == ((0,) if valid else (3, "stale withdrawn"))


def test_new_acceptance_replaces_only_the_one_of_its_id(ledger):
    ledger.acceptances.add([acceptance(), acceptance("y")])
    ledger.acceptances.add([acceptance(tools=["read"])])
    assert ledger.acceptances.current(NOW) == [acceptance(tools=["read"]), acceptance("y")]


def test_acceptances_belong_to_one_job_of_one_config_and_a_damaged_file_is_named(ledger):
    owner = short_id("config", str(ledger.config.path.resolve()))
    assert ledger.acceptances.path == ledger.config.state / "acceptances" / owner / "job.json"
    ledger.acceptances.path.parent.mkdir(parents=True)
    for damage in (b"\xff", b"{", b"{}"):
        ledger.acceptances.path.write_bytes(damage)
        with pytest.raises(InputError, match=r"job\.json"):
            ledger.acceptances.current(NOW)


def edited(data):
    envelope = json.loads(data)
    payload = base64.b64decode(envelope["payload"]).replace(b"Held.", b"Fine.")
    return json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}).encode()


def unsigned(data):
    return json.dumps(json.loads(data) | {"signatures": []}).encode()


@pytest.mark.parametrize(
    "damage", [edited, unsigned, lambda data: data[:-9], lambda _: b"[]", lambda _: b"{}"]
)
def test_damaged_hold_does_not_bring_back_the_approve(ledger, damage):
    ledger.add()
    hold = ledger.add(reason())
    overwrite(hold, damage(hold.read_bytes()))
    assert ledger.answer() == (3, "stale untrusted")
    assert f"{hold} cannot be trusted: its signature" in ledger.verify().reasons[0].message


def test_receipt_under_another_number_or_of_another_job_is_not_trusted(ledger):
    path = ledger.add()
    ledger.add(reason())
    shutil.copy(path, path.with_name(path.name.replace("000001", "000003")))
    assert ledger.answer() == (3, "stale untrusted") and "renamed" in ledger.verify().reasons[0].message
    ledger.add(job="other")
    assert ledger.answer() == (3, "stale untrusted")


def test_signed_file_that_is_not_a_receipt_is_not_trusted(ledger):
    path, state = ledger.add(), ledger.config.state
    envelope = Envelope(signing.open_envelope(path.read_bytes(), state), "text/plain", {})
    envelope.sign(signing._signer(state))
    for data, said in (
        (json.dumps(envelope.to_dict()).encode(), "not a receipt"),
        (signing.sign(b"{}", state), "Upgrade"),
    ):
        overwrite(path, data)
        with pytest.raises(ReceiptError, match=said):
            read_receipt(path, state)


def test_receipt_may_be_larger_than_a_policy_file(ledger):
    path = ledger.add()
    overwrite(path, path.read_bytes() + b" " * 2**24)
    assert ledger.answer() == (0,)


def test_key_is_made_once_and_only_its_owner_can_read_it(ledger):
    state, before = ledger.config.state, ledger.add()
    (state / signing.KEY_FILE).unlink()
    with pytest.raises(ReceiptError, match=r"signing-key\.json is missing"):
        read_receipt(before, state)
    signing.ensure_key(state)
    assert ledger.answer() == (3, "stale untrusted")
    after = ledger.add()
    signing.ensure_key(state)
    ledger.acceptances.add([])
    files = [state / signing.KEY_FILE, state / signing.PUBLIC_FILE, after, ledger.acceptances.path]
    assert [path.stat().st_mode & 0o777 for path in files] == [0o600, 0o644, 0o444, 0o644]
    assert ledger.answer() == (0,)
    (state / signing.KEY_FILE).unlink()
    assert ledger.answer() == (0,)


def test_planted_public_key_is_ignored_and_replaced_while_there_is_a_signing_key(ledger):
    public = ledger.config.state / signing.PUBLIC_FILE
    ledger.add()
    public.write_text(json.dumps({"version": 1, "public": "00" * 32}))
    assert ledger.answer() == (0,)
    signing.ensure_key(ledger.config.state)
    assert json.loads(public.read_text()) == json.loads((SAMPLES / signing.PUBLIC_FILE).read_text())


@pytest.mark.parametrize(
    "key", ["{", "[]", "{}", {"version": 2, "private": "00" * 32}, {"version": 1, "private": "00"}]
)
def test_key_that_cannot_be_read_is_named(tmp_path, key):
    (tmp_path / signing.KEY_FILE).write_text(key if isinstance(key, str) else json.dumps(key))
    with pytest.raises(GuardError, match=r"signing-key\.json: not a key"):
        signing.ensure_key(tmp_path)


def test_what_a_killed_writer_left_is_cleared_by_a_later_one(ledger):
    folder = ledger.add().parent
    for name in (".writing-old", ".writing-now"):
        (folder / name).write_text("{")
    os.utime(folder / ".writing-old", (0, 0))
    ledger.add()
    assert [path.name for path in folder.glob(".writing-*")] == [".writing-now"] and ledger.answer() == (0,)


def test_approve_that_its_own_evidence_does_not_prove_is_not_valid(ledger):
    ledger.add(runs=least_proof()["runs"][:-1])
    assert ledger.answer() == (3, "untested unproved")


def test_needs_cannot_be_guessed_from_a_lock_without_the_machines_key(site):
    ledger = Ledger(site.runner().top)
    own = live_lock(ledger.config, ledger.job).needs
    (ledger.config.state / "signing-key.json").unlink()
    signing.ensure_key(ledger.config.state)
    assert live_lock(ledger.config, ledger.job).needs != own
