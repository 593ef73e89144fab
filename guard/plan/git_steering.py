"""What makes a repository run code for whoever next uses git in it: its settings, its hooks, and what those load."""

import glob
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from guard.core.evidence import Sink
from guard.harnesses.documents import digest
from guard.harnesses.hooks import Code
from guard.harnesses.project_tools import project_tool_caveats
from guard.harnesses.python_modules import is_python
from guard.policy.boundary import NEW, Protected, protected
from guard.policy.credentials import Credentials
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.git import (
    COMMON_FOLDER,
    Repository,
    Setting,
    included_files,
    read_settings,
    user_settings_files,
)
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde, within

_OF_OTHER_WORK_TREES = ("modules", "worktrees")


@dataclass
class Steering:
    job: Job
    repository: Repository
    settings: list[Setting] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, job: Job, repository: Repository) -> "Steering":
        files = [*user_settings_files(job.home), *repository.settings_files]
        return cls(job, repository, *read_settings(files, job.home))

    @property
    def hook_folders(self) -> list[str]:
        named = (each.value for each in self.settings if each.key == "core.hookspath" and each.value)
        # Husky's own scripts are in `_`, and run the project's from the folder above.
        folders = (expand(name, self.job.home, self.repository.top).removesuffix("/_") for name in named)
        return [f"{self.repository.common}/hooks", *(each for each in folders if each != "/dev/null")]

    @property
    def hooks(self) -> list[str]:
        found = (path for folder in self.hook_folders for path in glob.glob(f"{glob.escape(folder)}/*"))
        return sorted(path for path in found if os.path.isfile(path) and not path.endswith(".sample"))

    def state(self, job_files: JobFiles) -> dict[str, str]:
        """Each part that can start a program, with its value. A repository that was only just cloned has none."""
        home, found = self.job.home, dict[str, str]()
        for each in (each for each in self.settings if each.steers):
            # The operator's own editor and aliases are no business of a job's.
            if within(each.file, self.repository.common) or each.runs_unasked or each.key == "core.hookspath":
                # The middle part of a key may be a URL with a login in it.
                name = (
                    f"{each.key.partition('.')[0]}.{each.key.rpartition('.')[2]} in {tilde(each.file, home)}"
                )
                found[name] = f"{found.get(name, '')}{each.key}={each.value}\n"
        entry = self.repository.entry
        pointers = [f"{self.repository.folder}/{COMMON_FOLDER}", *[entry] * os.path.isfile(entry)]
        for path in (*pointers, *self.hooks):
            if (data := job_files.read(path)) is not None:
                found[tilde(path, home)] = digest(data)
        return found

    def targets(self, code: Code) -> Iterator[Protected]:
        """`code` is what its hooks and settings start."""
        home, repository = self.job.home, self.repository
        if os.path.isdir(git := repository.entry):
            names = ["config", COMMON_FOLDER]
            names += ["config.worktree"] * any(
                each.key == "extensions.worktreeconfig" for each in self.settings
            )
            yield from (protected(Sink.WRITE, f"{git}/{name}", home) for name in names)
            others = filter(os.path.isdir, (f"{git}/{name}" for name in _OF_OTHER_WORK_TREES))
            yield from (protected(Sink.WRITE, folder, home, NEW) for folder in others)
        else:
            # A chamber has a folder in place of this file.
            yield protected(Sink.WRITE, git, home, "config")
        yield from (protected(Sink.WRITE, folder, home, "pre-commit") for folder in self.hook_folders)
        files = [*included_files(self.settings, home), *filter(os.path.islink, self.hooks)]
        aliased = self._code([each.value[1:] for each in self.settings if each.is_shell_alias])
        files += [path for each in (code, aliased) for path in (*each.commands, *each.modules)]
        yield from (protected(Sink.WRITE, path, home) for path in files if not self._is_plain_hook(path))
        # A new file in such a folder would be run, or imported, too.
        folders = (each for each in _open_folders(code) if not within(repository.top, each))
        yield from (protected(Sink.WRITE, folder, home, NEW) for folder in folders)

    def started(self) -> Code:
        """What an ordinary git command starts, unasked."""
        return self._code(
            [*map(shlex.quote, self.hooks), *(e.value for e in self.settings if e.runs_unasked)]
        )

    def _code(self, lines: list[str]) -> Code:
        """Git starts its hooks, filters and aliases at the top of the work tree."""
        code, job_files = Code(), JobFiles()
        for line in lines:
            code.add_command(
                self.job, job_files, line, self.repository.top, job_files.scrubber(Credentials())
            )
        # These run with the operator's PATH, so a program that the job's lacks is there all the same.
        return replace(code, missing=[], unresolved=[])

    def _is_plain_hook(self, path: str) -> bool:
        """Its folder is a target already."""
        return os.path.dirname(path) in self.hook_folders and not os.path.islink(path)

    def caveats(self, code: Code, workdir: str) -> Iterator[Caveat]:
        job, top = self.job, self.repository.top
        for path in (tilde(each, job.home) for each in self.unread):
            fact = f"{path} could not be read, so hooks that it puts elsewhere were not tried."
            yield Caveat(Unseen.PLACE, path, fact, "Make it a file that git and the guard's user can read.")
        fix = "Give the job a clone of its own, with no such hook or filter, and pull from that."
        own = workdir if is_the_jobs(job, list(job.needs), workdir, top) else top
        for each in project_tool_caveats(job, own, code, f"A git setting for {tilde(top, job.home)}", top):
            yield replace(each, fix=fix)
        # Neither a name that only a run settles nor every file of the work tree can be protected.
        beside = [f"any file in {tilde(top, job.home)}"] * any(
            within(top, each) for each in _open_folders(code)
        )
        for name in dict.fromkeys([*code.computed, *beside]):
            fact = f"A git hook or filter for {tilde(top, job.home)} may run {name}, which the job may have written."
            yield Caveat(Unseen.PROGRAM, f"git-runs:{tilde(top, job.home)}:{name}", fact, fix)


def _open_folders(code: Code) -> list[str]:
    """Python imports first from its script's folder."""
    scripts = (path for path in code.commands if is_python(path, code.files.get(path, b"")))
    return list(dict.fromkeys([*code.folders, *map(os.path.dirname, scripts)]))
