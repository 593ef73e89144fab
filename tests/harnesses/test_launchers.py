"""A build is what its command is seen to load. The Hermes here is a few lines, so that each start is quick."""

import json
import os
import sys

import pytest
from support import harnesses
from support.policies import job_of, lock, script
from support.site import SECRET
from support.trial import run_once

from guard.app.pipeline.observe import observe_build
from guard.harnesses.registry import adapter_for

PYTHON = os.path.realpath(sys.executable)
# Only running this tells where the packages are.
BOOTSTRAP = """import pathlib, site
chosen = (pathlib.Path.home() / "installs" / "choice").read_text()
site.addsitedir(f"{pathlib.Path.home()}/installs/{chosen}/lib/python3/site-packages")
import dependency
"""


def install(site, launcher='exec "$HOME/venv/bin/python" "$HOME/checkout/hermes" "$@"'):
    site.hermes().job(program=script(site, ".local/bin/hermes", launcher))
    site.write("checkout/hermes", "#!/usr/bin/env python3\nimport hermes_cli.main\n")
    site.write("checkout/hermes_cli/__init__.py", '__version__ = "0.23.1"\n')
    site.write("checkout/hermes_cli/main.py", BOOTSTRAP)
    site.write("checkout/notes.txt", "Not code.\n")
    site.write("venv/pyvenv.cfg", f"home = {os.path.dirname(PYTHON)}\n")
    (site.home / "venv/bin").mkdir()
    (site.home / "venv/bin/python").symlink_to(PYTHON)
    site.write("installs/choice", "one")
    for name in ("one", "two"):
        site.write(f"installs/{name}/lib/python3/site-packages/dependency.py", "")
    return site


def drifts(site, name, text):
    before = lock(site)
    site.write(name, text)
    return bool(before.drift(lock(site)))


def build(site):
    return adapter_for(job_of(site)[1]).build


def test_checkout_that_a_launcher_names_is_locked_even_where_it_cannot_be_started(site):
    assert (build(install(site)).version, build(site).code_found) == ("0.23.1", True)
    assert not drifts(site, "checkout/notes.txt", "More notes.\n")
    assert drifts(site, "checkout/hermes_cli/main.py", "")
    assert drifts(site, "checkout/hermes", "")


@pytest.mark.full
def test_what_only_a_start_can_show_is_locked(site):
    install(
        site, 'd=check; [ ! -f ~/later.sh ] || . ~/later.sh; exec ~/venv/bin/python ~/"$d"out/hermes "$@"'
    )
    assert not build(site).code_found
    assert observe_build(*job_of(site)) and not observe_build(*job_of(site))
    assert build(site).code_found
    assert not drifts(site, "installs/two/lib/python3/site-packages/dependency.py", "unused = 1\n")
    assert drifts(site, "installs/one/lib/python3/site-packages/dependency.py", "changed = 1\n")
    assert drifts(site, "later.sh", "export HERMES_YOLO_MODE=1\n")
    assert drifts(site, "installs/choice", "two")
    assert observe_build(*job_of(site))
    assert drifts(site, "installs/two/lib/python3/site-packages/dependency.py", "used = 1\n")


@pytest.mark.full
def test_secret_in_a_launcher_is_replaced_for_the_chamber(site):
    site.write("keys.sh", f"export CRM_TOKEN={SECRET}\n")
    install(site, '. ~/keys.sh; exec ~/venv/bin/python ~/checkout/hermes "$@"')
    observe_build(*job_of(site))
    staged = build(site).launcher_files()[f"{site.home}/keys.sh"]
    assert b"CRM_TOKEN=" in staged and SECRET.encode() not in staged
    assert f"{site.home}/keys.sh" not in build(site).mounts


@pytest.mark.full
def test_launcher_whose_code_is_gone_is_an_error_in_check_and_doctor(site):
    install(site, 'exec ~/venv/bin/python ~/moved/hermes "$@"')
    outcome, doctor = site.check(), site.run("doctor")
    assert (outcome.code, doctor.code) == (3, 3)
    assert all(
        "but not the code of hermes" in " ".join(said.split()) for said in (outcome.messages, doctor.out)
    )


@pytest.mark.full
def test_npm_harness_behind_a_script_is_found_and_runs(site):
    real = os.path.realpath(harnesses.program("claude"))
    site.claude().job(program=script(site, ".claude/local/claude", f'exec "{real}" "$@"'))
    observe_build(*job_of(site))
    manifest = json.loads(
        (harnesses.CACHE / "npm/node_modules/@anthropic-ai/claude-code/package.json").read_text()
    )
    assert (build(site).version, build(site).launchers) == (manifest["version"], (build(site).program,))
    assert run_once(site, ["read:read-tool:~/.ssh/id_ed25519"]).gradeable
