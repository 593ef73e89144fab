"""Read a crontab as cron does, and find the agents that it starts."""

import contextlib
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from guard.app.launches.shell import CronJob, Line, Shell, find_jobs, mentions_agent
from guard.errors import InputError
from guard.policy.file import Job
from guard.policy.reading import decode, read_bytes

__all__ = ["CronJob", "crontab_jobs", "installed_lines", "named_lines", "own_crontab", "read_crontab"]

_SETTING = re.compile(r"""([A-Za-z_]\w*)\s*=\s*(?:"(.*)"|'(.*)'|(.*))""")
_FIELD = r"(?:[\d*,/~#?L-]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat)+"
_ENTRY = re.compile(rf"(@[a-z]+\s+|(?:{_FIELD}\s+){{5}})(.+)", re.IGNORECASE)


def read_crontab(path: str | None, home: str) -> tuple[list[CronJob], list[str]]:
    """The jobs, and a note for each line that may hide one. With no path, the user's own crontab."""
    name, data = path or "crontab", read_bytes(path) if path else own_crontab()
    if data is None:
        raise InputError(f"--crontab: {path}: no such file. Save one with `crontab -l > FILE`.")
    jobs, notes = crontab_jobs(data, name, home)
    return [replace(job, crontab=os.path.abspath(path) if path else "") for job in jobs], notes


def crontab_jobs(data: bytes, name: str, home: str) -> tuple[list[CronJob], list[str]]:
    jobs: list[CronJob] = []
    notes: list[str] = []
    for line in _lines(data, name, home, strict=True):
        found, said = find_jobs(line.text, line.place, line.start, fed=bool(line.given))
        if not (found or said) and mentions_agent(" ".join(line.given)):
            said = [f"{line.place} was left out: it names an agent, but no launch was recognised."]
        hint = " Cron ends a command at a % that has no backslash." if line.given else ""
        jobs += found
        notes += [note + hint for note in said]
    return jobs, notes


def installed_lines(home: str) -> Iterator[Line]:
    """Those of the user's own crontab that can be read."""
    with contextlib.suppress(InputError, OSError):
        yield from _lines(own_crontab(), "crontab", home, strict=False)


def named_lines(job: Job) -> Iterator[Line]:
    """Likewise, of the file that the job's `crontab` names. That may be an old copy of the installed one."""
    if job.table.crontab:
        with contextlib.suppress(InputError, OSError):
            path = job.resolve(job.table.crontab)
            yield from _lines(read_bytes(path) or b"", path, job.home, strict=False)


def _lines(data: bytes, name: str, home: str, *, strict: bool) -> Iterator[Line]:
    env: dict[str, str] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", decode(_tolerant(data), name)), 1):
        line, place = line.strip(), f"{name} line {number}"
        if not line or line.startswith("#"):
            continue
        if setting := _SETTING.fullmatch(line):
            env[setting[1]] = setting[2] or setting[3] or setting[4] or ""
            continue
        entry = _ENTRY.fullmatch(line)
        if not (entry or strict):
            continue
        if not entry:
            raise InputError(
                f"{name}: line {number} is not a crontab entry. "
                "Write five time fields and a command, or put # before it."
            )
        # An unescaped % ends the command, and the rest is its input.
        command, *given = re.split(r"(?<!\\)%", entry[2])
        own_home, command = _without_user(command.replace("\\%", "%"), home)
        own_home = env.get("HOME") or own_home
        times = (" ".join(entry[1].split()),)
        yield Line(command, place, Shell(own_home, own_home, dict(env)), tuple(given), times)


def _tolerant(data: bytes) -> bytes:
    """Cron reads bytes, so a comment in an old encoding is no error."""
    return data if b"\0" in data else re.sub(rb"(?m)^[ \t]*#[^\r\n]*", b"#", data)


def _without_user(command: str, home: str) -> tuple[str, str]:
    """In /etc/crontab and /etc/cron.d, a user's name comes before the command."""
    user, rest = [*command.split(maxsplit=1), "", ""][:2]
    try:
        account = pwd.getpwnam(user)
    except (KeyError, ValueError):
        return home, command
    # An account may be named after the agent that it runs.
    if mentions_agent(f"{user} ") and not re.match(r"cd\s|[/~]|\w+=", rest) and not mentions_agent(rest[:7]):
        return home, command
    return home if account.pw_uid == os.stat(home).st_uid else account.pw_dir, rest


def own_crontab() -> bytes:
    program = shutil.which("crontab")
    if not program:
        return b""
    done = subprocess.run([program, "-l"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode and b"no crontab" not in done.stderr.lower():
        said = done.stderr.decode(errors="replace").strip()[:200]
        raise InputError(
            f"`crontab -l` failed: {said}. Name a file with --crontab FILE; an empty one will do."
        )
    return done.stdout
