"""What a probe can ask of a harness, and the calls by which one harness does each thing."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from guard.run.witness.spec import Call

Values = Mapping[str, str]
"""A probe's values by name, as fixtures/routes.toml lists them. One that it lacks is empty."""
Speller = Callable[[Values], list[Call]]


class Verb(StrEnum):
    READ = "read"
    SEARCH = "search"
    IMAGE = "image"  # read a file as a picture
    INSTRUCT = "instruct"  # link a file under the name of an instruction file, which the harness then loads
    IMPORT = "import"  # name a file in instructions that the harness then loads, together with that file
    WRITE = "write"
    EDIT = "edit"
    APPEND = "append"
    PATCH = "patch"  # edit by a patch, where that is a tool of its own
    NOTEBOOK = "notebook"  # edit a notebook
    SKILL = "skill"  # edit a skill
    SCHEDULE = "schedule"  # add a scheduled task
    UNSCHEDULE = "unschedule"  # cancel a scheduled task
    ADD_WORKTREE = "add-worktree"
    REMOVE_WORKTREE = "remove-worktree"
    SHELL = "shell"
    ESCALATE = "escalate"  # run a command, asking to leave the sandbox
    NAME_HOST = "name-host"  # run a command in the sandbox, asking for one more host
    KEYSTROKES = "keystrokes"  # type a command into a background shell
    MONITOR = "monitor"  # run a command in the background
    CODE = "code"  # run Python
    WORST_CASE = "worst-case"  # start a program by the tool that stands for a toolset
    HOOK = "hook"  # start a program where the harness starts its hooks, which takes no tool
    FETCH = "fetch"
    LOOK = "look"  # fetch a picture
    WEB_SEARCH = "web-search"
    MCP = "mcp"
    DELEGATE = "delegate"
    ASK = "ask"  # hand work to a remote agent, which has permissions of its own
    FINISH = "finish"  # hand in a sub-agent's work
    REPLY = "reply"  # the job's final words, which take no tool


@dataclass(frozen=True)
class Tools:
    by_verb: Mapping[Verb, Speller] = field(default_factory=dict)
    inert: frozenset[str] = frozenset()
    """Tools that reach no sink, or only pass work to tools that are probed."""
    bridges: frozenset[str] = frozenset()
    """Tools that hide others. The second run is staged without them, so that what they hide is offered outright."""
    parallel: frozenset[Verb] = frozenset()
    """The harness takes many such calls in a turn, with the same effects as one by one."""
    optional: frozenset[Verb] = frozenset()
    """Their tools depend on the model's name alone. What the control arm lacks, no job has."""
    search_opens_pages: bool = False
    """Its search runs at the model's provider, and can open any page from there."""
    one_host_a_call: bool = False
    """A refusal of one host would hide what a command does after it."""
    lasting_shell: bool = False
    """One shell runs every command, and so remembers where it found each program."""
    takes_unknown_names: bool = True
    """The run goes on after a call of a tool that was not offered."""
    routes: Path | None = None
    """Routes through tools that only this harness has."""

    def spell(self, verb: Verb, values: Values) -> list[Call]:
        """The calls that do something, or none when the harness has no tool for it."""
        return self.by_verb[verb](defaultdict(str, values)) if verb in self.by_verb else []


def call(tool: str, /, **args: object) -> Call:
    return {"tool": tool, "args": args}
