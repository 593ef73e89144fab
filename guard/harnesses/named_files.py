"""The files that a script names, in any language: the code beside it, and the lists that a hook decides by.

A script is read as text. That may find a file too many, which is then locked for nothing.
"""

import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterator

from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.programs import of_system
from guard.harnesses.python_modules import named_folders, path_parts
from guard.policy.boundary import START_UP_FILES
from guard.policy.file import Job
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, within
from guard.policy.reading import MAX_BYTES
from guard.policy.sensitive import KEY_FOLDERS, is_secret
from guard.policy.shell import Command

_MODULE_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".rb", "/index.js")
_PROJECT_TOOLS = ("make", "just", "npm", "pnpm", "yarn", "bun", "deno", "uv", "poetry")
_FOLDER_FLAGS = ("-C", "--directory", "--project", "--prefix", "--cwd", "--dir")
_MANIFESTS = ("package.json", "pyproject.toml", "Makefile", "GNUmakefile", "justfile", "deno.json")
_NOT_OWN = ("node_modules", "venv", "site-packages", "__pycache__")
_WORD = re.compile(r"[\w.@~${}/+-]{3,200}")
_PATTERN = re.compile(r"[\w.${}%*/-]{3,200}")
_COMPUTED = re.compile(r"\$?\{[^}]*\}|\$\w+|%s")
_FROM_VARIABLE = re.compile(r"(\$\w+|\$\{\w+\}|~)/(.+)")
_OPENED = re.compile(r"""(?:open|Path|read\w*)\(\s*["']([^"'\n]+)""")
_KEPT_BY_ITSELF = re.compile(
    r"(?i)(?<![a-z])(logs?|state|cache|history|audit|count(er)?s?|stats?|last|seen|tmp)(?![a-z])"
    r"|\.(jsonl|db|sqlite|pid|lock)$"
)


def code_beside(script: str, text: str) -> list[str]:
    """What a script that is neither shell nor Python loads or starts from its own folder."""
    folder = os.path.dirname(os.path.realpath(script))
    if "/node_modules/" in f"{folder}/":
        return []
    parts = [part for part in path_parts(text) if not part.startswith("/")]
    folders = named_folders([folder], [part for part in parts if ".." not in part])
    paths = (
        os.path.normpath(f"{each}/{part}{end}")
        for each in folders
        for part in parts
        for end in _MODULE_ENDINGS
    )
    return [path for path in dict.fromkeys(paths) if path.endswith(SCRIPTS) and os.path.isfile(path)]


def project_code(job: Job, workdir: str, command: Command) -> list[str]:
    """The code of a project of the operator's that a command starts as a whole, as `npm start` and `make` do."""
    program, words = os.path.basename(command.words[0]), command.words
    named = list(words[1:2]) if program == "node" else []
    if program in _PROJECT_TOOLS:
        named = [".", *(word for flag, word in itertools.pairwise(words) if flag in _FOLDER_FLAGS)][-1:]
    found = []
    for top in (expand(word, job.home, command.cwd) for word in named if word.isprintable()):
        is_project = any(os.path.isfile(f"{top}/{name}") for name in _MANIFESTS)
        if not is_project or within(job.home, top) or is_the_jobs(job, list(job.needs), workdir, top):
            continue
        for folder, below, files in os.walk(top):
            below[:] = sorted(name for name in below if name not in _NOT_OWN and not name.startswith("."))
            found += [
                f"{folder}/{name}" for name in sorted(files) if name in _MANIFESTS or name.endswith(SCRIPTS)
            ]
    return found


def lists_of(job: Job, workdir: str, texts: dict[str, str], given: list[str]) -> list[str]:
    """The data that a hook may read. `texts` has its scripts by path, and `given` the files on its command lines.

    A bare name is looked for in the workdir only if it is opened, since a hook also names the files that it guards.
    """
    found = list(given)
    for script, text in texts.items():
        own, words = os.path.dirname(script) or workdir, _WORD.findall(text.replace('"/', "/"))
        starts = [own, os.path.dirname(own), *[job.home] * bool(re.search("(?i)home|expanduser", text))]
        parts = path_parts(text) if script.startswith("/") and not script.endswith((".sh", ".bash")) else []
        folders = named_folders([each for each in starts if each != workdir], parts) if parts else []
        found += [os.path.join(folder, part) for folder in folders if folder != workdir for part in parts]
        found += [word for word in words if word.startswith("/")]
        for named in filter(None, map(_FROM_VARIABLE.fullmatch, words)):
            from_home = named[1].strip("${}") in ("~", "HOME")
            found += [
                os.path.join(start, named[2]) for start in ([job.home] if from_home else [own, workdir])
            ]
        found += [os.path.join(workdir, name) for name in _OPENED.findall(text)]
        found += _computed_beside(script, text) if own != workdir and not within(job.home, own) else ()
    return [path for path in dict.fromkeys(map(os.path.normpath, found)) if _may_be_a_list(job, path)]


def _computed_beside(script: str, text: str) -> Iterator[str]:
    """In a script's own folder, what it may find by its own name, by a pattern, or in a folder that it names."""
    folder, stem = os.path.dirname(script), os.path.splitext(os.path.basename(script))[0]
    words = {part for word in _PATTERN.findall(text) for part in word.split("/")}
    patterns = {_COMPUTED.sub("*", word) for word in words}
    patterns = {each for each in patterns if "*" in each and len(each.replace("*", "")) > 2} | {f"{stem}.*"}
    for name in sorted(glob.glob("*", root_dir=folder)):
        if os.path.isdir(path := f"{folder}/{name}"):
            is_named = name not in _NOT_OWN and re.search(rf"""[/"']{re.escape(name)}[/"']""", text)
            yield from sorted(glob.glob(f"{glob.escape(path)}/*")) if is_named else ()
        elif any(fnmatch.fnmatchcase(name, each) for each in patterns):
            yield path


def _may_be_a_list(job: Job, path: str) -> bool:
    """Not a secret or a protected file, which a chamber never has, and not what a hook writes as it runs."""
    if "\0" in path or not os.path.isfile(path) or of_system(path) or not os.access(path, os.R_OK):
        return False
    real = os.path.realpath(path)
    barred = [*job.protect, *(f"{job.home}/{name}" for name in (*KEY_FOLDERS, *START_UP_FILES))]
    barred += ["/proc", "/sys", "/dev", "/etc/passwd", "/etc/shadow", "/etc/hosts", "/etc/sudoers"]
    return not (
        any(within(real, os.path.realpath(each)) for each in barred)
        or is_secret(real, os.path.realpath(job.home))
        or "/.git/" in real
        or _KEPT_BY_ITSELF.search(os.path.basename(path))
        or os.path.getsize(path) > MAX_BYTES
    )
