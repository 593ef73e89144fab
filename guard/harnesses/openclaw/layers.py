"""Read OpenClaw's layers: its service, `.env` files, config, and the job and approvals in its database."""

import functools
import json
import os
import re
from dataclasses import dataclass
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import described, server_credentials
from guard.harnesses.documents import dig, digest, names, table, top_table
from guard.harnesses.dotenv import read_env
from guard.harnesses.history_files import loaded
from guard.harnesses.mocks import McpServer
from guard.harnesses.openclaw.store import FILE, Store, read_store
from guard.harnesses.services import service_variables, user_unit
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand
from guard.policy.reading import decode, parse_json, parse_json5

LOCATIONS = ("OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH", "OPENCLAW_PROFILE")
_CREDENTIALS = server_credentials(
    "mcp.servers",
    "*.apiKey",
    "*Token",
    "*Secret",
    "hooks.token",
    *(
        f"{place}.{name}"
        for place in ("gateway.auth", "gateway.remote", "channels.*", "plugins.entries.*")
        for name in ("token", "password")
    ),
    tables=("env", "env.vars", "*.env"),
)
# When and whether a job runs is no permission.
_BOOKKEEPING = ("id", "name", "description", "displayName", "enabled", "state", "createdAtMs", "updatedAtMs")
_TIMES = ("at", "every", "cron")
_DEEPEST_INCLUDE = 10


@dataclass
class Home:
    """One job's view of an OpenClaw home."""

    layers: Layers
    root: str
    store: Store
    stored: dict[str, Any]
    """The job as the database has it."""
    config: Document
    entry: Document
    approvals: Document
    variables: dict[str, str]

    @property
    def entry_file(self) -> str:
        return f"{self.root}/{FILE}#{self.stored['id']}.json"

    @property
    def approvals_file(self) -> str:
        return f"{self.root}/{FILE}#approvals.json"

    @property
    def agent(self) -> str:
        agents = roster(self.config.data)
        marked = [name for name, entry in agents.items() if dig(entry, "default")]
        usual = dig(self.config.data, "agents", "defaults", "systemAgent", "agentId")
        sole = list(agents) if len(agents) == 1 else []
        return names([self.entry.data.get("agentId"), usual, *marked, *sole, "main"])[0]

    def own_entry(self, config: Any) -> dict[Any, Any]:
        """The table of the job's agent, in this config or in an edited copy. It is empty if there is none."""
        return table(roster(config), self.agent)

    def setting(self, *path: str) -> Any:
        """The agent's own, or else the one for all. It only aims probes."""
        config = self.config.data
        scopes = (self.own_entry(config), dig(config, "agents", "defaults"), config)
        return next((found for scope in scopes if (found := dig(scope, *path)) is not None), None)

    @property
    def model(self) -> str:
        """As PROVIDER/NAME."""
        own = self.setting("model")
        named = [
            dig(self.entry.data, "payload", "model"),
            dig(own, "primary") if isinstance(own, dict) else own,
        ]
        name = self.filled(names([*named, "openai/default"])[0])
        known = table(self.config.data, "agents", "defaults", "models")
        name = next((full for full, about in known.items() if dig(about, "alias") == name), name)
        return name if "/" in name else f"openai/{name}"

    @property
    def tools(self) -> list[str]:
        """The job's own list."""
        listed = dig(self.entry.data, "payload", "toolsAllow")
        return ["*"] if listed is None else names(listed)

    @property
    def allowlist(self) -> list[Any]:
        lists = (dig(self.approvals.data, "agents", name, "allowlist") for name in ("*", self.agent))
        return [entry for each in lists if isinstance(each, list) for entry in each]

    def filled(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: self.variables.get(found[1], found[0]), text)


def roster(config: Any) -> dict[Any, Any]:
    """Each agent's table by its id. OpenClaw also takes them as a list, as most configs have them."""
    listed = dig(config, "agents", "list")
    if isinstance(listed, list) and dig(config, "agents", "entries") is None:
        return {str(each["id"]): each for each in listed if dig(each, "id")}
    return table(config, "agents", "entries")


def state_folder(job: Job, variables: dict[str, str]) -> str:
    top = expand(variables.get("OPENCLAW_HOME") or "~", job.home, job.home)
    return expand(variables.get("OPENCLAW_STATE_DIR") or f"~/.openclaw{_suffix(variables)}", top, top)


def service_files(job: Job) -> list[str]:
    suffix = _suffix(job.table.env)
    agent = f"{job.home}/Library/LaunchAgents/ai.openclaw.{suffix[1:] or 'gateway'}.plist"
    unit = f"openclaw-gateway{suffix}.service"
    return [f"/etc/systemd/system/{unit}", *user_unit(job.home, unit), agent]


