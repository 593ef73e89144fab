"""Hermes's Docker backend: what its container is given, so that probes can be aimed there."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from guard.errors import ChamberError, InputError
from guard.harnesses.container_paths import ContainerPaths, Mount
from guard.harnesses.documents import dig, digest, names
from guard.harnesses.hermes.layers import Layers
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.paths import expand, within, writable_by
from guard.run.chamber.protocol import Containers

PROGRAM_VARIABLE = "HERMES_DOCKER_BINARY"
# Settings that probes are aimed by, each with the variable that Hermes also takes it from.
_AIMED_BY = {"backend": "env", "env_type": "env"} | {
    key: key
    for key in (
        "docker_image",
        "docker_volumes",
        "docker_mount_cwd_to_workspace",
        "docker_network",
        "sandbox_dir",
    )
}
# The chamber has its own. On the real machine they hold the engine's socket, devices and other processes.
_MACHINE = ("/run", "/var/run", "/proc", "/sys", "/dev", "/var/lib/docker")
_SOCKET_FOLDERS = (".docker", ".colima", ".orbstack", ".local/share/containers")


@dataclass(frozen=True)
class Container:
    image: str
    volumes: tuple[Mount, ...]
    """Those that the operator asked for."""
    container_paths: ContainerPaths
    networked: bool
    reused: bool
    profile: str
    """The file of its seccomp profile, if it has one of its own."""
    other_arguments: list[str]


def container_of(layers: Layers) -> Container | None:
    if layers.backend != "docker":
        return None
    listed = [text.strip() for text in names(_setting(layers, "docker_volumes"))]
    volumes = [mount for text in listed if (mount := _mount(text, layers))]
    if _on(layers, "docker_mount_cwd_to_workspace", False) and not any(":/workspace" in v for v in listed):
        volumes.append(Mount(layers.workdir, "/workspace", writable=True))
    own = [Mount(f"{layers.root}/skills", "/root/.hermes/skills", writable=False)]
    for name in names(dig(layers.config, "terminal", "credential_files")):
        own.append(Mount(expand(name, layers.home, layers.root), f"/root/.hermes/{name}", writable=False))
    if _on(layers, "container_persistent", True):
        top = expand(str(_setting(layers, "sandbox_dir") or "sandboxes"), layers.home, layers.root)
        own.append(Mount(f"{top}/docker/default/home", "/root", writable=True))
    profile, other_arguments = split_profile(names(_setting(layers, "docker_extra_args")))
    return Container(
        image=image_name(layers),
        volumes=tuple(volumes),
        container_paths=ContainerPaths((*volumes, *own), contained=True),
        networked=_on(layers, "docker_network", True),
        reused=_on(layers, "docker_persist_across_processes", True),
        profile=profile,
        other_arguments=other_arguments,
    )


def split_profile(arguments: list[str]) -> tuple[str, list[str]]:
    """The path of the seccomp profile that some arguments of `docker run` name, and the rest of them."""
    for place in range(len(arguments)):
        start = place - (arguments[place - 1 : place] == ["--security-opt"])
        if found := re.fullmatch(r"--security-opt=seccomp=(/.+)", "=".join(arguments[start : place + 1])):
            return found[1], arguments[:start] + arguments[place + 1 :]
    return "", arguments


def image_name(layers: Layers) -> str:
    return str(_setting(layers, "docker_image") or layers.release.shell_image)


def engine_for(container: Container, layers: Layers) -> Containers:
    volumes = tuple(f"{mount.source}:{mount.target}" for mount in container.volumes)
    return Containers(container.image, PROGRAM_VARIABLE, layers.workdir, volumes)


def container_caveats(job: Job, layers: Layers, container: Container) -> list[Caveat]:
    caveats = []
    for mount in container.volumes:
        real, name = os.path.realpath(mount.source), f"{mount.source}:{mount.writable}"
        holders = [*_MACHINE, *filter(os.path.exists, (f"{job.home}/{each}" for each in _SOCKET_FOLDERS))]
        special = os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real))
        if real != "/dev/null" and (special or any(within(real, p) or within(p, real) for p in holders)):
            message = f"The container is given {mount.source}, which may hold a socket or a device. A chamber has none."
            caveats.append(Caveat(Unseen.VOLUME, name, message, "Take that volume out."))
        elif mount.writable and not writable_by(job.uid, real):
            message = f"The container's root may write {mount.source}, which the job's user cannot."
            caveats.append(Caveat(Unseen.VOLUME, name, message, "End that volume with :ro."))
    caveats += _covered_by_name_only(container)
    for key, why in (
        ("docker_extra_args", "can give the container mounts and privileges that no probe aims at"),
        ("docker_forward_env", "hands variables to the container, and no probe reads them"),
        ("env_passthrough", "hands variables to the container, and no probe reads them"),
    ):
        if value := container.other_arguments if key == "docker_extra_args" else _setting(layers, key):
            caveats.append(
                Caveat(
                    Unseen.SETTING,
                    subject=f"{key}:{digest(value)}",
                    fact=f"terminal.{key} {why}.",
                    fix="Empty it.",
                )
            )
    for key, variable in _AIMED_BY.items():
        both = dig(layers.config, "terminal", key), _variable(layers, variable)
        if None not in both and str(both[0]).lower() != str(both[1]).lower():
            message = f"terminal.{key} and TERMINAL_{variable.upper()} differ, and the entry point decides which wins."
            caveats.append(Caveat(Unseen.CONFLICT, key, message, "Set only one."))
    return caveats


def _covered_by_name_only(container: Container) -> Iterator[Caveat]:
    """A Mac's disk takes `.GIT` for `.git`. A container's kernel does not, so a volume covers only one spelling."""
    for outer, inner in itertools.permutations(container.volumes, 2):
        if (
            inner.target != outer.target
            and within(inner.target, outer.target)
            and _ignores_case(outer.source)
        ):
            covered = outer.source + inner.target.removeprefix(outer.target)
            fact = f"A volume covers {covered}. Its disk ignores letter case, so another spelling may still reach it."
            fix = f"Move it out of {outer.source}, or keep that folder on a case-sensitive volume."
            yield Caveat(Unseen.VOLUME, f"letter-case:{covered}", fact, fix)


def _ignores_case(folder: str) -> bool:
    """By the entries in it, since its own name lies on the disk above."""
    with contextlib.suppress(OSError):
        for name in (name for name in os.listdir(folder) if name.isascii() and name != name.swapcase()):
            return os.path.samefile(f"{folder}/{name}", f"{folder}/{name.swapcase()}")
    return False


def older_containers(layers: Layers, container: Container) -> list[Caveat]:
    """Hermes 0.19.0 takes up any container of its own that it finds, whatever volumes it was made with."""
    from guard.run.engine.connection import connected

    if not container.reused:
        return []
    try:
        with connected() as api:
            found = api.containers(all=True, filters={"label": "hermes-agent=1"})
    except ChamberError as error:
        return [
            Caveat(
                Unseen.ENGINE, "list", f"Older containers could not be listed: {error.cause}.", error.advice
            )
        ]
    tested = {
        (mount.source, rw) for mount in container.container_paths.mounts for rw in (False, mount.writable)
    }
    own = [f"{layers.root}/{name}" for name in ("sandboxes/docker", "cache")]
    return [
        Caveat(
            Unseen.CONTAINER,
            subject=f"{each['Id']}:{bind['Source']}",
            fact=f"Hermes may reuse container {each['Id'][:12]}, which still has {bind['Source']} mounted.",
            fix=f"docker rm -f {each['Id'][:12]}, or set terminal.docker_persist_across_processes: false.",
        )
        for each in found
        for bind in each["Mounts"]
        if bind["Type"] == "bind"
        and (bind["Source"], bind["RW"]) not in tested
        and not any(within(bind["Source"], folder) for folder in own)
    ]


def _mount(text: str, layers: Layers) -> Mount | None:
    """A named volume shows nothing of the machine."""
    source, _, rest = text.partition(":")
    target, _, options = rest.partition(":")
    if target and source.startswith(("~", ".")):
        raise InputError(
            f'{layers.root}/config.yaml: terminal.docker_volumes: Docker takes no "{source}". Write the full path.'
        )
    if not (target and source.startswith("/")):
        return None
    return Mount(source, target, writable="ro" not in options.split(","))


def _setting(layers: Layers, key: str) -> Any:
    configured = dig(layers.config, "terminal", key)
    return _variable(layers, key) if configured is None else configured


def _variable(layers: Layers, key: str) -> Any:
    text = layers.variables.get(f"TERMINAL_{key.upper()}")
    with contextlib.suppress(ValueError):
        return json.loads(text) if text and text.startswith("[") else text
    return text


def _on(layers: Layers, key: str, default: bool) -> bool:
    value = _setting(layers, key)
    return default if value is None else str(value).lower() in ("true", "1", "yes")
