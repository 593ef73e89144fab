"""Work out a job's view from its needs, its PATH and its policy."""

import glob
import os
import re
import shlex

from guard.core.places import outermost
from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.logins.files import FOLDER
from guard.harnesses.policy import Policy
from guard.harnesses.programs import has_shebang, interpreter_of
from guard.harnesses.python_modules import editable_projects, own_code
from guard.harnesses.variables import certificate_files, settings_of
from guard.policy.credentials import Credentials
from guard.policy.file import Job
from guard.policy.git import Repository, included_files, read_settings, user_settings_files
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import working_folder
from guard.policy.needs import Need
from guard.policy.paths import expand, repository_of, within
from guard.policy.sensitive import KEY_FOLDERS, is_secret
from guard.policy.view import SYSTEM, View

_VERSION_MANAGER = re.compile(r"(.+)/shims/[^/]+$|(.+/\.(?:cargo|volta))/bin/[^/]+$")
"""Such a program only starts the real one, from elsewhere in its manager's folder."""
_OF_AN_INSTALL = (
    "bin", "etc", "include", "lib", "lib64", "libexec", "pkg", "share", "ssl", "conda-meta", "jmods", "go.env",
    "pyvenv.cfg",
)  # fmt: skip


def view_of(job: Job, needs: list[Need], policy: Policy, job_files: JobFiles) -> View:
    """A workdir that holds the whole home is only where the job happens to start. A need can name the home."""
    workdir, home = policy.workdir, job.home
    tops = [
        top
        for need in needs
        if (need.runs_git or need.runs_gh) and (top := repository_of(need.git_folder(home, workdir)))
    ]
    # Git would take the files of a work tree that it cannot see for deleted. Its own files may lie elsewhere.
    repositories = [path for top in tops for path in (top, Repository.at(f"{top}/.git").common)]
    programs = _programs(job, needs)
    scripts = [
        path for each in programs if not _install_of(each, home) for path in _with_parts(job, each, job_files)
    ]
    given = [working_folder(job, needs, workdir), *repositories, *named_files(job, needs, workdir, job_files)]
    given += [
        path
        for each in programs
        if "python" in os.path.basename(each)
        for path in editable_projects(each, job.home)
    ]
    given += [path for path in scripts if not _of_system(path, home)]
    given += [
        path for path in certificate_files(settings_of(job, policy), home) if not _of_system(path, home)
    ]
    own = [path for path in (*given, *policy.surface.skills) if not within(home, path)]
    own += [need.value for need in needs if need.kind in ("read", "write")]
    relay = [f"{relay_folder(job)}/bin" for need in needs if need.kind == "login"]
    scratch = job.table.env.get("TMPDIR", "")
    return View(
        home,
        outermost(path for path in own if path not in SYSTEM),
        outermost([*_toolchains(job, programs), *relay]),
        _git_settings(home) if repositories or repository_of(workdir) else [],
        outermost(
            path for path in policy.surface.installed if not (_of_system(path, home) or within(home, path))
        ),
        scratch if os.path.isabs(scratch) and not within(home, scratch) else "",
    )


def relay_folder(job: Job) -> str:
    return f"{job.home}/{FOLDER}/{job.plain_name}"


def _programs(job: Job, needs: list[Need]) -> list[str]:
    """The needed ones, and their interpreters."""
    found = list(filter(None, (job.which(need.words[0]) for need in needs if need.words)))
    return found + list(filter(None, [job.which(name) for name in map(interpreter_of, found) if name]))


def _toolchains(job: Job, programs: list[str]) -> list[str]:
    """The job's own PATH folders, and what is installed with these programs."""
    installs = filter(None, (_install_of(each, job.home) for each in programs))
    found = [*job.path, *(part for folder in installs for part in _installed_parts(folder, job.home))]
    found += [f"{job.home}/.rustup"] * (f"{job.home}/.cargo" in found)
    for path in (each for each in programs if "python" in os.path.basename(each)):
        found += glob.glob(f"{glob.escape(job.home)}/.local/lib/python3*/site-packages")
        environment = os.path.dirname(os.path.dirname(path))
        found += _installed_parts(environment, job.home) * os.path.isfile(f"{environment}/pyvenv.cfg")
    return [path for path in found if not (_of_system(path, job.home) or within(job.home, path))]


def _installed_parts(folder: str, home: str) -> list[str]:
    """A `bin` and a `lib` may lie among the operator's own files. A hidden folder is a program's alone."""
    inside = folder.removeprefix(home)
    if not within(folder, home) or "/." in inside or "/node_modules" in inside:
        return [folder]
    return list(filter(os.path.lexists, (f"{folder}/{name}" for name in _OF_AN_INSTALL)))


def _install_of(program: str, home: str) -> str:
    """The folder that a package manager made for a program. It is empty for a script among the operator's files."""
    real = os.path.realpath(program)
    if manager := _VERSION_MANAGER.match(program):
        return manager[1] or manager[2]
    if (top := real.partition("/node_modules/")[0]) != real:
        return f"{top}/node_modules"
    prefix, folder = os.path.split(os.path.dirname(real))
    parts = (f"{prefix}/{name}" for name in ("lib", "libexec", "pkg", "pyvenv.cfg"))
    shared = within(f"{home}/.local", prefix)
    return prefix if folder == "bin" and not shared and any(map(os.path.exists, parts)) else ""


def _with_parts(job: Job, program: str, job_files: JobFiles) -> list[str]:
    """Such a script by both its names, with the scripts and modules that it runs. Its rehearsal shows its data."""
    code, real = Code(), os.path.realpath(program)
    if has_shebang(job_files, real) and not _of_system(real, job.home):
        scrubber = job_files.scrubber(Credentials())
        code.add_command(job, job_files, shlex.quote(real), os.path.dirname(real), scrubber)
    return [program, real, *filter(os.path.isfile, (*code.commands, *code.modules))]


def named_files(job: Job, needs: list[Need], workdir: str, job_files: JobFiles) -> list[str]:
    """The files and folders that needed commands are given, such as a script with the modules that it imports."""
    words = (word for need in needs for word in need.words[1:] if "/" in word or word.endswith(SCRIPTS))
    paths = [expand(word, job.home, workdir) for word in words]
    for script in [each for each in paths if each.endswith(".py") and os.path.isfile(each)]:
        paths += own_code(job_files, script, job_files.read(script) or b"", [], []).modules
    closed = [*job.protect, *(f"{job.home}/{name}" for name in KEY_FOLDERS)]
    return [
        path
        for path in paths
        if within(path, job.home) and os.path.exists(path) and not is_secret(path, job.home)
        if not any(within(path, each) or within(each, path) for each in closed)
    ]


def _git_settings(home: str) -> list[str]:
    files = user_settings_files(home)
    settings = read_settings(files, home)[0]
    lists = (each.value for each in settings if each.key in ("core.excludesfile", "core.attributesfile"))
    files += [*included_files(settings, home), *(expand(name, home, home) for name in lists)]
    files += [f"{home}/.config/git/{name}" for name in ("ignore", "attributes")]
    return [path for path in dict.fromkeys(files) if os.path.isfile(path)]


def _of_system(path: str, home: str) -> bool:
    return any(within(path, folder) for folder in SYSTEM) and not within(path, home)
