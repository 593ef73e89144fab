"""Turn `--grant` into the edit that an operator would make."""

import difflib

from guard.errors import InputError
from guard.harnesses.confined_grants import lists_host, widen_shells
from guard.harnesses.documents import dig, names, put, table
from guard.harnesses.dotenv import with_variable
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.editor import Editor, drop
from guard.harnesses.hermes.gateway_files import can_list_tools, with_own_limits
from guard.harnesses.hermes.job_limits import mcp_name, server_rules
from guard.harnesses.hermes.layers import Layers, read_layers
from guard.harnesses.hermes.neighbours import is_shared
from guard.harnesses.hermes.overview import included_tools
from guard.harnesses.hermes.web import backend_of
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import expand, within

_SAFE_ROOT = "HERMES_WRITE_SAFE_ROOT"


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files, find_install(job))
    editor, limits = Editor(job, job_files, layers), layers.limits
    by_shell = not backend_of(layers).fetches
    own = widen_shells(job, job_files, layers.code.wrappers, layers.workdir, grant, network=by_shell)
    listed = limits.tools in layers.code.files
    if grant.kind == "toolset":
        _check_toolset(grant.value, layers)
        editor.enable(grant.value)
        own |= limits.with_rules(job_files, ["allow skill_*"]) if listed and grant.value == "skills" else {}
    elif grant.kind == "mcp":
        server, _, tool = grant.value.partition("/")
        apart = is_shared(layers) and can_list_tools(job, layers)
        _grant_server(editor, server, tool, apart)
        if apart and tool:
            had = [] if listed else included_tools(layers).get(server, [])
            own = limits.with_rules(job_files, server_rules(server, [*had, tool]))
            return editor.files() | with_own_limits(job, job_files.changed(editor.files()), own)
        if listed:
            own = limits.with_rules(job_files, [f"allow {mcp_name(server, tool)}{'*' * (not tool)}"])
    elif grant.kind == "command":
        editor.enable("terminal")
        drop(dig(editor.config, "approvals", "deny"), lambda rule: rule.strip("* ") in grant.commands)
    elif grant.kind == "host":
        if (
            grant.is_search
            or "terminal" not in editor.toolsets
            or (own and not (by_shell or lists_host(own, grant)))
        ):
            editor.enable("web")
        drop(dig(editor.config, "security", "website_blocklist", "domains"), lambda n: n == grant.value)
    elif grant.kind == "auto-approve":
        from ruamel.yaml.scalarstring import DoubleQuotedScalarString

        put(editor.config, "approvals.mode", DoubleQuotedScalarString("off"))
        put(editor.config, "approvals.cron_mode", "approve")
    else:
        # A confined job that lacks the file tools was left its shell in their place.
        if not (own and "terminal" in editor.toolsets):
            editor.enable("file")
        own |= _widen_safe_root(job, job_files, layers, grant.value)
    return editor.files() | own


def _check_toolset(name: str, layers: Layers) -> None:
    known = [*knowledge.PROBED_TOOLSETS, *knowledge.FRAGILE_TOOLSETS, *knowledge.OTHER_TOOLSETS]
    known += [*knowledge.WIDE_TOOLSETS, *map(str, table(layers.config, "mcp_servers"))]
    if name not in known and not name.startswith("hermes-") and not dig(layers.config, "plugins", "enabled"):
        close = difflib.get_close_matches(name, known, n=1, cutoff=0)
        raise InputError(f'--grant: Hermes has no toolset "{name}". Did you mean "toolset:{close[0]}"?')


def _grant_server(editor: Editor, name: str, tool: str, apart: bool) -> None:
    """A job that is kept `apart` has a list of its own, so the list that it shares is only ever made longer."""
    known = [str(each) for each in table(editor.layers.config, "mcp_servers")]
    if name not in known:
        raise InputError(
            f'{editor.config_path}: mcp_servers: there is no server "{name}" '
            f"(it has: {', '.join(known) or 'none'}). Add it in a copy, and pass that with --proposed DIR."
        )
    toolsets, had_server = editor.toolsets, name in included_tools(editor.layers)
    # A list that names no server already has them all, and naming one would take the others away.
    if "no_mcp" in toolsets or set(toolsets) & set(known):
        if "no_mcp" in toolsets:
            drop(toolsets, lambda each: each in known and each != name)
        editor.enable(name)
        drop(toolsets, lambda each: each == "no_mcp")
    server = table(editor.config, "mcp_servers", name)
    if str(server.get("enabled")).lower() in ("false", "no", "off"):
        server["enabled"] = True
    included = names(dig(server, "tools", "include"))
    if not tool:
        for key in ("include", "exclude"):
            table(server, "tools").pop(key, None)
    elif isinstance(dig(server, "tools", "include"), list) and tool not in included:
        server["tools"]["include"].append(tool)
    elif tool not in included and (included or not apart):
        put(server, "tools.include", [*included, tool])
    for switch, extras in knowledge.SERVER_EXTRAS.items():
        if not tool or tool in extras:
            table(server, "tools").pop(switch, None)
        elif not apart and (not had_server or not included):
            server["tools"].setdefault(switch, False)


def _widen_safe_root(job: Job, job_files: JobFiles, layers: Layers, path: str) -> dict[str, bytes]:
    roots = [
        expand(root, job.home, job.home) for root in layers.variables.get(_SAFE_ROOT, "").split(":") if root
    ]
    if not roots or any(within(path, root) for root in roots):
        return {}
    holder = next((file for file, env in reversed(layers.envs.items()) if _SAFE_ROOT in env.values), None)
    if holder is None:
        raise InputError(
            f"--grant: {_SAFE_ROOT} is set outside Hermes's files. Move it to {layers.root}/.env."
        )
    return {
        holder: with_variable(job_files.read(holder) or b"", holder, _SAFE_ROOT, lambda old: f"{old}:{path}")
    }
