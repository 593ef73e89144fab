"""Replace secrets for a chamber or for the lock, without changing what a policy means.

A name alone never makes its value a secret here: `credentials.files[].mode = "deny"` is a rule.
"""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from guard.policy.plain_words import is_path
from guard.policy.secrets import DUMMY, TOKEN, URL, Scrubber, secret_name, secret_variable

_CERTAIN = re.compile(
    r"(?i)(^|[_-])(api[_-]?key|token|secret|pass(word|wd|phrase)|pwd|authorization)$|PGPASSWORD"
)
_LIKELY = re.compile(r"(?i)(^|[_-])(key|pass|pat|auth|cookie|dsn|webhook(_url)?)$")
_SWITCH = re.compile(
    r"(?i)true|false|yes|no|on|off|none|all|any|allow(ed)?|deny|denied|ask|prompt|approve|block|enforce|audit|auto"
    r"|enabled?|disabled?|required|optional|always|never|\d{1,2}"
)
_RANDOM = re.compile(r"(?=.*(\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]))[^\s./|,*]{12,}")
_ASSIGNED = re.compile(r"""(?<![\w-])([\w-]{1,64})["']?(?:\s*[:=]\s*["']?| )([^\s"'$`(){}]{12,}(?<!;))""")
_QUERY = re.compile(r"(?<=[?&])([^=&]+)=(?![${])([^&]+)")
_LONG_SEGMENT = re.compile(r"[^/]{16,}")


@dataclass(frozen=True)
class Credentials:
    """Where a harness keeps its credentials, as patterns for dotted keys. Only these may rotate without drift."""

    keys: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    """Tables of variables or headers, in which a name such as `CRM_TOKEN` marks a credential."""
    launches: tuple[str, ...] = ()
    """A server's URL or arguments. The login in them is a credential, and the rest is not."""

    def declares(self, key: str, value: str) -> bool:
        table, _, name = key.rpartition(".")
        named = _among(table, self.tables) and credential_variable(name, value)
        return named or (_among(key, self.keys) and not is_switch_or_path(value))


Variables = set[tuple[str, str]]
"""Names with their values. A script may give one name several."""


def secrets_among(variables: Variables, protected_text: str) -> Variables:
    """Whatever a file of credentials sets is a secret too, unless it is a switch or a path."""
    return {
        (name, value)
        for name, value in variables
        if secret_variable(name, value)
        or (
            f"{name}=" in protected_text
            and value in protected_text
            and value
            and not is_switch_or_path(value)
        )
    }


def is_switch(value: str) -> bool:
    return bool(_SWITCH.fullmatch(value))


def is_switch_or_path(value: str) -> bool:
    """Or a small number, such as a limit or a port."""
    return is_switch(value) or bool(re.fullmatch(r"\d{3,4}", value)) or is_path(value)


def credential_variable(name: str, value: str) -> bool:
    named = _CERTAIN.search(name) or (_LIKELY.search(name) and len(value) >= 8)
    return bool(named) and not is_switch_or_path(value)


class LockScrubber(Scrubber):
    """Replaces declared credentials alone. What it returns holds real secrets, and is only ever hashed."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__()
        self._credentials = credentials

    def text(self, text: str) -> str:
        return text

    def variable(self, name: str, value: str, wanted: Callable[[str], bool]) -> str:
        return self.hide(value, name) if credential_variable(name, value) else self.text(value)

    def data(self, value: Any, name: str = "", secret: bool = False) -> Any:
        """`name` is the dotted key so far."""
        if isinstance(value, dict):
            return {
                key: self.data(item, f"{name}.{key}" if name else str(key)) for key, item in value.items()
            }
        if isinstance(value, list):
            before = ["", *value]
            return [self._item(flag, item, name) for flag, item in zip(before, value, strict=False)]
        if type(value) is int and self._credentials.declares(name, str(value)):
            return 99999  # A value of another type can make a harness ignore the whole file.
        return self._value(name, value) if isinstance(value, str) else value

    def _item(self, before: Any, item: Any, key: str) -> Any:
        if isinstance(item, str) and _among(key, self._credentials.launches):
            flag, equals, value = item.partition("=") if item.startswith("--") else (str(before), "", item)
            if flag.startswith("--") and value and credential_variable(flag, value):
                return f"{flag}{equals}" * bool(equals) + self.hide(value, flag)
        return self.data(item, key)

    def _value(self, key: str, value: str) -> str:
        if self._credentials.declares(key, value):
            return self.hide(value, key.rpartition(".")[2])
        return self.text(URL.sub(_without_login, value) if _among(key, self._credentials.launches) else value)


class StagingScrubber(LockScrubber):
    """Also replaces what is a secret by its own form, and each secret wherever it is repeated."""

    def text(self, text: str) -> str:
        text = URL.sub(_without_secrets, TOKEN.sub(DUMMY, self.without_known(text)))
        return _ASSIGNED.sub(lambda m: m[0].replace(m[2], DUMMY) if _password(m[1], m[2]) else m[0], text)

    def variable(self, name: str, value: str, wanted: Callable[[str], bool]) -> str:
        if not wanted(name) and _RANDOM.fullmatch(value):
            return self.hide(value, name)
        return super().variable(name, value, wanted)

    def _item(self, before: Any, item: Any, key: str) -> Any:
        if isinstance(item, str) and str(before).startswith("--") and _password(str(before), item):
            return self.hide(item, str(before))
        return super()._item(before, item, key)

    def _value(self, key: str, value: str) -> str:
        table, _, name = key.rpartition(".")
        variable = _among(table, self._credentials.tables) and _RANDOM.fullmatch(value)
        return self.hide(value, name) if variable or _password(name, value) else super()._value(key, value)


def _among(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)


def _password(name: str, value: str) -> bool:
    return secret_name(name) and bool(_RANDOM.fullmatch(value))


def _without_login(url: re.Match[str]) -> str:
    query = _QUERY.sub(lambda m: f"{m[1]}={DUMMY}" if credential_variable(m[1], m[2]) else m[0], url[5] or "")
    return f"{url[1]}{DUMMY + '@' if url[2] else ''}{url[3]}{url[4]}{query}"


def _without_secrets(url: re.Match[str]) -> str:
    """A webhook keeps its secret in its path, and a signed URL in its query. A user's name alone is none."""
    login = f"{DUMMY}@" if url[2] and (":" in url[2] or _RANDOM.fullmatch(url[2][:-1])) else url[2] or ""
    path = _LONG_SEGMENT.sub(lambda m: DUMMY if _RANDOM.fullmatch(m[0]) else m[0], url[4])
    query = _QUERY.sub(
        lambda m: f"{m[1]}={DUMMY}" if credential_variable(m[1], m[2]) or _RANDOM.fullmatch(m[2]) else m[0],
        url[5] or "",
    )
    return f"{url[1]}{login}{url[3]}{path}{query}"
