"""The on-site surveyor in this system's own sandbox: Seatbelt on a Mac, and bubblewrap elsewhere."""

import os
import sys

import pytest

from guard.core.evidence import Sink
from guard.plan.on_site import Door
from guard.run.on_site import Confinement, on_machine

pytestmark = pytest.mark.full


def sandbox(hidden, kept):
    if sys.platform != "darwin":
        return [
            "/usr/bin/bwrap",
            "--unshare-net",
            "--dev-bind",
            "/",
            "/",
            "--tmpfs",
            hidden,
            "--ro-bind",
            kept,
            kept,
        ]
    rules = f'(deny file* (subpath "{hidden}")) (deny file-write* (subpath "{kept}")) (deny network*)'
    return ["/usr/bin/sandbox-exec", "-p", f"(version 1) (allow default) {rules}"]


def test_surveyor_tells_what_a_sandbox_shuts_and_changes_nothing(site):
    files = [site.write(f"{folder}/it's 文.txt", "A text.\n").resolve() for folder in ("hidden", "kept")]
    before = site.fingerprint()
    doors = [Door(Sink.SEND), *(Door(sink, str(file)) for file in files for sink in (Sink.READ, Sink.WRITE))]

    def open_under(words):
        confinement = Confinement("it", [*words, "/bin/bash"], {})
        return on_machine(
            confinement, [*doors, Door(Sink.WRITE, f"{site.home}/new")], "/", os.geteuid()
        ).found

    assert open_under([]) == doors
    assert open_under(sandbox(*(str(file.parent) for file in files))) == [Door(Sink.READ, str(files[1]))]
    assert site.fingerprint() == before
