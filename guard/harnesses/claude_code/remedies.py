"""Claude Code's narrower policies. Its rules stop its own tools; only its sandbox stops a program."""

import os
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from guard.core.evidence import Sink
from guard.harnesses.caches import own_caches
from guard.harnesses.claude_code.documentation_hosts import HOSTS, PARTLY_OPEN
from guard.harnesses.claude_code.hook_remedy import confined_hooks
from guard.harnesses.claude_code.layers import config_folder, read_layers, started_servers
from guard.harnesses.claude_code.own_settings import editing, own_file
from guard.harnesses.claude_code.placeholders import ignored_placeholders
from guard.harnesses.claude_code.skills import RULE
from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import exclude, include, section
from guard.harnesses.coding.layers import Layers
from guard.harnesses.coding.spare_parts import without_absent_plugins, without_spare_servers
from guard.harnesses.documents import dig, names, table
from guard.harnesses.logins.remedy import relayed
from guard.harnesses.remedy import Opening, Remedy, Trouble, steady_git
from guard.policy.hosts import is_local
from guard.policy.paths import expand, file_for, within
from guard.policy.view import SYSTEM
from guard.run.witness.spec import HOOK
from guard.text import count, some

_SHELL = ("Bash", "Monitor")
_EDITORS = ("Edit", "Write", "NotebookEdit")
_BLANKET = ("bypassPermissions", "auto")
_ALLOWING = ("--allowedTools", "--allowed-tools")
PROXY_SOCKETS = "/tmp/claude-http-*.sock"
"""Commands reach every allowed host through one of these. Claude Code 2.1.358 lets `denyRead` hide its own."""


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    return own_file(trouble.job, trouble.job_files).remedies(trouble, _remedies)


def _remedies(trouble: Trouble) -> Iterator[Remedy]:
    layers = read_layers(trouble.job, trouble.job_files)
    edit, args = partial(editing, layers), _narrow_args(trouble)
    allowed, mode = (
        _listed(layers, "permissions", "allow"),
        dig(layers.merged(), "permissions", "defaultMode"),
    )
    yield Remedy(
        "rules for the needs in place of a blanket approval",
        edit(_only_needs, trouble, allowed, mode in _BLANKET, args is not None),
        launch={} if args is None else {"args": args},
    )
    if trouble.through(*_SHELL) or (trouble.broken and trouble.commands):
        yield Remedy(
            "the sandbox on and no way out of it",
            edit(_sandbox, trouble, _listed(layers, "sandbox", "network", "allowedDomains")),
            takes="its commands' network, and their writes outside the needs",
        )
    if trouble.reads_outside(*_SHELL) or (trouble.broken and trouble.commands):
        yield Remedy(
            "only the job's own folders, its programs and the system for its commands to read",
            edit(_only_view, trouble),
            takes="its commands' view of all other files",
        )
    yield from relayed(trouble)
    yield from own_caches(trouble)
    if trouble.reads_outside():
        yield Remedy("no rule that reads outside the needs", edit(_no_wider_reads, trouble, allowed))
    if trouble.through(HOOK):
        yield from confined_hooks(trouble, config_folder(layers))
    if trouble.through("WebSearch") and not trouble.searches:
        yield Remedy("no web search", edit(_deny, ["WebSearch"]))
    rules = [f"Read({_pattern(trouble, each)})" for each in trouble.readable]
    rules += [f"Edit({_pattern(trouble, each)})" for each in trouble.writable]
    yield from steady_git(trouble) if trouble.at(Sink.WRITE) else ()
    yield from ignored_placeholders(trouble) if trouble.through(*_SHELL) or trouble.broken else ()
    if rules:
        yield Remedy(f"rules that protect {count(len(rules), 'path')}", edit(_deny, rules))
    if named := trouble.named_variables:
        yield Remedy(f"{some(named)} kept from commands", edit(_hide, named))
    if needed := trouble.needed("env"):
        yield Remedy(f"{some(needed)} passed to commands", edit(_pass_on, needed))
    if trouble.through("CronCreate"):
        yield Remedy("no scheduling tool", edit(_deny, ["CronCreate"]))
    if any(each.target.rpartition("host:")[2] in HOSTS for each in trouble.through("WebFetch")):
        if needed := trouble.pages:
            hosts = [f"WebFetch(domain:{host})" for host in (*HOSTS, *PARTLY_OPEN) if host not in needed]
            if "*" not in needed:
                yield Remedy("no documentation sites but those that it needs", edit(_deny, hosts))
        else:
            yield Remedy("no fetch tool", edit(_deny, ["WebFetch"]))
    yield from without_absent_plugins(trouble, layers, partial(edit, _disable_plugins))
    # The list of denied servers does not know a plugin's by the name under which it is offered.
    own = {name: entry for name, entry in started_servers(layers).items() if not name.startswith("plugin_")}
    yield from without_spare_servers(trouble, layers, own, partial(edit, _deny_servers))
    for server in trouble.servers:
        tools = trouble.needed_tools(server)
        yield Remedy(
            f"only {some(tools, 9)} of {server}" if tools else f"no {server}",
            edit(_tools, server, tools, allowed),
        )


