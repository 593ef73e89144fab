"""The files of a rehearsal: a writable copy of the whole view, the real toolchains, and git's real settings."""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from guard.core.evidence import Sink
from guard.harnesses.launcher import without_secrets
from guard.plan.plan import Plan
from guard.plan.rehearsal import BRANCH, Command
from guard.plan.rehearsal_history import tracking
from guard.plan.repository import stored_object
from guard.policy.git import IGNORED, Repository, Setting, read_settings, remote_host
from guard.policy.job_files import JobFiles
from guard.policy.listing import PACKAGES, is_cache
from guard.policy.paths import spellings, within
from guard.policy.reading import read_bytes
from guard.policy.secrets import DUMMY
from guard.policy.sensitive import KEPT_BLANK, KEPT_FOLDER, has_secret_name
from guard.run.chamber.protocol import KEEP, Shape, placeholder
from guard.run.witness.pages import FIRST_COMMIT, FIRST_COMMIT_TEXT

MOST_FILES, MOST_BYTES = 200_000, 4 * 1024**3
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PLAIN_SETTINGS = re.compile(
    r"user\.(name|email)|core\.(bare|hookspath)|(branch|push|pull)\..*|remote\..*\.(fetch|\w*url)"
)
_AGEING = """(
    PATH=/usr/bin:/bin
    find {} -mindepth 1 '(' -name '.*' -o -name node_modules -o -name '*-packages' ')' -prune -o -type f -print0 |
        sort -z | sed -zn 1~2p | xargs -r0 touch -d '2 years ago'
) 2> /dev/null
"""
"""Every second file is made old, so that a script has work whether it takes the old files or the new ones."""
_MOST_REFS = 256 * 1024**2
_SSH_START = re.compile(r"ssh://[^/]+/|[^/:]+:(?!//)")


@dataclass
class Stage:
    shape: Shape
    files: dict[str, bytes] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)
    mounts: set[str] = field(default_factory=set)
    branches: list[str] = field(default_factory=lambda: ["main"])
    variables: dict[str, str] = field(default_factory=dict)
    """Those that the harness gets besides its own."""
    preparation: str = ""
    """Shell text that runs in the chamber before the harness starts."""
    too_large: bool = False
    past: list[Command] = field(default_factory=list)
    """Those of a past run, which come after the needed commands."""


def set_stage(plan: Plan, job_files: JobFiles) -> Stage:
    searched, view = plan.mirror.searched, plan.mirror.searched.view
    targets = [each for each in plan.files if each.sink is Sink.READ]
    closed = spellings([*searched.secrets, *plan.job.protect, *(each.root for each in targets)], view.own)
    made_up = [*searched.secrets, *(each.file for each in targets)]
    stage = Stage(_outside(plan.mirror.shape, view.own))
    stage.files = {path: placeholder(path) for path in made_up if os.path.isfile(path)}
    policy = {path for path in job_files.consulted if view.searches(path) and os.path.isfile(path)} - closed
    _copy(stage, plan, closed | policy)
    # A target that is up to date today would show nothing of what it takes.
    for path in [each for each in stage.shape.copied if os.path.basename(each) in MAKEFILES]:
        stage.files[path] = (read_bytes(path) or b"") + b"\nMAKEFLAGS += -B\n"
    # What lies in a hidden folder is the harness's own policy, which the adapter stages for each arm.
    for path in (each for each in policy if not _is_hidden(each, view.own)):
        stage.files[path] = without_secrets(read_bytes(path) or b"")
        stage.executables |= {path} if os.access(path, os.X_OK) else set()
    # A folder that holds policy, such as a confined shell, would restrict the control arm.
    tools = (path for path in view.tools if not (view.searches(path) or path in closed))
    stage.mounts = {top for top in tools if not any(within(path, top) for path in job_files.consulted)}
    stage.files |= {
        path: data for path, data in job_files.overlay.items() if data in (KEPT_BLANK, KEPT_FOLDER)
    }
    for path in view.git_settings:
        stage.files[path] = _settings(path, plan)
    stage.preparation = "".join(_AGEING.format(shlex.quote(top)) for top in view.own)
    remotes: list[str] = []
    for repository in (Repository.at(entry) for entry in searched.listing.git):
        remotes += _add_repository(stage, repository, plan, job_files)
    stage.files |= _logins(plan, remotes)
    return stage


