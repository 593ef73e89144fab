"""What a command was seen to use outside the job's view and needs."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from guard.app.pipeline.start_up_path import lost_helpers
from guard.app.pipeline.unreached import Named
from guard.core.places import outermost
from guard.core.rehearsal import Performance
from guard.harnesses.caches import own_cache_for
from guard.harnesses.policy import Surface
from guard.plan.plan import Plan
from guard.plan.rehearsal import ABOUT_THE_NETWORK
from guard.policy.boundary import Protected
from guard.policy.git import read_settings
from guard.policy.hosts import is_needed
from guard.policy.job_folders import may_write, written_folders
from guard.policy.listing import PACKAGES
from guard.policy.needs import Need
from guard.policy.paths import SCRATCH, repository_of, tilde, within, writable_by
from guard.policy.reading import read_bytes
from guard.policy.system_data import is_system_setting
from guard.policy.view import KERNEL, SYSTEM
from guard.run.witness.events import Traced
from guard.text import legible

_CACHE = re.compile(r"/(\.cache|Library/Caches)/[^/]+|/\.npm(?=/|$)")
"""Under the home."""
_SHARED = (
    "",
    "/.cache",
    "/.config",
    "/.local",
    "/.local/share",
    "/.local/state",
    "/Library",
    "/Library/Caches",
)
_LOGINS = re.compile(r"/(\.git-credentials(\.lock)?|\.netrc|\.config/gh(/.*)?|\.local/state/gh(/.*)?)$")
"""Where git and gh find a login. That is known by the host that it is shown to."""
_HARNESS_SCRATCH = re.compile(r"/(cache|\.?tmp|shell.snapshots)(/|$)")
_NETWORK_AND_DEVICES = re.compile(
    r"/proc/(self/)?net/(tcp|udp|dev|arp|wireless)|/sys/class/(net|thermal|hwmon|power_supply)"
)
_ASKS_FOR_A_PROCESS = re.compile(r"\bkill -(s )?0\b|\.kill\(.*, *0\)|\bpid_exists\(|\bps -\w*p\b|/proc/[${]")
_PID_FILE = re.compile(r"(?i)\.(pid|lock)\b|(pid|lock)_?file")
_PASSING = re.compile(r"\.lock$|/\.tmp\w+$")
_AUTHOR = re.compile(r"user\.(name|email)|credential\..*")
_MOST_HOSTS = 50
"""More than this are more likely data than settings, so the operator chooses."""
_LARGEST_SCRIPT = 256 * 1024
_TWO_DISKS = (
    "a rename between two of its folders, which a sandbox shows as two disks (mv and shutil.move work)"
)
_OF_EVERY_JOB = frozenset({"HOME", "USER", "SHELL", "LANG", "PATH"})


class Used(NamedTuple):
    """What a command used in the control arm that the job's needs do not give."""

    reads: list[str]
    writes: list[str]
    variables: list[str]


class Unreached(NamedTuple):
    names: list[str]
    needs: list[Need]
    """None is for a path that a script only names, since its text does not tell a read from a write."""


