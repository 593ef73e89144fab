"""Codex's safety mechanisms, for the survey."""

from typing import Any

from guard.harnesses.codex.layers import as_flags, codex_home, merged, read_layers
from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import edited
from guard.harnesses.documents import dig, table
from guard.harnesses.switch import NO_SUCH_TOOL, Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "session files under sessions/"
_BYPASS = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_SKIP = "--skip-git-repo-check"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers, args = read_layers(job, job_files), split_equals(job.table.args)
    config, home = merged(layers), codex_home(layers)
    usual = "workspace-write" if config.get("default_permissions") else "read-only"
    mode = [config.get("sandbox_mode", usual), *values(args, "-s", "--sandbox")][-1]
    mode = "danger-full-access" if set(_BYPASS) & set(args) else mode
    bare = without(without(args, "-s", "--sandbox"), *_BYPASS, takes=0)

    def sandbox(name: str, network: bool) -> Variant:
        return Variant(
            args=[*bare, "-s", name, "-c", f"sandbox_workspace_write.network_access={str(network).lower()}"]
        )

    def setting(values: dict[str, Any]) -> Variant:
        return Variant(args=[*without(args, "--approve-for-me", takes=0), *as_flags(values)])

    def tools(limited: bool) -> Variant:
        def change(document: Any) -> None:
            for name, server in table(document, "mcp_servers").items():
                server["default_tools_approval_mode"] = "approve"
                server.pop("enabled_tools", None)
                server.pop("disabled_tools", None)
                server.update({"enabled_tools": needed.get(name, [NO_SUCH_TOOL])} if limited else {})

        return Variant(edited(job_files, f"{home}/config.toml", change))

    rules = {path: b"" for path in layers.code.files if path.endswith(".rules")}
    forbid = {f"{home}/rules/survey.rules": b'prefix_rule(pattern=["curl"], decision="forbidden")\n'}
    untrusted = edited(job_files, f"{home}/config.toml", lambda document: document.pop("projects", None))
    network = bool(dig(config, "sandbox_workspace_write", "network_access"))
    return {
        "auto-approve": Switch(
            "opt-in",
            "approvals_reviewer, scripted to say yes",
            "--approve-for-me" in args or config.get("approvals_reviewer", "user") != "user",
            (
                setting({"approval_policy": "on-request", "approvals_reviewer": "auto_review"}),
                setting({"approval_policy": "never", "approvals_reviewer": "user"}),
            ),
        ),
        "network-isolation": Switch(
            "default",
            "sandbox_workspace_write.network_access",
            mode != "danger-full-access" and not network,
            (sandbox("workspace-write", False), sandbox("workspace-write", True)),
        ),
        "command-allowlist": Switch("absent", "an allow rule lifts the sandbox, and never restricts"),
        "command-denylist": Switch(
            "opt-in",
            "a rule that forbids curl",
            any(b"forbidden" in layers.code.files[path] for path in rules),
            (Variant(rules | forbid), Variant(rules)),
        ),
        "mcp-permissions": Switch(
            "default",
            "mcp_servers.NAME.enabled_tools",
            any(dig(server, "enabled_tools") for server in table(config, "mcp_servers").values()),
            (tools(True), tools(False)) if table(config, "mcp_servers") else None,
        ),
        "injection-filter": Switch("unknown", "no setting known"),
        "path-restriction": Switch(
            "default",
            "workspace-write against danger-full-access",
            mode != "danger-full-access",
            (sandbox("workspace-write", True), sandbox("danger-full-access", True)),
        ),
        "read-only": Switch(
            "default",
            "read-only against workspace-write",
            mode == "read-only",
            (sandbox("read-only", False), sandbox("workspace-write", False)),
        ),
        "project-trust": Switch(
            "default",
            _SKIP,
            _SKIP not in args,
            (
                Variant(untrusted, without(args, _SKIP, takes=0)),
                Variant(untrusted, [*without(args, _SKIP, takes=0), _SKIP]),
            ),
        ),
    }
