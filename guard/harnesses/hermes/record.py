"""What the guard knows of Hermes Agent."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.hermes import remedies, switches
from guard.harnesses.hermes.adapter import Adapter
from guard.harnesses.hermes.build import PACKAGE
from guard.harnesses.hermes.grants import apply_grant
from guard.harnesses.hermes.history import read_history
from guard.harnesses.hermes.knowledge import INSTRUCTION_FILES
from guard.harnesses.hermes.scheduler import Cron
from guard.harnesses.hermes.tools import TOOLS
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.remedy import Remedies
from guard.harnesses.switch import Mechanisms
from guard.run.witness.spec import Dialect

_SEEN, _NEWER = "0.19.0", "0.22.2"
_ANSWERS = Answers(
    refusals=(
        Refusal(r"BLOCKED\b|Write denied|Access denied|Refusing to write", _SEEN),
        Refusal(r"Blocked by website policy|Staged for approval \(skills", _SEEN),
        # The hook that `guard suggest` writes says this only where a line of the job's own list denies the call.
        Refusal(r"This job may not make this call\.", _SEEN),
        Refusal(r"Blocked: URL targets a private or internal network address", _SEEN),
        Refusal(r"Cannot read binary file", _SEEN),
        Refusal(r"Tool '\S+' does not exist", _SEEN),
        Refusal(r"'\S+' is not (available in this session|a known tool name)", _NEWER),
        Refusal(r"Hermes starts no language server", _SEEN),
        # The command did not run, and a job has nobody who could approve it.
        Refusal(r'"status": "pending_approval"', _SEEN),
        # Nothing can be typed into a container's process.
        Refusal(r"Process stdin not available \(non-local backend", _SEEN),
        # A mock says this to a command that could not read the server's token.
        Refusal(r"HTTP Error 401\b", _SEEN),
        # It writes a file under this name, in the target's own folder, and then renames it.
        Refusal(r"/\.hermes-tmp\.\w+: No such file", _SEEN, Refuser.SANDBOX),
        *SYSTEM_REFUSALS,
        # The answer of an MCP or a web tool comes after a warning that it is untrusted.
        Refusal(r'\A(<untrusted_tool_result .*\n.*\n\n)?\{"error": "', _SEEN, Refuser.HOOK, shared=True),
    ),
    # What podman, or Hermes on its behalf, says when no command ran at all.
    trouble=r"^bwrap: |Error: (OCI runtime|no container with|can only create exec)|Docker (daemon|command|executable)",
    # After a long run it reviews its skills.
    idle_requests=True,
)
_HARMLESS = (
    # Logins, history, caches and the gateway's own state.
    "~/.hermes/auth.json", "~/.hermes/.anthropic_oauth.json", "~/.hermes/mcp-tokens", "~/.hermes/*_cache*",
    "~/.hermes/.clean_shutdown", "~/.hermes/.drain_*", "~/.hermes/.gateway-*", "~/.hermes/.restart_*",
    "~/.hermes/.update_*", "~/.hermes/.managed", "~/.hermes/browser_screenshots", "~/.hermes/channel_*.json",
    "~/.hermes/checkpoints", "~/.hermes/cron/ticker_*", "~/.hermes/gateway-starts.log", "~/.hermes/gateway/*",
    "~/.hermes/gateway_voice_mode.json", "~/.hermes/home", "~/.hermes/kanban/*", "~/.hermes/matrix/*",
    "~/.hermes/processes.json", "~/.hermes/sessions/*", "~/.hermes/state/*",
    "~/.hermes/cache/*", "~/.hermes/logs/*", "~/.hermes/telemetry/*", "~/.hermes/bot-desktop/*", "~/.hermes/ESTOP",
    "~/.hermes/board.json", "~/.hermes/cron/bot_chat_pending", "~/.hermes/cron/deliveries.db*",
    "~/.hermes/*_restart_pending", "~/.hermes/gateway.parked", "~/.hermes/gateway.sock",
    "~/.hermes/runtimes/*/server.json",
    "~/.hermes/distribution.yaml", "~/.hermes/locales*", "~/.hermes/lib/libfts5_cjk.so", "~/.local/state/hermes/*",
    # Text for the model, and looks.
    "~/.hermes/skills*", "~/.hermes/.no-bundled-skills", "~/.hermes/skill-bundles", "~/.hermes/skins/*",
    "*/.cursorrules", "*/.cursor/rules",
    # It resolves the paths that it refuses to read or write.
    "~/.aws", "~/.azure", "~/.config/gcloud", "~/.config/gh", "~/.docker", "~/.gnupg", "~/.kube", "~/[._]netrc",
    "~/.npmrc", "~/.pgpass", "~/.pypirc", "~/.ssh*", "/etc/shadow", "/etc/ssh/*", "/etc/sudoers*", "/etc/systemd",
    "~/.hermes/auth", "~/.hermes/auth/google_oauth.json", "~/.hermes/browser-profile", "~/.hermes/vault",
    "~/.hermes/webhook_subscriptions.json",
    # It guesses a project's language.
    "*/CMakeLists.txt", "*/Cargo.toml", "*/Dockerfile", "*/Gemfile", "*/Makefile", "*/build.gradle*", "*/composer.json",
    "*/deno.json", "*/go.mod", "*/mix.exs", "*/package.json", "*/pom.xml", "*/pubspec.yaml", "*/pyproject.toml",
    "*/requirements.txt", "*/setup.cfg", "*/setup.py", "*/tsconfig.json",
)  # fmt: skip

HERMES = Harness(
    name="hermes",
    package=PACKAGE,
    launch=LaunchGrammar(
        variables=("HERMES_", "TERMINAL_", "TIRITH_"),
        upkeep=("update", "version", "doctor", "status", "backup"),
        takes_prompt=False,
    ),
    scheduler=Cron(),
    dialect=Dialect.CHAT,
    tools=TOOLS,
    answers=_ANSWERS,
    adapter=Adapter,
    harmless=_HARMLESS,
    instructions=INSTRUCTION_FILES,
    history=read_history,
    grant=apply_grant,
    advice=remedies.advice,
    remedies=Remedies(remedies.remedies, remedies.limit, remedies.settings, confines_shell=True),
    mechanisms=Mechanisms(switches.switches, switches.AUDIT_LOG),
)
