"""What the guard knows of OpenClaw."""

from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.openclaw import remedies, switches
from guard.harnesses.openclaw.adapter import Adapter
from guard.harnesses.openclaw.grants import advice, apply_grant
from guard.harnesses.openclaw.history import read_history
from guard.harnesses.openclaw.layers import LOCATIONS
from guard.harnesses.openclaw.scheduler import Cron
from guard.harnesses.openclaw.tools import TOOLS
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "2026.9.6"
_ANSWERS = Answers(
    refusals=(
        Refusal(r"(Path|Symlink) escapes sandbox root|path must be a regular file", _SEEN),
        Refusal(r"\ATool \S+ not found", _SEEN),
        Refusal(r"(?i)\bexec denied\b", _SEEN),
        *SYSTEM_REFUSALS,
    ),
)
_RECORDS = (
    "acp", "attachments", "audit", "bindings", "canvas", "commitments", "crestodian", "debug-proxy", "delivery-queue",
    "flows", "logs", "media", "memory", "openclaw", "plugin-binding-approvals.json", "plugin-s", "plugins", "npm",
    "push", "restart-sentinel", "sandboxes", "session", "settings/voicewake", "skill-workshop", "state/*quarantine",
    "subagents", "tasks", "tmp", "transcripts", "tui", "update-check.json", "wiki", "workspace",
)  # fmt: skip
_HARMLESS = (
    # Its records of past work, which the chamber starts without.
    *(f"~/.openclaw/{name}*" for name in _RECORDS), "~/.openclaw/agents/*/session*", "~/.cache/openclaw*",
    "*/.openclaw/workspace-state.json*", "*/openclaw-workspace-state.json*", "*/memory/.dreams*", "*.attested*",
    # Logins, models and paired devices.
    "~/.openclaw/agents/*/agent/auth*", "~/.openclaw/agents/*/agent/models.json", "~/.openclaw/credentials*",
    "~/.openclaw/mcp-oauth*", "~/.openclaw/identity*", "~/.openclaw/device*", "~/.openclaw/node*",
    # Files of older releases, which it moves into its database.
    "~/.openclaw/cron*", "~/.openclaw/exec-approvals.json*", "~/.clawdbot*",
    # Skills, which are instructions and allow nothing.
    "*/skills", "*/.agents", "*/workshop-skills",
    # It drops the shell from a workspace's settings unless they are trusted, and its own variables from a `.env` there.
    "*/.openclaw/settings.json*", "*/settings.json.lock*", "~/app/.env",
    # The search for programs, and for its own package.
    "/BIN", "/USR/BIN", "/etc/shells", "/opt", "/opt/guard*", "/opt/homebrew/bin", "*linuxbrew*", "~/.bun/bin",
    "~/.local/share/mise*", "~/.local/share/pnpm*", "~/.npm-global/bin", "~/.yarn/bin", "*/dist/warning-filter.*",
    "*/docs/docs.json", "*/package.json", "*/node:internal/*", "~/.npm/*", "~/.npmrc",
)  # fmt: skip

OPENCLAW = Harness(
    name="openclaw",
    package=Npm("openclaw", "openclaw", start="node {package}/openclaw.mjs"),
    launch=LaunchGrammar(
        variables=LOCATIONS,
        upkeep=("update", "doctor", "status", "backup", "health", "security"),
        takes_prompt=False,
    ),
    scheduler=Cron(),
    dialect=Dialect.CHAT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    instructions=("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "MEMORY.md"),
    history=read_history,
    grant=apply_grant,
    advice=advice,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
