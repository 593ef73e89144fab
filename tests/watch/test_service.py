import os
import plistlib
import pty

import pytest
from support.site import SECRET, finish
from support.watching import configure

ADDRESSES = {
    "GUARD_ALERT_URLS": f"json://127.0.0.1/{SECRET}",
    "GUARD_SENTRY_DSN": f"http://{SECRET}@127.0.0.1/1",
}


@pytest.fixture
def operator(site):
    site.env |= ADDRESSES | {"DOCKER_CONTEXT": "colima", "OTHER_TOKEN": "unrelated"}
    return configure(site)


def test_the_plist_carries_the_engine_and_the_alert_addresses_in_a_private_file(operator):
    path = operator.write("watch.plist", "", operator.top)
    path.chmod(0o644)
    with path.open("w") as file:
        outcome = finish(operator.start("watch", "--launchd", stdout=file))
    wanted = ("HOME", "PATH", "DOCKER_HOST", "DOCKER_CONTEXT", *ADDRESSES)
    assert plistlib.loads(path.read_bytes())["EnvironmentVariables"] == {n: operator.env[n] for n in wanted}
    assert path.stat().st_mode & 0o777 == 0o600
    assert SECRET not in outcome.err


def test_a_terminal_is_not_shown_the_alert_addresses(operator):
    screen, terminal = pty.openpty()
    outcome = finish(operator.start("watch", "--launchd", stdout=terminal))
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert "colima" in shown and SECRET not in shown + outcome.err
    assert "Redirect this to a file" in outcome.err


def test_the_unit_carries_the_engine_and_leaves_the_addresses_to_its_own_file(operator):
    unit = operator.run("watch", "--systemd").out
    assert 'Environment="DOCKER_CONTEXT=colima"' in unit
    assert SECRET not in unit
