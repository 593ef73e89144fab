"""Rewrite a job's crontab line for new `args` or `env`. The result counts only if it reads back as wanted."""

import difflib
import re
import shlex
from dataclasses import dataclass

from guard.app.onboarding.crontab import CronJob, crontab_jobs, own_crontab
from guard.errors import InputError
from guard.harnesses.coding.arguments import split_equals
from guard.harnesses.launches import program_named
from guard.harnesses.wrapper import wrapper_words
from guard.policy.dummies import unpinned
from guard.policy.file import Job
from guard.policy.paths import expand, tilde
from guard.policy.reading import read_bytes

_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""")


@dataclass(frozen=True)
class Relaunch:
    file: str
    """Empty for the user's own crontab."""
    before: bytes
    after: bytes
    lines: list[str]


def relaunch(job: Job, changed: Job) -> Relaunch | None:
    """None where no line starts the job by itself, as when a script does."""
    file = job.resolve(job.table.crontab) if job.table.crontab else ""
    try:
        before = (read_bytes(file) if file else own_crontab()) or b""
        lines, made = before.decode(errors="surrogateescape").split("\n"), []
        for number, found in _starting(job, before).items():
            lines[number] = _rewritten(lines[number], found, job, changed)
            made.append(number)
        after = "\n".join(lines).encode(errors="surrogateescape")
        now = _starting(changed, after)
    except (InputError, ValueError, IndexError, StopIteration):
        return None
    wanted = _new_variables(job, changed).items()
    if made and all(number in now and wanted <= now[number].shell.env.items() for number in made):
        return Relaunch(file, before, after, [lines[number].strip() for number in made])
    return None


def launch_words(job: Job, changed: Job) -> str:
    assigned = (f"{name}={shlex.quote(value)}" for name, value in _new_variables(job, changed).items())
    return " ".join(
        [*assigned, shlex.join([*wrapper_words(job), job.program or job.table.harness, *changed.table.args])]
    )


def _starting(job: Job, data: bytes) -> dict[int, CronJob]:
    """By the index of their lines."""

    def plain(args: list[str]) -> list[str]:
        return [tilde(unpinned(word), job.home) for word in split_equals(args)]

    return {
        int(each.place.rpartition(" ")[2]) - 1: each
        for each in crontab_jobs(data, "crontab", job.home)[0]
        if each.launch.harness.name == job.table.harness and plain(each.launch.args) == plain(job.table.args)
        if plain(list(each.launch.wrapper)) == plain(job.table.wrapper)
        if expand(each.shell.cwd, job.home, job.home) == job.workdir
    }


def _new_variables(job: Job, changed: Job) -> dict[str, str]:
    return {name: value for name, value in changed.table.env.items() if job.table.env.get(name) != value}


def _rewritten(line: str, found: CronJob, job: Job, changed: Job) -> str:
    """Every word that stays keeps its spelling."""
    words = list(_WORD.finditer(line))
    plain = ["".join(shlex.split(word[0])) for word in words]
    name = program_named(found.launch.program)
    start = next(
        n
        for n, word in enumerate(plain)
        if program_named(word) == name and plain[n - 1] not in ("gate", "cd")
    )
    old, new = split_equals(job.table.args), split_equals(changed.table.args)
    edits = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    dropped = {n for kind, a, b, _, _ in edits if kind != "equal" for n in range(a, b)}
    added = [word for kind, _, _, c, d in edits if kind != "equal" for word in new[c:d]]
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
    command = " ".join([*["env"] * bool(assigned), *assigned, words[start][0], *map(shlex.quote, added)])
    return line[: words[start].start()] + re.sub(r"(?<!\\)%", r"\\%", command) + line[words[start].end() :]
