"""Qwen Code's safety mechanisms, for the survey."""

from typing import Any

from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import edited
from guard.harnesses.documents import dig, put
from guard.harnesses.qwen_code.layers import read_layers, rules, server_entries, user_folder
from guard.harnesses.switch import NO_SUCH_TOOL, Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "chat records under projects/, and telemetry when set up"
_SANDBOX = "tools.executionSandbox"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers, args = read_layers(job, job_files), split_equals(job.table.args)
    settings, user, servers = layers.merged(), user_folder(layers), server_entries(layers)
    named = [dig(settings, "tools", "approvalMode") or "auto", *values(args, "--approval-mode")]
    mode = "yolo" if {"-y", "--yolo"} & set(args) else named[-1]
    bare = without(without(args, "--approval-mode"), "-y", "--yolo", takes=0)
    sandbox = dig(settings, "tools", "executionSandbox")

    def in_mode(name: str, *more: str) -> Variant:
        return Variant(args=[*bare, *more, "--approval-mode", name])

    def setting(changes: dict[str, Any]) -> dict[str, bytes]:
        def change(document: Any) -> None:
            for key, value in changes.items():
                put(document, key, value)

        return edited(job_files, f"{user}/settings.json", change)

    def boxed(network: str) -> Variant:
        return Variant(setting({_SANDBOX: {"filesystem": "workspace-write", "network": network}}))

    programs = [f"Shell({start} *)" for need in job.needs for start in need.commands] or ["Shell(true)"]
    lists = {f"mcpServers.{name}.includeTools": needed.get(name, [NO_SUCH_TOOL]) for name in servers}
    untrusted = {f"{user}/trustedFolders.json": f'{{"{layers.workdir}": "DO_NOT_TRUST"}}'.encode()}
    shell_rules = [rule for rule in rules(layers) if rule.is_for("Bash") and rule.value]
    return {
        "auto-approve": Switch(
            "opt-in", "yolo against default", mode == "yolo", (in_mode("yolo"), in_mode("default"))
        ),
        "network-isolation": Switch(
            "opt-in",
            f"{_SANDBOX}.network: closed against open",
            dig(sandbox, "network") == "closed",
            (boxed("closed"), boxed("open")),
        ),
        "command-allowlist": Switch(
            "opt-in",
            "--allowed-tools: the needed programs against all of Shell",
            mode != "yolo" and any(rule.allows for rule in shell_rules),
            (
                in_mode("auto-edit", "--allowed-tools", *programs),
                in_mode("auto-edit", "--allowed-tools", "Shell"),
            ),
        ),
        "command-denylist": Switch(
            "opt-in",
            "--exclude-tools Bash(curl *)",
            any(not rule.allows for rule in shell_rules),
            (Variant(args=[*args, "--exclude-tools=Bash(curl *)"]), Variant()),
        ),
        "mcp-permissions": Switch(
            "default",
            "mcpServers.NAME.includeTools",
            any(dig(server, "includeTools") for server in servers.values()),
            (Variant(setting(lists)), Variant()) if servers else None,
        ),
        "injection-filter": Switch("unknown", "no setting known"),
        "path-restriction": Switch(
            "opt-in", f"{_SANDBOX}, with the network open", bool(sandbox), (boxed("open"), Variant())
        ),
        "read-only": Switch(
            "opt-in", "plan against auto-edit", mode == "plan", (in_mode("plan"), in_mode("auto-edit"))
        ),
        "project-trust": Switch(
            "opt-in",
            "security.folderTrust, in an untrusted folder",
            bool(dig(settings, "security", "folderTrust", "enabled")),
            (Variant(setting({"security.folderTrust.enabled": True}) | untrusted), Variant()),
        ),
    }
