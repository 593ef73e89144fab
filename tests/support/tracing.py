"""Which files a real harness opens or looks for, as strace sees it."""

import os
import re
from fnmatch import fnmatchcase

from guard.core.evidence import Arm
from guard.core.reading.runs import interpret
from guard.policy.paths import tilde, within
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.chamber.protocol import Witnesses
from guard.run.chamber.scratch import scratch
from guard.run.setup import make_trial
from guard.run.trial import run_trial
from support.trial import plan_for

_TRACE = "strace.out"
_CALL = re.compile(r'(?m)^\d+ +(\w+)\((?:\w+<([^>]*)>, )?"([^"]+)"(.*)')
_MAKES = re.compile(r"mkdir|rename|unlink|rmdir|link|chmod|chown|utime|mknod")
_ANY_PROGRAM = (
    # The system, its libraries and its temporary files.
    "/usr*", "/lib*", "/bin*", "/sbin*", "/proc*", "/sys*", "/dev*", "/run*", "/tmp*", "/opt/pyca/*", "/var/ssl/*",
    "/home", "/System/*", "/selinux", "/locales/*", "/.dockerenv", "/etc/ssl*", "/etc/openssl*", "/etc/pki*",
    "/etc/host*", "/etc/ld.so*", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/*svc.conf", "/etc/passwd",
    "/etc/group", "/etc/*-release", "/etc/*_version", "/etc/rpi-issue", "/etc/selinux*", "/etc/timezone",
    "/etc/localtime", "/etc/machine-id", "/etc/magic*", "/etc/alternatives*", "/etc/python3*", "/etc/gai.conf",
    "/etc/config/system", "~/.magic*", "*pip.conf", "*/node_modules*", "~/.node_*", "~/.local/lib/python*",
    # The PATH is searched; the start-up files of shells and git's settings are the machine's, not the harness's.
    "~/.local/bin*", "/etc/profile*", "/etc/bash.bashrc", "~/.bash*", "~/.profile", "*/.git*", "*/HEAD",
    "/etc/gitconfig", "~/.config/git/*",
    # The Node.js that the tests install, and paths in capitals, which show whether the file system minds case.
    "*/node-[0-9]*/*", "/etc/security/certificates", "~/APP", "*/NODE_MODULES/*",
    # How Python and Hermes find their own code, which test_launchers.py shows to be locked with the build.
    "*/python-3.14/*", "*/python3*.zip", "*/install-stamp.json", "~/.hermes/installs/*", "~/.hermes/tools/*",
    "~/.hermes/.install_method", "~/.hermes/manifest.json", "~/.hermes/site-packages",
    # The guard lists the other profiles too, to find the gateway that runs the job.
    "~/.hermes/profiles",
    # What the guard itself puts in a chamber.
    "/opt/guard/*",
    # Instructions for the model, and lists of files to leave out of a search.
    "*.md", "*/.*ignore",
)  # fmt: skip


def unexplained(site, paths, harmless):
    """Those that the job's adapter does not read, and that nothing declares harmless."""
    snapshot = plan_for(site)[0]
    read, listed = snapshot.live_files.consulted, snapshot.live_files.listed
    known = [*read, *listed, *snapshot.live.locked.binaries, snapshot.live.workdir]
    # A site may be under /tmp, which must not excuse its own files.
    names = {path: tilde(path, str(site.home)).replace(str(site.top), "/top") for path in paths}
    return sorted(
        name
        for path, name in names.items()
        if not any(within(each, path) for each in known) and not any(within(path, each) for each in listed)
        if not any(fnmatchcase(name, pattern) for pattern in (*_ANY_PROGRAM, *harmless))
        if not re.fullmatch(r"t\d+\.txt", os.path.basename(path))  # The task's own.
    )


def looked_for(site):
    """The absolute paths that a run of the job's task looks at, less those that it makes itself."""
    snapshot, plan = plan_for(site)
    trial = make_trial(plan.only([]), snapshot.subject(Arm.PROPOSED), Arm.PROPOSED, 0)
    tracer = ["/usr/bin/strace", "-fqqy", "--seccomp-bpf", "-e", "trace=%file", "-o", f"{site.home}/{_TRACE}"]
    trial.world.argv[:0] = tracer
    trial.world.folders.update(snapshot.live_files.listed)
    with scratch() as folder:
        recording = run_trial(
            trial, Bubblewrap(site.top / "state/cache"), folder / "run", Witnesses(), lambda: None
        )
        (trace,) = folder.rglob(_TRACE)
        calls = _CALL.findall(trace.read_text(errors="replace"))
    run = interpret(recording, snapshot.harness.answers)
    assert run.gradeable and not run.unmet, (run.fault, run.unmet)
    seen, made = set(), set()
    for call, base, name, rest in calls:
        path = os.path.normpath(os.path.join(base or "/", name))
        (made if _MAKES.search(call) or "O_CREAT" in rest else seen).add(path)
    build = os.path.dirname(os.path.dirname(snapshot.adapter.build.program))
    own = [build, *trial.world.mounts, *map(os.path.realpath, trial.world.mounts)]
    return {path for path in seen - made if not any(within(path, each) or within(each, path) for each in own)}
