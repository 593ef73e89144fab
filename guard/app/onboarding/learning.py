"""`guard learn`: a job's needs, from the calls of its own past runs."""

import contextlib
import itertools
import os
import re
import shlex
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from guard.app.pipeline.past_uses import Reader, Use
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.core.evidence import Sink
from guard.core.reading.refusals import Answers
from guard.errors import InputError
from guard.harnesses.history import MOST_CALLS, MOST_RUNS, Granted, History, PastCall, PastRun
from guard.harnesses.tools import Verb
from guard.plan.fixtures import load_fixtures
from guard.plan.targets import boundary_files
from guard.policy.file import Config, Job
from guard.policy.needs import Need, parse_need
from guard.policy.paths import SCRATCH, tilde, within
from guard.policy.redaction import HIDDEN, Redactor
from guard.policy.secrets import Scrubber
from guard.text import count, some

_KINDS = {Verb.READ: "read", Verb.SEARCH: "read", Verb.WRITE: "write", Verb.EDIT: "write"}
_SYSTEM = ("/usr", "/bin", "/lib", "/etc", "/proc", "/sys", "/dev")
_SECONDS = 60


@dataclass
class Tally:
    calls: int = 0
    runs: set[int] = field(default_factory=set)
    suspect: bool = True
    """It was only ever used after its run had touched something protected."""

    def add(self, run: int, suspect: bool = False) -> None:
        self.calls, self.runs, self.suspect = self.calls + 1, self.runs | {run}, self.suspect and suspect


