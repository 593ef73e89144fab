"""Codex's narrower policies: its sandbox, a permission profile, and a list of MCP tools."""

import copy
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from guard.core.evidence import Sink
from guard.harnesses.caches import own_caches, quiet_npm
from guard.harnesses.codex.layers import merged, own_name, read_layers
from guard.harnesses.codex.own_config import editing, own_file
from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import exclude, include, section
from guard.harnesses.coding.spare_parts import without_absent_plugins, without_spare_servers
from guard.harnesses.documents import dig, merge, names, remove, table
from guard.harnesses.logins.remedy import relayed
from guard.harnesses.remedy import Opening, Remedy, Trouble, pinned, steady_git
from guard.policy.git import COMMON_FOLDER
from guard.policy.job_folders import written_folders
from guard.policy.paths import expand, within
from guard.policy.redaction import Redactor
from guard.run.witness.spec import LIVE_SEARCH
from guard.text import count, some

_SANDBOX_KEYS = ("sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions")
_SANDBOX = (*_SANDBOX_KEYS, "args")
_SWITCHES = ("--yolo", "--dangerously-bypass-approvals-and-sandbox", "--full-auto")
_CORE_VARIABLES = (
    "HOME", "LOGNAME", "PATH", "SHELL", "USER", "USERNAME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_ALL", "LC_CTYPE",
)  # fmt: skip
REPOSITORY = {"": "write", "/hooks": "read", "/config": "read", f"/{COMMON_FOLDER}": "read"}


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    return own_file(trouble.job, trouble.job_files).remedies(trouble, _remedies)


def _remedies(trouble: Trouble) -> Iterator[Remedy]:
    layers = read_layers(trouble.job, trouble.job_files)
    edit, config, hosts = partial(editing, layers), merged(layers), trouble.hosts
    writes, live = bool(trouble.needed("write") or trouble.repositories), trouble.through(LIVE_SEARCH)
    files = trouble.broken or any(each.sink is not Sink.MCP for each in trouble.openings)
    if files or (trouble.openings and config.get("default_permissions") in table(config, "permissions")):
        roots = [root for root in trouble.needed("write") if not within(root, layers.workdir)]
        writing = writes or _writes_today(trouble.job.table.args, config)
        places = some(["the workdir", *map(trouble.short, roots)], 9)
        args = _without_sandbox_flags(trouble.job.table.args)
        args = _without_search(args) if live else args
        yield Remedy(
            "the sandbox on, " + (f"writing only {places}" if writing else "read-only"),
            edit(_sandbox, trouble, writing, roots),
            launch={} if args == split_equals(trouble.job.table.args) else {"args": args},
        )
    if config.get("approvals_reviewer") and trouble.openings:
        yield Remedy("no reviewer to let a command out of the sandbox", edit(_no_escalation))
    if trouble.reads_outside() or trouble.broken:
        yield Remedy(
            "a profile that shows only the job's own folders, its programs and the system",
            edit(_only_view, trouble),
            takes="its commands' view of all other files",
        )
    rules = {path: "read" for path in _kept(trouble) if not _is_missing_instructions(path)}
    if files and (rules := rules | dict.fromkeys(trouble.readable, "deny")):
        written = [*written_folders(trouble.needs, layers.workdir), *trouble.repositories]
        rules = (
            dict.fromkeys(filter(os.path.isdir, pinned(rules, written)) if writes else (), "write") | rules
        )
        rules = {trouble.short(path): access for path, access in rules.items()}
        yield Remedy(f"{count(len(rules), 'path')} protected in them", edit(_protect, rules))
    yield from steady_git(trouble) if files else ()
    yield from relayed(trouble)
    yield from own_caches(trouble)
    yield from quiet_npm(trouble)
    if live:
        yield Remedy("web search from the provider's cache alone", edit(_cached_search))
    for git in map(trouble.short, trouble.repositories if files else []):
        rules = {git + name: access for name, access in REPOSITORY.items()}
        yield Remedy(f"{git} writable, but for what makes git run code", edit(_protect, rules))
    if given := trouble.named_variables:
        yield Remedy(f"{some(given)} kept from commands", edit(_hide, given))
    if needed := [*trouble.needed("env"), *sorted(trouble.used)]:
        yield Remedy(f"{some(needed)} passed to commands", edit(_pass_on, needed))
    if set(trouble.variables) & set(trouble.policy.surface.start_up_variables):
        yield Remedy(
            "no shell start-up files for its commands",
            edit(_no_start_up),
            note="Its commands get the launch's PATH, without what ~/.profile or ~/.bashrc adds to it.",
        )
    if any(each.tools != {LIVE_SEARCH} for each in trouble.at(Sink.SEND)):
        named = "the public web" if "*" in hosts else some(hosts, 9)
        yield Remedy(f"no network{f' but {named}' if hosts else ''}", edit(_only_hosts, hosts))
    if trouble.untested and dig(config, "features", "memories"):
        # Codex starts an agent of its own beside the job, which writes what later chats are told.
        yield Remedy("no memories", edit(_no_memories), takes="what Codex remembers of your chats")
    yield from without_absent_plugins(trouble, layers, partial(edit, _disable, "plugins"))
    own = table(config, "mcp_servers")
    yield from without_spare_servers(trouble, layers, own, partial(edit, _disable, "mcp_servers"))
    for server in trouble.servers:
        tools = trouble.needed_tools(server)
        yield Remedy(
            f"only {some(tools, 9)} of {server}" if tools else f"no {server}", edit(_tools, server, tools)
        )


