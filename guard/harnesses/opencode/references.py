"""`{env:NAME}` and `{file:PATH}`, which OpenCode replaces in a config's text before it parses it."""

import json
import re
from collections.abc import Callable, Mapping

from guard.errors import InputError
from guard.harnesses.documents import remove, table, top_table
from guard.policy.reading import parse_jsonc, without_comments

_VARIABLE = re.compile(r"\{env:([^}]+)\}")
_FILE = re.compile(r"\{file:([^}]+)\}")


def resolved(text: str, env: Mapping[str, str], contents: Callable[[str], str]) -> str:
    """A variable goes in as it is, and so can add keys. A file goes in as the inside of a string."""
    text = _VARIABLE.sub(lambda found: env.get(found[1], ""), without_comments(text))
    return _FILE.sub(lambda found: json.dumps(contents(found[1]).strip())[1:-1], text)


def policy_variables(text: str) -> list[str]:
    """The variables that a config takes anything from, other than the way to a provider or a server."""
    try:
        config = top_table(parse_jsonc(text, "", trailing_commas=True), "")
    except InputError:
        return _VARIABLE.findall(without_comments(text))
    remove(config, "provider")
    for entry in table(config, "mcp").values():
        remove(table(entry), "url", "headers", "oauth", "command", "environment")
    return _VARIABLE.findall(json.dumps(config))
