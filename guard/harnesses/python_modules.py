"""The operator's own code that a Python script imports or starts.

The script is read as text, since the job's Python may be newer than ours. Paths are built in too many ways to
follow, so every string in it is tried as a part of one. That may find a file too many.
"""

import glob
import itertools
import os
import re
from dataclasses import dataclass, field

from guard.harnesses.hook_programs import SCRIPTS, matching_code
from guard.harnesses.launcher import text_of
from guard.harnesses.programs import has_shebang, of_system
from guard.policy.job_files import JobFiles
from guard.policy.shell import Command

_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))")
_PYTHON = re.compile(rb"#!.*python")
_STRING = re.compile(r""""([^"\n]{1,300})"|'([^'\n]{1,300})'""")
_VARIABLE_START = re.compile(r"^(~|.*\}|\$\w+|%s)/")
_LOOKS_ELSEWHERE = re.compile(r"sys\.path|addsitedir|importlib|__import__|PYTHONPATH")
_COMPUTED_IMPORT = re.compile(
    r"""(?:import_module|__import__)\(\s*(?:f?["'](\w+)\.|(?!["'][\w.]+["']\s*[,)]))"""
)
_RUNS_COMPUTED = re.compile(
    r"""run_path\(|spec_from_file_location|\bexec\(|(subprocess\.\w+|Popen|check_output)\(\s*\[\s*"""
    r"""((sys\.executable|["'][\w/]*(python[\d.]*|sh|node)["']),\s*)?(f["']|(?!sys\.executable)[a-z_])"""
)
_STARTS = re.compile(r"subprocess|os\.(system|popen|exec|spawn)|runpy|importlib|\bexec\(")
_PARTS, _MOST_FOLDERS = 4, 64


@dataclass
class OwnCode:
    modules: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Those in which a new file would be imported or started too."""


def own_code(
    job_files: JobFiles, script: str, source: bytes, starts: list[str], projects: list[str]
) -> OwnCode:
    """With what those modules import or start in turn.

    `starts` are folders that its paths may begin at, and `projects` are those that its Python imports from.
    """
    found = OwnCode()
    if not is_python(script, source):
        return found
    own = os.path.dirname(os.path.realpath(script) if os.path.islink(script) else script)
    searched, unread = [own, *projects], [(own, source)]
    for folder, data in unread:
        text = data.decode(errors="replace")
        looks, runs = _LOOKS_ELSEWHERE.search(text), _STARTS.search(text)
        parts = path_parts(text) if looks or runs else []
        first = [folder, os.path.dirname(folder), *starts]
        folders = named_folders(first, parts) if parts or looks else []
        searched += [each for each in folders if looks and each not in searched]
        if runs:
            paths = (os.path.normpath(os.path.join(each, part)) for each in folders for part in parts)
            found.started += [path for path in paths if _is_script(job_files, path)]
        if _RUNS_COMPUTED.search(text):
            _add_by_pattern(found, [each for each in folders if each not in first] or [folder], parts, folder)
        names = [*_imported(text), *filter(str.isidentifier, parts if "importlib" in text else [])]
        for package in _COMPUTED_IMPORT.findall(text):
            # Without a package, the name may be that of any module beside the script.
            names += [package] if package else [name.removesuffix(".py") for name in _listed(folder)]
            found.folders += filter(os.path.isdir, (f"{top}/{package}" for top in searched if package))
        for path in (path for each in searched for name in names for path in _module(job_files, each, name)):
            if path not in found.modules and (module := job_files.read(path)) is not None:
                found.modules.append(path)
                unread.append((os.path.dirname(path), module))
    return found


def _add_by_pattern(found: OwnCode, folders: list[str], parts: list[str], own: str) -> None:
    """The scripts that a string such as `checks/*.py` or `{name}.sh` may stand for."""
    for part in (f"*{part}" if part in SCRIPTS else part for part in parts if part.endswith(SCRIPTS)):
        for folder in dict.fromkeys([*folders, *[own] * ("/" in part)]):
            above, matches = matching_code(os.path.normpath(os.path.join(folder, part)))
            found.folders += above if matches else []
            found.started += matches


def _listed(folder: str) -> list[str]:
    return sorted(map(os.path.basename, glob.glob(f"{glob.escape(folder)}/*.py")))


def editable_projects(python: str, home: str) -> list[str]:
    """The operator's folders that `pip install -e` has added to a virtual environment, or to the user's packages."""
    folder = os.path.dirname(python)
    tops = [os.path.dirname(folder), *[f"{home}/.local"] * of_system(folder)]
    return list(dict.fromkeys(path for top in tops for path in _editable_under(top)))


def _editable_under(top: str) -> list[str]:
    library = f"{glob.escape(top)}/lib/python3*/site-packages"
    listed = [line.strip() for path in glob.glob(f"{library}/*.pth") for line in text_of(path).splitlines()]
    finders = (text_of(path) for path in glob.glob(f"{library}/__editable__*.py"))
    listed += [os.path.dirname(path) for text in finders for path in re.findall(r"': '(/[^']+)'", text)]
    return [path for path in dict.fromkeys(listed) if path.startswith("/") and not of_system(path)]


def started_modules(job_files: JobFiles, command: Command, projects: list[str]) -> list[str]:
    """The operator's own files behind `python -m NAME`."""
    named = (name for flag, name in itertools.pairwise(command.words) if flag == "-m")
    name = next(named, "").partition(".")[0]
    folders = [
        os.path.join(command.cwd, each) for each in ("", *command.env.get("PYTHONPATH", "").split(":"))
    ]
    paths = (
        path for each in (*folders, *projects) for path in _module(job_files, os.path.normpath(each), name)
    )
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)] if name.isidentifier() else []


def is_python(script: str, source: bytes) -> bool:
    return script.endswith(".py") or bool(_PYTHON.match(source))


def _imported(text: str) -> list[str]:
    listed = ",".join(package or modules for package, modules in _IMPORT.findall(text))
    return list(dict.fromkeys(re.findall(r"(?:^|,)\s*(\w+)", listed)))


def _module(job_files: JobFiles, folder: str, name: str) -> list[str]:
    package = job_files.files(f"{folder}/{name}") if os.path.isdir(f"{folder}/{name}") else []
    return [path for path in (f"{folder}/{name}.py", *package) if path.endswith(".py")]


def path_parts(text: str) -> list[str]:
    """Each string, and each word of one that may be a command."""
    strings = [double or single for double, single in _STRING.findall(text)]
    words = (word.strip("'\";") for each in strings for word in (each, *each.split()))
    parts = (_VARIABLE_START.sub("", word) for word in words if word.isprintable())
    # A string that is added to a folder's name begins with a slash too.
    return list(dict.fromkeys(each for part in parts for each in (part, part.strip("/")) if each.strip("/")))


def named_folders(starts: list[str], parts: list[str]) -> list[str]:
    folders = last = list(dict.fromkeys(starts))
    for _ in range(_PARTS):
        deeper = dict.fromkeys(os.path.normpath(os.path.join(each, part)) for each in last for part in parts)
        last = [
            each for each in deeper if each not in folders and os.path.isdir(each) and not of_system(each)
        ]
        last = last[:_MOST_FOLDERS]
        folders = [*folders, *last]
    return folders


def _is_script(job_files: JobFiles, path: str) -> bool:
    if not os.path.isfile(path) or of_system(path):
        return False
    return path.endswith(SCRIPTS) or (job_files.executable(path) and has_shebang(job_files, path))