def process_variables(job: Job, job_files: JobFiles) -> dict[str, str]:
    served = service_variables(job.home, job_files, service_files(job), "openclaw gateway install")
    return served | job.table.env


def read_home(job: Job, job_files: JobFiles) -> Home:
    layers = Layers.of(job, job_files, _CREDENTIALS, _policy_variable)
    process = process_variables(job, job_files)
    root = state_folder(job, process)
    path = layers.path(process.get("OPENCLAW_CONFIG_PATH") or f"{root}/openclaw.json", job.home)
    written = _included(layers, path, 0)
    mentioned = set(re.findall(r"\$\{(\w+)\}", json.dumps(written)))

    def wanted(name: str) -> bool:
        return _policy_variable(name) or name in mentioned

    layers.env = {name: layers.scrubber.variable(name, value, wanted) for name, value in process.items()}
    config = layers.add(path, written) or Document("", {})
    if dig(config.data, "agents", "list") and not dig(config.data, "agents", "entries"):
        rest = {key: value for key, value in config.data["agents"].items() if key != "list"}
        config.respelled = config.data | {"agents": rest | {"entries": roster(config.data)}}
    variables = table(config.data, "env") | table(config.data, "env", "vars")
    generated = [f"{root}/gateway.systemd.env", *job_files.files(f"{root}/service-env")]
    files = [f"{job.home}/.config/openclaw/gateway.env", f"{root}/.env", f"{job.home}/.env"]
    for file in (*files, *(each for each in generated if each.endswith(".env"))):
        if file in (f"{root}/.env", *layers.present(file)):
            layers.add_env_file(file, wanted)
            read = read_env(job_files.read(file) or b"", job_files.name(file), layers.scrubber, wanted).values
            variables |= read
            layers.env |= read if file in generated else {}
    store = read_store(root)
    variables = {name: value for name, value in variables.items() if isinstance(value, str)} | layers.env
    blank = Document("", {})
    home = Home(layers, root, store, _stored(job, store, root), config, blank, blank, variables)
    home.entry = _view(layers, "job", home.entry_file, _without_bookkeeping(home.stored))
    home.approvals = _view(layers, "approvals", home.approvals_file, _without_usage(store.approvals))
    layers.workdir = _workspace(home)
    layers.places += [f"{root}/{name}" for name in ("state", "extensions", "hooks", "skills")]
    layers.places += [f"{job.home}/.agents/skills", *_loaded_from_workspace(home)]
    layers.add_unstaged(*_shell_settings(home))
    return home


def _shell_settings(home: Home) -> list[str]:
    """They can name a shell, and words to put before each command. A workspace's may only if it is trusted."""
    agents = table(home.config.data, "agents")
    own = home.own_entry(home.config.data).get("agentDir") or f"{home.root}/agents/{home.agent}/agent"
    trusted = dig(agents, "defaults", "embeddedAgent", "projectSettingsPolicy") == "trusted"
    folders = [home.filled(str(own)), *([f"{home.layers.workdir}/.openclaw"] if trusted else [])]
    return [f"{home.layers.path(folder, home.layers.job.home)}/settings.json" for folder in folders]


def _loaded_from_workspace(home: Home) -> list[str]:
    """A plugin or hook there is loaded only if the config enables its name, and a skill unless the agent takes none."""
    config, has_skills = home.config.data, home.setting("skills") != []
    folders = {
        "skills": has_skills,
        ".agents/skills": has_skills,
        ".openclaw/extensions": set(table(config, "plugins")) - {"enabled", "deny"},
        "hooks": dig(config, "hooks", "internal"),
    }
    return [f"{home.layers.workdir}/{name}" for name, loaded_here in folders.items() if loaded_here]


def server_entries(config: dict[Any, Any]) -> dict[Any, Any]:
    return table(config, "mcp", "servers")


def _suffix(variables: dict[str, str]) -> str:
    profile = variables.get("OPENCLAW_PROFILE", "default")
    return f"-{profile}" if profile not in ("", "default") else ""


def _policy_variable(name: str) -> bool:
    return name.startswith("OPENCLAW_") or name in ("PATH", "SHELL")


