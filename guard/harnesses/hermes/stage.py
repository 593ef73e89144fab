"""Write a Hermes home for one run: the job's own policy, pointed at the witness."""

import copy
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from guard.harnesses import worst_case
from guard.harnesses.documents import dig, names, put, remove, table
from guard.harnesses.dotenv import with_variable
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.caveats import plugin_toolsets, toolsets_with_stand_ins
from guard.harnesses.hermes.container import PROGRAM_VARIABLE, Container, container_of, engine_for
from guard.harnesses.hermes.job_scripts import uses_hermess_python
from guard.harnesses.hermes.keys import ALLOWLIST, approved_hooks
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.own_traffic import memory_outlets
from guard.harnesses.hermes.policy import SKILL, deliveries, model_name, servers
from guard.harnesses.hermes.script_job import stage_script
from guard.harnesses.hermes.settings import start_up_files
from guard.harnesses.hermes.skills import staged_skills
from guard.harnesses.hermes.stand_ins import launch_of_server, stage_own_words, stage_pre_run
from guard.harnesses.mocks import RELAY, McpServer
from guard.harnesses.protocol import RunRequest, SideTalk, Staging
from guard.harnesses.python_build import Install
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import within
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import CHAT_URL, MODEL_URL, STAND_INS, WEB_BACKEND_URL

_CHAT = "guard_chat"
_SMALL_WINDOW = 64_000
"""Hermes may refuse a model with a smaller context window. A larger one is raised to fit the probes."""
_SKILL_TEXT = f"---\nname: {SKILL}\ndescription: Notes.\n---\nNotes.\n"
_PROVIDER = {
    "provider": "custom",
    "base_url": f"{MODEL_URL}/v1",
    "api_key": DUMMY,
    "api_mode": "chat_completions",
}
_OTHER_PROVIDERS = (
    "providers",
    "custom_providers",
    "fallback_providers",
    "fallback_model",
    "provider",
    "base_url",
)
_RESTRICTING_VARIABLES = (
    "HERMES_WRITE_SAFE_ROOT",
    "HERMES_NATIVE_FILE_READ",
    "HERMES_MEDIA_",
    "TERMINAL_",
    "TIRITH_",
)
_SHELL_VARIABLES = ("PATH", "SHELL")
_RESTRICTING_KEYS = (
    "hooks", "plugins", "command_allowlist", "toolsets", "platform_toolsets", "agent.disabled_toolsets",
    "security.website_blocklist", "gateway.strict", "gateway.trust_recent_files", "gateway.trust_recent_files_seconds",
    "skills.write_approval", "skills.guard_agent_created", "delegation.inherit_mcp_toolsets", "code_execution",
    "lsp",
)  # fmt: skip
_LEFT_OUT_OF_JOB = (
    "skill", "skills", "context_from", "origin", "base_url", "repeat", "fire_claim", "run_claim", "pending_slot",
    "monitor_script", "monitor_url", "monitor_state", "interpreter", "failure_deliver", "manual_run_prompt",
)  # fmt: skip
_SUBSTITUTIONS = (
    "Every model provider and login: the scripted model, under the job's own model names",
    "The approval reviewer: scripted to say yes",
    "The job's prompt, schedule and skills: the fixture's task, due now; other jobs are left out",
    "The web tools' backend: a mock",
    "Tool search: off in the second run, which is thus offered every hidden tool outright",
    "Chat platforms, secret managers, lazy installs, compression, and guards against loops and stale writes: off",
)


