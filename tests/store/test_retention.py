import shutil
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.forging import copy_latest, least_proof
from support.watching import configure, held, receipts

from guard.app.pipeline.needs import kept_needs
from guard.app.pipeline.verify import live_lock, verify
from guard.core.records import Verdict
from guard.policy.file import load_config
from guard.store.retention import prune
from guard.store.store import Store


def test_receipts_are_pruned_only_by_a_stated_retention(site):
    held(site).run("check", "job")
    for days in (400, 200, 10, 0):
        copy_latest(site, days)
    (site.top / "receipts/job/notes.json").write_text("mine")
    before = receipts(site)
    site.run("watch", "--once")
    assert receipts(site) == before
    configure(site, retention="90d").run("watch", "--once")
    assert receipts(site) == [before[0], *before[3:]]


HISTORY = st.lists(
    st.tuples(
        st.sampled_from(["approve", "approve with a need", "hold", "our failure"]),
        st.sampled_from(["live", "other", "third"]),
        st.sampled_from([0, 3, 30]),
    ),
    max_size=9,
)


def test_pruning_changes_no_answer(site):
    held(site).run("check", "job")
    config, now = load_config(site.top / "guard.toml"), datetime.now(UTC)
    job, store = config.job("job"), Store(config, "job")
    live, real = live_lock(config, job), store.latest()[1]
    locks = {"live": live} | {name: live.model_copy(update={"policy": name}) for name in ("other", "third")}
    approve = {"verdict": Verdict.APPROVE, "reasons": []} | least_proof()
    request = real.request.model_copy(update={"kept_needs": ["run:git"], "kept_while": {"job:absent": ""}})
    outcomes = {
        "approve": approve,
        "approve with a need": approve | {"request": request},
        "hold": {},
        "our failure": {"reasons": [real.reasons[0].model_copy(update={"infrastructure": True})]},
    }
    pruned = []

    def answers():
        valid = {name: verify(config, job, now, lock) for name, lock in locks.items()}
        last = next(store.approvals(), None)
        passing = {name: found.path for name, found in valid.items() if not found.reasons}
        return passing, valid["live"].path, last and last.sequence, kept_needs(store, job, live)

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(HISTORY)
    def holds(history):
        shutil.rmtree(config.receipts, ignore_errors=True)
        for outcome, lock, days in history:
            copy_latest(site, days, of=real, lock=locks[lock], **outcomes[outcome])
        before, newest = answers(), store.latest()
        pruned.extend(prune(config, "job", live, timedelta(days=1), now))
        assert (answers(), store.latest()) == (before, newest)

    holds()
    assert pruned


@pytest.mark.xdist_group("approved")
def test_an_old_hold_that_hides_an_approve_is_kept(approved):
    config = load_config(approved.top / "guard.toml")
    store = Store(config, "job")
    hold = store.open(next(entry for entry in store.entries() if not entry.approved))
    superseded, deciding = (copy_latest(approved, days, of=hold) for days in (300, 200))
    copy_latest(approved, 100, lock=hold.lock.model_copy(update={"policy": "another"}))
    elsewhere = hold.lock.model_copy(update={"policy": "a third"})
    assert prune(config, "job", elsewhere, timedelta(days=1), datetime.now(UTC)) == [superseded]
    assert approved.run("verify", "job", "--json").json["receipt"].endswith(deciding.name)
