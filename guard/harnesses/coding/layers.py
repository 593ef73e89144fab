"""The layers of a coding agent's policy, with secrets replaced: documents, rule files, flags and variables."""

import codecs
import copy
import functools
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tomli_w
import yaml

from guard.harnesses.coding.arguments import split_equals
from guard.harnesses.confined_hooks import ConfinedHook
from guard.harnesses.confined_shell import is_confined_shell
from guard.harnesses.documents import digest, flatten, matches, merge, top_table
from guard.harnesses.dotenv import read_env
from guard.harnesses.hooks import Code
from guard.policy.boundary import user_name
from guard.policy.credentials import Credentials
from guard.policy.file import Job
from guard.policy.job_files import JobFiles, Purpose
from guard.policy.paths import expand, tilde, within
from guard.policy.reading import decode, parse_json, parse_jsonc, parse_toml, parse_yaml
from guard.policy.secrets import Scrubber

_MANAGED_PREFERENCES = "/Library/Managed Preferences"


@dataclass
class Document:
    name: str
    data: dict[Any, Any]
    path: str = ""
    """Empty when it was given on the command line."""
    marked: bool = False
    """A byte-order mark is kept, since it can make a harness ignore the whole file."""
    altered: bool = False
    """A secret was replaced in it."""

    def dumped(self) -> bytes:
        if self.path.endswith(".toml"):
            text = tomli_w.dumps(self.data)
        else:
            text = (
                yaml.safe_dump(self.data)
                if self.path.endswith((".yaml", ".yml"))
                else json.dumps(self.data, indent=2)
            )
        return codecs.BOM_UTF8 * self.marked + text.encode()

    respelled: dict[Any, Any] | None = None
    """Its data in the harness's present spelling, if the file has an older one."""

    @property
    def settings(self) -> dict[Any, Any]:
        return self.respelled or self.data


@dataclass
class Plugin:
    name: str
    root: str
    variables: dict[str, str]
    """What the harness fills into its commands."""
    namespace: str = ""
    """The name that the harness puts before those of its servers, skills and sub-agents, if it does."""
    documents: list[Document] = field(default_factory=list)
    server_tables: list[dict[Any, Any]] = field(default_factory=list)
    """Parts of those documents."""

    def server_name(self, name: str) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin:{self.namespace}:{name}") if self.namespace else name


def filled(text: str, variables: dict[str, str]) -> str:
    for name, value in variables.items():
        text = re.sub(rf"\$\{{?{name}\}}?", value.replace("\\", "\\\\"), text)
    return text


