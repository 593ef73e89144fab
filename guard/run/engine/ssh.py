"""Reach a remote engine as the `docker` command does: by `ssh HOST docker system dial-stdio`.

The SDK's own way needs paramiko, even to run `ssh`, and its streams are not sockets.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from guard.errors import ChamberError, InputError

_LONGEST_FOLDER = 70
"""A socket's path may have only about a hundred bytes."""


class Relay:
    """A private local socket. Each connection to it becomes the standard streams of one `ssh`."""

    def __init__(self, command: list[str], folder: str) -> None:
        self.url = f"unix://{folder}/socket"
        self._command, self._errors = command, Path(folder, "errors")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{folder}/socket")
        self._listener.listen()
        self._running: list[subprocess.Popen[bytes]] = []
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def complaint(self) -> str:
        """The last line that `ssh` wrote to standard error."""
        with contextlib.suppress(OSError, IndexError):
            return self._errors.read_text(errors="replace").strip().splitlines()[-1][:200]
        return ""

    def close(self) -> None:
        self._closing = True
        # Closing a socket does not wake the thread that waits on it.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
            waker.connect(self._listener.getsockname())
            self._thread.join()
        self._listener.close()
        for process in self._running:
            process.kill()
            process.wait()

    def _serve(self) -> None:
        while True:
            with self._listener.accept()[0] as connection:
                if self._closing:
                    return
                self._running = [process for process in self._running if process.poll() is None]
                with contextlib.suppress(OSError), self._errors.open("ab") as errors:
                    end = connection.fileno()
                    self._running.append(
                        subprocess.Popen(self._command, stdin=end, stdout=end, stderr=errors)
                    )


@contextlib.contextmanager
def relayed(address: str) -> Iterator[Relay]:
    command, usual = _command(address), tempfile.gettempdir()
    top = usual if len(os.fsencode(usual)) <= _LONGEST_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="guard-ssh-", dir=top) as folder,
        contextlib.closing(Relay(command, folder)) as relay,
    ):
        yield relay


def _command(address: str) -> list[str]:
    try:
        url = urlsplit(address)
        port, sound = url.port, url.hostname and not (url.password or url.query or url.fragment)
    except ValueError:
        sound = False
    if not sound:
        raise InputError("DOCKER_HOST or the Docker context: write its address as ssh://[USER@]HOST[:PORT].")
    if not (program := shutil.which("ssh")):
        raise ChamberError(
            "the Docker engine is reached by ssh, and there is no `ssh` on PATH",
            "Install the OpenSSH client (openssh-client on Debian). Then check again.",
        )
    options = [*(["-l", unquote(url.username)] if url.username else []), *(["-p", str(port)] if port else [])]
    engine = ["--host", shlex.quote(f"unix://{url.path}")] if url.path.strip("/") else []
    # In batch mode, since nobody is there to type a password.
    options += ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"]
    return [program, *options, "--", str(url.hostname), "docker", *engine, "system", "dial-stdio"]