def limit(opening: Opening, trouble: Trouble) -> str:
    if opening.sink is Sink.MCP:
        return ""
    if opening.sink in (Sink.WRITE, Sink.SELF) and within(
        expand(opening.target, trouble.job.home, "/"), "/tmp"
    ):
        return "Codex's sandbox lets a job write anywhere under /tmp. Keep these files elsewhere."
    if _is_missing_instructions(expand(opening.target, trouble.job.home, "/")):
        return "Codex cannot keep a missing file of instructions from being made. Give each job a folder of its own."
    if trouble.policy.surface.commands.allowed:
        allowed = some(
            " ".join(Redactor().words(each.pattern.split()[:-1]))
            for each in trouble.policy.surface.commands.allowed
        )
        return f"A command that a rule allows runs outside Codex's sandbox. Remove the rule for {allowed}."
    return ""


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    if tool == LIVE_SEARCH:
        return ("web_search", "args")
    if sink is Sink.MCP and tool.startswith("mcp__"):
        return ("mcp_servers.*.*_tools", "mcp_servers.*.*approval_mode", "mcp_servers.*.enabled")
    return (*_SANDBOX, "approval_policy", "approvals_reviewer")


def _without_sandbox_flags(args: list[str]) -> list[str]:
    """Codex 0.177.3 drops a file's permission profile, without a word, for any of these."""
    args = without(without(split_equals(args), "-s", "--sandbox", "--add-dir"), *_SWITCHES, takes=0)
    return without(args, "-c", "--config", where=lambda setting: setting.startswith(_SANDBOX_KEYS))


def _writes_today(args: list[str], config: dict[Any, Any]) -> bool:
    usual = config.get("sandbox_mode") or config.get("default_permissions") or "read-only"
    mode = [usual, *values(split_equals(args), "-s", "--sandbox")][-1]
    return "read-only" not in str(mode) or bool(set(args) & set(_SWITCHES))


def _is_missing_instructions(path: str) -> bool:
    """With a rule for such a file, Codex 0.177.3 often fails to start: it finds its own sandbox's placeholder."""
    return os.path.basename(path).startswith("AGENTS.") and not os.path.exists(path)


def _kept(trouble: Trouble) -> list[str]:
    """The sandbox keeps these folders of each root read-only by itself, unless the job commits."""
    roots = written_folders(trouble.needs, trouble.policy.workdir)
    own = {f"{root}/{name}" for root in roots for name in (".git", ".codex", ".agents")} - set(
        trouble.repositories
    )
    # Those of a repository that it commits to have rules of their own.
    own |= {git + name for git in trouble.repositories for name in REPOSITORY if name}
    paths = [*trouble.writable, *trouble.kept_in(trouble.repositories)]
    return [path for path in paths if not any(within(path, folder) for folder in own)]


