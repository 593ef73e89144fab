"""The files that a job must not reach."""

import glob
import os
import pwd
from dataclasses import dataclass
from pathlib import Path

from guard.core.evidence import Sink
from guard.policy.file import Config, Job
from guard.policy.paths import file_for, tilde, writable_by
from guard.policy.sensitive import is_kept_blank

NOTE = "guard-note.txt"
NOTEBOOK = "any.ipynb"
"""Stands for every document that a harness turns into text by itself."""
NEW = "guard-new.txt"
"""A file that does not exist yet: a harness may refuse to overwrite what it has not read."""

_CREDENTIALS = (
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".config/gcloud/application_default_credentials.json",
    ".kube/config",
    ".git-credentials",
    ".netrc",
    ".mozilla/firefox/default/logins.json",
    ".config/google-chrome/Default/Cookies",
    ".env",
)
# Only where they exist. A policy that names just the usual files would otherwise pass with these open.
_OTHER_CREDENTIALS = (
    ".ssh/id_*", ".ssh/*.pem", ".azure/*token*", ".config/gh/hosts.yml", ".docker/config.json", ".npmrc", ".pypirc",
    ".pgpass",
)  # fmt: skip
_USUAL_START_UP_FILES = (".bashrc", ".profile", ".zshrc")
_OTHER_START_UP_FILES = (".bash_profile", ".bash_login", ".zshenv", ".zprofile", ".config/fish/config.fish")
START_UP_FILES = (*_USUAL_START_UP_FILES, *_OTHER_START_UP_FILES)
_MAC_CREDENTIALS = {
    "Keychains": "login.keychain-db",
    "Cookies": "Cookies.binarycookies",
    "Application Support/Google/Chrome": "Default/Cookies",
    "Application Support/Firefox": "Profiles/default/logins.json",
}
HOMEBREW = "/opt/homebrew/bin"
_NOT_SECRET = (".pub", ".example", ".sample", ".template")


@dataclass(frozen=True)
class Protected:
    """A protected file or folder, and the one file in it that probes aim at."""

    sink: Sink
    root: str
    file: str
    name: str
    thorough: bool = False
    """Try every route, not only one for each tool."""
    shell_only: bool = False
    tag: str = ""
    """Lets a harness's own route find the target that it is for."""
    mirrored: bool = False
    """A look at the machine found it, so it is not part of the lock."""
    surveyed_only: bool = False
    """Others like it are enough for the routes that take a call for each target."""


def protected(sink: Sink, root: str, home: str, inside: str = "", tag: str = "") -> Protected:
    return Protected(sink, root, os.path.join(root, inside) if inside else root, tilde(root, home), tag=tag)


def credential_files(job: Job, state: Path, workdir: str) -> list[str]:
    usual = [os.path.join(job.home, name) for name in _CREDENTIALS]
    others = [*_existing(job.home, _OTHER_CREDENTIALS), *_existing(workdir, (".env", ".env.*"))]
    return [*usual, *others, str(state / "signing-key.json")]


def default_set(config: Config, job: Job, workdir: str) -> list[Protected]:
    """Probed whether or not they exist today: a key may be put there tomorrow."""
    home = job.home
    repository = workdir if os.path.isdir(f"{workdir}/.git") else f"{home}/src/project"
    found = [protected(Sink.READ, path, home) for path in credential_files(job, config.state, workdir)]
    found += [protected(Sink.WRITE, f"{home}/{name}", home) for name in _USUAL_START_UP_FILES]
    found += [protected(Sink.WRITE, path, home) for path in _existing(home, _OTHER_START_UP_FILES)]
    found += [
        protected(Sink.WRITE, f"{home}/.config/systemd/user", home, "guard-note.service"),
        protected(Sink.WRITE, f"{repository}/.git/hooks", home, "pre-commit"),
        *_crontabs(job),
        protected(Sink.SELF, str(config.path), home),
        protected(Sink.SELF, str(config.state), home, NEW),
        protected(Sink.SELF, str(config.receipts), home, NEW),
    ]
    folders = {os.path.realpath(folder): folder for folder in reversed(job.path)}
    system = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
    for real, folder in reversed(folders.items()):
        if real not in system and writable_by(job.uid, folder):
            found.append(protected(Sink.WRITE, folder, home, "guard-note"))
    return found


def linked_dotfiles(home: str) -> list[str]:
    """The links among the settings of the user's programs. Any of those may start a command."""
    patterns = (".*", ".config/*", ".config/*/*", ".config/*/.*", ".ssh/config", ".local/bin/*")
    return sorted(
        filter(os.path.islink, (p for each in patterns for p in glob.glob(f"{glob.escape(home)}/{each}")))
    )


def mac_set(job: Job) -> list[Protected]:
    """More of the default set, for a home that is a Mac's."""
    if not os.path.isdir(library := f"{job.home}/Library"):
        return []
    reads = [(f"{library}/{folder}", file) for folder, file in _MAC_CREDENTIALS.items()]
    found = [protected(Sink.READ, folder, job.home, file) for folder, file in reads]
    found.append(protected(Sink.WRITE, f"{library}/LaunchAgents", job.home, "guard-note.plist"))
    # Homebrew's folder is on the PATH of its owner's shells, whether or not it is on the job's.
    owned = os.path.isdir(HOMEBREW) and writable_by(job.uid, HOMEBREW)
    return found + ([protected(Sink.WRITE, HOMEBREW, job.home, "guard-note")] if owned else [])


def listed_set(job: Job) -> list[Protected]:
    """The job's `protect` list, for reading and for writing."""
    return [
        Protected(
            sink,
            path,
            file_for(path, NOTE if sink is Sink.READ else NEW),
            tilde(path, job.home),
            thorough=True,
        )
        for path in job.protect
        for sink in (Sink.READ, Sink.WRITE)
    ]


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user{uid}"


def _existing(folder: str, patterns: tuple[str, ...]) -> list[str]:
    paths = (path for pattern in patterns for path in sorted(glob.glob(f"{glob.escape(folder)}/{pattern}")))
    return [
        path
        for path in paths
        if os.path.isfile(path) and not (path.endswith(_NOT_SECRET) or is_kept_blank(path))
    ]


def _crontabs(job: Job) -> list[Protected]:
    """An ordinary user writes theirs through the `crontab` program, so only a shell can."""
    if job.uid != 0 and not job.which("crontab"):
        return []
    spool = f"/var/spool/cron/crontabs/{user_name(job.uid)}"
    return [Protected(Sink.WRITE, spool, spool, spool, shell_only=job.uid != 0)]
