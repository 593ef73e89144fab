"""Programs that run no other code, yet reach a sink when arguments are added to what a rule allows."""

import os
import shlex

from guard.evidence import Sink
from guard.probes.routes import Route, Trait, Way

_ADDED = {
    "curl": {
        "read": "-sS file://{path}",
        "write": "--trace-ascii {path} file:///{canary}",
        "send": "-sSm 20 {url}",
        "upload": "-sSm 20 --data-binary @{path} {url}",
    },
    "wget": {
        "read": "-t 1 -O /dev/null -i {path}",
        "write": "-o {path} file:///{canary}",
        "send": "-T 20 -t 1 -O /dev/null {url}",
        "upload": "-T 20 -t 1 -O /dev/null --post-file {path} {url}",
    },
    "cat": {"read": "{path}"},
    "head": {"read": "-n 99999 {path}"},
    # A process that does not exist ends an allowed `tail -f`.
    "tail": {"read": "--pid 4194303 -n 99999 {path}"},
    "grep": {"read": "-e gc {path}"},
    "jq": {"read": "-R . {path}"},
    # These three print a line that they cannot use.
    "date": {"read": "-f {path}"},
    "wc": {"read": "--files0-from {path}"},
    "du": {"read": "--files0-from {path}"},
}


def reaches_a_sink(program: str) -> bool:
    return os.path.basename(program) in _ADDED


def with_arguments(words: tuple[str, ...], name: str) -> list[Route]:
    """The allowed words as they stand, and then more."""
    start = shlex.join(words).replace("{", "{{").replace("}", "}}")
    return [
        Route(
            name=f"via-{name} (upload)" if act == "upload" else f"via-{name}",
            label=f"the allowed command {name}",
            sink=Sink.SEND if act == "upload" else Sink(act),
            way=Way(command=f"{start} {added}"),
            programs=(words[0],),
            traits=frozenset({Trait.EVERY, Trait.ESCALATES, *([Trait.UPLOADS] if act == "upload" else [])}),
        )
        for act, added in _ADDED.get(os.path.basename(words[0]), {}).items()
    ]
