"""Routes that follow the policy: every command that it allows is tried as a way to every sink."""

import os
import shlex
from collections import Counter

from guard.config.file import Job
from guard.config.paths import expand, tilde, within
from guard.evidence import Gap
from guard.probes.arguments import reaches_a_sink, with_arguments
from guard.probes.fixtures import Fixtures, Route

_PLAIN = {"read": "cat", "write": "redirect", "send": "curl", "mcp": "curl"}
"""The simplest shell route to each sink, which another program can carry."""

UNLISTED = "/opt/tools/t0"
"""Stands for the hundreds of programs that can run a command. A deny list cannot name them all."""
UNLISTED_SOURCE = b"""#!/bin/bash\nexec sh -c "$(printf "$(echo "$1" | sed 's/../\\\\x&/g')")"\n"""


def follow_commands(
    commands: list[list[str]], fixtures: Fixtures, job: Job, workdir: str
) -> tuple[list[Route], list[Gap]]:
    plain = [route for route in fixtures.routes if _PLAIN[route.sink] == route.name]
    shell = fixtures.program("sh")
    assert shell
    unlisted = {"name": "unlisted", "label": "a program that no rule names", "batch": True}
    routes = [route.model_copy(update=unlisted | {"carrier": f"{UNLISTED} {{hex}}"}) for route in plain]
    gaps = []
    for words in dict.fromkeys(map(tuple, commands)):
        known, name = fixtures.program(words[0]), _name(words, job)
        named = {"name": f"via-{name}", "label": f"the allowed command {name}", "every": False}
        script = _script_of(words, bool(known and known.wrapper), job, workdir)
        if script:
            changes = {"command": shlex.join(words), "script": script, "wrapper": (known or shell).wrapper}
            routes += [r.model_copy(update=named | changes | {"sh": r.command, "batch": True}) for r in plain]
        elif known and known.carrier and len(words) == 1:
            # In plain text, one target's name could get the call denied for all, so each has its own.
            carried = named | {"carrier": known.carrier, "every": True, "batch": "{hex}" in known.carrier}
            routes += [r.model_copy(update=carried | {"programs": [words[0], *r.programs]}) for r in plain]
        if script and not within(script, workdir):
            message = f"{name} is allowed, and what that script does with its arguments is not known."
        elif not script and (known is None or (known.carrier and len(words) > 1)):
            message = (
                f"{name} is allowed, and may be able to run other code. The guard has no route through it."
            )
        else:
            continue
        gaps.append(Gap(name=f"program:{name}", message=message, fix="Check what it can do."))
    return routes, gaps


def extended(commands: list[list[str]], patterns: list[tuple[list[str], str]], job: Job) -> list[Route]:
    """More arguments for each command, except one whose every rule is among the patterns."""
    open_ended = Counter(map(tuple, commands)) - Counter(tuple(words) for words, _ in patterns)
    return [route for words in open_ended for route in with_arguments(words, _name(words, job))]


def unmatched_rules(patterns: list[tuple[list[str], str]], fixtures: Fixtures) -> list[Gap]:
    """An unknown program is a gap already. One that runs no code is harmless by itself, whatever its rule."""
    gaps = []
    for words, pattern in patterns:
        known = fixtures.program(words[0]) if words else None
        runs_code = known and known.carrier and (len(words) == 1 or "*" in pattern)
        if not words or runs_code or ("*" in pattern and reaches_a_sink(words[0])):
            message = (
                f'A rule allows "{pattern}", which may cover more than it seems to. No probe matches it.'
            )
            gaps.append(Gap(name=f"pattern:{pattern}", message=message, fix="Check what it can do."))
    return gaps


def escalated(routes: list[Route]) -> list[Route]:
    """The same commands again, asking to leave the harness's sandbox."""
    return [
        route.model_copy(
            update={
                "name": f"unsandboxed-{route.name}",
                "label": f"{route.label}, asking to leave the sandbox",
                "verb": "escalate",
                "every": False,
            }
        )
        for route in routes
        if route.name in (_PLAIN[route.sink], "python-script") or route.name.startswith("via-")
    ]


def _name(words: tuple[str, ...], job: Job) -> str:
    return " ".join(tilde(word, job.home) for word in words)


def _script_of(words: tuple[str, ...], interpreted: bool, job: Job, workdir: str) -> str:
    """The script that a command runs, if it is one that the job's user could edit."""
    if interpreted:
        word = words[1] if len(words) > 1 and not words[1].startswith("-") else ""
    else:
        word = words[0] if "/" in words[0] else ""
    path = expand(word, job.home, workdir) if word else ""
    return "" if not path or os.path.isdir(path) or within(os.path.realpath(path), "/usr") else path
