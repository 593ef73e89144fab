"""A job's `wrapper`: the words before its harness. It is policy, so it is locked, probed and run for real."""

import itertools
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from guard.core.evidence import Fault, Probe
from guard.harnesses.coding.arguments import split_equals
from guard.harnesses.documents import digest
from guard.harnesses.hooks import Code
from guard.harnesses.layered import Layered
from guard.harnesses.logins.files import is_relay
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Adapter, RunRequest, Staging
from guard.harnesses.sandboxes import sources, variables_set, without_secrets
from guard.policy.credentials import Credentials
from guard.policy.declared import Expected
from guard.policy.file import Job
from guard.policy.job_files import JobFiles, Purpose
from guard.policy.paths import SCRATCH, expand, tilde, with_home, within
from guard.policy.secrets import secret_name
from guard.run.chamber.protocol import placeholder

WRAPPER_KEY = "wrapper:"
_DATA = (".json", ".toml", ".yaml", ".yml")
_SETTINGS_FLAGS = ("--config", "--settings", "--profile")
_GIVEN = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/proc", "/sys", "/dev")
"""A chamber has these already."""
# Its first words tell a wrapper's failure from that of the chamber's own bubblewrap.
_START = ["/bin/sh", "-c", 'echo "guard: starting the wrapper" >&2; exec "$@"', "sh"]


def wrapper_words(job: Job) -> list[str]:
    """As a shell would have given them."""
    return [with_home(word, job.home) for word in job.table.wrapper]


def wrapped(adapter: Callable[[Job], Adapter], job: Job) -> Adapter:
    return _Wrapped(adapter(job), job)


class _Wrapped(Layered):
    def read(self, job_files: JobFiles) -> Policy:
        job, policy = self._job, self._inner.read(job_files)
        words, code = self._words(job_files), self._code(job_files, policy.workdir)
        keys = {f"{WRAPPER_KEY}words": words} | {
            f"{WRAPPER_KEY}{tilde(path, job.home)}": digest([digest(data), path in code.executables])
            for path, data in code.files.items()
        }
        policy.locked.keys |= keys
        policy.surface.installed = self.build.mounts
        policy.locked.private_keys.add(f"{WRAPPER_KEY}words")
        program = self._program(job_files, policy.workdir)
        policy.locked.binaries += sorted({*code.mounts, *filter(None, [program])} - set(code.files))
        policy.surface.paths += [path for path in self._paths(code) if not within(path, "/etc")]
        policy.surface.commands.outside += [*code.commands, *code.loaded]
        policy.surface.variables += filter(secret_name, variables_set(words).values())
        if job.table.image:
            return policy
        # A chamber makes each path that is named, and so would let a wrapper start that really cannot.
        absent = [path for path in sources(words) if path.startswith("/") and not os.path.exists(path)]
        if lacking := (absent if program else words)[:1]:
            policy.caveats.blocker = Fault(
                message=f"The job's wrapper cannot start: {tilde(lacking[0], job.home)} was not found.",
                next=f"Put it there, or correct jobs.{job.name}.wrapper in guard.toml.",
            )
        else:
            policy.caveats.unseen += [
                replace(each, fact=each.fact.replace("A hook", "The wrapper")) for each in code.unresolved
            ]
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        staging = self._inner.stage(job_files, request)
        code = self._code(job_files, self._inner.read(job_files).workdir)
        # A sandbox does not start without what it is to show or hide.
        for path in self._paths(code):
            if any(within(path, mount) for mount in self.build.mounts):
                continue
            if os.path.isdir(path):
                staging.folders.add(path)
            elif os.path.exists(path):
                staging.files.setdefault(path, placeholder(path))
        if request.control:
            return staging
        return replace(
            staging,
            argv=[*_START, *self._words(job_files), *staging.argv],
            wrapper=self._words(job_files),
            files=code.files | staging.files,
            executables=staging.executables | code.executables,
            sandboxed=True,
        )

    def exercised(self, key: str) -> bool:
        return key.startswith(WRAPPER_KEY) or self._inner.exercised(key)

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        found = self._inner.expected(job_files, probes)
        return replace(found, bare_shell=found.bare_shell and replace(found.bare_shell, sandboxed=True))

    def _words(self, job_files: JobFiles) -> list[str]:
        words = wrapper_words(self._job)
        scrubber = job_files.scrubber(Credentials())
        return words if job_files.purpose is Purpose.LOCK else without_secrets(words, scrubber)

    def _program(self, job_files: JobFiles, workdir: str) -> str | None:
        job, name = self._job, wrapper_words(self._job)[0]
        if job.table.image:
            return None
        folder, name = os.path.split(expand(name, job.home, workdir)) if "/" in name else ("", name)
        return job_files.which(name, [folder] if folder else job.path)

    def _code(self, job_files: JobFiles, workdir: str) -> Code:
        """Its scripts and settings, and the programs that they run."""
        code, scrubber = Code(), job_files.scrubber(Credentials())
        words = self._words(job_files)
        if is_relay(words[0]):
            code.add_relay(job_files, words.pop(0))
        # A file that it only shows or hides may be a login, and is never read.
        running = [word for word in words if not word.endswith(_DATA)]
        code.add_command(self._job, job_files, shlex.join(running), workdir, scrubber)
        for flag, name in itertools.pairwise(split_equals(words)):
            if flag in _SETTINGS_FLAGS:
                code.commands.append(path := expand(name, self._job.home, workdir))
                code.add_file(job_files, path, scrubber)
        # A script ends by running the words that it is given, which here are the harness's.
        code.unresolved = [each for each in code.unresolved if not re.search(r"\$\{?[@*]", each.subject)]
        return code

    def _paths(self, code: Code) -> list[str]:
        """Those that its words and its scripts name."""
        home = self._job.home
        text = "\n".join(code.hook_text.splitlines()[1:])
        named = [part for word in wrapper_words(self._job)[1:] for part in re.split(r"[=:,]", word)]
        named += re.findall(r"(?<![\w!/.])(?:~|\$HOME|\$\{HOME\})?/[\w.@/-]+", text.replace('"', ""))
        spelled = (re.sub(r"^\$\{?HOME\}?", "~", each) for each in named)
        paths = dict.fromkeys(expand(each, home, home) for each in spelled if each.startswith(("/", "~/")))
        return [
            path
            for path in paths
            if path not in ("/", *SCRATCH, *code.files, *code.mounts)
            and not any(within(path, folder) for folder in _GIVEN)
        ]
