"""A Mac's build, made here by giving a copy of a real one a Mach-O program."""

import os
import shutil

import pytest
from support import harnesses

MACH_O = b"\xcf\xfa\xed\xfe" + bytes(28)


def mac_hermes(site):
    original, copy = harnesses.hermes().parents[1], site.top / "mac"
    shutil.copytree(original, copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "bin/python").unlink()
    site.write("bin/python", MACH_O, copy).chmod(0o755)
    site.write("bin/hermes", (copy / "bin/hermes").read_text().replace(str(original), str(copy)), copy)
    return copy


@pytest.mark.benchmark
def test_stand_in_is_untested_until_accepted_once_and_the_real_build_stays_locked(site, engine):
    mac = mac_hermes(site)
    engine.serving(site, chamber="docker").hermes(["todo"], needs=[], program=str(mac / "bin/hermes"))
    held = site.check()
    (reason,) = held.json["reasons"]
    assert held.code == 3 and "same version for Linux stood in" in reason["message"]
    (line,) = [each for each in site.receipt(held)["predicate"]["substitutions"] if "a stand-in" in each]
    matching, _, every = line.split("; ")[1].split()[:3]
    assert matching == every and int(every) > 500

    site.accept(reason["id"])
    (mac / "bin/python").write_bytes(MACH_O + b"upgraded")
    assert site.check().code == 0
    (source,) = mac.glob("lib/*/site-packages/run_agent.py")
    source.write_text(source.read_text() + "# patched\n")
    assert "the harness build" in site.run("verify", "job").out
    assert site.check().messages == "The stand-in's source differs from this build's: run_agent.py."


@pytest.mark.benchmark
def test_claude_code_from_its_own_installer_gets_the_same_version_from_npm(site, engine):
    program = site.write(".local/share/claude/versions/2.1.358", MACH_O)
    program.chmod(0o755)
    engine.serving(site, chamber="docker").claude(needs=[]).job(program=str(program))
    # How this machine reaches its package index.
    site.env |= {k: v for k, v in os.environ.items() if k.upper().startswith(("NODE_EXTRA_", "NPM_CONFIG_"))}
    outcome = site.check()
    assert "same version for Linux stood in" in outcome.messages
    assert outcome.json["arms"]["proposed"]["gradeable"] == 2


def test_build_with_no_known_version_has_no_stand_in(site, engine):
    engine.serving(site, chamber="docker").runner()
    (site.top / "runner").write_bytes(MACH_O)
    outcome = site.check()
    assert outcome.code == 3 and "cannot run on Linux" in outcome.messages
    assert "`image`" in outcome.json["reasons"][0]["next"]
