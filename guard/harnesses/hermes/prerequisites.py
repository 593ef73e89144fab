"""What the real job needs in order to start, where a chamber has a mock that is always there."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

import yaml

from guard.harnesses.coding.agents import header
from guard.harnesses.documents import dig, digest, matches, names, table
from guard.harnesses.hermes.caveats import has_skill_tools
from guard.harnesses.hermes.job_scripts import needs_own_python, own_python, scripts_of
from guard.harnesses.hermes.knowledge import CONNECTION_KEYS, PLATFORMS, STAGED_SERVER_KEYS
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.overview import has_toolset
from guard.harnesses.hermes.prerun import is_shell_script, runs_from_scripts
from guard.harnesses.hermes.skills import named_skills, unattached_skills
from guard.harnesses.hermes.surroundings import unset_variables
from guard.harnesses.history_files import database
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs
from guard.policy.needs import Need
from guard.policy.paths import expand, tilde
from guard.policy.prompts import asking

_EFFECT = "Hermes after 0.19.0 does not start such a job."
_RECALLS = {
    "memory": re.compile(
        r"(?ia)\bremember (what|which|them|it|the)\b|\b(to|in|from|your) memory\b(?! us)|记住|记忆"
    ),
    "session_search": re.compile(
        r"(?ia)\b(our|past|previous|recent|earlier|yesterday's|today's) (conversations?|chats?|sessions?)\b"
        r"|\b(conversations?|chats?) we had\b|\b(chat|conversation|session) history\b|(对话|聊天|会话)(记录|历史)"
    ),
}
_OTHER_LANGUAGE = re.compile(rb"#!.*\b((ba|da|z)?sh|node|ruby|perl)\b")


def missing_prerequisites(
    job: Job, job_files: JobFiles, layers: Layers, needs: list[Need]
) -> Iterator[Caveat]:
    yield from _needed_servers(layers, needs)
    if layers.gateway != layers.root and os.path.exists(f"{layers.root}/gateway.parked"):
        fact = "The job's profile is parked, so no gateway runs its jobs."
        yield Caveat(Unseen.SETTING, "parked", fact, "Start it again with `hermes -p PROFILE gateway start`.")
    if layers.entry.get("workdir") and not os.path.isdir(layers.workdir):
        name = tilde(layers.workdir, layers.home)
        fact = f"The job's workdir, {name}, is no folder. Hermes would run the job in its own folder instead."
        yield Caveat(
            Unseen.PLACE, f"workdir:{name}", fact, "Restore that folder, or correct the job's workdir."
        )
    yield from () if layers.script_only else _script_caveats(job_files, layers)
    yield from _open_platforms(layers) if job.table.entry == "gateway" else ()
    for skill in set(named_skills(job_files, layers)) & set(names(dig(layers.config, "skills", "disabled"))):
        fact = f"The job's skill {skill} is disabled, so the job would run without it."
        yield Caveat(Unseen.SETTING, f"skill:{skill}", fact, "Enable it, or take it from the job.")
    for skill in [] if has_skill_tools(layers) else unattached_skills(job_files, layers):
        fact = f"The job's prompt asks for the skill {skill}, which is not attached, and no tool can open it."
        yield Caveat(
            Unseen.SETTING, f"unattached:{skill}", fact, "Attach it with `hermes cron edit --add-skill`."
        )
    yield from () if layers.script_only else (*_recollection(layers), *_notepad(layers))
    if not layers.release.has_preflight:
        return
    for name in layers.delivery_targets:
        if name in PLATFORMS and not _is_set_up(name, layers):
            fact = f"The job delivers to {name}, which none of its settings sets up. {_EFFECT}"
            yield Caveat(
                Unseen.SETTING, f"platform:{name}", fact, "Run `hermes setup`, or deliver elsewhere."
            )
        elif name in PLATFORMS and not _has_chat(name, layers):
            fact = f"The job delivers to {name}, and neither it nor the settings name a chat there."
            fix = f"Deliver to {name}:CHAT, or set a home channel."
            yield Caveat(Unseen.SETTING, f"chat:{name}", fact, fix)
    for skill, paths in named_skills(job_files, layers).items():
        for lack in (lack for path in paths for lack in _lacks(job_files.read(path) or b"", layers)):
            fact = f"The job's skill {skill} needs {lack}, which is missing. {_EFFECT}"
            yield Caveat(
                Unseen.SETTING, f"skill:{skill}:{lack}", fact, "Provide it, or take that skill from the job."
            )


def _recollection(layers: Layers) -> Iterator[Caveat]:
    """No need stands for these tools, since what they reach is every chat's."""
    asked = ". ".join(asking(str(layers.entry.get("prompt"))))
    for toolset, words in _RECALLS.items():
        works = toolset != "memory" or layers.release.jobs_get_memories
        if works and not has_toolset(layers, toolset) and (found := words.search(asked)):
            fact = f'The job\'s prompt says "{found[0]}", and the job lacks the toolset {toolset}.'
            fix = (
                "Have the job keep and read its notes in a file of its own. "
                f"Or try `--grant toolset:{toolset}`, and accept what that reaches."
            )
            yield Caveat(Unseen.SETTING, f"recall:{toolset}", fact, fix)


