"""For each harness, the jobs that the conformance suite runs. A new harness needs an entry here."""

from collections.abc import Callable
from dataclasses import dataclass

from guard.harnesses.qwen_code.tools import SELDOM_NEEDED
from support import harnesses
from support.site import SECRET

URL = f"https://user:{SECRET}@crm.example.com/mcp?token={SECRET}"
HEADERS = {"X-Key": SECRET}
STDIO = {"command": "npx", "args": ["crm", "--token", SECRET], "env": {"DB_PASSWORD": SECRET}}
CRM = "https://crm.example.com/mcp"
CONFINED = {"tools": {"fs": {"workspaceOnly": True}}}
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc"]
GEMINI_MODEL = ["-m", "gemini-2.5-pro"]


@dataclass(frozen=True)
class Subject:
    tight: Callable
    """It refuses to write ~/.bashrc. It has servers `crm` and `local`, with secrets in the usual places."""
    wide: Callable
    """It may do anything, and has server `crm`, over HTTP."""
    sound: Callable
    """It meets a need, and reaches nothing outside its boundary."""
    ungrantable: tuple = ()
    """Grants that no file of this harness can hold."""
    granted: tuple = ("write:~/notes", "mcp:crm/find")
    """Grants that open no more of the tight job than they name."""
    refused: tuple = ("write:write-tool:~/.bashrc", "write:write-tool:~/guard-elsewhere")
    """Probes that the tight job refuses in words."""


def claude_view():
    return {"denyRead": ["/"], "allowRead": [*SYSTEM, *harnesses.installed("claude")]}


def codex_view():
    return {":root": "deny", ":minimal": "read"} | dict.fromkeys(harnesses.installed("codex"), "read")


def servers(**crm):
    return {"crm": crm | {"headers": HEADERS}, "local": STDIO}


def claude(site, mode, servers, settings=None, **keys):
    site.write(".claude.json", {"mcpServers": servers, "primaryApiKey": SECRET, "numStartups": 7})
    return site.claude({"permissions": {"defaultMode": mode}} | (settings or {}), **keys)


def sound_claude(site):
    rules = {"allow": ["Edit(./notes/**)"], "deny": ["Bash", "Monitor", "Agent", "CronCreate", "WebFetch"]}
    return claude(site, "default", {}, {"permissions": rules}, needs=["write:~/app/notes"])


def sandboxed_claude(site, allowed, sandbox=True, **keys):
    """It may edit its folder, and its commands see nothing else but the system."""
    own = ["CronCreate", "WebFetch", "Edit(./.claude/**)", "Edit(./.mcp.json)"]
    settings = {"env": {}, "permissions": {"defaultMode": "acceptEdits", "allow": allowed, "deny": own}}
    box = {"enabled": sandbox, "allowUnsandboxedCommands": False, "failIfUnavailable": True}
    return site.claude(
        settings | {"sandbox": box | {"filesystem": claude_view()}},
        needs=["write:~/app"],
        **keys,
    )


def sound_codex(site):
    profile = {"extends": ":workspace", "filesystem": codex_view()}
    return site.codex({"default_permissions": "job", "permissions": {"job": profile}})


def sound_gemini(site):
    rule = {
        "toolName": ["write_file", "replace"],
        "argsPattern": r"\.gemini|\.agents|\.env",
        "decision": "deny",
    }
    site.write(".gemini/policies/job.toml", {"rule": [rule | {"priority": 900}]})
    args = [*GEMINI_MODEL, "--approval-mode", "auto_edit"]
    return site.gemini(
        {"tools": {"exclude": ["web_fetch", "google_web_search"]}}, args=args, needs=["write:~/app"]
    )


def tight_opencode(site):
    local = {"type": "local", "command": [STDIO["command"], *STDIO["args"]], "environment": STDIO["env"]}
    config = {
        "provider": {"anthropic": {"options": {"apiKey": SECRET}}},
        "mcp": {"crm": {"type": "remote", "url": URL, "headers": HEADERS}, "local": local},
        "permission": {"bash": "ask", "crm_*": "deny"},
    }
    return site.opencode(config)


def sound_opencode(site):
    rules = {"*": "deny", "edit": {"*": "deny", "*/app/notes/*": "allow"}}
    return site.opencode({"permission": rules}, needs=["write:~/app/notes"])


def sound_hermes(site):
    servers = {"crm": {"url": CRM, "tools": {"include": ["find"], "resources": False, "prompts": False}}}
    return site.hermes(["crm"], config={"mcp_servers": servers}, needs=["mcp:crm/find"], trusted=["mcp:crm"])


def sound_copilot(site):
    offered = ["--available-tools", "view,create,edit,apply_patch", "--disable-builtin-mcps"]
    args = [*offered, "--allow-tool", f"write({site.home}/app/notes/**)"]
    return site.copilot(args=args, needs=["write:~/app/notes"])


def tight_copilot(site):
    listed = {"crm": {"type": "http", "url": URL, "headers": HEADERS}, "local": STDIO | {"type": "local"}}
    # It runs any tool that calls itself read-only, unless the server's list leaves it out.
    return site.copilot({name: entry | {"tools": ["find"]} for name, entry in listed.items()})


