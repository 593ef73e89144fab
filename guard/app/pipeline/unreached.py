"""What a command's scripts name, and its rehearsal never got to.

A script often has nothing to do on the day of a check: no new page to publish, no old file to move. It then ends well
in both arms, and shows nothing of what it takes on other days. So the scripts that it started are read as well,
with their settings and the values of their variables.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from guard.app.pipeline.scripts_started import is_given_a_script, script_texts, settings_texts
from guard.plan.plan import Plan
from guard.policy.code_paths import paths_in
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.witness.events import Traced

_CLIENT = re.compile(
    r"\b(curl|wget|urllib|urlopen|requests|httpx|aiohttp|axios|feedparser|fetch\(|https?\.get"
    r"|HTTPS?Connection|SMTP|IMAP4|create_connection)"
)
_URL = re.compile(r"""(xmlns\S*|\{)?https?://((?:[a-z\d-]+\.)+[a-z]{2,})(?![\w.@-]|:[^/\s]*@)""")
_BARE_HOST = re.compile(
    r"""(?<=["'\s])((?:[a-z\d-]+\.)+(?:(?:com|org|net|io|dev|cn)(?=["'\s:/]|$)|[a-z]{2,}(?=/\w)))"""
)
"""It counts only on a line that has a client, since a file's name has the same form."""
_ADDRESS_NAME = re.compile(r"(?i)(^|_)(ur[li]|(web)?hook|endpoint|dsn)(_|$)")
_RENAME = re.compile(
    r"\brename(s|Sync)?\(|\bos\.(replace|link)\(|\.(hardlink_to|linkSync)\(|--link-dest\b"
    r"|\.replace\((?:[^(),=]|\((?:[^()]|\([^()]*\))*\))+\)"
)
"""Calls that fail between two disks. A path's `replace` takes one argument, and a text's takes two."""
_MESSAGE = re.compile(
    r"""\b(?:echo|printf)\b[^\n;&|>(`]*|\b(?:print|console\.\w+|log\w*\.\w+|\w*Error|\w*[eE]xit)\(f?(["'`]).*?\1"""
)
_GIT = re.compile(r"""\bgit["',\s]+(?:-[Cc]["',\s]+\S+[\s,]+["']?)*(commit|push)\b""")
_LINK = re.compile(r"""\bln["',\s]+(?:-\w+\s+)*-\w*s|\.symlink(?:_to|Sync)?\(""")


class Named(NamedTuple):
    paths: list[str]
    """Each as far as it exists. In the home or in /tmp, with its first missing part too."""
    hosts: list[str]
    git: list[str]
    """The commands of git that write."""
    links: bool
    """Whether they make a symbolic link."""
    renames: bool
    secret_addresses: list[str]
    """The secret variables that they may send a request to."""
    text: str
    scripts: bool
    """Whether the command has any script of the operator's."""


def named_by(traced: Traced, plan: Plan, job_files: JobFiles, variables: Mapping[str, str]) -> Named:
    scripts = [_MESSAGE.sub("", text) for text in script_texts(traced, plan, job_files)]
    texts = [*scripts, *settings_texts(traced, plan, scripts), *(f'"{each}"' for each in variables.values())]
    paths = [path for text in texts for path in _paths(text, plan)]
    paths += [path for text in scripts for path in _secrets(text, plan)]
    fetching = texts if any(map(_CLIENT.search, scripts)) else []
    hosts = [host for text in fetching for namespace, host in _URL.findall(text) if not namespace]
    lines = (line for text in scripts for line in text.replace("\\\n", " ").splitlines())
    bare = (host for line in filter(_CLIENT.search, lines) for host in _BARE_HOST.findall(line))
    hosts += [host for host in bare if not os.path.lexists(f"{plan.workdir}/{host}")]
    secret = (name for name, value in variables.items() if fetching and DUMMY in value)
    return Named(
        sorted(set(paths)),
        sorted(set(hosts)),
        sorted({verb for text in scripts for verb in _GIT.findall(text)}),
        any(map(_LINK.search, scripts)),
        any(map(_RENAME.search, scripts)),
        list(filter(_ADDRESS_NAME.search, secret)),
        "\n".join(texts),
        any(scripts) or is_given_a_script(traced, plan),
    )


def _secrets(text: str, plan: Plan) -> Iterator[str]:
    """Those of the view, which a policy must hide."""
    words = set(re.findall(r"[\w.-]+", text)) | ({".env"} if "dotenv" in text else set())
    return (path for path in plan.mirror.searched.secrets if _is_named(path, words, text, plan.workdir))


def _is_named(path: str, words: set[str], text: str, workdir: str) -> bool:
    """A name such as `config` is too common to count without its folder."""
    folder, name = os.path.split(path)
    return name in words and (folder == workdir or f"{os.path.basename(folder)}/{name}" in text)


def _paths(text: str, plan: Plan) -> Iterator[str]:
    for name in paths_in(text, plan.job.home):
        path = os.path.normpath(os.path.join(plan.workdir, name))
        # A script may make such a file on another day, or act on finding it.
        while not (os.path.lexists(path) or os.path.dirname(path) in (plan.job.home, "/tmp")):
            path = os.path.dirname(path)
        # A word such as `/home` or `/srv` is more likely a part of an address.
        yield from [os.path.realpath(path)] * (path.count("/") > 1)
