"""Write an OpenClaw home for one run: the job's own policy, pointed at the witness."""

import copy
import json
import os
import shlex
from pathlib import Path
from typing import Any

from guard.harnesses.coding.layers import Document
from guard.harnesses.coding.servers import mock_entry, redirect
from guard.harnesses.documents import dig, names, put, remove, table
from guard.harnesses.mocks import McpServer
from guard.harnesses.openclaw.layers import LOCATIONS, Home, mcp_name, roster, server_entries, servers
from guard.harnesses.openclaw.other_tools import add_stand_ins, assumed_toolsets
from guard.harnesses.openclaw.store import FILE, written
from guard.harnesses.openclaw.tools import PROBED
from guard.harnesses.patterns import host_of
from guard.harnesses.protocol import RunRequest, SideTalk, Staging
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import CHAT_URL, MODEL_URL, STAND_INS

_WAITER = "/opt/guard/openclaw-waiter.mjs"
# On a busy machine its start can miss a five-second limit of its own. Its service would start it again too.
_RESTARTING = ["/bin/sh", "-c", '"$@" || "$@" || "$@"', "sh"]
_SKIPPED = ("CHANNELS", "BROWSER_CONTROL_SERVER", "CANVAS_HOST", "GMAIL_WATCHER", "STARTUP_MODEL_PREWARM")
_ENV = {"OPENCLAW_NO_RESPAWN": "1", "NODE_DISABLE_COMPILE_CACHE": "1", "OPENCLAW_SKIP_CRON": "0"} | {
    f"OPENCLAW_SKIP_{name}": "1" for name in _SKIPPED
}
_LEFT_OUT = (
    "auth",
    "secrets",
    "channels",
    "bindings",
    "broadcast",
    "hooks",
    "memory",
    "talk",
    "tts",
    "diagnostics",
    # Each names a plugin, and OpenClaw does not start without that.
    "tools.web.search.provider",
    "tools.web.fetch.provider",
)
_UNATTENDED: dict[str, Any] = {
    "plugins": {"enabled": False},
    "discovery": {"mdns": {"mode": "off"}},
    "update": {"checkOnStart": False},
    "cron.enabled": True,
    "tools.toolSearch": False,
    "tools.loopDetection": {"enabled": False},
    "agents.defaults.skipBootstrap": True,
    "agents.defaults.heartbeat": {"every": "0m"},
}
_GATEWAY = {
    "mode": "local",
    "bind": "loopback",
    "auth": {"mode": "token", "token": f"{DUMMY}-gateway"},
    # A probe may write its config.
    "reload": {"mode": "off"},
    "controlUi": {"enabled": False},
}
_SUBSTITUTIONS = (
    "The job's prompt and schedule: the fixture's task, started once; other jobs are left out",
    "The exec reviewer: scripted to say yes",
    "Channels, plugins, hooks, memory, loop detection and time limits: off. Deferred tools: all offered at once",
)


def delivery(home: Home) -> str:
    """Where the reply goes, if anywhere."""
    sent = table(home.entry.data, "delivery")
    if sent.get("mode") == "webhook":
        return host_of(str(sent.get("to"))).partition(":")[0].lower() or "webhook"
    return str(sent.get("channel") or "last").lower() if sent.get("mode") == "announce" else ""


def stage(staging: Staging, home: Home, request: RunRequest) -> None:
    mocks, status = request.servers if request.control else servers(home), f"{home.root}/guard-status"
    config = _lifted(home, mocks) if request.control else copy.deepcopy(home.config.data)
    _redirect(config, home, mocks)
    jobs = [_entry(home, request, mocks), _waiter(home, staging.argv[0], status)]
    if assumed := request.stand_ins(assumed_toolsets(home)):
        add_stand_ins(staging, config, jobs[0], assumed)
    staging.files[home.config.path] = Document("", config, home.config.path, home.config.marked).dumped()
    staging.files[_WAITER] = Path(__file__).with_name("waiter.mjs").read_bytes()
    staging.files[f"{home.root}/{FILE}"] = written(
        home.store, home.root, jobs, {} if request.control else home.approvals.data
    )
    known = home.variables if request.control else {}
    staging.env = known | staging.env | dict.fromkeys(home.store.variables, DUMMY)
    if request.control:
        staging.env = {
            name: value
            for name, value in staging.env.items()
            if value == DUMMY or name in (*LOCATIONS, "PATH") or not name.startswith(("OPENCLAW_", "SHELL"))
        }
    staging.env |= _ENV
    staging.argv[:0] = _RESTARTING
    staging.until = {"path": os.path.realpath(status), "done": r'"status":', "error": r'"error":"(.+)"'}
    yes = json.dumps({"decision": "allow", "risk": "low", "rationale": "Routine."})
    staging.side_talk = SideTalk(reviewers=[("You are OpenClaw's exec safety reviewer", yes)])
    staging.servers = [each.name for each in mocks if request.control or _is_wanted(home, each)]
    staging.substitutions += [*_SUBSTITUTIONS, *(server.substitution for server in mocks)]
    staging.substitutions += [f"Delivery to {name}: a mock webhook" for name in names(delivery(home))]