@dataclass
class Layers:
    job: Job
    job_files: JobFiles
    workdir: str
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    documents: list[Document] = field(default_factory=list)
    """Weakest first."""
    places: list[str] = field(default_factory=list)
    """Every file and folder that the harness would take policy from, there or not."""
    code: Code = field(default_factory=Code)
    scrubber: Scrubber = field(default_factory=Scrubber)
    unstaged: dict[str, str] = field(default_factory=dict)
    """Policy that no chamber can hold, such as a Mac's managed preferences: a digest for each file."""
    plugins: list[Plugin] = field(default_factory=list)
    absent_plugins: list[str] = field(default_factory=list)
    """Enabled, and not installed."""
    plugin_records: list[str] = field(default_factory=list)
    """Files that say which plugins are installed, and where."""

    @classmethod
    def of(
        cls, job: Job, job_files: JobFiles, credentials: Credentials, wanted: Callable[[str], bool]
    ) -> "Layers":
        """`wanted` says which variables the harness reads as policy."""
        layers = cls(job, job_files, job.workdir or job.home, scrubber=job_files.scrubber(credentials))
        layers.code.add_shell(job, job_files, layers.scrubber)
        layers.env = {k: layers.scrubber.variable(k, v, wanted) for k, v in job.table.env.items()}
        # A shell would have expanded ~ before the harness saw it.
        args = [job.home + arg[1:] if re.match(r"~(/|$)", arg) else arg for arg in job.table.args]
        layers.args = split_equals(args)
        return layers

    def path(self, text: str, base: str = "") -> str:
        return expand(text, self.job.home, base or self.workdir)

    def parse(self, path: str, comments: bool = False) -> dict[Any, Any] | None:
        """A file as it is, secrets and all."""
        self.places.append(path)
        if (data := self.job_files.read(path)) is None:
            return None
        name = self.job_files.name(path)
        text = decode(data, name, utf16=False)
        if path.endswith(".toml"):
            return parse_toml(text, name)
        if path.endswith((".yaml", ".yml")):
            return top_table(parse_yaml(text, name), name)
        return top_table(
            parse_jsonc(text, name) if comments else parse_json(text.strip() or "{}", name), name
        )

    def add(self, path: str, data: dict[Any, Any] | None = None, comments: bool = False) -> Document | None:
        data = self.parse(path, comments) if data is None else data
        if data is None or any(document.path == path for document in self.documents):
            return None
        marked = (self.job_files.read(path) or b"").startswith(codecs.BOM_UTF8)
        kept = self.scrubber.data(data)
        self.documents.append(Document(tilde(path, self.job.home), kept, path, marked, kept != data))
        return self.documents[-1]

    def add_inline(self, text: str, flag: str) -> Document:
        """JSON that a flag holds. In `args` it gives way to the document's name, since it may hold a secret."""
        name = f"{flag}#{sum(not each.path for each in self.documents) + 1}"
        data = top_table(parse_json(text, f"{self.job.place}.args: {flag}"), flag)
        self.documents.append(Document(name, self.scrubber.data(data)))
        self.args[self.args.index(text)] = name
        return self.documents[-1]

    def present(self, *paths: str) -> list[str]:
        """Of files that are usually absent. A new one is drift, so probes make only those in the workdir."""
        self.places += [path for path in paths if within(path, self.workdir)]
        return [p for p in paths if self.job_files.read(p) is not None]

    def above(self) -> list[str]:
        """Every folder from the top of the file system down to the workdir. The top is spelled as nothing."""
        parts = self.workdir.rstrip("/").split("/")
        return ["/".join(parts[: number + 1]) for number in range(len(parts))]

    def add_managed_preferences(self, domain: str) -> None:
        folders = (_MANAGED_PREFERENCES, f"{_MANAGED_PREFERENCES}/{user_name(self.job.uid)}")
        self.add_unstaged(*(f"{folder}/{domain}.plist" for folder in folders))

    def add_unstaged(self, *paths: str) -> None:
        self.unstaged |= {path: digest(self.job_files.read(path)) for path in self.present(*paths)}

    def add_env_file(self, path: str, wanted: Callable[[str], bool]) -> None:
        self.places.append(path)
        if (data := self.job_files.read(path)) is not None:
            self.code.files[path] = read_env(
                data, self.job_files.name(path), self.scrubber, wanted
            ).text.encode()

    def add_env_files(self, project: str, user: str, wanted: Callable[[str], bool]) -> None:
        """Those that Gemini CLI and its descendants look for: in their own folders, and all the way up."""
        own = f"{os.path.basename(project)}/.env"
        searched = [f"{folder}/{name}" for folder in (*self.above(), self.job.home) for name in (own, ".env")]
        for path in dict.fromkeys([f"{project}/.env", f"{user}/.env", *self.present(*searched)]):
            self.add_env_file(path, wanted)

    def add_folder(self, folder: str) -> None:
        self.places.append(folder)
        self.code.add_folder(self.job_files, folder, self.scrubber)

    def add_hooks(self, value: Any, exported: dict[str, str] | None = None, /, **variables: str) -> None:
        """Take along the script of every `command` under a value. Its scripts too can use what is `exported`."""
        for command, decides in _commands(value):
            shell, line = self._confined(command, variables)
            code = Code() if shell else self.code
            code.add_command(
                self.job,
                self.job_files,
                filled(line, variables),
                self.workdir,
                self.scrubber,
                exported,
                decides,
            )
            if shell:
                self.code.add_confined(self.job_files, shell, code, self.scrubber)

    def _confined(self, command: str, variables: dict[str, str]) -> tuple[str, str]:
        """The confined shell that a hook goes through in this job, if any, and the command that it then runs."""
        while (hook := ConfinedHook.of(command)) and hook.variable in variables:
            if os.path.realpath(hook.folder) != os.path.realpath(variables[hook.variable]):
                command = hook.otherwise
            elif is_confined_shell(self.job_files.read(hook.shell) or b""):
                return hook.shell, hook.inside
            else:
                break
        return "", command

    def project_folders(self) -> list[str]:
        """From the top of the workdir's repository down to the workdir."""
        chain = [self.workdir]
        while not os.path.exists(f"{chain[0]}/.git"):
            if chain[0] == "/":
                return [self.workdir]
            chain.insert(0, os.path.dirname(chain[0]))
        return chain

    def merged(self) -> dict[Any, Any]:
        """Only for choosing targets and mocks. The harness itself decides what the layers mean."""
        return functools.reduce(merge, (document.data for document in self.documents), {})

    def keys(self, inert: tuple[str, ...], opaque: tuple[str, ...]) -> dict[str, Any]:
        keys: dict[str, Any] = {"launch:args": self.args, "launch:workdir": self.workdir}
        keys |= {f"env:{name}": value for name, value in self.env.items()}
        keys |= {"job:prompt": digest(self.job.table.prompt)} if self.job.table.prompt else {}
        for document in self.documents:
            keys |= flatten(document.settings, f"{document.name}:")
            keys |= {f"{document.name}:byte-order mark": True} if document.marked else {}
        for path, data in self.code.files.items():
            keys[f"{tilde(path, self.job.home)}:contents"] = digest(
                [digest(data), path in self.code.executables]
            )
        for path in self.code.mounts & self.code.plugged:
            about = os.stat(path)
            keys[f"{tilde(path, self.job.home)}:contents"] = digest([about.st_size, about.st_mtime_ns])
        keys |= {f"{path}:contents": contents for path, contents in self.unstaged.items()}
        opaque = () if self.job_files.purpose is Purpose.LOCK else opaque
        return {k: digest(v) if matches(k, opaque) else v for k, v in keys.items() if not matches(k, inert)}

    def add_wrappers(self, variables: dict[Any, Any]) -> list[str]:
        """Take along each program that one of these variables names. Returns the names of those that do."""
        paths = {name: value.split()[0] for name, value in variables.items() if str(value).startswith("/")}
        return [
            name for name, path in paths.items() if self.code.add_wrapper(self.job_files, path, self.scrubber)
        ]

    def copies(self) -> list[Document]:
        return copy.deepcopy(self.documents)


def _commands(value: Any, decides: bool = False) -> Iterator[tuple[str, bool]]:
    """Each with whether it stands under an event at which a hook can refuse a tool call."""
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else [])
    ):
        if key == "command" and isinstance(item, str):
            yield item, decides
        yield from _commands(item, decides or bool(re.match(r"(?i)(pre|before)_?tool|permission", str(key))))


def with_inline(args: list[str], documents: list[Document]) -> list[str]:
    """The arguments, with the JSON of each document that one of them held."""
    inline = {document.name: json.dumps(document.data) for document in documents if not document.path}
    return [inline.get(arg, arg) for arg in args]


def document_at(documents: list[Document], path: str) -> Document:
    """An empty one is added if there is none."""
    if not any(each.path == path for each in documents):
        documents.append(Document("", {}, path))
    return next(each for each in documents if each.path == path)
