"""A user service that keeps the watcher running. It is printed, for the operator to install."""

import os
import plistlib
import re
import stat
from pathlib import Path
from typing import TextIO

from guard.app.watch.destinations import DSN_VARIABLE, URLS_VARIABLE
from guard.app.watch.locate import guard_command, guard_environment
from guard.errors import GuardError
from guard.policy.unattended import WATCHER_LABEL
from guard.text import some

_ENGINE = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY")


def systemd_unit(config: Path) -> str:
    command = " ".join(_quoted(word).replace("$", "$$") for word in [*guard_command(config), "watch"])
    variables = "\n".join(f"Environment={_quoted(f'{k}={v}')}" for k, v in _variables().items())
    return f"""\
# Save as ~/.config/systemd/user/guard-watch.service, then run:
#   systemctl --user enable --now guard-watch && loginctl enable-linger
[Unit]
Description=Renew guard's receipts, and alert on a HOLD
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{variables}
# GUARD_SENTRY_DSN and GUARD_ALERT_URLS may go in this file.
EnvironmentFile=-%E/guard/alerts.env
Restart=always
RestartSec=30
# The watcher ends its own check, which then removes its chambers.
KillMode=mixed

[Install]
WantedBy=default.target
"""


def print_plist(config: Path, out: TextIO) -> str:
    """launchd reads no file of variables, so the alert addresses go in the plist. Returns what to say of them."""
    addresses = _given(URLS_VARIABLE, DSN_VARIABLE)
    names, note = some(addresses), ""
    if addresses and out.isatty():
        addresses, note = {}, f"Not shown on a terminal: {names}. Redirect this to a file to have them in it."
    elif addresses and stat.S_ISREG(os.fstat(out.fileno()).st_mode):
        try:
            os.fchmod(out.fileno(), 0o600)
        except OSError as error:
            raise GuardError(
                f"watch --launchd: the output would hold {names}, and cannot be made private: {error.strerror}. "
                "Redirect it to a file of your own."
            ) from None
        note = f"The plist holds {names}, so only you can read it."
    elif addresses:
        note = f"The plist holds {names}. Save it so that only you can read it: chmod 600."
    out.write(_plist(config, addresses))
    return note


def _plist(config: Path, addresses: dict[str, str]) -> str:
    agent = {
        "Label": WATCHER_LABEL,
        "ProgramArguments": [*guard_command(config), "watch"],
        "EnvironmentVariables": _variables() | addresses,
        "RunAtLoad": True,
        "KeepAlive": True,
        "ThrottleInterval": 30,
        "StandardErrorPath": str(Path.home() / "Library/Logs/guard-watch.log"),
    }
    return plistlib.dumps(agent).decode()


def _variables() -> dict[str, str]:
    """A service does not get the shell's variables, and would look for another engine."""
    return guard_environment() | _given(*_ENGINE)


def _given(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def _quoted(word: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return '"' + escaped.replace("%", "%%") + '"'
