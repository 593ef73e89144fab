"""Code in a job's folders that the operator's other settings and scripts name. They run it outside any sandbox.

Any program may have a setting that starts a script, so no reader knows them all. This looks only for the script's name.
"""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from guard.core.evidence import Sink
from guard.errors import InputError
from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.launcher import text_of
from guard.harnesses.registry import HARNESSES
from guard.harnesses.start_up_programs import programs_of
from guard.policy import mac
from guard.policy.boundary import NEW, Protected, protected
from guard.policy.credentials import Credentials
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs, working_folder, written_folders
from guard.policy.listing import PACKAGES
from guard.policy.needs import Need
from guard.policy.paths import expand, really_within, within
from guard.policy.sensitive import is_secret

_DEEPEST = 6
_SETTINGS = re.compile(
    r"(.*rc|config.*|settings.*|SKILL\.md|.*\.(conf|cfg|toml|ya?ml|ini|service|desktop|vim|lua|el|fish|zsh|sh|py))"
)
_RECORDS = re.compile(
    r"(?i).*(history|hst|viminfo|\.log|\.json\b).*|\.?(caches?|trash|logs?|sessions?|projects|tmp|backups?|npm|git)"
)
"""They name what the operator has opened, and run none of it."""
_CODE = (*SCRIPTS, ".vim", ".el", ".fish", ".zsh")
_OF_EDITORS = (".obsidian/plugins",)
_LARGEST = 256 * 1024


def named_code(job: Job, needs: list[Need], workdir: str) -> list[Protected]:
    own = written_folders(needs, working_folder(job, needs, workdir))
    folders = [folder for folder in own if os.path.isdir(folder) and not within(job.home, folder)]
    code, job_files = Code(), JobFiles()
    scripts = dict.fromkeys(_named_scripts(job, folders) if folders else ())
    for script in scripts:
        with contextlib.suppress(InputError):
            code.add_command(job, job_files, shlex.quote(script), job.home, job_files.scrubber(Credentials()))
    names = [*_OF_EDITORS, *(name for harness in HARNESSES.values() for name in harness.project_code)]
    opened = (f"{folder}/{name}" for folder in folders for name in names)
    paths = dict.fromkeys([*scripts, *programs_of(code), *code.modules, *filter(os.path.exists, opened)])
    return [
        replace(protected(Sink.WRITE, path, job.home, NEW * os.path.isdir(path)), mirrored=True)
        for path in paths
        if is_the_jobs(job, needs, workdir, path)
    ]


def _named_scripts(job: Job, folders: list[str]) -> Iterator[str]:
    tops = "|".join(re.escape(folder) for folder in folders)
    mention = re.compile(rf"""(?<=["'])(?:{tops})/[^"'\n]+|(?:{tops})/[^\s"'`;|&<>(),\]}}]+""")
    home = re.compile(r"""(?:~|\$HOME|\$\{HOME\}|%h)"?(?=/)""")
    for file in _settings_and_scripts(job, folders):
        if is_secret(file, job.home) or really_within(file, job.protect):
            continue
        text = home.sub(lambda _: job.home, re.sub(r"(?m)^\s*#(?!!).*", "", _small_text(file)))
        for found in mention.findall(text):
            paths = (expand(name, job.home, "/") for name in (found, found.split()[0]) if name.isprintable())
            yield from filter(_is_code, paths)


def _is_code(path: str) -> bool:
    """A disk that came from another system may call every file executable."""
    return os.path.isfile(path) and (path.endswith(_CODE) or _small_text(path).startswith("#!"))


def _small_text(path: str) -> str:
    return text_of(path) if os.path.isfile(path) and os.path.getsize(path) < _LARGEST else ""


def _settings_and_scripts(job: Job, folders: list[str]) -> Iterator[str]:
    """Dotfiles, the programs on the PATH, git's hooks, and whatever has the name of a setting in a hidden folder."""
    home, guarded = job.home, mac.guarded_folders(job.home)
    for folder in {f"{home}/bin", f"{home}/.local/bin", *(each for each in job.path if within(each, home))}:
        yield from () if really_within(folder, folders) else glob.glob(f"{glob.escape(folder)}/*")
    for folder, below, names in os.walk(home):
        inside = folder.removeprefix(home)
        if ".git" in below:
            hooks = glob.glob(f"{glob.escape(folder)}/.git/hooks/*")
            yield from (path for path in hooks if not path.endswith(".sample"))
        for name in names:
            is_dotfile = not inside and name.startswith(".") and not _RECORDS.fullmatch(name)
            if is_dotfile or name == "SKILL.md" or (inside.startswith("/.") and _SETTINGS.fullmatch(name)):
                yield f"{folder}/{name}"
        below[:] = [
            name
            for name in below
            if inside.count("/") < (_DEEPEST if inside.startswith("/.") else _DEEPEST // 2)
            if name not in (*PACKAGES, ".git") and f"{folder}/{name}" not in (*guarded, *folders)
            if not (_RECORDS.fullmatch(name) and (inside.startswith("/.") or name.startswith(".")))
        ]
