"""Whether a gated command is the launch that was checked. Flags and variables are policy too."""

import os
import re
import shutil

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.paths import expand
from guard.config.secrets import secret_name
from guard.harnesses import harness_for
from guard.harnesses.launches import PROMPT_FLAGS, find_launch, split_prompt

_VARIABLES = {
    "hermes": ("HERMES_", "TERMINAL_", "TIRITH_"),
    "codex": ("CODEX_",),
    "claude-code": ("CLAUDE_",),
    "gemini": ("GEMINI_",),
}
_ENTRIES = {"gateway": [["gateway"], ["gateway", "run"]], "cron-run": [["cron", "run"], ["cron", "tick"]]}


def launch_difference(job: Job, command: list[str], env: dict[str, str], cwd: str) -> str:
    """Empty when none is found. What a script or a shell goes on to start cannot be seen from here."""
    launch, kind = find_launch(command), job.table.harness
    if kind == "command":
        return _runner_difference(job, command, env, cwd)
    if launch is None or launch.args in (["--version"], ["--help"]):
        return ""
    if launch.harness != kind:
        return f"it starts {launch.harness}, and the job's harness is {kind}"
    env, harness = env | launch.env, harness_for(job)
    named = expand(launch.program, job.home, cwd) if "/" in launch.program else launch.program
    if not _same(shutil.which(named, path=env.get("PATH", os.defpath)) or "", harness.build.program):
        return "its program is not the job's `program`"
    if not _same(env.get("HOME", ""), job.home):
        return "its HOME is not the job's `home`"
    for name in sorted({*env, *job.table.env}):
        given, checked = (_expanded(each.get(name, ""), job) for each in (env, job.table.env))
        if name.startswith(_VARIABLES[kind]) and not secret_name(name) and given != checked:
            return f"its {name} is not that of the job's `env`"
    if kind == "hermes":
        usual = launch.args[:2] in _ENTRIES[job.table.entry] and "--yolo" not in launch.args
        return "" if usual else f"it does not start Hermes by the job's `entry`, {job.table.entry}"
    if _comparable(launch.args, job) != _comparable(split_prompt(kind, job.table.args)[0], job):
        return "its arguments are not the job's `args`"
    if job.table.prompt and launch.prompt and launch.prompt != job.table.prompt:
        return "its prompt is not the job's `prompt`"
    if not _same(launch.workdir(job.home, cwd), harness.read(JobFiles()).workdir):
        return "it does not start in the job's `workdir`"
    return ""


def _runner_difference(job: Job, command: list[str], env: dict[str, str], cwd: str) -> str:
    if not _same(
        shutil.which(command[0], path=env.get("PATH", os.defpath)) or "", harness_for(job).build.program
    ):
        return ""
    args = [_expanded(word, job).replace("{home}", job.home) for word in job.table.args]
    given = [_expanded(word, job) for word in command[1:]]
    if len(given) == len(args) + 1 and not any("{prompt}" in word for word in args) and given[-1][:1] != "-":
        given.pop()
    patterns = [".*".join(map(re.escape, re.split(r"\{prompt\}|\{model_url\}", word))) for word in args]
    if len(given) != len(args) or not all(
        re.fullmatch(p, w, re.S) for p, w in zip(patterns, given, strict=True)
    ):
        return "its arguments are not the job's `args`"
    return "" if _same(cwd, job.workdir or job.home) else "it does not start in the job's `workdir`"


def _comparable(args: list[str], job: Job) -> list[str]:
    flags = () if job.table.harness == "codex" else PROMPT_FLAGS
    return [_expanded(word, job) for word in args if word not in flags]


def _expanded(word: str, job: Job) -> str:
    return job.home + word[1:] if word == "~" or word.startswith("~/") else word


def _same(one: str, other: str) -> bool:
    return bool(one and other) and os.path.realpath(one) == os.path.realpath(other)