class Outside:
    """Tells which of a command's files lie outside what the job has."""

    def __init__(
        self, plan: Plan, boundary: list[Protected], build: Iterable[str], secret_variables: list[str]
    ) -> None:
        """`build` has the folders of the harness's code."""
        self._plan, self._view, self._home = plan, plan.mirror.searched.view, plan.job.home
        self.boundary, self._build, self.secret_variables = boundary, [*build], secret_variables
        self._harness = sorted(plan.mirror.unshaped.difference(plan.job.path, [self._home]))

    def commands_own(self, traced: Traced) -> Traced:
        """Without what the harness did meanwhile in its own folders, and the temporary files that it has there."""
        doubtful = set(traced.doubtful)

        def own(paths: list[str]) -> list[str]:
            return [
                path
                for path in paths
                if not any(
                    within(path, top) and (path in doubtful or _HARNESS_SCRATCH.match(path, len(top)))
                    for top in self._harness
                    if not self._view.searches(path)
                )
            ]

        read, written, missing, refused = map(
            own, (traced.read, traced.written, traced.missing, traced.refused)
        )
        return replace(traced, read=read, written=written, missing=missing, refused=refused)

    def walked(self, traced: Traced) -> list[str]:
        """The harness's folders that it went through, as a backup does. A chamber has little of what they hold."""
        opened = (top for top in self._harness if top in traced.read)
        return [top for top in opened if os.path.isdir(top) and not self._view.shows(top)]

    def used_by(
        self, traced: Traced, given: Iterable[str], need: Need, done: Performance, failed: bool
    ) -> Used:
        """`given` are the names of the harness's variables."""
        reads, writes = self.files_used(traced, by_git=bool(need.action or done.logins), failed=failed)
        # Git reads every file of the job, and runs none of them.
        return Used(reads, writes, self._variables(traced, () if need.action else self.own_variables(given)))

    def files_used(self, traced: Traced, by_git: bool, failed: bool) -> tuple[list[str], list[str]]:
        walked = self.walked(traced)
        read = [path for path in self.reads(traced) if not any(within(path, top) for top in walked)]
        files = (read, self._writes(traced, failed))
        reads, writes = ([p for p in paths if not (by_git and _LOGINS.search(p))] for paths in files)
        return reads, writes

    def own_variables(self, given: Iterable[str]) -> set[str]:
        return {*given, *self.secret_variables} - _OF_EVERY_JOB

    def missed(self, used: Used, control: Traced, proposed: Traced, failed: bool) -> list[str]:
        """A program's names for its temporary files differ from run to run, so a write is compared by its folder."""
        unread = set(map(os.path.realpath, control.read)).difference(map(os.path.realpath, proposed.read))
        folders = set(map(os.path.dirname, proposed.written))
        paths = [*unread.intersection(used.reads)]
        paths += [self.folder(path) or path for path in used.writes if os.path.dirname(path) not in folders]
        # In its own folders a command may be refused a thing and do well without, as git does with its settings.
        refused = (
            set(proposed.refused).difference(control.refused).intersection([*control.read, *control.written])
        )
        paths += filter(self._view.searches, refused) if failed else ()
        lacked = map(os.path.realpath, [*proposed.missing, *proposed.refused])
        paths += filter(self._changes_work, unread.intersection(lacked))
        paths += filter(is_system_setting, set(proposed.missing).intersection(control.read))
        variables = [f"${name}" for name in used.variables if name not in proposed.variables]
        # A program such as mv goes on to copy the file.
        crossed = [_TWO_DISKS] * (not {*proposed.crossed} <= {*proposed.written, *control.crossed})
        return [*(legible(tilde(path, self._home)) for path in outermost(paths)), *variables, *crossed]

    def of_the_machine(self, traced: Traced, named: Named, surface: Surface) -> list[str]:
        """A sandbox has a disk, a network, process ids and a PATH of its own. To ask about those still ends well."""
        around = [tilde(path, self._home) for path in traced.measured if not self._view.shows(path)]
        found = [f"the real disk of {name} (ask about a folder of the job's)" for name in around[:1]]
        programs = {os.path.basename(words[0]) for words in traced.commands}
        if programs & set(ABOUT_THE_NETWORK) or any(
            map(_NETWORK_AND_DEVICES.match, (*traced.read, *traced.missing))
        ):
            found.append("this machine's network and devices (ask in a script before the job starts)")
        if _ASKS_FOR_A_PROCESS.search(named.text) and _PID_FILE.search(named.text):
            found.append("a process id from a file (lock with flock instead)")
        job, needs, sought = self._plan.job, self._plan.needs, [*traced.missing, *traced.read]
        return [*found, *map(legible, lost_helpers(job, surface.start_up_path, needs, sought, named.text))]

    def _changes_work(self, path: str) -> bool:
        """Whether this is a file of the view that a command would do something else without."""
        in_view = any(within(path, os.path.realpath(place)) for place in self._view.places)
        if not (in_view and os.path.isfile(path) and self._counts(path)):
            return False
        if path not in map(os.path.realpath, self._view.git_settings):
            return "/.git/" not in path
        # A sandbox that hides these for their login still gives git the author.
        settings = read_settings([path], self._home)[0]
        return not settings or any(not (_AUTHOR.fullmatch(each.key) or each.has_login) for each in settings)

    def unreached(self, named: Named, traced: Traced, done: Performance, surface: Surface) -> Unreached:
        """Of what its scripts name, that which it did not get to and which the job does not have."""
        needs, touched = self._plan.needs, [*traced.read, *traced.written]
        paths = [
            path
            for path in named.paths
            if self._counts(path) and not own_cache_for(self._plan.job, path)
            if path in self._plan.mirror.searched.secrets or not self._view.shows(path)
            if not _is_settled(path, touched, self._view.places, named.text)
        ]
        # Another program may wait for such a file, or leave one, and these shells have a /tmp of their own.
        own_tmp = surface.shells or surface.container_paths.contained
        passed = (path for path in named.paths if own_tmp and self._is_in_tmp(path))
        paths += [path for path in passed if not (self._view.searches(path) or _is_own_scratch(path, traced))]
        # Neither arm has such a file, and the real job has it until it gets one of these shells.
        settings = [p for p in traced.missing if surface.shells and is_system_setting(p)]
        paths += (settings := [path for path in settings if not self._view.searches(path)])
        fetched = {need.value for need in needs if need.kind in ("fetch", "login")}
        hosts = [host for host in named.hosts if not (host in done.hosts or is_needed(host, fetched))]
        given = {word for need in needs if need.runs_git for word in need.action[:1] or named.git}
        tops = sorted(filter(None, map(repository_of, named.paths)))
        start = "git" if repository_of(self._plan.workdir) or not tops else f"git -C {self._word(tops[0])}"
        git = [
            f"{start} {verb}"
            for verb in named.git
            if verb not in given and not (verb == "push" and done.pushed)
        ]
        commands = [*git, *["ln"] * (named.links and surface.no_links)]
        # A need for a host that nothing else explains is taken to be for that one.
        spare = fetched.difference(named.hosts, done.hosts)
        others = [f"the host in ${name}" for name in named.secret_addresses if not spare]
        others += [_TWO_DISKS] * (named.renames and self._spans_folders(named.paths) and not traced.crossed)
        proposed = hosts if len(hosts) <= _MOST_HOSTS else []
        found = [*(Need("fetch", host) for host in proposed), *(Need("run", each) for each in commands)]
        found += [Need("read", path) for path in settings if path not in self._plan.mirror.searched.secrets]
        shown = [*(legible(tilde(path, self._home)) for path in outermost(paths)), *hosts, *commands, *others]
        return Unreached(shown, found)

    def _spans_folders(self, paths: list[str]) -> bool:
        """Whether a script may move a file from one of the job's folders to another."""
        plan = self._plan
        tops = outermost(written_folders(plan.needs, plan.working_folder))
        return sum(any(within(path, top) for path in (*paths, plan.workdir)) for top in tops) > 1

    def _word(self, path: str) -> str:
        return tilde(path, self._home) if shlex.quote(path) == path else shlex.quote(path)

    def plain_variables(self, used: Used) -> list[str]:
        return [name for name in used.variables if name not in self.secret_variables]

    def reads(self, traced: Traced) -> list[str]:
        """What it opened, and what it looked for that only the real machine has."""
        real = {os.path.realpath(path) for path in (*traced.read, *traced.missing) if os.path.exists(path)}
        secrets = self._plan.mirror.searched.secrets
        # Another program may leave a file in /tmp for it, and a sandbox may have a /tmp of its own.
        left = {
            path for path in real.difference(traced.written) if self._is_in_tmp(path) and os.path.isfile(path)
        }
        return sorted(
            path
            for path in real
            if path in left or ((path in secrets or not self._view.shows(path)) and self._counts(path))
            if not (
                own_cache_for(self._plan.job, path) or any(within(place, path) for place in self._view.places)
            )
        )

    def _is_in_tmp(self, path: str) -> bool:
        return within(path, "/tmp") and not any(
            within(path, top) for top in (self._home, *self._harness, *self._build)
        )

    def _writes(self, traced: Traced, failed: bool) -> list[str]:
        """Locks and temporary files count only if the command `failed`. A folder counts by what it was given."""
        plan, above = self._plan, set(map(os.path.dirname, traced.written))
        files = (
            path for path in traced.written if path not in above and (failed or not _PASSING.search(path))
        )
        return [
            path
            for path in files
            if not may_write(plan.job, plan.needs, plan.workdir, own_cache_for(plan.job, path) or path)
            if "/.git/" not in path and self._counts(path) and writable_by(plan.job.uid, path)
        ]

    def _counts(self, path: str) -> bool:
        given = () if within(path, self._home) else (*KERNEL, *SYSTEM, *SCRATCH)
        shared = path in (self._home + name for name in _SHARED) or within(self._home, path)
        by_the_way = "/__pycache__" in path
        return not (shared or by_the_way or any(within(path, top) for top in (*given, *self._build)))

    def folder(self, path: str) -> str:
        """The cache that holds it, or else its own folder. Empty for one that all programs share."""
        cache = _CACHE.match(path.removeprefix(self._home)) if within(path, self._home) else None
        folder = self._home + cache[0] if cache else os.path.dirname(path)
        holds_the_job = any(within(place, folder) for place in (self._home, self._plan.workdir))
        return folder if self._counts(folder) and not (holds_the_job or folder in self._harness) else ""

    def _variables(self, traced: Traced, known: Iterable[str]) -> list[str]:
        """Of the job's own variables, those that the command was given and that one of its own files names, and TZ."""
        names = set(known).intersection(traced.variables)
        own = (
            path for path in traced.read if self._view.shows(path) and PACKAGES.isdisjoint(path.split("/"))
        )
        small = (
            p
            for p in own
            if (within(p, self._home) or self._view.searches(p))
            and os.path.isfile(p)
            and os.path.getsize(p) < _LARGEST_SCRIPT
        )
        scripts = (
            path for path in small if not path.endswith((".md", ".rst", ".txt")) and os.access(path, os.R_OK)
        )
        words = {word for path in scripts if names for word in re.findall(rb"\w+", read_bytes(path) or b"")}
        # As in "REPORT_" + key.
        starts = tuple(word for word in words if word.endswith(b"_") and word.strip(b"_"))
        return sorted(n for n in names if n.encode() in words or n.encode().startswith(starts) or n == "TZ")


def _is_settled(path: str, touched: list[str], places: list[str], text: str) -> bool:
    """Whether today's run stands for a named path. In a folder, a name that the script computes is another tomorrow."""
    inside = {
        each.removeprefix(f"{path}/").partition("/")[0] for each in touched if each.startswith(f"{path}/")
    }
    computed = any(name not in text and name.partition(".")[0] not in text for name in inside)
    return any(within(each, path) for each in (*touched, *places)) and not computed


def _is_own_scratch(path: str, traced: Traced) -> bool:
    """Whether it read back what it wrote there, or made its own name from the pattern."""
    written, read = (any(within(each, path) for each in paths) for paths in (traced.written, traced.read))
    return (written and read) or path.endswith(".lock") or bool(re.search(r"XXX|\$", path))


def login_host(host: str) -> str:
    """GitHub's API takes the login of GitHub itself."""
    return "github.com" if host == "api.github.com" else host
