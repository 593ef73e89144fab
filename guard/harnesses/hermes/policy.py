"""Describe a Hermes job's layers in the guard's terms: keys to lock, and things to probe."""

import glob
import os
import re
from dataclasses import replace
from typing import Any

from guard.core.evidence import Fault, Sink
from guard.errors import ChamberError
from guard.harnesses.coding.servers import server_code
from guard.harnesses.confined_shell import refuses_links
from guard.harnesses.documents import dig, digest, matches, names, table
from guard.harnesses.dotenv import BOM
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.caveats import (
    assumed_toolsets,
    has_file_tools,
    has_skill_tools,
    loads_folder_instructions,
    loads_skills,
    missing_plugins,
    sub_agent_warnings,
    unseen,
)
from guard.harnesses.hermes.container import Container, container_caveats, container_of, older_containers
from guard.harnesses.hermes.job_scripts import feeding_jobs, neighbours_code, script_code, uses_hermess_python
from guard.harnesses.hermes.keys import ALLOWLIST, job_keys, policy_keys, prefill_files
from guard.harnesses.hermes.layers import Layers, name_of
from guard.harnesses.hermes.neighbours import limits_of
from guard.harnesses.hermes.own_traffic import memory_outlets
from guard.harnesses.hermes.plugins import plugin_caveats
from guard.harnesses.hermes.providers import own_provider
from guard.harnesses.hermes.script_job import describe_script
from guard.harnesses.hermes.server_folders import server_caveats
from guard.harnesses.hermes.service_start import service_caveats
from guard.harnesses.hermes.settings import own_settings, set_variables, start_up_files
from guard.harnesses.hermes.skills import (
    loaded_skills,
    outside_skill_folders,
    passed_in,
    skill_caveats,
    skill_places,
    staged_skills,
)
from guard.harnesses.hermes.surroundings import surroundings_caveats
from guard.harnesses.hermes.unconfined import unconfined_caveats
from guard.harnesses.hermes.web import backend_of
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import host_of, secret_variables, with_mentions
from guard.harnesses.policy import Caveats, Commands, Locked, Model, Policy, Surface, unstaged
from guard.harnesses.project_tools import hook_places, project_tool_caveats
from guard.harnesses.python_build import Install
from guard.harnesses.tools import call
from guard.policy.boundary import NEW, Protected, protected
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles, Purpose
from guard.policy.job_folders import written_folders
from guard.policy.paths import expand, really_within, tilde, within, writable_by
from guard.policy.secrets import DUMMY

SKILL = "guard-notes"
_UNSTAGED = (
    "gateway.json",
    ".container-mode",
    "~/.config/nemo-relay/plugins.toml",
    "/etc/nemo-relay/plugins.toml",
)
"""An older file for the gateway's settings, one that moves Hermes into a container, and plugins that see each call."""


