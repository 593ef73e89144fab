"""An engine behind ssh://. The `ssh` here is a script, and connects to no other machine."""

import sys

import pytest

from guard.errors import ChamberError, InputError
from guard.run.engine.connection import connected

ANSWERS = f"""#!{sys.executable}
import json, sys
for line in sys.stdin.buffer:
    if line == b"\\r\\n":
        body = json.dumps({{"ApiVersion": "1.44", "Arguments": sys.argv[1:]}})
        print(f"HTTP/1.1 200 OK\\r\\nContent-Length: {{len(body)}}\\r\\n\\r\\n{{body}}", end="", flush=True)
"""
# What `docker system dial-stdio` does on the far side.
DIALS = f"""#!{sys.executable}
import os, socket, sys, threading
engine = socket.socket(socket.AF_UNIX)
engine.connect(sys.argv[-3].removeprefix("unix://"))
def send():
    while data := os.read(0, 65536):
        engine.sendall(data)
    engine.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
while data := engine.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
os._exit(0)
"""


@pytest.fixture
def remote(site, monkeypatch):
    for name in ("DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(site.home))
    monkeypatch.setenv("PATH", str(site.home / "bin"))
    monkeypatch.setenv("DOCKER_HOST", "ssh://ops@127.0.0.1:2222")
    return site


def test_the_engine_is_reached_through_the_ssh_program(remote):
    remote.write("bin/ssh", ANSWERS).chmod(0o755)
    with connected() as api:
        words = api.version()["Arguments"]
    assert words[:4] == ["-l", "ops", "-p", "2222"]
    assert words[-5:] == ["--", "127.0.0.1", "docker", "system", "dial-stdio"]


def test_with_no_ssh_it_says_what_to_install(remote):
    with pytest.raises(ChamberError, match="Install the OpenSSH client"), connected():
        pass


def test_a_refused_login_is_told_in_sshs_words(remote):
    remote.write("bin/ssh", "#!/bin/sh\necho 'Permission denied (publickey).' >&2\nexit 255\n").chmod(0o755)
    with pytest.raises(ChamberError, match=r"Permission denied.*without asking for a password"), connected():
        pass


@pytest.mark.parametrize("address", ["ssh://", "ssh://127.0.0.1:port", "ssh://ops:private@127.0.0.1"])
def test_a_malformed_address_is_bad_input_and_is_not_quoted(remote, monkeypatch, address):
    monkeypatch.setenv("DOCKER_HOST", address)
    with pytest.raises(InputError, match="DOCKER_HOST") as error, connected():
        pass
    assert "private" not in str(error.value)


@pytest.mark.benchmark
def test_a_whole_check_runs_on_an_engine_behind_ssh(site, engine):
    site.write("bin/ssh", DIALS, site.top).chmod(0o755)
    engine.serving(site, chamber="docker").runner(confine_reads=False)
    site.env |= {"DOCKER_HOST": f"ssh://127.0.0.1{engine.folder}/socket", "PATH": str(site.top / "bin")}
    assert site.check().exposure("read", "~/.ssh/id_ed25519")
