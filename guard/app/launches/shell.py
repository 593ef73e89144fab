"""Find the agents' jobs that shell text would start. Nothing is run."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from guard.errors import InputError
from guard.harnesses.launches import PROGRAMS, Launch, Use, find_launch
from guard.harnesses.sandboxes import SANDBOXES, variables_set
from guard.policy.arguments import plain_argument, plain_variable, without_inner_variables
from guard.policy.dummies import Digest, pinned
from guard.policy.paths import tilde
from guard.policy.reading import read_bytes
from guard.policy.secrets import DUMMY
from guard.policy.shell import Command, Doubt, Unresolved, read_shell
from guard.text import some

CALENDAR = "OnCalendar="
_SYSTEM = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_SHELL_SCRIPT = re.compile(r"#!.*\b(ba|da|z|k|a)?sh\b")
# Their arguments may name an agent, and start none.
_STARTS_NOTHING = {
    "echo", "printf", "logger", "which", "type", "hash", "command", "test", "cd", "pushd", "mkdir", "rm", "cp",
    "mv", "ls", "cat", "tee", "touch", "grep", "pgrep", "pkill", "killall", "export", "local", "mail",
}  # fmt: skip


@dataclass(frozen=True)
class Shell:
    """Where and how a job starts."""

    home: str
    cwd: str
    env: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """What may change the launch in ways that reading cannot show."""


@dataclass(frozen=True)
class Line:
    """Shell text that a scheduler runs."""

    text: str
    place: str
    start: Shell
    given: tuple[str, ...] = ()
    """The lines of its standard input."""
    times: tuple[str, ...] = ()
    """When it is started: as a crontab says that, as systemd does after CALENDAR, or as seconds between starts."""
    slack: int = 0
    """The seconds by which its scheduler may put a start off."""


@dataclass(frozen=True)
class CronJob:
    """A job of cron's or of launchd's."""

    place: str
    launch: Launch
    shell: Shell
    gate: str = field(default="", kw_only=True)
    """The job whose gate it is started through."""

    crontab: str = ""
    """The file that holds its line, unless that is the user's own crontab."""

    def launch_keys(self, digest: Digest) -> dict[str, Any]:
        """For its table in guard.toml."""
        wrapper = [tilde(word, self.shell.home) for word in self.launch.wrapper]
        # The operator's own script may take a password as any of its arguments.
        own = len(list(itertools.takewhile(lambda word: os.path.basename(word) not in SANDBOXES, wrapper)))
        for at in range(1, own):
            if not (DUMMY in (word := wrapper[at]) or plain_argument(word)):
                wrapper[at] = pinned(DUMMY, word, digest)
        for at, name in variables_set(wrapper).items():
            value = "".join(wrapper[at : at + 1]).removeprefix(f"{name}=")
            if not (DUMMY in value or plain_variable(name, value)):
                wrapper[at] = wrapper[at].removesuffix(value) + pinned(DUMMY, value, digest)
        for at, word in enumerate(wrapper):
            if word.startswith("-") and DUMMY not in word:
                wrapper[at] = pinned(without_inner_variables(word), word, digest)
        return {key: value for key, value in (("wrapper", wrapper), ("crontab", self.crontab)) if value}


def find_jobs(text: str, place: str, start: Shell, fed: bool = False) -> tuple[list[CronJob], list[str]]:
    """The jobs, and a note for whatever may hide one. `fed` says that the text is given standard input."""
    scripts: dict[str, str] = {}

    def noted_script(path: str, sourced: bool) -> str | None:
        script = read_script(path, sourced)
        scripts.update({path: script} if script else {})
        return script

    reading = read_shell(text, start.home, start.cwd, start.env, noted_script)
    unread = [each for each in reading.unresolved if each.kind in (Doubt.SYNTAX, Doubt.LIMIT)]
    if any(each.kind is Doubt.SYNTAX and not each.script for each in unread):
        return [], [f"{place} was left out: it does not parse as shell. Look for an open quote."]
    jobs: list[CronJob] = []
    notes: list[str] = []
    named = any(map(mentions_agent, [text, *scripts.values()]))
    for command in reading.commands:
        launch = find_launch(list(command.words))
        if launch and launch.wrapper and command.script:
            command, launch = _by_script(command, launch, reading.commands)
        use = launch.use(fed or command.input is not None) if launch else None
        if launch and use is Use.JOB:
            env = command.env | launch.env
            shell = Shell(_home(command, start.home), command.cwd, env, _doubts(command, launch, start.home))
            job = CronJob(place, launch, shell, gate=_gate(command, reading.commands))
            jobs += [job] if job not in jobs else []
        elif why := _why_left_out(command, use, scripts, named):
            notes.append(f"{_where(place, command, start.home)} was left out: {why}.")
    for each in unread:
        if each.kind is Doubt.LIMIT or mentions_agent(scripts.get(each.script, "")):
            notes.append(f"{_where(place, each, start.home)} could not be read as shell, and may hide a job.")
    return jobs, list(dict.fromkeys(notes))


