"""What stops a gated line before its gate starts. `doctor` says so before a start is missed."""

import os
import shutil

from guard.policy.paths import tilde
from guard.policy.shell import Command, Doubt, Reading

_CRONS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
"""The longest that a cron gives."""


def obstacle_before(gating: Command, reading: Reading, home: str) -> str:
    """It follows the place of the line. Empty unless the text leaves no doubt."""
    if any(each.kind is Doubt.SYNTAX and not each.script for each in reading.unresolved):
        return "does not parse as shell, as with an open quote"
    started = (each.words[0] for each in reading.commands if each.opened and not each.wrappers)
    if gating.script in started and not os.access(gating.script, os.X_OK):
        return f"starts {tilde(gating.script, home)}, which is not executable"
    guard = next((word for word in gating.wrappers if os.path.basename(word) == "guard"), "")
    earlier = reading.commands[: reading.commands.index(gating)]
    unsure = any(each.kind in (Doubt.CODE, Doubt.VARIABLE) for each in gating.unresolved)
    if not guard or "$" in guard or "-m" in gating.wrappers[: gating.wrappers.index(guard)]:
        return ""
    if guard.startswith("/") and not shutil.which(guard):
        return f"starts {tilde(guard, home)}, which is no program"
    if unsure or any(each.opened for each in earlier):
        return ""
    if guard == "guard" and not shutil.which(guard, path=gating.env.get("PATH", _CRONS_PATH)):
        return "starts `guard`, which is not on that line's PATH"
    if gating.opened or any(os.path.basename(each.words[0]) == "mkdir" for each in earlier):
        return ""
    folders = (os.path.dirname(path) for path in reading.written if path.startswith("/"))
    missing = next((folder for folder in folders if not os.path.isdir(folder)), "")
    return missing and f"writes to a file in {tilde(missing, home)}, which is no folder"