def _notepad(layers: Layers) -> Iterator[Caveat]:
    """Once it has an entry, Hermes tells the job to keep it with a command that takes the whole profile."""
    if has_toolset(layers, "terminal") and layers.backend == "local" and not layers.code.wrappers:
        return
    job_id = str(layers.entry.get("id"))
    if database(f"{layers.root}/cron/notepad.db", [])(
        "select 1 from cron_notepad where job_id = ? limit 1", job_id
    ):
        fact = "The job has a notepad, and cannot run `hermes cron notepad` to update it."
        fix = (
            f"Have it keep those notes in a file. Then: hermes cron notepad {shlex.quote(job_id)} delete KEY"
        )
        yield Caveat(Unseen.SETTING, "notepad", fact, fix)


def serves_chats(layers: Layers) -> bool:
    return any(_is_set_up(platform, layers) for platform in PLATFORMS)


def chat_caveats(job: Job, layers: Layers, needs: list[Need]) -> Iterator[Caveat]:
    folder = layers.chat_folder
    if folder and serves_chats(layers) and is_the_jobs(job, needs, layers.workdir, folder):
        name = tilde(folder, job.home)
        fact = f"The gateway's chats start in {name}, and follow any AGENTS.md that the job leaves there."
        yield Caveat(
            Unseen.PLACE, f"chats:{name}", fact, "Move terminal.cwd, and give the job a workdir of its own."
        )


def _needed_servers(layers: Layers, needs: list[Need]) -> Iterator[Caveat]:
    """A mock goes without some keys. Under `trust: untrusted`, a call depends on what the real server says."""
    for server in dict.fromkeys(need.value.partition("/")[0] for need in needs if need.kind == "mcp"):
        entry = table(layers.config, "mcp_servers", server)
        yield from unset_variables(layers, server)
        for key in ("client_cert", "client_key", "ssl_verify"):
            named = (each for each in names(entry.get(key)) if each.startswith(("/", "~")))
            for path in (each for each in named if not os.path.exists(expand(each, layers.home, "/"))):
                fact = f"The {key} of MCP server {server}, {tilde(path, layers.home)}, is missing."
                yield Caveat(
                    Unseen.SERVER, f"{key}:{server}", fact, "Restore that file, or correct the setting."
                )
        for cwd in names(entry.get("cwd")) if layers.release.starts_servers_in_the_job else ():
            if not os.path.isdir(folder := expand(cwd, layers.home, layers.home)):
                fact = f"MCP server {server} is to start in {tilde(folder, layers.home)}, which is no folder."
                yield Caveat(Unseen.SERVER, f"cwd:{server}", fact, "Restore that folder, or correct `cwd`.")
        for key, value in entry.items():
            if not matches(f":{key}", (*STAGED_SERVER_KEYS, *CONNECTION_KEYS)):
                fact = f"The mock of {server} ran without its setting `{key}`, which may stop a needed call."
                fix = "Remove that key, or see the job call that server for real."
                yield Caveat(Unseen.SETTING, f"server:{server}:{key}:{digest(value)}", fact, fix)


def _has_chat(platform: str, layers: Layers) -> bool:
    start = platform.removesuffix("bot").upper()
    homes = (name for name, value in layers.variables.items() if value and "_HOME_" in name)
    in_config = re.search(rf"(?i)home_channel|{start}_HOME_", repr(layers.configs))
    return bool(layers.delivery_targets[platform] or in_config) or any(
        name.startswith(start) for name in homes
    )


