"""A seccomp profile for Hermes's container, under which no command can make a symbolic link.

Hermes loads instruction files from the job's folder on the host, and so follows a link that the container left there.
"""

import errno
import json

FILE = "no-links.json"
_LINKING = ("symlink", "symlinkat", "io_uring_setup", "io_uring_enter", "io_uring_register")
# A profile replaces Docker's own. So it also refuses these calls, which Docker does not leave to a container.
_REFUSED_BY_DOCKER = (
    "add_key", "bpf", "get_mempolicy", "kcmp", "keyctl", "mbind", "migrate_pages", "mount", "move_pages",
    "perf_event_open", "pidfd_getfd", "process_madvise", "request_key", "set_mempolicy", "setns",
    "sysfs", "syslog", "unshare", "uselib", "userfaultfd", "ustat",
)  # fmt: skip
_NEW_USER_NAMESPACE, _VSOCK = 0x10000000, 40


def profile() -> bytes:
    in_namespace = {"index": 0, "op": "SCMP_CMP_MASKED_EQ"} | dict.fromkeys(
        ("value", "valueTwo"), _NEW_USER_NAMESPACE
    )
    rules: list[dict[str, object]] = [
        {"names": _LINKING},
        {"names": _REFUSED_BY_DOCKER},
        {"names": ["clone"], "args": [in_namespace]},
        # A filter cannot see the flags of clone3. With this error, programs fall back on clone.
        {"names": ["clone3"], "errnoRet": 38},
        {"names": ["socket"], "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": _VSOCK}]},
    ]
    refusals = [{"action": "SCMP_ACT_ERRNO", "errnoRet": errno.EPERM} | rule for rule in rules]
    return json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": refusals}, indent=1).encode() + b"\n"
