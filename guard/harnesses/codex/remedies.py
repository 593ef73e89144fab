"""Codex's narrower policies: its sandbox, a permission profile, and a list of MCP tools."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from guard.core.evidence import Sink
from guard.harnesses.caches import own_caches
from guard.harnesses.codex.layers import codex_home, merged, read_layers
from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import edited, exclude, include, section
from guard.harnesses.documents import dig, names, remove, table
from guard.harnesses.logins.remedy import relayed
from guard.harnesses.remedy import Opening, Remedy, Trouble, pinned, steady_git
from guard.policy.git import COMMON_FOLDER
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import written_folders
from guard.policy.paths import expand, within
from guard.policy.redaction import Redactor
from guard.run.witness.spec import LIVE_SEARCH
from guard.text import count, some

_PROFILE = "guard"
_SANDBOX = ("sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions", "args")
_SWITCHES = ("--yolo", "--dangerously-bypass-approvals-and-sandbox", "--full-auto")
REPOSITORY = {"": "write", "/hooks": "read", "/config": "read", f"/{COMMON_FOLDER}": "read"}


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    layers = read_layers(trouble.job, trouble.job_files)
    config = merged(layers)

    def editing(change: Callable[..., None], *more: Any) -> Callable[[JobFiles], dict[str, bytes]]:
        return partial(edited, path=f"{codex_home(layers)}/config.toml", change=partial(change, *more))

    roots = [root for root in trouble.needed("write") if not within(root, layers.workdir)]
    hosts, args = trouble.hosts, _without_sandbox_flags(trouble.job.table.args)
    flagged = args != split_equals(trouble.job.table.args)
    loose = "danger-full-access" in f"{config.get('sandbox_mode')} {config.get('default_permissions')}"
    writes = bool(trouble.needed("write") or trouble.repositories)
    files = (trouble.broken and writes) or any(each.sink is not Sink.MCP for each in trouble.openings)
    if files and (flagged or loose or (trouble.broken and writes)):
        mode = "workspace-write" if writes or _writes_today(trouble.job.table.args, config) else "read-only"
        writing = some(["the workdir", *map(trouble.short, roots)], 9)
        title = "the sandbox on, " + ("read-only" if mode == "read-only" else f"writing only {writing}")
        yield Remedy(
            title + ", set in the config alone" * flagged,
            editing(_sandbox, mode, roots, bool(hosts)),
            launch={"args": args} if flagged else {},
        )
    if trouble.at(Sink.WRITE, Sink.SELF):
        yield Remedy("no write root beyond the needs", editing(_only_roots, trouble))
    if config.get("approvals_reviewer") and trouble.openings:
        yield Remedy("no reviewer to let a command out of the sandbox", editing(_no_escalation))
    note = f"{trouble.short(codex_home(layers))}/config.toml holds for your own sessions too."
    live, narrows = trouble.through(LIVE_SEARCH), trouble.reads_outside() or trouble.broken
    words = _without_search(args) if live else args
    if narrows and trouble.shares_settings:
        words = without(
            words, "-c", "--config", where=lambda setting: setting.startswith("default_permissions")
        )
        words += ["-c", f"default_permissions={_own_profile(trouble)}"]
    launch = {} if words == args else {"args": words}
    if narrows:
        yield Remedy(
            "a profile that shows only the job's own folders, its programs and the system",
            editing(_only_view, trouble),
            launch=launch,
            takes="its commands' view of all other files",
            note="" if trouble.shares_settings else note,
        )
    rules = {path: "read" for path in _kept(trouble) if not _is_missing_instructions(path)}
    if rules := rules | dict.fromkeys(trouble.readable, "deny"):
        written = [*written_folders(trouble.needs, layers.workdir), *trouble.repositories]
        rules = (
            dict.fromkeys(filter(os.path.isdir, pinned(rules, written)) if writes else (), "write") | rules
        )
        rules = {trouble.short(path): access for path, access in rules.items()}
        yield Remedy(f"{count(len(rules), 'path')} protected in them", editing(_protect, rules), note=note)
    yield from steady_git(trouble) if files else ()
    yield from relayed(trouble)
    yield from own_caches(trouble)
    if live:
        yield Remedy("web search from the provider's cache alone", editing(_cached_search), launch=launch)
    for git in map(trouble.short, trouble.repositories if files else []):
        rules = {git + name: access for name, access in REPOSITORY.items()}
        yield Remedy(f"{git} writable, but for what makes git run code", editing(_protect, rules))
    if given := trouble.named_variables:
        yield Remedy(f"{some(given)} kept from commands", editing(_hide, given))
    if needed := trouble.needed("env"):
        yield Remedy(f"{some(needed)} passed to commands", editing(_pass_on, needed))
    if set(trouble.variables) & set(trouble.policy.surface.start_up_variables):
        yield Remedy(
            "no shell start-up files for its commands",
            editing(_no_start_up),
            note="Its commands get the launch's PATH, without what ~/.profile or ~/.bashrc adds to it.",
        )
    if any(each.tools != {LIVE_SEARCH} for each in trouble.at(Sink.SEND)):
        named = "the public web" if "*" in hosts else some(hosts, 9)
        yield Remedy(f"no network{f' but {named}' if hosts else ''}", editing(_only_hosts, hosts))
    for server in trouble.servers:
        tools = trouble.needed_tools(server)
        yield Remedy(
            f"only {some(tools, 9)} of {server}" if tools else f"no {server}", editing(_tools, server, tools)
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
    """Codex 0.177.3 drops a permission profile, without a word, for any of these."""
    args = without(without(split_equals(args), "-s", "--sandbox", "--add-dir"), *_SWITCHES, takes=0)
    return without(args, "-c", "--config", where=lambda setting: setting.startswith("sandbox_"))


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


def _sandbox(mode: str, roots: list[str], network: bool, document: Any) -> None:
    if document.get("default_permissions") in table(document, "permissions"):
        document.pop("sandbox_mode", None)
        _protect(dict.fromkeys(roots, "write"), document)
        return
    document.pop("default_permissions", None)
    document["sandbox_mode"] = mode
    if roots:
        include(section(document, "sandbox_workspace_write"), "writable_roots", *roots)
    if network:
        section(document, "sandbox_workspace_write")["network_access"] = True


def _only_roots(trouble: Trouble, document: Any) -> None:
    needed, legacy = trouble.needed("write"), table(document, "sandbox_workspace_write")
    roots = names(legacy.get("writable_roots"))
    wide = [root for root in roots if not any(within(root, need) for need in needed)]
    exclude(legacy, "writable_roots", lambda root: root in wide)
    if inner := [need for need in needed if any(within(need, root) for root in wide)]:
        include(legacy, "writable_roots", *inner)


def _no_escalation(document: Any) -> None:
    document.pop("approvals_reviewer", None)
    document["approval_policy"] = "never"


def _profile(document: Any) -> Any:
    """The profile in force, made from the older sandbox keys if there is none. Codex takes one or the other."""
    if (name := document.get("default_permissions")) in table(document, "permissions"):
        return section(document, "permissions", name)
    legacy = document.pop("sandbox_workspace_write", None)
    writes = document.pop("sandbox_mode", None) == "workspace-write" or name == ":workspace"
    document["default_permissions"] = _PROFILE
    profile = section(document, "permissions", _PROFILE)
    profile["extends"] = ":workspace" if writes else ":read-only"
    for root in names(dig(legacy, "writable_roots")) if writes else []:
        section(profile, "filesystem")[root] = "write"
    if writes and dig(legacy, "network_access"):
        section(profile, "network")["enabled"] = True
    return profile


def _protect(rules: dict[str, str], document: Any) -> None:
    section(_profile(document), "filesystem").update(rules)


def _own_profile(trouble: Trouble) -> str:
    return f"{_PROFILE}-{trouble.plain_name}"


def _only_view(trouble: Trouble, document: Any) -> None:
    """Codex starts its own program again inside its sandbox, so that must be shown too."""
    usual, view, home = _profile(document), trouble.view, trouble.job.home
    given = {
        expand(path, home, "/"): (path, access)
        for path, access in table(usual, "filesystem").items()
        if path[0] in "~/"
    }
    wider = [name for path, (name, access) in given.items() if access != "deny" and not view.shows(path)]
    if trouble.shares_settings:
        own = section(document, "permissions", _own_profile(trouble))
        own["extends"] = str(document["default_permissions"])
        (rules := section(own, "filesystem")).update(dict.fromkeys(wider, "deny"))
    else:
        remove(rules := section(usual, "filesystem"), *wider)
    rules.update({":root": "deny", ":minimal": "read"})
    written = [*[trouble.policy.workdir] * (usual.get("extends") == ":workspace")]
    written += [path for path, (name, access) in given.items() if access == "write" and name not in wider]
    for path in trouble.to_show():
        if not any(within(path, each) for each in written):
            rules.setdefault(trouble.short(path), "read")


def _cached_search(document: Any) -> None:
    document["web_search"] = "cached"


def _without_search(args: list[str]) -> list[str]:
    left = without(args, "-c", "--config", where=lambda setting: setting.startswith("web_search"))
    return without(left, "--search", takes=0)


def _pass_on(variables: list[str], document: Any) -> None:
    rules = dig(document, "shell_environment_policy") or {}
    exclude(rules, "exclude", lambda name: name in variables)
    if rules.get("include_only"):
        include(rules, "include_only", *variables)


def _hide(variables: list[str], document: Any) -> None:
    include(section(document, "shell_environment_policy"), "exclude", *variables)


def _no_start_up(document: Any) -> None:
    document["allow_login_shell"] = False
    section(document, "features")["shell_snapshot"] = False


def _only_hosts(hosts: list[str], document: Any) -> None:
    if hosts:
        network = section(_profile(document), "network")
        network["enabled"], network["domains"] = True, dict.fromkeys(hosts, "allow")
        section(document, "features")["network_proxy"] = True
        return
    table(document, "sandbox_workspace_write").pop("network_access", None)
    table(document, "permissions", str(document.get("default_permissions"))).pop("network", None)


def _tools(name: str, tools: list[str], document: Any) -> None:
    if server := table(document, "mcp_servers", name):
        server["enabled_tools" if tools else "enabled"] = tools or False