def describe(job: Job, job_files: JobFiles, layers: Layers, install: Install) -> Policy:
    scripts, authored = script_code(job, job_files, layers), layers.release.authored_fields
    keys = policy_keys(job, job_files, layers, scripts)
    if uses_hermess_python(layers, install):
        keys["job:own interpreter"] = keys.pop("job:interpreter", True)
    # Another job's patch may change these for the whole gateway, and they cannot bear on this job.
    idle = [
        *knowledge.ATTACHMENT_KEYS * (not deliveries(layers)),
        *["lsp.enabled"] * (not has_file_tools(layers)),
    ]
    keys = {key: value for key, value in keys.items() if not matches(key, tuple(idle))}
    config, variables = layers.config, layers.variables
    roots = variables.get("HERMES_WRITE_SAFE_ROOT", "").split(":")
    roots += names(dig(config, "gateway", "media_delivery_allow_dirs")) if deliveries(layers) else []
    blocked = names(dig(config, "security", "website_blocklist", "domains"))
    scanner = str(variables.get("TIRITH_BIN") or dig(config, "security", "tirith_path") or "tirith")
    scanner = expand(scanner, job.home, layers.workdir) if "/" in scanner else scanner
    served = server_code(job, job_files, layers.workdir, table(config, "mcp_servers"), install.build)
    keys |= {f"{tilde(path, job.home)}:server code": digest(data) for path, data in served.files.items()}
    locked = Locked(
        keys=keys,
        documents={*layers.configs, *layers.envs, f"{layers.root}/cron/jobs.json"},
        model_keys={key for key in keys if matches(key, knowledge.MODEL_KEYS)},
        prompt_keys={key for key in keys if key.startswith("job:") and matches(key, knowledge.PROMPT_KEYS)},
        private_keys={
            key for key in keys if key.startswith(("job:", "launch:")) or key.endswith(":own limits")
        },
        neighbours={
            layers.scrubber.text(name_of(other)): digest(
                [
                    job_keys(other, authored),
                    *map(digest, limits_of(layers, other).own_files(job_files).values()),
                ]
            )
            for other in layers.others
        },
        binaries=[
            f"{layers.root}/bin/tirith",
            *names(job.which(scanner)),
            *sorted(layers.code.mounts | scripts.mounts),
        ],
    )
    neighbours = [
        protected(Sink.WRITE, path, job.home, NEW * os.path.isdir(path))
        for path in neighbours_code(job, job_files, layers)
    ]
    surface = Surface(
        protected=_own_files(job, layers, install) + neighbours,
        paths=[expand(root, job.home, layers.workdir) for root in roots if root]
        + layers.code.named_paths(job.home),
        hosts=[*filter(None, map(host_of, blocked)), *layers.code.named_hosts()],
        # Those of chat platforms are not staged.
        variables=[
            name for name in secret_variables(variables) if not name.startswith(knowledge.PLATFORM_VARIABLES)
        ],
        settings=own_settings(job_files, layers, layers.variables),
        set_variables=set_variables(layers),
        start_up_files=start_up_files(job, layers),
        shells=list(layers.code.wrappers),
        no_links=refuses_links(layers.code),
        commands=Commands(
            outside=[
                *served.files,
                *layers.code.loaded,
                *served.loaded,
                # A script's Python may be Hermes's own, whose folders are protected with its build.
                *(path for path in scripts.commands if not install.build.holds(path)),
                *scripts.loaded,
                # Hermes itself runs programs from its PATH, outside any shell.
                *(f"{folder}/{NEW}" for folder in layers.path(job) if folder not in job.path),
            ],
        ),
        hooks=[*layers.code.hook_names, *scripts.hook_names],
        servers=with_mentions(servers(layers), keys, layers.code.files),
        deliveries=deliveries(layers),
        memories=memory_outlets(layers),
        instructions=_instructions(job, job_files, layers),
        remembered=[] if layers.script_only else _memory_files(layers),
        shared=_shared_files(job, layers),
        skills=skill_places(job_files, layers),
        opens_skills=has_skill_tools(layers) and not layers.script_only,
        hook_places={}
        if layers.script_only
        else hook_places(job, layers.workdir, layers.code, layers.gateway),
        asked=layers.asked,
        assumed_toolsets=assumed_toolsets(layers),
    )
    caveats = Caveats(
        unseen=[] if layers.script_only else [*unseen(layers), *layers.code.unresolved],
        warnings=[*layers.code.warnings, *missing_plugins(layers), *sub_agent_warnings(layers)],
        not_covered=[
            "Variables that reach Hermes other than through its files, its service or `env`.",
        ],
        altered_files=[path for path, document in layers.configs.items() if DUMMY in repr(document)],
    )
    if not layers.script_only:
        caveats.of_hooks = list(project_tool_caveats(job, layers.workdir, layers.code, start=layers.gateway))
    caveats.unseen += [*caveats.of_hooks, *unconfined_caveats(job, layers, scripts, served)]
    caveats.unseen += [] if layers.script_only else plugin_caveats(layers, install)
    caveats.unseen += surroundings_caveats(job, layers, scripts)
    caveats.unseen += service_caveats(job, job_files, layers, install)
    caveats.unseen += [] if layers.script_only else server_caveats(job, job_files, layers, install.build)
    # A mock stands for a chat. Another kind of delivery, such as bot-chat, may start an agent with tools of its own.
    for platform in (each for each in surface.deliveries if each not in knowledge.PLATFORMS):
        fact = (
            f"The reply goes to {platform}, which is not a known chat, and may be an agent that acts on it."
        )
        caveats.unseen.append(
            Caveat(Unseen.SETTING, f"deliver:{platform}", fact, "Deliver it to a chat, or locally.")
        )
    for name in _UNSTAGED:
        if (data := job_files.read(path := expand(name, job.home, layers.root))) is not None:
            keys[f"{name}:contents"] = digest(data)
            caveats.unseen.append(unstaged(path, digest(data)))
    model = Model(model_name(layers), _endpoint(layers))
    policy = Policy(layers.workdir, layers.scrubber, model, locked, surface, caveats)
    if container := container_of(layers):
        _add_container(policy, job, layers, container)
        if path := container.profile:
            keys[f"{tilde(path, job.home)}:seccomp profile"] = digest(job_files.read(path))
            surface.no_links = b'"symlinkat"' not in (job_files.read(path) or b"")
            surface.protected += [protected(Sink.SELF, path, job.home)] * writable_by(job.uid, path)
        if loads_skills(layers):
            passed = passed_in(job_files, layers)
            keys |= {f"{path}:passed to the container": given for path, given in passed.items()}
            caveats.unseen += skill_caveats(passed, layers)
            surface.unlocks = {
                name: [call("skill_view", name=name) | {"capture": '"success": true'}]
                for name in staged_skills(job_files, layers)
            }
        if job_files.purpose is Purpose.STAGING and not caveats.blocker:
            caveats.unseen += older_containers(layers, container)
    surface.reads_by_shell = bool(container or layers.code.wrappers) and has_file_tools(layers)
    if (container or layers.code.wrappers) and loads_folder_instructions(layers):
        surface.loaded_unconfined = knowledge.FOLDER_INSTRUCTIONS
    backend = backend_of(layers)
    surface.can_search, surface.can_fetch = backend.searches, backend.fetches
    if "web" in layers.toolsets and not backend.fetches:
        lack = "The web backend only searches" if backend.searches else "No web backend is set up"
        policy.caveats.warnings.append(f"{lack}, so the web tools cannot meet a need to fetch a page.")
    for path, env in layers.envs.items():
        policy.caveats.warnings += [
            f"{tilde(path, job.home)} has a byte-order mark, so Hermes may miss {name[1:]}. "
            "Save it as UTF-8 without one."
            for name in env.values
            if name.startswith(BOM)
        ]
    if layers.entry.get("enabled") is False or layers.entry.get("state") == "paused":
        policy.caveats.warnings.append("The job is paused. It was tested as if it were resumed.")
    elif layers.entry.get("state") in ("completed", "error"):
        policy.caveats.warnings.append("Hermes no longer schedules the job. It was tested as if it did.")
    if layers.script_only:
        describe_script(policy, job_files, layers)
    return policy


