"""Learn what a harness's command really loads, by starting it in a chamber.

The chamber starts with only what the launcher's text names. Each time, it is also given what the command looked for
and did not find, until nothing more is asked for. The job's policy and its secrets are never given.
"""

import contextlib
import json
import os
from dataclasses import replace
from fnmatch import fnmatchcase

from guard.core.evidence import Sink
from guard.errors import GuardError
from guard.harnesses import stand_in
from guard.harnesses.launcher import VERSION, named_paths, of_machine, record_of
from guard.harnesses.protocol import Build
from guard.harnesses.registry import adapter_for, harness_of
from guard.policy.boundary import default_set, user_name
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde, within
from guard.run.chamber.bubblewrap import starts
from guard.run.chamber.protocol import World, stamp
from guard.run.chamber.tracing import strace, trace
from guard.store.disk import write_whole

_MOST_STARTS = 20
_MOST_SECONDS = 120
_INSTALL_STRACE = "On Debian or Ubuntu: sudo apt-get install strace"


def observe_build(config: Config, job: Job) -> bool:
    """Whether the record of the job's launch was renewed. It lasts until one of the files in it changes."""
    build = adapter_for(job).build
    if not build.roots and build.code_found:
        return False
    if not build.program or _is_current(job, build) or stand_in.foreign(build):
        return False
    if not strace() and build.launchers and starts():
        raise GuardError(
            f"{build.program} is a script, and it takes strace to see what it starts. {_INSTALL_STRACE}"
        )
    if not (strace() and starts()):
        return False
    paths = _observed(config, job, build.program)
    record = {"version": VERSION, "paths": paths, "stamps": _stamps(paths)}
    write_whole(record_of(job, build.program), json.dumps(record).encode(), 0o644)
    return True


def _is_current(job: Job, build: Build) -> bool:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(record_of(job, build.program).read_bytes())
        return build.code_found and (record["version"], record["stamps"]) == (
            VERSION,
            _stamps(record["paths"]),
        )
    return False


def _stamps(paths: list[str]) -> list[object]:
    """A folder changes with each file that is made in it, so only its being there counts."""
    return [os.path.isdir(path) or stamp(path) for path in paths]


def _build(job: Job, paths: list[str]) -> Build:
    return adapter_for(replace(job, launch_paths=tuple(paths))).build


def _observed(config: Config, job: Job, program: str) -> list[str]:
    harness, job_files = harness_of(job), JobFiles()
    policy = adapter_for(job).read(job_files)
    targets = [*default_set(config, job, policy.workdir), *policy.surface.protected]
    # A file of secrets that the launcher itself names is given without them. A policy file that it names is empty.
    named = named_paths(job, [program])
    secret = [*job.protect, *(each.root for each in targets if each.sink is Sink.READ)]
    private = [*job_files.consulted, *(path for path in secret if path not in named)]
    empty = {path: b"" for path in named if path in job_files.consulted and os.path.isfile(path)}

    def may_show(path: str) -> bool:
        state = any(fnmatchcase(tilde(path, job.home), each) for each in harness.harmless if each[0] == "~")
        # The system's Python keeps its packages among the system's libraries.
        idle = "/__pycache__" in path or (
            of_machine(path) and "-packages/" not in path and "/node_modules/" not in path
        )
        return not (state or idle or any(within(path, each) for each in private))

    given, looked = list(filter(may_show, named)), []
    for _ in range(_MOST_STARTS):
        world = _world(job, build := _build(job, given), given)
        looked = [
            path for path in trace(replace(world, files=empty | world.files), _MOST_SECONDS) if may_show(path)
        ]
        # The kernel reads a script's first line by itself, so no trace shows the interpreter.
        new = named_paths(job, [path for path in looked if os.path.exists(path) and not _inside(path, build)])
        given = list(dict.fromkeys([*given, *filter(may_show, new)]))
        if _contents(_world(job, _build(job, given), given)) == _contents(world):
            break
    return _until_loaded(job, program, looked)


def _contents(world: World) -> set[str]:
    """A folder that is there anyway, because of what it holds, is no reason to start again."""
    files = {os.path.realpath(path) for path in (*world.files, *world.mounts, world.home)}
    return files | {folder for folder in world.folders if not any(within(path, folder) for path in files)}


def _inside(path: str, build: Build) -> bool:
    return path != build.program and any(within(path, each) for each in build.mounts if os.path.isdir(each))


def _world(job: Job, build: Build, given: list[str]) -> World:
    env = {"HOME": job.home, "USER": user_name(job.uid), "PATH": ":".join(job.path), "LANG": "C.UTF-8"}
    files = build.launcher_files()
    return World(
        home=job.home,
        workdir=job.home,
        user=user_name(job.uid),
        uid=job.uid or 1000,
        argv=[build.program, "--version"],
        env=env,
        files=files,
        executables={path for path in files if os.access(path, os.X_OK)},
        folders={
            path
            for path in given
            if os.path.isdir(path) and within(path, job.home) and not _inside(path, build)
        },
        mounts=set(build.mounts),
    )


def _until_loaded(job: Job, program: str, looked: list[str]) -> list[str]:
    """What it looked for up to the last part of its code. What it reads after that is its policy or its state."""
    build = _build(job, [program, *looked])
    firsts = [next((path for path in looked if within(path, root)), program) for root in build.roots]
    end = max((looked.index(path) for path in firsts if path in looked), default=len(looked))
    kept = (path for path in looked[: end + 1] if os.path.isfile(path) or not _inside(path, build))
    return list(dict.fromkeys([program, *kept, *firsts]))
