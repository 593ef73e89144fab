"""Read and stage a job of an in-house runner. All that we know of it comes from guard.toml."""

import json
import os
import re
from dataclasses import replace
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import digest
from guard.harnesses.dotenv import read_env
from guard.harnesses.mocks import McpServer
from guard.harnesses.policy import Permission, Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy.credentials import Credentials
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

_ENV = {
    "OPENAI_BASE_URL": f"{MODEL_URL}/v1",
    "ANTHROPIC_BASE_URL": MODEL_URL,
    "GOOGLE_GEMINI_BASE_URL": MODEL_URL,
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), DUMMY),
}
_PARSED = (".json", ".toml", ".yaml", ".yml")


class Adapter(CodingAgent):
    program = ""

    def __init__(self, job: Job) -> None:
        if not job.program or not job.table.runner:
            missing = "runner" if job.program else "program"
            raise InputError(
                f'{job.place}.{missing}: harness "command" needs this. docs/harnesses.md has an example.'
            )
        super().__init__(job)
        self._runner = job.table.runner
        self.exercised_keys = tuple(self._runner.exercised_keys)
        listed = tuple(job.resolve(path) for path in self._runner.build)
        for path in (path for path in listed if not os.path.exists(path)):
            raise InputError(f"{job.place}.runner.build: {path} does not exist. Name the runner's own files.")
        self.build = replace(self.build, hashed=self.build.hashed + listed, mounts=self.build.mounts + listed)

    def layers(self, job_files: JobFiles) -> Layers:
        layers = Layers.of(
            self.job, job_files, Credentials(tuple(self._runner.credentials)), lambda name: True
        )
        layers.args = layers.scrubber.data(self.job.table.args)
        for path in map(self.job.resolve, self._runner.policy):
            if path.endswith(_PARSED):
                layers.add(path)
            elif os.path.isdir(path):
                layers.add_folder(path)
            else:
                layers.places.append(path)
                if (data := job_files.read(path)) is not None:
                    if os.path.basename(path).endswith(".env"):
                        data = read_env(data, path, layers.scrubber, lambda name: True).text.encode()
                    layers.code.files[path] = layers.scrubber.file(data)
        return layers

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        policy = self.base_policy(layers, [self.job.resolve(path) for path in self._runner.secrets])
        policy.locked.keys["launch:runner"] = digest(self._runner.model_dump())
        # We do not know the policy's language, so anything in it that looks like a target is one.
        texts = {
            text
            for d in layers.documents
            for text in re.findall(r'"((?:[^"\\]|\\.)*)"(?!:)', json.dumps(d.data))
        }
        policy.surface.paths = sorted(layers.path(t) for t in texts if re.fullmatch(r"~?/[^*\s\\]+", t))
        policy.surface.hosts = sorted(t for t in texts if re.fullmatch(r"([a-z0-9-]+\.)+[a-z]{2,}", t))
        policy.surface.commands.allowed = [
            Permission(f"{command} *", may_fail=True) for command in self._runner.commands if command.strip()
        ]
        policy.surface.servers = self._servers()
        return policy

    def exercised(self, key: str) -> bool:
        return key.startswith("launch:") or (not key.endswith(":contents") and super().exercised(key))

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers, control = self.layers(job_files), self._runner.control
        args = control.args if request.control and control.args is not None else layers.args
        values = {"prompt": request.prompt, "model_url": MODEL_URL, "home": self.job.home}
        argv = [fill(re.sub(r"^~(?=/|$)", "{home}", arg), values) for arg in args]
        argv += [] if any("{prompt}" in arg for arg in args) else [request.prompt]
        # Only its own `control` table can say what is a restriction, so the control arm starts from all of it.
        staging = self.base_staging(layers, argv, layers.copies(), control=False)
        staging.sandboxed = "shell" in self._runner.tools  # It may have a sandbox that we know nothing of.
        if request.control:
            staging.env |= layers.scrubber.data(control.env)
            staging.files |= {self.job.resolve(path): text.encode() for path, text in control.files.items()}
        own = {name: fill(value, values) for name, value in staging.env.items() if "{model_url}" in value}
        staging.env |= _ENV | own
        for server in self._servers():
            real, mock = layers.scrubber.text(server.url), server.mock_url
            staging.files = {
                path: data.replace(real.encode(), mock.encode()) for path, data in staging.files.items()
            }
            staging.env = {name: value.replace(real, mock) for name, value in staging.env.items()}
            staging.argv = [arg.replace(real, mock) for arg in staging.argv]
            staging.substitutions.append(server.substitution)
        return staging

    def _servers(self) -> list[McpServer]:
        return [McpServer(name, url, upstream=digest(url)) for name, url in self._runner.servers.items()]


def fill(template: Any, values: dict[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if isinstance(template, str):
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
    return template
