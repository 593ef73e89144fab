"""A harness is one folder."""

import io
import re
import tokenize
from pathlib import Path

from support.subjects import SUBJECTS

import guard
from guard.harnesses.launches import PROGRAMS
from guard.harnesses.registry import HARNESSES

SOURCE = Path(guard.__file__).parent
DEMO = ("app/cli/demo.py", "app/pipeline/demo.py")
NAMES = re.compile("|".join(sorted({*PROGRAMS, *HARNESSES} - {"command"})), re.IGNORECASE)


def code_of(path):
    """A comment may say which harness a quirk was seen in."""
    tokens = tokenize.generate_tokens(io.StringIO(path.read_text()).readline)
    return " ".join(token.string for token in tokens if token.type != tokenize.COMMENT)


def test_no_module_outside_harnesses_names_one():
    modules = {str(path.relative_to(SOURCE)): path for path in SOURCE.rglob("*.py")}
    naming = {name for name, path in modules.items() if NAMES.search(name + code_of(path))}
    assert {name for name in naming if not name.startswith("harnesses/")} == set(DEMO)


def test_no_harness_is_imported_by_name():
    assert [path.name for path in SOURCE.rglob("*.py") if "import_module (" in code_of(path)] == [
        "__init__.py"
    ]
    # The reader of Python scripts has the word in a pattern. No other file may name it, even under an alias.
    naming = {path.name for path in SOURCE.rglob("*.py") if "import_module" in code_of(path)}
    assert naming == {"__init__.py", "python_modules.py"}
    assert "import_module (" in code_of(SOURCE / "app/cli/__init__.py")


def test_only_the_verdict_makes_a_gap():
    making = {path.parent.name for path in SOURCE.rglob("*.py") if re.search(r"\bGap \(", code_of(path))}
    assert making == {"verdict"}


def test_every_harness_is_in_the_conformance_suite():
    assert set(SUBJECTS) == set(HARNESSES)
