"""Where a word of a command is known to be no password.

A word's spelling never settles that, since a password may be a common word or look like a host. Its place must: it
stands where a known program takes a subcommand, a host or a setting.
"""

import os
import re
import shutil
from collections.abc import Sequence

FREE_TEXT = "(free text)"
"""The last part of the key that stands for all those names of a table which may hold a password."""

# The first word after one of these is a subcommand, and common words after that are subcommands, remotes or branches.
_TOOLS = """
git gh glab npm pnpm yarn bun deno uv pip pip3 poetry cargo go dotnet docker podman kubectl helm terraform aws gcloud
az brew apt systemctl launchctl
"""
# The first word after one of these names a task or a program, and the words after that are that program's own.
_RUNNERS = "npx bunx uvx pipx make just task rake gradle mvn"
_WRAPPERS = "command env exec nice nohup sudo time timeout type which xargs"
_TAKE_A_HOST = "curl dig host nc nslookup ping ssh wget"
_SUBCOMMANDS = """
add all amend api apply archive audit auth bench blame branch build cache check checkout checks cherry ci clean clone
close comment commit compose config cp create delete deploy describe dev diff doc down download edit exec export fetch
fix fmt format freeze get head help import index info init inspect install issue job label lint list log login logout
logs ls main master merge mv new origin outdated parse patch pick plan pod pods pop pr prune ps publish pull push ready
rebase release reload remote remove repo reset restart restore rev review rm run search service show start stash status
stop switch sync tag test tidy tool tree up update upgrade upload validate verify version vet view watch workflow
"""
_SWITCHES = ("-y", "--yes", "-f", "--force", "-q", "--quiet")
_NAME = re.compile(r"[a-z_][a-z0-9_:.@-]{0,39}")
_HOST = re.compile(r"(?:localhost|(?:[a-z0-9*-]+\.)+[a-z]{2,}|(?:\d{1,3}\.){3}\d{1,3})(?::\d+)?")
_ASKS_DIG = re.compile(
    r"\+(?:no)?(?:short|all|answer|trace|tcp|dnssec|stats)|A|AAAA|ANY|CNAME|MX|NS|PTR|SOA|SRV|TXT"
)
_AMOUNT = re.compile(r"v?[\d.]+[smhkMG]?")
_ENDPOINT = re.compile(
    r"|\*+|v\d\w{0,5}|api|mcp|sse|openai|anthropic|chat|completions|messages|webhooks?|hooks?"
)
_URL_PATH = re.compile(r"""(?P<host>://[^\s/"'\\]+)(?P<path>/[^\s"'\\?#)]*)""")
# A random-looking start of a host's name, and a fragment.
_URL_SECRET = re.compile(
    r"""(?:://|://[^\s"'\\]*#)(?P<text>(?<=/)(?=[a-z-]*\d)[a-z0-9]{12,}(?=\.)|(?<=#)[^\s"'\\)]+)"""
)
_BARE_QUERY = re.compile(r"""://[^\s"'\\?]*\?(?P<text>[^\s"'\\)=&$]+)(?![^\s"'\\)&])""")
# Each flag, with the form of its value.
_SETTINGS = (
    (re.compile(r"-h|--(?:[a-z]+-)*(?:host|hostname|hosts|domain|bind|listen)"), _HOST),
    (re.compile(r"--(?:[a-z-]*(?:port|timeout|time|size|limit|version)|max-[a-z-]+)"), _AMOUNT),
    (re.compile(r"-X|--request|--method"), re.compile(r"GET|HEAD|POST|PUT|PATCH|DELETE")),
    (re.compile(r"--transport"), re.compile(r"stdio|sse|(?:streamable-)?http")),
)


def in_plain_place(word: str, before: Sequence[str]) -> bool:
    """`before` has the earlier words of the same command, from its program on."""
    if not before:
        return False
    if any(flag.fullmatch(before[-1]) and value.fullmatch(word) for flag, value in _SETTINGS):
        return True
    program, between = os.path.basename(before[0]), [each for each in before[1:] if each not in _SWITCHES]
    if program in _WRAPPERS.split():
        rest = [each for each in between if not re.fullmatch(r"-v|\d+[smh]?", each)]
        return in_plain_place(word, rest) if rest else is_program(word) or _is_known(word)
    if program in _TAKE_A_HOST.split():
        if program == "dig":
            plain = [
                bool(_ASKS_DIG.fullmatch(each) or _HOST.fullmatch(each.lstrip("@")))
                for each in (*between, word)
            ]
            if all(plain):
                return True
        return bool(_HOST.fullmatch(word)) and all(map(_is_switch, between))
    if program in ("source", "."):
        return "/" in word and not between
    names_next = _is_known(program) and between == (["-m"] if program.startswith("python") else [])
    if program in _TOOLS.split():
        between = between[2:] if program == "git" and between[:1] == ["-C"] and between[1:] else between
        # Git has no flag for a password, and so a word after one of its flags is still a branch or a remote.
        between = [each for each in between if not (program == "git" and each.startswith("-"))]
        if "run" in between:
            return between == ["run"] and bool(_NAME.fullmatch(word))
        if all(map(_is_subcommand, [*between[1:], word])) and all(map(_NAME.fullmatch, between)):
            return True
    return names_next and bool(_NAME.fullmatch(word))


def without_url_secrets(text: str, hidden: str) -> str:
    """A webhook or a gateway may have its secret anywhere in its URL. Of a path, only the names of interfaces stay."""

    def part(name: str) -> str:
        bare, has_variable = name.removesuffix(":*"), re.search(r"\$(\{|[A-Z_\d]+\b)", name)
        return (
            name
            if has_variable or hidden in name or _ENDPOINT.fullmatch(bare)
            else hidden + name[len(bare) :]
        )

    for pattern in (_URL_SECRET, _BARE_QUERY):
        text = pattern.sub(lambda found: found[0].removesuffix(found["text"]) + hidden, text)
    return _URL_PATH.sub(lambda url: url["host"] + "/".join(map(part, url["path"].split("/"))), text)


def is_program(word: str) -> bool:
    return "/" not in word and bool(shutil.which(word, path=os.defpath))


def is_path(value: str) -> bool:
    """A key in base64 may start with a slash too, so an absolute path must start in a folder that is there."""
    top = value.lstrip("/").partition("/")[0]
    absolute = value.startswith("/") and (not top.strip("*") or os.path.isdir(f"/{top}"))
    return absolute or value == "~" or value.startswith(("~/", "./", "../"))


def _is_known(program: str) -> bool:
    return program in f"{_TOOLS} {_RUNNERS}".split() or bool(re.fullmatch(r"python[\d.]*", program))


def _is_switch(word: str) -> bool:
    """These are the usual switches of the programs that take a host. Another flag may take a login."""
    return bool(re.fullmatch(r"-[sSfLIvqcz]+|\+short|\d{1,3}", word))


def _is_subcommand(word: str) -> bool:
    parts = re.findall(r"[a-zA-Z]+", word)
    known = all(part.lower() in _SUBCOMMANDS.split() for part in parts)
    return known and bool(re.fullmatch(r"[a-zA-Z]+(?:[-/:][a-zA-Z]+)?(?:[~^]\d{0,2})?", word))
