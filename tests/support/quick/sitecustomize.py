"""Refuse to start what a quick test may not need, and write down the attempt.

Python loads a file of this name as it starts, so the guards that a quick test runs have it too.
"""

import os
import sys

LOG = "GUARD_TEST_REFUSED"
HARNESSES = {
    "hermes",
    "codex",
    "claude",
    "gemini",
    "openclaw",
    "opencode",
    "qwen",
    "copilot",
    "gptme",
    "node",
    "npm",
}
MACHINERY = {"bwrap", "unshare", "sudo", "docker", "dockerd", "podman", "debootstrap", "chromium", "uv"}


def refuse(event, details):
    if event not in ("subprocess.Popen", "os.exec", "os.posix_spawn") or not os.environ.get(LOG):
        return
    program, words = os.path.basename(os.fsdecode(details[0])), list(map(os.fsdecode, details[1]))
    # The guard asks this to choose a chamber, and takes no for an answer.
    only_asks = words[1:] == ["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "/bin/true"]
    if program in HARNESSES | MACHINERY and not only_asks:
        with open(os.environ[LOG], "a") as log:
            print(program, file=log)
        raise PermissionError(f"A quick test may not start {program}.")


sys.addaudithook(refuse)
# A gate rightly refuses a launch that is given code to load.
if "gate" in sys.orig_argv and os.environ.get("PYTHONPATH") == os.path.dirname(__file__):
    del os.environ["PYTHONPATH"]
