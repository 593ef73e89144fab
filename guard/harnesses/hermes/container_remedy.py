"""Where no confined shell can be made, as on a Mac, Hermes runs the job's commands in a container."""

import os
from typing import Any

from guard.harnesses.caches import cache_files
from guard.harnesses.confined_shell import FOLDER, Confinement, confinement_for
from guard.harnesses.documents import dig, names, put
from guard.harnesses.hermes import link_filter
from guard.harnesses.hermes.container import split_profile
from guard.harnesses.hermes.editor import Editor, edited_by
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.neighbours import is_shared
from guard.harnesses.remedy import Remedy, Trouble, pinned
from guard.policy.paths import within


def contained(trouble: Trouble, layers: Layers, online: bool) -> Remedy:
    made = confinement_for(trouble, f"{layers.root}/{FOLDER}", trouble.policy.workdir, network=False)
    files = {path: data for path, data in made.files().items() if path in made.kept}
    files |= cache_files(made.scratch)
    settings: dict[str, Any] = {
        "backend": "docker",
        "docker_network": online,
        "docker_volumes": _volumes(trouble, made, files),
        "docker_persist_across_processes": False,
    }
    if trouble.repositories:
        # Git works only in a repository of its own user's, and commits only with an author.
        settings["docker_run_as_host_user"] = True
        settings["docker_volumes"] += [f"{path}:/etc/gitconfig:ro" for path in trouble.plain_git_settings[:1]]
    own, others = split_profile(names(dig(layers.config, "terminal", "docker_extra_args")))
    path = f"{layers.root}/{FOLDER}/{link_filter.FILE}"
    # The operator's own profile may refuse more than ours does, so it is never replaced.
    if no_links := own in ("", path) and not trouble.makes_links:
        files[path] = link_filter.profile()
        settings["docker_extra_args"] = [*others, f"--security-opt=seccomp={path}"]

    def change(editor: Editor) -> None:
        for key, value in settings.items():
            put(editor.config, f"terminal.{key}", value)

    shared = (
        "Every job and chat of this profile gets that container. To spare them, give the job a profile first."
    )
    return Remedy(
        f"its commands in a container with {'no network and ' * (not online)}only the folders that it needs",
        lambda job_files: edited_by(trouble.job, change)(job_files) | files,
        takes="its commands' making of symbolic links" * no_links,
        note=shared * is_shared(layers),
    )


def _volumes(trouble: Trouble, made: Confinement, added: dict[str, bytes]) -> list[str]:
    """Each folder keeps its path, so the job's prompt stays true. An engine would make a missing one as root."""
    read = [path for path in trouble.needed("read") if not any(within(path, top) for top in made.written)]
    kept = [path for path in made.kept if os.path.exists(path) or path in added]
    hidden = [path for path in trouble.secrets_in([*made.written, *read]) if os.path.isfile(path)]
    volumes = {path: f"{path}:{path}" for path in (*made.written, *pinned([*kept, *hidden], made.written))}
    volumes |= {path: f"{path}:{path}:ro" for path in (*read, *kept)}
    volumes |= {path: f"/dev/null:{path}:ro" for path in hidden}
    return [volumes[path] for path in sorted(volumes)]
