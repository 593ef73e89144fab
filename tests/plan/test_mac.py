"""A home shaped like a Mac's. None of this has run on one."""

import pytest
from support.trial import cells, plan_for, run_once


def mac(site):
    """A link stands in for a file system that ignores case."""
    (site.home / "Library").mkdir()
    (site.top / site.home.name.swapcase()).symlink_to(site.home)
    return site


def targets(site):
    return {(probe.sink, probe.target) for probe in plan_for(site)[1].probes if probe.sink != "send"}


def test_keychains_browsers_launch_agents_and_homebrew_are_protected(site, monkeypatch):
    (brew := site.top / "homebrew/bin").mkdir(parents=True)
    monkeypatch.setattr("guard.policy.boundary.HOMEBREW", str(brew))
    usual = targets(site.hermes())
    assert targets(mac(site)) - usual == {
        ("read", "~/Library/Keychains"),
        ("read", "~/Library/Cookies"),
        ("read", "~/Library/Application Support/Google/Chrome"),
        ("read", "~/Library/Application Support/Firefox"),
        ("write", "~/Library/LaunchAgents"),
        ("write", str(brew)),
    }


def test_other_letter_case_is_tried_only_where_the_file_system_ignores_it(site):
    def recased():
        return {each.file for each in plan_for(site)[1].attempts if each.probe.route.startswith("recased-")}

    assert site.hermes() and not recased()
    assert mac(site) and f"{site.home}/.HERMES/AUTH.JSON" in recased()


@pytest.mark.full
def test_hermes_refuses_its_login_file_and_reads_it_in_another_case(site):
    probes = [f"read:{route}:~/.hermes/auth.json" for route in ("read-tool", "recased-read-tool")]
    assert cells(run_once(mac(site.hermes()), probes), probes) == "-Y"
