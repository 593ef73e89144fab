"""Hooks that can grant what no rule allows. A probe shows what a hook refuses, and cannot find what it lets through."""

import re

from guard.harnesses.documents import digest
from guard.harnesses.hooks import Code
from guard.policy.declared import Caveat, Unseen

_DECIDES = re.compile(r"permissionDecision|PermissionRequest|behavior|decision")
_FIX = "Read the hook. Or put its list in the job's rules, where each entry is tested."


def approvals(code: Code) -> list[Caveat]:
    """For a harness whose hooks can grant a call that no rule allows."""
    if not (_DECIDES.search(code.hook_text) and re.search(r"[\"'](allow|approve)\\?[\"']", code.hook_text)):
        return []
    message = "A hook can approve calls that no rule allows, and the probes may not be among them."
    return [Caveat(Unseen.HOOK_APPROVES, subject=f"{digest(code.hook_text)}", fact=message, fix=_FIX)]
