"""A user service that keeps the watcher running. It is printed, for the operator to install."""

import plistlib
import re
from pathlib import Path

from guard.watch.locate import guard_command, guard_environment

LABEL = "agent-policy-guard.watch"


def systemd_unit(config: Path) -> str:
    command = " ".join(_quoted(word).replace("$", "$$") for word in [*guard_command(config), "watch"])
    variables = "\n".join(f"Environment={_quoted(f'{k}={v}')}" for k, v in guard_environment().items())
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


def launchd_plist(config: Path) -> str:
    agent = {
        "Label": LABEL,
        "ProgramArguments": [*guard_command(config), "watch"],
        "EnvironmentVariables": guard_environment(),
        "RunAtLoad": True,
        "KeepAlive": True,
        "ThrottleInterval": 30,
        "StandardErrorPath": str(Path.home() / "Library/Logs/guard-watch.log"),
    }
    return plistlib.dumps(agent).decode()


def _quoted(word: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return '"' + escaped.replace("%", "%%") + '"'