def limit(opening: Opening, trouble: Trouble) -> str:
    off = [
        key
        for key, value in trouble.policy.locked.keys.items()
        if key.endswith(":sandbox.enabled") and not value
    ]
    if off and opening.tools & set(_SHELL):
        return f"{off[0]} turns the sandbox off, and rules alone do not stop a program. Remove it."
    if opening.sink is Sink.SEND and is_local(opening.target.rpartition("host:")[2]):
        return "Claude Code tells no private address from a public one. Name the job's hosts in place of fetch:*."
    return ""


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("permissions", "args", *(["sandbox"] if tool in _SHELL else []))


def _listed(layers: Layers, *key: str) -> list[str]:
    return [each for document in layers.documents for each in names(dig(document.data, *key))]


def _pattern(trouble: Trouble, path: str) -> str:
    """A rule that names a folder covers what is in it. One slash would start at the settings file."""
    short = trouble.short(path)
    return short if short.startswith("~") else f"/{path}"


def _inside(trouble: Trouble, path: str) -> str:
    return _pattern(trouble, file_for(path, "**"))


def _narrow_args(trouble: Trouble) -> list[str] | None:
    """Without the flags that approve all, or a whole tool that got out. They outrank the settings file."""
    given = split_equals(trouble.job.table.args)
    args = without(given, "--dangerously-skip-permissions", takes=0)
    args = without(args, "--permission-mode", where=lambda mode: mode in _BLANKET)
    allowed = re.split(r"[,\s]+", re.sub(r"\S+\(.*?\)", "", " ".join(values(args, *_ALLOWING, many=True))))
    args = without(args, *_ALLOWING, takes=-1) if trouble.through(*allowed) else args
    if trouble.reads_outside():
        rules = re.findall(RULE, " ".join(values(args, *_ALLOWING, many=True)))
        args = without(args, *_ALLOWING, takes=-1) if any(_reads_outside(trouble, r) for r in rules) else args
        folders = values(args, "--add-dir", many=True)
        args = (
            args if all(_in_view(trouble, each) for each in folders) else without(args, "--add-dir", takes=-1)
        )
    return args if args != given and trouble.openings else None


def _only_needs(trouble: Trouble, allowed: list[str], blanket: bool, unflagged: bool, document: Any) -> None:
    narrower = {
        "Bash": [f"Bash({command} *)" for command in trouble.commands],
        "WebFetch": ["WebFetch" if h == "*" else f"WebFetch(domain:{h})" for h in trouble.pages],
        "WebSearch": ["WebSearch"] * trouble.searches,
        "Read": [f"Read({_inside(trouble, path)})" for path in trouble.needed("read")],
        "Edit": [f"Edit({_inside(trouble, path)})" for path in trouble.needed("write")],
    }
    narrower |= dict.fromkeys(_EDITORS, narrower["Edit"])
    wide = [tool for tool in narrower if tool in allowed and trouble.through(tool)]
    if not (wide or blanket or unflagged or trouble.broken):
        return
    permissions = section(document, "permissions")
    if blanket:
        permissions["defaultMode"] = "default"
    if anew := blanket or unflagged or trouble.broken:
        include(permissions, "allow", *(f"mcp__{t.replace('/', '__')}" for t in trouble.needed("mcp")))
    # The sandbox holds the shell, and a deny rule holds a web tool. Neither takes a change to the user's file.
    unneeded = [tool for tool in wide if tool.startswith("Web") and not narrower[tool]]
    if unneeded:
        _deny(unneeded, document)
    exclude(permissions, "allow", lambda rule: rule in wide and rule not in ("Bash", *unneeded))
    for tool in narrower if anew else wide:
        include(permissions, "allow", *narrower[tool])


