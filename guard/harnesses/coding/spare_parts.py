"""Remedies for what a harness would start or fetch beside a job that has no use for it."""

from collections.abc import Callable, Iterator
from typing import Any

from guard.harnesses.coding.layers import Layers
from guard.harnesses.coding.servers import server_code
from guard.harnesses.project_tools import project_tool_caveats
from guard.harnesses.protocol import Build
from guard.harnesses.remedy import Remedy, Trouble
from guard.policy.job_files import JobFiles
from guard.text import count, some

SwitchOff = Callable[[list[str]], Callable[[JobFiles], dict[str, bytes]]]
"""Gives the edit that turns these off in the job's own settings."""


def without_absent_plugins(trouble: Trouble, layers: Layers, switch_off: SwitchOff) -> Iterator[Remedy]:
    if trouble.untested and (absent := layers.absent_plugins):
        yield Remedy(f"{count(len(absent), 'plugin')} off that this machine lacks", switch_off(absent))


def without_spare_servers(
    trouble: Trouble, layers: Layers, entries: dict[Any, Any], switch_off: SwitchOff
) -> Iterator[Remedy]:
    """A server starts even if its tools are denied, and one such as `npx` runs what it finds in the workdir."""

    def runs_the_jobs_code(name: str) -> bool:
        code = server_code(trouble.job, layers.job_files, layers.workdir, {name: entries[name]}, Build(""))
        return any(project_tool_caveats(trouble.job, layers.workdir, code))

    unneeded = (name for name in entries if trouble.untested and not trouble.needed_tools(name))
    if spare := list(filter(runs_the_jobs_code, unneeded)):
        yield Remedy(f"{some(spare)} not started for it", switch_off(spare))
