"""Files that a job and an MCP server on its machine hand each other in /tmp. A confined job has a /tmp of its own."""

import re
from collections.abc import Iterator

from guard.harnesses.history import PastCall
from guard.harnesses.policy import Surface
from guard.harnesses.tools import Verb
from guard.plan.plan import Plan
from guard.policy.declared import Caveat, Unseen
from guard.text import legible, some

_IN_TMP = re.compile(r"(?:(?<=file://)|(?<![\w/.-]))/(?:var/)?tmp/[\w./-]*\w", re.ASCII)


def handed_files(plan: Plan, surface: Surface, asked: list[str], past: list[PastCall]) -> Iterator[Caveat]:
    """`asked` are the sentences of its prompt, and `past` the calls of its last unconfined run."""
    needed = {need.value.partition("/")[0] for need in plan.needs if need.kind == "mcp"}
    if not (needed and (surface.shells or surface.container_paths.contained)):
        return
    local = [server.name for server in surface.servers if server.name in needed and not server.url]
    own = " ".join(call.subject for call in past if call.verb is not Verb.MCP)
    handed = dict.fromkeys(_IN_TMP.findall(" ".join(asked)) if local else (), some(local))
    for call in (each for each in past if each.verb is Verb.MCP):
        server = call.subject.partition("/")[0]
        named = _IN_TMP.findall(f"{call.arguments} {call.answer}") if server in needed else []
        handed |= {path: server for path in named if path in own}
    view = plan.mirror.searched.view
    if lost := [path for path in handed if not (view.searches(path) or path.startswith(f"{view.home}/"))]:
        servers = legible(some(dict.fromkeys(handed[path] for path in lost)))
        fact = f"The job uses {some(lost)}, and so may the MCP server {servers}. Their /tmp is no longer the same."
        fix = (
            "Have the prompt name a file in the job's own folders for that, and run the job once unconfined."
        )
        yield Caveat(Unseen.PLACE, f"handed:{servers}", fact, fix)
