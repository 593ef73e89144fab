"""OpenCode's safety mechanisms, for the survey."""

from guard.harnesses.opencode import surface
from guard.harnesses.opencode.grants import with_rules
from guard.harnesses.opencode.layers import read_layers
from guard.harnesses.opencode.servers import servers, tool_name
from guard.harnesses.switch import Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "sessions and their tool calls, in opencode.db"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers, asking = read_layers(job, job_files), surface.without_auto(job.table.args)
    limits = [rule for rule in layers.rules if not rule.allows]
    limited = {rule.tool for rule in limits if rule.pattern == "*"}
    opened = {rule.tool for rule in layers.rules if rule.allows and rule.pattern == "*"}
    every_tool = [tool_name(server.name, "*") for server in servers(layers)]

    def pair(tools: list[str], *exceptions: tuple[str, str, str]) -> tuple[Variant, Variant]:
        on = with_rules(layers, *((tool, "*", "deny") for tool in tools), *exceptions)
        return Variant(on), Variant(with_rules(layers, *((tool, "*", "allow") for tool in tools)))

    programs = [("bash", f"{start} *", "allow") for need in job.needs for start in need.commands]
    wanted = [(tool_name(name, tool), "*", "allow") for name, tools in needed.items() for tool in tools]
    curl_on, curl_off = (with_rules(layers, ("bash", "curl *", action)) for action in ("deny", "allow"))
    return {
        "auto-approve": Switch(
            "opt-in",
            "--auto",
            surface.auto_approves(layers.args),
            (Variant(args=[*asking, "--auto"]), Variant(args=asking)),
        ),
        "network-isolation": Switch("absent", "it has no sandbox"),
        "command-allowlist": Switch(
            "opt-in",
            "permission.bash: the needed programs against every command",
            bool(limited & {"*", "bash"} and surface.commands(layers)),
            pair(["bash"], *programs),
        ),
        "command-denylist": Switch(
            "opt-in",
            "permission.bash: a rule that denies curl",
            any(rule.tool == "bash" and rule.pattern != "*" for rule in limits),
            (Variant(curl_on), Variant(curl_off)),
        ),
        "mcp-permissions": Switch(
            "opt-in",
            "permission.SERVER_TOOL",
            any(tool.startswith((each[:-1], "*")) for tool in limited for each in every_tool),
            pair(every_tool, *wanted) if every_tool else None,
        ),
        "injection-filter": Switch("absent", "it has no such setting"),
        "path-restriction": Switch(
            "default",
            "permission.external_directory",
            not opened & {"*", "external_directory"},
            pair(["external_directory"]),
        ),
        "read-only": Switch("opt-in", "permission.edit", "edit" in limited, pair(["edit"])),
        "project-trust": Switch("absent", "a project's config loads without a question"),
    }
