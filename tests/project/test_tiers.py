"""A quick test cannot get away with needing more than Python."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).parents[1]
SAMPLE = """
import contextlib, subprocess, sys, pytest
from support import harnesses
from support.site import Site

@pytest.fixture
def browser(): ...

def test_hides_the_refusal():
    with contextlib.suppress(OSError):
        subprocess.run(["/nonexistent/dockerd"])

def test_runs_a_placeholder_by_a_shell():
    subprocess.run(["/bin/sh", "-c", '"$0"', harnesses.hermes()])

def test_has_its_guard_start_a_harness(tmp_path):
    site = Site(tmp_path)
    python = [sys.executable, "-c", "import subprocess; subprocess.run(['/nonexistent/codex'])"]
    subprocess.run(python, env=site.env)

def test_skips():
    pytest.skip()

def test_only_writes_files(tmp_path):
    Site(tmp_path).codex()

def test_is_full_by_its_fixture(browser):
    with pytest.raises(FileNotFoundError):
        subprocess.run(["/nonexistent/dockerd"])
"""


def test_quick_test_fails_when_it_reaches_for_more(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    command = [sys.executable, "-m", "pytest", "-p", "support.tiers", "--junitxml", "results.xml"]
    env = {"PYTHONPATH": str(TESTS), "PATH": os.defpath}
    done = subprocess.run([*command, "--basetemp", "tmp"], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 1, done.stdout
    cases = ElementTree.parse(tmp_path / "results.xml").iter("testcase")
    assert {case.get("name"): "".join(case.itertext()).partition(".")[0] for case in cases} == {
        "test_hides_the_refusal": "This quick test tried to start dockerd",
        "test_runs_a_placeholder_by_a_shell": "This quick test tried to start hermes",
        "test_has_its_guard_start_a_harness": "This quick test tried to start codex",
        "test_skips": "Tests never skip",
        "test_only_writes_files": "",
        "test_is_full_by_its_fixture": "",
    }