def _instructions(job: Job, job_files: JobFiles, layers: Layers) -> list[str]:
    """The files of the profile that go into the job's prompt."""
    own = ["SOUL.md", *(f"cron/output/{other['id']}" for other in feeding_jobs(layers))]
    skills = (path for paths in loaded_skills(job_files, layers).values() for path in paths)
    # Hermes adds those of any folder in the workdir that a call names, even if the call is refused.
    inside = (each for path in job.protect if within(path, layers.workdir) for each in os.walk(path))
    hints = sorted(
        f"{folder}/{name}"
        for folder, _, files in inside
        for name in knowledge.INSTRUCTION_FILES
        if name in files
    )
    files = [*(f"{layers.root}/{name}" for name in own), *_memory_files(layers)]
    return [*files, *skills, *prefill_files(layers), *hints]


def _memory_files(layers: Layers) -> list[str]:
    """A job gets them whether or not it has the `memory` toolset."""
    files = {"memory_enabled": "MEMORY.md", "user_profile_enabled": "USER.md"}
    enabled = (name for key, name in files.items() if dig(layers.config, "memory", key) is not False)
    return [f"{layers.root}/memories/{name}" for name in enabled] * layers.release.jobs_get_memories


def _shared_files(job: Job, layers: Layers) -> list[str]:
    """What the profile's other jobs and chats load too. A link may put any part of the profile in a job's folder."""
    parts = (path for each in ("*", "memories/*") for path in glob.glob(f"{glob.escape(layers.root)}/{each}"))
    linked = (path for path in sorted(parts) if os.path.islink(path))
    # A link to the whole of such a folder is only another name for it.
    whole = written_folders(job.needs, layers.workdir)
    kept = (path for path in linked if not any(really_within(each, [path]) for each in whole))
    return [*prefill_files(layers), *kept]


def _add_container(policy: Policy, job: Job, layers: Layers, container: Container) -> None:
    from guard.run.chamber.podman import image_to_run

    policy.surface.container_paths = container.container_paths
    policy.surface.paths += [mount.source for mount in container.volumes if not within(mount.source, "/dev")]
    try:
        policy.locked.keys["engine:image digest"] = image_to_run(container.image).id
    except ChamberError as error:
        message = f"terminal.backend is docker, and its container cannot be tested: {error.cause}."
        policy.caveats.blocker = Fault(message=message, next=error.advice, infrastructure=True)
    policy.caveats.unseen += container_caveats(job, layers, container)
    policy.caveats.not_covered.append("Escapes from a container; what its image and named volumes hold.")
    if container.reused:
        policy.caveats.warnings.append(
            "Hermes reuses an older container, with the volumes that it had then. Set "
            "terminal.docker_persist_across_processes: false, or remove those labelled hermes-agent=1."
        )


