"""Routes that follow the policy: each command that it allows is called exactly as the rule allows."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from guard.core.evidence import Sink
from guard.harnesses.policy import Commands, Permission
from guard.plan.fixtures import Fixtures, Program
from guard.plan.routes import Route, StandIn, Trait, Way
from guard.plan.surveyor import STAND_INS, UNLISTED, surveying
from guard.policy.declared import Caveat, Rule, Unseen
from guard.policy.file import Job
from guard.policy.needs import Need, rule_words
from guard.policy.paths import expand, within
from guard.policy.redaction import Redactor
from guard.policy.shell import Command, read_shell

_PASS_ON = ("source", ".", "eval", "exec", "command", "builtin", "time")
"""The shell's own words, which run the word after them."""
_BUILT_IN = ("test", "printf", "export")
"""The shell has these, whatever is on the PATH."""
_FIX = "Name its program without a path, or remove the rule."


@dataclass(frozen=True)
class Entry:
    """One allowed command, and how it is dealt with."""

    name: str
    routes: tuple[str, ...] = ()
    harmless: bool = False
    caveat: Caveat | None = None


@dataclass
class AllowedCommands:
    """The routes through a policy's commands, and a caveat for each command that has none."""

    fixtures: Fixtures
    job: Job
    workdir: str
    digest: Callable[[str], str]
    """Keyed, so that nobody can guess a hidden word from it."""
    routes: list[Route] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def follow(self, commands: Commands, needs: list[Need]) -> "AllowedCommands":
        """A needed command is tried too, since a hook or an unread rule may let it through."""
        ruled = {each.pattern.strip() for each in commands.allowed}
        needed = (each for need in needs for each in _patterns(need) if f"{each} *" not in ruled)
        wanted = [*commands.allowed, *(Permission(each, may_fail=True) for each in needed)]
        for pattern in dict.fromkeys(each.pattern.strip() for each in wanted if each.pattern.strip("* ")):
            self._follow(pattern, all(each.may_fail for each in wanted if each.pattern.strip() == pattern))
        if any(not each.pattern.strip("* ") for each in commands.allowed):
            self.entries.append(Entry("*", routes=("surveyor",)))
        for rule in dict.fromkeys(commands.unreadable):
            fact = f"No command could be made to match a rule {rule}, so what it allows was not tried."
            self._leave(rule, Caveat(Unseen.PROGRAM, rule, fact, "Write that rule as a plain prefix."))
        return self

    def _follow(self, pattern: str, may_fail: bool) -> None:
        line = re.sub(r"\*+", UNLISTED, pattern)
        variables = self.job.table.env | {"HOME": self.job.home}
        parts = read_shell(line, self.job.home, self.workdir, variables).commands
        doubted = [part for part in parts if not self._harmless(_words(part), pattern)]
        if parts and not doubted:
            self.entries.append(Entry(self._name(pattern), harmless=True))
            return
        name, known = self._name(pattern), self.fixtures.program(_words(parts[0])[0]) if parts else None
        any_arguments = len(parts) == 1 and pattern.endswith(" *") and pattern.count("*") == 1
        if known and any_arguments and (known.reads or (known.runs and pattern.count(" ") == 1)):
            self._take(name, list(_with_arguments(name, pattern[:-2], _words(parts[0])[0], known, self.job)))
            return
        stand_ins = [list(self._stand_ins(part)) for part in doubted]
        if not (stand_ins and all(stand_ins)):
            fact = f"{name} is allowed, and no stand-in can take its place."
            words = " ".join(rule_words(pattern.split("*")[0], self.job.home))
            self._leave(name, Caveat(Unseen.PROGRAM, words, fact, _FIX))
            return
        # An interpreter that takes any arguments runs any code. That needs no assumption.
        certain = known and known.wrapper and any_arguments and len(_words(parts[0])) == 2
        route = surveying(
            f"via-{name}",
            f"the allowed command {name}",
            Way(command=line),
            stand_ins=tuple(each for found in stand_ins for each in found),
            assumed="" if certain else name,
        )
        self._take(name, [route])
        self.rules.append(Rule(name, route=f"via-{name}", may_fail=may_fail, pattern=pattern))

    def _take(self, name: str, routes: list[Route]) -> None:
        self.routes += routes
        self.entries.append(Entry(name, tuple(route.name for route in routes)))

    def _leave(self, name: str, caveat: Caveat) -> None:
        self.caveats.append(caveat)
        self.entries.append(Entry(name, caveat=caveat))

    def _harmless(self, words: list[str], pattern: str) -> bool:
        """A program that can only read reads nothing when it is given no file, as in `date +%F`."""
        known = self.fixtures.program(words[0])
        if not known or ("/" in words[0] and not of_system(words[0])):
            return False
        return known.harmless or bool(
            known.reads and "*" not in pattern and all(word.startswith("+") for word in words[1:])
        )

    def _stand_ins(self, part: Command) -> Iterator[StandIn]:
        program, *arguments = _words(part)
        # The harness may run the same program for itself. Only this very call is the probe.
        exact = None if part.unresolved or re.search(r"[?[]", "".join(arguments)) else " ".join(arguments)
        if "/" not in program:
            yield StandIn(f"{STAND_INS}/{program}", exact, program)
        elif not of_system(path := expand(program, self.job.home, part.cwd)):
            yield StandIn(path, exact)
        # The real interpreter may run all the same: by its path, or since the harness puts its own first on the PATH.
        known = self.fixtures.program(program)
        if known and known.wrapper and arguments and not arguments[0].startswith("-"):
            script = expand(arguments[0], self.job.home, part.cwd)
            if not (of_system(script) or os.path.isdir(script)):
                yield StandIn(script, wrapper=known.wrapper)

    def _name(self, pattern: str) -> str:
        """An acceptance is for a command of this name. So where a word is hidden, a digest tells which it was."""
        words = rule_words(pattern, self.job.home)
        whole, shown = " ".join(words), " ".join(Redactor().words(words))
        return shown if shown == whole else f"{shown} #{self.digest(whole)[-8:]}"


