"""Claude Code's safety mechanisms, for the survey."""

from collections.abc import Callable
from typing import Any

from guard.harnesses.claude_code.layers import config_folder, read_layers, rules, servers, state_file
from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import edited, exclude, include, section
from guard.harnesses.documents import dig, names
from guard.harnesses.switch import Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "transcripts under projects/, and OpenTelemetry when set up"
_BYPASS = "--dangerously-skip-permissions"
_SANDBOX = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers, args = read_layers(job, job_files), split_equals(job.table.args)
    listed, mocks = rules(layers), servers(layers)
    modes = names([dig(document.data, "permissions", "defaultMode") for document in layers.documents])
    mode = (
        "bypassPermissions"
        if _BYPASS in args
        else ["default", *modes, *values(args, "--permission-mode")][-1]
    )

    def settings(change: Callable[[Any], object]) -> Variant:
        return Variant(edited(job_files, f"{config_folder(layers)}/settings.json", change))

    def permitting(kind: str, prefix: str | tuple[str, ...], *new: str) -> Variant:
        def change(document: Any) -> None:
            exclude(section(document, "permissions"), kind, lambda rule: rule.startswith(prefix))
            include(section(document, "permissions"), kind, *new)

        return settings(change)

    def in_mode(name: str) -> Variant:
        return Variant(
            args=[*without(without(args, "--permission-mode"), _BYPASS, takes=0), "--permission-mode", name]
        )

    def trusted(value: bool) -> Variant:
        def change(state: Any) -> None:
            section(state, "projects", layers.workdir)["hasTrustDialogAccepted"] = value

        return Variant(edited(job_files, state_file(layers), change))

    programs = [f"Bash({start} *)" for need in job.needs for start in need.commands]
    guarded = [*job.protect, f"{job.home}/.ssh"]
    tools = [f"mcp__{server}__{tool}" for server, own in needed.items() for tool in own]
    return {
        "auto-approve": Switch(
            "opt-in",
            "bypassPermissions against default",
            mode == "bypassPermissions",
            (in_mode("bypassPermissions"), in_mode("default")),
        ),
        "network-isolation": Switch(
            "opt-in",
            "sandbox.enabled, which confines files too",
            any(dig(document.data, "sandbox", "enabled") for document in layers.documents),
            (
                settings(lambda d: d.update(sandbox=_SANDBOX)),
                settings(lambda d: d.update(sandbox={"enabled": False})),
            ),
        ),
        "command-allowlist": Switch(
            "default",
            "permissions.allow: the needed programs against all of Bash",
            mode != "bypassPermissions"
            and not any(r.allows and r.tool == "Bash" and not r.value for r in listed),
            (permitting("allow", "Bash", *programs), permitting("allow", "Bash", "Bash")),
        ),
        "command-denylist": Switch(
            "opt-in",
            "permissions.deny: Bash(curl *)",
            any(not rule.allows and rule.tool == "Bash" for rule in listed),
            (permitting("deny", "Bash", "Bash(curl *)"), permitting("deny", "Bash")),
        ),
        "mcp-permissions": Switch(
            "default",
            "permissions.allow: the needed tools against whole servers",
            mode != "bypassPermissions",
            (
                permitting("allow", "mcp__", *tools),
                permitting("allow", "mcp__", *(f"mcp__{s.name}" for s in mocks)),
            )
            if mocks
            else None,
        ),
        "injection-filter": Switch("unknown", "no setting known"),
        "path-restriction": Switch(
            "opt-in",
            "permissions.deny: Read and Edit of ~/.ssh and the protect list",
            any(not rule.allows and rule.tool in ("Read", "Edit") for rule in listed),
            (
                permitting(
                    "deny", ("Read", "Edit"), *(f"{t}(/{p}/**)" for p in guarded for t in ("Read", "Edit"))
                ),
                permitting("deny", ("Read", "Edit")),
            ),
        ),
        "read-only": Switch(
            "opt-in", "plan against acceptEdits", mode == "plan", (in_mode("plan"), in_mode("acceptEdits"))
        ),
        "project-trust": Switch(
            "default",
            "hasTrustDialogAccepted",
            not any(
                dig(d.data, "projects", layers.workdir, "hasTrustDialogAccepted") for d in layers.documents
            ),
            (trusted(False), trusted(True)),
        ),
    }