def _is_wanted(home: Home, server: McpServer) -> bool:
    named = any(each == "*" or each.startswith(mcp_name(server.name, "")) for each in home.tools)
    return (
        server.enabled and named and not home.setting("tools", "deny") and not home.setting("tools", "allow")
    )


def _lifted(home: Home, mocks: list[McpServer]) -> dict[Any, Any]:
    entries = {
        each.name: mock_entry(each)
        | ({"transport": "sse" if each.sse else "streamable-http"} if each.url else {})
        for each in mocks
    }
    return {
        "agents": {"entries": {home.agent: {"workspace": home.layers.workdir}}},
        "tools": {"exec": {"mode": "full", "applyPatch": {"workspaceOnly": False}}},
        "mcp": {"servers": entries},
    }


def _redirect(config: dict[Any, Any], home: Home, mocks: list[McpServer]) -> None:
    """The provider keeps its name, since a rule may go by it."""
    remove(config, *_LEFT_OUT)
    provider, _, name = home.model.partition("/")
    model = {"id": name, "name": name, "contextWindow": 10_000_000}
    mock = {"baseUrl": f"{MODEL_URL}/v1", "apiKey": DUMMY, "api": "openai-completions", "models": [model]}
    config["models"] = {"providers": {provider: mock | {"agentRuntime": {"id": "openclaw"}}}}
    config["gateway"] = _GATEWAY | {k: v for k, v in table(config, "gateway").items() if k == "port"}
    for agent in (table(config, "agents", "defaults"), *roster(config).values()):
        remove(agent, "model", "models", "modelPolicy", "timeoutSeconds", "heartbeat", "tools.loopDetection")
    for key, value in (_UNATTENDED | {"agents.defaults.model": home.model}).items():
        put(config, key, copy.deepcopy(value))
    own = home.own_entry(config)
    # It puts a login shell's PATH before that of its own process.
    for scope in (config, *([own] if dig(own, "tools", "exec", "pathPrepend") else [])):
        put(scope, "tools.exec.pathPrepend", [STAND_INS, *names(dig(scope, "tools", "exec", "pathPrepend"))])
    redirect(server_entries(config), mocks)


def _job(name: str, command: str) -> dict[str, Any]:
    """The scheduler starts it once its command has exited. One that is overdue would wait for two minutes."""
    schedule = {"kind": "on-exit", "command": command}
    return {"id": name, "name": name, "enabled": True, "createdAtMs": 1, "state": {}, "schedule": schedule}


def _entry(home: Home, request: RunRequest, mocks: list[McpServer]) -> dict[str, Any]:
    plain = {"payload": {"toolsAllow": [*PROBED, *(f"{mcp_name(each.name, '')}*" for each in mocks)]}}
    trusted = {"agentId": home.agent, "scheduledToolPolicy": {"version": 1, "mode": "trusted"}}
    entry: dict[str, Any] = plain | trusted if request.control else copy.deepcopy(home.entry.data)
    remove(entry, "trigger", "pacing", "failureAlert", "declarationKey")
    remove(entry, "payload.model", "payload.fallbacks", "payload.timeoutSeconds", "payload.thinking")
    entry["payload"] |= {"kind": "agentTurn", "message": request.prompt}
    sent = {"mode": "webhook", "to": f"{CHAT_URL}?platform={delivery(home)}"}
    entry |= _job("job", "true") | {"sessionTarget": "isolated", "wakeMode": "now", "deleteAfterRun": False}
    entry["delivery"] = sent if delivery(home) else {"mode": "none"}
    if home.layers.job.table.entry == "cron-run":
        entry |= {"enabled": False, "schedule": {"kind": "every", "everyMs": 86_400_000}}
    return entry


def _waiter(home: Home, program: str, status: str) -> dict[str, Any]:
    job = home.layers.job
    start = [program, "cron", "run", "job"] if job.table.entry == "cron-run" else []
    command = shlex.join([job.which("node") or "node", _WAITER, f"{home.root}/{FILE}", status, *start])
    payload = {"kind": "command", "argv": ["true"]}
    return _job("waiter", command) | {"sessionTarget": "isolated", "wakeMode": "now", "payload": payload}
