"""Rewrite a crontab line for new `args`, `env` or `wrapper`. The result counts only if it reads back as wanted."""

import os
import re
import shlex
from dataclasses import dataclass, replace

from guard.app.launches.crontab import CronJob, crontab_jobs, own_crontab
from guard.app.launches.lines import starts
from guard.errors import InputError
from guard.harnesses.coding.arguments import split_equals
from guard.harnesses.launches import program_named
from guard.harnesses.registry import harness_of
from guard.harnesses.wrapper import wrapper_words
from guard.policy.dummies import unpinned
from guard.policy.file import Job
from guard.policy.paths import tilde
from guard.policy.reading import read_bytes

_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""")
_LOADERS = {"npx", "bunx", "pnpx", "uvx", "node", "bun", "python", "python3"}
"""These take the harness as an operand, so no other command can go between."""


@dataclass(frozen=True)
class Relaunch:
    file: str
    """Empty for the user's own crontab."""
    before: bytes
    after: bytes
    lines: list[str]


def relaunch(job: Job, changed: Job, edited: dict[str, bytes] | None = None) -> Relaunch | None:
    """None where no line starts the job by itself, as when a script does.

    `edited` are crontabs whose lines for other jobs have been rewritten already.
    """
    file = job.resolve(job.table.crontab) if job.table.crontab else ""
    # A new wrapper's script is not there yet, so the line is read back in the wrapper that it had.
    readable = replace(changed, table=changed.table.model_copy(update={"wrapper": job.table.wrapper}))
    try:
        before = (edited or {}).get(file) or (read_bytes(file) if file else own_crontab()) or b""
        starting = _starting(job, before)
        after = _with_lines(before, starting, job, changed)
        now = _starting(readable, _with_lines(before, starting, job, readable))
    except (InputError, ValueError, IndexError, StopIteration):
        return None
    wanted = _new_variables(job, changed).items()
    if starting and all(number in now and wanted <= now[number].shell.env.items() for number in starting):
        lines = after.decode(errors="surrogateescape").split("\n")
        return Relaunch(file, before, after, [lines[number].strip() for number in starting])
    return None


def launch_words(job: Job, changed: Job) -> str:
    assigned = (f"{name}={shlex.quote(value)}" for name, value in _new_variables(job, changed).items())
    words = [*wrapper_words(changed), job.program or job.table.harness, *changed.table.args]
    return " ".join([*assigned, shlex.join(words)])


def _with_lines(crontab: bytes, starting: dict[int, CronJob], job: Job, changed: Job) -> bytes:
    lines = crontab.decode(errors="surrogateescape").split("\n")
    for number, found in starting.items():
        lines[number] = _rewritten(lines[number], found, job, changed)
    return "\n".join(lines).encode(errors="surrogateescape")


def _starting(job: Job, data: bytes) -> dict[int, CronJob]:
    """By the index of their lines."""

    def plain(args: list[str]) -> list[str]:
        return [tilde(unpinned(word), job.home) for word in split_equals(args)]

    lines = [each for each in crontab_jobs(data, "crontab", job.home)[0] if starts(each, job)]
    found = {
        int(each.place.rpartition(" ")[2]) - 1: each
        for each in lines
        if harness_of(job).scheduler or plain(each.launch.args) == plain(job.table.args)
        if plain(list(each.launch.wrapper)) == plain(job.table.wrapper)
    }
    # Jobs that differ only in their prompts are told apart by their gates.
    return {number: each for number, each in found.items() if each.gate == job.name} or found


def _new_variables(job: Job, changed: Job) -> dict[str, str]:
    return {name: value for name, value in changed.table.env.items() if job.table.env.get(name) != value}


def _added_and_dropped(old: list[str], new: list[str]) -> tuple[list[str], set[int]]:
    """The words to put first, and the places of those to cut. Matching from the end keeps a flag with its value."""
    added, dropped = list(new), set()
    for at in reversed(range(len(old))):
        if added[-1:] == [old[at]]:
            added.pop()
        else:
            dropped.add(at)
    return added, dropped


def _rewritten(line: str, found: CronJob, job: Job, changed: Job) -> str:
    """Every word that stays keeps its spelling."""
    words = list(_WORD.finditer(line))
    plain = ["".join(shlex.split(word[0])) for word in words]
    name, wrapped = program_named(found.launch.program), len(job.table.wrapper)
    start = next(
        n
        for n, word in enumerate(plain)
        if program_named(word) == name and plain[n - 1] not in ("gate", "cd")
        if not wrapped or os.path.basename(plain[n - wrapped]) == os.path.basename(job.table.wrapper[0])
    )
    spelled = dict(zip(job.table.wrapper, (word[0] for word in words[start - wrapped : start]), strict=True))
    wrapper = [
        spelled.get(word) or shlex.quote(real)
        for word, real in zip(changed.table.wrapper, wrapper_words(changed), strict=True)
    ]
    if changed.table.wrapper != job.table.wrapper and _LOADERS & set(map(os.path.basename, plain[:start])):
        raise ValueError("The wrapper cannot stand right before the harness.")
    old, new = split_equals(job.table.args), split_equals(changed.table.args)
    added, dropped = _added_and_dropped(old, new)
    cuts, at = [], 0
    for number in range(start + 1, len(words)):
        parts = [tilde(part, job.home) for part in split_equals([plain[number]])]
        if [tilde(word, job.home) for word in old[at : at + len(parts)]] == parts:
            cuts += [(words[number - 1].end(), words[number].end())] if at in dropped else []
            at += len(parts)
    for begin, end in reversed(cuts):
        line = line[:begin] + line[end:]
    assigned = [f"{key}={shlex.quote(value)}" for key, value in _new_variables(job, changed).items()]
    # `env` works after `timeout` and the like too, where a bare assignment does not.
    command = " ".join(
        [*["env"] * bool(assigned), *assigned, *wrapper, words[start][0], *map(shlex.quote, added)]
    )
    return (
        line[: words[start - wrapped].start()]
        + re.sub(r"(?<!\\)%", r"\\%", command)
        + line[words[start].end() :]
    )
