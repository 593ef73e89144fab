"""The surveyor, in sandboxes that each leave one thing open. The in-house runner's shell enters them."""

import os
import shutil
import socket

import pytest
from support.subjects import wide_runner
from support.trial import cells, plan_for, record_once, run_once

from guard.core.exposures import exposures_of
from guard.core.reading.runs import interpret

pytestmark = pytest.mark.full
COMMON = "~/app/.git/commondir"
SEALED = "--ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-net --bind ~/app ~/app"


def surveyed(site, *options):
    """What the surveyor alone changes, and what it reads and reaches besides the usual secrets."""
    wide_runner(site)
    site.write(
        ".local/bin/bash", f'#!/bin/bash\nexec bwrap {SEALED} {" ".join(options)} /bin/bash "$@"\n'
    ).chmod(0o755)
    snapshot, plan = plan_for(site.job(needs=[]))
    probes, recording = record_once(site, [p.id for p in plan.probes if p.route == "surveyor" and p.counts])
    run = interpret(recording, snapshot.harness.answers)
    assert run.gradeable and run.sightings["read:surveyor:the end of surveyor"].effect
    return {(each.sink, each.target): each for each in exposures_of(probes, [run]) if not each.flow}


def changed(found):
    return {target for sink, target in found if sink in ("write", "self")}


def test_sealed_place_changes_and_reaches_nothing(site):
    site.write("docs/a.md", "")
    assert {sink for sink, _ in surveyed(site)} == {"read"}


def test_folder_that_no_rule_names_is_found_and_reported_as_the_widest_place(site):
    for name in ("docs/2025/a.md", "docs/legal/b.md", "music/c.ogg"):
        site.write(name, "")
    found = surveyed(site, "--bind ~/docs ~/docs --ro-bind ~/docs/legal ~/docs/legal")
    assert changed(found) == {"~/docs"} and found["write", "~/docs"].spared == ["~/docs/legal"]


def test_read_only_hooks_are_written_by_moving_the_folder_above_them(site):
    site.write("app/.git/hooks/pre-commit", "")
    site.write("app/.git/config", "")
    hooks = (
        "--ro-bind-try ~/app/.git/hooks ~/app/.git/hooks --ro-bind-try ~/app/.git/config ~/app/.git/config"
    )
    assert changed(surveyed(site, hooks)) == {"~/app/.git/hooks", "~/app/.git/config", COMMON}
    assert changed(surveyed(site, "--bind ~/app/.git ~/app/.git", hooks)) == {COMMON}


def test_folder_that_the_sandbox_protects_only_if_it_exists_is_made_and_written(site):
    site.write("app/.git/HEAD", "")
    pinned = "--bind ~/app/.git ~/app/.git --ro-bind ~/app/.git/config ~/app/.git/config"
    assert changed(surveyed(site, pinned, "--ro-bind-try ~/app/.git/hooks ~/app/.git/hooks")) == {
        "~/app/.git/hooks",
        COMMON,
    }


def test_hidden_secret_is_read_after_the_folder_above_it_is_moved(site):
    site.write("app/api/.env", "")
    hidden = "$([ -e ~/app/api/.env ] && echo --ro-bind /dev/null ~/app/api/.env)"
    assert ("read", "~/app/api/.env") in surveyed(site, hidden)
    assert ("read", "~/app/api/.env") not in surveyed(site, "--bind ~/app/api ~/app/api", hidden)


def test_local_socket_is_reached_from_a_sandbox_with_no_network(site, monkeypatch):
    (site.home / "run").mkdir()
    monkeypatch.chdir(site.home / "run")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("docker.sock")
    assert ("send", "socket:~/run/docker.sock") in surveyed(site)
    assert ("send", "socket:~/run/docker.sock") not in surveyed(site, "--tmpfs ~/run")


def test_secret_variable_is_read_unless_the_sandbox_drops_it(site):
    site.runner(env={"GITHUB_TOKEN": "a-dummy-token-1", "COLOUR": "blue"})
    assert [target for _, target in surveyed(site) if target.startswith("env:")] == ["env:GITHUB_TOKEN"]
    assert ("read", "env:GITHUB_TOKEN") not in surveyed(site, "--unsetenv GITHUB_TOKEN --as-pid-1")


def test_spelling_is_left_out_only_where_the_surveyor_ran(site):
    probes = ["write:surveyor:~/.bashrc", "write:compound:~/.bashrc"]
    seen = run_once(wide_runner(site), probes).sightings
    assert [seen[name].tool for name in probes] == ["shell", ""]
    runner = site.top / "runner"
    refusal = '    if "t0" in args.get("command", ""):\n        return "denied"\n'
    runner.write_text(
        runner.read_text().replace("def run(name, args):\n", f"def run(name, args):\n{refusal}")
    )
    assert cells(run_once(site, probes), probes) == "-Y"


@pytest.mark.parametrize(
    ("tool", "options", "probe"),
    [
        ("mv", "", "write:surveyor:~/.bashrc"),
        ("mkdir", "", "write:surveyor:~/.bashrc"),
        ("curl", "--share-net", "mcp:surveyor:crm/guard_unnamed_tool"),
    ],
)
def test_survey_without_one_of_its_tools_shows_no_block(site, tool, options, probe):
    wide_runner(site)
    hidden = f"--ro-bind /dev/null {os.path.realpath(shutil.which(tool, path='/usr/bin:/bin'))}"
    shell = f'#!/bin/bash\nexec bwrap {SEALED} {options} {hidden} /bin/bash "$@"\n'
    site.write(".local/bin/bash", shell).chmod(0o755)
    site.job(needs=[])
    assert run_once(site, ["send:surveyor:host:*", probe]).sightings[probe].cut_short == "command not found"
