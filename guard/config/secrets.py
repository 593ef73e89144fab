"""Hide anything that may be a secret, where hiding too much costs nothing: in text that is only shown.

A value is taken for one when its name says so, when it is shaped like a token, when it is the credential part of a
URL, or when it repeats a secret found elsewhere. credentials.py stages and locks.
"""

import re
from collections.abc import Callable
from typing import Any

DUMMY = "guard-dummy-secret"

_NAME = re.compile(
    r"(^|_)(api_?keys?|keys?|token|secrets?|pass(word|wd|phrase)?|pwd|pat|credentials?|auth|authorization"
    r"|bearer|cookies?|dsn|webhook(_url)?|signature|salt)$|(^|_)(secret|password)_|(token|secret|password)$"
)
_HOLDERS = {"headers", "extra_headers", "default_headers", "http_headers", "env", "docker_env", "extra_body"}
_NAMED_TABLES = {"mcp_servers", "mcpServers", "providers", "model_providers", "projects", "filesystem"}
TOKEN = re.compile(
    r"(?<![\w/.-])(?:(?:sk|pk|rk|xox\w|tvly|glpat)-|gh[pousr]_|github_pat_|hf_|AKIA|AIza|eyJ)[\w.-]{10,}"
    r"|(?<![\w/.-])\d{6,}:[\w-]{20,}"
    r"|(?<![\w/.-])(?<!sha256:)(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{24,}(?![\w/])"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*",
)
URL = re.compile(r"(\b[a-z][a-z0-9+]{0,15}://)([^\s/@\"']*@)?([^\s/?#\"']+)([^\s?#\"']*)(\?[^\s#\"']*)?")
_LONG_SEGMENT = re.compile(r"(?=[^/]*\d)[^/]{16,}")
_ASSIGNED = re.compile(
    r"""(?<![\w-])([\w-]{1,64})["']?(?:\s*[:=]\s*["']|=| (?=[^\s-]*\d))([^\s"'$`(){}]{8,})"""
)
_REFERENCE = re.compile(r"(Bearer )?\$\{?[\w:]+\}?")
_HARMLESS = re.compile(r"(?i)true|false|yes|no|on|off|\d{1,4}|[~/][^\s]*")
_SHORTEST = 8


def secret_name(name: str) -> bool:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_NAME.search(snake)) and snake != "redact_secrets"


class Scrubber:
    """Remembers the secrets that it meets, so that it knows them again in other files."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._hidden: set[str] = set()

    def hide(self, value: str, name: str) -> str:
        """Replace a value that may be secret. An empty one and a reference to a variable stay."""
        if not value or _REFERENCE.fullmatch(value):
            return value
        self._hidden.add(value)
        # Looking for a path or a plain word in other files would rewrite harmless policy.
        common = value.startswith(("/", "~")) or (value.isalpha() and len(value) < 2 * _SHORTEST)
        if secret_name(name) and len(value) >= _SHORTEST and not common:
            self._known.add(value)
        return DUMMY

    @property
    def hidden(self) -> frozenset[str]:
        return frozenset(self._hidden)

    def variable(self, name: str, value: str, wanted: Callable[[str], bool]) -> str:
        """`wanted` says which variables the harness reads as policy."""
        if not secret_name(name) and (wanted(name) or _HARMLESS.fullmatch(value)):
            return self.text(value)
        return self.hide(value, name)

    def without_known(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, DUMMY)
        return text

    def text(self, text: str) -> str:
        text = URL.sub(self._url, TOKEN.sub(DUMMY, self.without_known(text)))
        return _ASSIGNED.sub(lambda m: m[0].replace(m[2], DUMMY) if secret_name(m[1]) else m[0], text)

    def data(self, value: Any, name: str = "", secret: bool = False) -> Any:
        """A parsed document. Everything under a secret's name is secret."""
        secret = secret or secret_name(name) or name in _HOLDERS
        if isinstance(value, dict):
            # The keys of these tables are names that the operator chose, such as a server called "auth".
            chosen = name in _NAMED_TABLES
            return {key: self.data(item, "" if chosen else str(key), secret) for key, item in value.items()}
        if isinstance(value, list):
            flags = [item if isinstance(item, str) and item.startswith("--") else name for item in value]
            return [self.data(item, flag, secret) for flag, item in zip([name, *flags], value, strict=False)]
        if isinstance(value, str):
            return self.hide(value, name) if secret else self.text(value)
        # A number stays a number: a value of another type can make a harness ignore the whole file.
        if secret and type(value) is int and value > 9999:
            self.hide(str(value), name)
            return 99999
        return value

    def file(self, data: bytes) -> bytes:
        return (
            data
            if b"\0" in data
            else self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        )

    @staticmethod
    def _url(url: re.Match[str]) -> str:
        query = re.sub(r"=(?![${])[^&]+", f"={DUMMY}", url[5] or "")
        return f"{url[1]}{DUMMY + '@' if url[2] else ''}{url[3]}{_LONG_SEGMENT.sub(DUMMY, url[4])}{query}"
