"""Turn `--grant` into the edit that an operator would make, keeping their comments and layout."""

import difflib
import io
import json
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import dig, names, put, table
from guard.harnesses.dotenv import with_variable
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.layers import Layers, find_entry, read_jobs, read_layers
from guard.harnesses.hermes.overview import included_tools
from guard.harnesses.layout import relaid
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import expand, within
from guard.policy.reading import decode

_SAFE_ROOT = "HERMES_WRITE_SAFE_ROOT"


class Editor:
    def __init__(self, job: Job, job_files: JobFiles, layers: Layers) -> None:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError
        from ruamel.yaml.util import load_yaml_guess_indent

        self.job_files, self.layers = job_files, layers
        self.config_path, self.jobs_path = f"{layers.root}/config.yaml", f"{layers.root}/cron/jobs.json"
        self.jobs, entries = read_jobs(job_files, layers.root)
        self.entry = find_entry(job, entries, self.jobs_path)
        self.text = decode(job_files.read(self.config_path) or b"", self.config_path)
        self.yaml = YAML()
        self.yaml.preserve_quotes, self.yaml.width, self.yaml.allow_duplicate_keys = True, 4096, True
        try:
            self.config, indent, offset = load_yaml_guess_indent(
                self.text.replace("\r\n", "\n"), yaml=self.yaml
            )
        except YAMLError:
            raise InputError(
                f"{self.config_path}: --grant cannot edit this file. Use --proposed DIR."
            ) from None
        self.config = self.config if self.config is not None else {}
        self.yaml.indent(mapping=2, sequence=max(indent or 2, (offset or 0) + 2), offset=offset or 0)
        self.before = self._dumped()

    @property
    def toolsets(self) -> list[Any]:
        """The list to edit. With none, the job already has every default toolset and server."""
        found = self.entry.get("enabled_toolsets") or dig(self.config, "platform_toolsets", "cron")
        return found if isinstance(found, list) else []

    def enable(self, toolset: str) -> None:
        drop(dig(self.config, "agent", "disabled_toolsets"), lambda name: name == toolset)
        if self.toolsets and toolset not in self.toolsets:
            self.toolsets.append(toolset)

    def files(self) -> dict[str, bytes]:
        return {path: data for path, data in self._dumped().items() if data != self.before[path]}

    def _dumped(self) -> dict[str, bytes]:
        out = io.StringIO()
        self.yaml.dump(self.config, out)
        config = out.getvalue().replace("\n", "\r\n") if "\r\n" in self.text else out.getvalue()
        stored = self.job_files.read(self.jobs_path) or b""
        jobs = json.dumps(self.jobs, indent=2, ensure_ascii=stored.isascii()) + "\n" * stored.endswith(b"\n")
        return {self.config_path: config.encode(), self.jobs_path: relaid(stored, jobs.encode())}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files, find_install(job))
    editor = Editor(job, job_files, layers)
    if grant.kind == "toolset":
        _check_toolset(grant.value, layers)
        editor.enable(grant.value)
    elif grant.kind == "mcp":
        _grant_server(editor, grant.value)
    elif grant.kind == "command":
        editor.enable("terminal")
        drop(dig(editor.config, "approvals", "deny"), lambda rule: rule.strip("* ") in grant.commands)
    elif grant.kind == "host":
        if grant.is_search or "terminal" not in editor.toolsets:
            editor.enable("web")
        drop(dig(editor.config, "security", "website_blocklist", "domains"), lambda n: n == grant.value)
    elif grant.kind == "auto-approve":
        from ruamel.yaml.scalarstring import DoubleQuotedScalarString

        put(editor.config, "approvals.mode", DoubleQuotedScalarString("off"))
        put(editor.config, "approvals.cron_mode", "approve")
    else:
        editor.enable("file")
        return editor.files() | _widen_safe_root(job, job_files, layers, grant.value)
    return editor.files()


def _check_toolset(name: str, layers: Layers) -> None:
    known = [*knowledge.PROBED_TOOLSETS, *knowledge.FRAGILE_TOOLSETS, *knowledge.OTHER_TOOLSETS]
    known += [*knowledge.WIDE_TOOLSETS, *map(str, table(layers.config, "mcp_servers"))]
    if name not in known and not name.startswith("hermes-") and not dig(layers.config, "plugins", "enabled"):
        close = difflib.get_close_matches(name, known, n=1, cutoff=0)
        raise InputError(f'--grant: Hermes has no toolset "{name}". Did you mean "toolset:{close[0]}"?')


def _grant_server(editor: Editor, value: str) -> None:
    name, _, tool = value.partition("/")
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
    elif tool not in included:
        put(server, "tools.include", [*included, tool])
    for switch, extras in knowledge.SERVER_EXTRAS.items():
        if not tool or tool in extras:
            table(server, "tools").pop(switch, None)
        elif not had_server or not included:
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


def drop(items: Any, unwanted: Any) -> None:
    for item in [item for item in items if unwanted(str(item))] if isinstance(items, list) else []:
        items.remove(item)
