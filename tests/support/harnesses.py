"""The tests' own copies of the harnesses, at the pinned versions. Run this file to install them.

A quick test gets placeholders, which it can name in a job and cannot run: see tiers.py.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import filelock

from guard.harnesses.hermes.install import install_hermes

CACHE = Path(os.environ.get("GUARD_TEST_CACHE") or Path(__file__).parents[2] / ".cache")
QUICK = Path(__file__).with_name("quick")
NPM_PACKAGES = ["@openai/codex@0.177.3", "@anthropic-ai/claude-code@2.1.358", "@google/gemini-cli@0.72.0"]
OPENCODE = "opencode-ai@1.19.5"


def tell(message):
    print(message, file=sys.stderr)


def quick_environment():
    """In a quick test, the variables that hold a guard to the same rule. Otherwise none."""
    log = os.environ.get("GUARD_TEST_REFUSED")
    return {"GUARD_TEST_REFUSED": log, "PYTHONPATH": str(QUICK)} if log else {}


def hermes():
    if quick_environment():
        return QUICK / "bin" / "hermes"
    return install_hermes(CACHE / "guard", tell)


def npm_program(name):
    """`codex`, `claude`, `gemini` or `opencode`."""
    if quick_environment():
        return QUICK / "bin" / name
    if name == "opencode":
        folder = npm_install("npm-opencode", [OPENCODE], place_opencode)
    else:
        folder = npm_install("npm", NPM_PACKAGES, place_claude)
    return folder / "node_modules" / ".bin" / name


def npm_install(name, packages, finish):
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(CACHE / f"{name}.lock"):
        if not (folder / "installed").exists():
            tell(f"Installing {', '.join(packages)} into {folder}")
            env = os.environ | {"PATH": f"{node().parent}:{os.environ['PATH']}"}
            options = ["--no-audit", "--no-fund", "--ignore-scripts", "--prefix", str(folder)]
            subprocess.run(["npm", "install", *options, *packages], check=True, env=env, stdout=2)
            finish(folder / "node_modules")
            (folder / "installed").touch()
    return folder


def place_claude(modules):
    """Claude Code's own install step only puts its native binary in place."""
    subprocess.run([node(), "install.cjs"], cwd=modules / "@anthropic-ai/claude-code", check=True, stdout=2)


def place_opencode(modules):
    """OpenCode's own install step would also start it, outside any chamber."""
    cpu = "arm64" if platform.machine() == "aarch64" else "x64-baseline"
    program = modules / "opencode-ai/bin/opencode.exe"
    program.unlink()
    program.hardlink_to(modules / f"opencode-linux-{cpu}/bin/opencode")


def node():
    if quick_environment():
        return QUICK / "bin" / "node"
    own = CACHE / "node" / "bin" / "node"
    for found in filter(None, [shutil.which("node", path="/usr/local/bin:/usr/bin"), shutil.which("node")]):
        version = subprocess.run([found, "--version"], capture_output=True, text=True, check=True).stdout
        if int(version[1:].split(".")[0]) >= 20:
            return Path(found)
    if not own.exists():
        if not shutil.which("micromamba"):
            sys.exit("Gemini CLI needs Node.js 20 or later. Install it, or micromamba to have it fetched.")
        tell(f"Installing Node.js from conda-forge into {own.parents[1]}")
        create = ["micromamba", "create", "-qy", "-p", own.parents[1], "-c", "conda-forge", "nodejs=22"]
        subprocess.run(create, check=True)
    return own


if __name__ == "__main__":
    hermes()
    npm_program("codex")
    npm_program("opencode")
