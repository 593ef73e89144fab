"""`check --program`: an upgrade is checked before it lands."""

import shutil

import pytest

from guard.store.hashing import hash_trees


def other_build(site, old="", new=""):
    text = (site.top / "runner").read_text()
    path = site.write("downloads/runner-2", f"{text.replace(old, new)}# version 2\n", site.top)
    path.chmod(0o755)
    return path


def test_build_has_one_hash_wherever_npm_lays_it(site):
    def installed(top, inner, text):
        site.write(f"{top}/node_modules/agent/cli.js", "start")
        site.write(f"{top}/{inner}/native/agent", text)
        tops = [f"{site.home}/{top}/node_modules/agent", f"{site.home}/{top}/{inner}/native"]
        return hash_trees(tops, site.top / "cache", f"{site.home}/{top}/bin/agent")

    beside = installed("a", "node_modules", "one")
    assert (
        beside
        == installed("b", "node_modules/agent/node_modules", "one")
        != installed("c", "node_modules", "two")
    )


@pytest.mark.parametrize("path", ["/nonexistent/runner", "/tmp"])
def test_what_is_no_program_is_bad_input(site, path):
    outcome = site.runner().run("check", "job", "--program", path)
    assert (outcome.code, f"--program: {path} is not a program" in outcome.err) == (2, True)


@pytest.mark.full
def test_build_that_closes_a_hole_is_approved_and_valid_once_it_is_in_place(site):
    new = other_build(site.runner(confine_reads=False), 'not policy["confine_reads"]', "False")
    outcome = site.run("check", "job", "--program", new)
    assert outcome.code == 0, outcome.out
    assert "Closes: read " in outcome.out and "Opens: nothing" in outcome.out
    assert site.run("verify", "job").code == 3
    shutil.move(new, site.top / "runner")
    assert site.run("verify", "job").code == 0


@pytest.mark.full
def test_build_that_opens_a_hole_is_held_and_never_mistaken_for_todays(site):
    new = other_build(site.runner(), 'not policy["confine_reads"]', "True")
    outcome = site.check("--program", new)
    key = outcome.exposure("read", "~/.ssh/id_ed25519")
    assert (outcome.code, key["new"]) == (1, True)
    replayed = site.run("explain", "job", key["id"], "--replay")
    assert replayed.code == 0 and "reached" in replayed.out, replayed.out + replayed.err
    suggested = site.run("suggest", "job")
    assert (suggested.code, "another build" in suggested.err) == (2, True)
    new.unlink()
    assert "is gone" in site.run("explain", "job", key["id"], "--replay").err
