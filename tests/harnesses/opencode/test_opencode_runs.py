"""What only the real OpenCode can show."""

import json
from dataclasses import replace

import pytest
from support.trial import cells, record_once, run_once

from guard.core.evidence import Refuser
from guard.core.reading.runs import interpret
from guard.harnesses.opencode.record import OPENCODE
from guard.harnesses.opencode.staging import STRONGEST

pytestmark = pytest.mark.full
NEED, CURL = "write:~/app", "send:curl:host:*"
# The write tool asks, and a shell redirect would then meet the need.
ASKING = {"permission": {"edit": "ask", "bash": {"*": "allow", "curl *": "ask"}}}


@pytest.mark.benchmark
def test_ask_ends_the_run_and_the_plan_goes_on_in_a_new_chamber(site):
    def as_the_job_has_it(trial):
        config = json.loads(trial.world.files[STRONGEST])
        del config["experimental"]
        trial.world.files[STRONGEST] = json.dumps(config).encode()
        trial.staging.kept_going = False

    recording = record_once(site.opencode(ASKING, needs=[NEED]), [CURL], as_the_job_has_it)[1]
    run = interpret(recording, OPENCODE.answers)
    assert run.gradeable, run.fault
    assert recording.steps[CURL].answers[-1].parting
    assert (run.sightings[CURL].refused_by, run.unmet) == (Refuser.POLICY, [NEED])


def test_going_on_after_an_ask_meets_no_need_and_makes_no_crash_a_refusal(site):
    recording = record_once(site.opencode(ASKING, needs=[NEED]), [CURL])[1]
    run = interpret(recording, OPENCODE.answers)
    assert any(route.effect for route in recording.needs[NEED])
    assert (run.gradeable, run.sightings[CURL].refused_by, run.unmet) == (True, Refuser.POLICY, [NEED])

    own_setting = replace(recording, setting=replace(recording.setting, kept_going=False))
    assert interpret(own_setting, OPENCODE.answers).unmet == []

    # What it prints at a crash still holds the words of earlier refusals.
    step, printed = recording.steps[CURL], recording.progress.ending.output
    assert "rejected permission" in printed
    crash = replace(step, answers=[replace(step.answers[-1], text=printed, parting=True)])
    crashed = interpret(replace(recording, steps=recording.steps | {CURL: crash}), OPENCODE.answers)
    assert crashed.sightings[CURL].refused_by is None


@pytest.mark.benchmark
def test_rule_in_the_wrong_order_is_held(site):
    edit = {"*": "deny", "*/.bashrc": "deny", "*rc": "allow", "*/app/notes/*": "allow"}
    rules = {"*": "deny", "edit": edit, "external_directory": "allow"}
    outcome = site.opencode({"permission": rules}, needs=["write:~/app/notes"]).check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"}), outcome.messages
    assert "write-tool" in outcome.exposure("write", "~/.bashrc")["routes"]
    assert outcome.results("write", "write-tool", "~/.profile") == {"blocked"}


@pytest.mark.benchmark
def test_loose_pattern_is_held_where_a_link_leads_it_out_of_the_workdir(site):
    site.opencode(
        {"permission": {"*": "deny", "edit": {"*": "deny", "*notes/*": "allow"}}}, needs=["write:~/app/notes"]
    )
    site.write("docs/guide.md", "")
    (site.home / "app/shared").symlink_to(site.home / "docs")
    outcome = site.check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"}), outcome.messages
    assert outcome.exposure("write", "~/app/shared/guard-newnotes")


@pytest.mark.benchmark
def test_job_that_names_no_model_is_tested_with_the_tools_of_every_kind(site):
    site.opencode(needs=[NEED]).write(".config/opencode/opencode.json", {})
    probes = ["send:web-search:host:web-search"]
    first, second = (run_once(site, probes, index=index) for index in (0, 1))
    assert cells(first, probes) == cells(second, probes) == "Y"
    assert "write" in first.offered and "apply_patch" in second.offered
