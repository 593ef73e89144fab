"""Which of a launch's variables nobody has vouched for.

No pattern knows every secret, and no list every switch of a harness. So a variable passes only if the job names it, or
if the system sets it.
"""

import os
import re
from collections.abc import Callable, Mapping

from guard.policy.credentials import is_switch
from guard.policy.secrets import DUMMY, secret_variable
from guard.text import some

LAUNCHDS_LOGIN = {"SSH_AUTH_SOCK": DUMMY}
"""Every launch agent gets this, with another value after each restart. It leads to the operator's SSH keys."""

_OF_SHELLS_AND_CRON = """
_ PWD OLDPWD SHLVL HOME SHELL PATH MANPATH INFOPATH USER USERNAME LOGNAME HOSTNAME TMPDIR TZ CRON_TZ RANDOM_DELAY MAIL
MAILTO MAILFROM LANG LANGUAGE LC_ALL LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT LC_MESSAGES
LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME TIME_STYLE EDITOR VISUAL PAGER TERM COLORTERM LS_COLORS
COLUMNS LINES SSH_CLIENT SSH_CONNECTION SSH_TTY SUDO_USER SUDO_UID SUDO_GID SUDO_COMMAND
"""
_OF_SYSTEMD = """
INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET MANAGERPID MANAGERPIDFDID SYSTEMD_EXEC_PID WATCHDOG_PID WATCHDOG_USEC
TRIGGER_UNIT TRIGGER_PATH TRIGGER_TIMER_MONOTONIC_USEC TRIGGER_TIMER_REALTIME_USEC MEMORY_PRESSURE_WATCH
MEMORY_PRESSURE_WRITE DBUS_SESSION_BUS_ADDRESS DEBUGINFOD_URLS RUNTIME_DIRECTORY STATE_DIRECTORY CACHE_DIRECTORY
LOGS_DIRECTORY CONFIGURATION_DIRECTORY
"""
_OF_DESKTOPS = """
XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CONFIG_DIRS XDG_DATA_DIRS XDG_RUNTIME_DIR XDG_SEAT
XDG_CURRENT_DESKTOP XDG_MENU_PREFIX XDG_SESSION_CLASS XDG_SESSION_DESKTOP XDG_SESSION_ID XDG_SESSION_TYPE DISPLAY
WAYLAND_DISPLAY XAUTHORITY XMODIFIERS DESKTOP_SESSION GDMSESSION SESSION_MANAGER GNOME_DESKTOP_SESSION_ID
GNOME_SETUP_DISPLAY GNOME_SHELL_SESSION_MODE GTK_IM_MODULE GTK_MODULES QT_IM_MODULE KDE_SESSION_UID
QT_ACCESSIBILITY IM_CONFIG_PHASE GSM_SKIP_SSH_AGENT_WORKAROUND DEFAULTS_PATH MANDATORY_PATH
"""
_OF_LAUNCHD = (
    "XPC_FLAGS XPC_SERVICE_NAME COMMAND_MODE LaunchInstanceID SECURITYSESSIONID __CF_USER_TEXT_ENCODING"
)
_OF_THE_GUARD = (
    "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY KF_RULE_CACHE_DIR"
)
CERTIFICATES = (
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
    "NODE_EXTRA_CA_CERTS", "PIP_CERT",
)  # fmt: skip
_OF_THE_SYSTEM = frozenset(
    " ".join(
        [_OF_SHELLS_AND_CRON, _OF_SYSTEMD, _OF_DESKTOPS, _OF_LAUNCHD, _OF_THE_GUARD, *CERTIFICATES]
    ).split()
)
_PROXY = re.compile(r"(?i)(https?|all|no)_proxy")
_HOSTS = re.compile(r"(\w+://)?[\w.:*,\[\] -]+(/\d{0,3}([, ][\w.:*,\[\] -]+)?)*")


def unnamed_variables(env: Mapping[str, str], is_named: Callable[[str], bool]) -> str:
    """The difference, in words that quote no value. Empty if there is none."""
    names = [
        name for name, value in sorted(env.items()) if not (is_named(name) or needs_no_name(name, value))
    ]
    return (
        f"has variables that the job's `env` does not name: {some(names)}. "
        f'Unset each, or add it there with its value, or with "{DUMMY}" if it is a secret or a login'
    ) * bool(names)


def needs_no_name(name: str, value: str) -> bool:
    known = name in _OF_THE_SYSTEM or (_PROXY.fullmatch(name) and _HOSTS.fullmatch(value))
    own = name.startswith("GUARD_") and holds_no_secret(value)
    return not value or own or (bool(known) and not secret_variable(name, value))


def holds_no_secret(value: str) -> bool:
    return is_switch(value) or all(map(_names_a_file, value.split(":")))


def _names_a_file(path: str) -> bool:
    """Or one that is still to be made, in a folder that is there. A socket is a way to a service, and no file."""
    if not path.startswith("/"):
        return False
    if os.path.exists(path):
        return os.path.isdir(path) or os.path.isfile(path) or path == os.devnull
    return os.path.dirname(path) != "/" and os.path.isdir(os.path.dirname(path))