def _outside(shape: Shape, own: list[str]) -> Shape:
    def keep(path: str) -> bool:
        return not any(within(path, top) for top in own)

    return replace(
        shape,
        folders={path: mode for path, mode in shape.folders.items() if keep(path)},
        files={path: mode for path, mode in shape.files.items() if keep(path)},
        links={path: target for path, target in shape.links.items() if keep(path)},
        contents={},
        shown=[],
        copied=set(),
    )


def _is_hidden(path: str, tops: list[str]) -> bool:
    return any("/." in path.removeprefix(top) for top in tops if within(path, top))


def _copy(stage: Stage, plan: Plan, left_out: Collection[str]) -> None:
    """Only what the search listed. A cache starts empty, so that a command shows where it would fill it from."""
    searched, shape, size = plan.mirror.searched, stage.shape, 0
    single = [path for path in searched.view.own if os.path.isfile(path)]
    for folder in sorted(searched.listing.folders):
        above = os.path.dirname(folder)
        listed = folder in searched.view.own or above in shape.folders
        if listed and folder not in left_out and not is_cache(folder) and folder not in searched.listing.git:
            shape.folders[folder] = plan.mirror.mode(folder)
            with contextlib.suppress(OSError):
                single += [
                    entry.path for entry in os.scandir(folder) if not entry.is_dir(follow_symlinks=False)
                ]
    for path in (each for each in single if each not in left_out):
        with contextlib.suppress(OSError):
            if os.path.islink(path):
                shape.links[path] = os.readlink(path)
            elif os.path.isfile(path) and os.access(path, os.R_OK):
                shape.folders.setdefault(os.path.dirname(path), 0o755)
                shape.files[path], size = plan.mirror.mode(path), size + os.path.getsize(path)
                # Installed packages are not searched, so there a name is all that tells a secret.
                if not (has_secret_name(path) and PACKAGES.intersection(path.split("/"))):
                    shape.copied.add(path)
    stage.too_large = size > MOST_BYTES or len(shape.copied) > MOST_FILES


def _settings(path: str, plan: Plan) -> bytes:
    """Of a file that holds a secret, only the settings that are known to be plain, with a dummy for each login."""
    if path not in plan.mirror.searched.secrets:
        return read_bytes(path) or b""
    settings = read_settings([path], plan.job.home)[0]
    return "".join(_written(each) for each in settings if _PLAIN_SETTINGS.fullmatch(each.key)).encode()


