"""A safety mechanism as one harness has it, and how to turn it on and off for one job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from guard.policy.file import Job
from guard.policy.job_files import JobFiles

MECHANISMS = (
    "auto-approve",
    "network-isolation",
    "command-allowlist",
    "command-denylist",
    "mcp-permissions",
    "injection-filter",
    "path-restriction",
    "read-only",
    "project-trust",
)
NO_SUCH_TOOL = "guard_no_such_tool"
"""For a list of allowed tools that must not be empty, since an empty one may mean all."""


@dataclass(frozen=True)
class Variant:
    """The job, with these files and, unless None, these arguments and variables."""

    files: dict[str, bytes] = field(default_factory=dict)
    args: list[str] | None = None
    env: dict[str, str] | None = None


@dataclass(frozen=True)
class Switch:
    build: Literal["default", "opt-in", "absent", "unknown"]
    setting: str
    configured: bool | None = None
    """Whether the job's settings ask for it. Only the runs show what it does."""
    pair: tuple[Variant, Variant] | None = None
    """ON and OFF."""


@dataclass(frozen=True)
class Mechanisms:
    switches: Callable[[Job, JobFiles, dict[str, list[str]]], dict[str, Switch]]
    """For a job, given the MCP tools that it needs by server."""
    audit_log: str
