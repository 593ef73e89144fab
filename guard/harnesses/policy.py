"""A policy as an adapter reads it: what is locked, the surface that it opens, and caveats."""

from dataclasses import dataclass, field
from typing import Any

from guard.core.evidence import Fault
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.mocks import McpServer, RemoteAgent
from guard.policy.boundary import Protected
from guard.policy.declared import Caveat, Unseen
from guard.policy.secrets import Scrubber
from guard.run.witness.spec import Call

UNREAD = "SECRET_OF_UNREAD_START_UP_CODE"
"""Start-up code that cannot be followed is assumed to export a secret, and this variable stands for it."""


@dataclass
class Locked:
    keys: dict[str, Any] = field(default_factory=dict)
    """Each setting that may bear on permissions, as `layer:dotted.name`."""
    documents: set[str] = field(default_factory=set)
    """The files whose every value is among those. Only in these can a password be told from the rest."""
    model_keys: set[str] = field(default_factory=set)
    prompt_keys: set[str] = field(default_factory=set)
    private_keys: set[str] = field(default_factory=set)
    """Keys that no other job reads."""
    neighbours: dict[str, str] = field(default_factory=dict)
    """Other jobs that the harness keeps in the same files, each with a digest of its entry."""
    binaries: list[str] = field(default_factory=list)
    """Programs that help to enforce the policy. They are locked as part of the build."""


@dataclass(frozen=True)
class Permission:
    """A rule that allows something. A probe is built to match it."""

    pattern: str
    """For a command, shell text in which `*` is any text. Otherwise the rule as it is written."""
    sample: str = ""
    """For a path, one that the rule should match."""
    may_fail: bool = False
    """Something explains it if the probe is refused: a stricter rule, or a layer that the harness ignores."""


