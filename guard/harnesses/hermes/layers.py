"""Read every layer of a Hermes job's policy, with secrets replaced."""

import difflib
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.servers import server_credentials
from guard.harnesses.documents import dig, merge, names, table, top_table
from guard.harnesses.dotenv import EnvFile, read_env
from guard.harnesses.hermes.build import Release, release_of
from guard.harnesses.hermes.job_limits import JobLimits
from guard.harnesses.hermes.service import (
    desktop_app_used,
    gateway_folder,
    profile_folder,
    service_files,
    service_variables,
)
from guard.harnesses.hooks import Code
from guard.harnesses.python_build import Install
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand
from guard.policy.prompts import asking
from guard.policy.reading import decode, parse_json, parse_yaml
from guard.policy.secrets import DUMMY, Scrubber

_POLICY_VARIABLE = re.compile(r"(HERMES|TERMINAL|TIRITH)_.*|.*_BASE_URL|.*_HOME_(CHANNEL|ROOM)|PATH|BASH_ENV")
_REFERENCE = re.compile(r"\$\{([^}]+)\}")
_CREDENTIALS = server_credentials(
    "mcp_servers",
    *(f"*{joint}{name}" for joint in "._" for name in ("token", "secret", "password")),
    "*api_key",
    tables=("*headers", "terminal.docker_env"),
)
_MOST_EXPANDED = 128 * 1024
_ENTRY_POINT = r"/(plugins/[^/]+(/[^/]+)?/__init__|hooks/[^/]+/handler)\.py$"


@dataclass
class Layers:
    root: str
    """The profile's folder: ~/.hermes, unless the job uses another."""
    managed: str
    configs: dict[str, dict[Any, Any]]
    envs: dict[str, EnvFile]
    """Both by path, weakest first."""
    process: dict[str, str]
    entry: dict[str, Any]
    others: list[dict[str, Any]]
    code: Code
    scrubber: Scrubber
    home: str
    service_files: list[str]
    release: Release
    gateway: str
    """The folder of the profile whose gateway runs the job. Its files are among the layers, as the weakest."""
    desktop: bool
    """The desktop app may run the job in the gateway's place."""
    shells: list[str] = field(default_factory=list)
    """For commands in the foreground, and in the background. Empty where nothing says."""

    @property
    def limits(self) -> JobLimits:
        return JobLimits(self.gateway, str(self.entry["id"]))

    @cached_property
    def variables(self) -> dict[str, str]:
        found = {"HOME": self.home} | self.process
        for path, env in self.envs.items():
            for name, value in env.values.items():
                found[name] = _expand(value, found, f"{path}: {name}")
        return found

    @cached_property
    def config(self) -> dict[Any, Any]:
        """Only for choosing targets and mocks. Hermes itself decides what the layers mean."""
        merged: dict[Any, Any] = {}
        for path, config in self.configs.items():
            merged = merged if self.is_borrowed(path) else merge(merged, config)
        return dict(_expand(merged, self.variables, f"{self.root}/config.yaml"))

    def is_borrowed(self, path: str) -> bool:
        """Whether a file is only that of another profile, whose gateway runs the job."""
        return self.gateway != self.root and os.path.dirname(path) == self.gateway

    def path(self, job: Job) -> list[str]:
        """The PATH once Hermes has loaded its `.env` files."""
        listed = ":".join(job.path)
        for env in self.envs.values():
            listed = env.values.get("PATH", listed).replace("${PATH}", listed).replace("${HOME}", self.home)
        return [folder for folder in listed.split(":") if folder.startswith("/")]

    @property
    def workdir(self) -> str:
        cwd = self.entry.get("workdir") or dig(self.config, "terminal", "cwd")
        return expand(
            cwd if isinstance(cwd, str) and cwd not in ("auto", "cwd") else ".", self.home, self.home
        )

    @property
    def chat_folder(self) -> str:
        """Where `terminal.cwd` starts the gateway's chats. Empty if it names no full path."""
        cwd = str(dig(self.config, "terminal", "cwd"))
        return expand(cwd, self.home, self.home) if cwd.startswith(("/", "~")) else ""

    @property
    def under_systemd(self) -> bool:
        return any(path.endswith(".service") and os.path.isfile(path) for path in self.service_files)

    @property
    def script_only(self) -> bool:
        return bool(self.entry.get("no_agent"))

    @property
    def backend(self) -> str:
        if self.script_only:
            return "local"
        named = [dig(self.config, "terminal", key) for key in ("backend", "env_type")]
        return next((n for n in names([*named, self.variables.get("TERMINAL_ENV")]) if n != "local"), "local")

    @property
    def delivery_targets(self) -> dict[str, str]:
        """Where the job's entry sends its reply and its failures, each with any chat. One may be `origin` or `all`."""
        listed = ",".join(names([self.entry.get("deliver"), self.entry.get("failure_deliver")])).lower()
        parts = [part.strip().partition(":") for part in listed.split(",")]
        return {name.strip(): "" for name, _, _ in parts} | {
            name.strip(): chat for name, _, chat in parts if chat
        }

    @property
    def asked(self) -> list[str]:
        return [] if self.script_only else asking(str(self.entry.get("prompt") or ""))

    @property
    def toolsets(self) -> list[str]:
        """The list that applies to this job. Empty means Hermes's defaults."""
        return names(self.entry.get("enabled_toolsets") or dig(self.config, "platform_toolsets", "cron"))


