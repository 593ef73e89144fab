"""Look for files of some kind outside a job's view, where a harness opens that kind by itself."""

import os
from collections.abc import Iterator

from guard.policy import mac
from guard.policy.listing import PACKAGES
from guard.policy.paths import within
from guard.policy.view import View

_OTHER_PEOPLES = frozenset({
    *PACKAGES, "Library", ".cache", ".git", ".npm", ".cargo", ".rustup", ".nvm", ".pyenv", ".venv", ".vscode",
    ".vscode-server", ".oh-my-zsh",
})  # fmt: skip
"""These hold installed programs, with their samples and templates."""
_OF_A_HARNESS = ("skills", "plugins")
"""So do these, in a hidden folder."""


def one_outside(view: View, endings: tuple[str, ...], top: str) -> str:
    """A file below `top` whose path has such an ending, in any case, and that the view does not show. Or nothing.

    Links to folders are followed. A folder that macOS guards is taken to hold one.
    """
    for folder in sorted(mac.guarded_folders(view.home)):
        if within(folder, top) and os.path.isdir(folder) and not view.shows(folder):
            return folder
    paths = (path for path in _files(view, top, set()) if path.lower().endswith(endings))
    return next((path for path in paths if not view.shows(path)), "")


def _files(view: View, top: str, entered: set[str]) -> Iterator[str]:
    if view.searches(top) or any(within(os.path.realpath(top), each) for each in entered):
        return
    entered.add(os.path.realpath(top))
    for folder, below, names in os.walk(top):
        passed = _OTHER_PEOPLES.union(_OF_A_HARNESS * ("/." in folder.removeprefix(view.home)))
        inner = ((name, f"{folder}/{name}") for name in below if name not in passed)
        below[:] = [name for name, path in inner if not (view.searches(path) or path in view.harness)]
        yield from (f"{folder}/{name}" for name in names)
        for link in filter(os.path.islink, (f"{folder}/{name}" for name in below)):
            if not (view.shows(link) or within(view.home, os.path.realpath(link))):
                yield from _files(view, link, entered)
