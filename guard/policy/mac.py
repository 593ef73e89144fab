"""Where a Mac differs from the Linux of a chamber."""

import contextlib
import functools
import platform
import plistlib
import re
import subprocess
import sys
from pathlib import Path

from guard.text import short_id

_GUARDED = ("Desktop", "Documents", "Downloads", "Library", "Movies", "Music", "Pictures")
_IOREG = ("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
_LOGIN_WINDOW = Path("/Library/Preferences/com.apple.loginwindow.plist")


def is_mac() -> bool:
    return sys.platform == "darwin"


def guarded_folders(home: str) -> set[str]:
    """To list one of these, or a folder in it, brings up a dialog. Under launchd, nobody is there to answer."""
    return {f"{home}/{name}" for name in _GUARDED} if is_mac() else set()


def machine_name() -> str:
    """A Mac takes its host name from the network that it is on, so it goes by its hardware."""
    return (is_mac() and _hardware_name()) or platform.node()


@functools.cache
def _hardware_name() -> str:
    with contextlib.suppress(OSError):
        listed = subprocess.run(_IOREG, capture_output=True, env={}, check=False).stdout
        if found := re.search(rb'"IOPlatformUUID" = "([\w-]+)"', listed):
            return short_id("mac", found[1].decode())
    return ""


def logs_in_by_itself() -> bool:
    """Launch agents start at a login, and not when the machine does."""
    with contextlib.suppress(OSError, ValueError):
        return bool(plistlib.loads(_LOGIN_WINDOW.read_bytes()).get("autoLoginUser"))
    return False
