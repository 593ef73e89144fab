"""Which words of a job's command line `guard init` may copy into guard.toml.

An argument can hold a whole document, a rule, a command or a sentence, and a password can stand anywhere in one.
No list of such places is ever finished. So in those arguments, a word is copied only if it has an ordinary form.
"""

import re

from guard.config.secrets import DUMMY, Scrubber

_COMPOUND = re.compile(r"""[\s(\[{]|^[^-].*=|^--?[\w-]+=.*=""")
_WORD = re.compile(r"""\\[nt]|[a-z][a-z0-9+]*://[^\s"'\\]*|[^\s"'\\()\[\]{},;=|<>`]+""")
_LETTERS = r"(?:[A-Z]+|(?:[A-Z]{1,4}|[a-z]{2,})?[a-z]*(?:[A-Z][a-z]{2,})*(?:[A-Z]{2,4}|Id|Ms|To|In|On)?)"
_PLAIN = re.compile(
    rf"[-$@]*{_LETTERS}(?:[-_./:*@]+{_LETTERS})*[.!?]?"  # Words, flags and names with no digit.
    r"|[^a-zA-Z0-9]*|[-+v]?\d{1,5}(?:\.\d{1,3})*[a-z]{0,3}[.:]?|-?[a-z]{1,3}\d"  # Signs, numbers, and names such as s3.
    r"|(?:python|pip|sqlite|utf-?|sha|base)[\d.]+"
    r"|(?:\$\w+|~|\.{0,2}|\*+)/[\w./*@+-]*|[\w./*-]+\.(?:py|sh|[cm]?js|ts|rb|md|json|toml|ya?ml|txt|csv|log|db|sql)"
    r"|(?:domain:)?(?:[a-z0-9*-]+\.)+[a-z]{2,}(?::\d+)?|(?:\d{1,3}\.){3}\d{1,3}(?::\d+)?|localhost:\d+"
    r"|[a-z][a-z0-9+]*://.*"  # The scrubber has taken the login, the query and any long part out of a URL.
    r"|@[a-z0-9-]+/[a-z0-9@.-]+|[a-z0-9_-]*(?:mcp|server)[\w@.*-]*"  # Packages, and the tools of MCP servers.
    rf"|\$\w+|.*{DUMMY}.*"
)
_IS_KEY = re.compile(r"""\\*["']\s*:|\s*=""")
_AFTER_NAME = re.compile(r"""(?i)(?:model|profile|provider|agent|command)\\*["']?\s*[:=]\s*\\*["']?$|\w\($""")
_FLAG_AND_VALUE = re.compile(r"-[A-Za-z](?=.)")


def without_passwords(args: list[str]) -> list[str]:
    return [_only_plain_words(word) if _COMPOUND.search(word) else word for word in Scrubber().data(args)]


def _only_plain_words(text: str) -> str:
    def shown(found: re.Match[str]) -> str:
        word, wildcard = found[0].removesuffix(":*"), ":*" * found[0].endswith(":*")
        # A key, the program of a rule and the name of a model may have any form.
        named = _IS_KEY.match(text, found.end()) or _AFTER_NAME.search(text[: found.start()][-20:])
        if named or word.startswith("\\") or (len(word) < 200 and _PLAIN.fullmatch(word)):
            return found[0]
        flag = _FLAG_AND_VALUE.match(word)
        return f"{flag[0] if flag else ''}{DUMMY}{wildcard}"

    return text if re.match(r"~?/", text) and not re.search(r" -|=", text) else _WORD.sub(shown, text)