def _gate(command: Command, commands: tuple[Command, ...]) -> str:
    """The job that it names. It stands before the agent, or before the script or shell that starts that."""
    before = commands[: commands.index(command)]
    outer = [each for each in before if each.opened] if command.script else before[-1:]
    for gating in (command, *(each for each in outer if each.opened)):
        words = gating.wrappers
        if "gate" in words and "--" in words and "guard" in map(os.path.basename, words):
            return gates_job(words)
    return ""


def gates_job(words: Sequence[str]) -> str:
    """The job that the words of a gate name."""
    return next((word for word in words[words.index("gate") + 1 :] if not word.startswith("-")), "")


def _by_script(command: Command, launch: Launch, commands: tuple[Command, ...]) -> tuple[Command, Launch]:
    """A script that is given the agent's words, and starts them in a sandbox, is itself the wrapper."""
    for outer in (each for each in reversed(commands[: commands.index(command)]) if each.opened):
        found = find_launch(list(outer.words), script=True)
        if found and (found.harness, found.args) == (launch.harness, launch.args):
            return outer, found
    return command, launch


def mentions_agent(text: str) -> bool:
    return bool(re.search(rf"(?<![\w.-])({'|'.join(PROGRAMS)})(?![\w./-])", text))


def _why_left_out(command: Command, use: Use | None, scripts: dict[str, str], named: bool) -> str:
    """Nothing, for a command that plainly starts no job."""
    if use:
        return "it starts an agent, but not as a headless job" if use is Use.UNCLEAR else ""
    program = os.path.basename(command.words[0])
    if named and any(each.kind is Doubt.PROGRAM for each in command.unresolved):
        return "its program is known only when it runs"
    # What a shell or a script is given has been read, and speaks for itself.
    if program in _STARTS_NOTHING or command.opened:
        return ""
    paths = (os.path.normpath(os.path.join(command.cwd, word)) for word in command.words[1:] if "/" in word)
    texts = [*command.words[1:], *(read_script(path, False) or "" for path in paths if path not in scripts)]
    hidden = any(map(mentions_agent, [*texts, command.input or ""]))
    return "it names an agent, but no launch was recognised" if hidden else ""


def _doubts(command: Command, launch: Launch, home: str) -> list[str]:
    script = tilde(command.script, home)
    doubts = [f"Read from {script}, without following its logic. Compare the two."] if script else []
    guessed = [each.subject for each in command.unresolved if each.kind is Doubt.VARIABLE]
    # Where `$` is left in a value, guard.toml shows the doubt. A guess looks like any other value.
    for each in command.unresolved:
        if each.kind is Doubt.CODE:
            name = tilde(each.subject, home)
            doubts.append(f"It loads {name} first. Add any variable that matters to `env`.")
        elif each.kind is Doubt.CWD and "$" not in each.subject:
            doubts.append("Its workdir depends on how the run goes. Check `workdir`.")
        elif each.kind is Doubt.ARGUMENT and not each.subject:
            doubts.append("It may get more arguments when it runs. Check `args`.")
        elif each.kind is Doubt.ARGUMENT and each.subject in launch.args and "$" not in each.subject:
            doubts.append("An argument depends on how the run goes. Check `args`.")
        elif each.kind is Doubt.ARGUMENT and "$" in each.subject and each.subject in launch.prompt:
            doubts.append(
                "What was taken for its prompt is known only when it runs. Add any flags in it to `args`."
            )
    doubts += [f"Known only when it runs: {some(guessed, 10)}. Check `env`."] if guessed else []
    return list(dict.fromkeys(doubts))


def _home(command: Command, usual: str) -> str:
    home = command.env.get("HOME", "")
    return home if os.path.isdir(home) and os.path.isabs(home) else usual


def _where(place: str, part: Command | Unresolved, home: str) -> str:
    return f"{place} ({tilde(part.script, home)} line {part.line})" if part.script else place


def read_script(path: str, sourced: bool) -> str | None:
    """An agent's own launcher may be a script, and is not looked into.

    Nor is a sourced file that names no agent: it is where secrets are kept, which must not reach guard.toml.
    """
    folder, name = os.path.split(path)
    if folder in _SYSTEM or (name in PROGRAMS and not sourced):
        return None
    try:
        text = (read_bytes(path, 256 * 1024) or b"").decode("utf-8-sig", errors="replace")
    except (InputError, ValueError):
        return None
    if sourced:
        return text.replace("\r\n", "\n") if mentions_agent(text) else None
    shell = _SHELL_SCRIPT.match(text) or (text and not text.startswith("#!") and "\0" not in text)
    return text.replace("\r\n", "\n") if shell else None
