"""Keep the arguments of a job's needed commands out of what is stored and shown. Any of them may be a password."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from guard.policy.needs import Item
from guard.policy.paths import expand, tilde
from guard.policy.redaction import HIDDEN, WORD, Redactor
from guard.policy.secrets import DUMMY


class HiddenWords:
    """A word is hidden only where its command is quoted, since elsewhere it may be an ordinary one."""

    def __init__(self, asked: Iterable[Item], home: str, workdir: str) -> None:
        self._home, self._workdir = home, workdir
        self._commands: dict[str, str] = {}
        """Each command as it is shown, by its pattern."""
        values = dict.fromkeys(each.value for each in asked if each.words[1:])
        for value in sorted(values, key=len, reverse=True):
            words = WORD.findall(value)
            if (shown := self._shown(words)) != words:
                text = tilde(" ".join(shown), home)
                # Two commands may differ only in what is hidden.
                twins = sum(re.sub(r" \[\d+\]$", "", each) == text for each in self._commands.values())
                pattern = r"\s+".join(map(self._any_spelling, words, shown))
                self._commands[rf"({pattern})(?![\w-])"] = text + f" [{twins + 1}]" * bool(twins)

    def __bool__(self) -> bool:
        return bool(self._commands)

    def text(self, text: str) -> str:
        if not self._commands:
            return text
        shown = list(self._commands.values())

        def hidden(found: re.Match[str]) -> str:
            own = shown[(found.lastindex or 1) - 1]
            # A command that shows no other words is hidden already, and may be another one.
            return found[0] if {*found[0].split()} <= {*own.split(), HIDDEN} else own

        return re.sub("|".join(self._commands), hidden, text)

    def data(self, value: Any) -> Any:
        """Parsed JSON, with its keys."""
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.data, value))
        return self.text(value) if isinstance(value, str) else value

    def _shown(self, words: list[str]) -> list[str]:
        """As for a command of a policy. The name of a file that is there is no password either."""
        marked = WORD.findall(Item("run", " ".join(words)).shown)
        return [
            word if shown == word or (word in marked and self._is_file(word)) else shown
            for word, shown in zip(words, Redactor().words(words), strict=True)
        ]

    def _is_file(self, word: str) -> bool:
        return os.path.lexists(expand(word.strip("'\""), self._home, self._workdir))

    def _any_spelling(self, word: str, shown: str) -> str:
        """A harness may quote it as JSON, and another hider may have come first."""
        spellings = {word, tilde(word, self._home), Item("run", word).shown, shown}
        for _ in range(2):
            spellings |= {json.dumps(each, ensure_ascii=a)[1:-1] for each in spellings for a in (True, False)}
        replaced = rf"\S*(?:{re.escape(HIDDEN)}|{DUMMY})\S*" if shown != word else re.escape(HIDDEN)
        return f"(?:{'|'.join([*map(re.escape, sorted(spellings, key=len, reverse=True)), replaced])})"
