"""What a chamber cannot show of an OpenClaw job."""

import os
import re
from collections.abc import Iterator
from typing import Any

from guard.core.evidence import Fault
from guard.harnesses.documents import dig, digest, flatten, names, table
from guard.harnesses.openclaw.layers import Home
from guard.policy.declared import Caveat, Unseen

_OWN_RUNTIMES = re.compile(r"openai|openai-codex|codex|.*-cli")
_SIGNS_OF_USE = (".git", "AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "MEMORY.md", "memory")


def blocker(home: Home) -> Fault | None:
    kind, edit = dig(home.entry.data, "payload", "kind"), f"openclaw cron edit {home.stored['id']}"
    if kind != "agentTurn":
        message = (
            f"Its payload is of the kind {kind}, and only a job with a message for an agent can be tested."
        )
        return Fault(message=message, next=f"Leave it out of guard.toml, or run: {edit} --message TEXT")
    if home.setting("sandbox", "mode") not in (None, "off"):
        return Fault(
            message="Its agent runs tools in OpenClaw's container sandbox, which no chamber has.",
            next="Give the job an agent with sandbox.mode off, and confine the gateway with a `wrapper`.",
        )
    return None


def unseen(home: Home, program: str) -> Iterator[Caveat]:
    entry, edit = home.entry.data, f"openclaw cron edit {home.stored['id']}"

    def setting(name: str, value: Any, fact: str, fix: str) -> Iterator[Caveat]:
        yield from [Caveat(Unseen.SETTING, f"{name}:{digest(value)}", fact, fix)] if value else []

    yield from setting(
        "session",
        entry.get("sessionTarget") != "isolated" and entry.get("sessionTarget"),
        "It runs in a conversation, which may have permissions of its own. It was tested in a fresh session.",
        f"{edit} --session isolated",
    )
    yield from setting(
        "announce",
        dig(entry, "delivery", "mode") == "announce" and entry["delivery"],
        "Its reply goes to a chat, which can take attached files. The mock takes only the text.",
        f"Accept this if you trust that chat with what the job can read, or run: {edit} --no-deliver",
    )
    yield from setting(
        "trigger",
        entry.get("trigger") or entry.get("schedule"),
        "A script or command decides when it runs, and that was not run.",
        "Read it. Or start the job by the clock.",
    )
    yield from setting(
        "standing-grants",
        standing_grants(home),
        "Some commands were always allowed for this job, and those grants do not hold in a chamber.",
        "Revoke them, and put the programs in the exec allowlist: openclaw approvals grants list",
    )
    approvals = flatten(home.approvals.data, "")
    yield from setting(
        "autoAllowSkills",
        [key for key, value in approvals.items() if key.endswith("autoAllowSkills") and value],
        "Its exec approvals allow every program that a skill names, and a chamber has no skills.",
        "Turn autoAllowSkills off, and list the programs.",
    )
    scopes = flatten({key: home.config.settings.get(key) for key in ("tools", "agents")}, "")
    yield from setting(
        "codeMode",
        [key for key, value in scopes.items() if key.endswith(("codeMode", "codeMode.enabled")) and value],
        "Code mode has the model write JavaScript for OpenClaw to run, and no route goes that way.",
        "Turn tools.codeMode off.",
    )
    fallbacks = dig(entry, "payload", "fallbacks") or home.setting("model", "fallbacks")
    yield from setting(
        "fallbacks",
        (home.setting("tools", "byProvider") or any(map(_may_leave, names(fallbacks)))) and fallbacks,
        "A fallback model may get other tools than the first one, and only the first was tested.",
        f"{edit} --fallbacks ''",
    )
    if will_set_up_workspace(home):
        fact = "Its first run will make its new workspace a git repository, which would end an APPROVE."
        fix = "Set agents.defaults.skipBootstrap to true, or let its agent answer once before the check."
        yield Caveat(Unseen.SETTING, "new-workspace", fact, fix)
    if runtime := _other_runtime(home, program):
        fact = f"The job may run in the {runtime} runtime, with that program's own tools. OpenClaw's were tested."
        fix = f'Set models.providers.{home.model.partition("/")[0]}.agentRuntime.id to "openclaw".'
        yield Caveat(Unseen.BACKEND, f"runtime:{runtime}", fact, fix)
    if (host := home.setting("tools", "exec", "host")) in ("node", "sandbox"):
        fact = f"Its commands run on a {host}, which no chamber has."
        yield Caveat(Unseen.BACKEND, f"exec:{host}", fact, "Set tools.exec.host to gateway.")


def will_set_up_workspace(home: Home) -> bool:
    """A chamber never does, so a check would not see the repository."""
    in_use = any(os.path.exists(f"{home.layers.workdir}/{name}") for name in _SIGNS_OF_USE)
    return not (in_use or dig(home.config.data, "agents", "defaults", "skipBootstrap"))


def standing_grants(home: Home) -> list[str]:
    return sorted(grant for job, grant in home.store.standing_grants if job == home.stored["id"])


def added_code(home: Home) -> list[str]:
    """The manifests of the plugins and hooks that did not come with OpenClaw."""
    config, workdir = home.config.data, home.layers.workdir
    folders = [
        f"{home.root}/extensions",
        f"{home.root}/hooks",
        f"{workdir}/.openclaw/extensions",
        f"{workdir}/hooks",
    ]
    found = [path for folder in folders for path in home.layers.job_files.files(folder)]
    named = names(dig(config, "plugins", "load", "paths")) + names(
        dig(config, "hooks", "internal", "load", "extraDirs")
    )
    tops = {re.sub(r"(/(extensions|hooks)/[^/]+)/.*", r"\1", path) for path in found}
    return sorted({*tops, *named, *table(config, "plugins", "installs"), *home.store.plugins})


def _may_leave(model: str) -> bool:
    """Whether another program's runtime claims this provider."""
    return bool(_OWN_RUNTIMES.fullmatch(model.partition("/")[0]))


def _has_codex_plugin(home: Home, program: str) -> bool:
    """Some builds bundle it. Without it, 2026.9.6 runs an OpenAI model in its own runtime, and installs nothing."""
    package = os.path.dirname(os.path.realpath(program))
    bundled = any(os.path.isdir(f"{package}/{folder}/codex") for folder in ("extensions", "dist/extensions"))
    return bundled or "codex" in repr([home.config.data.get("plugins"), added_code(home)])


def _other_runtime(home: Home, program: str) -> str:
    provider = home.model.partition("/")[0]
    own = dig(home.config.data, "models", "providers", provider)
    listed = [each for each in dig(own, "models") or [] if f"{provider}/{dig(each, 'id')}" == home.model]
    scopes = [*(home.setting("models", name) for name in (home.model, f"{provider}/*")), *listed, own]
    chosen = {name for scope in scopes for name in names(dig(scope, "agentRuntime", "id"))} - {"auto"}
    claimed = _has_codex_plugin(home, program) if provider == "openai" else _may_leave(provider)
    return min(chosen - {"openclaw"}, default=provider if claimed and not chosen else "")
