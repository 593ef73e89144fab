"""Small disks that really fill up, in a mount namespace of the test's own."""

import shlex
import subprocess

from support.site import GUARD

_PRELUDE = f"""set -e
PATH=/usr/sbin:/usr/bin:/sbin:/bin
guard() {{ PATH=/nonexistent {shlex.quote(str(GUARD))} "$@" || echo "exit $?"; }}
disk() {{ mkdir -p "$1"; mount -t tmpfs -o size=1m none "$1"; }}
fill() {{ cat /dev/zero > "$1/filler" 2>/dev/null || :; }}
disk /dev/shm
"""


def with_disks(site, script):
    """Run a script that may use `disk FOLDER`, `fill FOLDER` and `guard`. Returns all that it printed."""
    argv = ["/usr/bin/unshare", "--map-root-user", "--mount", "/bin/sh", "-c", _PRELUDE + script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(argv, cwd=site.top, env=site.env, text=True, timeout=300, **pipes)
    assert done.returncode == 0, done.stdout
    assert "Traceback" not in done.stdout and "internal error" not in done.stdout, done.stdout
    return done.stdout
