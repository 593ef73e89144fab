"""What a launch of the job's harness is given besides its arguments: variables, input and attached files."""

import os
import re
from collections.abc import Iterator

from guard.app.pipeline.protected_files import ProtectedFiles
from guard.app.watch.inherited import standard_input
from guard.app.watch.variables import copied_secrets, unchecked_variables
from guard.harnesses.launcher import text_of
from guard.harnesses.launches import Launch
from guard.harnesses.policy import Policy
from guard.harnesses.registry import harness_of
from guard.policy.credentials import secrets_among
from guard.policy.file import Job
from guard.policy.hosts import is_needed
from guard.policy.job_folders import working_folder
from guard.policy.paths import really_within, tilde
from guard.policy.shell import UNKNOWN, Command, Reading
from guard.policy.unnamed_variables import unnamed_variables

SILENT_INPUT = (
    "its input is a pipe that has stayed silent, so its prompt cannot be read. "
    "Save that input to a file first, or end the gate's line with < /dev/null"
)


class Given:
    def __init__(self, job: Job, policy: Policy, protected: ProtectedFiles, scripts: dict[str, str]) -> None:
        """`scripts` has the text of each script that was followed, by its path."""
        self._job, self._policy, self._protected, self._scripts = job, policy, protected, scripts
        self._harness = harness_of(job)

    def input_of(self, command: Command, reading: Reading) -> str | None:
        """Only where the harness acts on its words. `exec` may have given it any input of the line.

        None where that input stays silent.
        """
        if not self._harness.launch.acts_on_prompt:
            return ""
        if (own := standard_input() if command.input is None else command.input) is None:
            return None
        documents = (each.input or "" for each in reading.commands if each.words[0] == "exec")
        texts = (own, *map(text_of, filter(os.path.isfile, reading.inputs)), *documents)
        return "\n".join(text for text in texts if text not in ("", UNKNOWN))

    def excess(self, launch: Launch, command: Command, reading: Reading) -> Iterator[str]:
        odd = _odd_variables(launch)
        sourced = (text for path, text in self._scripts.items() if self._protected.is_credential(path))
        secrets = secrets_among(
            {*reading.variables, *odd.items()}, "\n".join([*sourced, *self._protected.env_files()])
        )
        yield from unchecked_variables(self._job, self._policy, launch.env | odd, secrets)
        yield from copied_secrets(secrets, launch.env, f"{launch.prompt}\n{command.input or launch.fed}")
        yield from self._attached(launch)
        scheduler = self._harness.scheduler
        if scheduler and (more := scheduler.launch_excess(self._job, launch.args)):
            yield more

    def unnamed(self, launch: Launch) -> Iterator[str]:
        job, env = self._job, launch.env | _odd_variables(launch)
        if scheduler := self._harness.scheduler:
            # Any other launch is no service's, and its values are compared with those of the job's `env`.
            start = scheduler.checked_start(job)
            found = start.difference(job, env) if job.table.entry == "gateway" else start.unnamed(env)
        else:
            found = unnamed_variables(env, {*job.table.env, *self._policy.surface.variables}.__contains__)
        yield from [f"it {found}"] if found else []

    def _attached(self, launch: Launch) -> Iterator[str]:
        job, workdir, protected = self._job, self._policy.workdir, self._protected
        own = [
            working_folder(job, job.needs, workdir),
            *(n.value for n in job.needs if n.kind in ("read", "write")),
        ]
        for path in launch.attached(job.home, workdir):
            if protected.is_or_holds_one(path) or not really_within(path, own):
                yield f"its prompt attaches {tilde(path, job.home)}, which is protected or which no need names"
        needed = {need.value for need in job.needs if need.kind == "fetch"}
        if any(not is_needed(host.lower(), needed) for host in launch.fetched):
            yield "its prompt has an address that the harness would fetch, and whose host no need names"


def _odd_variables(launch: Launch) -> dict[str, str]:
    """`env` also sets names that no shell could, such as db.password."""
    return dict(word.split("=", 1) for word in launch.wrapper if re.match(r"\w+[.-][\w.-]+=", word))