def read_layers(job: Job, job_files: JobFiles, install: Install) -> Layers:
    process = service_variables(job, job_files) | job.table.env
    root = profile_folder(job, job_files, process)
    # The service of another profile's gateway names that profile, and not the job's.
    if (
        gateway := gateway_folder(job, job_files, own := profile_folder(job, job_files, job.table.env))
    ) != own:
        root = own
    else:
        gateway = root
    borrowed = [gateway] if gateway != root else []
    managed = expand(process.get("HERMES_MANAGED_DIR") or "/etc/hermes", job.home, job.home)
    documents = {
        path: top_table(
            parse_yaml(decode(data, job_files.name(path), utf16=False), job_files.name(path)),
            job_files.name(path),
        )
        for path in (f"{folder}/config.yaml" for folder in (*borrowed, root, managed))
        if (data := job_files.read(path)) is not None
    }
    env_paths = [f"{install.source}/.env"] if install.source else []
    env_paths += [f"{folder}/{name}" for folder in (*borrowed, root) for name in (".op.env", ".env")]
    env_paths.append(f"{managed}/.env")
    scrubber = job_files.scrubber(_CREDENTIALS)
    referenced = _references(documents)
    # Twice, so that a secret is hidden even in a file that is read before the one that names it.
    for _ in range(2):

        def wanted(name: str) -> bool:
            return name in referenced or bool(_POLICY_VARIABLE.fullmatch(name))

        configs = {path: scrubber.data(document) for path, document in documents.items()}
        envs = {
            path: read_env(data, job_files.name(path), scrubber, wanted)
            for path in env_paths
            if (data := job_files.read(path)) is not None
        }
        launched = {name: scrubber.variable(name, value, wanted) for name, value in process.items()}
    jobs = read_jobs(job_files, root)[1]
    entry = find_entry(job, jobs, job_files.name(f"{root}/cron/jobs.json"))
    own = scrubber.data(entry) | {key: entry[key] for key in ("id", "prompt") if key in entry}
    # One run has the prompt's real words, and an answer that quotes them must not reach a receipt.
    for line in str(entry.get("prompt") or "").splitlines():
        scrubber.hide(line.strip() if " " in line.strip() else "", "prompt")
    others = [other for other in jobs if other is not entry]
    layers = Layers(
        root,
        managed,
        configs,
        envs,
        launched,
        own,
        others,
        Code(),
        scrubber,
        job.home,
        service_files(job, job_files),
        release_of(job, install, process),
        gateway,
        job.table.entry == "gateway" and desktop_app_used(root),
    )
    layers.code.add_shell(job, job_files, scrubber)
    # Hermes 0.19.0 starts $SHELL for a background command, and the first bash on its PATH for any other.
    layers.shells = [job_files.which("bash", layers.path(job)) or "", layers.variables.get("SHELL", "")]
    for shell in layers.shells:
        if shell.startswith("/") and not job.table.image:
            layers.code.add_wrapper(job_files, shell, scrubber)
    layers.shells = layers.limits.add_to(layers.code, job_files, scrubber, layers.shells)
    for folder in ("hooks", "agent-hooks", "plugins"):
        for profile in (*borrowed, root):
            layers.code.add_folder(job_files, f"{profile}/{folder}", scrubber)
    # Hermes loads these by itself, and they may reach out of their folders.
    for path in [path for path in layers.code.files if re.search(_ENTRY_POINT, path)]:
        layers.code.add_imports(job, job_files, path, layers.workdir, scrubber)
    for event, hooks in table(layers.config, "hooks").items():
        for line in (str(dig(hook, "command") or "") for hook in (hooks if isinstance(hooks, list) else [])):
            if not layers.limits.add_hook(layers.code, job_files, scrubber, line):
                layers.code.add_command(
                    job, job_files, line, layers.workdir, scrubber, decides=event == "pre_tool_call"
                )
    return layers


