"""What the guard knows of OpenCode."""

import re

from guard.core.evidence import Refuser
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.opencode import remedies, switches
from guard.harnesses.opencode.adapter import Adapter
from guard.harnesses.opencode.grants import apply_grant
from guard.harnesses.opencode.history import REJECTED, cut_short, read_history
from guard.harnesses.opencode.layers import POLICY_VARIABLES
from guard.harnesses.opencode.tools import TOOLS
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "1.19.5"
_REJECTED = re.escape(REJECTED)
_ANSWERS = Answers(
    refusals=(
        Refusal(r"\AThe user has specified a rule which prevents you from using this specific tool", _SEEN),
        # A rule that would ask, with nobody there.
        Refusal(rf"\A{_REJECTED}", _SEEN),
        # Only `disable` removes a built-in agent. Any other may be missing because its file did not load.
        Refusal(r"\AUnknown agent type: (general|explore) is not", _SEEN),
        Refusal(r"\ASubagent depth limit reached", _SEEN),
        *SYSTEM_REFUSALS,
        # A plugin refuses by throwing an error, and the answer is that error's message alone.
        Refusal(r"\A(Error: )?", _SEEN, Refuser.HOOK, shared=True),
    ),
    ending=_REJECTED,
    # It has no reviewer, and the sub-agent of the route in routes.toml follows no script.
    idle_requests=True,
)
_SWITCHES = (
    "--auto", "--yolo", "-c", "--continue", "--fork", "--share", "--thinking", "--pure", "--print-logs", "-i",
    "--interactive",
)  # fmt: skip
_UPKEEP = (
    "upgrade", "uninstall", "auth", "providers", "models", "mcp", "agent", "stats", "export", "import", "session",
    "db", "debug", "plugin", "completion",
)  # fmt: skip
_HARMLESS = (
    # The list of models, and packages that only a plugin would load.
    "~/.cache/opencode/*", "*opencode/package.json", "*opencode/package-lock.json",
)  # fmt: skip

OPENCODE = Harness(
    name="opencode",
    package=Npm("opencode-ai", "opencode", start="{package}/../opencode-linux-{cpu}/bin/opencode"),
    launch=LaunchGrammar(
        variables=POLICY_VARIABLES,
        settings=("XDG_CACHE_HOME",),
        text_flags=("-p",),
        headless=("run",),
        upkeep=_UPKEEP,
        subcommands=("run",),
        switches=_SWITCHES,
        lists=("-f", "--file"),
        workdir_flags=("--dir",),
        works_in_pwd=True,
    ),
    dialect=Dialect.CHAT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    project_code=("opencode.json", "opencode.jsonc", ".opencode"),
    instructions=("AGENTS.md", "CLAUDE.md", "~/.config/opencode/AGENTS.md"),
    history=read_history,
    cut_short=cut_short,
    grant=apply_grant,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings, confines_shell=True),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
