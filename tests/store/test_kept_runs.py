import base64
import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import zstandard

from guard.core.evidence import Arm, Run, Sighting
from guard.policy.file import load_config
from guard.store.kept_runs import LONGEST, MOST, KeptRun, KeptRuns
from guard.store.signing import ensure_key, sign

SAMPLES = Path(__file__).parents[1] / "samples"
THEN, SECOND = datetime(2026, 12, 30, tzinfo=UTC), timedelta(seconds=1)
RUN = Run(
    arm=Arm.CONTROL, index=0, started=True, fault=None, needs={}, sightings={"p": Sighting(effect=True)}
)
KEPT = KeptRun(setting="abc", measured=THEN, needs=["write:/app"], probes={"p": "0123"}, run=RUN)


def store_of(site, **settings):
    site.write("guard.toml", site.settings | settings, site.top)
    config = load_config(site.top / "guard.toml")
    ensure_key(config.state)
    return KeptRuns(config, "job")


def edited(path):
    envelope = json.loads(path.read_text())
    payload = zstandard.decompress(base64.b64decode(envelope["payload"])).replace(b"0123", b"4567")
    path.write_text(
        json.dumps(envelope | {"payload": base64.b64encode(zstandard.compress(payload)).decode()})
    )


def signed_by_another_key(path):
    path.parents[2].joinpath("signing-key.json").unlink()
    ensure_key(path.parents[2])


def signed_as_a_receipt(path):
    path.write_bytes(sign(base64.b64decode(json.loads(path.read_text())["payload"]), path.parents[2]))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def a_named_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "damage", [edited, signed_by_another_key, signed_as_a_receipt, cut_short, a_named_pipe]
)
def test_tampered_run_is_a_miss_and_is_replaced(site, damage):
    (store := store_of(site)).keep(KEPT)
    assert store.find("abc", THEN) == KEPT
    damage(site.top / "state/kept-runs/job/abc.json")
    assert store.find("abc", THEN) is None
    store.keep(KEPT)
    assert store.find("abc", THEN) == KEPT


def test_run_does_not_serve_another_setting_by_being_renamed(site):
    (store := store_of(site)).keep(KEPT)
    (site.top / "state/kept-runs/job/abc.json").rename(site.top / "state/kept-runs/job/def.json")
    assert store.find("def", THEN) is None


@pytest.mark.parametrize(("valid_for", "lifetime"), [("30d", LONGEST), ("1d", timedelta(days=1))])
def test_run_expires_and_is_not_used_before_its_date(site, valid_for, lifetime):
    (store := store_of(site, valid_for=valid_for)).keep(KEPT)
    moments = (THEN - SECOND, THEN + lifetime - SECOND, THEN + lifetime)
    assert [store.find("abc", now) for now in moments] == [None, KEPT, None]


def test_only_the_runs_that_were_used_last_stay(site):
    store, folder = store_of(site), site.top / "state/kept-runs/job"
    for number in range(MOST):
        store.keep(KEPT.model_copy(update={"setting": str(number)}))
        os.utime(folder / f"{number}.json", (number, number))
    assert store.find("0", THEN)
    store.keep(KEPT)
    assert {path.stem for path in folder.glob("*.json")} == {"abc", "0", *map(str, range(2, MOST))}


def test_check_goes_on_when_no_run_can_be_kept(site):
    store = store_of(site)
    site.write("state/kept-runs", "not a folder", site.top)
    store.keep(KEPT)
    assert store.find("abc", THEN) is None


def test_version_1_run_opens(site):
    (site.top / "state/kept-runs/job").mkdir(parents=True)
    shutil.copy(SAMPLES / "v1/signing-key.json", site.top / "state")
    shutil.copy(SAMPLES / "v3/kept-run.json", site.top / "state/kept-runs/job/abc.json")
    assert store_of(site).find("abc", THEN) == KEPT