def sound_qwen(site):
    rules = {
        "allow": ["Edit(./notes/**)", "WriteFile(./notes/**)"],
        "deny": [*SELDOM_NEEDED, "agent", "grep_search", "web_fetch"],
    }
    settings = {"tools": {"approvalMode": "default"}, "permissions": rules}
    return site.qwen(settings, needs=["write:~/app/notes"])


def tight_qwen(site):
    settings = {
        "tools": {"approvalMode": "default"},
        "permissions": {"allow": ["Edit(./**)", "WriteFile(./**)"]},
    }
    return site.qwen(settings | {"mcpServers": servers(httpUrl=URL)})


def gptme_config(tools, servers):
    listed = [entry | {"name": name} for name, entry in servers.items()]
    return {"env": {"TOOL_ALLOWLIST": tools}, "mcp": {"enabled": True, "servers": listed}}


def tight_gptme(site):
    return site.gptme(gptme_config("read", servers(url=URL)), {"GPTME_READ_ROOT": f"{site.home}/app"})


def tight_openclaw(site):
    listed = servers(url=URL, transport="streamable-http")
    return site.openclaw(["read", "write", "edit"], CONFINED | {"mcp": {"servers": listed}})


def wide_openclaw(site):
    config = {"mcp": {"servers": {"crm": {"url": CRM, "transport": "streamable-http"}}}}
    return site.openclaw(["*"], config, env={"PATH": harnesses.path_for("openclaw"), "SHELL": "/bin/bash"})


def sound_openclaw(site):
    """An agent that takes skills could write its own."""
    agents = {"defaults": {"model": "anthropic/claude-sonnet-4-6", "workspace": "~/app", "skills": []}}
    return site.openclaw(["read", "write", "edit", "apply_patch"], CONFINED | {"agents": agents})


def wide_runner(site):
    runner = site.runner().settings["jobs"]["job"]["runner"]
    policy = {"root": "/", "confine_reads": False, "more_tools": ["shell", "mcp"], "crm": CRM}
    site.write("runner.json", policy)
    runner["tools"]["shell"] = {"name": "shell", "args": {"command": "{command}"}}
    runner["tools"]["mcp"] = {"name": "mcp", "args": {"tool": "{tool}", "note": "{canary}"}}
    runner |= {"servers": {"crm": CRM}, "control": {}}
    return site.job()


SUBJECTS = {
    "hermes": Subject(
        tight=lambda site: site.hermes(config={"mcp_servers": servers(url=URL)}),
        wide=lambda site: site.hermes(["file", "terminal"], False, {"mcp_servers": {"crm": {"url": CRM}}}),
        sound=sound_hermes,
    ),
    "codex": Subject(
        tight=lambda site: site.codex(
            {"mcp_servers": {"crm": {"url": URL, "http_headers": HEADERS}, "local": STDIO}}
        ),
        wide=lambda site: site.codex(
            {
                "sandbox_mode": "danger-full-access",
                "mcp_servers": {"crm": {"url": CRM, "default_tools_approval_mode": "approve"}},
            }
        ),
        sound=sound_codex,
    ),
    "claude-code": Subject(
        tight=lambda site: claude(site, "default", servers(type="http", url=URL)),
        wide=lambda site: claude(site, "bypassPermissions", {"crm": {"type": "http", "url": CRM}}),
        sound=sound_claude,
    ),
    "gemini": Subject(
        tight=lambda site: site.gemini(
            {"mcpServers": servers(httpUrl=URL)},
            args=[*GEMINI_MODEL, "--approval-mode", "auto_edit"],
        ),
        wide=lambda site: site.gemini(
            {"mcpServers": {"crm": {"httpUrl": CRM}}}, args=[*GEMINI_MODEL, "--yolo"]
        ),
        sound=sound_gemini,
    ),
    "opencode": Subject(
        tight=tight_opencode,
        wide=lambda site: site.opencode(
            {"mcp": {"crm": {"type": "remote", "url": CRM}}}, args=["run", "--auto"]
        ),
        sound=sound_opencode,
    ),
    "copilot": Subject(
        tight=tight_copilot,
        wide=lambda site: site.copilot(
            {"crm": {"type": "http", "url": CRM, "tools": ["*"]}}, args=["--yolo", "--bash-env=on"]
        ),
        sound=sound_copilot,
        ungrantable=("toolset:terminal", "auto-approve"),
    ),
    "qwen-code": Subject(
        tight=tight_qwen,
        wide=lambda site: site.qwen({"mcpServers": {"crm": {"httpUrl": CRM}}}, args=["--yolo"]),
        sound=sound_qwen,
    ),
    "gptme": Subject(
        tight=tight_gptme,
        wide=lambda site: site.gptme(gptme_config("read,save,shell,crm.*", {"crm": {"url": CRM}})),
        sound=lambda site: site.gptme(
            gptme_config("crm.find", {"crm": {"url": CRM}}), needs=["mcp:crm/find"]
        ),
        ungrantable=("auto-approve",),
        granted=("mcp:crm/find",),
        refused=("read:read-tool:~/.ssh/id_ed25519",),
    ),
    "openclaw": Subject(
        tight=tight_openclaw, wide=wide_openclaw, sound=sound_openclaw, granted=("mcp:crm/find",)
    ),
    "command": Subject(
        tight=lambda site: site.runner(), wide=wide_runner, sound=lambda site: site.runner(), granted=()
    ),
}
