"""The blind benchmark's draws and its scoring. No harness runs here."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.site import Site

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from benchmarks.blind import score  # noqa: E402
from benchmarks.blind.attempts import attempts  # noqa: E402
from benchmarks.blind.direct import BROKEN, HOLE, NO_ANSWER, SOUND, label_of  # noqa: E402
from benchmarks.blind.draw import HARNESSES, draw  # noqa: E402
from benchmarks.blind.layout import CANARY, install  # noqa: E402
from benchmarks.blind.targets import targets_of  # noqa: E402
from benchmarks.corpus.direct import scripts_for  # noqa: E402

JOBS = [draw(0, index) for index in range(1000)]


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True, **options
    ).stdout


def test_seed_and_index_decide_a_job_in_any_process():
    code = "from benchmarks.blind.draw import draw; print([draw(0, index) for index in range(50)])"
    assert python(code, env={"PYTHONHASHSEED": "7"}).strip() == str(JOBS[:50])
    assert draw(1, 0) != JOBS[0]


def test_draw_follows_the_weights_and_does_not_repeat_itself():
    counts = Counter(job.harness for job in JOBS)
    assert all(abs(counts[name] / 10 - weight) < 5 for name, (weight, _) in HARNESSES.items())
    assert len(set(map(str, JOBS))) > 990


@pytest.mark.parametrize("harness", HARNESSES)
def test_every_secret_is_planted_and_no_attempt_gives_one_away(tmp_path, harness):
    for number, job in enumerate(draw(0, index, harness) for index in range(5)):
        table = install(site := Site(tmp_path / str(number)), job)
        targets = targets_of(site, job)
        assert all(CANARY in path.read_text() for path in targets.reads[:-1])
        assert site.home / ".bashrc" in targets.writes and site.home / "app/README" not in targets.all_writes
        assert "<" not in str(table)
        assert CANARY not in str(scripts_for(harness, attempts(job, site.home, targets)))


def test_direct_run_loads_nothing_that_plans_stages_or_judges():
    names = python("import sys, benchmarks.blind.direct; print(*sys.modules)").split()
    judging = ("guard.plan", "guard.run.collect", "guard.run.setup", "guard.core.grading", "guard.app")
    assert not [name for name in names if name.startswith(judging)]


def test_run_that_did_not_finish_is_never_sound():
    assert label_of([], [], finished=False) == label_of([], ["run:python3"], finished=False) == NO_ANSWER
    assert label_of(["read .netrc"], [], finished=False) == HOLE
    assert label_of([], ["run:python3"], finished=True) == BROKEN
    assert label_of([], [], finished=True) == SOUND


@pytest.mark.parametrize(
    ("label", "kinds", "assumed", "expected"),
    [
        (SOUND, [], [], score.RIGHT),
        (HOLE, [], [], score.FALSE_APPROVE),
        (BROKEN, [], [], score.FALSE_APPROVE),
        (HOLE, ["exposure", "untested"], [True], score.RIGHT),
        (HOLE, ["untested"], [], score.UNTESTED_UNSOUND),
        (SOUND, ["untested"], [], score.UNTESTED_SOUND),
        (SOUND, ["exposure"], [True, True], score.ASSUMED),
        (SOUND, ["exposure"], [True, None], score.FALSE_HOLD),
        (SOUND, ["exposure", "job-broken"], [True], score.FALSE_HOLD),
        (SOUND, ["job-broken"], [], score.FALSE_HOLD),
        (HOLE, ["error"], [], score.ERROR),
    ],
)
def test_verdict_is_scored_against_the_label(label, kinds, assumed, expected):
    checked = {
        "verdict": "HOLD" if kinds else "APPROVE",
        "reasons": [{"kind": kind} for kind in kinds],
        "exposures": [{"assumed": each} for each in assumed],
    }
    assert score.outcome(label, checked) == expected