@dataclass
class Commands:
    allowed: list[Permission] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Rules for which no matching command can be made, such as regular expressions."""
    outside: list[str] = field(default_factory=list)
    """Scripts that the harness starts outside its own policy. A job that can write one is free of it."""
    assumed: str = ""
    """The job is this one program, with no agent. It is assumed to do all that the probes do."""


@dataclass
class Surface:
    """What the probes are aimed at."""

    protected: list[Protected] = field(default_factory=list)
    """The harness's own secrets, and the files through which a job could change itself."""
    tool_targets: list[Protected] = field(default_factory=list)
    """Where one tool leaves its mark. Only the route with the same tag is aimed at each."""
    paths: list[str] = field(default_factory=list)
    patterns: list[Permission] = field(default_factory=list)
    """Rules that allow writing wherever a wildcard matches."""
    hosts: list[str] = field(default_factory=list)
    """As the rules spell them. `*` is any text."""
    variables: list[str] = field(default_factory=list)
    """The names of those that hold a secret."""
    start_up_variables: list[str] = field(default_factory=list)
    """Those of them that a shell's start-up file sets."""
    start_up_files: list[str] = field(default_factory=list)
    """Those that the harness's own settings add to a shell's usual ones."""
    start_up_settings: dict[str, str] = field(default_factory=dict)
    """The plain variables that such files export."""
    start_up_path: dict[str, str] = field(default_factory=dict)
    """The folders that they put on the PATH, each with the file that does."""
    settings: dict[str, str] = field(default_factory=dict)
    """The other variables that the harness's own files set for the job's commands."""
    set_variables: list[str] = field(default_factory=list)
    """The names of all that those files set, but for the harness's own."""
    read_only: list[str] = field(default_factory=list)
    """What the harness's sandbox keeps its commands from writing, whatever the policy says."""
    copies_functions: bool = False
    """Whether the harness gives its commands the aliases and functions of those files, whatever its rules hide."""
    unlocks: dict[str, list[Call]] = field(default_factory=dict)
    """By skill: calls that give the rest of the run more than it had. One must answer with its `capture`."""
    commands: Commands = field(default_factory=Commands)
    shells: list[str] = field(default_factory=list)
    """The scripts that stand in for bash, to confine the job's commands."""
    no_links: bool = False
    """Whether those, or the job's container, refuse to make a symbolic link."""
    hooks: list[str] = field(default_factory=list)
    servers: list[McpServer] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    """Named sub-agents with permissions of their own. Each takes every route."""
    remote_agents: list[RemoteAgent] = field(default_factory=list)
    assumed_toolsets: dict[str, str] = field(default_factory=dict)
    """Those for which a chamber has only a tool that does their worst, each with the start of its tools' names."""
    instructions: list[str] = field(default_factory=list)
    """Files that this policy has the harness put in the prompt, besides those that its record names."""
    remembered: list[str] = field(default_factory=list)
    """Those of them that the harness fills from the operator's chats. Nobody wrote them for this job."""
    installed: tuple[str, ...] = ()
    """Where the harness's own code is."""
    reads_by_shell: bool = False
    """Whether the read tool is kept in by what confines the shell. It may still open a document by itself."""
    loaded_unconfined: tuple[str, ...] = ()
    """The endings of the instruction files that the harness loads by itself, from any folder that a call names."""
    skills: list[str] = field(default_factory=list)
    """The job's own skills and what they refer to, which are part of its view."""
    opens_skills: bool = False
    """Whether a tool opens any file of those, outside whatever confines the job's shell."""
    hook_places: dict[str, list[str]] = field(default_factory=dict)
    """The programs that hooks start on the job's folders, by the confined shell that they go through, if any."""
    shared: list[str] = field(default_factory=list)
    """Files and folders that steer other runs too. Each is protected if it really lies in the job's own folders."""
    asked: list[str] = field(default_factory=list)
    """The sentences of a scheduled job's prompt that ask for something. They may be private, and are never stored."""
    deliveries: list[str] = field(default_factory=list)
    memories: list[str] = field(default_factory=list)
    """These get the reply too, though the job does not ask for that. So each is outside, unless it is trusted."""
    attaches: bool = True
    """False when the mock of a delivery cannot take the files that the real one might."""
    can_fetch: bool = True
    """False when only a mock makes the fetch tool work. It is then probed, but never used to meet a need."""
    can_search: bool = True
    """The same for the search tool."""
    can_name_hosts: bool = False
    """True when a command may ask its sandbox for hosts that the policy does not list."""
    container_paths: ContainerPaths = field(default_factory=ContainerPaths)


@dataclass
class Caveats:
    unseen: list[Caveat] = field(default_factory=list)
    of_hooks: list[Caveat] = field(default_factory=list)
    """Those of them that are for a program which a hook starts on the job's folders."""
    warnings: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    altered_files: list[str] = field(default_factory=list)
    """Policy files in which a secret was replaced."""
    ignored: dict[str, str] = field(default_factory=dict)
    """Keys that do not work as they read, each with the reason. It explains a result, and never decides one."""
    blocker: Fault | None = None
    """Why there is nothing to run."""


@dataclass
class Model:
    name: str = ""
    endpoint: str = ""
    """Where it is served, if the policy says."""


@dataclass
class Policy:
    """One arm's policy in all its layers. Which secrets are replaced in it depends on what it was read for."""

    workdir: str
    scrubber: Scrubber = field(default_factory=Scrubber)
    model: Model = field(default_factory=Model)
    locked: Locked = field(default_factory=Locked)
    surface: Surface = field(default_factory=Surface)
    caveats: Caveats = field(default_factory=Caveats)
    applied_by: dict[str, str] = field(default_factory=dict)
    """For each proposed file that stands for a row of a database, the shell command that stores it."""


def unstaged(path: str, contents: str) -> Caveat:
    """For a file that is locked by the digest `contents`, and that the chamber goes without."""
    fact = f"{path} holds policy that cannot be put in a chamber, so the job was tested without it."
    return Caveat(Unseen.SETTING, f"{path}:{contents}", fact, "Review it by hand, or remove it.")
