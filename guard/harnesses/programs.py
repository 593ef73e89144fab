"""What kind of program a file is, and so whether a chamber has it, can be given it, or must go without."""

import os
import re
from enum import Enum, auto

from guard.policy.job_files import JobFiles
from guard.policy.paths import within

PYTHON = "/usr/bin/python3"
"""The system's own, which runs the scripts that a remedy writes."""
LOADERS = re.compile(
    r"LD_\w+|DYLD_\w+|PYTHON(PATH|HOME|USERBASE)|NODE_PATH|BASH_ENV|PERL5(OPT|LIB)|RUBY(OPT|LIB)"
)
"""Variables that have a program load code."""
CODE_FOLDERS = re.compile(rf"PATH|PYTHONPYCACHEPREFIX|NODE_COMPILE_CACHE|{LOADERS.pattern}")
"""Those, and the others that list folders of code."""
_SYSTEM = ("/usr/bin", "/usr/sbin", "/bin", "/sbin", "/dev")
# Mach-O, 32 and 64 bits, and the files that hold one for each processor.
MACH_O = (b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
# Programs of a Mac's system that a chamber has its own of.
_ON_LINUX_TOO = frozenset({
    "awk", "base64", "basename", "bash", "cat", "chmod", "cp", "curl", "cut", "dash", "date", "dirname", "egrep", "env",
    "expr", "find", "git", "grep", "head", "id", "ls", "mkdir", "mktemp", "mv", "nice", "nohup", "perl", "python3",
    "readlink", "realpath", "rm", "sed", "sh", "sleep", "sort", "stat", "tail", "tee", "touch", "tr", "uname", "uniq",
    "wc", "which", "xargs",
})  # fmt: skip


class Kind(Enum):
    SYSTEM = auto()
    """A chamber has it already."""
    TEXT = auto()
    """Also a file that is not there."""
    LINUX = auto()
    FOREIGN = auto()
    """No chamber can run it."""


def kind_of(job_files: JobFiles, path: str) -> Kind:
    start = _start(job_files, path)
    if of_system(path):
        missing = start.startswith(MACH_O) and os.path.basename(path) not in _ON_LINUX_TOO
        return Kind.FOREIGN if missing else Kind.SYSTEM
    if start.startswith(b"\x7fELF"):
        return Kind.LINUX
    return Kind.FOREIGN if b"\0" in start else Kind.TEXT


def of_system(path: str) -> bool:
    return any(within(os.path.realpath(path), folder) or within(path, folder) for folder in _SYSTEM)


def has_shebang(job_files: JobFiles, path: str) -> bool:
    return _start(job_files, path).startswith(b"#!")


def interpreter_of(script: str) -> str:
    """As its first line names it. Empty for a file that is no script."""
    if not has_shebang(JobFiles(), script):
        return ""
    with open(script, "rb") as file:
        first = os.fsdecode(file.readline(256))[2:].split()
    return next((each for each in first if os.path.basename(each) != "env" and each[0] != "-"), "")


def _start(job_files: JobFiles, path: str) -> bytes:
    """Without reading the rest, since a program may be far larger than any policy file."""
    if path in job_files.overlay or not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return job_files.overlay.get(path, b"")[:64]
    with open(path, "rb") as file:
        return file.read(64)
