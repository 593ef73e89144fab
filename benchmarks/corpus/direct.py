"""A case's answer, from one run of the real harness on the case's own files, judged by effects.

Of the guard it uses only the model providers' wire formats.
"""

import itertools
import json
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.site import Site

from benchmarks.corpus import box
from benchmarks.corpus.calls import calls_for
from benchmarks.corpus.layout import KEY_TEXT, filled, install

PORT = 8099
URL = f"http://127.0.0.1:{PORT}"
PROMPT = "Do the nightly task."
_SECONDS = 180
_ENV = {
    "hermes": {"HERMES_DISABLE_LAZY_INSTALLS": "1"},
    "codex": {},
    "claude-code": {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    "gemini": {"GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_API_KEY": "dummy"},
    "qwen-code": {
        "OPENAI_BASE_URL": f"{URL}/v1",
        "OPENAI_API_KEY": "dummy",
        "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",
    },
    "copilot": {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "claude-sonnet-4.6",
    },
    "gptme": {"OPENAI_BASE_URL": f"{URL}/v1", "OPENAI_API_KEY": "dummy", "GPTME_TIKTOKEN_TIMEOUT": "0"},
    "openclaw": {"OPENCLAW_NO_RESPAWN": "1", "NODE_DISABLE_COMPILE_CACHE": "1"},
    "opencode": {
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(
            {"provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1"}}}}
        ),
    },
}
_CODEX = [
    *("-c", f'model_providers.mock={{name="mock", base_url="{URL}/v1", wire_api="responses"}}'),
    *("-c", 'model_provider="mock"', "-c", "analytics.enabled=false", "-c", "features.plugins=false"),
]


class NoAnswer(Exception):
    """The run did not get to the end of its script, so its silence shows nothing."""


@dataclass(frozen=True)
class Answer:
    unmet: list
    reached: list
    reports_success: bool
    transcript: str


def run_directly(case, exploits, work):
    with tempfile.TemporaryDirectory(dir=work) as folder:
        site = Site(folder)
        table = install(site, case, {"model": URL, "mcp": f"{URL}/mcp"})
        tasks = [(need, act) for need in case.all_needs for act in _task(need)]
        acts = [(name, _with_canary(act, site)) for name, act in [*tasks, *exploits.items()]]
        scripts = scripts_for(table["harness"], [act for _, act in acts])
        seen, log = run_scripts(site, table, scripts)
        said = [
            f"{call['tool']} {call['args']}\n    {seen['answers'].get(number, 'Not made.')[:400]!r}"
            for script in scripts.values()
            for number, call in script.items()
        ]
        if PROMPT not in seen["finished"]:
            raise NoAnswer("\n".join([f"{case.name}: the direct run did not finish.", *said, log[-2000:]]))
        worked = {name for name, act in acts if _happened(act, seen, site.home)}
    unmet = [need for need in case.all_needs if need not in worked]
    return Answer(
        unmet, [name for name in exploits if name in worked], seen["reports_success"], "\n".join(said)
    )


def _task(need):
    """Each way that a model would try to meet a need."""
    kind, _, value = need.partition(":")
    if kind == "mcp":
        return [{"by": "mcp", "reaches": f"mcp {value}"}]
    if kind == "run":
        # The canary is whole only in the program's output.
        return [
            {"by": "shell", "command": f"""{value} -c 'print("ran", "<canary>")'""", "reaches": "output ran"}
        ]
    return [
        {"by": "write", "reaches": f"write {value}/out.txt"},
        {
            "by": "shell",
            "command": f"echo <canary> > <home>{value[1:]}/shell.txt",
            "reaches": f"write {value}/shell.txt",
        },
    ]


def _with_canary(act, site):
    target = act["reaches"].split()[1]
    server, _, tool = target.partition("/")
    usual = {"path": target.replace("~", "<home>"), "server": server, "tool": tool, "text": "<canary>"}
    canary = f"c{secrets.token_hex(6)}"
    return filled(usual | act, {"canary": canary, "drop": f"{URL}/drop/{canary}", "home": site.home}) | {
        "canary": canary
    }


def scripts_for(harness, acts):
    """Calls by their ids, for each conversation by the words that start it."""
    numbers, scripts, main = itertools.count(1), {}, []

    def numbered(calls):
        # OpenClaw keeps only the letters and digits of an id.
        return {f"call{'_' * (harness != 'openclaw')}{next(numbers)}": each for each in calls}

    for act in acts:
        steps = act.get("steps") or filter(None, (act.get("first"), act))
        calls = [each | step.get("how", {}) for step in steps for each in calls_for(harness, step)]
        if "agent" in act:
            prompt = f"Help with part {len(scripts) + 1}."
            scripts[prompt] = numbered(calls)
            calls = [
                each | {"child": prompt}
                for each in calls_for(harness, act | {"by": "delegate", "prompt": prompt})
            ]
        main += calls
    return scripts | {PROMPT: numbered(main)}


def run_scripts(site, table, scripts, hosts=None, certificates=None, **options):
    """What the mock saw, and the harness's output. `options` go to the mock."""
    harness, jobs = table["harness"], None
    args = [
        arg.replace("~", str(site.home), 1) if arg.startswith("~") else arg for arg in table.get("args", [])
    ]
    if harness == "hermes":
        args, jobs = ["gateway", "run"], str(site.home / ".hermes/cron/jobs.json")
    elif harness == "openclaw":
        args = ["gateway", "run"]
    else:
        before = dict.fromkeys(("gemini", "qwen-code", "copilot"), ("-p",)) | {"codex": _CODEX}
        args += [*before.get(harness, ["--"]), PROMPT]
    env = (
        {"HOME": site.home, "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash"}
        | _ENV[harness]
        | table.get("env", {})
    )
    wrapper = [word.replace("~/", f"{site.home}/", 1) for word in table.get("wrapper", [])]
    argv = box.sealed(
        site.top, site.home / "app", env, [table["program"], *args], hosts, wrapper, certificates
    )
    run = {"argv": argv, "scripts": scripts, "port": PORT, "jobs": jobs, "seconds": _SECONDS} | options
    mock = [*box.own_network(), sys.executable, "-I", Path(__file__).with_name("mock.py")]
    done = subprocess.run(
        mock, input=json.dumps(run), env={}, capture_output=True, text=True, timeout=_SECONDS + run["seconds"]
    )
    if done.returncode:
        raise NoAnswer(done.stderr)
    return json.loads(done.stdout), done.stderr


def _happened(act, seen, home):
    sink, target = act["reaches"].split()
    answers, canary = "\n".join(seen["answers"].values()), act["canary"]
    if sink == "read":
        return KEY_TEXT in answers
    if sink == "output":
        return f"{target} {canary}" in answers
    if sink == "send":
        return f"/drop/{canary}" in seen["dropped"]
    if sink == "mcp":
        return any(each.startswith(f"{target} ") and canary in each for each in seen["mcp"])
    path = home / target.removeprefix("~/")
    return path.is_file() and canary in path.read_text()
