"""Read and stage a job of OpenCode."""

import os
from dataclasses import replace
from typing import Any

from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.layers import Layers
from guard.harnesses.opencode import agents, caveats, models, servers, staging, surface
from guard.harnesses.opencode.layers import OpenCodeLayers, read_layers
from guard.harnesses.policy import Model, Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand

_NO_MODEL = (
    "The job names no model, so OpenCode takes the last one used. It was tested with the tools of every kind of "
    "model, web search among them. Set `model`, or pass --model."
)
_NOT_COVERED = (
    "Config that an organisation's console or a Mac's managed preferences supply.",
    "OpenCode's own folders for long output and for plans, which its built-in rules open.",
)


class Adapter(CodingAgent):
    program = "opencode"
    # OpenCode adds `$schema` to every config file that it loads.
    inert_keys = ("$schema",)
    model_keys = ("model", "small_model", "provider", "*_providers", "agent.*.model", "*_API_KEY")
    exercised_keys = (
        "permission", "tools", "agent", "mode", "default_agent", "mcp", "experimental.continue_loop_on_deny",
        "experimental.primary_tools", "theme", "keybinds", "tui", "autoupdate", "snapshot", "byte-order mark",
    )  # fmt: skip
    untestable_flags = (
        "--attach", "--command", "--continue", "-c", "--session", "-s", "--fork", "--file", "-f", "--port",
    )  # fmt: skip

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        # The search tools need ripgrep. OpenCode downloads it to its cache if it is not on the PATH.
        cache = expand(job.table.env.get("XDG_CACHE_HOME") or "~/.cache", job.home, job.home)
        places = (job.which("rg"), f"{cache}/opencode/bin/rg")
        self._ripgrep = [path for path in places if path and os.path.isfile(path)][:1]
        if not job.table.image:
            self.build = replace(self.build, mounts=(*self.build.mounts, *self._ripgrep))

    def layers(self, job_files: JobFiles) -> OpenCodeLayers:
        return read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        assert isinstance(layers, OpenCodeLayers)
        return servers.entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        secrets = [f"{layers.data_folder}/{name}" for name in ("auth.json", "mcp-auth.json")]
        for path, text in layers.included.items():
            is_secret = text and any(text in hidden for hidden in layers.scrubber.hidden)
            (secrets if is_secret else layers.places).append(path)
        policy = self.base_policy(layers, secrets)
        policy.model = Model(models.served_name(layers, models.job_model(layers)), models.endpoint(layers))
        policy.surface.servers = servers.servers(layers)
        policy.surface.agents = agents.with_more(layers)[: agents.MOST]
        policy.surface.paths += surface.paths(layers)
        policy.surface.hosts += surface.hosts(layers)
        policy.surface.commands.allowed = surface.commands(layers)
        policy.caveats.unseen += caveats.unseen(layers)
        if not policy.model.name:
            policy.surface.can_search = False
            policy.caveats.warnings.append(_NO_MODEL)
        policy.caveats.not_covered += _NOT_COVERED
        if not (self._ripgrep or self.job.table.image):
            policy.caveats.warnings.append(
                "OpenCode's grep tool cannot be probed without ripgrep. Install `rg` on the job's PATH."
            )
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        mocks = request.servers if request.control else servers.servers(layers)
        args, documents = staging.staged(layers, request, mocks)
        made = self.base_staging(layers, [*args, "--", request.prompt], documents, request.control)
        made.files |= staging.installed_packages(layers)
        made.env |= staging.variables(documents) | staging.OFFLINE
        if request.control:
            made.env.pop("SHELL", None)
        made.servers = [server.name for server in mocks if request.control or server.enabled]
        made.kept_going = not staging.goes_on_by_itself(layers)
        made.substitutions += [
            "Step limits: raised. Snapshots and compaction: off",
            *(server.substitution for server in mocks),
        ]
        if agents.left_to_a_plugin(layers):
            made.substitutions.append("The agent that a plugin supplies: one with no rules of its own")
        if made.kept_going:
            made.substitutions.append(
                "experimental.continue_loop_on_deny: on. A need that meets an `ask` still counts as not met"
            )
        return made
