"""The needs that would cover what a command was seen to use."""

import os
import re
from collections import Counter

from guard.app.pipeline.outside import Outside, Used
from guard.core.evidence import Sink
from guard.core.places import outermost
from guard.core.rehearsal import Performance
from guard.harnesses.caches import own_cache_for
from guard.plan.mirror import FILES_A_FOLDER
from guard.plan.plan import Plan
from guard.policy.hosts import is_needed, with_file_hosts
from guard.policy.listing import JOBS_CACHES
from guard.policy.needs import Need, parse_need
from guard.policy.paths import within
from guard.policy.sensitive import KEY_FOLDERS, is_secret

_NUMBER = re.compile(r"\d+")
_DATED = re.compile(r"(?<!\d)20\d\d(?:\d{4})?(?!\d)")
_MANY = 3
"""So many files that are read from one folder stand for the folder."""


class Takes:
    def __init__(self, plan: Plan, outside: Outside) -> None:
        self._plan, self._home, self._outside, boundary = plan, plan.job.home, outside, outside.boundary
        self._closed = [*plan.job.protect, *(f"{self._home}/{name}" for name in KEY_FOLDERS)]
        self._closed += [each.root for each in boundary if each.sink is Sink.READ] + plan.mirror.secrets
        self._kept = [each.root for each in boundary if each.sink is not Sink.READ]

    def of(self, used: Used, done: Performance, failed: bool) -> list[str]:
        """A secret variable is proposed only for a command that `failed` without it."""
        needs, found = self._plan.needs, self._needs_for(used.reads, used.writes)
        secrets = self._outside.secret_variables
        fetched = {need.value for need in needs if need.kind == "fetch"}
        hosts = with_file_hosts(host for host in done.hosts if host not in done.logins)
        found += [Need("login", host) for host in done.logins]
        found += [Need("fetch", host) for host in hosts if not is_needed(host, fetched)]
        found += [Need("env", name) for name in used.variables if failed and name in secrets]
        # The relay pushes only for a job that says so, whichever script of the job's does it.
        found += [Need("run", "git push")] * (done.pushed and not any(need.pushes for need in needs))
        return self.spelled(found)

    def spelled(self, found: list[Need]) -> list[str]:
        spelled = (each.spelled(self._home) for each in found if each not in self._plan.needs)
        return [text for text in spelled if _is_need(text, self._home)]

    def _needs_for(self, reads: list[str], writes: list[str]) -> list[Need]:
        """None for a secret, for what is protected, or for a folder that holds either."""
        job = self._plan.job
        written = [own_cache_for(job, path) or self._outside.folder(path) or path for path in writes]
        written = outermost(filter(None, map(self._lasting, written)))
        written = [path for path in written if self._is_open(path, [*self._closed, *self._kept])]
        written = [path for path in written if not self._holds_others(path, [*reads, *writes])]
        # To list a folder is not to read what it holds.
        files = [path for path in reads if not os.path.isdir(path)]
        beside = Counter(map(os.path.dirname, files))
        many = (self._outside.folder(path) for path in files if beside[os.path.dirname(path)] >= _MANY)
        read = list(dict.fromkeys(filter(None, map(self._lasting, [*reads, *many]))))
        read = [path for path in read if not self._holds_others(path, files) or self._read_all(path, files)]
        read = [path for path in outermost(read) if not any(within(path, top) for top in written)]
        read = [path for path in read if self._is_open(path, self._closed)]
        return [*(Need("read", path) for path in read), *(Need("write", path) for path in written)]

    def _lasting(self, path: str) -> str:
        """A name with a date in it will be another tomorrow, so the folder above stands for it, if any can."""
        dated = _DATED.search(path, len(self._home) * within(path, self._home))
        return self._outside.folder(path[: dated.end()]) if dated and JOBS_CACHES not in path else path

    def _read_all(self, folder: str, files: list[str]) -> bool:
        """Whether it read each file that the chamber had of a large folder."""
        shown = [path for path in self._plan.mirror.shape.files if os.path.dirname(path) == folder]
        return len(shown) >= FILES_A_FOLDER and {*shown} <= {*files}

    def _holds_others(self, folder: str, used: list[str]) -> bool:
        """Whether it holds more than the command's own files, as ~/Documents does beside one report.

        Those of other days differ only in their numbers. A hidden folder is a program's own.
        """
        if "/." in folder.removeprefix(self._home) or not (
            os.path.isdir(folder) and os.access(folder, os.R_OK)
        ):
            return False
        inside = (path.removeprefix(f"{folder}/") for path in used if within(path, folder))
        own = {_NUMBER.sub("0", name.partition("/")[0]) for name in inside}
        return any(_NUMBER.sub("0", name) not in own for name in os.listdir(folder) if name[0] != ".")

    def _is_open(self, path: str, closed: list[str]) -> bool:
        secret = path in self._plan.mirror.searched.secrets or is_secret(path, self._home)
        return not (secret or any(within(path, each) or within(each, path) for each in closed))


def _is_need(text: str, home: str) -> bool:
    try:
        return bool(parse_need(text, home, "/"))
    except ValueError:
        return False
