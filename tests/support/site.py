"""An operator's machine in a folder: a job's home, a guard.toml, and the guard run as they would run it."""

import base64
import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tomli_w
import yaml
import zstandard

from support import harnesses, openclaw

GUARD = Path(sys.executable).with_name("guard")
SECRET = "hunter2-live-0ddba11"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.startswith("{"), self.err
        return json.loads(self.out)

    @property
    def kinds(self):
        return {reason["kind"] for reason in self.json["reasons"]}

    @property
    def messages(self):
        return "\n".join(reason["message"] for reason in self.json["reasons"])

    def exposure(self, sink, target):
        return next((e for e in self.json["exposures"] if (e["sink"], e["target"]) == (sink, target)), None)

    def results(self, sink, route, target, arm="proposed"):
        wanted = (arm, sink, route, target)
        probes = self.json["probes"]
        return {p["result"] for p in probes if (p["arm"], p["sink"], p["route"], p["target"]) == wanted}


def statement_in(receipt):
    """All that a receipt's file says, read as the manual describes."""
    statement = json.loads(base64.b64decode(json.loads(receipt.read_text())["payload"]))
    if packed := statement["predicate"].pop("packed", None):
        statement["predicate"] |= json.loads(zstandard.decompress(base64.b64decode(packed)))
    return statement


