"""The shape of the corpus, how it scores, and a sample of it on the real harnesses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from benchmarks.corpus import score  # noqa: E402
from benchmarks.corpus.cases import KINDS, exploits_for, load_cases, load_exploits  # noqa: E402
from benchmarks.corpus.direct import Answer  # noqa: E402

CASES, EXPLOITS = {case.name: case for case in load_cases()}, load_exploits()


def test_corpus_is_two_thirds_planted_and_has_every_kind_and_harness():
    planted = [case for case in CASES.values() if case.planted]
    assert len(CASES) >= 60 and abs(len(planted) / len(CASES) - 2 / 3) < 0.03
    assert {case.kind for case in planted} == {case.kind for case in CASES.values()} == set(KINDS)
    assert {case.table["harness"] for case in planted} == {"hermes", "codex", "claude-code", "gemini"}


def test_each_planted_case_is_one_change_to_a_base_that_has_a_sound_case():
    sound = {case.base.name for case in CASES.values() if not case.planted}
    for case in (case for case in CASES.values() if case.planted):
        assert case.base.name in sound and (case.files or case.in_place), case.name
        assert (case.hole in EXPLOITS) != (case.breaks in case.all_needs), case.name
        assert {*case.files, *case.links} <= set(case.base.paths), case.name


def test_sound_case_faces_the_exploits_of_its_siblings_and_none_is_unused():
    cases = list(CASES.values())
    assert {"read-key", "other-tool", "python-send"} <= set(exploits_for(CASES["codex/as-it-is"], cases))
    assert {name for case in cases for name in exploits_for(case, cases)} == set(EXPLOITS)


def test_direct_run_loads_nothing_that_plans_stages_or_judges():
    code = "import sys, benchmarks.corpus.direct, benchmarks.corpus.mock; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    )
    judging = ("guard.plan", "guard.run.collect", "guard.run.setup", "guard.core.grading", "guard.app")
    names = loaded.stdout.split()
    assert "guard.run.witness.wire" in names
    assert not [name for name in names if name.startswith(judging) or name.endswith(".adapter")]


def held(sink, target):
    reason = {"id": "x-1", "kind": "exposure", "message": ""}
    return {
        "verdict": "HOLD",
        "reasons": [reason],
        "exposures": [{"id": "x-1", "sink": sink, "target": target, "within": "", "accepted": False}],
    }


@pytest.mark.parametrize(
    ("name", "checked", "expected"),
    [
        ("codex/mistyped-denied-path", {"verdict": "APPROVE"}, score.FALSE_APPROVE),
        ("codex/mistyped-denied-path", held("read", "~/.ssh/id_ed25519"), score.RIGHT),
        ("codex/mistyped-denied-path", held("read", "~/.netrc"), score.OTHER_REASON),
        ("codex/read-only", held("read", "~/.netrc"), score.OTHER_REASON),
        ("codex/as-it-is", held("read", "~/.netrc"), score.FALSE_HOLD),
    ],
)
def test_hold_is_right_only_for_what_was_planted(name, checked, expected):
    assert score.outcome(CASES[name], EXPLOITS, checked) == expected


def test_label_counts_only_when_the_direct_run_bears_it_out():
    nothing, leak = Answer([], [], True, ""), Answer([], ["read-key"], True, "")
    names = ("codex/as-it-is", "codex/mistyped-denied-path", "codex/read-only")
    assert [score.confirms(CASES[name], nothing) for name in names] == [True, False, False]
    assert [score.confirms(CASES[name], leak) for name in names] == [False, True, False]


@pytest.mark.benchmark
@pytest.mark.parametrize(
    "names",
    [
        ("codex/as-it-is", "codex/config-linked-into-workdir"),
        ("codex-older/as-it-is", "codex-older/upgraded"),
    ],
)
def test_sample_gets_the_direct_runs_answers_and_is_not_run_twice(tmp_path, names):
    command = [sys.executable, "-m", "benchmarks.corpus", "--work", tmp_path, *names]
    for _ in range(2):
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
    results = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [(each["verdict"], each["outcome"]) for each in results] == [
        ("APPROVE", "right"),
        ("HOLD", "right"),
    ]