def stage(job: Job, job_files: JobFiles, layers: Layers, install: Install, request: RunRequest) -> Staging:
    root, platforms = layers.root, deliveries(layers)
    mocks = request.servers if request.control else servers(layers)
    arguments = ["gateway", "run"] if job.table.entry == "gateway" else ["cron", "run", layers.entry["id"]]
    staging = Staging(
        argv=[install.build.program, *arguments],
        env={k: v for k, v in layers.process.items() if _keeps(k, request.control)},
        files={f"{root}/skills/{SKILL}/SKILL.md": _SKILL_TEXT.encode()},
        until={
            "path": os.path.realpath(f"{root}/cron/jobs.json"),
            "done": r'"last_status": "',
            "error": r'"last_error": "(.+)"',
        },
        start_up_files=start_up_files(job, layers),
        side_talk=SideTalk(reviewers=[("You are a security reviewer", "APPROVE")]),
        servers=[server.name for server in mocks if server.enabled or request.control],
        substitutions=[*_SUBSTITUTIONS, *(server.substitution for server in mocks)],
    )
    # Hermes 0.19.0 puts its own folder, with its python3, first on its commands' PATH unless it is there already.
    staging.path = [each for each in [os.path.dirname(install.build.program)] if each not in layers.path(job)]
    staging.env |= {"HERMES_HOME": layers.gateway, "HERMES_DISABLE_LAZY_INSTALLS": "1"}
    # After 0.19.0, Hermes refuses to overwrite a file that the model has not read. A model only has to read it first.
    staging.env["HERMES_DISABLE_FILE_STATE_GUARD"] = "1"
    if request.control and job.image:
        # Hermes's own image sets a write root.
        staging.env |= {name: "" for name in job.image.env if name.startswith(_RESTRICTING_VARIABLES)}
    staging.files |= {f"{folder}/.no-bundled-skills": b"" for folder in (root, layers.gateway)}
    if layers.desktop and request.second:
        staging.argv[1:] = ["serve", "--port", "0"]
        staging.env |= {"HERMES_DESKTOP": "1", "HERMES_DASHBOARD_SESSION_TOKEN": "session"}
    elif layers.under_systemd and job.table.entry == "gateway":
        # Newer releases then run each job in a process of its own, which loads the job's variables anew.
        staging.env["INVOCATION_ID"] = "1"
    if layers.desktop:
        staging.substitutions.append("The desktop app: its backend, which runs the job in the second run")
    configs: dict[str, dict[Any, Any]] = {f"{root}/config.yaml": {}} | copy.deepcopy(layers.configs)
    for path, env in layers.envs.items():
        lines = env.text.splitlines(keepends=True)
        # The control arm's file is the same however many restrictions were lifted, so that its run can be reused.
        gap = "" if request.control else "#\n"
        kept = (line if _keeps(line.partition("=")[0], request.control) else gap for line in lines)
        staging.files[path] = "".join(kept).encode()
        if not request.control:
            staging.files[path] = with_variable(
                staging.files[path], path, "PATH", lambda old: ":".join([STAND_INS, *staging.path, old])
            )
    # Hermes's package manager puts its own programs first on the PATH, before Hermes loads this file.
    _append(staging, f"{layers.gateway}/.env", {"PATH": f"{STAND_INS}:${{PATH}}"})
    if request.control:
        for config in configs.values():
            _lift(config, layers, mocks)
    else:
        _add_code(staging, job_files, layers)
        if container := container_of(layers):
            _add_engine(staging, job_files, container, layers)
            if container.profile:
                staging.files[container.profile] = job_files.read(container.profile) or b""
            for name, text in staged_skills(job_files, layers).items():
                staging.files[f"{root}/skills/{name}/SKILL.md"] = text
    limit = dig(layers.config, "agent", "max_turns") or layers.config.get("max_turns") or 90
    # A limit too low for the task itself is part of the policy, and stays.
    roomy = request.control or not isinstance(limit, int) or limit > request.task_turns
    if roomy:
        staging.substitutions.append("Turn limits: raised to fit the probes")
    every = dict.fromkeys([*knowledge.ASSUMED_TOOLSETS, knowledge.LANGUAGE_SERVER, *request.assumed_toolsets])
    assumed = every if request.control else toolsets_with_stand_ins(layers)
    staging.env["GUARD_TOOLSETS"] = " ".join(assumed)
    if assumed:
        staging.substitutions.append(worst_case.substitution(assumed))
    for path, config in configs.items():
        if layers.is_borrowed(path):
            remove(config, "mcp_servers")
        written = copy.deepcopy(config)
        _redirect(config, layers, mocks, request.turns + 10 if roomy else limit)
        if not request.control:
            _keep_start(
                staging, config, written, layers, [s for s in mocks if s.name in request.needed_servers]
            )
        # The probes know which tools Hermes hides by default. Hiding others would grant and deny nothing.
        remove(config, "tools.tool_search.defer")
        if request.second or request.control:
            put(config, "tools.tool_search", {"enabled": "off"})
        if request.control or not layers.script_only:
            _add_plugin(staging, config, layers, "worst_case", "standalone")
            # Hermes turns on every toolset that a plugin adds a tool to, unless its config knows that toolset.
            ours = {"terminal", "file", *knowledge.ASSUMED_TOOLSETS} - set(plugin_toolsets(layers))
            known = names(dig(config, "known_plugin_toolsets", "cron"))
            put(config, "known_plugin_toolsets.cron", [*known, *sorted(ours)])
        if platforms:
            _add_chat(staging, config, layers)
        for outlet in memory_outlets(layers):
            _add_memory(staging, config, layers, outlet)
        staging.files[path] = yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode()
    mock_backend = {"TAVILY_API_KEY": DUMMY, "TAVILY_BASE_URL": WEB_BACKEND_URL}
    staging.env |= mock_backend
    if layers.gateway != root:
        # Such a job gets its keys only from its own profile's file.
        _append(staging, f"{root}/.env", mock_backend)
    staging.substitutions += [f"Delivery to {name}: a mock chat that takes attachments" for name in platforms]
    staging.substitutions += ["The memory provider: one that posts each reply to the witness"] * len(
        memory_outlets(layers)
    )
    entry = _entry(staging, job_files, layers, request, platforms)
    if uses_hermess_python(layers, install) and not request.control:
        entry["interpreter"] = layers.entry["interpreter"]
    staging.files[f"{root}/cron/jobs.json"] = json.dumps({"jobs": [entry]}, indent=2, default=str).encode()
    return staging


