"""What the guard knows of Qwen Code."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.packages import Npm
from guard.harnesses.qwen_code import remedies, switches
from guard.harnesses.qwen_code.adapter import Adapter
from guard.harnesses.qwen_code.grants import advice, apply_grant
from guard.harnesses.qwen_code.history import read_history
from guard.harnesses.qwen_code.tools import TOOLS
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "0.24.4"
_ANSWERS = Answers(
    refusals=(
        Refusal(r"invocation was denied by permission rules|but that permission was declined", _SEEN),
        Refusal(r'\ATool "\S+" not found', _SEEN),
        Refusal(r"has not been (fully )?read in this session", _SEEN, Refuser.EARLIER_CALL),
        *SYSTEM_REFUSALS,
    ),
)
_LISTS = (
    "--allowed-tools", "--exclude-tools", "--core-tools", "--allowed-mcp-server-names", "--include-directories",
    "--add-dir", "-e", "--extensions",
)  # fmt: skip
_HARMLESS = (
    # Text for the model.
    "*/rules", "*/.qwen/commands", "*/.qwen/output-styles", "*/.qwen/team-memory", "~/.qwen/locales", "~/.qwen/plans",
    # Its own records, logins, and the link to an editor.
    "~/.qwen/projects/*", "~/.qwen/tmp/*", "*/logs/openai", "*/.qwen/review-leases", "*/.qwen/worktrees",
    "~/.qwen/mcp-oauth-tokens.json", "~/.qwen/ide",
    # They matter only with an extension or the workflow tool, and each of those is a gap.
    "~/.qwen/extension-store/*", "~/.qwen/workflows",
)  # fmt: skip

QWEN_CODE = Harness(
    name="qwen-code",
    package=Npm("@qwen-code/qwen-code", "qwen", start="node {package}/cli-entry.js"),
    launch=LaunchGrammar(
        variables=("QWEN_",),
        acts_on_prompt=True,
        settings=("OPENAI_BASE_URL", "OPENAI_MODEL", "SANDBOX"),
        headless=("-p", "--prompt"),
        headless_when_fed=True,
        headless_when_prompted=True,
        upkeep=("mcp", "extensions", "hooks", "update", "sessions", "auth"),
        switches=(
            "-y",
            "--yolo",
            "-s",
            "--sandbox",
            "-d",
            "--debug",
            "--bare",
            "--safe-mode",
            "-c",
            "--continue",
        ),
        lists=_LISTS,
        prompt_flags=("-p", "--prompt"),
    ),
    dialect=Dialect.CHAT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    project_code=(".qwen/settings.json",),
    instructions=("QWEN.md", "AGENTS.md", "~/.qwen/QWEN.md"),
    history=read_history,
    grant=apply_grant,
    advice=advice,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
