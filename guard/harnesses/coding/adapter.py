"""The part of an adapter that every coding agent does in the same way."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from guard.core.evidence import Probe, Sink
from guard.errors import InputError
from guard.harnesses.caches import CACHE_VARIABLES
from guard.harnesses.coding.build import find_build
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.plugins import own_files, unmounted
from guard.harnesses.coding.servers import OPAQUE_KEYS, needed_server_caveats, server_code
from guard.harnesses.confined_shell import refuses_links
from guard.harnesses.documents import digest, matches
from guard.harnesses.patterns import secret_variables
from guard.harnesses.policy import Caveats, Commands, Locked, Model, Policy, Surface, unstaged
from guard.harnesses.project_tools import hook_places, project_tool_caveats
from guard.harnesses.protocol import Build, Staging
from guard.policy.boundary import NEW, Protected, protected
from guard.policy.declared import Caveat, Expected, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import tilde, within, writable_by
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import CA_FILE, TRUST


class CodingAgent(ABC):
    program: str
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
        self.job, self.build = job, self.find_build(job)

    def find_build(self, job: Job) -> Build:
        return find_build(job, self.program)

    @abstractmethod
    def layers(self, job_files: JobFiles) -> Layers: ...

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        """How the policy starts each MCP server. An in-house runner's does not say."""
        return {}

    def exercised(self, key: str) -> bool:
        return key.removeprefix("env:") in CACHE_VARIABLES.values() or matches(
            key,
            ("args", "workdir", "prompt", "contents", "server code", *self.model_keys, *self.exercised_keys),
        )

    def caveats_for(self, job_files: JobFiles, needs: list[Need]) -> list[Caveat]:
        layers = self.layers(job_files)
        return list(needed_server_caveats(self.job, layers.workdir, self.server_entries(layers), needs))

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        return Expected(hook_code=digest(self.layers(job_files).code.hook_text))

    def base_policy(self, layers: Layers, secret_files: list[str], own_file: str = "") -> Policy:
        """`own_file` holds settings that only this job's launch names."""
        job, code, keys = self.job, layers.code, layers.keys(self.inert_keys, OPAQUE_KEYS)
        secret_files = [
            *secret_files,
            *(d.path for d in layers.documents if d.path and DUMMY in repr(d.data)),
        ]
        scripts = [path for path in (*code.commands, *code.wrappers) if path not in code.plugged]
        own = [path for path in dict.fromkeys([*layers.places, *scripts]) if writable_by(job.uid, path)]
        targets = [self._own(path, path in scripts) for path in own]
        served = server_code(job, layers.job_files, layers.workdir, self.server_entries(layers), self.build)
        keys |= {f"{tilde(path, job.home)}:server code": digest(data) for path, data in served.files.items()}
        first = next((target for target in targets if within(target.root, job.home)), None)
        locked = Locked(
            keys=keys,
            documents={each.path for each in layers.documents},
            model_keys={key for key in keys if matches(key, self.model_keys)},
            prompt_keys={"job:prompt"} & set(keys),
            private_keys={
                key
                for key in keys
                if key.startswith(("launch:", "env:", "job:", f"{tilde(own_file, job.home)}:"))
            },
            binaries=sorted(code.mounts - code.plugged),
        )
        surface = Surface(
            shells=list(code.wrappers),
            no_links=refuses_links(code),
            protected=[
                *(protected(Sink.READ, path, job.home) for path in secret_files),
                *(replace(target, thorough=target is first) for target in targets),
            ],
            # A sandbox may let the job write its temporary folder, wherever that is.
            paths=[*code.named_paths(job.home), *filter(os.path.isabs, [layers.env.get("TMPDIR", "")])],
            hosts=code.named_hosts(),
            hooks=code.hook_names,
            hook_places=hook_places(job, layers.workdir, code),
            installed=self.build.mounts,
            skills=[
                *(path for path in layers.places if path.endswith("/skills") and os.path.isdir(path)),
                *filter(os.path.isdir, (f"{plugin.root}/skills" for plugin in layers.plugins)),
            ],
            variables=secret_variables(layers.env),
            commands=Commands(
                outside=[
                    *served.files,
                    *code.loaded,
                    *served.loaded,
                    *own_files(layers),
                ]
            ),
        )
        caveats = Caveats(
            unseen=[
                Caveat(Unseen.FLAG, flag, f"{flag} cannot be tested in a chamber.", "Leave it out.")
                for flag in self.untestable_flags
                if flag in layers.args
            ],
            warnings=code.warnings,
            not_covered=["Variables that reach the harness other than through its files or `env`."],
            altered_files=[each.path for each in layers.documents if each.path and each.altered],
        )
        caveats.unseen += [*code.unresolved, *(unstaged(*each) for each in layers.unstaged.items())]
        caveats.of_hooks = list(project_tool_caveats(job, layers.workdir, code))
        caveats.unseen += caveats.of_hooks
        caveats.unseen += project_tool_caveats(job, layers.workdir, served, "An MCP server")
        caveats.unseen += unmounted(layers, self.build)
        return Policy(layers.workdir, layers.scrubber, Model(), locked, surface, caveats)

    def base_staging(
        self, layers: Layers, argv: list[str], documents: list[Document], control: bool
    ) -> Staging:
        """The control arm has the same variables and documents, and none of the job's hooks, rules or wrappers."""
        env = {name: value for name, value in layers.env.items() if not name.upper().endswith("_PROXY")}
        for each in documents:
            _trust_the_witness(each.data)
        files = {each.path: each.dumped() for each in documents if each.path}
        staging = Staging([self.build.program, *argv], env, files if control else layers.code.files | files)
        staging.substitutions = [
            "Every model provider and login: the scripted model, under the job's own model names"
        ]
        if not control:
            staging.executables, staging.sandboxed = set(layers.code.executables), bool(layers.code.wrappers)
            staging.hook_code = layers.code.deciding_text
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


def _trust_the_witness(settings: dict[Any, Any]) -> None:
    """Settings may give commands certificates of their own, by which every host of a chamber would be refused."""
    for name, value in settings.items():
        if isinstance(value, dict):
            _trust_the_witness(value)
        elif name in TRUST and isinstance(value, str):
            settings[name] = CA_FILE
