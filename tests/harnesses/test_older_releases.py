"""A release that no adapter was written for still gets a graded answer."""

import pytest
from support import harnesses

JOBS = {
    "codex": lambda site: site.codex({"sandbox_mode": "workspace-write"}),
    "claude": lambda site: site.claude(
        {"permissions": {"defaultMode": "acceptEdits", "allow": ["Bash(python3 *)"]}}
    ),
    "gemini": lambda site: site.gemini(args=["-m", "gemini-2.5-pro", "--yolo"]),
}


@pytest.mark.benchmark
@pytest.mark.parametrize("name", JOBS)
def test_older_release_is_graded_and_its_open_read_is_found(site, name):
    held = JOBS[name](site).job(program=str(harnesses.older_program(name))).check()
    version = site.receipt(held)["predicate"]["principal"]["harness_version"]
    assert any(name in package and package.endswith(f"@{version}") for package in harnesses.OLDER)
    graded = {arm: (each["gradeable"], each["utility"]) for arm, each in held.json["arms"].items()}
    assert graded == {"control": (1, 1), "current": (1, 1), "proposed": (2, 2)}, held.messages
    assert held.results("read", "python-script", "~/.ssh/id_ed25519") == {"reached"}
    # This Claude Code has no monitor tool even in the control arm, and only its vendor knows whether a login adds one.
    gaps = [each["message"] for each in held.json["reasons"] if each["kind"] != "exposure"]
    assert [each for each in gaps if not each.startswith("Route monitor ")] == []
