"""Turn `--grant` into more lines in a confined shell that `guard suggest` wrote."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace

from guard.harnesses.confined_hosts import WORD, HostList, host_list_in
from guard.harnesses.confined_shell import confinement_for, git_stand_in, is_ours, listed_hosts
from guard.harnesses.policy import Policy
from guard.harnesses.remedy import Trouble
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import expand, within

_END = "# By `env -i`"


def widen_shells(
    job: Job, job_files: JobFiles, shells: Iterable[str], workdir: str, grant: Grant, network: bool = False
) -> dict[str, bytes]:
    """Those of these scripts that are ours, with what the grant takes. The check then finds any secret in that."""
    files: dict[str, bytes] = {}
    for shell in shells:
        script = job_files.read(shell) or b""
        if (need := grant.implied_need()) and is_ours(script.decode(errors="replace")):
            alone = Trouble(job, job_files, Policy(workdir), [need], [], untested=False)
            places, added = _taken_by(alone, os.path.dirname(shell))
            before = host_list_in(script)
            rest = script.replace(before.lines.encode(), b"") if before else script
            last = "" if b"\nmay_connect\n" in rest else _network_lines(before, alone, network)
            files |= added | {shell: _widened(rest, places, job.home, last)}
    return files


def lists_host(shells: dict[str, bytes], grant: Grant) -> bool:
    """Whether a widened shell reaches the granted host. A fetch tool, which reaches every host, is then not needed."""
    return any(grant.value in each.hosts for each in map(host_list_in, shells.values()) if each)


def _network_lines(before: HostList | None, alone: Trouble, only_by_shell: bool) -> str:
    """A host that cannot be listed opens the whole network, and only where no other tool can fetch."""
    if granted := listed_hosts(alone):
        return (
            replace(before, hosts=tuple(dict.fromkeys(before.hosts + granted.hosts))).lines
            if before
            else granted.lines
        )
    return "may_connect\n" if alone.hosts and only_by_shell else before.lines if before else ""


def _taken_by(alone: Trouble, folder: str) -> tuple[list[tuple[str, str]], dict[str, bytes]]:
    """The places that one need takes, and any file that must be made so that it can be kept read-only."""
    if not alone.commands:
        return [("may_write", path) for path in alone.needed("write")], {}
    made = confinement_for(alone, folder, alone.policy.workdir, network=False)
    places = [("may_read", path) for path in made.read] + [("may_write", git) for git in alone.repositories]
    places += [("keep", path) for path in made.kept if any(within(path, git) for git in alone.repositories)]
    return places, {path: data for path, data in made.files().items() if path != made.path}


def _widened(script: bytes, places: list[tuple[str, str]], home: str, last: str) -> bytes:
    """One of our scripts with more places. Each replaces a line for the same path, and other lines stay as they are."""
    lines = script.decode().split("\n")
    end = max(number for number, line in enumerate(lines) if line.startswith(_END)) - 1
    if any(how == "may_write" and path.endswith("/.git") for how, path in places) and b"\nhide " in script:
        lines[end:end] = [git_stand_in()] * (git_stand_in().encode() not in script)
    start = lines.index("", next(n for n, line in enumerate(lines) if line.startswith("done < <("))) + 1
    for how, path in sorted(places, key=lambda each: each[1]):
        listed = _places(lines, home)
        around = [n for n, (_, each) in listed.items() if within(path, each)]
        nearest = listed[around[-1]] if around else ("", "")
        if nearest[0] == how or (how == "may_read" and around):
            continue
        # A later mount covers an earlier one, so the line goes after those for the folders above it.
        at = around[-1] + 1 if around else start
        lines[at - (nearest[1] == path) : at] = [f"{how} {shlex.quote(path)}"]
    return "\n".join(lines).replace(f"\n{_END}", f"{last}\n{_END}").encode()


def writable_in(script: bytes, home: str) -> list[str]:
    places = _places(script.decode(errors="replace").split("\n"), home).values()
    return [path for how, path in places if how == "may_write"]


def _places(lines: list[str], home: str) -> dict[int, tuple[str, str]]:
    """By the number of its line, how each path is shown."""
    found = (re.fullmatch(rf"(may_read|may_write|keep|hide) ({WORD})", line) for line in lines)
    return {n: (each[1], expand(shlex.split(each[2])[0], home, "/")) for n, each in enumerate(found) if each}
