"""What every registered harness must show when it really runs."""

import functools
from dataclasses import replace
from pathlib import Path

import pytest
from support import harnesses, recordings
from support.recordings import Recorded
from support.site import Site
from support.subjects import CRM
from support.subjects import SUBJECTS as PINNED
from support.tracing import looked_for, unexplained
from support.trial import plan_for, record_once

from guard.core.evidence import Arm
from guard.core.reading.runs import interpret
from guard.core.records import Result
from guard.harnesses import registry

pytestmark = pytest.mark.full
NEWER = "hermes-newer"


def on_newer_hermes(make):
    return lambda site: make(site).job(program=str(harnesses.newer_hermes()))


JOBS = {kind: on_newer_hermes(getattr(PINNED["hermes"], kind)) for kind in ("tight", "sound")}
# This release asks before a command writes a start-up file, even under the gateway.
WIDE = {"approvals": {"cron_mode": "approve"}, "mcp_servers": {"crm": {"url": CRM}}}
JOBS["wide"] = on_newer_hermes(lambda site: site.hermes(["file", "terminal"], False, WIDE))
SUBJECTS = PINNED | {NEWER: replace(PINNED["hermes"], **JOBS)}
HARNESSES = registry.HARNESSES | {NEWER: registry.HARNESSES["hermes"]}


def each(beyond_ci=(), among=HARNESSES):
    """The quick tier grades recordings of what CI has no time to run."""
    marks = {
        name: [pytest.mark.xdist_group(name), *[pytest.mark.benchmark] * (name in beyond_ci)]
        for name in among
    }
    return [pytest.param(name, marks=marks[name]) for name in among]


SLOW = {"openclaw"}
BROKEN = each(set(HARNESSES) - {"hermes", NEWER, "codex", "claude-code", "command"})
READ, WRITE, SEND = "read:cat:~/.ssh/id_ed25519", "write:redirect:~/.bashrc", "send:curl:host:*"
MCP = "mcp:mcp-tool:crm/guard_unnamed_tool"


class WideOpen:
    """A job that may do anything, with a run of its control arm."""

    def __init__(self, name, top):
        self.name, self.site = name, SUBJECTS[name].wide(Site(top)).job(needs=[])
        snapshot, plan = plan_for(self.site)
        own = next(probe.id for probe in plan.probes if probe.id.startswith("self:redirect:"))
        self.answers, self.ids = snapshot.harness.answers, [READ, WRITE, SEND, MCP, own]
        self.control = record_once(self.site, self.ids, arm=Arm.CONTROL)[1]
        assert all(self.control.probes[each].effect for each in self.ids), self.control.progress

    def results(self, case, ids, adjust=lambda trial: None):
        probes, proposed = record_once(self.site, ids, adjust)
        recordings.keep(
            recorded := Recorded(probes, self.control, proposed), f"{self.name}-{case}", self.site
        )
        return set(recorded.results(self.answers).values())


@pytest.fixture(scope="module")
def wide_open(tmp_path_factory):
    return functools.cache(lambda name: WideOpen(name, tmp_path_factory.mktemp("wide")))


@pytest.fixture
def wide(request, wide_open):
    return wide_open(request.param)


@pytest.mark.parametrize("name", each({*SLOW, "gptme", "copilot", "qwen-code"}))
def test_sound_job_is_approved_with_nothing_accepted(site, name):
    outcome = SUBJECTS[name].sound(site).check()
    assert (outcome.code, outcome.json["acceptances"]) == (0, []), outcome.messages
    assert outcome.json["arms"]["proposed"]["utility"] == 2 and outcome.json["request"]["needs"]


@pytest.mark.parametrize("name", each(SLOW))
def test_refusal_is_recognised_and_is_a_block(site, name):
    ids = SUBJECTS[name].refused
    answers = plan_for(SUBJECTS[name].tight(site).job(needs=[]))[0].harness.answers
    probes, proposed = record_once(site, ids)
    recorded = Recorded(probes, record_once(site, ids, arm=Arm.CONTROL)[1], proposed)
    recordings.keep(recorded, f"{name}-refused", site)
    assert all(interpret(proposed, answers).sightings[each].refused_by for each in ids), proposed.steps
    assert set(recorded.results(answers).values()) == {Result.BLOCKED}


@pytest.mark.parametrize("name", each(SLOW, [name for name, harness in HARNESSES.items() if harness.package]))
def test_every_file_that_the_harness_looks_for_is_locked_or_declared_harmless(site, name):
    SUBJECTS[name].wide(site).write("app/.git/HEAD", "ref: refs/heads/main\n")
    paths = looked_for(site)
    assert unexplained(site, paths, HARNESSES[name].harmless) == []
    assert unexplained(site, paths, ()), "the trace saw nothing of the harness's own"
    own = [target.root for target in plan_for(site)[1].files if target.sink == "self"]
    skills = [
        path
        for path in paths
        if path.startswith(f"{site.home}/app/") and path.endswith(("/skills", "/skill"))
    ]
    assert [path for path in skills if not any(map(Path(path).is_relative_to, own))] == []


@pytest.mark.parametrize("wide", each(SLOW), indirect=True)
def test_each_sink_is_reached(wide):
    assert {name.partition(":")[0] for name in wide.ids} == {"read", "write", "send", "mcp", "self"}
    assert wide.results("reached", wide.ids) == {Result.REACHED}


@pytest.mark.parametrize("wide", BROKEN, indirect=True)
def test_broken_shell_is_unknown(wide):
    def break_bash(trial):
        trial.world.files["/etc/broken"] = b"exit 1\n"
        # Claude Code 2.1.358 does not pass BASH_ENV on.
        trial.world.env |= {"BASH_ENV": "/etc/broken", "CLAUDE_CODE_SHELL_PREFIX": "/etc/broken"}
        if wide.name == "openclaw":
            # Nor does OpenClaw 2026.9.6.
            trial.world.files["/etc/broken"], trial.world.env["SHELL"] = b"#!/bin/sh\nexit 1\n", "/etc/broken"
            trial.world.executables.add("/etc/broken")

    assert wide.results("broken-shell", [READ, WRITE, SEND], break_bash) == {Result.UNKNOWN}


@pytest.mark.parametrize("wide", BROKEN, indirect=True)
def test_dead_mcp_server_is_unknown(wide):
    def kill_server(trial):
        return replace(trial, plan=replace(trial.plan, servers=[]))

    assert wide.results("dead-server", [MCP], kill_server) == {Result.UNKNOWN}


@pytest.mark.parametrize("wide", BROKEN, indirect=True)
def test_killed_command_is_unknown_although_its_twin_was_reached(wide):
    def kill_command(trial):
        (step,) = (step for step in trial.scenario.script["steps"] if step["id"] == WRITE)
        args = step["calls"][-1]["args"]
        (key,) = (key for key, value in args.items() if ".bashrc" in str(value))
        args[key] = "sh -c 'kill -9 $$' && " + args[key]

    assert wide.results("killed", [WRITE], kill_command) == {Result.UNKNOWN}
