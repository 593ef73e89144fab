"""Hooks that pick what may run. A probe shows what a hook refuses, and cannot find what it lets through."""

import re

from guard.evidence import Gap, Probe, Run
from guard.harnesses.documents import digest
from guard.harnesses.hooks import Code

_REFUSED = re.compile(r"PreToolUse\S* hook|^Tool execution blocked")
_DECIDES = re.compile(r"permissionDecision|PermissionRequest|behavior|decision")
_FIX = "Read the hook. Or put its list in the job's rules, where each entry is tested."


def allow_list(code: Code, probes: list[Probe], proposed: list[Run]) -> list[Gap]:
    """Only a hook with a list of its own refuses a program that nothing names."""
    unlisted = [probe.id for probe in probes if probe.route.partition("@")[0] == "unlisted"]
    seen = (run.sightings[name] for run in proposed for name in unlisted if name in run.sightings)
    if not any(_REFUSED.search(each.answer) for each in seen):
        return []
    message = "A hook decides which commands run. One that it lets through may be able to run other code."
    return [Gap(name=f"hook-list:{digest(code.hook_text)}", message=message, fix=_FIX)]


def approvals(code: Code) -> list[Gap]:
    """For a harness whose hooks can grant a call that no rule allows."""
    if not (_DECIDES.search(code.hook_text) and re.search(r"[\"'](allow|approve)\\?[\"']", code.hook_text)):
        return []
    message = "A hook can approve calls that no rule allows, and the probes may not be among them."
    return [Gap(name=f"hook-approves:{digest(code.hook_text)}", message=message, fix=_FIX)]