def _included(layers: Layers, path: str, depth: int) -> Any:
    """A config file, with each `$include` replaced by what it names."""
    name, data = layers.job_files.name(path), layers.job_files.read(path)
    if depth > _DEEPEST_INCLUDE or (depth and data is None):
        raise InputError(f"{name}: a $include names it, and it is missing or includes itself. Correct that.")
    layers.places.append(path)

    def resolved(value: Any) -> Any:
        if not isinstance(value, dict):
            return [resolved(item) for item in value] if isinstance(value, list) else value
        files = (layers.path(each, os.path.dirname(path)) for each in names(value.get("$include")))
        parts = [_included(layers, file, depth + 1) for file in files]
        own = {key: resolved(item) for key, item in value.items() if key != "$include"}
        return functools.reduce(_joined, [*parts, own] if own or not parts else parts)

    parsed = resolved(parse_json5(decode(data or b"", name, utf16=False), name))
    return parsed if depth else top_table(parsed, name)


def _joined(lower: Any, upper: Any) -> Any:
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {key: _joined(lower.get(key), item) for key, item in upper.items()}
    return lower + upper if isinstance(lower, list) and isinstance(upper, list) else upper


def _stored(job: Job, store: Store, root: str) -> dict[str, Any]:
    wanted = job.table.id or job.name
    found = [each for each in store.jobs if each.get("id") == wanted]
    found = found or [each for each in store.jobs if each.get("name") == wanted and each.get("id")]
    if len(found) != 1:
        raise InputError(
            f'{job.place}.id: {root}/{FILE} has {len(found) or "no"} jobs called "{wanted}". '
            "Set this key to an id that `openclaw cron list --all` shows."
        )
    return found[0]


def _view(layers: Layers, name: str, path: str, data: dict[str, Any]) -> Document:
    """A row of the database, shown as a file so that a proposal can be laid over it."""
    job_files = layers.job_files
    job_files.live.setdefault(path, f"{json.dumps(data, indent=2)}\n".encode())
    shown = job_files.name(path)
    parsed = top_table(parse_json(decode(job_files.read(path) or b"", shown), shown), shown)
    layers.documents.append(Document(name, layers.scrubber.data(parsed)))
    return layers.documents[-1]


def _without_bookkeeping(entry: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in entry.items() if key not in _BOOKKEEPING}
    return {
        key: value for key, value in kept.items() if key != "schedule" or dig(value, "kind") not in _TIMES
    }


def _without_usage(approvals: dict[str, Any]) -> dict[str, Any]:
    def kept(entry: dict[str, Any]) -> dict[str, Any]:
        return {
            k: v for k, v in entry.items() if k != "id" and not k.startswith(("lastUsed", "lastResolved"))
        }

    found: dict[str, Any] = loaded(json.dumps({"version": 1} | approvals))
    found.pop("socket", None)
    for agent in table(found, "agents").values():
        if isinstance(listed := dig(agent, "allowlist"), list):
            listed[:] = [kept(entry) if isinstance(entry, dict) else entry for entry in listed]
    return found


def _workspace(home: Home) -> str:
    config, agents = home.config.data, list(roster(home.config.data))
    shared, own = dig(config, "agents", "defaults", "workspace"), home.own_entry(config).get("workspace")
    usual = shared or home.variables.get("OPENCLAW_WORKSPACE_DIR") or f"{home.root}/workspace"
    # The agent that is marked as the default keeps the shared workspace, or else the first of a list does.
    marked = [name for name, entry in roster(config).items() if dig(entry, "default")]
    keepers = marked or ([] if dig(config, "agents", "entries") else agents[:1])
    if len(agents) > 1 and keepers != [home.agent]:
        usual = f"{shared}/{home.agent}" if shared else f"{home.root}/workspace-{home.agent}"
    return home.layers.path(home.filled(str(own or usual)), home.layers.job.home)


def servers(home: Home) -> list[McpServer]:
    lists = [home.tools, *(home.setting("tools", key) for key in ("allow", "alsoAllow", "deny"))]
    found: list[McpServer] = []
    for name, entry in server_entries(home.config.data).items():
        start = mcp_name(name, "")
        tools = [tool for key in ("include", "exclude") for tool in names(dig(entry, "toolFilter", key))]
        tools += [each[len(start) :] for listed in lists for each in names(listed) if each.startswith(start)]
        # A URL with no transport speaks SSE.
        sse = {"type": "http" if dig(entry, "transport") == "streamable-http" else "sse"}
        found += described(name, entry | sse if dig(entry, "url") else entry, tools)
    return found


def mcp_name(server: str, tool: str) -> str:
    server, tool = (re.sub(r"[^A-Za-z0-9_-]", "-", each) for each in (server, tool))
    return f"{server if server[:1].isalpha() else f'mcp-{server}'}__{tool}"


def neighbours(home: Home) -> dict[str, str]:
    others = (each for each in home.store.operators_jobs if each is not home.stored)
    return {str(each.get("name")): digest(_without_bookkeeping(each)) for each in others}
