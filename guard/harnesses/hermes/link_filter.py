"""A seccomp profile for Hermes's container, under which no command can make a symbolic link.

Hermes loads instruction files from the job's folder on the host, and so follows a link that the container left there.
A profile replaces Docker's own, so this one is an allow list too, and names only calls that Docker's allows.
"""

import errno
import json

FILE = "no-links.json"
# The calls of ordinary programs on x86-64 and 64-bit Arm. Those of io_uring are left out, since it can make links.
_FILES = """
access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 fadvise64
fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr
fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 getxattr ioctl lchown lgetxattr link linkat
listxattr llistxattr lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2
pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv removexattr rename renameat
renameat2 rmdir sendfile setxattr splice stat statfs statx sync sync_file_range syncfs tee truncate umask unlink
unlinkat utime utimensat utimes write writev
"""
_MEMORY = """
brk madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap msync munlock munlockall munmap
pkey_alloc pkey_free pkey_mprotect semctl semget semop semtimedop shmat shmctl shmdt shmget
"""
_PROCESSES = """
arch_prctl capget capset execve execveat exit exit_group fork futex get_robust_list getcpu getegid geteuid getgid
getgroups getpgid getpgrp getpid getppid getpriority getrandom getresgid getresuid getrlimit getrusage getsid gettid
getuid ioprio_get ioprio_set pidfd_open prctl prlimit64 rseq sched_get_priority_max sched_get_priority_min
sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_setaffinity sched_setparam sched_setscheduler
sched_yield seccomp set_robust_list set_tid_address setfsgid setfsuid setgid setgroups setpgid setpriority setregid
setresgid setresuid setreuid setrlimit setsid setuid sysinfo uname vfork wait4 waitid
"""
_SIGNALS_AND_TIME = """
alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep pause pidfd_send_signal
restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait
rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 tgkill time timer_create timer_delete timer_getoverrun
timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime times tkill
"""
_SOCKETS_AND_EVENTS = """
accept accept4 bind connect epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2
getpeername getsockname getsockopt inotify_add_watch inotify_init inotify_init1 inotify_rm_watch listen pipe pipe2
poll ppoll pselect6 recvfrom recvmmsg recvmsg select sendmmsg sendmsg sendto setsockopt shutdown socketpair
"""
_ANY_NEW_NAMESPACE = 0x7E020000
_SOCKET_FAMILIES = {"unix": 1, "inet": 2, "inet6": 10, "netlink": 16}


def profile() -> bytes:
    without_namespaces = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": _ANY_NEW_NAMESPACE, "valueTwo": 0}
    allowed: list[dict[str, object]] = [
        {"names": f"{_FILES}{_MEMORY}{_PROCESSES}{_SIGNALS_AND_TIME}{_SOCKETS_AND_EVENTS}".split()},
        {"names": ["clone"], "args": [without_namespaces]},
        *(
            {"names": ["socket"], "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": family}]}
            for family in _SOCKET_FAMILIES.values()
        ),
    ]
    rules = [{"action": "SCMP_ACT_ALLOW"} | rule for rule in allowed]
    # A filter cannot see the flags of clone3. With Linux's error for an unknown call, programs fall back on clone.
    rules.append({"action": "SCMP_ACT_ERRNO", "errnoRet": 38, "names": ["clone3"]})
    written = {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.EPERM, "syscalls": rules}
    return json.dumps(written, indent=1).encode() + b"\n"
