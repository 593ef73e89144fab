"""The search itself, on the in-house runner with remedies of the test's own: more needs, a HOLD, and several jobs."""

import json
import shlex
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
import typer
from support.site import Outcome
from support.suggesting import OWN_CONFIG
from typer.testing import CliRunner

from guard.app.cli import suggest as command
from guard.app.onboarding.relaunch import relaunch
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.remedies import candidates, search
from guard.app.remedies.candidates import Candidate, narrowed, remade
from guard.app.remedies.patch import patch_of
from guard.app.remedies.search import Search, Try
from guard.core.evidence import Arm, Sink
from guard.core.records import Kind, Verdict
from guard.harnesses.registry import harness_of, job_named
from guard.harnesses.remedy import Opening, Remedies, Remedy, Trouble
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.policy.needs import parse_need


def loaded(site):
    config = load_config(site.top / "guard.toml")
    return config, job_named(config, "job")


@pytest.fixture
def suggest(site, monkeypatch):
    """Runs the command in this process, with the given remedies."""

    def run(propose, *arguments):
        known = Remedies(propose, lambda opening, trouble: "", lambda sink, tool: ())
        monkeypatch.setattr(candidates, "harness_of", lambda job: replace(harness_of(job), remedies=known))
        monkeypatch.chdir(site.top)
        for name, value in site.env.items():
            monkeypatch.setenv(name, value)
        (app := typer.Typer()).command()(command.suggest)
        done = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
        return Outcome(done.exit_code, done.stdout, done.stderr)

    return run


def apply(step):
    assert step.startswith("patch ")
    subprocess.run(shlex.split(step), check=True, stdin=subprocess.DEVNULL, env={"PATH": "/usr/bin"})


def steps(outcome):
    return [line.removeprefix("  Next: ") for line in outcome.out.splitlines() if line.startswith("  Next: ")]


def setting(site, **values):
    path = f"{site.home}/runner.json"

    def edit(files):
        return {path: json.dumps(json.loads(files.read(path)) | values, indent=2).encode()}

    return Remedy(f"a new {', '.join(values)}", edit)


def needs(job, *texts):
    return tuple(parse_need(text, job.home, "/") for text in texts)


@pytest.mark.full
def test_what_an_approved_try_takes_joins_the_needs_and_its_new_wrapper_runs(site, suggest, monkeypatch):
    site.write("app/cache/a.txt", "a")
    assert site.runner(confine_reads=False).check().code == 1
    script, real = f"{site.home}/.confine/job", search.trial_check

    def rehearsed(config, job, *rest):
        takes = {"write:~/app/cache"} - {need.spelled(job.home) for need in job.needs}
        return real(config, job, *rest).model_copy(update={"takes": list(takes)})

    def propose(trouble):
        # Only the wrapper stops the reads: it takes that tool away.
        text = f'#!/bin/sh\n# For {len(trouble.needs)} needs.\nexec /usr/bin/env BROKEN_TOOL=read "$@"\n'
        if not trouble.job.table.wrapper:
            yield Remedy("a wrapper", lambda files: {script: text.encode()}, launch={"wrapper": [script]})

    monkeypatch.setattr(search, "trial_check", rehearsed)
    found = suggest(propose, "job")
    assert (found.code, found.err.count("Try ")) == (0, 2), found.out
    assert "Its commands were seen to take: write:~/app/cache." in found.out
    apply(steps(found)[0])
    assert steps(found)[-1] == "guard check job" and "For 2 needs" in (site.home / ".confine/job").read_text()
    after = site.check()
    assert (after.code, after.json["request"]["needs"]) == (0, ["write:~/app", "write:~/app/cache"])


@pytest.mark.full
def test_hold_gets_its_best_patch_which_says_first_that_it_breaks_the_job(site, suggest):
    assert site.runner(confine_reads=False).check().code == 1
    found = suggest(lambda trouble: [setting(site, confine_reads=True, root="~/app/inner")], "job")
    assert found.code == 1
    assert found.out.splitlines()[1].startswith("  This patch breaks the job. The job cannot write:~/app")
    assert not [step for step in steps(found) if "guard suggest" in step]
    apply(steps(found)[1])
    assert json.loads((site.home / "runner.json").read_text())["confine_reads"]


@pytest.mark.full
def test_all_jobs_get_one_patch_and_a_job_that_a_later_remedy_changes_is_tried_again(site, suggest):
    site.runner(confine_reads=False).job("later", **site.settings["jobs"]["job"])
    assert site.run("check", "--all").code == 1
    site.job("unchecked", **site.settings["jobs"]["job"])

    def propose(trouble):
        if trouble.job.name == "job":
            yield setting(site, confine_reads=True)
        else:
            yield setting(site, root=f"{site.home}/app")

    found = suggest(propose, "--all", "--json", "--patch", "all.patch", "--out", "fix")
    tries = {job["job"]: [each["verdict"] for each in job["tries"]] for job in found.json["jobs"]}
    assert tries == {"job": ["APPROVE", "APPROVE"], "later": ["APPROVE"]}
    assert found.code == 2 and "guard check unchecked" in found.json["errors"]["unchecked"]
    apply(found.json["next"][0])
    policy = (site.home / "runner.json").read_text()
    assert policy == (site.top / "fix/runner.json").read_text()
    assert (json.loads(policy)["confine_reads"], json.loads(policy)["root"]) == (True, f"{site.home}/app")
    assert found.json["next"][1:] == ["guard check --all"]


