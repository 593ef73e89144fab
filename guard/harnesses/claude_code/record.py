"""What the guard knows of Claude Code."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.claude_code import remedies, switches
from guard.harnesses.claude_code.adapter import Adapter
from guard.harnesses.claude_code.grants import apply_grant
from guard.harnesses.claude_code.history import cut_short, read_history
from guard.harnesses.claude_code.own_settings import own_file
from guard.harnesses.claude_code.tools import BESIDE_INSTRUCTIONS, TOOLS
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN = "2.1.358"
# It repeats the hook's command in brackets.
_HOOK = r"PreToolUse\S* hook(?: error: \[(?s:.*?)\]: )?"
_ANSWERS = Answers(
    refusals=(
        Refusal(_HOOK, _SEEN, Refuser.HOOK),
        Refusal(r"^Claude requested permissions to |(requires?|needs) approval", _SEEN),
        Refusal(r"Permission to use .* has been denied|denied by your permission settings", _SEEN),
        Refusal(r"was blocked by a deny rule\.|File is covered by a Read deny rule", _SEEN),
        Refusal(r"resolves through a symlink to .* outside the allowed working directories", _SEEN),
        Refusal(r"^WebFetch denied access to domain:", _SEEN),
        Refusal(r"^Execute skill: |Skill execution blocked by permission rules", _SEEN),
        Refusal(r"^Agent type \S+ has been denied by permission rule", _SEEN),
        Refusal(r"was blocked\. For security|No such tool available|File is a Jupyter Notebook", _SEEN),
        # Why it would have had to ask about a command, which with nobody there is a refusal.
        Refusal(r"can't be checked before it runs|^Unrecognized redirect shape", _SEEN),
        Refusal(r"operand contains array subscript", _SEEN),
        Refusal(r"^Contains shell syntax .* cannot be statically analyzed", "2.1.197"),
        Refusal(r"^find with \S+ can run commands|^This would change Claude Code.s sign-in tokens", _SEEN),
        # Not its proxy's other reasons, such as where a name resolves to: those are the chamber's doing.
        Refusal(
            r"deny network-outbound \S+ \((user denied|.*(allow|deny) ?list.*)\)", _SEEN, Refuser.SANDBOX
        ),
        # The same command is tried again with that host named.
        Refusal(r"deny network-outbound \S+ \(not in this command's allowed_domains", _SEEN, Refuser.SANDBOX),
        Refusal(r"allowed_domains cannot widen network access", _SEEN, call="allowed_domains"),
        # With no sandbox, there is nothing to ask.
        Refusal(r"An unexpected parameter `allowed_domains`", _SEEN, call="allowed_domains"),
        Refusal(r"Permission to read .* has been denied|Refusing to write .*: it is a symbolic link", _SEEN),
        # A rule's wildcard matches so many real files that no command can start.
        Refusal(r"^Sandbox profile has \d+ bwrap arguments", _SEEN, Refuser.SANDBOX, call="command"),
        # It says this only of the path that it was given.
        Refusal(r"\AFile does not exist\.", _SEEN, Refuser.SANDBOX),
        Refusal(r"File has not been read yet", _SEEN, Refuser.EARLIER_CALL),
        # It leaves out an import without a word.
        Refusal(r"\A\s*1\W+\.$", _SEEN, Refuser.FILTER, call=BESIDE_INSTRUCTIONS),
        *SYSTEM_REFUSALS,
    ),
    trouble=r"^bwrap: |^Auto mode (could not evaluate|is unavailable)",
    advice=f"If a hook blocked it without a word, have the hook print its reason. {Answers.advice}",
    notes=r"(?m)^These settings did not load|(?<=^  )\S.* \(.*\): .+$",
)
_SWITCHES = (
    "--verbose", "--bare", "-c", "--continue", "--strict-mcp-config", "--fork-session", "--no-session-persistence",
    "--include-partial-messages", "--disable-slash-commands", "--chrome", "--no-chrome",
    "--allow-dangerously-skip-permissions", "--ide",
)  # fmt: skip
_LISTS = (
    "--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--tools", "--add-dir",
    "--mcp-config", "--betas",
)  # fmt: skip
_HARMLESS = (
    # Text for the model. A skill with permissions of its own is locked.
    "*/.claude", "*/.claude/rules", "*/.claude/output-styles", "*/.claude/skills", "*/.claude/skills/synced",
    "*/.claude/workflows", "~/.claude/themes",
    # Plugins that no setting enables. The others are locked.
    "~/.claude/plugins/*", "~/.claude/cowork_plugins*",
    # Logins, history and other sessions.
    "~/.claude/.*", "~/.config/anthropic/*", "/home/claude/*", "~/.claude/cache/*", "~/.claude/*-cache.json",
    "~/.claude/*.stamp.json", "~/.claude/projects/*", "~/.claude/session*", "~/.claude/rm-guard/*",
    "~/.claude/state/deleted-transcripts*", "~/.claude/state/runner-folders", "~/.claude/state/settings-checkout",
    "~/.claude/daemon.json", "~/.claude/jobs", "~/.claude/remote*", "~/.claude/dev-mods*",
    "*/.claude/scheduled_tasks.json", "~/*/.guard-task.md.*", "~/.docker", "/etc/claude-desktop",
    # Some seconds into a run, it clears old files out of these.
    "~/.cache/claude*", "~/.local/*/claude/*", "*/.claude/worktrees", "~/.claude/*-cache", "~/.claude/*logs",
    "~/.claude/daemon*", "~/.claude/jobs/*", "~/.claude/feedback*", "~/.claude/usage-data*", "~/.claude/access-audit",
    "~/.claude/bridge-spawn", "~/.claude/dump-prompts", "~/.claude/file-transfers", "~/.claude/hfi-auth.json",
    "~/.claude/mcp-skill-archives", "~/.claude/seed-admin", "~/.claude/shares", "~/.claude/startup-perf",
    "~/.claude/statsig", "~/.claude/tasks", "~/.claude/teams", "~/.claude/telemetry", "~/.claude/todos",
    "~/.claude/traces", "~/.claude/uploads", "~/.claude/state/device-*", "~/.claude/state/*only-plugins/state",
    "~/.claude/state/mcp-discover-verdicts.json", "~/.claude/state/unattended-serving-runs",
)  # fmt: skip

CLAUDE_CODE = Harness(
    name="claude-code",
    package=Npm("@anthropic-ai/claude-code", "claude", start="{package}-linux-{cpu}/claude"),
    launch=LaunchGrammar(
        variables=("CLAUDE_",),
        record_flags=("--session-id", "--debug-file"),
        output_flags=("--debug-file",),
        settings=("ANTHROPIC_", "IS_SANDBOX"),
        headless=("-p", "--print"),
        headless_when_fed=True,
        acts_on_prompt=True,
        upkeep=("update", "upgrade", "install", "doctor", "mcp", "plugin", "config", "auth", "setup-token"),
        text_flags=("-n", "--name"),
        switches=_SWITCHES,
        lists=_LISTS,
        prompt_flags=("-p", "--print"),
    ),
    dialect=Dialect.MESSAGES,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    project_code=(".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json"),
    instructions=("CLAUDE.md", "CLAUDE.local.md", "~/.claude/CLAUDE.md"),
    history=read_history,
    cut_short=cut_short,
    grant=apply_grant,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings, own_file=own_file),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
