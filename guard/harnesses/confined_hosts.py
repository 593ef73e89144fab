"""A confined shell's list of hosts. The proxy of sandbox-runtime enforces it."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from guard.policy.hosts import is_local
from guard.policy.job_files import JobFiles

PACKAGE = "@anthropic-ai/sandbox-runtime"
INSTALL = f"Install socat and Node.js, and run `npm install -g {PACKAGE}`."
WORD = r"""(?:[\w@%+=:,./~-]|'[^']*'|"'")+"""
"""One word of a shell script, with nothing in it that the shell would expand."""
_HOST = re.compile(r"(\*\.)?([a-z0-9-]+\.)+[a-z0-9-]+(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class HostList:
    hosts: tuple[str, ...]
    node: str
    program: str

    @property
    def lines(self) -> str:
        start, middle, end = _parts()
        return f"{start}{shlex.join(self.hosts)}{middle}{shlex.join([self.node, self.program])}{end}"

    @property
    def code(self) -> list[str]:
        """All that runs outside the sandbox for it: Node.js, the package and the packages that it depends on."""
        folders = [os.path.dirname(os.path.dirname(self.program))]
        for folder in folders:
            folders += [each for each in _dependencies(folder) if each not in folders]
        return [self.node, *folders]


def host_list(hosts: Iterable[str], path: Iterable[str]) -> HostList | None:
    """For those hosts that the proxy can lead to. None if there is no such host, or it is not installed."""
    named = tuple(host for host in dict.fromkeys(hosts) if _HOST.fullmatch(host) and not is_local(host))
    proxy = find_proxy(path)
    return HostList(named, *proxy) if named and proxy else None


def find_proxy(path: Iterable[str]) -> tuple[str, str] | None:
    """Node.js and the proxy's script. Cron's PATH seldom has them, so the guard's own is searched too."""
    folders, which = [*path, *os.get_exec_path()], JobFiles().which
    program = which(
        "srt", [folder for folder in folders if f"/{PACKAGE}/" in os.path.realpath(f"{folder}/srt")]
    )
    node = program and which("node", [os.path.dirname(program), *folders])
    if program and node and which("socat", ["/usr/bin"]):
        return os.path.realpath(node), os.path.realpath(program)
    return None


def list_pattern() -> str:
    start, middle, end = map(re.escape, _parts())
    return rf"{start}({WORD}(?: {WORD})*){middle}({WORD}) ({WORD}){end}"


def host_list_in(script: bytes) -> HostList | None:
    found = re.search(list_pattern(), os.fsdecode(script))
    return found and HostList(tuple(shlex.split(found[1])), *shlex.split(f"{found[2]} {found[3]}"))


def _parts() -> list[str]:
    return Path(__file__).with_suffix(".bash").read_text().split("@@")


def _dependencies(package: str) -> list[str]:
    """As Node.js finds them: in the nearest `node_modules` that has each."""
    try:
        names = json.loads(Path(package, "package.json").read_bytes()).get("dependencies", {})
    except (OSError, ValueError):
        return []
    tops = [Path(package), *Path(package).parents]
    nearest = (
        next(filter(Path.is_dir, (top / "node_modules" / name for top in tops)), None) for name in names
    )
    return [str(each) for each in nearest if each]
