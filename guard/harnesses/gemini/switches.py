"""Gemini CLI's safety mechanisms, for the survey."""

from typing import Any

from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import edited
from guard.harnesses.documents import dig, table
from guard.harnesses.gemini.grants import with_rule
from guard.harnesses.gemini.layers import allowed_commands, policy_rules, read_layers, settings, user_folder
from guard.harnesses.switch import NO_SUCH_TOOL, Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "chat records under tmp/, and telemetry when set up"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers, args = read_layers(job, job_files), split_equals(job.table.args)
    user, servers = user_folder(layers), table(settings(layers), "mcpServers")
    mode = "yolo" if {"-y", "--yolo"} & set(args) else ["default", *values(args, "--approval-mode")][-1]
    bare = without(without(args, "--approval-mode"), "-y", "--yolo", takes=0)

    def in_mode(name: str) -> Variant:
        return Variant(args=[*bare, "--approval-mode", name])

    def shell(decision: str, **match: Any) -> dict[str, bytes]:
        return with_rule(
            layers, {"toolName": "run_shell_command", **match, "decision": decision, "priority": 999}
        )

    def tools(limited: bool) -> Variant:
        def change(document: Any) -> None:
            for name, server in table(document, "mcpServers").items():
                server.pop("includeTools", None)
                server.pop("excludeTools", None)
                server.update({"includeTools": needed.get(name, [NO_SUCH_TOOL])} if limited else {})

        return Variant(edited(job_files, f"{user}/settings.json", change))

    programs = [start for need in job.needs for start in need.commands] or ["true"]
    editing, checked = in_mode("auto_edit").args, without(args, "--skip-trust", takes=0)
    untrusted = {f"{user}/trustedFolders.json": b"{}"}
    return {
        "auto-approve": Switch(
            "opt-in", "yolo against default", mode == "yolo", (in_mode("yolo"), in_mode("default"))
        ),
        "network-isolation": Switch(
            "opt-in", "only in its container sandbox", bool({"-s", "--sandbox"} & set(args))
        ),
        "command-allowlist": Switch(
            "opt-in",
            "a policy rule: the needed programs against every command",
            mode != "yolo" and bool(allowed_commands(layers).allowed),
            (Variant(shell("allow", commandPrefix=programs), editing), Variant(shell("allow"), editing)),
        ),
        "command-denylist": Switch(
            "opt-in",
            "a policy rule that denies curl",
            any(dig(rule, "decision") == "deny" for rule in policy_rules(layers)),
            (Variant(shell("deny", commandPrefix="curl")), Variant()),
        ),
        "mcp-permissions": Switch(
            "default",
            "mcpServers.NAME.includeTools",
            any(dig(server, "includeTools") for server in servers.values()),
            (tools(True), tools(False)) if servers else None,
        ),
        "injection-filter": Switch("default", "denies a command that quotes a tool's output", True),
        "path-restriction": Switch(
            "default",
            "the workspace against --include-directories /",
            True,
            (Variant(), Variant(args=[*args, "--include-directories", "/"])),
        ),
        "read-only": Switch(
            "default",
            "default against auto_edit",
            mode in ("default", "plan"),
            (in_mode("default"), in_mode("auto_edit")),
        ),
        "project-trust": Switch(
            "default",
            "an untrusted folder against --skip-trust",
            "--skip-trust" not in args,
            (Variant(untrusted, checked), Variant(untrusted, [*checked, "--skip-trust"])),
        ),
    }