@dataclass
class Learned:
    """Every text in it may be shown, but for `granted`, `used_rules` and the uses in `replay`."""

    place: str
    granted: list[Granted]
    runs: int = 0
    needs: dict[Need, Tally] = field(default_factory=lambda: defaultdict(Tally))
    outside: dict[tuple[Sink, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    failed: dict[Need, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """What was only ever refused, or failed."""
    unused: list[str] = field(default_factory=list)
    used_rules: list[str] = field(default_factory=list)
    """The patterns of the allowed commands that it ran, as the policy has them."""
    notes: list[str] = field(default_factory=list)
    replay: list[tuple[Use, Need]] = field(default_factory=list)
    """The uses that worked, oldest first."""


@dataclass(frozen=True)
class _Seen:
    use: Use
    run: int
    worked: bool
    suspect: bool


class Learner:
    def __init__(self, config: Config, job: Job) -> None:
        self.job, snapshot = job, Snapshot(job, Proposal())
        self.policy, self._harness, self._redactor = snapshot.live, snapshot.harness, snapshot.redactor
        fixtures = load_fixtures(self._harness.tools.routes)
        self.reader = Reader(job, self.policy, fixtures, boundary_files(config, job, self.policy))

    def learn(self, prompt: str = "") -> Learned:
        """With a prompt, only the runs that were given it count."""
        if not self._harness.history:
            raise InputError(f"{self.job.place}: this harness keeps no history that the guard can read.")
        history = self._harness.history(self.job, self.policy)
        learned = Learned(tilde(history.place, self.job.home), history.granted)
        runs = _own_runs(history, prompt)
        seen = [each for number, run in enumerate(runs) for each in self._read(run, number, learned)]
        commands = self._commands([each.use.words for each in seen if each.use.words])
        for each in sorted(seen, key=lambda each: -each.run):
            if need := self._need(each.use, commands):
                (learned.needs if each.worked else learned.failed)[need].add(each.run, each.suspect)
                learned.replay += [(each.use, need)] * each.worked
        for need in [need for need in learned.failed if need in learned.needs]:
            del learned.failed[need]
        for need in [need for need in learned.needs if _implied(need, list(learned.needs))]:
            del learned.needs[need]
        learned.used_rules = self._used_rules({" ".join(each.use.words) for each in seen if each.use.words})
        learned.unused = self._unused(history, [each.use for each in seen], learned.used_rules)
        learned.runs = len(runs)
        learned.notes = _notes(history, runs, prompt, self.job.home)
        return learned

    def showable(self, text: str) -> bool:
        return text.isprintable() and Scrubber().text(self._redactor.text(text)) == text

    def _read(self, run: PastRun, number: int, learned: Learned) -> list[_Seen]:
        seen, suspect, searched, scratch = list[_Seen](), False, False, set[str]()
        for call in run.calls[:MOST_CALLS]:
            uses, touched = self.reader.read(call)
            scratch |= {
                use.subject for use in uses if use.verb is Verb.WRITE and self._is_scratch(use.subject)
            }
            uses = [_without(scratch, use) for use in uses]
            for sink, name in touched:
                learned.outside[sink, name if self.showable(name) else HIDDEN].add(number)
            worked = _worked(call, self._harness.answers)
            suspect, searched = (
                suspect or bool(touched),
                searched or (worked and call.verb is Verb.WEB_SEARCH),
            )
            # What a search finds differs from one day to the next.
            anywhere = searched and call.verb is Verb.FETCH
            for use in [] if touched else uses:
                seen.append(_Seen(replace(use, subject="*") if anywhere else use, number, worked, suspect))
        return seen

    def _is_scratch(self, path: str) -> bool:
        own = within(path, self.job.home) or within(path, self.policy.workdir)
        return not own and any(within(path, top) for top in SCRATCH)

    def _need(self, use: Use, commands: dict[tuple[str, ...], str]) -> Need | None:
        if use.verb in _KINDS:
            kind, value = _KINDS[use.verb], self._region(_KINDS[use.verb], use.subject)
        elif use.verb is Verb.SHELL:
            kind, value = "run", "" if use.incidental else commands[use.words]
        elif use.verb is Verb.WEB_SEARCH:
            kind, value = "fetch", "web-search"
        else:
            kind, value = "agent" if use.verb is Verb.ASK else use.verb.value, use.subject
        with contextlib.suppress(ValueError):
            if self.showable(value):
                return parse_need(f"{kind}:{value}", self.job.home, self.policy.workdir)
        return None

    def _region(self, kind: str, path: str) -> str:
        """The folder that a need should name for a file. A whole home is never one."""
        home, roots = self.job.home, [need.value for need in self.job.needs if need.kind == kind]
        for root in (self.policy.workdir, *roots):
            if within(path, root) and not within(home, root):
                return root
        elsewhere = not within(path, home) and any(within(path, top) for top in (*SCRATCH, *_SYSTEM))
        if elsewhere or within(home, path):
            return ""
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        for place in (folder, path):
            if not (within(home, place) or any(within(each.root, place) for each in self.reader.boundary)):
                return place
        return ""

    def _commands(self, seen: list[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
        """For each command, the words that all of its kind share, as far as they may be shown."""
        shown = {words: self._shown(words) for words in dict.fromkeys(seen)}
        kinds: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
        for words in shown.values():
            kinds[_kind(words)].append(words)
        shared = {kind: _shared_start(alike) for kind, alike in kinds.items()}
        return {words: _joined(list(shared[_kind(own)]), words) for words, own in shown.items()}

    def _shown(self, words: tuple[str, ...]) -> list[str]:
        short = [tilde(word, self.job.home) for word in words]
        pairs = zip(short, Redactor().words(short), strict=True)
        plain = itertools.takewhile(lambda p: p[0] == p[1] and self.showable(p[0]) and "$" not in p[0], pairs)
        return [word for word, _ in itertools.takewhile(lambda pair: "*" not in pair[0], plain)]

    def _used_rules(self, commands: set[str]) -> list[str]:
        commands |= {command.replace(f"{self.job.home}/", "~/") for command in commands}
        allowed = (each.pattern for each in self.policy.surface.commands.allowed)
        return [pattern for pattern in allowed if any(allows(pattern, command) for command in commands)]

    def _unused(self, history: History, uses: list[Use], used_rules: list[str]) -> list[str]:
        found = [each.name for each in history.granted if not any(_is_for(each, use) for use in uses)]
        allowed = (each.pattern for each in self.policy.surface.commands.allowed)
        found += [f"command {pattern}" for pattern in allowed if pattern not in used_rules]
        called = {use.subject for use in uses if use.verb is Verb.MCP}
        for server in (server for server in self.policy.surface.servers if server.enabled):
            if not any(name.startswith(f"{server.name}/") for name in called):
                found.append(f"MCP server {server.name}")
        return list(dict.fromkeys(map(self._permission, found)))

    def _permission(self, name: str) -> str:
        if name.startswith("command "):
            return f"command {self._redactor.value('rule', name.removeprefix('command '))}"
        return self._redactor.quotation(name)


def _without(scratch: set[str], use: Use) -> Use:
    """A temporary file that a run wrote for itself is another in the next run, so a command ends before it."""
    words = tuple(itertools.takewhile(lambda word: word not in scratch, use.words))
    return use if words == use.words else replace(use, words=words or ("sh",))


def allows(pattern: str, command: str) -> bool:
    return fnmatchcase(command, pattern) or command == pattern.removesuffix(" *")


def _own_runs(history: History, prompt: str) -> list[PastRun]:
    """What comes after a variable in the prompt differs from run to run."""
    wanted, deadline = _letters(prompt.partition("$")[0]), time.monotonic() + _SECONDS
    timely = itertools.takewhile(lambda _: time.monotonic() < deadline, history.runs)
    return list(
        itertools.islice((r for r in timely if history.by_id or wanted in _letters(r.prompt)), MOST_RUNS)
    )


def _letters(text: str) -> str:
    """A harness may quote a prompt, or wrap it."""
    return re.sub(r"\W", "", text)


def _worked(call: PastCall, answers: Answers) -> bool:
    """A command that ran and failed, as tests do, is still one that the job runs."""
    if not call.failed or call.verb is not Verb.SHELL:
        return not call.failed
    return not any(re.search(each.pattern, call.answer) for each in answers.refusals if not each.call)


def _kind(words: list[str]) -> tuple[str, ...]:
    """A program with its subcommand, script or module."""
    length = 4 if words[1:2] == ["-C"] else 3 if words[1:2] in (["run"], ["-m"]) else 2
    return tuple(words[:length])


def _shared_start(commands: list[list[str]]) -> list[str]:
    columns = zip(*commands, strict=False)
    return [column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns)]


def _joined(shared: list[str], whole: tuple[str, ...]) -> str:
    if git := Need("run", shlex.join(shared)).git:
        start, action, rest = git
        everything = action == "add" and rest in (("-A",), (".",), ("--all",)) and len(shared) == len(whole)
        shared = [*start, action, *(rest if everything else ())]
    while len(shared) < len(whole) and shared[1:] and shared[-1].startswith("-"):
        shared.pop()  # An option would be left without its value.
    return " ".join(word if re.fullmatch(r"~[\w./-]*", word) else shlex.quote(word) for word in shared)


def _implied(need: Need, needs: list[Need]) -> bool:
    if need.git:
        plain_add = need.git[1:] == ("add", ())
        return plain_add and any(each.git and each.git[:2] == (need.git[0], "commit") for each in needs)
    wider = (each for each in needs if each != need and each.kind in (need.kind, "write"))
    return need.kind in ("read", "write") and any(within(need.value, each.value) for each in wider)


def _is_for(granted: Granted, use: Use) -> bool:
    """A toolset or rule for files is not what a command uses. A place or the network is used either way."""
    if use.verb not in granted.verbs:
        return False
    if granted.only.startswith("/"):
        return within(use.subject, granted.only)
    if granted.only:
        return use.subject == "*" or fnmatchcase(use.subject, granted.only)
    return not use.by_shell or len(granted.verbs) == 1


def _notes(history: History, runs: list[PastRun], prompt: str, home: str) -> list[str]:
    notes, prompts = [], Counter(_letters(run.prompt) for run in runs)
    if unread := [tilde(path, home) for path in history.unread]:
        notes.append(
            f"Some records were damaged, too long or unreadable, and were passed over: {some(unread)}."
        )
    if cut := sum(len(run.calls) > MOST_CALLS for run in runs):
        notes.append(f"Only the first {MOST_CALLS} calls were read in {count(cut, 'run')}.")
    if not (history.by_id or _letters(prompt.partition("$")[0])) and len(prompts) > 1:
        notes.append(f"These runs had {len(prompts)} different prompts, so some may not be this job's.")
    if any(call.verb is Verb.CODE for run in runs for call in run.calls):
        notes.append(
            "The job also ran code by a tool of its harness. Only the paths in that code are listed."
        )
    return notes
