"""How a trace is read, and when a command has fallen short."""

import asyncio

import pytest

from guard.core.rehearsal import Performance, Rehearsed
from guard.policy.git import remote_host
from guard.run.witness.spec import TRACE_FILE
from guard.run.witness.trace import Trace

EARLIER = (
    '7 execve("/usr/bin/npm", ["npm", "test"], ["A=1"]) = 0\n7 +++ exited with 9 +++\n5 stat("/", {}) = 0\n'
)
STEP = r"""8 execve("/opt/npm", ["npm", "test"], ["A=1"]) = -1 ENOENT (No such file or directory)
9 execve("/usr/bin/npm", ["npm", "test", "other"], ["A=1"]) = 0
8 execve("/usr/bin/npm", ["npm", "test"], ["HOME=/h", "WIKI=a \"b\""] <unfinished ...>
5 openat(AT_FDCWD</h>, "harness.log", O_WRONLY) = 3</h/harness.log>
8 <... execve resumed>) = 0
5 openat(AT_FDCWD</h>, "harness.db", O_RDWR) = 3</h/harness.db>
10 openat(AT_FDCWD</h/app>, "../\346\226\207.ini", O_RDONLY) = 3</h/\346\226\207.ini>
10 newfstatat(AT_FDCWD</h/app>, "/h/.npmrc", 0x7ff, 0) = -1 ENOENT (No such file or directory)
10 mkdir("out", 0777) = 0
10 symlink("/h/target", "/h/link") = 0
10 rename("/h/a", "/h/b") = -1 EROFS (Read-only file system)
10 connect(3<socket:[1]>, {sa_family=AF_INET, sin_port=htons(5432), sin_addr=inet_addr("127.0.0.1")}, 16) = 0
10 +++ exited with 1 +++
8 +++ exited with 3 +++
11 openat(AT_FDCWD</h>, "later", O_RDONLY) = 3</h/later>
"""


def test_trace_has_only_what_the_command_and_its_children_did(tmp_path):
    (file := tmp_path / TRACE_FILE.lstrip("/")).parent.mkdir(parents=True)
    file.write_text(EARLIER)
    trace = Trace(str(tmp_path), {"words": ["npm", "test"], "folder": "/h/app", "seconds": 0})
    file.write_text(EARLIER + STEP)
    seen = asyncio.run(trace.ended("step"))
    assert (seen.started, seen.status, seen.variables) == (True, 3, ["HOME", "WIKI"])
    assert (seen.read, seen.missing) == (["/h/文.ini", "/usr/bin/npm"], ["/h/.npmrc"])
    assert (seen.written, seen.refused) == (["/h/app/out", "/h/link"], ["/h/a", "/h/b"])
    assert (seen.connected, seen.commands) == (["127.0.0.1:5432"], [["/usr/bin/npm", "test"]])


def test_shell_text_is_followed_between_its_marks_with_what_the_shell_does_itself(tmp_path):
    (file := tmp_path / TRACE_FILE.lstrip("/")).parent.mkdir(parents=True)
    trace = Trace(str(tmp_path), {"words": [], "mark": "/.mark", "folder": "/h", "seconds": 0})
    looks = '8 newfstatat(AT_FDCWD</h/app>, "/.mark{}", 0x7ff, 0) = -1 ENOENT (No such file or directory)\n'
    opens = '8 openat(AT_FDCWD</h/app>, "{}", O_WRONLY) = 3</h/app/x>\n'
    during = opens.format("during") + '9 execve("/bin/wc", ["wc"], ["A=1"]) = 0\n9 +++ exited with 0 +++\n'
    file.write_text(
        opens.format("before") + looks.format("") + during + looks.format("/3") + opens.format("after")
    )
    seen = asyncio.run(trace.ended("step"))
    assert (seen.status, seen.written, seen.missing, seen.variables) == (3, ["/h/app/during"], [], ["A"])


def ran(status, **more):
    return Performance(started=True, status=status, **more)


def test_relative_path_of_an_older_call_starts_where_its_process_is(tmp_path):
    (file := tmp_path / TRACE_FILE.lstrip("/")).parent.mkdir(parents=True)
    trace = Trace(str(tmp_path), {"words": ["rsync"], "folder": "/h", "seconds": 0})
    file.write_text(
        '8 execve("/usr/bin/rsync", ["rsync"], []) = 0\n9 chdir("copy") = 0\n10 unlink("old.md") = 0\n'
        '11 openat(AT_FDCWD</h/out>, "/etc/x", O_RDONLY) = 3</etc/x>\n11 mkdir("new", 0777) = 0\n'
        '8 mkdir("own", 0777) = 0\n'
    )
    assert asyncio.run(trace.ended("step")).written == ["/h/copy/old.md", "/h/out/new", "/h/own"]


@pytest.mark.parametrize(
    ("control", "proposed", "short"),
    [
        (ran(0), ran(0), False),
        (ran(1), ran(1), False),
        (ran(1), ran(0), False),
        (ran(0), ran(1), True),
        (ran(1), ran(2), True),
        (ran(0), ran(None), True),
        (ran(0), Performance(), True),
        (ran(0), ran(0, did_its_work=False), True),
        (ran(0, pushed=True), ran(0), True),
        (ran(1, hosts=["a"]), ran(1), True),
        (ran(1, listened=True), ran(1), True),
        (ran(1, hosts=["a"], logins=["a"]), ran(1, hosts=["a"]), True),
    ],
)
def test_command_falls_short_only_by_comparison_with_the_control_arm(control, proposed, short):
    assert Rehearsed(need="run:x", command="x", control=control, proposed=proposed).fell_short is short


@pytest.mark.parametrize(
    ("address", "host"),
    [
        ("https://ops@Git.Example.org:8443/a.git", "git.example.org"),
        ("git@example.org:a/b.git", "example.org"),
        ("ssh://git@example.org:22/a", "example.org"),
        ("/srv/git/a.git", ""),
        ("file:///srv/a.git", ""),
        ("ext::sh -c x", ""),
    ],
)
def test_host_of_a_remote(address, host):
    assert remote_host(address) == host
