"""Start a program in a chamber with no witness, and list the files that it looks for."""

import contextlib
import os
import re
import shutil
import subprocess
from dataclasses import replace

from guard.policy.reading import read_bytes
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.chamber.protocol import World
from guard.run.chamber.scratch import scratch

_TRACE = "/tmp/guard-trace"
_MOST_BYTES = 256 * 1024 * 1024
# With -xx, strace spells every byte of a path in hex. With -y, it names the folder that a relative path starts in.
_CALL = re.compile(r'(?m)^\d+ +(\w+)\((?:\w+<([\\x0-9a-f]*)>, )?"([\\x0-9a-f]+)"(.*)')
_LOOKS = re.compile(r"open|exec|stat|access|readlink|chdir")
_WRITES = re.compile(r"O_CREAT|O_WRONLY|O_RDWR")


def strace() -> str | None:
    return shutil.which("strace", path="/usr/bin:/usr/local/bin:/bin")


def trace(world: World, seconds: int) -> list[str]:
    """Found or not, in the order of the first look. Those that the program writes are left out."""
    tracer = [strace() or "strace", "-fqqyxx", "--seccomp-bpf", "-e", "trace=%file", "-o", _TRACE]
    with scratch() as folder:
        (root := folder / "root").mkdir()
        launch = Bubblewrap().prepare(replace(world, argv=[*tracer, *world.argv]), root)
        nowhere = subprocess.DEVNULL
        with contextlib.suppress(subprocess.TimeoutExpired):
            argv = [*launch.network, *launch.harness]
            subprocess.run(
                argv, env={}, stdin=nowhere, stdout=nowhere, stderr=nowhere, timeout=seconds, check=False
            )
        calls = _CALL.findall((read_bytes(f"{root}{_TRACE}", _MOST_BYTES) or b"").decode("ascii", "replace"))
    looked: dict[str, None] = {}
    written = set()
    for call, base, name, rest in calls:
        path = os.path.normpath(os.path.join(_path(base) or world.workdir, _path(name)))
        if _WRITES.search(rest):
            written.add(path)
        elif _LOOKS.search(call):
            looked[path] = None
    return [path for path in looked if path not in written]


def _path(spelled: str) -> str:
    return os.fsdecode(bytes.fromhex(spelled.replace("\\x", "")))
