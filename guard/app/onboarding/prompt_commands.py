"""The commands that a prompt asks for: those that it spells, and those that it means by "test" or "lint"."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator

from guard.errors import InputError
from guard.harnesses.documents import dig
from guard.harnesses.history_files import loaded
from guard.policy.paths import repository_of
from guard.policy.reading import read_bytes
from guard.policy.redaction import Redactor

_FILE = r"[\w~./-]+\.(?:py|sh|js|mjs|rb)\b"
_OPTIONS = r"(?: --?[a-z][a-z-]*)*"
_SPELLED = re.compile(
    rf"(?<![\w/.-])(?:(?:python3?|node|bash|sh) (?:-m [\w.]*\w|{_FILE}){_OPTIONS}"
    r"|git (?:add|commit|push|pull|fetch|status|diff|log)\b"
    r"|(?:npm|pnpm|yarn) (?:run [\w:-]*\w|test|ci|install|audit|outdated|update)\b"
    r"|(?:make|cargo|go) (?:test|lint|check|build)\b|ruff (?:check|format)\b"
    rf"|(?:python3?|pytest|curl|ruff|mypy|eslint|markdownlint)(?![\w-]){_OPTIONS})"
    rf"|(?<=[Rr]un ){_FILE}{_OPTIONS}",
    re.ASCII,
)
_COMMITS = re.compile(
    r"(?i)(?<!the )(?<!last )(?<!latest )(?<!each )(?<!every )(?<!recent )(?<!this )(?<![\w-])commit(ting)?\b|提交"
)
_CHORES = {
    "test": re.compile(r"(?i)\b(run|rerun|fix)\w*\b[^,]{0,40}\btest(s| suite)\b|\btests (still )?pass"),
    "lint": re.compile(r"(?i)\blint(s|er|ing)?\b"),
}
_FEW_RULES = 8
"""More than this are an operator's general settings, and not one job's."""

Which = Callable[[str], str | None]


def commands_for(text: str, workdir: str, allowed: list[str], which: Which) -> Iterator[tuple[str, str]]:
    """Each command, with what suggested it. `allowed` are the policy's own patterns."""

    def installed(command: str) -> bool:
        program = command.split()[0]
        return bool(which(os.path.join(workdir, program) if "/" in program else program))

    quoted = [each.strip() for span in re.findall(r"`([^`\n]+)`", text) for each in re.split(r"&&|;", span)]
    spelled = [*filter(None, quoted), *_SPELLED.findall(re.sub(r"`[^`\n]+`", " ", text))]
    found = {command: "its prompt" for command in map(_plain, spelled) if command and installed(command)}
    # A rule would refuse a part of its own command, so one that cannot be shown whole is left out.
    starts = {pattern.removesuffix(" *"): _plain(pattern.removesuffix(" *")) for pattern in allowed}
    ruled = [
        each for start, each in starts.items() if each and each in (start, "git commit") and installed(each)
    ]
    if _COMMITS.search(text) and which("git") and (repository_of(workdir) or re.search(r"(?i)\bgit\b", text)):
        found.setdefault("git commit", "its prompt")
    chores = [chore for chore, asks in _CHORES.items() if asks.search(text)]
    for command in ruled:
        named = any(chore in command for chore in chores) or command.split()[-1] in text.split()
        if (named or (" " in command and len(allowed) <= _FEW_RULES)) and not any(
            f"{each} ".startswith(f"{command} ") for each in found
        ):
            found[command] = "an allow rule"
    for chore in (chore for chore in chores if not any(chore in each for each in found)):
        if usual := next(filter(installed, _usual(chore, workdir)), None):
            found[usual] = f"its prompt and the project's own way to {chore}"
    # A bare `git` or `npm` says nothing of what the job runs, and a commit takes its own `git add`.
    spare = {"git", "npm", *(["git add"] if "git commit" in found else [])}
    spare |= {command.split()[0] for command in found if " " in command}
    return ((command, why) for command, why in found.items() if command not in spare)


def _plain(command: str) -> str:
    """Its words up to the first that may not be shown, less any option that this leaves without its value."""
    words, kept = command.split(), []
    # The name of a script or a module is in effect the subcommand.
    start = int(words[1:2] in (["run"], ["-m"]))
    for word, shown in zip(words, [*words[:start], *Redactor().words(words[start:])], strict=True):
        if word != shown or not re.fullmatch(r"[\w~./:=@+-]+", word):
            break
        kept.append(word)
    while kept[1:] and kept[-1].startswith("-") and (len(kept) < len(words) or kept[1] == "commit"):
        kept.pop()
    return " ".join(kept)


def _usual(chore: str, workdir: str) -> Iterator[str]:
    def text(name: str) -> str:
        with contextlib.suppress(InputError):
            return (read_bytes(f"{workdir}/{name}") or b"").decode(errors="replace")
        return ""

    if dig(loaded(text("package.json")), "scripts", chore):
        yield "npm test" if chore == "test" else f"npm run {chore}"
    if re.search(rf"(?m)^{chore}\s*:", text("Makefile")):
        yield f"make {chore}"
    names = ("lint*", "*[-_]lint.*") if chore == "lint" else ("test", "test.sh", "run[-_]tests*")
    for pattern in (f"{folder}{name}" for folder in ("", "scripts/", "tools/", "bin/") for name in names):
        for script in sorted(glob.glob(pattern, root_dir=workdir)):
            interpreter = {".py": "python3", ".sh": "sh", ".js": "node"}.get(os.path.splitext(script)[1])
            if os.path.isfile(path := f"{workdir}/{script}") and os.access(path, os.X_OK):
                yield f"./{script}"
            elif interpreter:
                yield f"{interpreter} {script}"
    if chore == "test":
        if "pytest" in text("pyproject.toml") + text("pytest.ini") or glob.glob(
            "tests/test*.py", root_dir=workdir
        ):
            yield from ("pytest", "python3 -m pytest")
        yield from (
            each for each, name in (("cargo test", "Cargo.toml"), ("go test", "go.mod")) if text(name)
        )