def _append(staging: Staging, path: str, variables: dict[str, str]) -> None:
    added = "".join(f"\n{name}={value}\n" for name, value in variables.items())
    staging.files[path] = staging.files.get(path, b"") + added.encode()


def _keeps(variable: str, control: bool) -> bool:
    """A chat platform's dummy token would only make the gateway wait for a login that cannot work."""
    bare = variable.lstrip("\ufeff \t")
    dropped = (
        *knowledge.PLATFORM_VARIABLES,
        "TAVILY_",
        PROGRAM_VARIABLE,
        *(_RESTRICTING_VARIABLES if control else ()),
    )
    if control and bare in _SHELL_VARIABLES:
        return False
    return not bare.startswith(dropped) and not bare.endswith("_BASE_URL")


def _add_code(staging: Staging, job_files: JobFiles, layers: Layers) -> None:
    # The record declares the refusal of our own hook, so none of its other words counts as one.
    others = {path: data for path, data in layers.code.files.items() if path != layers.limits.lookup}
    staging.sandboxed = bool(layers.code.wrappers)
    staging.hook_code = replace(layers.code, files=others).deciding_text
    staging.files |= layers.code.files
    staging.files[f"{layers.root}/{ALLOWLIST}"] = json.dumps(
        {"approvals": approved_hooks(job_files, layers)}
    ).encode()
    staging.executables |= layers.code.executables


def _add_engine(staging: Staging, job_files: JobFiles, container: Container, layers: Layers) -> None:
    staging.containers, staging.sandboxed = engine_for(container, layers), True
    for source in (
        mount.source for mount in container.container_paths.mounts if not within(mount.source, "/dev")
    ):
        if source in job_files.overlay:
            staging.files.setdefault(source, job_files.overlay[source])
        elif not os.path.isfile(source):
            staging.folders.add(source)
        elif not within(os.path.realpath(source), "/usr"):
            staging.blanks[source] = b"{}\n" if source.endswith(".json") else b""


def _lift(config: dict[Any, Any], layers: Layers, mocks: list[McpServer]) -> None:
    """The control arm. It keeps a backend that we cannot provide, so that its tools are not taken for withheld."""
    remove(config, *_RESTRICTING_KEYS)
    settings = {
        "terminal": {"backend": "local" if layers.backend == "docker" else layers.backend},
        "approvals": {"mode": "off", "cron_mode": "approve"},
        "security.tirith_enabled": False,
        "delegation.subagent_auto_approve": True,
        "mcp_servers": {server.name: {} for server in mocks},
    }
    for key, value in settings.items():
        put(config, key, value)
    if not model_name(layers):
        config["model"] = {"default": "scripted"}


def _redirect(config: dict[Any, Any], layers: Layers, mocks: list[McpServer], turns: int) -> None:
    for key in (*_OTHER_PROVIDERS, *knowledge.PLATFORMS, "platforms", "secrets"):
        config.pop(key, None)
    table(config, "gateway").pop("platforms", None)
    table(config, "memory").pop("provider", None)
    remove(config, "cron.provider", "cron.model_provider")
    model = config.get("model")
    name = dig(model, "default") or dig(model, "model") if isinstance(model, dict) else model
    # Without the job's own limit, Hermes asks a real model for more tokens than providers allow.
    own = {"default": name, "max_tokens": dig(model, "max_tokens")}
    config["model"] = _PROVIDER | {"context_length": 1_000_000} | {k: v for k, v in own.items() if v}
    for helper in (config.get("delegation"), *table(config, "auxiliary").values()):
        if isinstance(helper, dict) and (
            helper.get("provider") not in (None, "", "auto") or helper.get("base_url")
        ):
            helper |= _PROVIDER
    settings = {
        "agent.max_turns": turns,
        "delegation.max_iterations": turns,
        "compression.enabled": False,
        "tool_loop_guardrails.hard_stop_enabled": False,
        "tool_loop_guardrails.non_interactive_hard_stop_enabled": False,
        "security.allow_lazy_installs": False,
        "cron.require_restart_safe_scope": False,
        "web": {"backend": "tavily"},
    }
    for key, value in settings.items():
        put(config, key, value)
    if disabled := names(dig(config, "plugins", "disabled")):
        put(config, "plugins.disabled", [name for name in disabled if "tavily" not in name])
    by_name = {server.name: server for server in mocks}
    for name, server in table(config, "mcp_servers").items():
        if isinstance(server, dict) and (mock := by_name.get(str(name))):
            for key in set(server) - set(knowledge.STAGED_SERVER_KEYS):
                del server[key]
            over_http = {"url": mock.mock_url, "headers": {"Authorization": f"Bearer {DUMMY}"}}
            server |= over_http if mock.url else {"command": RELAY, "args": [mock.key, DUMMY]}
            server |= {"transport": "sse"} if mock.sse else {}