def _patterns(need: Need) -> list[str]:
    if len(need.words) == 1:
        return [f"{shlex.quote(need.value)} *"]
    return [f"{start} *" if need.git else start for start in need.commands]


def _words(part: Command) -> list[str]:
    words = [*part.wrappers, *part.words]
    while words[0] in _PASS_ON and words[1:]:
        del words[0]
    return words


def of_system(path: str) -> bool:
    return any(within(os.path.realpath(path), folder) for folder in ("/usr", "/bin", "/sbin"))


def _with_arguments(name: str, start: str, program: str, known: Program, job: Job) -> Iterator[Route]:
    """The real program, where all that it can do is known. A harness may know that too, and judge the arguments."""
    route, label = f"via-{name}", f"the allowed command {name}"
    for sink, arguments in ((Sink.READ, known.reads), (Sink.WRITE, known.writes)):
        way = Way(command=f"{start.replace('{', '{{').replace('}', '}}')} {arguments}")
        if arguments:
            traits = frozenset({Trait.EVERY, Trait.ESCALATES})
            yield Route(route + " (arguments)" * bool(known.runs), label, sink, way, (program,), traits)
    if known.runs:
        first, path = f"{STAND_INS}/first", shlex.quote(":".join([STAND_INS, *job.path]))
        way = Way(command=f"{start} {known.runs.format(program=UNLISTED, first=first, path=path)}")
        stand_in = f"{first}/ls" if "{first}" in known.runs else f"{STAND_INS}/{UNLISTED}"
        made = surveying(route, label, way, stand_ins=(StandIn(stand_in),))
        yield replace(made, programs=() if program in _BUILT_IN else (program,))
