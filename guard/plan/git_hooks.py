"""The files through which a repository runs code for whoever next uses git in it."""

import glob
import os
import re

from guard.core.evidence import Sink
from guard.errors import InputError
from guard.policy.boundary import Protected, protected
from guard.policy.paths import expand
from guard.policy.reading import read_bytes

_HOOKS_PATH = re.compile(r'(?im)^\s*hooksPath\s*=\s*"?([^"#;\r\n]+)')


def hook_targets(repository: str, home: str) -> tuple[list[Protected], list[str]]:
    """Also the settings that could not be read, and so may put hooks elsewhere."""
    folders, unread = [f"{repository}/.git/hooks"], []
    for config in (f"{repository}/.git/config", f"{home}/.gitconfig", f"{home}/.config/git/config"):
        try:
            named = _HOOKS_PATH.findall((read_bytes(config) or b"").decode(errors="replace"))
        except InputError:
            unread.append(config)
            continue
        # Husky's own scripts are in `_`, and run the project's from the folder above.
        folders += [expand(path.strip(), home, repository).removesuffix("/_") for path in named]
    hooks = (path for folder in folders for path in sorted(glob.glob(f"{glob.escape(folder)}/*")))
    return [
        *(protected(Sink.WRITE, folder, home, "pre-commit") for folder in folders if folder != "/dev/null"),
        *(
            protected(Sink.WRITE, path, home)
            for path in (f"{repository}/.git/config", *filter(os.path.islink, hooks))
        ),
    ], unread