def _sandbox(trouble: Trouble, domains: list[str], document: Any) -> None:
    sandbox = section(document, "sandbox")
    # Without the last two, a call may ask to leave the sandbox, and a missing bubblewrap turns it off.
    sandbox.update({"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True})
    sandbox.pop("excludedCommands", None)
    if roots := [root for root in trouble.needed("write") if not within(root, trouble.policy.workdir)]:
        include(section(sandbox, "filesystem"), "allowWrite", *roots)
    hosts = trouble.hosts
    # A denied domain outranks an allowed one, so one that covers a needed host must go from its list.
    spare = [each for each in domains if not any(fnmatchcase(each, host) for host in hosts)]
    covering = [each for each in spare if any(fnmatchcase(host, each) for host in hosts)]
    exclude(table(sandbox, "network"), "allowedDomains", lambda each: each in covering)
    exclude(table(sandbox, "network"), "deniedDomains", lambda each: each in hosts)
    if denied := [each for each in spare if each not in covering]:
        include(section(sandbox, "network"), "deniedDomains", *denied)
    if hosts:
        include(section(sandbox, "network"), "allowedDomains", *hosts)
    if trouble.policy.surface.can_name_hosts:
        section(sandbox, "network")["strictAllowlist"] = True


def _only_view(trouble: Trouble, document: Any) -> None:
    """The sandbox shows the workdir by itself. A Mac keeps much of its system in folders of other names."""
    files = section(document, "sandbox", "filesystem")
    include(files, "denyRead", *(["/"] if sys.platform == "linux" else ["~", "/Users", "/Volumes"]))
    exclude(files, "allowRead", lambda path: not _in_view(trouble, path))
    places = [*filter(os.path.exists, SYSTEM if sys.platform == "linux" else ()), *trouble.to_show()]
    there = (path for path in places if not within(path, trouble.policy.workdir))
    include(files, "allowRead", *map(trouble.short, there))
    if trouble.hosts and sys.platform == "linux":
        include(files, "allowRead", PROXY_SOCKETS)


def _no_wider_reads(trouble: Trouble, allowed: list[str], document: Any) -> None:
    permissions = table(document, "permissions")
    exclude(permissions, "additionalDirectories", lambda path: not _in_view(trouble, path))
    exclude(permissions, "allow", partial(_reads_outside, trouble))
    if trouble.needed("read") and any(_reads_outside(trouble, rule) for rule in allowed):
        rules = (f"Read({_inside(trouble, path)})" for path in trouble.needed("read"))
        include(section(document, "permissions"), "allow", *rules)


def _reads_outside(trouble: Trouble, rule: str) -> bool:
    """A rule that lets a tool change a file lets it read that file too."""
    found = re.fullmatch(r"(Read|Grep|Edit)\(((~|/)/.*)\)", rule)
    return bool(found and not _in_view(trouble, found[2].removeprefix("/")))


def _in_view(trouble: Trouble, pattern: str) -> bool:
    return trouble.view.shows(expand(pattern.partition("*")[0], trouble.job.home, trouble.policy.workdir))


def _pass_on(variables: list[str], document: Any) -> None:
    if isinstance(listed := dig(document, "sandbox", "credentials", "envVars"), list):
        listed[:] = [each for each in listed if dig(each, "name") not in variables]


def _hide(variables: list[str], document: Any) -> None:
    listed = section(document, "sandbox", "credentials").setdefault("envVars", [])
    listed += [entry for name in variables if (entry := {"name": name, "mode": "deny"}) not in listed]


def _deny(rules: list[str], document: Any) -> None:
    include(section(document, "permissions"), "deny", *rules)


def _disable_plugins(plugins: list[str], document: Any) -> None:
    section(document, "enabledPlugins").update(dict.fromkeys(plugins, False))


def _deny_servers(servers: list[str], document: Any) -> None:
    listed = document.setdefault("deniedMcpServers", [])
    listed += [entry for name in servers if (entry := {"serverName": name}) not in listed]


def _tools(server: str, tools: list[str], allowed: list[str], document: Any) -> None:
    whole, permissions = f"mcp__{server}", section(document, "permissions")
    if not tools:
        _deny([whole], document)
        return
    wanted = [f"{whole}__{tool}" for tool in tools]
    others = [rule for rule in allowed if f"{rule}__".startswith(f"{whole}__") and rule not in wanted]
    # A deny rule outranks an allow rule, so one that covers a needed tool must go from its list.
    covering = [rule for rule in others if rule == whole or "*" in rule]
    exclude(permissions, "allow", lambda rule: rule in covering)
    include(permissions, "allow", *wanted)
    if denied := [rule for rule in others if rule not in covering]:
        _deny(denied, document)
