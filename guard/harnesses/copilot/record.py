"""What the guard knows of GitHub Copilot CLI."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.copilot import remedies, switches
from guard.harnesses.copilot.adapter import Adapter
from guard.harnesses.copilot.grants import apply_grant
from guard.harnesses.copilot.history import read_history
from guard.harnesses.copilot.layers import NO_BUILT_INS
from guard.harnesses.copilot.tools import TOOLS
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "1.0.102"
_HOOK = "^Denied by preToolUse hook: "
_ANSWERS = Answers(
    refusals=(
        Refusal(_HOOK, _SEEN, Refuser.HOOK),
        Refusal(r"\APermission denied because no interactive user response", _SEEN),
        Refusal(r"\APermission to (run this tool|access this URL) was denied", _SEEN),
        Refusal(r"\ATool '\S+' does not exist", _SEEN),
        Refusal(r"\bENOENT\b|does not exist", _SEEN, Refuser.EARLIER_CALL),
        *SYSTEM_REFUSALS,
    ),
    trouble=r"^bwrap: |^Denied by \w+ hook from .*\(hook errored\)",
)
_SWITCHES = (
    *remedies.BLANKET, NO_BUILT_INS, "-s", "--silent", "--trust-folder", "--disallow-temp-dir", "--autopilot", "--plan",
    "--experimental", "--sandbox", "--continue", "--enable-memory", "--enable-all-github-mcp-tools", "--no-color",
    "--no-ask-user", "--no-auto-update", "--no-custom-instructions", "--no-remote", "--disable-client-telemetry",
)  # fmt: skip
_LISTS = (
    "--allow-tool", "--deny-tool", "--available-tools", "--excluded-tools", "--allow-url", "--deny-url",
    "--secret-env-vars",
)  # fmt: skip
_HARMLESS = (
    # Text for the model.
    "*/instructions", "*/.claude/rules",
    # What it unpacks from its own program. A newer build in either place is a gap.
    "~/.cache/copilot/*", "~/.copilot/pkg/*",
    # Its own records, logins, and shell completion.
    "~/.copilot/session-state/*", "~/.copilot/.mcp-*", "~/.copilot/mcp-remote-installation-transactions",
    "~/.copilot/mcp-oauth-config/*", "*/bash-completion/*",
)  # fmt: skip

COPILOT = Harness(
    name="copilot",
    package=Npm("@github/copilot", "copilot", start="{package}-linux-{cpu}/copilot"),
    launch=LaunchGrammar(
        variables=("COPILOT_",),
        record_flags=("--share",),
        output_flags=("--share",),
        acts_on_prompt=True,
        settings=("GH_HOST",),
        headless=("-p", "--prompt"),
        headless_when_fed=True,
        upkeep=(
            "login",
            "help",
            "config",
            "update",
            "version",
            "sessions",
            "plugin",
            "mcp",
            "skill",
            "completion",
        ),
        switches=_SWITCHES,
        lists=_LISTS,
        prompt_flags=("-p", "--prompt"),
        workdir_flags=("-C",),
    ),
    dialect=Dialect.CHAT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    project_code=(".github/hooks",),
    instructions=(
        "AGENTS.md",
        "CLAUDE.md",
        ".github/copilot-instructions.md",
        "~/.copilot/copilot-instructions.md",
    ),
    history=read_history,
    grant=apply_grant,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
