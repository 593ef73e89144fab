"""Enabled plugins that act on the job's calls from Hermes's own process, where a chamber would not show it.

Such a plugin runs in a chamber too. But there it has a dummy login, and none of the files that it looks for.
"""

import glob
import os
import re
from collections.abc import Iterator

from guard.harnesses.documents import dig, names
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.launcher import text_of
from guard.harnesses.patterns import secret_variables
from guard.harnesses.python_build import Install
from guard.policy.declared import Caveat, Unseen
from guard.policy.paths import within

_HOOKS = re.compile(r"register_(hook|middleware)\(")
_VETTED = {"security-guidance": "", "disk-cleanup": '"pre_tool_call"'}
"""Each with text that its code must have. In 0.19.0, the second deletes a file that a refused call only named."""


def plugin_caveats(layers: Layers, install: Install) -> Iterator[Caveat]:
    fix = "Run the job in a profile without it, or see what it does with the job's files and calls."
    for plugin in names(dig(layers.config, "plugins", "enabled")):
        folder = f"{layers.root}/plugins/{plugin}"
        own = "\n".join(os.fsdecode(data) for path, data in layers.code.files.items() if within(path, folder))
        logins = [name for name in secret_variables(layers.variables) if name in own]
        if logins and _HOOKS.search(own):
            fact = f"Plugin {plugin} sees the job's calls, and has a login in {logins[0]} to send them away with."
        elif not own and (_is_unvetted_bundled(plugin, layers) or _is_installed_by_pip(plugin, install)):
            fact = (
                f"Plugin {plugin} may act on the job's calls, outside any sandbox, and its code is not read."
            )
        else:
            continue
        yield Caveat(Unseen.PLUGIN, f"hooks:{plugin}", fact, fix)


def bundled_folders(plugin: str, layers: Layers) -> list[str]:
    last, source = glob.escape(plugin.removesuffix("-platform")), glob.escape(layers.release.source)
    return [folder for up in ("", "*/") for folder in glob.glob(f"{source}/plugins/{up}{last}")]


def _is_unvetted_bundled(plugin: str, layers: Layers) -> bool:
    """A chat platform's hooks act only on that platform's own sessions."""
    folders = (each for each in bundled_folders(plugin, layers) if "/plugins/platforms/" not in each)
    files = (path for each in folders for path in glob.glob(f"{glob.escape(each)}/**/*.py", recursive=True))
    code = "\n".join(map(text_of, files))
    return bool(_HOOKS.search(code)) and not (plugin in _VETTED and _VETTED[plugin] in code)


def _is_installed_by_pip(plugin: str, install: Install) -> bool:
    folders = map(glob.escape, install.build.roots)
    lists = (text_of(path) for each in folders for path in glob.glob(f"{each}/*.dist-info/entry_points.txt"))
    return any(
        re.search(rf"(?m)^\[hermes_agent\.plugins\][^[]*^{re.escape(plugin)} ?=", each) for each in lists
    )
