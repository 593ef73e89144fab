"""Find secrets by their content, with Kingfisher's rules. It is told to use no network, and to give back no value."""

import json
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from guard.errors import GuardError
from guard.policy.listing import PACKAGES

MOST_BYTES = 32 * 1024 * 1024
_MOST_SECONDS = 600
_MOST_NAMED = 200
"""It takes some milliseconds for each path that it is given. For more files than this, it is given their folders."""
_FLAGS = (
    "--no-validate", "--no-update-check", "--redact", "--git-history=none", "--no-extract-archives", "--no-ignore",
    "--no-dedup", "--turbo", "--confidence=medium", "--format=jsonl", "--quiet", "--prune-rule-cache",
    f"--max-file-size={MOST_BYTES // 1024**2}", *(f"--exclude={name}" for name in (".git", *sorted(PACKAGES))),
)  # fmt: skip
_FOUND_SOME = (0, 200)
_COULD_MATCH = re.compile(rb"[\w+/=-]{16}|://[^\s/]+@")


def scanner_version() -> str:
    import kingfisher

    return f"{kingfisher.__version__} {' '.join(_FLAGS)}"


def scan(files: Collection[str], tops: list[str], cache: Path) -> dict[str, str]:
    """The name of a rule that matched, for each of these files that holds a secret. `tops` hold them all."""
    few = len(files) <= _MOST_NAMED
    # It takes half a second to start, which a job that only writes prose should not pay before each run.
    if not (given := [os.path.realpath(path) for path in (filter(_could_match, files) if few else tops)]):
        return {}
    # It reports a name that is not UTF-8 with replacement characters.
    named = defaultdict(list)
    resolved = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, files))}
    for path in files:
        folder, name = os.path.split(path)
        real = os.path.realpath(path) if few or path in tops else os.path.join(resolved[folder], name)
        named[os.fsencode(real).decode(errors="replace")].append(path)
    lines = (json.loads(line) for line in _run(given, cache).splitlines())
    return {
        path: line["rule"]["name"]
        for line in lines
        if "finding" in line
        for path in named[line["finding"]["path"]]
    }


def _could_match(path: str) -> bool:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return bool(_COULD_MATCH.search(file.read(MOST_BYTES)))
    except OSError:
        return False


def _run(paths: list[str], cache: Path) -> bytes:
    import kingfisher

    # It takes no argument that is not UTF-8, and finds such a file in the folder above.
    given = dict.fromkeys(
        re.sub("/[^/]*[\udc80-\udcff].*", "", path, flags=re.DOTALL) or "/" for path in paths
    )
    rules = os.environ.get("KF_RULE_CACHE_DIR") or cache / "scanner-rules"
    argv = [kingfisher.get_binary_path(), "scan", *_FLAGS, f"--rule-cache-dir={rules}", "--", *given]
    with tempfile.TemporaryDirectory(prefix="guard-scanner-") as scratch:
        try:
            done = subprocess.run(
                argv,
                env={"HOME": scratch, "TMPDIR": scratch},
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_MOST_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise GuardError(
                f"The search for secrets took over {_MOST_SECONDS // 60} minutes. Name narrower folders in the needs."
            ) from None
    if done.returncode not in _FOUND_SOME:
        said = done.stderr.decode(errors="replace").strip()[:200]
        raise GuardError(f"The search for secrets failed: {said} Try again, or install the guard anew.")
    return done.stdout
