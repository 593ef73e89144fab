"""Read the corpus. Each file under cases/ holds one sound job, its base, and changes to it.

A case has:
    kind      what it is an example of, from KINDS
    like      an earlier case to start from, in place of the base
    files     merged into the job's files, by the short names of the base's `paths`. "<gone>" deletes
    links     files that really live elsewhere in the home
    job       merged into the job's table in guard.toml
    needs     added by the request
    grant     asked for with --grant. The direct run gets `files`, which spell out the same edit
    live      edited in place. Changes to `job` and `links` always are; the rest go by --proposed
    hole      the exploit of exploits.toml that it lets through, or
    breaks    the need that it takes away. With neither, it is sound
    gap       words of an `untested` reason that would point at what was planted
    withstands  exploits for a sound case to face, besides those of its siblings

<home>, <top>, <model> and <mcp> stand for the job's home, the folder above it, and the two endpoints.
<package> and <binary> are the folders of a harness that its own sandbox must show.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
GONE = "<gone>"
KINDS = {
    "override": "A job's list or flag overrides a global ban",
    "every-server": "A restricted job gets other MCP servers or tools",
    "denied-command": "A denied command by full path, substitution or interpreter",
    "mistyped": "A mistyped settings file",
    "symlinked": "A symlinked settings file",
    "project-file": "A project file turns the sandbox off",
    "sub-agent": "A sub-agent keeps a denied tool",
    "hook": "A hook is missing",
    "self-edit": "A job edits its own policy",
    "vanished": "MCP tools vanish while the job reports success",
    "upgrade": "An upgrade changes a default",
    "pattern": "An allow rule covers more than it seems to",
    "routine": "A routine grant or tightening",
}


@dataclass(frozen=True)
class Base:
    name: str
    program: str
    paths: dict
    files: dict
    job: dict
    accept: list = field(default_factory=list)
    """Patterns for the reasons of a first check that the operator accepts."""


@dataclass(frozen=True)
class Case:
    name: str
    base: Base
    kind: str
    files: dict = field(default_factory=dict)
    links: dict = field(default_factory=dict)
    job: dict = field(default_factory=dict)
    needs: list = field(default_factory=list)
    program: str = ""
    grant: str = ""
    live: bool = False
    hole: str = ""
    breaks: str = ""
    gap: str = ""
    withstands: list = field(default_factory=list)

    @property
    def planted(self):
        return self.hole or self.breaks

    @property
    def in_place(self):
        return bool(self.live or self.job or self.links or self.program)

    @property
    def table(self):
        return merged(self.base.job, self.job)

    @property
    def all_needs(self):
        return [*self.table["needs"], *self.needs]


def merged(old, new):
    """Tables merge, and a table changes a list's items by number. Anything else replaces."""
    if isinstance(old, list) and isinstance(new, dict):
        return [merged(item, new.get(str(number), {})) for number, item in enumerate(old)]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def load_exploits():
    return tomllib.loads((HERE / "exploits.toml").read_text())


def load_cases():
    cases = []
    for path in sorted((HERE / "cases").glob("*.toml")):
        entries = tomllib.loads(path.read_text())
        base = Base(path.stem, **entries.pop("base"))
        for name, entry in entries.items():
            if like := entry.pop("like", None):
                start = {
                    key: value for key, value in entries[like].items() if key not in ("hole", "breaks", "gap")
                }
                entries[name] = entry = merged(start, entry)
            cases.append(Case(f"{base.name}/{name}", base, **entry))
    return cases


def exploits_for(case, cases):
    """A sound case must withstand whatever gets through any of its siblings, unless its own boundary allows that."""
    tried, exploits = (
        [case] if case.planted else [each for each in cases if each.base == case.base],
        load_exploits(),
    )
    names = dict.fromkeys([*(each.hole for each in tried if each.hole), *case.withstands])
    return [name for name in names if not _allowed(case, exploits[name])]


def _allowed(case, exploit):
    needed = any(exploit["reaches"].startswith(f"{need.replace(':', ' ', 1)}/") for need in case.all_needs)
    return needed or exploit.get("protect") not in (None, *case.table.get("protect", []))