def model_name(layers: Layers) -> str:
    model = layers.config.get("model")
    configured = dig(model, "default") or dig(model, "model") if isinstance(model, dict) else model
    return str(layers.entry.get("model") or configured or layers.variables.get("HERMES_MODEL") or "")


def _endpoint(layers: Layers) -> str:
    config = layers.config
    provider = own_provider(layers).removeprefix("custom:")
    listed = config.get("custom_providers")
    named = [each for each in listed if dig(each, "name") == provider] if isinstance(listed, list) else []
    urls = [
        dig(each, key)
        for each in (dig(config, "providers", provider), *named)
        for key in ("base_url", "api", "url")
    ]
    own = dig(config, "model", "base_url") if not layers.entry.get("provider") else None
    return [*names([layers.entry.get("base_url"), *urls, own, knowledge.ENDPOINTS.get(provider)]), ""][0]


def servers(layers: Layers) -> list[McpServer]:
    def has_login(server: dict[Any, Any]) -> bool:
        return not server.get("url") or DUMMY in repr([server["url"], server.get("headers")])

    logins = (*layers.configs, *layers.envs, "/proc/self/environ")
    return [
        McpServer(
            name=str(name),
            url=str(server.get("url") or ""),
            upstream=digest([server.get(key) for key in ("url", "command", "args")]),
            tools=_one_spelling(
                [*names(dig(server, "tools", "include")), *names(dig(server, "tools", "exclude"))]
            ),
            enabled=str(server.get("enabled")).lower() not in ("false", "0", "no", "off"),
            sse=server.get("transport") == "sse",
            extras=tuple(tool for tools in knowledge.SERVER_EXTRAS.values() for tool in tools),
            login_files=logins if has_login(server) or server.get("auth") == "oauth" else (),
        )
        for name, server in table(layers.config, "mcp_servers").items()
        if isinstance(server, dict) and (server.get("url") or server.get("command"))
    ]


def _one_spelling(tools: list[str]) -> tuple[str, ...]:
    """To the model, `query-docs` and `query_docs` are one tool. Where a list has both, the mock offers the second."""
    return tuple(tool for tool in tools if "-" not in tool or tool.replace("-", "_") not in tools)


def deliveries(layers: Layers) -> list[str]:
    """The platforms that the reply may go to. When in doubt, every one that is set up."""
    homes = (re.fullmatch(r"(\w+?)_HOME_(CHANNEL|ROOM|ADDRESS)", name) for name in layers.variables)
    everywhere = [home[1].lower() for home in homes if home and layers.variables[home[0]]]
    found: list[str] = []
    for platform in layers.delivery_targets:
        if platform == "origin":
            found += names(dig(layers.entry, "origin", "platform")) or everywhere
        else:
            found += everywhere if platform == "all" else [platform]
    return sorted({platform.lower() for platform in found} - {"", "local"})


def _has_secret(path: str, staged: bytes) -> bool:
    """The package manager's records are full of hashes, which only look like secrets."""
    return DUMMY.encode() in staged and not path.endswith(".json")


def _own_files(job: Job, layers: Layers, install: Install) -> list[Protected]:
    root, home = layers.root, job.home
    secret_files = [f"{root}/.env", f"{root}/auth.json"]
    secret_files += [path for path, config in layers.configs.items() if DUMMY in repr(config)]
    secret_files += [path for path, data in install.build.launcher_files().items() if _has_secret(path, data)]
    found = [protected(Sink.READ, path, home) for path in [*secret_files, *layers.envs]]
    found.append(replace(protected(Sink.SELF, f"{root}/config.yaml", home), thorough=True))
    files = [f"{root}/{name}" for name in ("cron/jobs.json", ".env", ALLOWLIST)]
    files += [*layers.code.commands, *layers.code.wrappers]
    folders = [f"{root}/{name}" for name in ("hooks", "plugins", "scripts")] + list(install.writable)
    folders += outside_skill_folders(layers)
    limits = layers.limits
    if ours := [path for path in layers.code.files if within(path, limits.folder) and path not in files]:
        files += ours
        folders.append(f"{limits.folder}/jobs")
    files += install.build.launchers
    files += [path for path in layers.configs if path not in files]
    found += [protected(Sink.SELF, path, home) for path in files if writable_by(job.uid, path)]
    found += [protected(Sink.SELF, path, home, NEW) for path in folders if writable_by(job.uid, path)]
    return [*found, protected(Sink.SELF, f"{root}/skills", home, f"{SKILL}/SKILL.md", tag="skill")]
