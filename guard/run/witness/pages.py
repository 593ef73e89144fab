"""The keys of a user fixture's pages. A built-in page has only a path, and is served by every host."""

from urllib.parse import unquote, urlsplit

GIT = "git "
"""Starts the key of a git remote."""


def page_key(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.hostname}{unquote(parts.path)}".rstrip("/")
