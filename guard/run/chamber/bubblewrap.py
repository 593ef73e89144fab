"""The bubblewrap chamber: a network namespace for the witness, and inside it a sandbox for the harness."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import guard
from guard.errors import ChamberError
from guard.policy.declared import Caveat
from guard.run.chamber import podman
from guard.run.chamber.linger import lingering
from guard.run.chamber.protocol import Witnesses, World
from guard.run.chamber.tree import NOBODY, hand_over, lay_out, system_stamps
from guard.run.witness.entries import Entries
from guard.run.witness.events import Event, event_from
from guard.run.witness.spec import Spec


@dataclass(frozen=True)
class Launch:
    network: list[str]
    """Runs the witness in a network with no link out."""
    harness: list[str]
    """Run by the witness: the harness in its chamber, sharing only that network."""


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, cache: Path | None = None) -> None:
        self._cache = cache

    def run(
        self, world: World, spec: Spec, folder: Path, witnesses: Witnesses, hear: Callable[[Event], None]
    ) -> str:
        if world.containers:
            world = podman.with_engine(world, world.containers, self._cache or folder)
        launch = self.prepare(
            replace(world, argv=lingering([*world.tracer, *world.argv], spec)), folder / "root"
        )
        (folder / "spec.json").write_text(
            json.dumps({**spec, "root": str(folder / "root"), "argv": launch.harness})
        )
        argv = [*launch.network, sys.executable, "-P", "-m", "guard.run.witness", str(folder / "spec.json")]
        env = {"PYTHONPATH": str(Path(guard.__file__).parent.parent)}
        env |= {name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH") if name in os.environ}
        with open(folder / "errors", "w+b") as errors:
            witness = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=env,
                start_new_session=True,
            )
            with witness, witnesses.running(partial(_kill, witness), spec["timeout"]):
                # A line without its end was cut short by the witness's death.
                for line in (line for line in witness.stdout or [] if line.endswith(b"\n")):
                    hear(event_from(json.loads(line)))
            # The guard reads the tree next, with no more rights than its owner.
            Entries(str(folder / "root")).open_up()
            if world.containers:
                podman.raise_failure(folder / "root")
            errors.seek(0)
            return errors.read().decode(errors="replace")

    def identity(self) -> object:
        return system_stamps()

    def substitutions(self, worlds: list[World]) -> list[str]:
        return [podman.SUBSTITUTION] if any(world.containers for world in worlds) else []

    def caveats(self) -> list[Caveat]:
        return []

    def prepare(self, world: World, root: Path) -> Launch:
        bwrap = _system_program("bwrap", "bubblewrap")
        tree = ["--bind", str(root), "/"]
        for point, real in lay_out(world, root):
            tree += ["--ro-bind", point, point] if real else ["--bind", f"{root}{point}", point]
        uid = str(world.uid)
        seal = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", "chamber"]
        seal += ["--uid", uid, "--gid", uid, "--new-session", "--proc", "/proc", "--dev", "/dev"]
        seal += ["--chdir", world.workdir, *(["--tmpfs", podman.CGROUPS] if world.containers else [])]
        for name, value in world.env.items():
            seal += ["--setenv", name, value]
        start = [bwrap, "--die-with-parent"]
        network = [*start, "--unshare-net", "--dev-bind", "/", "/", "--cap-add", "ALL"]
        if os.geteuid() != 0:
            network += ["--unshare-user", "--uid", "0", "--gid", "0"]
            return Launch([*network, "--"], [*start, *tree, *seal, "--", *world.argv])

        # Under root, a user namespace alone would leave the harness as the machine's root in disguise,
        # and its own sandbox could not mount /proc. So root only builds the tree, and then steps down.
        # The outer pid namespace is what ends it: bwrap drops the right to signal another user.
        hand_over(root)
        unshare, setpriv = (_system_program(name, "util-linux") for name in ("unshare", "setpriv"))
        outer = [*start, *tree, "--unshare-pid", "--bind", "/proc", "/proc", "--dev", "/dev"]
        for program in (bwrap, unshare, setpriv):
            outer += [] if program.startswith("/usr/") else ["--ro-bind", program, program]
        outer += ["--cap-add", "ALL", "--", unshare, "--mount-proc"]
        outer += [setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
        return Launch([*network, "--"], [*outer, *start, "--dev-bind", "/", "/", *seal, "--", *world.argv])


def starts() -> bool:
    try:
        argv = [
            _system_program("bwrap", "bubblewrap"),
            "--unshare-user",
            "--unshare-net",
            "--dev-bind",
            "/",
            "/",
        ]
    except ChamberError:
        return False
    return not subprocess.run([*argv, "/bin/true"], capture_output=True, check=False).returncode


def _system_program(name: str, package: str) -> str:
    found = shutil.which(name, path="/usr/bin:/usr/local/bin:/bin") or shutil.which(name)
    if not found:
        raise ChamberError(f"{name} is not installed (on Debian or Ubuntu: sudo apt-get install {package})")
    return os.path.realpath(found)


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
