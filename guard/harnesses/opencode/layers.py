"""Read OpenCode's layers: user, OPENCODE_CONFIG, project, config folders, variables and managed files."""

import os
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.agents import header
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import server_credentials
from guard.harnesses.documents import dig, digest, merge, names, table, top_table
from guard.harnesses.opencode.references import policy_variables, resolved
from guard.harnesses.opencode.rules import RULE_KEYS, Rule, holders, make_lockable, rewrite_patterns, rules_of
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde, within
from guard.policy.reading import decode, parse_json, parse_jsonc, parse_yaml

MANAGED = "/etc/opencode"
INLINE, PERMISSION = "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION"
POLICY_VARIABLES = ("OPENCODE_", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
FILES = ("opencode.json", "opencode.jsonc")
_MAC_MANAGED = "/Library/Application Support/opencode"
_CREDENTIALS = server_credentials(
    "mcp",
    "provider.*.options.apiKey",
    "provider.*.options.secretAccessKey",
    tables=("provider.*.options", "provider.*.headers"),
)


@dataclass
class OpenCodeLayers(Layers):
    """A document that comes from a variable has that variable's name, and no path."""

    folders: list[str] = field(default_factory=list)
    """Those that can hold agents, plugins and tools."""
    agent_files: list[Document] = field(default_factory=list)
    """The header of each, as the config that it stands for. Empty when it cannot be parsed."""
    unrun_code: dict[str, str] = field(default_factory=dict)
    """A digest of each file among the plugins and custom tools. They are locked, and never staged."""
    included: dict[str, str] = field(default_factory=dict)
    """The text of each file that a `{file:}` names."""
    variables: list[str] = field(default_factory=list)
    """Those that an `{env:}` makes policy."""
    remote: list[str] = field(default_factory=list)
    """Addresses that a login fetches more config from."""

    def own_folder(self, variable: str, usual: str) -> str:
        return f"{self.path(self.env.get(variable) or usual)}/opencode"

    @property
    def user_folder(self) -> str:
        return self.own_folder("XDG_CONFIG_HOME", "~/.config")

    @property
    def data_folder(self) -> str:
        return self.own_folder("XDG_DATA_HOME", "~/.local/share")

    @property
    def user_file(self) -> str:
        """The strongest of the user's files, or the usual one if there is none."""
        paths = [f"{self.user_folder}/{name}" for name in ("opencode.jsonc", "opencode.json", "config.json")]
        return next((path for path in paths if self.job_files.read(path) is not None), paths[1])

    @property
    def top(self) -> str:
        """Where the search for project files stops, and where `read` and `edit` patterns start."""
        top = self.project_folders()[0]
        return top if os.path.exists(f"{top}/.git") else "/"

    @property
    def settings(self) -> dict[Any, Any]:
        """Only for choosing targets and mocks. OpenCode itself decides what the layers mean."""
        found: dict[Any, Any] = {}
        late = [each for each in self.documents if not each.path or each.path.startswith(f"{MANAGED}/")]
        for document in (*self.documents, *self.agent_files, *late):
            found = merge(found, document.data)
        return found

    @property
    def rules(self) -> list[Rule]:
        """Of every layer and every agent, overridden or not."""
        configs = (document.data for document in (*self.documents, *self.agent_files))
        return [rule for config in configs for holder in holders(config) for rule in rules_of(holder)]

    def keys(self, inert: tuple[str, ...], opaque: tuple[str, ...]) -> dict[str, Any]:
        documents = replace(self, documents=[*self.documents, *self.agent_files]).copies()
        for document in documents:
            make_lockable(document.data)
        keys = Layers.keys(replace(self, documents=documents), inert, (*opaque, "mcp.*.command", "mcp.*.url"))
        keys |= {f"{tilde(path, self.job.home)}:code": code for path, code in self.unrun_code.items()}
        return keys | ({"login:remote config": self.remote} if self.remote else {})


def read_layers(job: Job, job_files: JobFiles) -> OpenCodeLayers:
    layers = OpenCodeLayers.of(job, job_files, _CREDENTIALS, lambda name: name.startswith(POLICY_VARIABLES))
    assert isinstance(layers, OpenCodeLayers)
    layers.workdir = layers.path([".", *values(layers.args, "--dir")][-1])
    layers.args = layers.scrubber.data(layers.args)
    layers.places.append(layers.user_file)
    upward = [layers.workdir, *map(str, PurePath(layers.workdir).parents)]
    upward = upward[: upward.index(layers.top) + 1]
    if layers.env.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true"):
        upward = []
    files = [f"{layers.user_folder}/{name}" for name in ("config.json", *FILES)]
    files += map(layers.path, names(layers.env.get("OPENCODE_CONFIG")))
    files += [os.path.join(folder, name) for folder in reversed(upward) for name in FILES]
    folders = [layers.user_folder, *(os.path.join(each, ".opencode") for each in (*upward, job.home))]
    layers.folders = list(
        dict.fromkeys([*folders, *map(layers.path, names(layers.env.get("OPENCODE_CONFIG_DIR")))])
    )
    for path in [*files, *(f"{folder}/{name}" for folder in layers.folders for name in FILES)]:
        _add_file(layers, path)
    for folder in layers.folders:
        _add_folder(layers, folder)
    _add_variable(layers, INLINE)
    _add_managed(layers)
    _add_variable(layers, PERMISSION)
    _thin_out(layers, [folder for folder in upward[1:] if folder != layers.top or folder == "/"])
    _add_skills(layers, upward)
    _add_logins(layers)
    layers.add_wrappers({"shell": layers.settings.get("shell"), "SHELL": layers.env.get("SHELL")})
    return layers


def _thin_out(layers: OpenCodeLayers, between: list[str]) -> None:
    """In a folder above the workdir, opencode.json stands for the other places that are empty."""
    spare = {
        os.path.join(folder, name)
        for folder in between
        for name in (FILES[1], *(f".opencode/{each}" for each in (*FILES, "plugins")))
    }
    layers.places = [path for path in layers.places if path not in spare or os.path.exists(path)]


def _add_file(layers: OpenCodeLayers, path: str, staged_at: str = "") -> None:
    layers.places += [] if staged_at else [path]
    if (data := layers.job_files.read(path)) is None or any(each.path == path for each in layers.documents):
        return
    name = layers.job_files.name(path)
    config = _parsed(layers, decode(data, name, utf16=False), name, os.path.dirname(path))
    if document := layers.add(staged_at or path, config):
        rewrite_patterns(document.data, layers.scrubber.text)


def _add_managed(layers: OpenCodeLayers) -> None:
    for name in FILES:
        _add_file(layers, f"{MANAGED}/{name}")
        # A chamber is Linux, so that is where a Mac's file must go.
        _add_file(layers, f"{_MAC_MANAGED}/{name}", staged_at=f"{MANAGED}/{name}")


def _add_variable(layers: OpenCodeLayers, name: str) -> None:
    if not layers.env.pop(name, ""):
        return
    text, place = layers.job.table.env[name], f"{layers.job.place}.env.{name}"
    config = (
        _parsed(layers, text, place, layers.workdir)
        if name == INLINE
        else {"permission": parse_json(text, place)}
    )
    layers.documents.append(Document(name, layers.scrubber.data(config)))
    rewrite_patterns(layers.documents[-1].data, layers.scrubber.text)


def _parsed(layers: OpenCodeLayers, text: str, name: str, folder: str) -> dict[Any, Any]:
    def contents(reference: str) -> str:
        path = layers.path(reference, folder)
        if (data := layers.job_files.read(path)) is None:
            raise InputError(f"{name}: it refers to {path}, which does not exist. Correct that {{file:}}.")
        layers.included[path] = data.decode(errors="replace").strip()
        return layers.included[path]

    layers.variables += policy_variables(text)
    text = resolved(text, {"HOME": layers.job.home} | layers.env, contents)
    return top_table(parse_jsonc(text, name, trailing_commas=True), name)


def _add_folder(layers: OpenCodeLayers, folder: str) -> None:
    in_workdir = folder == f"{layers.workdir}/.opencode"
    for kind in ("agent", "mode", "command", "plugin", "tool"):
        for place in (f"{folder}/{kind}s", f"{folder}/{kind}"):
            paths = layers.job_files.files(place)
            # Each place costs probes. In the workdir, only a rule keeps the job from any of them.
            if paths or place.endswith("/plugins") or (in_workdir and kind != "command"):
                layers.places.append(place)
            for path in paths:
                data = layers.job_files.read(path) or b""
                if kind in ("plugin", "tool"):
                    layers.unrun_code[path] = digest(data)
                elif path.endswith(".md"):
                    layers.code.files[path] = layers.scrubber.file(data)
                    if kind != "command":
                        layers.agent_files.append(_agent_file(layers, path, place, kind))


def _agent_file(layers: OpenCodeLayers, path: str, folder: str, kind: str) -> Document:
    document = Document(tilde(path, layers.job.home), {}, path)
    try:
        entry = top_table(parse_yaml(header(layers.code.files[path]), path), path)
    except InputError:
        return document
    name = str(entry.get("name", os.path.relpath(path, folder).removesuffix(".md")))
    wanted = (*RULE_KEYS, "mode", "model", "disable", "steps", "maxSteps")
    document.data[kind] = {name: {key: entry[key] for key in wanted if key in entry}}
    return document


def _add_skills(layers: OpenCodeLayers, upward: list[str]) -> None:
    """OpenCode opens each skill's folder to every tool, wherever it is."""
    places = [f"{folder}/{name}" for folder in layers.folders for name in ("skills", "skill")]
    places += [
        os.path.join(folder, name, "skills")
        for folder in (layers.job.home, *upward)
        for name in (".claude", ".agents")
    ]
    for place in [*places, *map(layers.path, names(dig(layers.settings, "skills", "paths")))]:
        layers.places += [place] if within(place, layers.workdir) else []
        for path in (path for path in layers.job_files.files(place) if path.endswith("/SKILL.md")):
            layers.places.append(os.path.dirname(path))
            layers.code.files[path] = layers.scrubber.file(layers.job_files.read(path) or b"")


def _add_logins(layers: OpenCodeLayers) -> None:
    logins = layers.parse(f"{layers.data_folder}/auth.json") or {}
    if text := layers.job.table.env.get("OPENCODE_AUTH_CONTENT"):
        logins = table(parse_json(text, f"{layers.job.place}.env.OPENCODE_AUTH_CONTENT"))
        layers.scrubber.hide(text, "token")
        del layers.env["OPENCODE_AUTH_CONTENT"]
    layers.remote = sorted(
        layers.scrubber.text(url) for url, login in logins.items() if dig(login, "type") == "wellknown"
    )
