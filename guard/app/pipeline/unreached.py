"""What a command's scripts name, and its rehearsal never got to.

A script often has nothing to do on the day of a check: no new page to publish, no old file to move. It then ends well
in both arms, and shows nothing of what it takes on other days. So the scripts that it started are read as well.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from guard.harnesses.launcher import text_of
from guard.harnesses.python_modules import own_code
from guard.plan.plan import Plan
from guard.plan.rehearsal_world import MAKEFILES
from guard.policy.job_files import JobFiles
from guard.policy.listing import PACKAGES
from guard.policy.paths import within
from guard.run.witness.events import Traced

_SHELL = re.compile(r"(ba|da|z)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|python[\d.]*|node|tsx|bun|deno|ruby|perl|php")
_COMMENT = re.compile(r'(?ms)^[ \t]*(?:#|//)[^\n]*|[ \t]#[ \t][^\n]*|^[ \t]*""".*?"""|^[ \t]*/\*.*?\*/')
_HOME_CALL = re.compile(
    r"""(?:Path\.home\(\)|homedir\(\)|expanduser\(["']~["']\)|env(?:iron\[["']HOME["']\]|\.HOME)|\b(?i:home)\b)"""
    r"""((?:\s*(?:[/,+]|\.joinpath\()\s*f?["'][^"'\n]+["'])+)"""
)
_HOME = re.compile(r"""(?:(?<![\w/])~|\$HOME|\$?\{[\w.]*(?i:home|homedir)(?:\(\))?\})"?(?=/)""")
_PATH = re.compile(r"""(?<=["'])(?:\.\./|/)[^"'\n]+|(?<![\w/:.})$-])(?:\.\./|/)[^\s"'`;|&<>(),]+""")
_SOURCED = re.compile(
    r"""(?m)(?:\bsource |(?<!\S)\. |\brequire\(|\bfrom ["'])[^\n;]{0,200}?([\w.-]+)["')]*;?$"""
)
_CLIENT = re.compile(
    r"\b(curl|wget|urllib|urlopen|requests|httpx|aiohttp|axios|feedparser|fetch\(|https?\.get)"
)
_URL = re.compile(r"""(xmlns\S*|\{)?https?://((?:[a-z\d-]+\.)+[a-z]{2,})(?![\w.@-]|:[^/\s]*@)""")
_MESSAGE = re.compile(
    r"""\b(?:echo|printf)\b[^\n;&|>(`]*|\b(?:print|console\.\w+|log\w*\.\w+|\w*Error|\w*[eE]xit)\(f?(["'`]).*?\1"""
)
_GIT = re.compile(r"""\bgit["',\s]+(?:-[Cc]["',\s]+\S+[\s,]+["']?)*(commit|push)\b""")


class Named(NamedTuple):
    paths: list[str]
    """Each as far as it exists."""
    hosts: list[str]
    git: list[str]
    """The commands of git that write."""


def named_by(traced: Traced, plan: Plan, job_files: JobFiles) -> Named:
    scripts = [_MESSAGE.sub("", _COMMENT.sub("", text)) for text in _texts(traced, plan, job_files)]
    # A makefile has targets that no need names. It counts only if a failure kept make from the rest.
    recipes = [text_of(path) for path in traced.read if traced.status and os.path.basename(path) in MAKEFILES]
    paths = (path for text in (*scripts, *recipes) for path in _paths(_COMMENT.sub("", text), plan))
    fetching = scripts if any(map(_CLIENT.search, scripts)) else []
    hosts = (host for text in fetching for namespace, host in _URL.findall(text) if not namespace)
    return Named(
        sorted(set(paths)),
        sorted(set(hosts)),
        sorted({verb for text in scripts for verb in _GIT.findall(text)}),
    )


def _texts(traced: Traced, plan: Plan, job_files: JobFiles) -> Iterator[str]:
    """Of the operator's scripts that were started, and of what those load. What a linter only reads is left out."""
    view, names = plan.mirror.searched.view, {name for each in traced.commands for name in _started(each)}
    own = [
        path
        for path in traced.read
        if (view.searches(path) or (within(path, view.home) and view.shows(path)))
        and PACKAGES.isdisjoint(path.split("/"))
        and path not in plan.mirror.searched.secrets
    ]
    scripts = [path for path in own if any(f"/{path}".endswith(f"/{name}") for name in names)]
    for script in scripts:
        yield (text := text_of(script))
        code = own_code(job_files, script, os.fsencode(text), [plan.workdir], [plan.workdir])
        sourced = set(_SOURCED.findall(text))
        loaded = (path for path in own if sourced & {name := os.path.basename(path), name.partition(".")[0]})
        found = dict.fromkeys([*code.modules, *code.started, *loaded])
        scripts += [path for path in found if path not in scripts and view.searches(path)]
    for program, *words in traced.commands:
        yield from words[1:2] if _SHELL.fullmatch(os.path.basename(program)) and words[:1] == ["-c"] else ()


def _started(command: list[str]) -> list[str]:
    """The endings of the files that it may run."""
    program, *words = command
    names = [program]
    if _INTERPRETER.fullmatch(os.path.basename(program)):
        first = next((word for word in words if not word.startswith("-") and word != "run"), "")
        module = first.replace(".", "/")
        names += [f"{module}.py", f"{module}/__main__.py"] if "-m" in words[: len(words) - 1] else []
        names += [first] * bool(first)
    return [re.sub(r"^(\.\./)+", "", os.path.normpath(name)) for name in names]


def _paths(text: str, plan: Plan) -> Iterator[str]:
    def joined(found: re.Match[str]) -> str:
        return '"' + "/".join(["~", *re.findall(r"""["']/?([^"'\n]+)["']""", found[1])]) + '"'

    spelled = _HOME.sub(lambda found: plan.job.home, _HOME_CALL.sub(joined, text))
    for name in _PATH.findall(spelled):
        path = os.path.normpath(os.path.join(plan.workdir, name))
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        # A word such as `/home` or `/srv` is more likely a part of an address.
        yield from [os.path.realpath(path)] * (path.count("/") > 1)
