"""Copilot CLI's narrower policy: flags that offer and allow only what the needs take."""

from collections.abc import Iterator

from guard.core.evidence import Sink
from guard.harnesses.coding.arguments import split_equals, without
from guard.harnesses.copilot.grants import identifier
from guard.harnesses.copilot.layers import NO_BUILT_INS
from guard.harnesses.copilot.tools import mcp_name
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.paths import file_for, within

BLANKET = ("--allow-all", "--yolo", "--allow-all-tools", "--allow-all-paths", "--allow-all-urls")
_LISTS = ("--allow-tool", "--allow-url", "--available-tools", "--add-dir")


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    args = without(split_equals(trouble.job.table.args), *BLANKET, NO_BUILT_INS, takes=0)
    read, written, workdir = trouble.needed("read"), trouble.needed("write"), trouble.policy.workdir
    called = [tuple(name.split("/")) for name in trouble.needed("mcp")]
    # Its search tool does not heed a rule for a file, so it is not offered.
    offered = ["view", "glob", *["create", "edit", "apply_patch"] * bool(written)]
    offered += [*["bash", "read_bash"] * bool(trouble.commands), *["web_fetch"] * bool(trouble.hosts)]
    offered += [mcp_name(*each) for each in called]
    allowed = [f"write({file_for(path, '**')})" for path in written]
    allowed += [f"shell({identifier(command)})" for command in trouble.commands]
    allowed += [*(f"{server}({tool})" for server, tool in called), *(f"url({h})" for h in trouble.hosts)]
    folders = [workdir, *read, *written]
    denied = [("read", path) for path in trouble.secrets_in(folders)]
    denied += [("write", path) for path in trouble.kept_in(written)]
    flags = {
        "--available-tools": offered,
        "--allow-tool": [rule.replace("url(*)", "url") for rule in allowed],
        "--deny-tool": [f"{kind}({path}{below})" for kind, path in denied for below in ("", "/**")],
        "--add-dir": [path for path in (*read, *written) if not within(path, workdir)],
    }
    words = without(args, *_LISTS, takes=-1)
    words += [w for flag, items in flags.items() for item in items if item not in words for w in (flag, item)]
    yield Remedy(
        "flags that offer and allow only what its needs take",
        lambda job_files: {},
        launch={"args": [*words, NO_BUILT_INS]},
        takes="its other tools, and GitHub's own MCP servers",
    )


def limit(opening: Opening, trouble: Trouble) -> str:
    if "bash" in opening.tools and trouble.commands:
        return "Copilot CLI's rules do not stop a program. Give the job a `wrapper`."
    return ""


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("args", "locations", "allowedUrls", "COPILOT_ALLOW_ALL", "mcpServers.*.tools")
