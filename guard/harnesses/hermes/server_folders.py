"""Where Hermes starts each MCP server, and whether the server may load code there that the job has left."""

from collections.abc import Iterator
from typing import Any

from guard.harnesses.coding.servers import server_code
from guard.harnesses.documents import dig, names, table
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.project_tools import project_tool_caveats
from guard.harnesses.protocol import Build
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde

STARTS_IN = "server-folder:"
"""Starts the subject of the gap for a server that a `cwd` of its own would close."""


def server_caveats(job: Job, job_files: JobFiles, layers: Layers, build: Build) -> Iterator[Caveat]:
    def caveats(name: str, server: Any, folder: str) -> list[Caveat]:
        words = [each.replace("${workspaceFolder}", layers.workdir) for each in names(dig(server, "args"))]
        code = server_code(
            job, job_files, layers.workdir, {name: server | {"cwd": folder, "args": words}}, build
        )
        return list(project_tool_caveats(job, layers.workdir, code, f"MCP server {name}", folder))

    for name, server in table(layers.config, "mcp_servers").items():
        if not dig(server, "command"):
            continue
        yield from (anywhere := caveats(name, server, "/"))
        folder = _start(job, layers, server)
        there = [each for each in caveats(name, server, folder) if each not in anywhere]
        if there and is_the_jobs(job, list(job.needs), layers.workdir, folder):
            place = tilde(folder, layers.home)
            fact = f"MCP server {name} may start in {place}, outside any sandbox, and load what the job leaves there."
            fix = f"Set mcp_servers.{name}.cwd to a folder that the job cannot write."
            there = [Caveat(Unseen.PROGRAM, f"{STARTS_IN}{name}:{place}", fact, fix)]
        yield from there


def _start(job: Job, layers: Layers, server: Any) -> str:
    """After 0.19.0, a server that is started during a job gets its workdir, as when a gateway tries one again."""
    if not layers.release.starts_servers_in_the_job:
        return layers.gateway
    folders = names(dig(server, "cwd")) or [layers.workdir, *names(dig(layers.config, "terminal", "cwd"))]
    found = [
        expand(each.replace("${workspaceFolder}", layers.workdir), job.home, layers.workdir)
        for each in folders
    ]
    own = (each for each in found if is_the_jobs(job, list(job.needs), layers.workdir, each))
    return next(own, found[0])
