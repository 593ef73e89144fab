"""The commands that a prompt asks for: those that it spells, and those that it means by "push" or "lint"."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator

from guard.errors import InputError
from guard.harnesses.documents import dig
from guard.harnesses.history_files import loaded
from guard.harnesses.programs import of_system
from guard.harnesses.scheduler import Means
from guard.policy.paths import expand, repository_of, tilde
from guard.policy.reading import read_bytes
from guard.policy.redaction import Redactor

_FILE = r"[\w~./-]+\.(?:py|sh|js|mjs|rb)\b"
_OPTIONS = r"(?: --?[a-z][a-z-]*)*"
_SCRIPT = rf"(?:python3?|node|bash|sh) (?:-m [\w.]*\w|{_FILE}){_OPTIONS}"
_SPELLED = re.compile(
    rf"(?<![\w/.-])(?:(?:(?:uv|poetry|pdm|pipenv) run )?{_SCRIPT}"
    r"|git (?:add(?: -A| --all| -u)?|checkout -b|switch -c|commit|push|pull|fetch|status|diff|log|rebase|tag)\b"
    r"|(?:gh|glab) (?:pr|mr|issue|release|run|workflow|repo) "
    r"(?:create|list|view|comment|edit|close|merge|review|diff|checks|status|ready)\b"
    r"|(?:npm|pnpm|yarn|bun|uv|poetry|pdm|pipenv|pip3?|bundle|composer) "
    r"(?:run [\w:./-]*\w|test|ci|install|sync|lock|build|audit|outdated|update)\b"
    r"|(?:npx|uvx) [a-z][\w-]*|(?:make|cargo|go|just|mvn|gradle|dotnet) (?:test|lint|check|build)\b"
    r"|ruff (?:check|format)\b"
    rf"|(?:python3?|pytest|curl|ruff|mypy|eslint|markdownlint|df|du|ps|pgrep|lsof|systemctl)(?![\w-]){_OPTIONS})"
    rf"|(?:(?<=[Rr]un )|(?<=运行 )|(?<=运行)){_FILE}{_OPTIONS}",
    re.ASCII,
)
_RUN = re.compile(rf"(?:\b[Rr]un |运行 ?|执行 ?)([a-z][\w-]*{_OPTIONS})(?![\w./-])", re.ASCII)
_RUNS_A_SCRIPT = re.compile(r"""(?<![\w/.-])(python3?|node|bash|sh) "?([^\s`"']+\.(?:py|sh|m?js))\b""")
_AS_A_VERB = r"(?<!the )(?<!last )(?<!latest )(?<!each )(?<!every )(?<!recent )(?<!this )(?<![\w-])"
_TO_A_CHAT = r"(?:telegram|slack|discord|chat|me\b|notif|alert|message|微信|飞书|钉钉|群|我|消息|通知)"
_OPENS = r"\b(?:open|create|raise|submit|file|make)(?:s|ing)?(?: \w+){0,3} "
_PULL_REQUEST = (
    rf"{_OPENS}(?:pull request|PR)s?\b|(?:创建|发起|提交?|开)(?:一?个)? ?(?:PR\b|pull request|拉取请求)"
)
_MERGE_REQUEST = rf"{_OPENS}(?:merge request|MR)s?\b"
_GIT_WORK = {
    "git checkout -b": r"\b(?:create|make|start|open|cut)(?: an?| the)(?: [\w-]+){0,2} branch\b|\bnew branch\b"
    r"|(?:新建|创建|新的?)(?:一?个)?分支",
    "git commit": rf"{_AS_A_VERB}commit(?:ting)?\b|提交",
    "git push": rf"(?:{_AS_A_VERB}push(?:ing)?\b|推送)(?! back)(?![^,.\uff0c]{{0,24}}?(?:\bto |[到给至] ?){_TO_A_CHAT})"
    rf"(?! ?(?:an? )?{_TO_A_CHAT})|{_PULL_REQUEST}|{_MERGE_REQUEST}",
    "gh pr create": _PULL_REQUEST,
    "glab mr create": _MERGE_REQUEST,
}
"""Each command, with the words that ask for it. A pull request takes a push first."""
_PUBLISHING: tuple[str | tuple[str, ...], ...] = (
    ("git checkout -b", "git switch -c"),
    "git add",
    "git commit",
    "git push",
    ("gh pr create", "glab mr create"),
)
_NEW_BRANCH = re.compile(r"git (checkout -b|switch -c)\b")
_CHORES = {
    "install": re.compile(r"(?ia)\b(install|sync)\w*\b[^,]{0,20}\b(dependencies|deps)\b|安装依赖"),
    "test": re.compile(
        r"(?ia)\b(run|rerun|fix)\w*\b[^,]{0,40}\btest(s| suite)\b|\btests (still )?pass|(运行|跑|执行)(一下)?测试"
    ),
    "lint": re.compile(r"(?ia)\blint(s|er|ing)?\b"),
}
_INSTALLS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install",
    "yarn.lock": "yarn install",
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
}
_FEW_RULES = 8
"""More than this are an operator's general settings, and not one job's."""

