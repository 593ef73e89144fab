"""The text of the operator's scripts that a rehearsed command started, or would start further on."""

import itertools
import os
import re
from collections.abc import Iterator
from functools import partial

from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.launcher import text_of
from guard.harnesses.python_modules import own_code
from guard.plan.plan import Plan
from guard.plan.rehearsal_world import MAKEFILES
from guard.policy.job_files import JobFiles
from guard.policy.listing import PACKAGES
from guard.policy.paths import expand, within
from guard.run.witness.events import Traced

_SHELL = re.compile(r"(ba|da|z)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|python[\d.]*|node|tsx|bun|deno|ruby|perl|php")
_COMMENT = re.compile(r'(?ms)^[ \t]*(?:#|//)[^\n]*|[ \t]#[ \t][^\n]*|^[ \t]*""".*?"""|^[ \t]*/\*.*?\*/')
_LOADED = re.compile(
    r"""(?m)(?:\bsource |(?<!\S)\. |\brequire\(|\bfrom ["'])[^\n;]{0,200}?([\w.-]+)["')]*;?$"""
)
_RUN = re.compile(
    rf"(?m)(?:(?:\b(?:{_INTERPRETER.pattern}|source|run)|\((?i:python)\)|(?<!\S)\.)(?: -\S+)* |^|[;&|])"
    r"""(?=[ \t@]*"?(?:[^\s;&|]{0,80}[)}]"?/|\$\w+/)?(?P<script>[\w./-]+))"""
)
_SETTINGS = re.compile(r"(?!package|pyproject|.*lock).+\.(json|toml|ya?ml|ini|cfg|conf|txt|list|opml)")
"""A project's list of packages names their home pages, to which nothing goes."""
_RULE = re.compile(r"(?m)^([^\s:=#][^:=\n]*)::?(?![:=])([^\n]*)((?:\n(?:\t[^\n]*|(?=\n)))*)")


def script_texts(traced: Traced, plan: Plan, job_files: JobFiles) -> Iterator[str]:
    """Without their comments. What a linter or a formatter only reads is left out."""
    is_own = partial(_is_own, plan)
    read = list(filter(is_own, traced.read))
    names = {name for each in traced.commands for name in _started(each)}
    scripts = [path for path in read if any(f"/{path}".endswith(f"/{name}") for name in names)]
    unread = [(path, text_of(path)) for path in scripts]
    for program, *words in traced.commands:
        if _SHELL.fullmatch(os.path.basename(program)) and words[:1] == ["-c"]:
            unread += [("", text) for text in words[1:2]]
        elif os.path.basename(program) in ("make", "gmake"):
            unread += [(p, _recipes(text_of(p), words)) for p in read if os.path.basename(p) in MAKEFILES]
    for script, whole in unread:
        yield (text := _COMMENT.sub("", whole))
        code = own_code(job_files, script, os.fsencode(whole), [plan.workdir], [plan.workdir])
        folders, loaded = (os.path.dirname(script) or plan.workdir, plan.workdir), set(_LOADED.findall(text))
        found = [*code.modules, *code.started]
        found += [path for path in read if loaded & {name := os.path.basename(path), name.partition(".")[0]}]
        run = (os.path.join(folder, each["script"]) for each in _RUN.finditer(text) for folder in folders)
        found += [os.path.normpath(path) for path in run if path.endswith(SCRIPTS) and os.path.isfile(path)]
        new = [path for path in dict.fromkeys(found) if path not in scripts and is_own(path)]
        scripts += new
        unread += [(path, text_of(path)) for path in new]


def is_given_a_script(traced: Traced, plan: Plan) -> bool:
    """A runner such as uv may stop at its index before it starts the script."""
    words = (word for _, *words in traced.commands for word in words if word.endswith(SCRIPTS))
    paths = (expand(word, plan.job.home, plan.workdir) for word in words)
    return any(os.path.isfile(path) and _is_own(plan, path) for path in paths)


def settings_texts(traced: Traced, plan: Plan, scripts: list[str]) -> Iterator[str]:
    """Of the files that it only read, those that a script or a command names. A rehearsal may stop at a first entry."""
    words = set(re.findall(r"[\w.-]+", " ".join([*scripts, *itertools.chain(*traced.commands)])))
    for path in sorted(set(traced.read).difference(traced.written) if scripts else ()):
        name = os.path.basename(path)
        if name in words and _SETTINGS.fullmatch(name) and _is_own(plan, path) and os.path.isfile(path):
            yield _COMMENT.sub("", text_of(path))


def _is_own(plan: Plan, path: str) -> bool:
    view = plan.mirror.searched.view
    shown = view.searches(path) or (within(path, view.home) and view.shows(path))
    return shown and PACKAGES.isdisjoint(path.split("/")) and path not in plan.mirror.searched.secrets


def _started(command: list[str]) -> list[str]:
    """The endings of the files that it may run."""
    program, *words = command
    names = [program]
    if _INTERPRETER.fullmatch(os.path.basename(program)):
        first = next((word for word in words if not word.startswith("-") and word != "run"), "")
        module = first.replace(".", "/")
        names += [f"{module}.py", f"{module}/__main__.py"] if "-m" in words[:-1] else []
        names += [first] * bool(first)
    return [re.sub(r"^(\.\./)+", "", os.path.normpath(name)) for name in names]


def _recipes(makefile: str, arguments: list[str]) -> str:
    """Those of the named targets and of what they depend on, with the variables that they use."""
    found = _RULE.findall(makefile)
    rules = [(targets.split(), needed.split(), recipe) for targets, needed, recipe in found]
    plain = [target for targets, _, _ in rules for target in targets if not target.startswith(".")]
    goals, parts = [word for word in arguments if word in plain] or plain[:1], []
    for goal in goals:
        for _, needed, recipe in (rule for rule in rules if goal in rule[0]):
            goals += [each for each in needed if each not in goals]
            parts.append(recipe)
    for part in parts:
        for name in re.findall(r"\$[({](\w+)[)}]", part):
            parts += [
                each for each in re.findall(rf"(?m)^{name} *[:?+]*=(.*)", makefile) if each not in parts
            ]
    return "\n".join(parts)