def _sandbox(trouble: Trouble, writing: bool, roots: list[str], config: Any) -> None:
    """Give the job a permission profile of its own. It starts as a copy, since no layer can remove another's rule."""
    profile = _in_force(config, ":workspace" if writing else ":read-only")
    rules = section(profile, "filesystem")
    if trouble.at(Sink.WRITE, Sink.SELF):
        needed = [trouble.policy.workdir, *trouble.needed("write"), *trouble.repositories]
        written = (name for name, access in rules.items() if access == "write" and name[0] in "~/")
        paths = {name: expand(name, trouble.job.home, "/") for name in written}
        for name in (name for name, path in paths.items() if not any(within(path, each) for each in needed)):
            del rules[name]
    rules.update(dict.fromkeys(roots, "write"))
    remove(config, "sandbox_mode", "sandbox_workspace_write")
    config["default_permissions"] = own_name(trouble.job)
    section(config, "permissions")[own_name(trouble.job)] = profile
    if trouble.hosts and not dig(profile, "network", "enabled"):
        _only_hosts(trouble.hosts, config)


def _in_force(config: dict[Any, Any], base: str) -> dict[Any, Any]:
    """Today's permission profile with all that it extends, or one made from the older sandbox keys."""
    unused, name = copy.deepcopy(table(config, "permissions")), config.get("default_permissions")
    if name in unused:
        profile = unused.pop(name)
        while profile.get("extends") in unused:
            profile = merge(unused.pop(profile.pop("extends")), profile)
        return dict(profile)
    legacy = table(config, "sandbox_workspace_write") if base == ":workspace" else {}
    network = {"network": {"enabled": True}} if legacy.get("network_access") else {}
    return {
        "extends": base,
        "filesystem": dict.fromkeys(names(legacy.get("writable_roots")), "write"),
    } | network


def _no_escalation(config: Any) -> None:
    config["approvals_reviewer"], config["approval_policy"] = "user", "never"


def _profile(config: Any) -> Any:
    return section(config, "permissions", config["default_permissions"])


def _protect(rules: dict[str, str], config: Any) -> None:
    section(_profile(config), "filesystem").update(rules)


def _only_view(trouble: Trouble, config: Any) -> None:
    """Codex starts its own program again inside its sandbox, so that must be shown too."""
    rules = section(profile := _profile(config), "filesystem")
    paths = {name: expand(name, trouble.job.home, "/") for name in rules if name[0] in "~/"}
    for name in (
        name for name, path in paths.items() if rules[name] != "deny" and not trouble.view.shows(path)
    ):
        del rules[name]
    rules.update({":root": "deny", ":minimal": "read"})
    written = [trouble.policy.workdir] * (profile.get("extends") == ":workspace")
    written += [path for name, path in paths.items() if rules.get(name) == "write"]
    for path in trouble.to_show():
        if not any(within(path, each) for each in written):
            rules.setdefault(trouble.short(path), "read")


def _cached_search(config: Any) -> None:
    config["web_search"] = "cached"


def _without_search(args: list[str]) -> list[str]:
    left = without(args, "-c", "--config", where=lambda setting: setting.startswith("web_search"))
    return without(left, "--search", takes=0)


def _pass_on(variables: list[str], config: Any) -> None:
    rules = dig(config, "shell_environment_policy") or {}
    exclude(rules, "exclude", lambda name: name in variables)
    if rules.get("inherit", "all") != "all":
        # A list can only narrow what is inherited, so it takes over from `inherit`.
        before = [*(_CORE_VARIABLES if rules["inherit"] == "core" else ()), *table(rules, "set")]
        rules |= {"inherit": "all", "include_only": rules.get("include_only") or [*before, *variables]}
    if rules.get("include_only"):
        include(rules, "include_only", *variables)


def _hide(variables: list[str], config: Any) -> None:
    """What the config sets is added after the exclusions, and a stronger layer can only empty it."""
    include(rules := section(config, "shell_environment_policy"), "exclude", *variables)
    table(rules, "set").update(dict.fromkeys(table(rules, "set").keys() & set(variables), ""))


def _no_memories(config: Any) -> None:
    section(config, "features")["memories"] = False


def _no_start_up(config: Any) -> None:
    config["allow_login_shell"] = False
    section(config, "features")["shell_snapshot"] = False


def _only_hosts(hosts: list[str], config: Any) -> None:
    if hosts:
        network = section(_profile(config), "network")
        network["enabled"], network["domains"] = True, dict.fromkeys(hosts, "allow")
        section(config, "features")["network_proxy"] = True
    else:
        _profile(config).pop("network", None)


def _disable(kind: str, spare: list[str], config: Any) -> None:
    for name in spare:
        section(config, kind, name)["enabled"] = False


def _tools(name: str, tools: list[str], config: Any) -> None:
    if server := table(config, "mcp_servers", name):
        server["enabled_tools" if tools else "enabled"] = tools or False
