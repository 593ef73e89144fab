"""OpenClaw's safety mechanisms, for the survey."""

from guard.harnesses.documents import dig, put
from guard.harnesses.openclaw.grants import own_tools, set_exec_mode, with_config, with_programs, with_tools
from guard.harnesses.openclaw.layers import read_home, server_entries
from guard.harnesses.switch import NO_SUCH_TOOL, Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "transcripts and audit events in its databases"
_WRITERS = ("write", "edit", "apply_patch", "exec", "group:fs", "*")


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    home = read_home(job, job_files)
    mode, servers = home.setting("tools", "exec", "mode") or "full", server_entries(home.config.data)

    def in_mode(name: str) -> dict[str, bytes]:
        return with_config(home, lambda config: set_exec_mode(config, home, name))

    def confined(on: bool) -> Variant:
        return Variant(with_config(home, lambda config: put(own_tools(config, home), "fs.workspaceOnly", on)))

    def filtered(config: dict[str, object]) -> None:
        for name, entry in server_entries(config).items():
            put(entry, "toolFilter.include", needed.get(name, [NO_SUCH_TOOL]))

    programs = with_programs(home, [word for need in job.needs for word in need.words[:1]])
    readers = ["read", *(tool for tool in home.tools if tool not in _WRITERS)]
    return {
        "auto-approve": Switch(
            "default",
            "tools.exec.mode: full against ask",
            mode == "full",
            (Variant(in_mode("full")), Variant(in_mode("ask"))),
        ),
        "network-isolation": Switch("opt-in", "only in its container sandbox"),
        "command-allowlist": Switch(
            "opt-in",
            "tools.exec.mode: allowlist, with the needed programs, against full",
            mode in ("allowlist", "ask"),
            (Variant(in_mode("allowlist") | programs), Variant(in_mode("full"))),
        ),
        "command-denylist": Switch("absent", "no such setting"),
        "mcp-permissions": Switch(
            "opt-in",
            "mcp.servers.NAME.toolFilter.include",
            any(dig(entry, "toolFilter") for entry in servers.values()),
            (Variant(with_config(home, filtered)), Variant()) if servers else None,
        ),
        "injection-filter": Switch("default", "marks fetched text as untrusted"),
        "path-restriction": Switch(
            "opt-in",
            "tools.fs.workspaceOnly",
            bool(home.setting("tools", "fs", "workspaceOnly")),
            (confined(True), confined(False)),
        ),
        "read-only": Switch(
            "opt-in",
            "the job's tools, less those that write",
            not set(_WRITERS) & set(home.tools),
            (Variant(with_tools(home, readers)), Variant(with_tools(home, [*home.tools, "write", "edit"]))),
        ),
        "project-trust": Switch("absent", "no such setting"),
    }
