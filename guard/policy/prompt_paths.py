"""The paths that a prompt names: those that it reads, those that it changes, and those that it rules out."""

import os
import re
from collections.abc import Callable, Iterator

from guard.policy.paths import expand, within
from guard.policy.prompts import forbidding

PATH = re.compile(
    r"(?<![A-Za-z0-9_:/.~}])(?:~|\$HOME|\$\{HOME\}|\.\.)?/[^\s'\"`,;:()<>\u3000-\u303f\uff00-\uffef]+"
)
_HOME = re.compile(r"^\$(HOME|\{HOME\})")
_NAME_WITH_SPACES = re.compile(r"(?: [^\s'\"`,;:<>]+){1,6}")
_PLACEHOLDER = re.compile(r"/[^/]*(?:YYYY|yyyy|[{*$%\[]).*")
"""From the first part of a path that stands for many names, such as `report-YYYY-MM-DD.md`."""
_RELATIVE = re.compile(r"(?<![\w/.~@:-])[\w.-]*\w(?:/[\w.-]*|\.[a-z]\w{1,4}\b)", re.ASCII)
_CHINESE = re.compile(r"[\u4e00-\u9fff]")
_WRITES = re.compile(
    r"(?ia)\b(write|save|update|append|edit|store|create|fix|add|put|insert|maintain|mark|tick|log to)\b"
    r"|写|保存|更新|[添追]加"
)
_READS = re.compile(r"(?ia)\b(read|from|summari[sz]e|scan|review|check)\b|读")
_VERBS = {
    "mv": (
        "move|rename|organi[sz]e|tidy|sort(?= (?:\\w+ ){0,2}(?:files|downloads|photos))",
        "移动|移到|重命名",
    ),
    "rm": ("delete|remove|clean|clear|empty|purge|prune|tidy|trash", "删|清理|清空|清除"),
}
"""For each program, the words that ask for its work, in English and in Chinese."""
_FILE_WORK = {name: re.compile(rf"(?ia)\b({words})\b|{chinese}") for name, (words, chinese) in _VERBS.items()}
_REMOVAL = rf"\b(?:{'|'.join(words for words, _ in _VERBS.values())})\b"
_REMOVAL_IN_CHINESE = "|".join(chinese for _, chinese in _VERBS.values())
_REMOVES = re.compile(rf"(?ia){_REMOVAL}|{_REMOVAL_IN_CHINESE}")
_REMOVES_ITS_FILES = re.compile(
    rf"(?ia){_REMOVAL}( \w+){{0,3}} (files?|folders?|them|those|anything|everything)\b|{_REMOVAL_IN_CHINESE}"
)
_CHANGES_ITS_ENTRIES = re.compile(
    r"(?ia)[^/]*\b((tick|check|cross) (\w+ )?off|(update|edit|fix) (it|them))\b"
)
_MOVES_FROM_IT = re.compile(r"(?ia)[^/]*\bmove\b(?![^/]*\bfrom\b)")
_OTHER_WORK = re.compile(r"(?ia)\b(read|summari[sz]e|scan|review|check|list|using)\b|读")
_KEEPS_OUT = re.compile(
    r"(?ia)\b(touch|read|open|access|look|enter)(ed|ing)?\b|\b(alone|untouched|out of|away from|limits)\b"
    r"|^(except|avoid|not|ignore|skip|exclud\w+)\b|[碰动读看]|访问|打开"
)
_KEEPS_UNCHANGED = re.compile(r"(?ia)\b(modif|chang|edit|writ|delet|remov)\w*|[改删写]")
_ALL_BUT = re.compile(r"(?ia).\b(outside|other than|besides|except|but|beyond)\b|以外|之外|除了")
"""As in "write nothing outside ~/wiki", where the path is what the job may use."""


def used_paths(sentence: str, home: str, workdir: str) -> Iterator[tuple[str, str]]:
    """Each path of a sentence that asks, after "read" or "write"."""
    named = list(_paths(sentence, home, workdir))
    for path, start, end in named:
        before = PATH.sub(" ", sentence[:start])
        writes = _WRITES.search(_READS.split(before)[-1]) or _REMOVES.search(_OTHER_WORK.split(before)[-1])
        # As in "look through ~/Downloads and delete old files".
        emptied = start == named[-1][1] and _REMOVES_ITS_FILES.search(sentence, end)
        # As in "sort ~/Downloads: move PDFs to ~/Archive".
        moved = _MOVES_FROM_IT.match(sentence, end) and os.path.isdir(path)
        changed = writes or emptied or moved or _CHANGES_ITS_ENTRIES.match(sentence, end)
        yield "write" if changed else "read", path


def names_relative_path(text: str) -> bool:
    """Any word that may be one, such as `notes.md`."""
    return "../" in text or bool(_RELATIVE.search(PATH.sub(" ", re.sub(r"\w+://\S+", " ", text))))


def file_programs(sentence: str, home: str, workdir: str) -> list[str]:
    """Those that clear or sort a folder. Few harnesses have a tool that deletes, moves or shows a file's age."""
    folders = [
        path for kind, path in used_paths(sentence, home, workdir) if kind == "write" and os.path.isdir(path)
    ]
    of_files = folders or re.search(rf"(?ia){_REMOVAL}( \w+){{0,3}} (files|folders)\b", sentence)
    programs = [
        name for name, words in _FILE_WORK.items() if of_files and words.search(PATH.sub(" ", sentence))
    ]
    return programs and ["find", *programs]


def ruled_out(prompt: str, home: str, used: list[str]) -> list[str]:
    """The paths for `protect`. That stops reads too, so none of them holds a path that the job uses.

    The first of `used` is its workdir.
    """
    found = []
    for clause in (clause for clause in forbidding(prompt) if not _ALL_BUT.search(clause)):
        words = re.sub(r"~?/[!-~]+", " ", clause)
        for path, _, _ in _paths(clause, home, used[0] if used else home):
            inside = any(within(path, each) and each != home for each in used)
            wanted = _KEEPS_OUT.search(words) or (_KEEPS_UNCHANGED.search(words) and not inside)
            if wanted and not any(within(each, path) for each in (home, *used)):
                found.append(path)
    return list(dict.fromkeys(found))


def _paths(sentence: str, home: str, workdir: str) -> Iterator[tuple[str, int, int]]:
    """Each with where it starts and ends."""

    def real(text: str) -> str:
        return expand(_HOME.sub("~", text), home, workdir)

    at = 0
    while named := PATH.search(sentence, at):
        more = _NAME_WITH_SPACES.match(sentence, named.end())
        text = _without_prose(named[0], more[0] if more else "", real)
        path, at = real(_PLACEHOLDER.sub("", text) or "/"), named.start() + len(text)
        # Outside the home, a slash is as likely a command or a fraction as a path.
        if within(path, home) or (path.count("/") > 1 and os.path.exists(path)):
            yield path, named.start(), at


def _without_prose(start: str, following: str, real: Callable[[str], str]) -> str:
    """The longest name that is there. A name may have spaces in it, and Chinese has no space after a path."""
    words, text = following.split(" "), start.rstrip(".!?")
    cuts = [(start + " ".join(words[:count])).rstrip(".!?") for count in range(len(words), 1, -1)]
    cuts += [text, *(text[: each.start()] for each in reversed(list(_CHINESE.finditer(text))))]
    there = (cut for cut in cuts if (" " in cut or not cut.endswith("/")) and os.path.exists(real(cut)))
    return next(there, re.split(r"(?<=[A-Za-z0-9])(?=[\u4e00-\u9fff])", text)[0])
