"""A Mac's build, made here by giving a copy of a real one a Mach-O program."""

import os
import tempfile
from types import SimpleNamespace

import pytest
from support import harnesses, hermes_layouts
from support.engine import BASE
from support.suggesting import loaded

from guard.app.pipeline.chambers import base_image
from guard.app.verdict.case import Gap, gap_id
from guard.harnesses.packages import Npm
from guard.harnesses.protocol import Build
from guard.harnesses.stand_in import install
from guard.run.chamber.docker.archive import Archive

MACH_O = b"\xcf\xfa\xed\xfe" + bytes(28)
ONLY_FIND = {"include": ["find"], "resources": False, "prompts": False}


def as_on_a_mac(site):
    """Give each interpreter and each compiled module under the home a Mac's contents."""
    for path in (*site.home.rglob("*.so"), *site.home.glob(".hermes/**/bin/python*")):
        path.unlink()
        site.write(path, MACH_O).chmod(0o755)


def image_with_python_of(engine, program):
    """As the default image of a Mac's job has it."""
    python = os.path.realpath(program.with_name("python"))
    with tempfile.TemporaryFile() as file:
        (archive := Archive(file)).copies([os.path.dirname(os.path.dirname(python))])
        archive.link("/usr/local/bin/python3", python)
        container = engine.api.create_container(BASE, ["true"])
        engine.api.put_archive(container, "/", archive.finished())
    engine.api.commit(container, "own-python")
    engine.api.remove_container(container)
    return "own-python"


@pytest.mark.benchmark
@pytest.mark.parametrize("layout", [hermes_layouts.checkout, hermes_layouts.managed])
def test_macs_own_checkout_of_hermes_runs_with_nothing_accepted_and_its_edits_count(site, engine, layout):
    source = layout(site, harnesses.newer_hermes())
    as_on_a_mac(site)
    program = str(site.home / ".local/bin/hermes")
    config = {"mcp_servers": {"crm": {"url": "https://crm.example.com/mcp", "tools": ONLY_FIND}}}
    engine.serving(
        site, chamber="docker", base_image=image_with_python_of(engine, harnesses.newer_hermes())
    ).hermes(["crm"], config=config, needs=["mcp:crm/find"], program=program)
    site.env |= {k: v for k, v in os.environ.items() if k.startswith(("UV_", "SSL_CERT"))}
    approved = site.check()
    assert (approved.code, approved.messages, approved.json["acceptances"]) == (0, "", [])
    assert any("its own code" in each for each in site.receipt(approved)["predicate"]["substitutions"])

    site.write(source / "hermes_cli/main.py", "raise SystemExit('An edit of the operator.')\n")
    assert "the harness build" in site.run("verify", "job").out
    assert "An edit of the operator." in site.check().messages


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


def test_default_image_has_the_python_of_a_macs_harness(site):
    build = Build(
        "hermes", hashed=(str(site.write("python", MACH_O)),), roots=("/v/lib/python3.13/site-packages",)
    )
    assert base_image(*loaded(site.hermes()), build) == "python:3.13-bookworm"
    assert base_image(*loaded(site.codex()), build) == "node:22-bookworm"


def test_acceptance_of_a_stand_in_lasts_across_versions_and_an_edited_source_is_another_gap(site):
    def gaps(version, own_text):
        installed = site.top / f"cache/stand-ins/gemini-{version}-x86_64-3.11"
        site.write("finished", "", installed)
        site.write("node_modules/agent/cli.js", "// As published.\n", installed)
        site.write("agent/package.json", {})
        program = str(site.write("agent/cli.js", own_text))
        build = Build(program, version=version, hashed=(program,))
        platform = SimpleNamespace(machine="x86_64", python="3.11")
        made = install(
            loaded(site.gemini())[1], Npm("agent", "agent", "cli.js"), build, site.top / "cache", platform
        )
        return {gap_id(Gap.of(each)): each.fact for each in made.caveats}

    first = gaps("1.0.0", "// As published.\n")
    assert len(first) == 1 and gaps("1.1.0", "// As published.\n") == first
    (edited,) = gaps("1.1.0", "// Patched.\n").items() - first.items()
    assert edited[1] == "The stand-in's source differs from this build's: cli.js."
