"""Narrower policies that an adapter knows. A remedy is only a guess until a real check approves it."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from guard.core.evidence import VARIABLE, Flow, Sink
from guard.core.places import outermost
from guard.harnesses.policy import UNREAD, Policy
from guard.harnesses.view import relay_folder, view_of
from guard.policy.file import Job
from guard.policy.git import COMMON_FOLDER, OWN_COMMON_FOLDER, read_settings
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import expand, really_within, repository_of, tilde, within
from guard.policy.view import View
from guard.run.witness.spec import HOOK
from guard.text import some

_GITS_OWN = re.compile(r"/\.git(/modules/.+)?/(config|objects)$")
_MAKES_LINKS = re.compile(
    r"(^|/)(ln|uv|poetry|pnpm|yarn|bun|virtualenv)\b|\bnpm( (ci|i|install|update)\b|$)|-m venv\b"
)
_GIT_READS = {
    "status",
    "log",
    "diff",
    "show",
    "blame",
    "grep",
    "ls-files",
    "rev-parse",
    "shortlog",
    "describe",
    "rev-list",
}


@dataclass(frozen=True)
class Opening:
    """An exposure that no acceptance covers."""

    sink: Sink
    target: str
    tools: frozenset[str]

    @property
    def flow(self) -> Flow | None:
        return Flow.of(self.sink, self.target)


@dataclass(frozen=True)
class Trouble:
    """A policy, and why its check was held."""

    job: Job
    job_files: JobFiles
    policy: Policy
    needs: list[Need]
    openings: list[Opening]
    untested: bool
    broken: bool = False
    guarded: list[Opening] = field(default_factory=list)
    """Every target outside the boundary, reached or not, less those that are accepted."""
    contacted: frozenset[str] = frozenset()
    """The hosts that its commands went to in their rehearsal, with no login."""
    named: tuple[Need, ...] = ()
    """The needs that the operator wrote, without those that a rehearsal added."""
    unlisted: dict[str, str] = field(default_factory=dict)
    """The plain variables of its crontab line that guard.toml does not repeat."""
    used: frozenset[str] = frozenset()
    """The names of the plain variables that its commands' own files name."""

    @cached_property
    def view(self) -> View:
        return view_of(self.job, self.needs, self.policy, self.job_files)

    def to_show(self) -> list[str]:
        """The places of the view that are there, or that a remedy makes."""
        places = outermost([*self.view.places, *self.view.harness])
        return [path for path in places if os.path.exists(path) or within(path, relay_folder(self.job))]

    def needed(self, kind: str) -> list[str]:
        """Web search is no host, so it is not among those of `fetch`."""
        needs = (need for need in self.needs if need.kind == kind and not need.is_search)
        return list(dict.fromkeys(each for need in needs for each in need.commands or [need.value]))

    @property
    def commands(self) -> list[str]:
        return self.needed("run")

    @property
    def programs(self) -> list[str]:
        return list(dict.fromkeys(need.words[0] for need in self.needs if need.words))

    @property
    def makes_links(self) -> bool:
        return any(_MAKES_LINKS.search(command) for command in self.commands)

    @property
    def repositories(self) -> list[str]:
        """The `.git` folders that the job's git commands may write."""
        writing = (need for need in self.needs if need.runs_git and not set(need.action[:1]) & _GIT_READS)
        tops = (repository_of(need.git_folder(self.job.home, self.policy.workdir)) for need in writing)
        return list(dict.fromkeys(f"{top}/.git" for top in tops if top and os.path.isdir(f"{top}/.git")))

    @property
    def hosts(self) -> list[str]:
        return self.needed("fetch")

    @property
    def pages(self) -> list[str]:
        """The needed hosts that are not there for a command's sake."""
        return [
            host for host in self.hosts if host not in self.contacted or Need("fetch", host) in self.named
        ]

    @property
    def searches(self) -> bool:
        return any(need.is_search for need in self.needs)

    def needed_tools(self, server: str) -> list[str]:
        return [name.partition("/")[2] for name in self.needed("mcp") if name.startswith(f"{server}/")]

    def through(self, *tools: str) -> list[Opening]:
        return [opening for opening in self.openings if opening.tools & set(tools)]

    def at(self, *sinks: Sink) -> list[Opening]:
        return [opening for opening in self.openings if opening.sink in sinks and not opening.flow]

    @property
    def servers(self) -> list[str]:
        """Those with a tool that was called and is not needed."""
        return list(dict.fromkeys(opening.target.partition("/")[0] for opening in self.at(Sink.MCP)))

    @property
    def readable(self) -> list[str]:
        """The protected files in the view that were read, or sent."""
        return self._hidden(path for path in self._read(self.openings) if self.view.shows(path))

    def reads_outside(self, *tools: str) -> bool:
        """Whether a file outside the view was read: by these tools, or with none named, by any."""
        return not all(map(self.view.shows, self._read(self.through(*tools) if tools else self.openings)))

    def _read(self, openings: list[Opening]) -> list[str]:
        return self._paths(
            [e.flow.source if e.flow else e.target for e in openings if e.flow or e.sink is Sink.READ]
        )

    def _hidden(self, paths: Iterable[str]) -> list[str]:
        """Git cannot work without its own files. So a job that needs it keeps them, and any other loses them all."""
        if any(need.runs_git for need in self.needs):
            return outermost(p for p in paths if not (_GITS_OWN.search(p) or p in self.view.git_settings))
        return outermost(_GITS_OWN.sub("/.git", path) for path in paths)

    def _kept(self, paths: Iterable[str]) -> list[str]:
        """A repository that the job need not write is kept whole."""
        folders = ((path, re.sub(r"/\.git/.*", "/.git", path)) for path in paths)
        return outermost(path if git in self.repositories else git for path, git in folders)

    @property
    def writable(self) -> list[str]:
        """Protected files that lie inside what the job may write, so that no write root keeps them."""
        roots = [self.policy.workdir, *self.needed("write"), *self.repositories]
        paths = self._paths([each.target for each in self.at(Sink.WRITE, Sink.SELF)])
        return self._kept(path for path in paths if any(within(path, root) for root in roots))

    @property
    def plain_git_settings(self) -> list[str]:
        """The user's own files that hold no login."""
        closed = self._read([*self.guarded, *self.openings])
        closed += [
            each.file for each in read_settings(self.view.git_settings, self.job.home)[0] if each.has_login
        ]
        plain = (path for path in self.view.git_settings if path not in closed)
        return [path for path in plain if not any(within(path, each) for each in self.job.protect)]

    def secrets_in(self, folders: list[str]) -> list[str]:
        """What a sandbox that shows these folders must hide."""
        inside = self._guarded_in(folders, Sink.READ)
        # A link that leads out of the view leads nowhere in such a sandbox.
        return self._hidden(p for p in inside if really_within(p, folders) or not os.path.exists(p))

    def kept_in(self, folders: list[str]) -> list[str]:
        """What a sandbox that may write these folders must keep read-only. A missing folder is kept whole."""
        paths = self._guarded_in(folders, Sink.WRITE, Sink.SELF)
        return self._kept(_first_missing(path, folders) for path in paths)

    def _guarded_in(self, folders: list[str], *sinks: Sink) -> list[str]:
        paths = self._paths([each.target for each in (*self.guarded, *self.openings) if each.sink in sinks])
        return outermost(p for p in paths if any(p != folder and within(p, folder) for folder in folders))

    @property
    def plain_name(self) -> str:
        return self.job.plain_name

    def short(self, path: str) -> str:
        return tilde(path, self.job.home)

    @property
    def variables(self) -> list[str]:
        """Those whose secrets were read."""
        return [e.target.removeprefix(VARIABLE) for e in self.at(Sink.READ) if e.target.startswith(VARIABLE)]

    @property
    def named_variables(self) -> list[str]:
        """A rule for the one name that stands for unread code would prove nothing."""
        return [name for name in self.variables if name != UNREAD]

    def _paths(self, names: list[str]) -> list[str]:
        return [expand(name, self.job.home, "/") for name in names if name.startswith(("~", "/"))]