Which = Callable[[str], str | None]


def commands_for(
    text: str, home: str, workdir: str, allowed: list[str], which: Which
) -> Iterator[tuple[str, str]]:
    """Each command, with what suggested it. `allowed` are the policy's own patterns."""

    def installed(command: str) -> bool:
        program = command.split()[0]
        return bool(which(expand(program, home, workdir) if "/" in program else program))

    quoted = [each.strip() for span in re.findall(r"`([^`\n]+)`", text) for each in re.split(r"&&|;", span)]
    spelled = [*filter(None, quoted), *_SPELLED.findall(re.sub(r"`[^`\n]+`", " ", text))]
    # Most of the system's programs are English words too, as in "run more tests".
    spelled += [each for each in _RUN.findall(text) if not of_system(which(each.split()[0]) or "/bin/sh")]
    found = {command: "its prompt" for command in map(_plain, spelled) if command and installed(command)}
    # A rule would refuse a part of its own command, so one that cannot be shown whole is left out.
    starts = {pattern.removesuffix(" *"): _plain(pattern.removesuffix(" *")) for pattern in allowed}
    ruled = [
        each for start, each in starts.items() if each and each in (start, "git commit") and installed(each)
    ]
    if repository_of(workdir) or re.search(r"(?ia)\bgit(hub|lab)?\b", text):
        for command, words in _GIT_WORK.items():
            spelled_already = any(
                each.startswith(command.replace("checkout -b", "switch -c")) for each in found
            )
            if (
                re.search(words, text, re.IGNORECASE | re.ASCII)
                and installed(command)
                and not spelled_already
            ):
                found.setdefault(command, "its prompt")
    chores = [chore for chore, asks in _CHORES.items() if asks.search(text)]
    for command in ruled:
        named = any(chore in command for chore in chores) or command.split()[-1] in text.split()
        if (named or (" " in command and len(allowed) <= _FEW_RULES)) and not any(
            f"{each} ".startswith(f"{command} ") for each in found
        ):
            found[command] = "an allow rule"
    done = {"install"} if set(_INSTALLS.values()) & set(found) else set()
    for chore in (
        chore for chore in chores if chore not in done and not any(chore in each for each in found)
    ):
        if usual := next(filter(installed, _usual(chore, workdir)), None):
            found[usual] = f"its prompt and the project's own way to {chore}"
    # A bare `git` or `npm` says nothing of what the job runs, and a commit takes its own `git add`.
    spare = {"git", "npm", *(["git add"] if "git commit" in found else [])}
    spare |= {command.split()[0] for command in found if " " in command}
    return ((command, found[command]) for command in sorted(found, key=_turn) if command not in spare)


def skill_commands(means: Means) -> Iterator[str]:
    """Those that run a script. Where that is not found, the interpreter alone."""
    for program, script in _RUNS_A_SCRIPT.findall(means.skills):
        # A skill has many ways to write its own folder, such as `{baseDir}/`, and may leave that out.
        tails = (script.split("/", skipped)[-1] for skipped in range(script.count("/") + 1))
        in_skills = (f"{folder}/{tail}" for tail in tails for folder in means.skill_folders)
        as_written = [script] * os.path.isfile(expand(script, means.home, means.workdir))
        found = [*as_written, *(tilde(path, means.home) for path in in_skills if os.path.isfile(path))]
        yield next((f"{program} {path}" for path in found if _plain(path) == path), program)


def _turn(command: str) -> int:
    """The work comes first, and then the steps that publish it, in the order in which they can succeed."""
    return next((turn for turn, start in enumerate(_PUBLISHING, 1) if command.startswith(start)), 0)


def _plain(command: str) -> str:
    """Its words up to the first that may not be shown, less any option that this leaves without its value."""
    if new_branch := _NEW_BRANCH.match(command):
        return new_branch[0]  # The branch's name differs from run to run.
    words, kept = command.split(), []
    for word, shown in zip(words, Redactor().words(words), strict=True):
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

    if chore == "install":
        yield from (each for name, each in _INSTALLS.items() if os.path.isfile(f"{workdir}/{name}"))
        return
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
            yield from ["uv run pytest"] * os.path.isfile(f"{workdir}/uv.lock")
            yield from ("pytest", "python3 -m pytest")
        yield from (
            each for each, name in (("cargo test", "Cargo.toml"), ("go test", "go.mod")) if text(name)
        )
