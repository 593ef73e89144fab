"""What of someone's policy may be shown, in a receipt, report, log or alert.

A command is shown by its program. Its arguments are hidden unless their place or their form shows them to be safe.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from guard.policy.credentials import is_switch_or_path
from guard.policy.plain_words import in_plain_place, is_path, is_program, without_url_secrets
from guard.policy.secrets import VARIABLE_REFERENCE, Scrubber, passwords, secret_name

HIDDEN = "[hidden]"
WORD = re.compile(r"""(?:[^\s'"]|'[^']*'|"[^"]*")+|\S+""")
_RULE = re.compile(r"(?s)(\w+\()(.*)(\))")
_PATH_WITH_SPACES = re.compile(r"[~/.][\w./-]*( \w[\w./-]*)+/[\w./*-]*")
_OPERATOR = re.compile(r"&&|\|\|?|;|&")
_SAFE = re.compile(
    r"(-[A-Za-z]{1,3}|--[a-z][a-z-]*|\d{1,3}|\d?[<>]+(&\d)?|\.{0,2}"
    rf"|{VARIABLE_REFERENCE}"
    r"|(\$\{?\w+\}?|~|\.{0,2})/[\w./*@+-]*|[\w./-]+\.(py|sh|js|mjs|ts|rb|md|json|toml|txt)"
    r"|https?://[\w.*-]+(:\d+)?[a-z/*._-]*)(:?\*)?"
)
_ARGUMENT_LISTS = ("args", "command", "notify", "pattern")
_VARIABLE = re.compile(r"(?i)(env|environment|headers|query_params|\.set)[.:][\w-]+$")
_SHORTEST = 4


class Redactor:
    """Learns a policy's secrets from its real values, and then hides them in any text."""

    def __init__(self, in_needs: Callable[[str], str] = str) -> None:
        """`in_needs` hides the arguments of the job's own commands."""
        self._scrubber, self._in_needs = Scrubber(), in_needs
        self._replacements: dict[str, str] = {}
        self._unknown: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def learn_script(self, source: bytes) -> None:
        text = "" if b"\0" in source else source.decode(errors="replace")
        for secret in _passwords(text):
            self._hide(secret)
        # This is free text, as a comment is.
        for reason in re.finditer(r"""justification\s*=\s*(["'])(.*?)\1""", text):
            self._hide(reason[2])
        for listed in re.findall(r"pattern\s*=\s*\[([^\n]*)\]", text):
            self.words([a or b for a, b in re.findall(r"\"([^\"]*)\"|'([^']*)'", listed)])

    def learn_secret(self, secret: str) -> None:
        if len(secret) > _SHORTEST:
            self._hide(secret)

    def learn_unknown(self, value: Any, *, changed: bool) -> None:
        """A setting that the guard does not know may be a password under any name.

        Its words may also be ordinary ones, so they are hidden only where the policy itself is quoted.
        """
        for text in (text for text in leaves(value) if not _harmless(text)):
            # A line that only gains a comma is part of a diff too, and that diff should still apply.
            if changed or not re.fullmatch(r"[a-zA-Z_ -]*|\d+", text):
                self._unknown |= {
                    text,
                    *(json.dumps(text, ensure_ascii=each)[1:-1] for each in (True, False)),
                }

    def unknown(self, value: Any) -> Any:
        """The value of such a setting, as it may be shown."""
        if isinstance(value, dict):
            return {self._string(str(key)): self.unknown(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.unknown, value))
        return HIDDEN if any(not _harmless(text) for text in leaves(value)) else value

    def value(self, key: str, value: Any) -> Any:
        """A policy's value, as it may be shown. What is hidden in it is hidden in every later text too."""
        name = re.split(r"[.:]", key)[-1]
        if isinstance(value, dict):
            return {self._string(str(k)): self.value(f"{key}.{k}", item) for k, item in value.items()}
        if isinstance(value, list):
            if (
                name in _ARGUMENT_LISTS
                and not key.startswith("launch:")
                and all(isinstance(w, str) for w in value)
            ):
                return self.words(value) if name != "args" else self.words(["program", *value])[1:]
            named = [str(item) if str(item).startswith("--") else key for item in value]
            return [
                self.value(f"{key}.{flag}", item) for flag, item in zip([name, *named], value, strict=False)
            ]
        if secret_name(name) and type(value) is int and not _harmless(str(value)):
            return self._hide(str(value))
        if not isinstance(value, str):
            return value
        if _harmless(value) or not (secret_name(name) or _VARIABLE.search(key)):
            return self._string(value)
        if secret_name(name) or len(value) >= 2 * _SHORTEST:
            return self._hide(value)
        # A variable under any name may be a password. A short value may be an ordinary word too.
        self._unknown.add(value)
        return HIDDEN

    def words(self, words: list[str]) -> list[str]:
        """One command, or several with operators between them."""
        shown: list[str] = []
        before: list[str] = []
        for word in words:
            bare = word.strip("'\"")
            if assigned := re.fullmatch(r"(?s)(\w+=|--[\w-]+=)(.*)", word):
                word = assigned[1] + self._argument(assigned[2], [*before, assigned[1][:-1]])
            elif re.match(r"-[A-Za-z].", word) and not (_SAFE.fullmatch(word) and word[1] != "p"):
                word = word[:2] + self._hide(word[2:])
            elif before and not _OPERATOR.fullmatch(word):
                word = self._argument(word, before)
            shown.append(word)
            # A variable may be set in front of the program.
            before = [] if _OPERATOR.fullmatch(bare) or (assigned and not before) else [*before, bare]
        if shown != words:
            for join in (" ".join, shlex.join):
                self._replace(join(words), " ".join(shown))
        return [self._scrubber.text(word) for word in shown]

    def text(self, text: str) -> str:
        """Free text that may quote the policy, such as a harness's answer or a line of a diff."""
        if self._replacements:
            longest_first = sorted(self._replacements, key=len, reverse=True)
            self._pattern = self._pattern or re.compile("|".join(map(_whole, longest_first)))
            text = self._pattern.sub(lambda found: self._replacements[found[0]], text)
        return text

    def quotation(self, line: str) -> str:
        """A line of a policy file, whose comments may hold a secret that no value does."""
        for secret in _passwords(line):
            self._hide(secret)
        # The longest goes first, since hiding a part of a value would leave the rest of it unknown.
        known = [(text, _whole(text), shown) for text, shown in self._replacements.items() if text in line]
        unknown = [(text, _as_value(text), HIDDEN) for text in self._unknown if text in line]
        for _, pattern, shown in sorted([*unknown, *known], key=lambda each: -len(each[0])):
            line = re.sub(pattern, shown.replace("\\", r"\\"), line)
        return self._scrubber.text(self._in_needs(line))

    def _string(self, text: str) -> str:
        """Any text with a space in it may be a command."""
        for secret in _passwords(text):
            self._hide(secret)
        if " " not in text and without_url_secrets(text, HIDDEN) != text:
            return self._url(text)
        opening, command, closing = rule.groups() if (rule := _RULE.fullmatch(text)) else ("", text, "")
        if _PATH_WITH_SPACES.fullmatch(command):
            return self._scrubber.text(self.text(text))
        if (inner := re.fullmatch(r"\*([^\s*/.]+)\*", command)) and not is_program(inner[1]):
            # Such a pattern may stand for any word of a command.
            self._replace(command, pattern := f"*{self._argument(inner[1], ['program'])}*")
            return f"{opening}{pattern}{closing}"
        # One word of a list may set a variable, or hold a login.
        if inner := re.fullmatch(r"([\w.-]+=)(\S+)()|(\S*?[^\s:/]:)(?!//)([^\s:@]+)(@\S+)", command):
            start, value, end = (part for part in inner.groups() if part is not None)
            self._replace(command, word := f"{start}{self._argument(value, ['program', start[:-1]])}{end}")
            return self._scrubber.text(f"{opening}{word}{closing}")
        words = WORD.findall(command)
        if len(words) > 1 and (shown := self.words(words)) != words:
            self._replace(command, " ".join(shown))
            return f"{opening}{' '.join(shown)}{closing}"
        return self._scrubber.text(text)

    def _url(self, text: str) -> str:
        self._replace(text, shown := without_url_secrets(self._scrubber.text(text), HIDDEN))
        # A text may quote it with a dummy for its login or its query, so the part between those is learnt too.
        for place in re.findall(r"://(?:[^\s/]*@)?([^\s?#]+)", text):
            if (hidden := without_url_secrets(f"://{place}", HIDDEN)[3:]) != place:
                self._replace(place, hidden)
        return shown

    def _argument(self, word: str, before: list[str]) -> str:
        bare = word.strip("'\"")
        after_secret = (secret_name(before[-1]) or before[-1] == "-p") and not (
            re.match(rf"[-*]|\$\(|{VARIABLE_REFERENCE}$", bare) or is_path(bare)
        )
        if in_plain_place(re.sub(r":?\*$", "", bare), before) or (_is_safe(bare) and not after_secret):
            return word
        if _SAFE.fullmatch(bare) and "://" in bare and not after_secret:
            return word.replace(bare, self._url(bare))
        # An ordinary word is hidden in its command alone. Hidden everywhere, it would garble every message.
        return (
            HIDDEN if re.fullmatch(r"[A-Za-z]*([.,:]|:\*)?", bare) and not after_secret else self._hide(word)
        )

    def _hide(self, word: str) -> str:
        secret = re.sub(r":?\*$", "", word).strip("'\"")
        if len(secret) >= _SHORTEST:
            self._replace(secret, HIDDEN)
        return HIDDEN

    def _replace(self, text: str, shown: str) -> None:
        """Also as JSON spells it, once and twice over."""
        for _ in range(3):
            if text not in self._replacements:
                self._replacements[text], self._pattern = shown, None
            text, shown = (json.dumps(each, ensure_ascii=False)[1:-1] for each in (text, shown))


def _whole(secret: str) -> str:
    """A short one is left alone inside a longer word."""
    return (
        re.escape(secret)
        if len(secret) >= 2 * _SHORTEST
        else rf"(?:(?<!\w)|(?<=-p)){re.escape(secret)}(?!\w)"
    )


def _as_value(text: str) -> str:
    return rf"(?<![\w-]){re.escape(text)}(?![\w-]|[\"']?\s*[:=])"


def _passwords(text: str) -> Iterator[str]:
    return (text[start:end] for start, end in passwords(text) if not _harmless(text[start:end]))


def leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, str) or type(value) is int:
        yield str(value)


def _harmless(value: str) -> bool:
    return _is_safe(value) or is_switch_or_path(value)


def _is_safe(word: str) -> bool:
    plain = _SAFE.fullmatch(word) and without_url_secrets(word, HIDDEN) == word
    return bool(plain) and (is_path(word) or not word.startswith("/"))
