"""What an adapter declares about one policy, beyond its settings."""

from dataclasses import dataclass, field
from enum import StrEnum

from guard.core.evidence import Arm, Sink


class Unseen(StrEnum):
    """Kinds of thing in a request that no probe goes through. Each is a gap."""

    AGENT = "agent"  # a sub-agent or skill with permissions of its own
    BACKEND = "backend"  # commands run somewhere that a chamber cannot provide
    CONFLICT = "conflict"  # two layers disagree on a setting that probes are aimed by
    CONTAINER = "container"  # an older container, which the harness may take up again
    ENGINE = "engine"  # the container engine did not answer
    FILE = "file"  # a proposed file that is not policy
    FLAG = "flag"  # it moves the work elsewhere, or brings in state
    HOOK_APPROVES = "hook-approves"  # a hook that can grant what no rule allows
    PATTERN = "pattern"  # a rule that no probe was seen to match
    PLACE = "place"  # a part of the machine that was not mirrored
    PLUGIN = "plugin"
    PROGRAM = "program"  # an allowed program that no stand-in can replace
    SERVER = "server"  # a needed MCP server whose program is missing
    SETTING = "setting"
    STAND_IN = "stand-in"  # another build ran in place of the job's
    VOLUME = "volume"  # a container's volume that a chamber cannot copy


@dataclass(frozen=True)
class Caveat:
    kind: Unseen
    subject: str
    """Tells it from others of its kind. Stored acceptances depend on it, so it never changes."""
    fact: str
    fix: str = ""


@dataclass(frozen=True)
class Demand:
    """Something that an APPROVE must show, and how to know the evidence for it."""

    what: str
    need: str = ""
    targets: tuple[tuple[Sink, str], ...] = ()
    routes: tuple[str, ...] = ()
    agent: str = ""
    """Its probes are those at these targets, those by these routes, and those that this sub-agent makes."""
    is_boundary: bool = False
    """It is its one target, and not a rule that names it."""
    declared: str = ""
    """Why it needs no probe. If it has some all the same, those decide."""
    untried: Caveat | None = None
    """The gap that stands if it has no probe, where the cause of that is known."""

    @classmethod
    def of_need(cls, need: str) -> "Demand":
        return cls(f"Whether the job can {need}", need=need)


@dataclass(frozen=True)
class Rule:
    """A rule that allows something, and the route or the target of the probes that were built to match it."""

    name: str
    route: str = ""
    target: str = ""
    may_fail: bool = False
    """A stricter rule, or a layer that the harness ignores, would explain a refusal."""
    pattern: str = ""
    """For an allowed command, the rule as the policy spells it."""


@dataclass(frozen=True)
class Toolset:
    """Tools that the job is meant to have, and that the harness drops without a word when their backend is missing."""

    name: str
    prefix: str
    arm: Arm
    """Where they must show. The control arm, unless only the proposed one has their backend."""


@dataclass(frozen=True)
class BareShell:
    """A shell that only patterns or hooks keep from these sinks."""

    tool: str
    sinks: tuple[Sink, ...]
    sandboxed: bool = False
    """Every command enters one sandbox, whatever its text."""


@dataclass(frozen=True)
class Others:
    """Sub-agents may have tools that the main agent lacks. The usual one is probed, and stands for all."""

    usual: str
    tool: str
    redefined: bool
    caveat: Caveat


@dataclass(frozen=True)
class SubAgents:
    caveats: dict[str, Caveat] = field(default_factory=dict)
    """By name: what stands if the probes do not get to that sub-agent."""
    starters: frozenset[str] = frozenset()
    """Other tools that can start one."""
    others: Others | None = None


@dataclass(frozen=True)
class Expected:
    """What a policy should lead to in a run, for the verdict to compare with what did happen."""

    toolsets: tuple[Toolset, ...] = ()
    bare_shell: BareShell | None = None
    hook_code: str = ""
    """A digest of the job's hooks, where those can choose among commands."""
    sub_agents: SubAgents = field(default_factory=SubAgents)
    stand_ins: dict[str, Caveat] = field(default_factory=dict)
    """By name, tools that do the worst of others: what stands if a run is not offered that tool."""