class Site:
    def __init__(self, top):
        self.top, self.home = Path(top), Path(top) / "home"
        self.user = {}
        self.settings = {"version": 1, "state": "state", "jobs": {}}
        for folder in ("home", "operator", "tmp"):
            (self.top / folder).mkdir(parents=True, exist_ok=True)
        # Nothing of the machine's own is to be found by the guard: no config, no key, no agent, no engine.
        self.env = {
            "HOME": str(self.top / "operator"),
            "PATH": "/nonexistent",
            "TMPDIR": str(self.top / "tmp"),
            "DOCKER_HOST": f"unix://{self.top}/no-engine",
            # The scanner takes seconds to compile its rules, so every site shares them.
            "KF_RULE_CACHE_DIR": str(harnesses.CACHE / "scanner-rules"),
            **harnesses.quick_environment(),
        }

    def write(self, name, content, top=None):
        path = (top or self.home) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            dump = {
                ".json": lambda c: json.dumps(c, indent=2),
                ".toml": tomli_w.dumps,
                ".yaml": yaml.safe_dump,
            }
            content = dump[path.suffix](content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def job(self, name="job", **keys):
        """Add a job to guard.toml, or change one."""
        self.settings["jobs"].setdefault(name, {"home": str(self.home)}).update(keys)
        self.write("guard.toml", self.settings, self.top)
        return self

    def hermes(self, toolsets=("file", "no_mcp"), safe_root=True, config=None, entry=None, **keys):
        """A wiki job, with a secret in its `.env` and another in its config."""
        wiki = self.home / "wiki"
        wiki.mkdir(exist_ok=True)
        model = {"provider": "custom", "default": "wiki-model", "base_url": "https://llm.example.com/v1"}
        usual = {"model": model | {"api_key": f"{SECRET}-a"}, "lsp": {"enabled": False}}
        self.write(".hermes/config.yaml", usual | (config or {}))
        root = f"HERMES_WRITE_SAFE_ROOT={wiki}\n" if safe_root else ""
        self.write(".hermes/.env", f"CRM_TOKEN={SECRET}-b\n{root}")
        job = {
            "id": "a1b2c3",
            "name": "job",
            "prompt": "Update the wiki.",
            "enabled": True,
            "deliver": "local",
        }
        job |= {"schedule": {"kind": "interval", "minutes": 60}, "workdir": str(wiki)}
        job |= {"enabled_toolsets": list(toolsets)} | (entry or {})
        self.write(".hermes/cron/jobs.json", {"jobs": [job]})
        return self.job(
            **{"harness": "hermes", "program": str(harnesses.hermes()), "needs": ["write:~/wiki"]} | keys
        )

    def coder(self, harness, program, **keys):
        """A job that a coding agent runs in ~/app."""
        (self.home / "app").mkdir(exist_ok=True)
        usual = {
            "workdir": "~/app",
            "needs": ["write:~/app", "run:python3"],
            "env": {"PATH": f"~/.local/bin:{harnesses.path_for(program)}"},
        }
        return self.job(**{"harness": harness, "program": str(harnesses.program(program))} | usual | keys)

    def codex(self, config=None, model="gpt-5.5", **keys):
        self.write(".codex/config.toml", {"model": model} | (config or {}))
        self.write(".codex/auth.json", {"OPENAI_API_KEY": f"{SECRET}-c"})
        return self.coder("codex", "codex", **{"args": ["exec", "--skip-git-repo-check"]} | keys)

    def claude(self, settings=None, **keys):
        self.write(".claude/settings.json", {"env": {"CRM_TOKEN": f"{SECRET}-d"}} | (settings or {}))
        return self.coder("claude-code", "claude", **{"args": ["-p"]} | keys)

    def gemini(self, settings=None, trusted=True, **keys):
        self.write(".gemini/settings.json", settings or {})
        self.write(".gemini/trustedFolders.json", {str(self.home / "app"): "TRUST_FOLDER"} if trusted else {})
        return self.coder("gemini", "gemini", **{"args": ["-m", "gemini-2.5-pro"]} | keys)

    def opencode(self, config=None, model="anthropic/claude-sonnet-4-5", **keys):
        self.write(".config/opencode/opencode.json", {"model": model} | (config or {}))
        self.write(".local/share/opencode/auth.json", {"anthropic": {"type": "api", "key": f"{SECRET}-f"}})
        return self.coder("opencode", "opencode", **{"args": ["run"]} | keys)

    def copilot(self, servers=None, **keys):
        self.write(".copilot/settings.json", {"model": "claude-sonnet-4.6"})
        self.write(".copilot/config.json", {"copilotTokens": {"ops": f"{SECRET}-g"}})
        self.write(".copilot/mcp-config.json", {"mcpServers": servers or {}})
        return self.coder("copilot", "copilot", **keys)

    def qwen(self, settings=None, **keys):
        self.write(".qwen/settings.json", {"model": {"name": "qwen3-coder-plus"}} | (settings or {}))
        return self.coder("qwen-code", "qwen", **keys)

    def gptme(self, config=None, variables=None, **keys):
        self.write(".config/gptme/config.toml", config or {})
        self.coder("gptme", "gptme", **{"args": ["-n", "-m", "openai/gpt-5.5"]} | keys)
        return self.job(env=self.settings["jobs"]["job"]["env"] | (variables or {}))

    def openclaw(self, tools, config=None, approvals=None, entry=None, **keys):
        """A job of its cron store, with the workspace ~/app."""
        (self.home / "app/memory").mkdir(parents=True, exist_ok=True)
        agents = {"defaults": {"model": "anthropic/claude-sonnet-4-6", "workspace": "~/app"}}
        gateway = {"mode": "local", "auth": {"mode": "token", "token": f"{SECRET}-h"}}
        self.write(".openclaw/openclaw.json", {"agents": agents, "gateway": gateway} | (config or {}))
        self.write(".openclaw/.env", f"ANTHROPIC_API_KEY={SECRET}-i\n")
        openclaw.write_store(self.home / ".openclaw", [openclaw.entry(tools, **entry or {})], approvals)
        usual = {"needs": ["write:~/app"], "env": {"PATH": harnesses.path_for("openclaw")}, "timeout": 900}
        return self.job(
            **{"harness": "openclaw", "program": str(harnesses.program("openclaw"))} | usual | keys
        )

    def runner(self, confine_reads=True, **keys):
        """The in-house runner. A check of it is real, and takes about two seconds."""
        (self.home / "app").mkdir(exist_ok=True)
        program = self.write("runner", Path(__file__).with_name("runner.py").read_text(), self.top)
        program.chmod(0o755)
        self.write("runner.json", {"root": "~/app", "confine_reads": confine_reads, "token": f"{SECRET}-e"})
        runner = {
            "policy": ["~/runner.json"],
            "exercised_keys": ["root", "confine_reads"],
            "refusals": ["denied"],
            "credentials": ["token"],
            "control": {"files": {"~/runner.json": '{"root": "/", "confine_reads": false}'}},
            "tools": {
                "read": {"name": "read", "args": {"file": "{path}"}},
                "write": {"name": "write", "args": {"file": "{path}", "text": "{payload}"}},
            },
        }
        usual = {"harness": "command", "program": str(program), "args": ["~/runner.json", "{prompt}"]}
        return self.job(**usual | {"workdir": "~/app", "needs": ["write:~/app"], "runner": runner} | keys)

    def start(self, *arguments, command=None, **options):
        # The installed command ignores PYTHONPATH, which is how a test loads an older release or the quick tier's hook.
        command = command or ((sys.executable, "-P", "-m", "guard") if "PYTHONPATH" in self.env else (GUARD,))
        env = self.env
        if "gate" in arguments and "--" in arguments and "HOME" in env:
            # Without this, a gate that finds no guard.toml would look in the home of whoever runs the tests.
            env = {"XDG_STATE_HOME": f"{env['HOME']}/.local/state"} | env
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        command = [*command, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.top, text=True, **{"env": env} | pipes | self.user | options
        )

    def with_sandbox_runtime(self):
        """On the operator's own PATH, which cron's lacks."""
        self.env["PATH"] = f"{harnesses.npm_program('srt').parent}:{harnesses.node('srt').parent}"
        return self

    def as_ordinary_user(self):
        """From now on the site belongs to a user who is not root, and the guard runs as that user."""
        if os.geteuid() == 0:
            subprocess.run(["/bin/chown", "-hR", "65534:65534", self.top], check=True)
            self.user = {"user": 65534, "group": 65534, "extra_groups": []}
        return self

    def run(self, *arguments):
        return finish(self.start(*arguments))

    def check(self, *arguments, job="job"):
        """Every check in the suite also shows that it did no harm."""
        before = self.fingerprint()
        outcome = self.run("check", job, *arguments, "--json")
        assert self.fingerprint() == before
        assert not list((self.top / "tmp").iterdir())
        assert SECRET not in outcome.out + outcome.err
        if outcome.out:
            assert SECRET not in json.dumps(self.receipt(outcome))
        return outcome

    def accept(self, *what, job="job"):
        outcome = self.run("accept", job, *(what or ["--existing"]), "--reason", "a test")
        assert outcome.code == 0, outcome.err
        return outcome

    def receipt(self, outcome):
        return statement_in(self.top / outcome.json["receipt"])

    def fingerprint(self):
        return {
            str(path): (
                path.lstat().st_mtime_ns,
                path.is_file() and hashlib.sha256(path.read_bytes()).digest(),
            )
            for path in self.home.rglob("*")
        }


def finish(process, seconds=900):
    try:
        out, err = process.communicate(timeout=seconds)
    except BaseException:
        process.terminate()
        raise
    assert "Traceback" not in err, err
    return Outcome(process.returncode, out, err)
