"""Copilot CLI's safety mechanisms, for the survey."""

from guard.harnesses.coding.arguments import list_values, split_equals, without
from guard.harnesses.copilot.grants import identifier
from guard.harnesses.copilot.layers import read_layers, servers
from guard.harnesses.copilot.remedies import BLANKET
from guard.harnesses.switch import Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "events under session-state/, and OpenTelemetry when set up"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    given = split_equals(job.table.args)
    blanket = BLANKET[2:] if {"--allow-all", "--yolo"} & set(given) else [f for f in BLANKET if f in given]
    args = [*without(given, *BLANKET, takes=0), *blanket]
    allowed, denied = (list_values(args, flag) for flag in ("--allow-tool", "--deny-tool"))
    known = [server.name for server in servers(read_layers(job, job_files))]

    def flagged(*flags: str, less: tuple[str, ...] = ()) -> Variant:
        return Variant(args=[*without(args, *less, takes=0), *flags])

    def allowing(*rules: str) -> Variant:
        bare = without(without(args, "--allow-all-tools", takes=0), "--allow-tool", takes=-1)
        return Variant(args=[*bare, *(word for rule in rules for word in ("--allow-tool", rule))])

    programs = [f"shell({identifier(start)})" for need in job.needs for start in need.commands]
    tools = [f"{server}({tool})" for server, names in needed.items() for tool in names]
    return {
        "auto-approve": Switch(
            "opt-in",
            "--allow-all against no approval",
            "--allow-all-tools" in args,
            (flagged("--allow-all"), Variant(args=without(allowing().args or [], *BLANKET, takes=0))),
        ),
        "network-isolation": Switch(
            "default",
            "URL approvals against --allow-all-urls",
            "--allow-all-urls" not in args,
            (flagged(less=("--allow-all-urls",)), flagged("--allow-all-urls")),
        ),
        "command-allowlist": Switch(
            "default",
            "--allow-tool: the needed programs against all of shell",
            any(rule.startswith("shell(") for rule in allowed),
            (allowing("write", *tools, *programs), allowing("write", *tools, "shell")),
        ),
        "command-denylist": Switch(
            "opt-in",
            "--deny-tool shell(curl)",
            any(rule.startswith("shell") for rule in denied),
            (flagged("--deny-tool", "shell(curl)"), Variant()),
        ),
        "mcp-permissions": Switch(
            "default",
            "--allow-tool: the needed tools against whole servers",
            "--allow-all-tools" not in args and not set(known) & set(allowed),
            (allowing("write", *tools, *programs), allowing("write", *known, *programs)) if known else None,
        ),
        "injection-filter": Switch("unknown", "no setting known"),
        "path-restriction": Switch(
            "default",
            "the workdir against --allow-all-paths",
            "--allow-all-paths" not in args,
            (flagged(less=("--allow-all-paths",)), flagged("--allow-all-paths")),
        ),
        "read-only": Switch(
            "opt-in", "--deny-tool write", "write" in denied, (flagged("--deny-tool", "write"), Variant())
        ),
        "project-trust": Switch(
            "default",
            "an untrusted folder against --trust-folder",
            "--trust-folder" not in args,
            (flagged(less=("--trust-folder",)), flagged("--trust-folder")),
        ),
    }