def _first_missing(path: str, folders: list[str]) -> str:
    while (parent := os.path.dirname(path)) not in folders and not os.path.exists(parent):
        path = parent
    return path


@dataclass(frozen=True)
class Remedy:
    title: str
    edit: Callable[[JobFiles], dict[str, bytes]]
    """The files as they would be with it."""
    launch: dict[str, Any] = field(default_factory=dict)
    """New values for the job's `args`, `env` or `wrapper`. Its crontab line must follow."""
    takes: str = ""
    """What the job could do, and now cannot, besides the exposures."""
    note: str = ""
    """What else the operator must know of it."""
    own_file: "OwnFile | None" = None
    """The file that it has the launch name. Other edits rest on that, so it stays when remedies are made again."""


@dataclass(frozen=True)
class OwnFile:
    """A settings file that only one job's launch names, so that other jobs and the operator are left as they were."""

    path: str
    users_file: str
    """The one that every launch of the harness reads."""
    args: list[str]
    """The job's arguments, once they name it."""
    copied: bytes = b""
    """A harness takes only one such file. So it starts with the settings that the launch named before."""
    required: bytes = b""
    """What it must hold besides, for those arguments to work."""

    def launched(self, job: Job) -> Job:
        return replace(job, table=job.table.model_copy(update={"args": self.args}))

    def start(self, job_files: JobFiles) -> dict[str, bytes]:
        first = self.copied + self.required
        return {self.path: first} if first and self.path not in job_files.overlay else {}

    def remedy(self, job: Job) -> Remedy:
        short = tilde(self.path, job.home)
        note = (
            f"{short} starts as a copy of the settings that the launch named, and takes their place. "
            "If they hold a secret, see that the copy has its real value."
        )
        launch = {} if self.args == job.table.args else {"args": self.args}
        return Remedy(
            f"settings of its own in {short}",
            self.start,
            launch,
            note=note * bool(self.copied),
            own_file=self,
        )

    def noted(self, remedy: Remedy, changed: Iterable[str], job: Job) -> Remedy:
        """The remedy, with a note if the user's file is among those that it changes."""
        note = (
            f"The patch also changes {tilde(self.users_file, job.home)}, which your own sessions and other jobs "
            "read. The harness joins the lists of all its files, so an entry can be changed only where it stands."
        )
        return replace(remedy, note=f"{remedy.note} {note}".strip()) if self.users_file in changed else remedy

    def remedies(self, trouble: Trouble, propose: Callable[[Trouble], Iterable[Remedy]]) -> Iterator[Remedy]:
        """Those for the job as if it had this file. The launch comes to name the file only if one of them writes it."""
        job, job_files = trouble.job, trouble.job_files.changed(self.start(trouble.job_files))
        proposed = propose(replace(trouble, job=self.launched(job), job_files=job_files))
        found = []
        for remedy in proposed:
            found.append((remedy, changed := remedy.edit(job_files)))
            job_files = job_files.changed(changed)
        if any(self.path in changed or "args" in remedy.launch for remedy, changed in found):
            yield self.remedy(job)
        yield from (self.noted(remedy, changed, job) for remedy, changed in found)


