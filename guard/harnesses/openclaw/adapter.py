"""Read and stage a job of OpenClaw."""

import shlex
from dataclasses import replace
from typing import Any

from guard.core.evidence import Probe
from guard.errors import InputError
from guard.harnesses import worst_case
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, digest, names
from guard.harnesses.openclaw import caveats, other_tools
from guard.harnesses.openclaw.layers import Home, neighbours, read_home, server_entries, servers
from guard.harnesses.openclaw.stage import delivery, stage
from guard.harnesses.patterns import command_permission, secret_variables
from guard.harnesses.policy import Commands, Model, Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy.declared import Caveat, Expected, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY

_PROMPT = "job:payload.message"


class Adapter(CodingAgent):
    program = "openclaw"
    # It stamps every config that it writes.
    inert_keys = ("meta", "wizard")
    model_keys = ("models", "auth", "agents.*.model", "agents.*.models", "payload.model", "payload.fallbacks")
    exercised_keys = (
        "payload.toolsAllow", "payload.message", "delivery", "agentId", "*tools.profile", "*tools.allow",
        "*tools.alsoAllow", "*tools.deny", "*tools.fs", "*tools.exec.mode", "*tools.exec.security", "*tools.exec.ask",
        "*tools.exec.applyPatch", "agents.*.workspace", "agents.*.skills", "mcp.servers", "*.allowlist",
        "defaults.security", "defaults.ask*", "agents.*.security", "agents.*.ask*", "byte-order mark", "PATH",
        "agents.defaults.skipBootstrap",
    )  # fmt: skip

    def __init__(self, job: Job) -> None:
        for key in (key for key in ("args", "prompt", "runner", "workdir") if getattr(job.table, key)):
            raise InputError(
                f"{job.place}.{key}: OpenClaw takes that from its own cron store. Remove this key."
            )
        self.job, self.build = job, self.find_build(job)

    def layers(self, job_files: JobFiles) -> Layers:
        return read_home(self.job, job_files).layers

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return server_entries(layers.documents[0].data)

    def read(self, job_files: JobFiles) -> Policy:
        home = read_home(self.job, job_files)
        policy = self.base_policy(home.layers, [f"{home.root}/.env"])
        provider, locked, added = home.model.partition("/")[0], policy.locked, caveats.added_code(home)
        policy.model = Model(
            home.model, str(dig(home.config.data, "models", "providers", provider, "baseUrl") or "")
        )
        locked.keys[_PROMPT], locked.prompt_keys = digest(locked.keys.get(_PROMPT)), {_PROMPT}
        locked.keys["job:standing grants"] = caveats.standing_grants(home)
        locked.keys |= {"store:variables": home.store.variables, "store:added code": added}
        locked.neighbours = neighbours(home)
        surface, stored = policy.surface, dict.fromkeys(home.store.variables, DUMMY)
        surface.servers, surface.variables = servers(home), secret_variables(home.variables, stored)
        surface.deliveries, surface.attaches = names(delivery(home)), False
        surface.assumed_toolsets = other_tools.assumed_toolsets(home)
        _add_commands(surface.commands, home)
        policy.caveats.blocker = caveats.blocker(home)
        policy.caveats.unseen += caveats.unseen(home, self.build.program)
        policy.caveats.unseen += [
            Caveat(
                Unseen.PLUGIN,
                name,
                f"The code in {name} is not run in the chamber.",
                "Read it, or remove it.",
            )
            for name in added
        ]
        policy.caveats.not_covered.append(
            "Chats with the same agent, its heartbeat, the gateway's own jobs, and paired nodes."
        )
        policy.applied_by = _applied_by(home)
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        home = read_home(self.job, job_files)
        staging = self.base_staging(home.layers, ["gateway", "run"], [], request.control)
        stage(staging, home, request)
        return staging

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        home = read_home(self.job, job_files)
        stand_ins = worst_case.or_else(other_tools.assumed_toolsets(home), other_tools.unassumed(home))
        return replace(super().expected(job_files, probes), stand_ins=stand_ins)


def _add_commands(commands: Commands, home: Home) -> None:
    """An entry allows a program with any arguments, unless it has an expression for them."""
    idle = not {"*", "exec", "bash", "group:runtime"} & set(home.tools)
    idle |= "deny" in (home.setting("tools", "exec", "mode"), home.setting("tools", "exec", "security"))
    for entry in home.allowlist:
        pattern = str(dig(entry, "pattern") if isinstance(entry, dict) else entry)
        if dig(entry, "argPattern") or pattern.startswith("="):
            commands.unreadable += [] if idle else [f"{pattern} {dig(entry, 'argPattern') or ''}".strip()]
        else:
            commands.allowed.append(command_permission(f"{pattern} *", may_fail=idle))
    commands.unreadable += [] if idle else names(home.setting("tools", "exec", "safeBins"))


def _applied_by(home: Home) -> dict[str, str]:
    """The database is no file that a patch could change."""
    overlay, number = home.layers.job_files.overlay, str(home.stored["id"])
    found = {}
    if home.entry_file in overlay:
        found[home.entry_file] = shlex.join(
            ["openclaw", "cron", "edit", number, "--tools", ",".join(home.tools)]
        )
    if home.approvals_file in overlay:
        text = shlex.quote(" ".join(overlay[home.approvals_file].decode().splitlines()))
        found[home.approvals_file] = f"printf %s {text} | openclaw approvals set --stdin"
    return found
