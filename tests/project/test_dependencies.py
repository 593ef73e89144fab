"""What is imported is declared, and what is declared is locked."""

import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

TOP = Path(__file__).parents[2]
PROJECT = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]
RUNTIME = [Requirement(line) for line in PROJECT["dependencies"]]
DEVELOPMENT = RUNTIME + [Requirement(line) for line in PROJECT["optional-dependencies"]["dev"]]
LOCK = (TOP / "requirements-dev.txt").read_text()
OURS = {"guard", "support", "benchmarks", *(path.stem for path in TOP.glob("benchmarks/*.py"))}
# Its first lines say what to install. No test needs those large packages.
SELF_DESCRIBED = TOP / "benchmarks/local_model.py"
# They run inside Hermes, and import Hermes's own modules.
HERMES_PLUGINS = [TOP / f"guard/harnesses/hermes/{name}_plugin.py" for name in ("worst_case", "memory")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "declared"), [("guard", RUNTIME), ("tests", DEVELOPMENT), ("benchmarks", DEVELOPMENT)]
)
def test_every_third_party_import_is_declared(folder, declared):
    names = {canonicalize_name(each.name) for each in declared}
    provided = {
        module
        for module, packages in metadata.packages_distributions().items()
        if names & set(map(canonicalize_name, packages))
    }
    paths = set((TOP / folder).rglob("*.py")) - {SELF_DESCRIBED, *HERMES_PLUGINS}
    imported = {module for path in paths for module in imports(path)} - OURS - sys.stdlib_module_names
    assert imported
    assert imported - provided == set()


def test_lock_fits_the_declared_dependencies():
    pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", LOCK)
    for wanted in DEVELOPMENT:
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions and all(each in wanted.specifier for each in versions), f"{wanted}: run scripts/lock"


def test_lock_names_no_index():
    assert re.findall(r"(?m)^-.*|.*://.*", LOCK) == []
