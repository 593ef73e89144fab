"""The settings of a Hermes job that the lock covers, one key each."""

import os
from typing import Any

from guard.harnesses.documents import dig, digest, flatten, matches, names
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.job_scripts import feeding_jobs
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.skills import loaded_skills
from guard.harnesses.hooks import Code
from guard.policy.file import Job
from guard.policy.job_files import JobFiles, Purpose
from guard.policy.paths import expand, tilde, within
from guard.policy.reading import decode, parse_json

ALLOWLIST = "shell-hooks-allowlist.json"


def policy_keys(job: Job, job_files: JobFiles, layers: Layers, scripts: Code) -> dict[str, Any]:
    def layer(path: str) -> str:
        return os.path.relpath(path, layers.root) if within(path, layers.root) else tilde(path, job.home)

    keys = job_keys(layers.entry, layers.release.authored_fields) | {"launch:entry": job.table.entry}
    keys |= {"launch:desktop app": True} if layers.desktop else {}
    keys |= {"launch:served by": tilde(layers.gateway, job.home)} if layers.gateway != layers.root else {}
    keys |= {"launch:systemd": True} if layers.under_systemd else {}
    keys |= {f"env:{name}": value for name, value in layers.process.items()}
    for path, config in layers.configs.items():
        flat = flatten(config, f"{layer(path)}:").items()
        keys |= {key: value for key, value in flat if not matches(key, knowledge.INERT_KEYS)}
        # Such a release serves every profile whatever this key says, and its gateway writes the key at its start.
        if layers.release.serves_every_profile:
            keys.pop(f"{layer(path)}:gateway.multiplex_profiles", None)
    for path, env in layers.envs.items():
        keys |= flatten(env.values, f"{layer(path)}:")
    for path, data in layers.code.files.items():
        # A running gateway keeps its hooks, but reads a job's own limits for each call.
        kind = "own limits" if within(path, layers.limits.own_folder) else "hooks"
        keys[f"{layer(path)}:{kind}"] = digest([digest(data), path in layers.code.executables])
    # Where every hook is accepted unasked, the list decides nothing, and Hermes adds to it by itself.
    if layers.config.get("hooks_auto_accept") is not True and (hooks := approved_hooks(job_files, layers)):
        keys[f"{ALLOWLIST}:approved hooks"] = hooks
    for path, data in scripts.files.items():
        keys[f"job:script files.{layer(path)}"] = digest(data)
    for other in feeding_jobs(layers):
        keys[f"job:context_from.{other['id']}"] = digest(job_keys(other, layers.release.authored_fields))
    for skill, paths in loaded_skills(job_files, layers).items():
        keys[f"job:skill files.{skill}"] = digest(
            {layer(path): digest(job_files.read(path) or b"") for path in paths}
        )
    for path in prefill_files(layers):
        keys[f"job:prefill file.{layer(path)}"] = digest(job_files.read(path) or b"")
    # Free text can hold a secret that no pattern knows, so only its digest is kept.
    of_servers = ("mcp_servers.*.args", "mcp_servers.*.url") * (job_files.purpose is not Purpose.LOCK)
    return keys | {
        key: digest(keys[key]) for key in keys if matches(key, ("prompt", "skills.config", *of_servers))
    }


def prefill_files(layers: Layers) -> list[str]:
    configured = [dig(layers.config, *above, "prefill_messages_file") for above in ((), ("agent",))]
    named = names([layers.variables.get("HERMES_PREFILL_MESSAGES_FILE"), *configured])
    return [expand(name, layers.home, layers.root) for name in named if name]


def job_keys(entry: dict[str, Any], authored: frozenset[str]) -> dict[str, Any]:
    """Without the scheduler's bookkeeping. An unknown field is policy, unless the release lists those."""
    own = {
        name: value
        for name, value in entry.items()
        if not authored or name in authored or matches(name, knowledge.POLICY_JOB_FIELDS)
    }
    flat = flatten(own, "job:").items()
    # Hermes fills in empty fields as it likes. But after 0.19.0, an empty list of toolsets is not the same as none.
    kept = ((key, value) for key, value in flat if value or (key, value) == ("job:enabled_toolsets", []))
    return {key: value for key, value in kept if not matches(key, knowledge.INERT_JOB_FIELDS)}


def approved_hooks(job_files: JobFiles, layers: Layers) -> list[dict[str, Any]]:
    path = f"{layers.root}/{ALLOWLIST}"
    document = parse_json(decode(job_files.read(path) or b"{}", job_files.name(path)), job_files.name(path))
    approvals = dig(document, "approvals")
    listed = approvals if isinstance(approvals, list) else []
    return [layers.scrubber.data({key: dig(item, key) for key in ("event", "command")}) for item in listed]
