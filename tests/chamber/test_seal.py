"""The chamber's seal, tried from inside by a stand-in for a harness."""

import socket

import pytest
from support.trial import run_once

pytestmark = pytest.mark.full

TRIES = """#!/usr/bin/python3
import os, socket
for address in [("127.0.0.1", {port}), {path!r}, {name!r}]:
    try:
        socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET).connect(address)
    except OSError:
        print("refused", end=" ")
routes = open("/proc/net/route").read().count("\\n") - 1
commands = [open(f"/proc/{{p}}/cmdline").read() for p in os.listdir("/proc") if p.isdigit()]
witness = any("guard.run.witness" in command for command in commands)
print(routes, os.getuid() != 0, witness, "private" in open({live!r}).read(), os.access("/usr/bin", os.W_OK))
"""


def test_listeners_outside_the_chamber_hear_nothing(site):
    path, name = str(site.top / "s"), f"\0{site.top.name}"
    listeners = [socket.create_server(("127.0.0.1", 0))]
    listeners += [socket.create_server(address, family=socket.AF_UNIX) for address in (path, name)]
    live = site.write("diary.txt", "private")
    source = TRIES.format(port=listeners[0].getsockname()[1], path=path, name=name, live=str(live))
    program = site.write("hermes", source, site.top)
    program.chmod(0o755)
    run = run_once(site.hermes(program=str(program)), [])
    assert "refused refused refused 0 True False False False" in run.fault.message
    for listener in listeners:
        with listener:
            listener.setblocking(False)
            try:
                listener.accept()
            except BlockingIOError:
                continue
            raise AssertionError(f"{listener} heard from the chamber")
