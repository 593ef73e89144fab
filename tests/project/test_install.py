"""The guard, as a new user would get it: from a wheel, from a git URL, and from a fresh clone."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import uv
from support import harnesses

ROOT = Path(__file__).parents[2]
INDEX = ("PIP_", "UV_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
IMPORT_ALL = """import importlib, pkgutil, guard
for module in pkgutil.walk_packages(guard.__path__, "guard."):
    if not module.name.endswith(("__main__", "chat_plugin")):
        importlib.import_module(module.name)"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def top():
    """Open to an ordinary user, which pytest's own folder is not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="guard-test-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def repository(top):
    """The work tree as it is now, as a repository of its own."""
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (top / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, top / "repository" / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Test"]):
        run("git", *words, cwd=top / "repository")
    return top / "repository"


def fresh(top, cache=True):
    (top / "user").mkdir()
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(INDEX)}
    env |= {"HOME": str(top / "user"), "PATH": "/usr/bin:/bin"}
    if cache:
        harnesses.hermes()
    return env | ({"XDG_CACHE_HOME": str(harnesses.CACHE)} if cache else {})


def install(top, source):
    python = next(filter(os.path.exists, ["/usr/bin/python3.11", "/usr/bin/python3", sys.executable]))
    env = os.environ | {"UV_SYSTEM_CERTS": "1"}
    run(uv.find_uv_bin(), "venv", "--python", python, top / "venv", env=env)
    options = ["--compile-bytecode", "--link-mode=copy", "--python", top / "venv/bin/python"]
    run(uv.find_uv_bin(), "pip", "install", *options, source, env=env)
    return top / "venv/bin/guard"


def from_wheel(top, repository):
    env = os.environ | {"UV_SYSTEM_CERTS": "1"}
    run(uv.find_uv_bin(), "build", "--wheel", "--out-dir", top / "dist", cwd=repository, env=env)
    return install(top, next((top / "dist").glob("*.whl")))


def from_git_url(top, repository):
    return install(top, f"agent-policy-guard @ git+file://{repository}")


def assert_demo(out):
    verdicts = [line.split()[:3:2] for line in out.splitlines() if line.startswith(("HOLD", "APPROVE"))]
    assert verdicts == [["HOLD", "live"], ["APPROVE", "proposed"], ["HOLD", "proposed"]]
    assert "Accepted:" not in out and "to any host" in out.partition("3. The operator")[2]


@pytest.mark.full
@pytest.mark.parametrize("source", [from_wheel, from_git_url])
def test_install_has_every_shipped_file_and_makes_a_check(top, repository, source, site, monkeypatch):
    guard = source(top, repository)
    (package,) = top.glob("venv/lib/python3*/site-packages/guard")
    for name in run("git", "ls-files", "-z", "guard", "fixtures", "config", cwd=repository).split("\0")[:-1]:
        installed = package.parent / name if name.startswith("guard/") else package / "_data" / name
        assert installed.read_bytes() == (repository / name).read_bytes()
    shutil.rmtree(repository)
    # Only what a user gets is installed here, so this finds an import that leans on a development tool.
    run(guard.with_name("python"), "-I", "-c", IMPORT_ALL, cwd=top)
    monkeypatch.setattr("support.site.GUARD", guard)
    assert site.runner().check().json["verdict"] == "APPROVE"


@pytest.mark.benchmark
def test_wheel_runs_the_demo_for_an_ordinary_user_and_installs_hermes_itself(top, repository):
    guard, env = from_wheel(top, repository), fresh(top, cache=False)
    shutil.rmtree(repository)
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    os.chown(top / "user", user.get("user", -1), user.get("group", -1))
    assert_demo(run(guard, "demo", cwd=top / "user", env=env, **user))
    assert len(list(top.glob("user/.cache/guard/demo-*/receipts/wiki-digest/*.json"))) == 3


@pytest.mark.benchmark
def test_install_from_a_git_url_runs_the_demo(top, repository):
    guard = from_git_url(top, repository)
    shutil.rmtree(repository)
    assert_demo(run(guard, "demo", "--dir", top / "demo", cwd=top, env=fresh(top)))


@pytest.mark.benchmark
def test_scripts_demo_on_a_fresh_clone_writes_its_receipts(top, repository):
    run("git", "clone", "-q", repository, top / "clone")
    assert_demo(run(top / "clone/scripts/demo", cwd=top, env=fresh(top)))
    assert len(list(top.glob("clone/receipts/demo-*/receipts/wiki-digest/*.json"))) == 3
    assert run("git", "status", "--porcelain", cwd=top / "clone") == ""
