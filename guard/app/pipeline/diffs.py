"""Changes to files, as `patch -p1` takes them."""

import contextlib
import difflib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import flatten, table
from guard.policy.reading import decode, parse_json5, parse_toml, parse_yaml
from guard.policy.redaction import HIDDEN, Redactor, leaves
from guard.policy.secrets import secret_name
from guard.text import plain

_SETTINGS = (".toml", ".yaml", ".yml", ".json", ".jsonc", ".json5", ".env", ".rules")
_SETS_A_VARIABLE = re.compile(r"\ufeff?\s*($|#|(export +)?([A-Z_][A-Z\d_]*|[a-z]+_proxy) *=)")
"""Any other line of a `.env` file may be a part of a password."""
# People keep passwords in comments, in any words.
_COMMENT = re.compile(r"""^((?:"(?:\\.|[^"\\])*"|'[^']*'|[^"'])*?)(?<!\S)(#|//)[^\r\n]*\w[^\r\n]*""")


@dataclass(frozen=True)
class FileChange:
    before: bytes | None
    after: bytes
    executable: bool = False
    private: bool = False
    """Whether only its owner may read it, if it is new."""


def copy_step(source: str, path: str) -> str:
    """In place of a diff, which `patch` passes over. A password may stand anywhere in such a file."""
    return f"# This file's lines are not shown. Copy it: {plain(shlex.join(['cp', source, path]))}\n"


def learn_unlocked(redactor: Redactor, path: str, change: FileChange, locked: list[Any]) -> None:
    """A file of settings also has those that bear on no permission, such as a dashboard's login."""
    before, after = (_settings(path, data) for data in (change.before or b"", change.after))
    known = set(leaves(locked))
    for key, value in (*before.items(), *after.items()):
        # A list of tables holds jobs or the like, whose own settings are locked one by one.
        if not (isinstance(value, list) and any(isinstance(item, dict) for item in value)):
            texts = [text for text in leaves(value) if text not in known]
            secret = secret_name(key.rpartition(".")[2])
            redactor.learn_unknown(texts, changed=secret or before.get(key) != after.get(key))


def _settings(path: str, data: bytes) -> dict[str, Any]:
    parse = {".toml": parse_toml, ".yaml": parse_yaml, ".yml": parse_yaml}.get(Path(path).suffix, parse_json5)
    with contextlib.suppress(InputError):
        return flatten(table(parse(decode(data, path), path)), "")
    return {}


def file_diff(name: str, change: FileChange, redactor: Redactor, exact: bool = False) -> str:
    """Unless it is `exact`, a secret in a changed line is masked, and `patch` would refuse or miswrite that line."""

    def masked(line: str) -> str:
        if name.endswith(".env") and not _SETS_A_VARIABLE.match(line, 1):
            return f"{line[0]}{HIDDEN}\n"
        text = redactor.quotation(line[1:])
        return line[0] + (_COMMENT.sub(rf"\1\2 {HIDDEN}", text) if name.endswith(_SETTINGS) else text)

    before, after = (
        re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="surrogateescape" if exact else "replace"))
        for data in (change.before or b"", change.after)
    )
    old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    # Without this, `patch` would add a new file's lines to it again when it is run twice.
    source = "/dev/null" if change.before is None else old
    # Context is dropped rather than masked, so that the diff still applies. A comment or a prompt
    # may hold a secret that nothing names.
    for context in (2, 1, 0):
        lines = list(difflib.unified_diff(before, after, source, new, n=context))
        around = [line for line in lines if line.startswith(" ")]
        if all(masked(line) == line and "#" not in line and '"prompt"' not in line for line in around):
            break
    head = lines[:2]
    if change.before is None and (change.executable or change.private):
        # Only git's form of header gives `patch` a mode.
        mode = "100755" if change.executable else "100600"
        head = [f"diff --git {old} {new}\n", f"new file mode {mode}\n", "--- /dev/null\n", *lines[1:2]]
    body = (line if exact or line[0] == "@" else masked(line) for line in lines[2:])
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body)
    return "".join([*head, *ended])


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) if re.search(r'[\s"\\]', name) else name
