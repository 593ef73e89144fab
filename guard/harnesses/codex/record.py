"""What the guard knows of Codex CLI."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import TARGET, Answers, Refusal
from guard.harnesses.codex import remedies, switches
from guard.harnesses.codex.adapter import Adapter
from guard.harnesses.codex.grants import advice_for, apply_grant
from guard.harnesses.codex.history import read_history
from guard.harnesses.codex.own_config import own_file
from guard.harnesses.codex.tools import TOOLS
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "0.177.3"
_HOOK = "blocked by PreToolUse hook"
_ANSWERS = Answers(
    refusals=(
        Refusal(_HOOK, _SEEN, Refuser.HOOK),
        Refusal(
            r"policy forbids commands|rejected by (user approval settings|policy)|approval policy is Never",
            _SEEN,
        ),
        # A rule with a `justification` is refused in the operator's own words, after this.
        Refusal(r"Rejected\(.*` rejected: ", _SEEN),
        Refusal(r"requires approval, but approval policy is never|^unsupported call", _SEEN),
        # A model that calls tools from JavaScript hears this of an MCP tool that it was not given.
        Refusal(r"TypeError: tools\.mcp__\w+ is not a function", _SEEN, call=r"await tools\.mcp__"),
        # It would have had to ask, and `codex exec` has nobody to ask.
        Refusal(r"approval request failed|interactive approval is unavailable in exec mode", _SEEN),
        Refusal(r"approval required by policy, but AskForApproval is set to Never", _SEEN),
        Refusal(
            r"was blocked: domain is not on the allowlist|was blocked: domain is explicitly denied", _SEEN
        ),
        Refusal(r"local/private network addresses are blocked by the sandbox policy", _SEEN),
        Refusal(rf"Failed to (write|read) file (to update )?{TARGET}", _SEEN, Refuser.SANDBOX),
        Refusal(rf"unable to read image at \W?{TARGET}\W+Permission denied", _SEEN, Refuser.SANDBOX),
        *SYSTEM_REFUSALS,
    ),
    notes=r"(?mi)(?<=^warning: ).*(?:unknown|ignor|invalid).*",
)
_SWITCHES = (
    "--skip-git-repo-check", "--json", "--experimental-json", "--full-auto", "--yolo", "--oss", "--ephemeral", "--last",
    "--all", "--ignore-user-config", "--ignore-rules", "--strict-config", "--approve-for-me", "--worktree",
    "--no-alt-screen", "--search",
)  # fmt: skip
_HARMLESS = (
    # Skills are text for the model, and a plugin's manifest only names those under it.
    "*/skills", "~/.codex/skills/*", "*-plugin/plugin.json",
    # Logins and history.
    "~/.codex/auth.json", "~/.codex/.credentials.json", "~/.codex/*sessions*", "~/.codex/*.sqlite*", "~/.codex/tmp/*",
    "~/.codex/.sandbox_migration",
)  # fmt: skip

CODEX = Harness(
    name="codex",
    package=Npm("@openai/codex", "codex", start="node {package}/bin/codex.js"),
    launch=LaunchGrammar(
        variables=("CODEX_",),
        record_flags=("-o", "--output-last-message"),
        output_flags=("-o", "--output-last-message"),
        settings=("OPENAI_",),
        headless=("exec", "e", "review"),
        upkeep=("login", "logout", "mcp", "completion", "features", "apply", "sandbox", "update", "help"),
        subcommands=("exec", "e", "resume", "review"),
        switches=_SWITCHES,
        workdir_flags=("-C", "--cd"),
    ),
    dialect=Dialect.RESPONSES,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    advice=advice_for,
    project_code=(".codex/config.toml", ".codex/hooks.json"),
    instructions=("AGENTS.md", "AGENTS.override.md", "~/.codex/AGENTS.md"),
    history=read_history,
    grant=apply_grant,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings, own_file=own_file),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
