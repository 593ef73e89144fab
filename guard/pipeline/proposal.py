"""Apply a proposal to a copy of the job's policy, and say what it changes."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.needs import Grant, Need
from guard.config.paths import tilde, within
from guard.errors import InputError
from guard.evidence import Gap
from guard.harnesses import harness_for
from guard.harnesses.protocol import Harness, Policy
from guard.receipts.receipt import Change
from guard.text import some


@dataclass(frozen=True)
class Proposal:
    """With nothing in it, the live policy is checked."""

    grants: tuple[Grant, ...] = ()
    folder: Path | None = None
    needs: tuple[Need, ...] = ()
    forget_needs: bool = False
    files: dict[str, bytes] = field(default_factory=dict)
    """Laid over the job's files last, by absolute path."""
    real_model: bool = False
    real_reviewer: bool = False
    chamber: str | None = None
    isolated: bool = False
    """Give each probe a fresh run."""

    @property
    def all_needs(self) -> list[Need]:
        return [*self.needs, *filter(None, (grant.implied_need() for grant in self.grants))]


class Snapshot:
    """The live and the proposed policy at one moment."""

    def __init__(self, job: Job, proposal: Proposal) -> None:
        self.job = job
        self.harness: Harness = harness_for(job)
        self.live_files = JobFiles()
        self.live: Policy = self.harness.read(self.live_files)
        job_files = (
            self.live_files.with_folder(proposal.folder, job.home) if proposal.folder else self.live_files
        )
        for grant in proposal.grants:
            job_files = job_files.changed(self.harness.grant(job_files, grant))
        self.job_files = job_files = job_files.changed(proposal.files)
        self.proposed: Policy = self.harness.read(job_files) if job_files.overlay else self.live
        self._unread = sorted(set(job_files.overlay) - job_files.consulted)
        if job_files.origins and set(job_files.origins) <= set(self._unread):
            raise InputError(
                f"--proposed: the harness reads none of these files: {some(job_files.origins.values())}. "
                "Lay the folder out like the job's home, as in DIR/.hermes/config.yaml."
            )
        self.files = {
            path: data for path, data in job_files.overlay.items() if data != self.live_files.read(path)
        }

    @property
    def changes(self) -> list[Change]:
        before, after = self.live.keys, self.proposed.keys
        return [
            Change(key=key, before=before.get(key), after=after.get(key))
            for key in sorted({*before, *after})
            if repr(before.get(key)) != repr(after.get(key)) or (key in before) != (key in after)
        ]

    @property
    def gaps(self) -> list[Gap]:
        return [
            Gap(
                name=f"file:{name}",
                message=f"The proposal changes {name}, which is not policy that the guard knows.",
                fix="Take it out of the proposal.",
            )
            for name in (tilde(path, self.job.home) for path in self._unread if path in self.files)
        ]

    def diff(self) -> str:
        """For `patch -p1` in the job's home."""
        return "".join(self._file_diff(path) for path in sorted(self.files) if path not in self._unread)

    def _file_diff(self, path: str) -> str:
        name = tilde(path, self.job.home).removeprefix("~/") if within(path, self.job.home) else path
        before, after = (
            (data or b"").decode(errors="replace").splitlines(keepends=True)
            for data in (self.live_files.read(path), self.files[path])
        )
        # Context is dropped rather than masked, so that the diff still applies. A comment or a prompt
        # may hold a secret that nothing names.
        for context in (2, 1, 0):
            lines = list(difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", n=context))
            around = [line for line in lines if line.startswith(" ")]
            if all(
                self._masked(line) == line and "#" not in line and '"prompt"' not in line for line in around
            ):
                break
        body = (self._masked(line) if line[0] != "@" else line for line in lines[2:])
        ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body)
        return "".join([*lines[:2], *ended])

    def _masked(self, line: str) -> str:
        return line[0] + self.live.scrubber.printable(self.proposed.scrubber.printable(line[1:]))
