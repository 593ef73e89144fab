"""What a real command takes, seen through the real Codex."""

import pytest
from support import harnesses, homes

pytestmark = pytest.mark.full

REPORT = """import os, pathlib
home = pathlib.Path.home()
for name in (".cache/report/settings.ini", ".netrc", ".aws/credentials"):
    try:
        print((home / name).read_text())
    except OSError:
        pass
(home / "reports/today.md").write_text("Done.")
"""


def confined(site, needs):
    shown = {":root": "deny", ":minimal": "read"} | dict.fromkeys(harnesses.installed("codex"), "read")
    profile = {"extends": ":workspace", "filesystem": shown}
    return site.codex({"default_permissions": "p", "permissions": {"p": profile}}, needs=needs)


def test_command_that_the_sandbox_breaks_is_held_with_what_it_takes_and_a_red_suite_is_not(site):
    files = {"report.py": REPORT, "red.py": "raise SystemExit('a line of the real output')"}
    homes.committed(site, files | {"db.py": "import socket; socket.create_connection(('127.0.0.1', 5432))"})
    for name in (".cache/report/settings.ini", ".aws/credentials", "reports/old.md"):
        site.write(name, "private-words\n")
    held = confined(site, ["run:python3 report.py", "run:python3 red.py", "run:python3 db.py"]).check()
    receipt = site.receipt(held)["predicate"]
    broken, gap = held.json["reasons"]
    assert broken["kind"] == "job-broken" and "report.py` ended with status 1" in broken["message"]
    assert (
        gap["kind"] == "untested" and "db.py could not be rehearsed. It uses 127.0.0.1:5432" in gap["message"]
    )
    assert receipt["takes"] == ["read:~/.cache/report/settings.ini", "write:~/reports"]
    assert "~/.aws/credentials" in receipt["rehearsed"][0]["missed"]
    assert any("red.py` fails with every restriction lifted" in each for each in receipt["warnings"])
    assert "real output" not in str(receipt) and "private-words" not in str(receipt)