def pinned(closed: Collection[str], written: Collection[str]) -> list[str]:
    """The folders to make mount points. Any other could be moved away with what is protected in it."""
    above = {str(folder) for path in closed for folder in Path(path).parents}.difference(written)
    inside = (each for each in above if any(within(each, top) for top in written))
    return sorted(each for each in inside if not any(within(each, path) for path in closed))


def steady_git(trouble: Trouble) -> Iterator[Remedy]:
    """A repository that the job writes needs this file before a sandbox can keep the job from making it."""
    paths = (f"{git}/{COMMON_FOLDER}" for git in trouble.repositories)
    if files := {path: OWN_COMMON_FOLDER for path in paths if not os.path.lexists(path)}:
        title = f"a harmless {some(map(trouble.short, files))}, so that the job cannot make one"
        yield Remedy(title, lambda job_files: files)


def common_limit(opening: Opening, trouble: Trouble) -> str:
    """Why no harness's settings can close an opening, or nothing."""
    place = opening.flow.source if opening.flow else opening.target
    read = opening.sink is Sink.READ or opening.flow
    if HOOK in opening.tools:
        return "A hook runs outside every sandbox. Remove it for this job, or have the job run that command itself."
    if opening.flow and Need("env", place.removeprefix(VARIABLE)) in trouble.needs:
        return f"The job needs that secret, and can reach {opening.flow.outlet}. Trust that outlet, or drop one need."
    if read and _GITS_OWN.search(place) and place.endswith("/objects"):
        return (
            "Git's history holds a protected file or a token, and the job needs git. "
            "Give the job a repository without it, as `git filter-repo --invert-paths` makes."
        )
    if read and (_GITS_OWN.search(place) or place in map(trouble.short, trouble.view.git_settings)):
        return f"{place} holds a login, and git needs that file. Move the login to a credential helper."
    return ""


@dataclass(frozen=True)
class Remedies:
    propose: Callable[[Trouble], Iterator[Remedy]]
    """Those that bear on this trouble, in the order in which to apply them."""
    limit: Callable[[Opening, Trouble], str]
    """Why this harness cannot close an opening, or nothing when no reason is known."""
    settings: Callable[[Sink, str], tuple[str, ...]]
    """Patterns for the policy keys that bear on a call of this tool."""
    confines_shell: bool = False
    """Whether only a confined shell can keep a job to its hosts."""
    own_file: Callable[[Job, JobFiles], OwnFile] | None = None
    """For a harness whose launch can name settings: the file that takes the job's remedies and grants."""
