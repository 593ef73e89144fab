"""The ways in which Hermes gets installed, made from a copy of its wheel in the job's own home."""

import hashlib
import json
import os
import shlex
import subprocess
from pathlib import Path

_START = "import sys\nfrom hermes_cli.main import main\nsys.exit(main())\n"


def _script(site, name, text):
    (path := site.write(name, text)).chmod(0o755)
    return path


def _split(program, checkout, environment):
    """Hermes's own code goes into the checkout, and its dependencies into the environment."""
    (library,) = Path(program).parents[1].glob("lib/python3*/site-packages")
    (record,) = library.glob("hermes_agent*.dist-info")
    listed = (line.split(",")[0] for line in (record / "RECORD").read_text().splitlines())
    own = {name.split("/")[0] for name in listed} - {"..", "__pycache__", record.name}
    packages = environment / library.relative_to(library.parents[2])
    for folder in (checkout, packages, environment / "bin"):
        folder.mkdir(parents=True, exist_ok=True)
    rest = set(os.listdir(library)) - own - {record.name, "__pycache__"}
    for names, folder in ((own, checkout), (rest, packages)):
        subprocess.run(["/bin/cp", "-a", *(library / name for name in names), folder], check=True)
    (environment / "pyvenv.cfg").write_text((library.parents[2] / "pyvenv.cfg").read_text())
    for name in ("python", "python3"):
        (environment / "bin" / name).symlink_to(os.path.realpath(Path(program).with_name("python")))
    version = record.name.removesuffix(".dist-info").rpartition("-")[2]
    (checkout / "pyproject.toml").write_text(f'[project]\nname = "hermes-agent"\nversion = "{version}"\n')
    return packages


def checkout(site, program):
    """As the installer of 0.20 and 0.21 leaves it. Returns the checkout."""
    source = site.home / ".hermes/hermes-agent"
    packages = _split(program, source, source / "venv")
    (packages / "hermes.pth").write_text(f"{source}\n")
    _script(site, source / "hermes", f"#!/usr/bin/env python3\n{_START}")
    start = f'exec "{source}/venv/bin/python" "{source}/hermes" "$@"'
    _script(site, ".local/bin/hermes", f"#!/usr/bin/env bash\nunset PYTHONPATH\nunset PYTHONHOME\n{start}\n")
    return source


def managed(site, program):
    """As Hermes's own package manager leaves it: no environment is named anywhere but in its record."""
    source = site.home / ".hermes/hermes-agent"
    state = site.home / ".hermes/installs" / hashlib.sha256(bytes(source)).hexdigest()[:16]
    environment = state / "environments/0123456789abcdef0123456789abcdef/venv"
    _split(program, source, environment)
    (environment.parent / ".lease-managed").touch()
    (state / "facts.json").write_text(json.dumps({"packages": {"venv": {"environment": str(environment)}}}))
    (python := site.home / ".hermes/tools/python-3/bin/python3").parent.mkdir(parents=True)
    python.symlink_to(os.path.realpath(environment / "bin/python"))
    site.write(".hermes/tools/facts.json", json.dumps({"packages": {"python": {"entry": "python-3"}}}))
    code = f"import sys\nsys.path.insert(0, {str(source)!r})\nimport hermes_bootstrap\n{_START}"
    inner = _script(
        site,
        source / ".hermes/bin/hermes",
        f'#!/bin/sh\nexec {shlex.join([str(python), "-I", "-c", code])} "$@"\n',
    )
    _script(site, ".local/bin/hermes", f'#!/bin/sh\nexec {shlex.quote(str(inner))} "$@"\n')
    return source
