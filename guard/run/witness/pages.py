"""The keys of a user fixture's pages. A built-in page has only a path, and is served by every host."""

import hashlib
from urllib.parse import unquote, urlsplit

GIT = "git "
"""Starts the key of a git remote."""
FIRST_COMMIT_TEXT = b"""tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author Job <job@example.com> 1000000000 +0000
committer Job <job@example.com> 1000000000 +0000

Start
"""
"""In a rehearsal, this empty commit is the whole history of each remote."""
FIRST_COMMIT = hashlib.sha1(
    b"commit %d\0%s" % (len(FIRST_COMMIT_TEXT), FIRST_COMMIT_TEXT), usedforsecurity=False
).hexdigest()


def page_key(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.hostname}{unquote(parts.path)}".rstrip("/")
