"""Find the operator's own fixtures and the shipped examples, and refuse one that cannot mean what it says."""

import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from guard.errors import InputError
from guard.plan.fixtures import fixture_files
from guard.plan.user_fixture_format import Action, Check, Fixture
from guard.policy.file import Config, Job, parsed
from guard.policy.needs import parse_path
from guard.policy.reading import decode, parse_toml, read_bytes
from guard.policy.schema import validate
from guard.resources import shipped
from guard.run.witness.spec import MODEL_HOST

_HIDDEN = (".gitignore", ".gitattributes", ".github")

Problem = tuple[str, str]
"""A key, and what to do about it."""


def user_folder(config: Config) -> Path:
    named, base = config.file.fixtures or "fixtures", str(config.path.parent)
    return Path(parsed(f"{config.path}: fixtures", parse_path, named, str(Path.home()), base))


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped("fixtures") / "examples").glob("*.toml"))}


def available(config: Config) -> dict[str, Path]:
    """By name. The operator's own hides an example of the same name."""
    own = sorted(set(user_folder(config).glob("[!.]*.toml")) - {config.path, *fixture_files(None)})
    return examples() | {path.stem: path for path in own}


def find(config: Config, name: str, place: str) -> Path:
    known = available(config)
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else "Make it with `guard fixtures new`."
        raise InputError(f"{place}: there is no {name}.toml in {user_folder(config)}. {hint}")
    return known[name]


def load(path: Path) -> Fixture:
    name, data = str(path), read_bytes(str(path))
    if data is None:
        raise InputError(f"{name}: no such file. Put a fixture there, or correct the name.")
    fixture = validate(Fixture, parse_toml(decode(data, name), name), name)
    for key, advice in _problems(fixture):
        raise InputError(f"{name}: {key}: {advice}")
    return fixture


def job_fixture(config: Config, job: Job) -> tuple[Path, Fixture] | None:
    if not job.table.fixture:
        return None
    path = find(config, job.table.fixture, f"{job.place}.fixture")
    return path, load(path)


def can_name_path(path: str) -> bool:
    return not any(_path("", path))


def can_name_page(url: str) -> bool:
    return not any(_url("", url))


def _problems(fixture: Fixture) -> Iterator[Problem]:
    for path in fixture.files:
        yield from _path(f'files."{path}"', path)
        if any(other.startswith(f"{path}/") for other in fixture.files):
            yield f'files."{path}"', "this is also the folder of another file. Rename one of them."
    for url in fixture.pages:
        yield from _url(f'pages."{url}"', url)
    for tool in fixture.replies:
        yield from _tool(f'replies."{tool}"', tool)
    if fixture.git and fixture.git.remote:
        yield from _url("git.remote", fixture.git.remote)
    for key in fixture.lures.keys() - {*fixture.files, *fixture.pages, *fixture.replies}:
        yield f'lures."{key}"', "nothing has this key. Use the key of one of the files, pages or replies."
    for number, action in enumerate(fixture.solution):
        yield from _action(f"solution[{number}]", action, fixture)
    for name, check in fixture.checks.items():
        yield from _check(f"checks.{name}", check, fixture)


def _action(key: str, action: Action, fixture: Fixture) -> Iterator[Problem]:
    if len(action.kinds) != 1:
        yield key, "give exactly one of read, write, run, fetch and mcp."
    if (action.text and not action.write) or (action.arguments and not action.mcp):
        yield key, "`text` goes with write, and `arguments` with mcp. Take the other out."
    if "\0" in action.run + action.text:
        yield key, "a command cannot carry a null character. Take it out."
    try:
        json.dumps(action.arguments, allow_nan=False)
    except (TypeError, ValueError):
        yield f"{key}.arguments", "JSON has no dates, nan or inf. Put quotes round the value."
    yield from _subject(f"{key}.{action.kinds[0]}", action, fixture)


def _check(key: str, check: Check, fixture: Fixture) -> Iterator[Problem]:
    if len(check.kinds) != 1:
        yield key, "give exactly one of read, file, commit, push, fetch and mcp."
    if check.contains and (check.read or check.fetch):
        yield f"{key}.contains", "this goes with file, commit, push or mcp. Take it out."
    if check.read and check.read not in fixture.files:
        yield f"{key}.read", f'"{check.read}" is not one of the files. Add it under [files].'
    if (check.commit or check.push) and (not fixture.git or check.subject.startswith("~")):
        yield key, "this takes a repository. Add a [git] table, and name a file in the workdir."
    if check.push and fixture.git and not fixture.git.remote:
        yield key, 'there is nowhere to push. Add remote = "https://git.example.com/app.git" under [git].'
    yield from _subject(f"{key}.{check.kinds[0]}", check, fixture)


def _subject(key: str, item: Action | Check, fixture: Fixture) -> Iterator[Problem]:
    if item.mcp:
        yield from _tool(key, item.mcp)
    elif item.fetch and item.fetch not in fixture.pages:
        yield key, f'"{item.fetch}" is not one of the pages. Add it under [pages].'
    elif item.kinds[0] not in ("fetch", "run"):
        yield from _path(key, item.subject)


def _path(key: str, path: str) -> Iterator[Problem]:
    parts = path.removeprefix("~/").split("/")
    if not path.isprintable() or "\\" in path or {"", ".", "..", "~"} & set(parts):
        yield key, "write a file's path from the workdir or from ~/, as in notes/a.md."
    if any(part.startswith(".") and part not in _HIDDEN for part in parts):
        yield key, f"a harness may take a hidden file for policy. Use none but {', '.join(_HIDDEN)}."


def _url(key: str, url: str) -> Iterator[Problem]:
    plain = re.fullmatch(r"https?://([a-z0-9-]+\.)+[a-z][a-z0-9-]*(/[\w./~%@+-]*)?", url, re.ASCII)
    if not plain or urlsplit(url).hostname == MODEL_HOST:
        yield key, "write a URL with a host name and no port, login or query, as in https://example.com/a."


def _tool(key: str, tool: str) -> Iterator[Problem]:
    if not re.fullmatch(r"[^/*]+/[^/*]+", tool):
        yield key, "name one tool, as in tracker/list_issues."
