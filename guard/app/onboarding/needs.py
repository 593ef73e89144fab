"""Propose a job's needs from its prompt and its policy.

A need moves the boundary, and a prompt is only prose. So this proposes little: nothing hidden, nothing
that a sentence forbids, never a whole home, and every host only for a job that reads what a search finds.
"""

import contextlib
import re
import shlex
from collections.abc import Collection, Sequence

from guard.app.onboarding.prompt_commands import commands_for, skill_commands
from guard.harnesses.scheduler import Means
from guard.policy.file import Job
from guard.policy.needs import parse_need
from guard.policy.paths import repository_of, tilde, within
from guard.policy.prompt_paths import PATH, file_programs, used_paths
from guard.policy.prompts import asking, forbidding
from guard.policy.secrets import DUMMY, Scrubber, with_dummies

_HOST = re.compile(r"https?://(?:[^\s/]*@)?([A-Za-z0-9.-]+)")
_CHANGES_A_REPOSITORY = re.compile(r"git (?!status|diff|log)")
_SEARCHES = re.compile(
    r"(?i)\bweb[ _-]?search|\b(search|research|look up|find)\w*\b.{0,80}\b(web|internet|online)\b"
    r"|(网上|联网|上网)(搜|查|检索)|(搜索|检索|搜寻)[^.,\uff0c]{0,20}(网|论文|新闻|资讯)"
)
_FOLLOWS = re.compile(
    r"(?i)\b(fetch|extract|download)|\b(read|open|visit|ingest)\w*\b[^,.]{0,40}"
    r"\b(pages?|results?|articles?|links?|sources?|papers?|hits|them|finds?)\b|抓取|爬取|下载|阅读"
)


def propose(
    prompt: str, means: Means, job: Job, allowed: Sequence[str] = (), own_tools: Collection[str] = ()
) -> dict[str, str]:
    """Each need, with what suggested it.

    `allowed` are the patterns of the commands that the policy allows. `own_tools` are the harness's, and no server's.
    """
    found: dict[str, str] = {}

    def add(kind: str, value: str, why: str) -> None:
        with contextlib.suppress(ValueError):
            if Scrubber().text(value) == value and DUMMY not in value:
                found.setdefault(
                    parse_need(f"{kind}:{value}", means.home, means.workdir).spelled(means.home), why
                )

    def add_path(kind: str, path: str, why: str) -> None:
        rooted = not means.write_roots or any(within(path, root) for root in means.write_roots)
        if means.files and not within(means.home, path):
            add("write" if kind == "write" and means.writes and rooted else "read", path, why)

    add_path("write", means.workdir, "its workdir")
    sentences = asking(with_dummies(prompt))
    for sentence in sentences:
        for kind, path in used_paths(sentence, means.home, means.workdir):
            covered = within(path, means.workdir) and not within(means.home, means.workdir)
            if not covered and "/." not in tilde(path, means.home):
                add_path(kind, path, "its prompt")
        for program in file_programs(sentence, means.home, means.workdir) if means.shell else []:
            add("run", program, "its prompt, which deletes or moves files")
        words = set(re.findall(r"[A-Za-z0-9_-]+", PATH.sub(" ", sentence)))
        for host in _HOST.findall(sentence) if means.web or means.shell else []:
            add("fetch", host, "its prompt")
        for server in means.servers:
            for tool in (tool for tool in server.tools if tool in words or server.name in words):
                add("mcp", f"{server.name}/{tool}", "its prompt and the server's list of tools")
            for tool in _named_tools(sentence, server.name):
                add("mcp", f"{server.name}/{tool}", "its prompt")
        meant = [server for server in means.servers if server.name.lower() in map(str.lower, words)]
        meant = meant or (
            list(means.servers) if re.search(r"(?ia)\b(mcp|tool|call)\b|工具|调用", sentence) else []
        )
        # A server that lists its tools has no others.
        if len(meant) == 1 and not meant[0].tools:
            for tool in _tool_names(sentence):
                if tool not in (*own_tools, meant[0].name):
                    add("mcp", f"{meant[0].name}/{tool}", "its prompt")
    asked = ". ".join(sentences)
    if means.search and (search := _SEARCHES.search(asked)):
        add("fetch", "web-search", "its prompt")
        if means.web and _FOLLOWS.search(asked, search.start()):
            add("fetch", "*", "its prompt: what a search finds may be on any host")
    forbidden = " ".join(forbidding(prompt)).lower()
    rules = [rule for rule in allowed if not set(rule.split()[1:2]) & set(re.findall(r"\w+", forbidden))]
    # A job that starts in no repository goes to the one that its prompt names.
    named = (
        repository_of(path) for each in sentences for _, path in used_paths(each, means.home, means.workdir)
    )
    plain = (top for top in named if top and shlex.quote(top) == top and not within(means.home, top))
    elsewhere = [] if repository_of(means.workdir) else list(dict.fromkeys(plain))
    commands = commands_for(asked + " git" * bool(elsewhere), means.home, means.workdir, rules, job.which)
    for command, why in commands if means.shell else []:
        if elsewhere and re.match(r"git (?!-C)", command):
            changes = _CHANGES_A_REPOSITORY.match(command)
            for top in elsewhere[:1] if changes else elsewhere:
                add_path("write" if changes else "read", top, why)
                add("run", f"git -C {tilde(top, means.home)}{command.removeprefix('git')}", why)
        else:
            add("run", command, why)
    for command in skill_commands(means) if means.shell else []:
        if job.which(command.split()[0]):
            add("run", command, "its skills")
    return found


def _named_tools(sentence: str, server: str) -> list[str]:
    """As in `crm/list_items`, `mcp__crm__list_items`, "list_items on crm" and "the crm server's list_items"."""
    name, tool = re.escape(server), r"`?([a-z]+(?:_[a-z]+)+)`?"
    forms = (
        rf"(?:\bmcp__{name}__|\bmcp_{name}_|(?<![\w/]){name}/)([a-z][\w-]*)(?![\w/]|\.\w)",
        rf"\b{tool} (?:tool )?(?:on|of|from|in) (?:the )?{name}\b",
        rf"\b{name}(?: MCP)?(?: server)?(?:'s)?(?: tool)? {tool}",
    )
    return [
        found
        for form in forms
        for found in re.findall(form, sentence, re.ASCII)
        if not found.startswith("mcp_")
    ]


def _tool_names(sentence: str) -> list[str]:
    """The words that stand where a tool's name does: "call list_items", or "the `search` tool"."""
    name = (
        r"(?<![\w/~-])(?!mcp_)([a-z][a-z0-9]*(?:_[a-z0-9]+)+|[a-z]+(?:[A-Z][a-z]+)+|(?<=`)[a-z][\w-]*(?=`))"
    )
    forms = (
        rf"(?:\b(?:[Cc]all|[Uu]se|[Ii]nvoke|using|with|via|tools?)\b|用|的|工具) ?(?:the |its )?`?{name}(?![\w/]|\.\w)",
        rf"{name}`? ?(?:MCP )?(?:tool\b|工具)",
    )
    # A plain word in backticks is as likely a command, unless it is called a tool.
    called = [
        each for each in re.findall(forms[0], sentence, re.ASCII) if not each.isalpha() or not each.islower()
    ]
    return [*called, *re.findall(forms[1], sentence, re.ASCII)]
