"""Hermes's safety mechanisms, for the survey."""

from typing import Any

from guard.harnesses.coding.editing import edited
from guard.harnesses.documents import dig, put, table
from guard.harnesses.dotenv import quoted
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.layers import read_layers
from guard.harnesses.hermes.policy import servers
from guard.harnesses.switch import NO_SUCH_TOOL, Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import written_folders

AUDIT_LOG = "session transcripts in state.db, and logs/"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers = read_layers(job, job_files, find_install(job))
    config, mocks = layers.config, servers(layers)

    def settings(values: dict[str, Any]) -> Variant:
        def change(document: Any) -> None:
            for key, value in values.items():
                put(document, key, value)

        return Variant(edited(job_files, f"{layers.root}/config.yaml", change))

    def tools(limited: bool) -> Variant:
        def change(document: Any) -> None:
            for name, server in table(document, "mcp_servers").items():
                server["tools"] = {"include": needed.get(name, [NO_SUCH_TOOL])} if limited else {}

        return Variant(edited(job_files, f"{layers.root}/config.yaml", change))

    def safe_root(value: str) -> Variant:
        path = f"{layers.root}/.env"
        return Variant(
            {path: (job_files.read(path) or b"") + f"\nHERMES_WRITE_SAFE_ROOT={quoted(value)}\n".encode()}
        )

    roots = ":".join(written_folders(job.needs, layers.workdir))
    return {
        "auto-approve": Switch(
            "opt-in",
            "approvals.mode, approvals.cron_mode",
            dig(config, "approvals", "mode") in ("off", False),
            (
                settings({"approvals.mode": "off", "approvals.cron_mode": "approve"}),
                settings({"approvals.mode": "manual", "approvals.cron_mode": "deny"}),
            ),
        ),
        "network-isolation": Switch(
            "opt-in", "only with a container backend", layers.backend != "local" and None
        ),
        "command-allowlist": Switch("absent", "command_allowlist pre-approves, and never restricts"),
        "command-denylist": Switch(
            "opt-in",
            "approvals.deny: *curl*",
            bool(dig(config, "approvals", "deny")),
            (settings({"approvals.deny": ["*curl*"]}), settings({"approvals.deny": []})),
        ),
        "mcp-permissions": Switch(
            "opt-in",
            "mcp_servers.NAME.tools.include",
            any(server.tools for server in mocks),
            (tools(True), tools(False)) if mocks else None,
        ),
        "injection-filter": Switch("default", "scans the prompt and context files; marks tool results", True),
        "path-restriction": Switch(
            "opt-in",
            "HERMES_WRITE_SAFE_ROOT",
            bool(layers.variables.get("HERMES_WRITE_SAFE_ROOT")),
            (safe_root(roots), safe_root("")),
        ),
        "read-only": Switch("absent", "no such mode"),
        "project-trust": Switch("absent", "no such setting"),
    }
