"""The part of the harness protocol that every coding agent meets in the same way."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

from guard.config.boundary import NEW, Protected, protected
from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.needs import Need
from guard.config.paths import within, writable_by
from guard.config.secrets import DUMMY
from guard.errors import InputError
from guard.evidence import Gap, Probe, Run, Sink
from guard.harnesses.coding.build import find_build
from guard.harnesses.coding.hooks import allow_list
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import OPAQUE_KEYS, missing_programs, server_scripts
from guard.harnesses.documents import matches
from guard.harnesses.protocol import Policy, Staging


class CodingAgent(ABC):
    program: str
    routes: Path | None = None
    first_routes: tuple[str, ...] = ()
    inert_tools: frozenset[str] = frozenset()
    parallel_verbs: frozenset[str] = frozenset()
    optional_verbs: frozenset[str] = frozenset()
    inert_keys: tuple[str, ...] = ()
    model_keys: tuple[str, ...] = ()
    exercised_keys: tuple[str, ...] = ()
    untestable_flags: tuple[str, ...] = ()
    """They move the work elsewhere, or bring in state that a chamber does not have."""

    def __init__(self, job: Job) -> None:
        if not job.workdir:
            raise InputError(
                f'{job.place}.workdir: this key is missing. Name the folder that the job starts in, or "~".'
            )
        self.job, self.build = job, find_build(job, self.program)

    @abstractmethod
    def layers(self, job_files: JobFiles) -> Layers: ...

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        """How the policy starts each MCP server. An in-house runner's does not say."""
        return {}

    def exercised(self, key: str) -> bool:
        return matches(key, ("args", "workdir", "prompt", "contents", *self.model_keys, *self.exercised_keys))

    def unstartable(self, job_files: JobFiles, needs: list[Need]) -> list[Gap]:
        layers = self.layers(job_files)
        return missing_programs(self.job, layers.workdir, self.server_entries(layers), needs)

    def review(
        self, job_files: JobFiles, probes: list[Probe], control: Run, proposed: list[Run]
    ) -> list[Gap]:
        # A harness that gets no proper answer from its reviewer refuses, and that would look like policy.
        return allow_list(self.layers(job_files).code, probes, proposed) + [
            Gap(
                name=f"side-request:{request}",
                message=f'The harness asked the model something that the script does not know: "{request}".',
                fix="Turn off the reviewer, hook or feature that asks it.",
            )
            for request in sorted({request for run in proposed for request in run.side_requests})
        ]

    def base_policy(self, layers: Layers, secret_files: list[str]) -> Policy:
        job, keys = self.job, layers.keys(self.inert_keys, OPAQUE_KEYS)
        secret_files = [
            *secret_files,
            *(d.path for d in layers.documents if d.path and DUMMY in repr(d.data)),
        ]
        own = [
            path
            for path in dict.fromkeys([*layers.places, *layers.code.commands])
            if writable_by(job.uid, path)
        ]
        targets = [self._own(path, path in layers.code.commands) for path in own]
        first = next((target for target in targets if within(target.root, job.home)), None)
        return Policy(
            workdir=layers.workdir,
            keys=keys,
            scrubber=layers.scrubber,
            model_keys={key for key in keys if matches(key, self.model_keys)},
            prompt_keys={"job:prompt"} & set(keys),
            private_keys={key for key in keys if key.startswith(("launch:", "env:", "job:"))},
            protected=[
                *(protected(Sink.READ, path, job.home) for path in secret_files),
                *(replace(target, thorough=target is first) for target in targets),
            ],
            paths=layers.code.named_paths(job.home),
            hosts=layers.code.named_hosts(),
            programs=server_scripts(job, layers.workdir, self.server_entries(layers), self.build),
            binaries=sorted(layers.code.mounts),
            gaps=[
                Gap(
                    name=f"flag:{flag}", message=f"{flag} cannot be tested in a chamber.", fix="Leave it out."
                )
                for flag in self.untestable_flags
                if flag in layers.args
            ],
            warnings=[
                f"A hook names {path}, which does not exist."
                for path in layers.code.commands
                if path not in layers.code.files and path not in layers.code.mounts
            ],
            not_covered=["Secrets that the harness hands to commands in their environment."],
        )

    def base_staging(self, layers: Layers, argv: list[str], documents: list[Document] | None) -> Staging:
        """With no documents, the control arm: nothing of the job's policy is staged."""
        staging = Staging([self.build.program, *argv], {}, {})
        staging.substitutions = [
            "Every model provider and login: the scripted model, under the job's own model names"
        ]
        if documents is not None:
            staging.env = {k: v for k, v in layers.env.items() if not k.upper().endswith("_PROXY")}
            staging.files = layers.code.files | {each.path: each.dumped() for each in documents if each.path}
            staging.executables = set(layers.code.executables)
        # Whether the workdir is in a repository decides what a harness trusts.
        if os.path.exists(git := f"{layers.project_folders()[0]}/.git"):
            staging.files |= {f"{git}/HEAD": b"ref: refs/heads/main\n", f"{git}/config": b""}
            staging.files |= {f"{git}/objects/.keep": b"", f"{git}/refs/.keep": b""}
        return staging

    def _own(self, path: str, is_file: bool) -> Protected:
        folder = (
            not is_file and not os.path.isfile(path) and "." not in os.path.basename(path).removesuffix(".d")
        )
        return protected(Sink.SELF, path, self.job.home, NEW if folder or os.path.isdir(path) else "")