def read_jobs(job_files: JobFiles, root: str) -> tuple[Any, list[dict[str, Any]]]:
    path = f"{root}/cron/jobs.json"
    name, data = job_files.name(path), job_files.read(path)
    if data is None:
        raise InputError(f"{name}: no such file. Set `home` in guard.toml to the HOME that Hermes runs with.")
    document = parse_json(decode(data, name, utf16=False), name, strict=False)
    jobs = document.get("jobs") if isinstance(document, dict) else document
    if not isinstance(jobs, list) or not all(isinstance(entry, dict) for entry in jobs):
        raise InputError(f'{name}: jobs: this must be a list of jobs, as in {{"jobs": [{{"id": "…"}}]}}.')
    return document, jobs


def name_of(entry: dict[str, Any]) -> str:
    """Hermes names a job after the start of its prompt, which may hold a password. Such a job goes by its id."""
    name = str(entry.get("name") or "")
    # It keeps that name when the prompt is edited, so any sentence counts.
    quotes_prompt = name.count(" ") > 3 or (" " in name and str(entry.get("prompt")).strip().startswith(name))
    return str(entry.get("id") or "") if quotes_prompt or not name else name


def find_entry(job: Job, jobs: list[dict[str, Any]], name: str) -> dict[str, Any]:
    wanted = job.table.id or job.name
    found = [entry for entry in jobs if entry.get("id") == wanted]
    found = found or [entry for entry in jobs if str(entry.get("name")).lower() == wanted.lower()]
    if len(found) > 1:
        ids = ", ".join(str(entry.get("id")) for entry in found)
        if len({entry.get("id") for entry in found}) == 1:
            raise InputError(f'{name}: several jobs have the id "{found[0].get("id")}". Remove all but one.')
        raise InputError(f'{job.place}.id: {name} has several jobs called "{wanted}". Use one id of: {ids}.')
    if not found:
        known = names([each for entry in jobs for each in (name_of(entry), entry.get("id"))])
        hint = difflib.get_close_matches(wanted, known, n=3, cutoff=0) or ["a job that you create first"]
        raise InputError(f'{job.place}.id: {name} has no job "{wanted}". Set id to {" or ".join(hint)}.')
    texts = dict.fromkeys(("id", "workdir", "script", "monitor_script"), str)
    for key, kind in (texts | {"enabled_toolsets": list}).items():
        if not isinstance(found[0].get(key) or (kind() if key != "id" else None), kind):
            shape = "a list of names" if kind is list else "text"
            raise InputError(f'{name}: job "{wanted}": {key}: this must be {shape}. Correct it.')
    return found[0]


def _references(documents: Any) -> set[str]:
    """Variables that the config uses somewhere other than in a secret's place or for a mocked server."""
    hidden = Scrubber().data(_mark(documents))
    for document in hidden.values():
        for server in table(document, "mcp_servers").values():
            for key in ("args", "url") if isinstance(server, dict) else ():
                server.pop(key, None)
    return set(_REFERENCE.findall(repr(hidden).replace(DUMMY, "")))


def _mark(value: Any) -> Any:
    """Make a bare reference look like any other value, so that the scrubber hides it in a secret's place."""
    return _map_text(value, lambda text: f"{text} ")


def _expand(value: Any, variables: dict[str, str], place: str) -> Any:
    added = 0

    def value_of(reference: re.Match[str]) -> str:
        nonlocal added
        text = variables.get(reference[1], reference[0])
        if (added := added + len(text)) > _MOST_EXPANDED:
            raise InputError(f"{place}: its ${{…}} references expand to over 128 KiB. Shorten them.")
        return text

    return _map_text(value, lambda text: _REFERENCE.sub(value_of, text))


def _map_text(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
