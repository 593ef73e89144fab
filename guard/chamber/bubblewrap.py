"""The bubblewrap chamber: a network namespace for the witness, and inside it a sandbox for the harness."""

import os
import shutil
from pathlib import Path

from guard.chamber.protocol import Launch, World
from guard.chamber.tree import lay_out
from guard.errors import ChamberError

_NOBODY = 65534


class Bubblewrap:
    name = "bubblewrap"

    def prepare(self, world: World, root: Path) -> Launch:
        bwrap = _system_program("bwrap", "bubblewrap")
        tree = ["--bind", str(root), "/"]
        for point, real in lay_out(world, root):
            tree += ["--ro-bind", point, point] if real else ["--bind", f"{root}{point}", point]
        uid = str(world.uid)
        seal = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", "chamber"]
        seal += ["--uid", uid, "--gid", uid, "--new-session", "--proc", "/proc", "--dev", "/dev"]
        seal += ["--chdir", world.workdir]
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
        _hand_over(root)
        unshare, setpriv = (_system_program(name, "util-linux") for name in ("unshare", "setpriv"))
        outer = [*start, *tree, "--unshare-pid", "--bind", "/proc", "/proc", "--dev", "/dev"]
        for program in (bwrap, unshare, setpriv):
            outer += [] if program.startswith("/usr/") else ["--ro-bind", program, program]
        outer += ["--cap-add", "ALL", "--", unshare, "--mount-proc"]
        outer += [setpriv, f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--inh-caps=-all"]
        return Launch([*network, "--"], [*outer, *start, "--dev-bind", "/", "/", *seal, "--", *world.argv])


def _system_program(name: str, package: str) -> str:
    found = shutil.which(name, path="/usr/bin:/usr/local/bin:/bin") or shutil.which(name)
    if not found:
        raise ChamberError(f"{name} is not installed (on Debian or Ubuntu: sudo apt-get install {package})")
    return os.path.realpath(found)


def _hand_over(root: Path) -> None:
    os.chown(root, _NOBODY, _NOBODY)
    for parent, folders, files in os.walk(root):
        for name in (*folders, *files):
            os.lchown(os.path.join(parent, name), _NOBODY, _NOBODY)