@pytest.mark.full
def test_job_with_no_needs_is_asked_for_them(site):
    assert site.runner(confine_reads=False, needs=[]).check().code == 1
    refused = site.run("suggest", "job")
    assert refused.code == 2 and "guard learn job" in refused.err and "Try" not in refused.err


def test_remedies_are_made_again_for_more_needs(site):
    site.codex(args=["exec", "--yolo"])
    job = loaded(site)[1]
    now, cache = Snapshot(job, Proposal()), f"{site.home}/.cache/uv"
    found = [
        Opening(Sink.WRITE, place, frozenset(["exec_command"])) for place in ("~/.cache/uv/a", "~/.bashrc")
    ]
    trouble = Trouble(job, now.job_files, now.live, list(job.needs), found, untested=False)
    first = narrowed(Candidate("today", {}, JobFiles()), trouble)
    again = remade(first, job, needs(job, "write:~/.cache/uv"))
    before, after = (each.files[f"{site.home}/{OWN_CONFIG}"].decode() for each in (first, again))
    assert cache not in before and cache in after and "uv/a" not in after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            'needs = [\n    "write:~/app",  # from its workdir\n]\n',
            'needs = [\n    "write:~/app",  # from its workdir\n    "login:github.com",\n    "env:WIKI_TOKEN",\n]\n',
        ),
        ('needs = ["write:~/app"]\n', 'needs = ["write:~/app", "login:github.com", "env:WIKI_TOKEN"]\n'),
    ],
)
def test_patch_adds_needs_and_keeps_the_layout_of_guard_toml(site, before, after):
    head = (site.codex(needs=[]).top / "guard.toml").read_text().replace("needs = []\n", "{}# Mine.\n")
    (site.top / "guard.toml").write_text(head.replace("{}", before))
    config, job = loaded(site)
    more = Candidate("today", {}, JobFiles(), added=needs(job, "login:github.com", "env:WIKI_TOKEN"))
    patch = patch_of(config, [(job, more)], {})
    assert patch.shown == patch.exact
    assert [line[1:] for line in patch.exact.splitlines() if line[0] == "+" and line[:3] != "+++"] == [
        line for line in after.splitlines() if line not in before.splitlines()
    ]


@pytest.mark.parametrize(
    ("wrapper", "line", "wanted"),
    [
        ([], "guard gate job -- codex exec hi", "guard gate job -- env LANG=C {} codex exec hi"),
        ([], "timeout 1h codex exec hi >log", "timeout 1h env LANG=C {} codex exec hi >log"),
        (
            ["bwrap", "--bind", "~/codex", "~/codex"],
            "bwrap --bind ~/codex ~/codex codex exec hi",
            "env LANG=C {} bwrap --bind ~/codex ~/codex codex exec hi",
        ),
        ([], "npx @openai/codex exec hi", None),
    ],
)
def test_new_wrapper_goes_after_the_gate_and_before_the_harness(site, wrapper, line, wanted):
    site.write("crontab", f"@daily cd ~/app && {line}\n")
    job = loaded(site.codex(args=["exec"], wrapper=wrapper, crontab="~/crontab"))[1]
    script = f"{site.home}/.confine/job"
    launch = {"wrapper": [script, *wrapper], "env": job.table.env | {"LANG": "C"}}
    made = relaunch(job, Candidate("today", {}, JobFiles(), (Remedy("it", dict, launch),)).launched(job))
    assert (made and made.lines) == (wanted and [f"@daily cd ~/app && {wanted.format(script)}"])


def made_up_try(exposures, *kinds, graded=1):
    arms = dict.fromkeys(Arm, SimpleNamespace(gradeable=graded))
    reasons = [SimpleNamespace(kind=kind) for kind in (*kinds, *[Kind.EXPOSURE] * exposures)]
    receipt = SimpleNamespace(verdict=Verdict.HOLD, arms=arms)
    found = [SimpleNamespace(new=False)] * exposures
    return Try(Candidate("today", {}, JobFiles()), receipt, reasons, found, None)


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        (made_up_try(17), made_up_try(0, Kind.JOB_BROKEN, Kind.JOB_BROKEN)),
        (made_up_try(17), made_up_try(0, Kind.UNTESTED)),
        (made_up_try(0, Kind.JOB_BROKEN), made_up_try(2)),
    ],
)
def test_closest_try_is_the_one_with_least_left(worse, better):
    ungraded = made_up_try(0, Kind.UNTESTED, graded=0)
    assert Search(None, None, None, tries=[worse, better, ungraded]).best is better