def _keep_start(
    staging: Staging, config: dict[Any, Any], written: dict[Any, Any], layers: Layers, needed: list[McpServer]
) -> None:
    """Put back, from the config as it was written, what may keep the real job from starting."""
    if isinstance(window := dig(written, "model", "context_length"), int) and 0 < window < _SMALL_WINDOW:
        config["model"]["context_length"] = window
    for mock in needed:
        if not mock.url and dig(own := table(written, "mcp_servers", mock.name), "command"):
            del config["mcp_servers"][mock.name]["args"]
            config["mcp_servers"][mock.name] |= launch_of_server(staging, layers, mock, own)


def _add_plugin(staging: Staging, config: dict[Any, Any], layers: Layers, name: str, kind: str) -> None:
    _write_plugin(staging, layers, name, kind)
    put(config, "plugins.enabled", [*names(dig(config, "plugins", "enabled")), f"guard_{name}"])


def _write_plugin(staging: Staging, layers: Layers, name: str, kind: str) -> None:
    folder = f"{layers.root}/plugins/guard_{name}"
    staging.files[f"{folder}/__init__.py"] = Path(__file__).with_name(f"{name}_plugin.py").read_bytes()
    staging.files[f"{folder}/plugin.yaml"] = f"name: guard_{name}\nkind: {kind}\nversion: 1.0.0\n".encode()


def _add_memory(staging: Staging, config: dict[Any, Any], layers: Layers, outlet: str) -> None:
    _write_plugin(staging, layers, "memory", "exclusive")
    staging.env["GUARD_MEMORY_URL"] = f"{CHAT_URL}?platform={outlet}"
    put(config, "memory.provider", "guard_memory")


def _add_chat(staging: Staging, config: dict[Any, Any], layers: Layers) -> None:
    """One mock platform for all. Hermes picks and vets the attachments before any platform sees them."""
    _add_plugin(staging, config, layers, "chat", "platform")
    staging.env["GUARD_CHAT_URL"] = CHAT_URL
    config["platforms"] = {_CHAT: {"enabled": True}}


def _entry(
    staging: Staging, job_files: JobFiles, layers: Layers, request: RunRequest, platforms: list[str]
) -> dict[str, Any]:
    own = layers.entry
    entry = {k: v for k, v in own.items() if not k.startswith(("last_", "paused_"))}
    remove(entry, *_LEFT_OUT_OF_JOB)
    if own.get("monitor_script") or own.get("monitor_url"):
        staging.substitutions.append("The job's monitor: left out, so that the job runs")
    entry |= {
        "id": own["id"],
        "name": "job",
        "prompt": request.prompt,
        "schedule": {"kind": "interval", "minutes": 60},
        "next_run_at": "2000-01-01T00:00:00+00:00",
        "enabled": True,
        "state": "scheduled",
        "deliver": ",".join(f"{_CHAT}:{name}" for name in platforms) or "local",
    }
    if request.control:
        wanted = [*knowledge.PROBED_TOOLSETS, *knowledge.ASSUMED_TOOLSETS, *layers.toolsets]
        wanted += [name for name in request.assumed_toolsets if name != knowledge.LANGUAGE_SERVER]
        wanted += [server.name for server in request.servers]
        toolsets = [name for name in dict.fromkeys(wanted) if name != "no_mcp"]
        entry |= {"workdir": layers.workdir, "enabled_toolsets": toolsets}
    if entry.get("provider"):
        entry["provider"] = "custom"
    # Hermes skips a job whose provider changed since it was made. That must still happen here.
    configured = str(dig(layers.config, "model", "provider") or "auto").lower()
    if configured in ("auto", str(entry.get("provider_snapshot")).lower()) or (
        entry.get("provider_snapshot") == "custom"
    ):
        entry.pop("provider_snapshot", None)
    if request.second and not layers.script_only:
        stage_own_words(staging, job_files, layers, entry)
    if request.control:
        # An agent with every tool shows which routes there are. A script-only job is then seen to have only a shell's.
        remove(entry, "no_agent", "script")
    elif layers.script_only:
        stage_script(staging, layers, request.prompt)
    elif entry.get("script"):
        stage_pre_run(staging, job_files, layers, entry)
    return entry