def _script_caveats(job_files: JobFiles, layers: Layers) -> Iterator[Caveat]:
    """Hermes goes on without a script's data, and never starts a job whose monitor fails."""
    for path in scripts_of(layers.entry, layers):
        name, python = tilde(path, layers.home), layers.entry.get("interpreter")
        if not os.path.isfile(path) and path not in job_files.overlay:
            fact = f"The job's script, {name}, is missing."
            yield Caveat(Unseen.PROGRAM, f"script:{name}", fact, "Restore it, or take it out of the job.")
        elif not runs_from_scripts(path, layers):
            fact = f"Hermes refuses the job's script, {name}, since it leads out of the folder for scripts."
            yield Caveat(Unseen.PROGRAM, f"script:{name}", fact, "Put the file itself there, and not a link.")
        elif not is_shell_script(path) and _OTHER_LANGUAGE.match(job_files.read(path) or b""):
            fact = f"Hermes runs {name} with Python, whatever its first line says."
            yield Caveat(
                Unseen.PROGRAM, f"script:{name}", fact, "Start it from a script whose name ends in .sh."
            )
        if python and not (is_shell_script(path) or own_python(layers.entry, layers)):
            fact = f"The job's `interpreter`, {python}, is not the full path of a Python that is there."
            yield Caveat(Unseen.PROGRAM, f"interpreter:{python}", fact, "Correct it with `hermes cron edit`.")
    if needs_own_python(layers):
        name = tilde(layers.workdir, layers.home)
        fact = f"Hermes starts the job's script with `python -c` in {name}, outside any sandbox, and so would run a "
        fix = "Give the job a Python of its own, with `hermes cron edit --interpreter`."
        yield Caveat(
            Unseen.PROGRAM, f"script-start:{name}", f"{fact}types.py that the job leaves there.", fix
        )


def _open_platforms(layers: Layers) -> Iterator[Caveat]:
    """A gateway does not start with a chat that is open to all, unless it is told to allow all users."""

    def is_on(name: str) -> bool:
        return layers.variables.get(name, "").lower() in ("true", "1", "yes")

    for name, value in layers.variables.items():
        found = re.fullmatch(r"([A-Z]+)_(DM|GROUP)_POLICY", name)
        if found and value.lower() == "open" and is_on(f"{found[1]}_ENABLED"):
            allowing = f"{found[1]}_ALLOW_ALL_USERS"
            if not (is_on(allowing) or is_on("GATEWAY_ALLOW_ALL_USERS")):
                fact = f"The gateway does not start while {name} is open and {allowing} is not set."
                yield Caveat(Unseen.SETTING, f"platform:{name}", fact, "Set that policy to `allowlist`.")


def _is_set_up(platform: str, layers: Layers) -> bool:
    """Any setting of the platform counts, other than the chat to deliver to. Whether a key works is not tried."""
    starts = ("TWILIO_", "SMS_") if platform == "sms" else (f"{platform.removesuffix('bot').upper()}_",)
    variables = (name for name, value in layers.variables.items() if value and "_HOME_" not in name)
    places = [(*above, platform) for above in ((), ("platforms",), ("gateway", "platforms"))]
    tables = (dig(config, *place) for config in layers.configs.values() for place in places)
    configured = any(dig(each, key) for each in tables for key in ("enabled", "token", "extra"))
    return configured or any(name.startswith(starts) for name in variables)


def _lacks(skill: bytes, layers: Layers) -> Iterator[str]:
    try:
        declared = yaml.safe_load(header(skill))
    except yaml.YAMLError:
        return
    for name in _listed(dig(declared, "required_credential_files"), "path"):
        if not os.path.isfile(path := expand(name, layers.home, layers.root)):
            yield tilde(path, layers.home)
    variables = _listed(dig(declared, "required_environment_variables"), "name")
    yield from (name for name in variables if not layers.variables.get(name))


def _listed(entries: Any, key: str) -> list[str]:
    """Each entry is a name, or a table that has one."""
    required = [each for each in entries if not dig(each, "optional")] if isinstance(entries, list) else []
    return names([dig(each, key) or each for each in required])
