"""The guard as it was released, taken from git history, to make the files that an upgrade meets."""

import contextlib
import subprocess
import sys
from pathlib import Path

from support.site import finish

RELEASES = {
    "0.1.0": "89b9f190afac950d638c51bed7b21ddac2bcfbf1",
    "0.2.0": "56d7f0e1de46514e8d49a26b92a8ba76807f81c4",
    "0.3.0": "9d8a93edd679d479806f5ad03d34e2471babc01f",
}


def unpack(folder, version="0.1.0"):
    top = Path(__file__).parents[2]
    archive = subprocess.run(
        ["git", "archive", RELEASES[version], "guard", "fixtures", "config"],
        cwd=top,
        capture_output=True,
        check=False,
    )
    assert not archive.returncode, (
        f"This test needs the whole history: git fetch --unshallow. {archive.stderr}"
    )
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return folder


@contextlib.contextmanager
def before_upgrade(site, release, version="0.1.0"):
    """Inside, every command of the site runs the released code, with today's libraries."""
    site.env["PYTHONPATH"] = str(release)
    try:
        assert site.run("--version").out == f"guard {version}\n"
        yield site
    finally:
        del site.env["PYTHONPATH"]


def run_gate_script(site, script):
    """As Hermes runs a pre-run script. A shell takes its place, since the gate looks at the script's parent."""
    command = ["/bin/sh", "-c", '"$@"; exit', "sh", sys.executable, script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return finish(subprocess.Popen(command, env={"HOME": str(site.home)}, text=True, **pipes))
