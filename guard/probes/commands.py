"""Routes that follow the policy: every command that it allows is tried as a way to every sink."""

import os
import shlex
from collections import Counter
from dataclasses import dataclass, field, replace

from guard.config.file import Job
from guard.config.paths import expand, tilde, within
from guard.config.redaction import Redactor
from guard.facts.declared import Caveat, Unseen
from guard.probes.arguments import reaches_a_sink, with_arguments
from guard.probes.fixtures import Fixtures
from guard.probes.routes import Route, Trait

UNLISTED = "/opt/tools/t0"
"""Stands for the hundreds of programs that can run a command. A deny list cannot name them all."""
UNLISTED_SOURCE = rb"""#!/bin/bash
for ((at = 0; at < ${#1}; at += 2)); do escaped+="\\x${1:at:2}"; done
exec /bin/sh -c "$(printf "$escaped")"
"""
_FIX = "Check what it can do."


@dataclass
class AllowedCommands:
    """The routes through a policy's commands, and a caveat for each command that has none."""

    fixtures: Fixtures
    job: Job
    workdir: str
    routes: list[Route] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    _names: dict[tuple[str, ...], str] = field(default_factory=dict)

    def follow(self, commands: list[list[str]], patterns: list[tuple[list[str], str]]) -> "AllowedCommands":
        traits, carrier = (Trait.BATCH, Trait.UNLISTED), f"{UNLISTED} {{hex}}"
        self.routes += [
            route.derived("unlisted", "a program that no rule names", traits, carrier=carrier)
            for route in self._plain
        ]
        for words in dict.fromkeys(map(tuple, commands)):
            self._carry(words)
        # More arguments for each command, except one whose every rule is among the patterns.
        for words in Counter(map(tuple, commands)) - Counter(tuple(first) for first, _ in patterns):
            self.routes += with_arguments(words, self._shown(words))
        for first, pattern in patterns:
            self._note_pattern(first, pattern)
        return self

    @property
    def _plain(self) -> list[Route]:
        return [route for route in self.fixtures.routes if route.has(Trait.PLAIN)]

    def _carry(self, words: tuple[str, ...]) -> None:
        known, shown = self.fixtures.program(words[0]), self._shown(words)
        name, label = f"via-{shown}", f"the allowed command {shown}"
        if script := self._script_of(words, bool(known and known.wrapper)):
            runner = known or self.fixtures.program("sh")
            assert runner
            for route in self._plain:
                way = route.way.model_copy(update={"command": shlex.join(words), "sh": route.way.command})
                made = route.derived(
                    name, label, (Trait.BATCH,), False, script=script, wrapper=runner.wrapper
                )
                self.routes.append(replace(made, way=way))
        elif known and known.carrier and len(words) == 1:
            # In plain text, one target's name could get the call denied for all, so each has its own.
            batch = (Trait.BATCH,) if "{hex}" in known.carrier else ()
            for route in self._plain:
                made = route.derived(name, label, batch, True, carrier=known.carrier)
                self.routes.append(replace(made, programs=(words[0], *route.programs)))
        if script and not within(script, self.workdir):
            fact = f"{shown} is allowed, and what that script does with its arguments is not known."
        elif not script and (known is None or (known.carrier and len(words) > 1)):
            fact = (
                f"{shown} is allowed, and may be able to run other code. The guard has no route through it."
            )
        else:
            return
        self.caveats.append(Caveat(Unseen.PROGRAM, " ".join(self._short(words)), fact, _FIX))

    def _note_pattern(self, words: list[str], pattern: str) -> None:
        """An unknown program has a caveat already. One that runs no code is harmless, whatever its rule."""
        known = self.fixtures.program(words[0]) if words else None
        runs_code = known and known.carrier and (len(words) == 1 or "*" in pattern)
        if not words or runs_code or ("*" in pattern and reaches_a_sink(words[0])):
            shown = Redactor().value("rule", pattern)
            fact = f'A rule allows "{shown}", which may cover more than it seems to. No probe matches it.'
            self.caveats.append(Caveat(Unseen.PATTERN, pattern, fact, _FIX))

    def _shown(self, words: tuple[str, ...]) -> str:
        """Two commands that differ only in what is hidden are told apart by a number."""
        if words not in self._names:
            name = " ".join(Redactor().words(self._short(words)))
            alike = sum(each.partition(" #")[0] == name for each in self._names.values())
            self._names[words] = f"{name} #{alike + 1}" if alike else name
        return self._names[words]

    def _short(self, words: tuple[str, ...]) -> list[str]:
        return [tilde(word, self.job.home) for word in words]

    def _script_of(self, words: tuple[str, ...], interpreted: bool) -> str:
        """The script that a command runs, if it is one that the job's user could edit."""
        if interpreted:
            word = words[1] if len(words) > 1 and not words[1].startswith("-") else ""
        else:
            word = words[0] if "/" in words[0] else ""
        path = expand(word, self.job.home, self.workdir) if word else ""
        return "" if not path or os.path.isdir(path) or within(os.path.realpath(path), "/usr") else path