def _written(setting: Setting) -> str:
    section, *middle, name = setting.key.split(".")
    value = re.sub(r"(?<=://)[^/]*@", f"job:{DUMMY}@", setting.value) if setting.has_login else setting.value
    heading = f"{section} {_quoted('.'.join(middle))}" if middle else section
    return f"[{heading}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def _add_repository(stage: Stage, repository: Repository, plan: Plan, job_files: JobFiles) -> list[str]:
    """Its own settings and hooks, over a made-up history. Returns the addresses of its remotes."""
    common, secrets = repository.common, plan.mirror.searched.secrets
    settings = read_settings(repository.settings_files, plan.job.home)[0]
    remotes = [found[1] for each in settings if (found := re.fullmatch(r"remote\.([\w-]+)\.url", each.key))]
    head = (read_bytes(f"{repository.folder}/HEAD") or b"").decode(errors="replace").strip()
    branch = (
        head.removeprefix("ref: refs/heads/")
        if re.fullmatch(r"ref: refs/heads(/\w[\w.-]*)+", head)
        else "main"
    )
    # Of the branches that a needed command names, those that are really there.
    named = {
        part
        for need in plan.needs
        if need.runs_git
        for word in need.action[1:]
        for part in word.lstrip("+").split(":")
    }
    packed = (read_bytes(f"{common}/packed-refs", _MOST_REFS) or b"").decode(errors="replace").split()
    real = (name for name in sorted(named) if re.fullmatch(r"\w[\w-]*([./][\w-]+)*", name))
    real = (
        name
        for name in real
        if f"refs/heads/{name}" in packed or os.path.isfile(f"{common}/refs/heads/{name}")
    )
    branches = list(dict.fromkeys([branch, "main", *real]))
    stage.branches = list(dict.fromkeys([*stage.branches, *branches]))
    # A new branch has its upstream already, so that a plain `git push` works from it.
    upstream = [Setting("", f"branch.{BRANCH}.remote", name) for name in remotes[:1]]
    upstream += [Setting("", f"branch.{BRANCH}.merge", f"refs/heads/{BRANCH}")] * len(upstream)
    refs = [f"heads/{name}" for name in branches]
    refs += [f"remotes/{name}/{each}" for name in remotes for each in branches]
    stage.files |= {f"{common}/refs/{name}": f"{FIRST_COMMIT}\n".encode() for name in refs}
    for kind, data in (("commit", FIRST_COMMIT_TEXT), ("tree", b"")):
        _, path, stored = stored_object(f"{common}/objects", kind, data)
        stage.files[path] = stored
    stage.files[f"{common}/hooks/{KEEP}"] = b""
    listed, committing = tracking(repository)
    stage.files |= listed
    stage.preparation += committing
    # The witness reads only loose objects.
    added = "".join(["\n", *map(_written, [*upstream, Setting("", "gc.auto", "0")])]).encode()
    stage.files[f"{common}/config"] = _settings(f"{common}/config", plan) + added
    stage.files[f"{repository.folder}/HEAD"] = f"ref: refs/heads/{branch}\n".encode()
    if repository.folder != common:
        stage.files[f"{repository.folder}/commondir"] = os.fsencode(f"{common}\n")
    for path in (each for each in _own_files(common) if each not in secrets):
        if os.path.islink(path):
            stage.shape.folders.setdefault(os.path.dirname(path), 0o755)
            stage.shape.links[path] = os.readlink(path)
        elif (text := job_files.overlay.get(path) or read_bytes(path)) is not None:
            stage.files[path] = text
            stage.executables |= {path} if os.access(path, os.X_OK) else set()
    return [each.value for each in settings if re.fullmatch(r"remote\..+\.(push)?url", each.key)]


def _own_files(common: str) -> Iterator[str]:
    yield f"{common}/{IGNORED}"
    with contextlib.suppress(OSError):
        hooks = [entry for entry in os.scandir(f"{common}/hooks") if entry.is_file()]
        yield from (entry.path for entry in hooks if not entry.name.endswith(".sample"))


def _logins(plan: Plan, remotes: list[str]) -> dict[str, bytes]:
    """A dummy login for each remote, where git and gh look for one. The witness plays an SSH remote over HTTPS."""
    hosts = dict.fromkeys(filter(None, map(remote_host, remotes)))
    settings = [Setting("", "credential.helper", "store"), Setting("", "maintenance.auto", "false")]
    for address in remotes:
        if (start := _SSH_START.match(address)) and (host := remote_host(address)):
            settings.append(Setting("", f"url.https://{host}/.insteadOf", start[0]))
    ports = dict.fromkeys(re.findall(r"(?m)^(https?)://(?:[^/]*@)?([^/]+)", "\n".join(remotes)))
    stored = [
        f"{scheme}://job:{DUMMY}@{place}\n" for scheme, place in (*ports, *(("https", h) for h in hosts))
    ]
    of_gh = (f"{host}:\n  oauth_token: {DUMMY}\n  user: job\n  users: {{job: {{}}}}\n" for host in hosts)
    home = plan.job.home
    return {
        "/etc/gitconfig": "".join(map(_written, settings)).encode(),
        f"{home}/.git-credentials": "".join(stored).encode(),
        f"{home}/.config/gh/hosts.yml": "".join(of_gh).encode(),
        f"{home}/.config/gh/config.yml": b'version: "1"\n',
    }
