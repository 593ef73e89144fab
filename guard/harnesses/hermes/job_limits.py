"""The files that give each job of one gateway a confined shell and a list of tools of its own.

The gateway's `bash` and its hook are the same for every job. So a job's lock covers them and its own two files, and
a patch for another job leaves that lock as it is.
"""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from guard.harnesses.confined_shell import FOLDER
from guard.harnesses.hooks import Code
from guard.harnesses.programs import PYTHON
from guard.policy.job_files import JobFiles
from guard.policy.secrets import Scrubber

HOOK_EVENT = "pre_tool_call"
HOOKED_TOOLS = "mcp_.*|skill_.*|process.*|read_file"
HIDDEN_DOCUMENTS = "deny read_file:hidden-document"
_RULES_HEADER = (
    b"# Written by `guard suggest`. A call that is denied here, and not also allowed, is refused.\n"
)


@dataclass(frozen=True)
class JobLimits:
    gateway: str
    job_id: str

    @property
    def folder(self) -> str:
        return f"{self.gateway}/{FOLDER}"

    @property
    def dispatcher(self) -> str:
        return f"{self.folder}/bash"

    @property
    def lookup(self) -> str:
        return f"{self.folder}/job_lookup.py"

    @property
    def hook(self) -> str:
        return shlex.join([PYTHON, "-I", "-S", self.lookup])

    @property
    def own_folder(self) -> str:
        return f"{self.folder}/jobs/{self.job_id}"

    @property
    def shell(self) -> str:
        return f"{self.own_folder}/bash"

    @property
    def tools(self) -> str:
        return f"{self.own_folder}/tools"

    @property
    def nameable(self) -> bool:
        """Whether the job's id can be a folder's name."""
        return bool(re.fullmatch(r"[^./\0\n][^/\0\n]*", self.job_id))

    def shared_files(self) -> dict[str, bytes]:
        """Gateways have copies of these, which are known only while the originals stay the same."""
        sources = {self.dispatcher: "dispatcher.bash", self.lookup: "job_lookup.py"}
        return {path: Path(__file__).with_name(name).read_bytes() for path, name in sources.items()}

    def is_ours(self, job_files: JobFiles, *paths: str) -> bool:
        shared = self.shared_files()
        return all(job_files.read(path) == shared[path] for path in paths)

    def own_files(self, job_files: JobFiles) -> dict[str, bytes]:
        paths = (self.shell, self.tools) if self.nameable else ()
        return {path: data for path in paths if (data := job_files.read(path)) is not None}

    def with_rules(self, job_files: JobFiles, rules: list[str]) -> dict[str, bytes]:
        text = job_files.read(self.tools) or _RULES_HEADER
        new = [rule for rule in map(str.encode, rules) if rule not in text.splitlines()]
        return {self.tools: b"\n".join([*text.splitlines(), *new, b""])}

    def add_to(self, code: Code, job_files: JobFiles, scrubber: Scrubber, shells: list[str]) -> list[str]:
        """Take along the job's own files. Returns the shells that its commands reach by way of these ones."""
        if self.dispatcher not in code.wrappers:
            return shells
        for path in (self.lookup, self.shell) if self.nameable else (self.lookup,):
            code.add_file(job_files, path, scrubber)
        if not self.is_ours(job_files, self.dispatcher, self.lookup):
            return shells
        code.wrappers.remove(self.dispatcher)
        confined = self.nameable and code.add_wrapper(job_files, self.shell, scrubber)
        return [self.shell if confined and shell == self.dispatcher else shell for shell in shells]

    def add_hook(self, code: Code, job_files: JobFiles, scrubber: Scrubber, command: str) -> bool:
        """Whether this is our hook. It starts only the job's shell, and only one file that it reads is policy."""
        if command != self.hook or not self.nameable:
            return False
        for path in (self.lookup, self.tools):
            code.add_file(job_files, path, scrubber)
        return self.is_ours(job_files, self.lookup)


def has_python() -> bool:
    return os.access(PYTHON, os.X_OK)


def server_rules(server: str, tools: list[str]) -> list[str]:
    """Lines for a job's `tools` that leave it only these tools of an MCP server."""
    return [f"deny {mcp_name(server, '')}*", *(f"allow {mcp_name(server, tool)}" for tool in tools)]


def mcp_name(server: str, tool: str) -> str:
    return "mcp__" + "__".join(re.sub(r"[^A-Za-z0-9_]", "_", part) for part in (server, tool))
