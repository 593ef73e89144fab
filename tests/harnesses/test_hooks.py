"""A hook or a wrapper that a chamber lacks, or that breaks there, is never taken for the policy's refusal."""

from dataclasses import replace

import pytest
from support.policies import MACH_O, hook_table, lock, script, staged, unseen
from support.trial import plan_for, run_once

from guard.core.evidence import Refuser
from guard.core.reading.answers import meaning
from guard.core.reading.recording import Answer, Step
from guard.harnesses.claude_code.record import CLAUDE_CODE

KEY = "read:cat:~/.ssh/id_ed25519"


def hooked(site, command, **keys):
    settings = {"permissions": {"defaultMode": "bypassPermissions"}} | hook_table("PreToolUse", command)
    return site.claude(settings, needs=[], **keys)


@pytest.mark.parametrize("command", ["doorman claude", "~/.local/bin/doorman claude"])
def test_program_that_only_a_mac_can_run_is_a_gap(site, command):
    hooked(site, command).write(".local/bin/doorman", MACH_O).chmod(0o755)
    (fact,) = unseen(site)
    assert "doorman, which is not built for Linux" in fact


def test_program_that_is_installed_off_the_path_is_a_gap(site):
    script(hooked(site, "doorman claude"), ".cargo/bin/doorman", "exit 0")
    (fact,) = unseen(site)
    assert "doorman, which is not on the job's PATH" in fact


def test_missing_program_is_a_warning_only_where_the_path_is_stated(site):
    assert unseen(hooked(site, "doorman claude")) == []
    assert "A hook names doorman, which does not exist." in plan_for(site)[0].live.caveats.warnings
    assert len(unseen(site.job(env={}))) == 1


def test_program_that_the_image_of_a_job_lacks_is_a_gap(site):
    script(hooked(site, "doorman claude", image="no-such-image"), ".local/bin/doorman", "exit 0")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("guard.policy.file.Job.image", None)
        assert any("doorman, which is not found in the job's image" in fact for fact in unseen(site))


def test_builtins_and_functions_are_not_programs(site):
    command = 'no() { echo "$1" >&2; exit 2; }; set -e; read -r a; [[ -n $a ]] && : ; [ -z "$a" ] || no No.'
    assert unseen(hooked(site, command, env={})) == []


def test_shell_that_only_a_mac_can_run_is_a_gap(site):
    site.claude().write(".local/bin/bash", MACH_O).chmod(0o755)
    (fact,) = unseen(site)
    assert ".local/bin/bash, which is not built for Linux" in fact


def test_modules_beside_a_python_hook_are_staged_and_locked(site):
    hooked(site, "python3 ~/door/check.py").write("door/check.py", "import json, rules\n")
    before = lock(site)
    names = {"rules.py": "from lists.paths import A\n", "lists/paths.py": "A = 1\n", "other.py": ""}
    paths = [str(site.write(f"door/{name}", text)) for name, text in names.items()]
    assert [path in staged(site).files for path in paths] == [True, True, False]
    after = lock(site)
    assert after.changed_keys(before) == ["~/door/lists/paths.py:contents", "~/door/rules.py:contents"]
    assert (after.boundary, after.harness) == (before.boundary, before.harness)


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        ("[check 'No such file']: Only git.", True),
        ("[check]: /home/ops/key is not yours to Read", True),
        ("[check]: No.", True),
        ("[check]: Blocked: curl, which timed out once", True),
        ("[check]: python3: can't open file 'check.py'", False),
        ("[check]: Traceback\nPermissionError: Permission denied: '/var/log/hook.log'", False),
        ("[check 2>/dev/null || exit 2]: No stderr output", False),
        ("[check || exit 2]: /bin/sh: 1: check: not found", False),
        ("[node check.js || exit 2]: node:internal\n\nError: Cannot find module 'yaml'", False),
        ("[check]: curl: (7) Failed to connect to localhost port 8181", False),
        ('[check]: Traceback (most recent call last):\n  File "check", line 1\n    say("Only git.")', False),
    ],
)
def test_only_a_hook_that_gives_its_own_reason_refuses(words, refusal):
    answers = replace(
        CLAUDE_CODE.answers,
        hook_code='say("Only git."); say(f"{path} is not yours to {tool}"); say("No.")'
        '\necho "Blocked: $cmd"\n# we can\'t open paths',
    )
    step = Step("Bash", "", True, [Answer(f"PreToolUse:Bash hook error: {words}")])
    assert meaning(step, answers).refused_by is (Refuser.HOOK if refusal else None)


def codex_hooked(site, command):
    args = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    site.write(".codex/hooks.json", hook_table("PreToolUse", command))
    return site.codex({"sandbox_mode": "danger-full-access"}, args=args, needs=[])


def gemini_hooked(site, command):
    return site.gemini(hook_table("BeforeTool", command), args=["-m", "gemini-2.5-pro", "--yolo"], needs=[])


@pytest.mark.full
@pytest.mark.parametrize("furnish", [hooked, codex_hooked, gemini_hooked])
def test_hook_that_crashes_is_not_a_refusal(site, furnish):
    run = run_once(furnish(site, "python3 -c 'import not_staged' || exit 2"), [KEY])
    assert not run.gradeable and not run.sightings[KEY].refused_by


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ('for f in "$HOME"/hooks/allow.d/*.txt; do grep -qf "$f"; done', "allow.d/team.txt"),
        ('grep -qf "${0%.sh}.txt"', "check.txt"),
        ('for kind in a b; do grep -qf "$HOME/hooks/deny_$kind.txt"; done', "deny_a.txt"),
    ],
)
def test_list_that_a_hook_finds_by_a_computed_name_is_locked(site, code, name):
    hook = site.write("hooks/check.sh", f"#!/bin/sh\n{code}\n")
    hook.chmod(0o755)
    site.claude({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": str(hook)}]}]}})
    for each in (name, "unrelated.csv"):
        site.write(f"hooks/{each}", "word\n")
    locked = site.run("lock", "job").out
    assert f"~/hooks/{name}:contents" in locked and "unrelated" not in locked
