"""Code that Hermes starts outside the agent's shell, and that no chamber runs: job scripts and MCP servers.

A check cannot see such code load a file of the job's, or fail in the confined shell. So each way to that is a gap.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from guard.errors import InputError
from guard.harnesses.confined_grants import writable_in
from guard.harnesses.hermes.build import environments_python, find_install
from guard.harnesses.hermes.caveats import shares_its_shell
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import starts_only_the_guard
from guard.harnesses.hook_programs import COMPUTED, SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.project_tools import project_tool_caveats
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde, within
from guard.policy.reading import read_bytes
from guard.policy.shell import Command

_STARTS_BASH = re.compile(r"""(?<![\w/.-])bash["', \[]+-[a-z]|(which\(|executable ?= ?|shell: ?)["']bash""")
_SETS_SHELL = re.compile(r"""SHELL["'\]]* ?[=:] ?["']?/(usr/)?bin/""")
_USES_SHELL = re.compile(
    r"""\$SHELL["', \[]+-[a-z]|["']SHELL["']"""
    # These give a command line of their own to $SHELL.
    r"""|\b(flock|script)\b[^\n]*["' ]-c["' ]|\b(ssh|scp|sftp|rsync)\b[^\n]*(["' ]-J|Proxy(Jump|Command))"""
)
_SHELL_SCRIPT = re.compile(r".*\.(ba)?sh\n|.*\n#!.*sh\b")
_BASH_WITH_OPTION = re.compile(r"#!.*\benv .*\bbash +-")
_SCRATCH_FILE = re.compile(r"(?<![\w/.-])/(?:var/)?tmp/[\w.-]+(?<!\.lock)(?<!\.pid)(?<!\.log)(?![\w.-])")


def unconfined_caveats(job: Job, layers: Layers, scripts: Code, servers: Code) -> list[Caveat]:
    if layers.script_only:
        return []
    # The guard's own gate starts only the guard, isolated, and then the job's script, which is among these.
    scripts = replace(
        scripts, files={path: data for path, data in scripts.files.items() if not starts_only_the_guard(data)}
    )
    # A chamber does run hooks and plugins, but nothing shows that one of them has failed.
    files = scripts.files | servers.files | layers.code.files
    files = {path: data for path, data in files.items() if not within(path, layers.limits.folder)}
    texts = {path: os.fsdecode(data) for path, data in files.items() if path not in layers.code.wrappers}
    texts = {path: text for path, text in texts.items() if path.endswith(SCRIPTS) or text.startswith("#!")}
    started = (path for each in (scripts, layers.code, servers) for path in each.commands if path in files)
    return [
        *project_tool_caveats(job, layers.workdir, scripts, "The scheduler"),
        *_hidden_scratch_files(job, layers, scripts),
        *_protected_inputs(job, layers, scripts),
        *_shared_scratch_folders(layers),
        *(
            Caveat(
                Unseen.PROGRAM,
                f"script-computes:{word}",
                f"The job's script runs {word}, {COMPUTED.clause}. That code is neither locked nor protected.",
                "Name it by its path, or by a wildcard in one folder.",
            )
            for word in dict.fromkeys(scripts.computed)
        ),
        *_lost_python(job, layers, [*scripts.started, *servers.started]),
        *_for_each(
            layers,
            "script-folder",
            [
                path
                for path in started
                if path.endswith((".py", ".js", ".mjs", ".cjs"))
                and _is_the_jobs(os.path.dirname(os.path.realpath(path)), job, layers)
            ],
            "lies in a folder that the job may write. It would run a module that the job leaves beside it, outside any "
            "sandbox.",
            "Move it out of the job's folders.",
        ),
        *_for_each(
            layers,
            "script-shell",
            _starting_bash(texts, servers, _ssh_jumps(layers.home)) if shares_its_shell(layers) else [],
            "starts `bash` by name or by $SHELL, and so gets the agent's confined shell, where it may fail unseen.",
            "Have it start /bin/bash, and set SHELL to that for what it starts.",
        ),
    ]


def _starting_bash(texts: dict[str, str], servers: Code, jumps: bool) -> list[str]:
    """The confined shell lets a script through only if no option comes before it. It then leaves that script's PATH."""
    scripts = [
        path
        for path, text in texts.items()
        if _BASH_WITH_OPTION.match(text)
        or (not _SHELL_SCRIPT.match(f"{path}\n{text}") and _starts_shell(text, jumps))
    ]
    direct = (each for each in servers.started if not (each.script or each.env.get("SHELL") == "/bin/bash"))
    lines = (" ".join(each.words) for each in direct)
    return scripts + ["An MCP server"] * any(_starts_shell(line, jumps) for line in lines)


def _starts_shell(text: str, jumps: bool) -> bool:
    uses = _USES_SHELL.search(text) or (jumps and re.search(r"""(^|["'])(ssh|scp|sftp|rsync)["' ]""", text))
    return bool(_STARTS_BASH.search(text) or (uses and not _SETS_SHELL.search(text)))


def _ssh_jumps(home: str) -> bool:
    """Whether ssh may go through another host, which it does by way of $SHELL."""
    with contextlib.suppress(InputError):
        return bool(re.search(rb"(?im)^\s*Proxy(Jump|Command)", read_bytes(f"{home}/.ssh/config") or b""))
    return False


def _for_each(layers: Layers, kind: str, paths: list[str], fact: str, fix: str) -> Iterator[Caveat]:
    for name in dict.fromkeys(tilde(path, layers.home) for path in paths):
        yield Caveat(Unseen.PROGRAM, f"{kind}:{name}", f"{name} {fact}", fix)


def _hidden_scratch_files(job: Job, layers: Layers, scripts: Code) -> Iterator[Caveat]:
    """A script may hand its data to the agent in /tmp, and a confined shell has a /tmp of its own."""
    needed = [layers.workdir, job.home, *(need.value for need in job.needs if need.kind in ("read", "write"))]
    own = {
        path: data
        for path, data in scripts.files.items()
        if path not in layers.code.wrappers and not within(path, layers.limits.folder) and b"\0" not in data
    }
    for script, data in own.items() if layers.code.wrappers or layers.backend != "local" else ():
        for path in dict.fromkeys(_SCRATCH_FILE.findall(os.fsdecode(data))):
            if not any(within(path, each) or within(each, path) for each in needed):
                fact = (
                    f"{tilde(script, layers.home)} uses {path}, which the job's confined shell does not show."
                )
                fix = f"If the agent reads it, keep it in the job's folder, or add the need read:{path}."
                yield Caveat(Unseen.PLACE, f"scratch:{path}", fact, fix)


def _shared_scratch_folders(layers: Layers) -> Iterator[Caveat]:
    """Each plain shell of the gateway starts by running a script that Hermes keeps in its temporary folder."""
    written = writable_in(layers.code.files.get(layers.limits.shell, b""), layers.home)
    named = (layers.variables.get(name, "") for name in ("TERMINAL_TEMP_DIR", "TMPDIR", "TMP", "TEMP"))
    for folder in dict.fromkeys(expand(each, layers.home, "/") for each in ("/tmp", *named) if each):
        if any(within(folder, each) for each in written):
            name = tilde(folder, layers.home)
            fact = f"The job may write {name}, where Hermes keeps a script that its unconfined shells run."
            fix = "Give the job a folder below it. Its shell has a /tmp of its own."
            yield Caveat(Unseen.PLACE, f"shared-scratch:{name}", fact, fix)


def _protected_inputs(job: Job, layers: Layers, scripts: Code) -> Iterator[Caveat]:
    """What a job's script prints goes into its prompt."""
    text = re.sub(rf"\$\{{?HOME\}}?\"?|{re.escape(job.home)}(?=/)", "~", scripts.hook_text)
    for name in (tilde(path, job.home) for path in job.protect):
        if re.search(rf"{re.escape(name)}(?![\w.-])", text):
            fact = f"The job's script names {name}, which is protected. What it prints goes into the prompt."
            yield Caveat(Unseen.PLACE, f"script-reads:{name}", fact, "See that it prints nothing private.")


def _lost_python(job: Job, layers: Layers, started: list[Command]) -> Iterator[Caveat]:
    """The confined shell's PATH names the folder of Hermes's Python, and an update moves that folder."""
    by_name = (each for each in started if each.words[0] in ("python", "python3") and each.script)
    has_shell = layers.code.wrappers or layers.limits.dispatcher in layers.code.files
    if layers.release.managed and has_shell and any(by_name):
        folder = os.path.dirname(environments_python(find_install(job)))
        if folder and folder not in layers.path(job):
            fact = "A script starts Python by name, and the PATH in .env no longer leads to that of Hermes."
            fix = f"Put {folder} second on that PATH, or give the script a Python by its full path."
            yield Caveat(Unseen.PROGRAM, f"script-python:{tilde(folder, job.home)}", fact, fix)


def _is_the_jobs(folder: str, job: Job, layers: Layers) -> bool:
    return is_the_jobs(job, list(job.needs), layers.workdir, folder)
