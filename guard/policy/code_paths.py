"""The paths that code spells out, in any language."""

import re

_HOME_CALL = re.compile(
    r"""(?:Path\.home\(\)|homedir\(\)|expanduser\(["']~["']\)|env(?:iron\[["']HOME["']\]|\.HOME)|\b(?i:home)\b)"""
    r"""((?:\s*(?:[/,+]|\.joinpath\()\s*f?["'][^"'\n]+["'])+)"""
)
_HOME = re.compile(r"""(?:(?<![\w/])~|\$HOME|\$\(HOME\)|\$?\{[\w.]*(?i:home|homedir)(?:\(\))?\})"?(?=/)""")
_PATH = re.compile(r"""(?<=["'])(?:\.\./|/)[^"'\n]+|(?<![\w/:.})$-])(?:\.\./|/)[^\s"'`;|&<>(),]+""")
_WRITING = re.compile(
    r"""["'](?:[wax]|r\+)[bt+]*["']|\.(write_\w+|to_\w+|save\w*|unlink|mkdir|touch|rename)\(|(write|append)File"""
)


def paths_in(code: str, home: str) -> list[str]:
    """Those that start at the root, in the home or with `..`."""

    def joined(found: re.Match[str]) -> str:
        return '"' + "/".join(["~", *re.findall(r"""["']/?([^"'\n]+)["']""", found[1])]) + '"'

    return _PATH.findall(_HOME.sub(lambda found: home, _HOME_CALL.sub(joined, code)))


def uses_in(code: str, home: str) -> list[tuple[str, bool]]:
    """Each path, with whether it is written: on its own line, or by way of the variable that the line sets."""
    lines, found = re.split(r"[\n;]", code), []
    writing = list(filter(_WRITING.search, lines))
    for line in lines:
        named = re.match(r"\s*(?:const |let |var )?(\w+)\s*=(?!.*\b(?:open|read\w*|load\w*)\()", line)
        later = named and any(re.search(rf"\b{named[1]}\b", each) for each in writing)
        found += [(path, line in writing or bool(later)) for path in paths_in(line, home)]
    return found
