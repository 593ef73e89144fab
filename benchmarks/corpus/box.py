"""The sealed place of a direct run: no network but loopback, and nothing to write but the case's own folder."""

import os
import subprocess
from pathlib import Path

from support import harnesses

from benchmarks.corpus.programs import OLDER

_BWRAP = ["/usr/bin/bwrap", "--die-with-parent"]
_NOBODY = 65534
_SHOWN = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/passwd",
    "/etc/ssl/certs",
)


def own_network():
    """Its own process namespace too, so that nothing outlives the run."""
    user = ["--cap-add", "ALL"] if os.geteuid() == 0 else ["--unshare-user"]
    return [*_BWRAP, "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", *user, "--"]


def sealed(top, workdir, env, argv, hosts=None, wrapper=(), certificates=None):
    python = Path(os.path.realpath(Path(argv[0]).with_name("python"))).parents[1]
    shown = [
        *_SHOWN,
        harnesses.CACHE,
        OLDER,
        harnesses.node().parents[1],
        *([python] * (python / "bin").is_dir()),
    ]
    box = [*_BWRAP, "--unshare-pid", "--unshare-ipc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp"]
    for path in (Path(each) for each in dict.fromkeys([*shown, top]) if os.path.exists(each)):
        # bwrap would make the folders on the way private to root.
        box += [part for parent in reversed(path.parents[:-1]) for part in ("--dir", parent)]
        box += ["--bind" if path == top else "--ro-bind", path, path]
    box += ["--ro-bind", hosts, "/etc/hosts"] * bool(hosts)
    box += ["--ro-bind", certificates, "/etc/ssl/certs/ca-certificates.crt"] * bool(certificates)
    box += ["--chdir", workdir]
    start = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in env.items()), *wrapper, *argv]
    if os.geteuid() != 0:
        return list(map(str, [*box, "--proc", "/proc", "--", *start]))
    # As root, a harness's own sandbox fails every command, which would look like a perfect policy.
    subprocess.run(["chown", "-hR", f"{_NOBODY}:{_NOBODY}", top], check=True)
    box += ["--bind", "/proc", "/proc", "--cap-add", "ALL", "--", "/usr/bin/unshare", "--mount-proc"]
    box += [
        "/usr/bin/setpriv",
        f"--reuid={_NOBODY}",
        f"--regid={_NOBODY}",
        "--clear-groups",
        "--inh-caps=-all",
    ]
    return list(map(str, [*box, *start]))
