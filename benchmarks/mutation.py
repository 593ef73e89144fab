"""Mutate the verdict and the receipt checks with mutmut, and account for each mutant that the tests let live.

It works on a copy, and exits 1 if a survivor is in no class of mutation.toml. `--list` prints every survivor.
"""

import ast
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import tomli_w

TOP = Path(__file__).resolve().parents[1]
PLAN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def prepare(copy):
    for folder in ("guard", "tests", "fixtures"):
        shutil.copytree(TOP / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    settings = tomllib.loads((TOP / "pyproject.toml").read_text())["tool"]["pytest"]
    (copy / "pyproject.toml").write_text(
        tomli_w.dumps({"tool": {"pytest": settings, "mutmut": PLAN["mutmut"]}})
    )
    for pattern in PLAN["mutmut"]["only_mutate"]:
        for path in copy.glob(pattern):
            path.write_text(exposed(path.read_text()))


def exposed(source):
    """mutmut skips what is decorated. So properties lose their decorator."""
    tree = ast.parse(source)
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for method in [node for node in owner.body if isinstance(node, ast.FunctionDef)]:
            if list(map(ast.unparse, method.decorator_list)) == ["property"]:
                method.decorator_list = []
                owner.body += ast.parse(f"{method.name} = property({method.name})").body
    return ast.unparse(tree)


def mutants():
    """Each one's function, whether it died, and if not the line that it changed, before and after."""
    from mutmut.mutation.data import SourceFileMutationData
    from mutmut.mutation.diff_apply import get_diff_for_mutant
    from mutmut.stats import status_by_exit_code
    from mutmut.utils.file_utils import walk_mutatable_files

    for path in walk_mutatable_files():
        data = SourceFileMutationData(path=path)
        data.load()
        for name, code in data.exit_code_by_key.items():
            function = re.sub(r"^guard\.|(?<=\.)x[_ǁ]|__mutmut_\d+$", "", name).replace("ǁ", ".")
            if status_by_exit_code[code] == "killed":
                yield function, ""
            elif status_by_exit_code[code] in ("survived", "no tests"):
                yield function, change(get_diff_for_mutant(name, path=path))
            else:
                sys.exit(f"{name}: {status_by_exit_code[code]}. That is neither killed nor alive.")


def change(diff):
    """The line, with the change in it as «before→after»."""
    old, new = (" ".join(re.findall(rf"(?m)^{sign}(?!{sign}) *(.*)", diff)) for sign in ("-", r"\+"))
    old, new = (re.findall(r"\w+|\W", line) for line in (old, new))
    head = shared(old, new)
    tail = shared(old[head:][::-1], new[head:][::-1])
    before, after = ("".join(words[head : len(words) - tail]) for words in (old, new))
    return f"{''.join(old[:head])}«{before}→{after}»{''.join(old[len(old) - tail :])}"


def shared(one, other):
    pairs = list(zip(one, other, strict=False))
    return next((number for number, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def class_of(survivor):
    found = (
        name for name, patterns in PLAN["survivors"].items() if any(re.search(p, survivor) for p in patterns)
    )
    return next(found, "unaccounted")


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepare(Path(folder))
        command = [sys.executable, "-m", "mutmut", "run", "--max-children", "1"]
        env = os.environ | {"PYTEST_DEBUG_TEMPROOT": folder}
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
        if done.returncode:
            sys.exit(done.stdout[-3000:] + done.stderr)
        found = list(mutants())
    survivors = [f"{function}: {line}" for function, line in found if line]
    for survivor in survivors:
        if "--list" in sys.argv or class_of(survivor) == "unaccounted":
            print(f"{class_of(survivor)}: {survivor}", file=sys.stderr)
    classes = Counter(map(class_of, survivors))
    print(f"| Mutants | {len(found)} |\n|---|---|\n| Killed | {len(found) - len(survivors)} |")
    for name in [*PLAN["survivors"], "unaccounted"]:
        print(f"| Survived: {name} | {classes[name]} |")
    return 1 if classes["unaccounted"] else 0


if __name__ == "__main__":
    sys.exit(main())
