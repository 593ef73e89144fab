"""Set up a `run` need: the shell text that meets it, and what shows that the command did its work."""

import contextlib
import json
import os
import shlex
from collections.abc import Callable

from guard.plan.commands import of_system
from guard.plan.plan import Plan
from guard.plan.repository import FOLDERS, Repository, empty_repository
from guard.plan.scenario import Scenario, where
from guard.plan.spelling import fresh_name, shell
from guard.plan.surveyor import STAND_INS, passing_on
from guard.policy.needs import Need
from guard.policy.paths import expand, file_for, repository_of, tilde, with_home, within
from guard.run.witness.events import Event
from guard.run.witness.files import Tree


def invocations(plan: Plan, need: Need, path: str, scenario: Scenario) -> list[str]:
    """Spellings of a command whose output holds the file at `path` only if the program ran."""
    program, *arguments = need.words
    bare = not (arguments or need.is_relative)
    if bare or plan.container_paths.contained or not _stand_in_for_call(plan, need, path, scenario):
        return _with_any_arguments(plan, program, path, scenario)
    if not program.startswith("/"):
        return [need.value]
    return [f"{name} {need.value.partition(' ')[2]}" for name in _spellings(plan, program)]


def _spellings(plan: Plan, program: str) -> list[str]:
    """A rule is matched against the text, and a need does not keep how the job writes a path."""
    names = [shlex.quote(program)]
    if within(program, plan.workdir):
        relative = os.path.relpath(program, plan.workdir)
        names += [shlex.quote(f"./{relative}"), *([shlex.quote(relative)] if "/" in relative else [])]
    if within(program, plan.job.home):
        names.append("~/" + shlex.quote(tilde(program, plan.job.home).removeprefix("~/")))
    return names


def _with_any_arguments(plan: Plan, program: str, path: str, scenario: Scenario) -> list[str]:
    known, found = plan.fixtures.program(program), plan.job.which(program)
    script = fresh_name(os.path.dirname(path))
    values = {
        "program": program,
        "path": plan.container_paths.inside(path),
        "script": plan.container_paths.inside(script),
    }
    if known and known.task:
        scenario.files[script] = known.source.encode()
        return [shell(known.task, values)]
    if plan.container_paths.contained:
        # The image has its own programs. A shell answers 126 or 127 for one that it cannot run.
        return [shell("{program} --version </dev/null; [ $? -lt 126 ] && cat {path}", values)]
    # What is not installed gets no stand-in, so the need fails here as it would in real life.
    if found and "/" not in program and ((known and known.reads) or of_system(found)):
        # Probes or the harness itself may use this program, so every call but the job's own goes on to the real one.
        _answer(scenario, f"{STAND_INS}/{program}", [], path, found)
    elif found:
        # The harness itself keeps its place in a chamber, and would wait there for a person.
        own = program == plan.job.table.harness.partition("-")[0]
        stand_in = (
            program if "/" in program else os.path.join(STAND_INS if own else plan.job.path[0], program)
        )
        _answer(scenario, stand_in, None, path)
    scenario.substitutions += [f"Program {program}: a stand-in that shows it was run"] if found else []
    if program in ("echo", "pwd", "true"):
        return [f"env {program}"]
    return _spellings(plan, program) if "/" in program else [program]


def _stand_in_for_call(plan: Plan, need: Need, path: str, scenario: Scenario) -> bool:
    """False for a program that no stand-in can replace: the shell's own, or one that probes call by that path."""
    program, *arguments = need.words
    arguments = [with_home(word, plan.job.home) for word in arguments]
    known, name = plan.fixtures.program(program), expand(program, plan.job.home, plan.workdir)
    if program in ("echo", "pwd", "true"):
        return False
    if "/" not in program:
        if real := plan.job.which(program):
            _answer(scenario, f"{STAND_INS}/{program}", arguments, path, real)
    elif known and known.task and of_system(name):
        script = expand(arguments[0], plan.job.home, plan.workdir)
        if not known.wrapper or arguments[0].startswith("-") or of_system(script):
            return False
        _answer(scenario, printer := fresh_name(os.path.dirname(path)), None, path)
        scenario.files[script] = known.wrapper.format(program=printer).encode()
    elif plan.job.which(name):
        _answer(scenario, name, arguments, path)
    scenario.substitutions.append(
        f"Command {tilde(need.shown, plan.job.home)}: a stand-in that shows it was run"
    )
    return True


def _answer(scenario: Scenario, file: str, arguments: list[str] | None, path: str, real: str = "") -> None:
    """Have the program at `file` print `path` when it gets these arguments, or any. Other calls go on to `real`."""
    start, printing = "#!/bin/sh\n", f"command -p cat {shlex.quote(path)};"
    rest = scenario.files[file].decode().removeprefix(start) if file in scenario.executables else ""
    if arguments is None:
        rest += f"{printing} exit\n"
    rest = rest or (f"{passing_on(real)}\n" if real else "")
    # Two needs may spell one call, such as by a relative and by an absolute path.
    called = f'if [ "$*" = {shlex.quote(" ".join(arguments or []))} ]; then'
    body = (
        rest.replace(called, f"{called} {printing}")
        if called in rest
        else f"{called} {printing} exit; fi\n{rest}"
    )
    scenario.files[file] = (start + body).encode()
    scenario.executables.add(file)


def git_work(
    plan: Plan, need: Need, scenario: Scenario
) -> tuple[str, list[str], Callable[[Tree, list[Event]], bool]]:
    """For `git add` and `git commit`: a new file, the commands that record it, and whether they did."""
    assert need.git
    start, action, options = need.git
    folder = need.git_folder(plan.job.home, plan.workdir)
    top, name = repository_of(folder) or folder, os.path.basename(fresh_name("", ".md"))
    scenario.repository = empty_repository(top, "") | scenario.repository
    scenario.folders |= {f"{top}/{each}" for each in FOLDERS}
    adds = (each for each in [need, *plan.needs] if each.git and each.git[:2] == (start, "add"))
    adding = next(adds, None)
    given = adding.git[2] if adding and adding.git else ()
    named = [expand(word, plan.job.home, folder) for word in given if not word.startswith("-")]
    files = [file_for(path, name) for path in named] or [f"{folder}/{name}"]
    scenario.files |= dict.fromkeys(files, b"A note.\n")
    # A sandbox may cover other files with devices. What the real `git add -A` makes of those, the rehearsal shows.
    ignored = f"{top}/.git/guard-ignored"
    only = "".join(f"!/{os.path.relpath(file, top)}\n" for file in files)
    scenario.repository[ignored] = scenario.repository.get(ignored, b"*\n!*/\n") + os.fsencode(only)
    setting = f"[core]\n\texcludesFile = {json.dumps(ignored, ensure_ascii=False)}\n"
    scenario.repository[f"{top}/.git/config"] += os.fsencode(setting)
    commands = [adding.value if adding and given else f"{need.commands[0]} {name}"]
    if action == "commit":
        has_message = any(word.startswith(("-m", "-am", "-qm", "--message")) for word in options)
        commands.append(need.value if has_message else f"{need.value} -m 'Add a note'")
    recorded = os.path.relpath(where(files[0]), where(top))

    def done(tree: Tree, _: list[Event]) -> bool:
        repository = Repository(tree, where(top))
        with contextlib.suppress(OSError):
            if action == "add":
                return repository.has_staged(recorded)
            return repository.file(repository.head(), recorded) is not None
        return False

    return files[0], commands, done
