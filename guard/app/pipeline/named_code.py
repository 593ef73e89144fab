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
from guard.harnesses.python_modules import editable_projects, is_python
from guard.harnesses.registry import HARNESSES
from guard.harnesses.start_up_programs import programs_of
from guard.policy import mac
from guard.policy.boundary import NEW, Protected, protected
from guard.policy.credentials import Credentials
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs, working_folder, written_folders
from guard.policy.listing import PACKAGES
from guard.policy.needs import Need
from guard.policy.paths import expand, really_within, tilde, within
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
_WORD = re.compile(r"(?<![\w./~-])[\w.][\w./-]*")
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


def importing_code(job: Job, needs: list[Need], workdir: str, run_outside: list[str]) -> Iterator[Caveat]:
    """Python imports from beside a script, and from the user's editable projects. To keep one file is no use."""
    links = (path for folder in _program_folders(job) for path in glob.glob(f"{glob.escape(folder)}/*"))
    scripts = (*run_outside, *map(os.path.realpath, filter(os.path.islink, links)))
    for path in dict.fromkeys(each for each in scripts if is_the_jobs(job, needs, workdir, each)):
        if os.path.isfile(path) and is_python(path, os.fsencode(_small_text(path))):
            name = tilde(path, job.home)
            fact = (
                f"{name} runs outside any sandbox, and would import a module that the job leaves beside it."
            )
            yield Caveat(Unseen.PROGRAM, f"imports:{name}", fact, "Move it out of the job's folders.")
    for project in editable_projects("/usr/bin/python3", job.home):
        if is_the_jobs(job, needs, workdir, project):
            name = tilde(project, job.home)
            fact = f"{name} is among your own Python packages, so each Python that you start loads from it."
            yield Caveat(
                Unseen.PROGRAM, f"imports:{name}", fact, "Install it in a virtual environment instead."
            )


def _program_folders(job: Job) -> list[str]:
    own = (each for each in job.path if within(each, job.home))
    return list(dict.fromkeys([f"{job.home}/bin", f"{job.home}/.local/bin", *own]))


def _named_scripts(job: Job, folders: list[str]) -> Iterator[str]:
    tops = "|".join(re.escape(folder) for folder in folders)
    mention = re.compile(rf"""(?<=["'])(?:{tops})/[^"'\n]+|(?:{tops})/[^\s"'`;|&<>(),\]}}]+""")
    entering = re.compile(rf"""\bcd\s+["']?((?:{tops})(?:/[\w./-]*)?)(?![\w-])(.*\n?.*)""")
    home = re.compile(r"""(?:~|\$HOME|\$\{HOME\}|%h)"?(?=/)""")
    for file in _settings_and_scripts(job, folders):
        if is_secret(file, job.home) or really_within(file, job.protect):
            continue
        text = home.sub(lambda _: job.home, re.sub(r"(?m)^\s*#(?!!).*", "", _small_text(file)))
        for found in mention.findall(text):
            paths = (expand(name, job.home, "/") for name in (found, found.split()[0]) if name.isprintable())
            yield from filter(_is_code, paths)
        for folder, rest in entering.findall(text):
            yield from filter(
                _is_code, (os.path.normpath(f"{folder}/{word}") for word in _WORD.findall(rest))
            )


def _is_code(path: str) -> bool:
    """A disk that came from another system may call every file executable."""
    return os.path.isfile(path) and (path.endswith(_CODE) or _small_text(path).startswith("#!"))


def _small_text(path: str) -> str:
    return text_of(path) if os.path.isfile(path) and os.path.getsize(path) < _LARGEST else ""


def _settings_and_scripts(job: Job, folders: list[str]) -> Iterator[str]:
    """Dotfiles, the programs on the PATH, git's hooks, and whatever has the name of a setting in a hidden folder."""
    home, guarded = job.home, mac.guarded_folders(job.home)
    for folder in _program_folders(job):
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
