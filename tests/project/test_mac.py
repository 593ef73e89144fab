"""What differs on a Mac, as far as a faked platform and a Mac-shaped home can show it."""

import os
import platform
import plistlib

import pytest
from support.suggesting import loaded
from support.trial import plan_for

from guard.app.cli.doctor import _unattended
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.watch.rounds import monitor_name
from guard.policy import mac
from guard.policy.outside_files import one_outside


@pytest.fixture(params=[True, False], ids=["mac", "linux"])
def on_mac(request, monkeypatch):
    monkeypatch.setattr(mac, "is_mac", lambda: request.param)
    return request.param


def snapshot(site):
    return Snapshot(loaded(site)[1], Proposal())


def test_setting_for_a_macs_sandbox_is_a_gap_there_by_name(site, on_mac):
    network = {
        "allowUnixSockets": ["~/agent.sock"],
        "allowMachLookup": ["com.apple.*"],
        "allowLocalBinding": True,
    }
    own = {"allowAppleEvents": True, "enableWeakerNetworkIsolation": True, "ofALaterRelease": True}
    usual = {"enabled": True, "allowPty": False, "filesystem": {"denyRead": ["~"]}}
    site.claude({"sandbox": usual | own | {"network": network | {"allowedDomains": ["example.org"]}}})
    assert {each.subject for each in snapshot(site).live.caveats.unseen} == (
        {*own, *network} if on_mac else set()
    )
    site.codex({"permissions": {"p": {"network": {"enabled": True, "allow_local_binding": True}}}})
    assert [each.subject for each in snapshot(site).live.caveats.unseen] == ["allow_local_binding"] * on_mac


def test_mac_is_the_same_machine_under_another_host_name(site, on_mac, monkeypatch):
    site.codex()

    def identity(host, hardware):
        mac._hardware_name.cache_clear()
        monkeypatch.setattr(platform, "node", lambda: host)
        monkeypatch.setattr(mac, "_IOREG", ["/bin/echo", f'  "IOPlatformUUID" = "{hardware}"'])
        return {snapshot(site).locks(loaded(site)[0])[0].platform, monitor_name(site.top)}

    first = identity("mini.local", "0A1B-2C")
    assert len(first & identity("dhcp-17.example.org", "0A1B-2C")) == 2 * on_mac
    assert len(first & identity("mini.local", "FFFF-2C")) == 2 * (not on_mac)


def test_guarded_folder_is_entered_only_where_the_job_names_it(site, on_mac, monkeypatch):
    for name in (
        "Documents/wiki/a.md",
        "Documents/taxes/b.docx",
        "Desktop/c.md",
        "Library/Mail/d",
        "src/e.md",
    ):
        site.write(name, "A text.\n")
    site.hermes(needs=["write:~/wiki", "read:~/Documents/wiki"], protect=["~/Desktop"])
    listed, scandir = set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.add(str(path)) or scandir(path))
    plan = plan_for(site)[1]
    found = one_outside(plan.mirror.searched.view, (".docx",), plan.job.home)
    guarded = {f"{site.home}/{name}" for name in ("Documents", "Documents/taxes", "Library", "Library/Mail")}
    assert guarded & listed == (set() if on_mac else guarded)
    assert {f"{site.home}/{name}" for name in ("Documents/wiki", "Desktop", "src")} <= listed
    assert os.path.isdir(found) == on_mac and found


def test_name_lookup_is_probed_though_a_mac_has_no_getent(site, on_mac):
    (site.home / "bin").mkdir()
    plan = plan_for(site.codex(env={"PATH": "~/bin"}))[1]
    assert {probe.applicable for probe in plan.probes if probe.route == "dns"} == {on_mac}


@pytest.mark.parametrize("settings", [{}, {"autoLoginUser": "ops"}])
def test_doctor_says_that_a_restart_waits_for_a_login(site, on_mac, monkeypatch, settings):
    monkeypatch.setattr(mac, "_LOGIN_WINDOW", site.write("window.plist", plistlib.dumps(settings)))
    found = list(_unattended(loaded(site.codex())[0]))
    assert any("until somebody logs in" in each.message for each in found) == (on_mac and not settings)
    assert found[-1].fix.endswith("--launchd" if on_mac else "--systemd")
