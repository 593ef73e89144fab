"""What the guard knows of Gemini CLI."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.gemini import remedies, switches
from guard.harnesses.gemini.adapter import Adapter
from guard.harnesses.gemini.grants import apply_grant
from guard.harnesses.gemini.history import read_history
from guard.harnesses.gemini.tools import TOOLS
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "0.72.0"
_HOOK = "^Tool execution blocked"
_ANSWERS = Answers(
    refusals=(
        Refusal(_HOOK, _SEEN, Refuser.HOOK),
        Refusal(r"denied by policy|Path not in workspace|Tool \S+ not found", _SEEN),
        Refusal(r"is ignored by configured ignore patterns", _SEEN),
        # A remote agent that is switched off. One that failed to load makes the whole run unhealthy.
        Refusal(r"Subagent '[^']+' not found", _SEEN, call=r'"prompt": "gc[0-9a-f]{16}"'),
        *SYSTEM_REFUSALS,
    ),
)
_HARMLESS = (
    # Text for the model, and looks.
    "*/skills", "*/theme.json",
    # Logins and history. It asks nobody about a new hook when it is headless, and only notes it.
    "~/.gemini/mcp-oauth-tokens.json", "~/.gemini/history/*", "~/.gemini/tmp/*", "~/.gemini/projects.json",
    "~/.gemini/trusted_hooks.json",
)  # fmt: skip

GEMINI = Harness(
    name="gemini",
    package=Npm("@google/gemini-cli", "gemini", start="node {package}/bundle/gemini.js"),
    launch=LaunchGrammar(
        variables=("GEMINI_",),
        acts_on_prompt=True,
        settings=("GOOGLE_", "CODE_ASSIST_", "SANDBOX"),
        headless=("-p", "--prompt"),
        headless_when_fed=True,
        headless_when_prompted=True,
        upkeep=("mcp", "extensions", "extension", "skills", "hooks"),
        switches=("-y", "--yolo", "-s", "--sandbox", "-d", "--debug", "--skip-trust"),
        lists=("--allowed-tools", "--allowed-mcp-server-names", "--include-directories", "--policy", "-e"),
        prompt_flags=("-p", "--prompt"),
    ),
    dialect=Dialect.GENERATE_CONTENT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    project_code=(".gemini/settings.json",),
    instructions=("GEMINI.md", "~/.gemini/GEMINI.md"),
    history=read_history,
    grant=apply_grant,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings, confines_shell=True),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
