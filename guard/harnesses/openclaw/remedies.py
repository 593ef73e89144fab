"""OpenClaw's narrower policies: the job's own tool list, and its agent's file and exec settings."""

from collections.abc import Iterator

from guard.core.evidence import Sink
from guard.harnesses.documents import put
from guard.harnesses.openclaw.caveats import will_set_up_workspace
from guard.harnesses.openclaw.grants import own_entry, own_tools, tools_for, with_config, with_tools
from guard.harnesses.openclaw.layers import read_home
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import within

_GRANTS = {"write": "write", "run": "command", "fetch": "host", "mcp": "mcp"}
_FILE_TOOLS = ("read", "write", "edit", "apply_patch")


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    job, paths = trouble.job, [*trouble.needed("read"), *trouble.needed("write")]
    grants = (Grant(_GRANTS[need.kind], need.value) for need in trouble.needs if need.kind in _GRANTS)
    tools = [*["read"] * bool(paths), *(tool for grant in grants for tool in tools_for(grant))]
    yield Remedy(
        "only the tools that its needs take",
        lambda job_files: with_tools(read_home(job, job_files), tools),
        takes="every other tool",
    )
    if trouble.through(*_FILE_TOOLS) and paths and all(within(p, trouble.policy.workdir) for p in paths):

        def confined(job_files: JobFiles) -> dict[str, bytes]:
            home = read_home(job, job_files)
            return with_config(home, lambda config: put(own_tools(config, home), "fs.workspaceOnly", True))

        note = "That holds for every chat and job of the same agent."
        yield Remedy("file tools that stay in the workspace", confined, note=note)
    if any(each.target.endswith("/skills") for each in trouble.at(Sink.SELF)):

        def skilless(job_files: JobFiles) -> dict[str, bytes]:
            home = read_home(job, job_files)
            return with_config(home, lambda config: put(own_entry(config, home), "skills", []))

        yield Remedy("no skills for its agent", skilless, takes="the skills of that agent, in chats too")
    if will_set_up_workspace(read_home(job, trouble.job_files)):

        def as_it_is(job_files: JobFiles) -> dict[str, bytes]:
            home = read_home(job, job_files)
            return with_config(home, lambda config: put(config, "agents.defaults.skipBootstrap", True))

        yield Remedy(
            "its workspace left as it is", as_it_is, takes="the first files of any new agent's workspace"
        )


def limit(opening: Opening, trouble: Trouble) -> str:
    if "exec" in opening.tools:
        return "OpenClaw's allowlist names programs, and does not confine them. Start its gateway in a `wrapper`."
    if "web_fetch" in opening.tools:
        return "OpenClaw has no list of the hosts that a job may fetch."
    return "OpenClaw has no rule for a path inside the workspace." * bool(opening.tools & set(_FILE_TOOLS))


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("payload.toolsAllow", "tools", "agents.*.tools", "*.allowlist", "mcp.servers.*.toolFilter")
