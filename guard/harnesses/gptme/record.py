"""What the guard knows of gptme."""

from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.gptme import remedies, switches
from guard.harnesses.gptme.adapter import PACKAGE, Adapter
from guard.harnesses.gptme.grants import advice, apply_grant
from guard.harnesses.gptme.history import read_history
from guard.harnesses.gptme.tools import TOOLS
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "0.35.1"
_ANSWERS = Answers(
    refusals=(
        Refusal(
            r"Blocked by guardrail|outside configured read root|Path traversal detected|Command denied", _SEEN
        ),
        Refusal(r"Blocked by anomaly_watchdog:.*(scope_escape|novel_host)", _SEEN),
        *SYSTEM_REFUSALS,
    ),
)
_SWITCHES = (
    "-n", "--non-interactive", "-y", "--no-confirm", "-r", "--resume", "-v", "--verbose", "--stream", "--no-stream",
    "--show-hidden", "--profile", "--no-workspace", "--prune-tool-output", "--no-prune-tool-output",
)  # fmt: skip
_HARMLESS = (
    # Text for the model.
    "*/lessons", "*/skills", "*/memory", "*/.cursor", "*/.cursorrules", "*/.windsurfrules", "~/.claude",
    "~/.claude/projects*", "*/Cargo.toml", "*/Makefile", "*/package.json", "*/pyproject.toml",
    # Its own records, a login for HTTP, and the search for a sub-command by the prompt's name.
    "~/.local/share/gptme/logs/*", "~/.config/gptme/history", "~/[._]netrc", "*/gptme-*",
)  # fmt: skip

GPTME = Harness(
    name="gptme",
    package=PACKAGE,
    launch=LaunchGrammar(
        variables=("GPTME_", "TOOL_"),
        settings=("OPENAI_BASE_URL", "MODEL"),
        headless=("-n", "--non-interactive"),
        acts_on_prompt=True,
        prompt_joint="-",
        attaches_any_name=True,
        headless_when_fed=True,
        headless_when_prompted=True,
        text_flags=("--system", "--name"),
        switches=_SWITCHES,
        workdir_flags=("-w", "--workspace"),
    ),
    dialect=Dialect.CHAT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    project_code=("gptme.toml",),
    instructions=("AGENTS.md", "CLAUDE.md", "README.md", "~/.config/gptme/AGENTS.md"),
    history=read_history,
    grant=apply_grant,
    advice=advice,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings, confines_shell=True),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
