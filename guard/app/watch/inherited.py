"""A gate is started in its job's surroundings. Its command gets them unchanged, and it must alert in spite of them."""

import contextlib
import os
import pwd
import re
import select
import shutil
import stat
import tempfile
from dataclasses import dataclass

from guard.app.watch.destinations import DSN_VARIABLE, URLS_VARIABLE

_SILENT_PIPE_SECONDS = 10
"""Longer than a harness itself waits for its prompt there."""
_ROUTING = re.compile(r"(?i)(https?|all)_proxy|ssl_cert_(file|dir)|(requests|curl)_ca_bundle")


@dataclass(frozen=True)
class Inherited:
    env: dict[str, str]
    """Without the alert addresses, which are not the job's to see."""
    umask: int


def set_aside() -> Inherited:
    """Keep the job's surroundings for its command, and mend those in which the gate could send no alert."""
    env = {name: value for name, value in os.environ.items() if name not in (DSN_VARIABLE, URLS_VARIABLE)}
    umask = os.umask(0o077)
    os.umask(umask & 0o077)
    if not os.path.isabs(os.environ.get("HOME", "")):
        os.environ["HOME"] = _login_home() or "/nonexistent"
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir("/")
    return Inherited(env, umask)


def standard_input() -> str | None:
    """What the command will read there. A pipe is emptied into a file, which takes its place.

    None for a pipe that stays silent, which is left as it is.
    """
    with contextlib.suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            if not select.select([0], [], [], _SILENT_PIPE_SECONDS)[0]:
                return None
            with tempfile.TemporaryFile() as spool, open(0, "rb", closefd=False) as pipe:
                shutil.copyfileobj(pipe, spool)
                spool.seek(0)
                os.dup2(spool.fileno(), 0)
        if stat.S_ISREG((found := os.fstat(0)).st_mode):
            return os.fsdecode(os.pread(0, found.st_size, os.lseek(0, 0, os.SEEK_CUR)))
    return ""


def return_home() -> None:
    """Undo a HOME that was moved for the job's sake, unless the place of the guard's own files was chosen too."""
    if "XDG_STATE_HOME" not in os.environ and (home := _login_home()):
        os.environ["HOME"] = home


def drop_routing() -> bool:
    """Stop using the job's proxy and certificates, which may not serve for alerts. Returns whether it had any."""
    names = list(filter(_ROUTING.fullmatch, os.environ))
    for name in names:
        del os.environ[name]
    return bool(names)


def _login_home() -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.geteuid()).pw_dir
    return ""
