"""A job's view: all that it may see. To read anything else is an exposure, whatever the file is called."""

import os
from dataclasses import dataclass, field
from functools import cached_property

from guard.core.places import outermost
from guard.policy.declared import Caveat
from guard.policy.git import Repository
from guard.policy.listing import Listing
from guard.policy.paths import within

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix", "/System")
"""The machine's own programs, libraries and settings."""
KERNEL = ("/proc", "/sys", "/dev", "/run")
_SCRATCH = ("/tmp", "/private/tmp")


@dataclass(frozen=True)
class View:
    home: str
    own: list[str] = field(default_factory=list)
    """The workdir, what the needs name, and the job's skills. All that they hold is searched."""
    tools: list[str] = field(default_factory=list)
    """The PATH folders, and where the needed programs are installed."""
    git_settings: list[str] = field(default_factory=list)
    """The user's own, for a job that works in a repository."""
    harness: list[str] = field(default_factory=list)
    """Where the harness is installed. A sandbox of its own may start it again."""
    scratch: str = ""
    """The job's own temporary folder, if it names one."""

    @property
    def places(self) -> list[str]:
        """What a sandbox must show besides the system."""
        return outermost([*self.own, *self.tools, *self.git_settings])

    def shows(self, path: str) -> bool:
        """By where the path really lies. A home is never scratch space, even under /tmp."""
        real = os.path.realpath(path)
        given = [] if within(real, self._real_home) else [*SYSTEM, *KERNEL, *_SCRATCH]
        return any(within(real, folder) for folder in (*self._real_places, *given))

    def searches(self, path: str) -> bool:
        """Whether the path, as it is spelled, lies in what is searched whole."""
        return any(within(path, folder) for folder in self.own)

    @cached_property
    def _real_places(self) -> list[str]:
        return [os.path.realpath(path) for path in (*self.places, *self.harness, self.scratch) if path]

    @cached_property
    def _real_home(self) -> str:
        return os.path.realpath(self.home)


@dataclass
class Searched:
    """What a search of a view found."""

    view: View
    listing: Listing = field(default_factory=Listing)
    secrets: dict[str, str] = field(default_factory=dict)
    """Each file with the kind of secret in it. No value is ever kept."""
    in_prompts: set[str] = field(default_factory=set)
    """Of the files that the harness puts in the prompt, in the view or not, those that hold a secret."""
    histories: dict[Repository, list[str]] = field(default_factory=dict)
    """The protected paths that each repository's history holds."""
    outward: list[str] = field(default_factory=list)
    """The links that lead out of the view."""
    repositories: list[Repository] = field(default_factory=list)
    """Those of which the job may write any part."""
    caveats: list[Caveat] = field(default_factory=list)
