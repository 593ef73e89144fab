"""Find secrets by their content, with Kingfisher's rules. It is told to use no network, and to give back no value."""

import json
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from guard.core.places import outermost
from guard.errors import GuardError
from guard.policy.listing import PACKAGES
from guard.policy.paths import resolver

MOST_BYTES = 32 * 1024 * 1024
_MOST_SECONDS = 600
_MOST_NAMED = 200
"""Kingfisher takes some milliseconds for each path. For more files than this, it is given their folders."""
_FLAGS = (
    "--no-validate", "--no-update-check", "--redact", "--git-history=none", "--no-extract-archives", "--no-ignore",
    "--no-dedup", "--turbo", "--confidence=medium", "--format=jsonl", "--quiet", "--prune-rule-cache",
    f"--max-file-size={MOST_BYTES // 1024**2}", *(f"--exclude={name}" for name in (".git", *sorted(PACKAGES))),
)  # fmt: skip
OFTEN_MADE_UP = ("private-key", "generic-credential-uri")
"""The rules that a project's tests often match."""
_FOUND_SOME = (0, 200)
_COULD_MATCH = re.compile(rb"[\w+=-]{20}|(\w\0){20}|://[^\s/]+@")
_DOCUMENTATION = re.compile(r"(?i)\.(mdx?|rst|adoc)$|/docs?/|/readme[^/]*$")
_LOGIN_URL = re.compile(rb"\b[a-zA-Z+]{2,12}://[^\s:/@]{0,128}:[^\s/@]{1,256}@[\w.:\[\]-]{1,260}")


def scanner_version() -> str:
    import kingfisher

    return f"{kingfisher.__version__} {' '.join(_FLAGS)} {_DOCUMENTATION.pattern}"


def scan(files: Collection[str], tops: list[str], cache: Path) -> dict[str, str]:
    """For each of these files that holds a secret, the name of the most telling rule that matched.

    To save time, it may read more of the folders in `tops`.
    """
    found = _scan(files, tops, cache)
    # Kingfisher passes over a URL's password in what it takes for documentation, as a wiki's pages are.
    pages = (path for path in files if path not in found and _DOCUMENTATION.search(path))
    if not (logins := {path: urls for path in pages if (urls := _LOGIN_URL.findall(_contents(path)))}):
        return found
    with tempfile.TemporaryDirectory(prefix="guard-scanner-") as scratch:
        copies = {f"{scratch}/{number}.txt": path for number, path in enumerate(logins)}
        for copy, path in copies.items():
            Path(copy).write_bytes(b"\n".join(logins[path]))
        return found | {copies[copy]: rule for copy, rule in _scan(copies, [scratch], cache).items()}


def _scan(files: Collection[str], tops: list[str], cache: Path) -> dict[str, str]:
    # Kingfisher takes half a second to start, which a job that only writes prose should not pay before each run.
    files = (
        files
        if len(files) > _MOST_NAMED
        else [path for path in files if _COULD_MATCH.search(_contents(path))]
    )
    resolve, named = resolver(), defaultdict(list)
    for path in files:
        named[resolve(path)].append(path)
    given = _folded(list(named), list(map(resolve, tops)))
    lines = map(json.loads, _run(given, cache).splitlines() if given else ())
    rules = sorted((each["rule"]["name"], each["finding"]["path"]) for each in lines if "finding" in each)
    # Kingfisher reports a name that is not UTF-8 with replacement characters.
    reported = {os.fsencode(real).decode(errors="replace"): real for real in named}
    return {
        path: rule
        for rule, name in sorted(rules, key=lambda each: each[0] not in OFTEN_MADE_UP)
        for path in named[reported.get(name, "")]
    }


def has_token(pieces: Iterable[bytes], cache: Path) -> bool:
    """Whether any of these holds a provider's token. Kingfisher reads files, so each is one for a moment."""
    with tempfile.TemporaryDirectory(prefix="guard-scanner-") as scratch:
        file = Path(scratch, "stored")
        for piece in pieces:
            file.write_bytes(piece)
            if set(scan([str(file)], [], cache).values()).difference(OFTEN_MADE_UP):
                return True
    return False


def _folded(paths: list[str], tops: list[str]) -> list[str]:
    """Replace the deepest paths by the folders above them, until few are left."""
    if len(paths) <= _MOST_NAMED:
        return paths
    below = tuple(f"{top}/" for top in tops)
    left, inside = (
        [path for path in paths if not path.startswith(below)],
        {p for p in paths if p.startswith(below)},
    )
    while len(inside) > _MOST_NAMED and (movable := {path for path in inside if path.startswith(below)}):
        depth = max(path.count("/") for path in movable)
        inside = {os.path.dirname(p) if p in movable and p.count("/") == depth else p for p in inside}
    return outermost([*left, *inside])


def _contents(path: str) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(MOST_BYTES)
    except OSError:
        return b""


def _run(paths: list[str], cache: Path) -> bytes:
    import kingfisher

    # Kingfisher takes no argument that is not UTF-8, and finds such a file in the folder above.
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
        # A build may have deleted a file since it was listed.
        if len(left := list(filter(os.path.exists, paths))) < len(paths):
            return _run(left, cache) if left else b""
        said = done.stderr.decode(errors="replace").strip()[:200]
        raise GuardError(f"The search for secrets failed: {said} Try again, or install the guard anew.")
    return done.stdout
