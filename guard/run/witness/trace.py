"""What one real command did in a rehearsal, read from strace's record of the whole chamber."""

import asyncio
import codecs
import os
import re
import time
from dataclasses import dataclass, field

from guard.run.witness.events import Traced
from guard.run.witness.spec import TRACE_FILE, Command

_TEXT = r'"((?:[^"\\]|\\.)*)"'
_LINE = re.compile(
    r"(\d+) +(?:<\.\.\. \w+ resumed>)?(.*?)( <unfinished \.\.\.>| <pid changed to \d+ \.\.\.>)?"
)
_CALL = re.compile(r"(\w+)\((.*)\) += (?:-1 (\w+))?.*")
_END = re.compile(r"\+\+\+ (?:exited with (\d+)|killed by).*")
_PATH = re.compile(rf"(?:\w+<((?:[^>\\]|\\.)*)>, )?{_TEXT}")
_OWN_FOLDER = re.compile(r"AT_FDCWD<((?:[^>\\]|\\.)*)>")
_STARTED = re.compile(rf"{_TEXT}, \[((?:{_TEXT}(?:\.\.\.)?(?:, )?)*)\], (.*)")
_ADDRESS = re.compile(r'sun_path="(/[^"]*)"|htons\((\d+)\).*?"([\d.:a-f]+)"')
_CHANGES = re.compile(r"creat|mkdir|mknod|rmdir|unlink|rename|symlink|link|truncate|f?chmod")
_OPENS_TO_WRITE = re.compile(r"O_(CREAT|WRONLY|RDWR)")
_REFUSALS = ("EROFS", "EACCES", "EPERM", "EBUSY")
_MOST_WORDS, _MOST_COMMANDS = 6, 2000


@dataclass
class _Record:
    pid: str = ""
    status: int | None = None
    variables: list[str] = field(default_factory=list)
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    connected: set[str] = field(default_factory=set)
    commands: set[tuple[str, ...]] = field(default_factory=set)
    crossed: set[str] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)
    listened: bool = False
    programs: set[str] = field(default_factory=set)
    """The ids of the processes that have started a program."""
    certain: set[str] = field(default_factory=set)
    """The paths that those used."""


class Trace:
    """Follows a step from its first call. The command's processes are its own and all that first appear after it."""

    def __init__(self, root: str, command: Command) -> None:
        self._path, self._command, self._record = root + TRACE_FILE, command, _Record()
        self._mark = command.get("mark", "")
        self._older: set[str] = set()
        self._unfinished: dict[str, str] = {}
        self._offset = 0
        self._folders: dict[str, str] = {}
        """Where each process is, by its id."""
        self._last_folder = command["folder"]
        self._older |= {line.partition(" ")[0] for line in self._new_lines()}

    async def ended(self, step: str) -> Traced:
        """A harness may answer while the command goes on, so this waits for the command itself."""
        deadline, record = time.monotonic() + self._command["seconds"], self._record
        while True:
            await asyncio.sleep(0.1)
            for line in self._new_lines():
                self._take(line)
            if not record.pid or record.status is not None or time.monotonic() > deadline:
                break
        return Traced(
            step,
            started=bool(record.pid),
            status=record.status,
            variables=record.variables,
            read=sorted(record.read),
            written=sorted(record.written),
            missing=sorted(record.missing),
            refused=sorted(record.refused),
            connected=sorted(record.connected),
            commands=sorted(map(list, record.commands)),
            listened=record.listened,
            crossed=sorted(record.crossed),
            measured=sorted(record.measured),
            doubtful=sorted(
                {*record.read, *record.written, *record.missing, *record.refused} - record.certain
            ),
        )

    def _new_lines(self) -> list[str]:
        if not os.path.isfile(self._path) or os.path.islink(self._path):
            return []
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole)
        return whole.decode("ascii", "replace").splitlines()

    def _take(self, line: str) -> None:
        record = self._record
        if record.status is not None or not (found := _LINE.fullmatch(line)):
            return
        pid, text = found[1], self._unfinished.pop(found[1], "") + found[2]
        if found[3]:
            self._unfinished[pid] = text
        elif not record.pid:
            self._await_start(pid, text)
        elif pid == record.pid and (end := _END.fullmatch(text)):
            record.status = int(end[1] or 128)
        elif self._mark and (end := re.search(rf'"{re.escape(self._mark)}/(\d+)"', text)):
            record.status = int(end[1])
        elif pid not in self._older and (call := _CALL.fullmatch(text)):
            self._note(pid, *call.groups(""))

    def _folder_of(self, pid: str, call: str, arguments: str, error: str) -> str:
        """Where a relative path of this call starts. Older calls, such as mkdir and rename, do not say.

        A process that has not shown its folder yet is taken to be a child of the one that was active last.
        """
        shown = _OWN_FOLDER.match(arguments)
        folder = after = _decoded(shown[1]) if shown else self._folders.get(pid, self._last_folder)
        if call == "chdir" and not error and (target := _PATH.match(arguments)):
            after = os.path.normpath(os.path.join(folder, _decoded(target[2])))
        self._folders[pid] = self._last_folder = after
        return folder

    def _await_start(self, pid: str, text: str) -> None:
        self._older.add(pid)
        call = _CALL.fullmatch(text)
        if self._mark:
            if call and call[1] != "execve" and f'"{self._mark}"' in call[2]:
                self._older.remove(pid)
                self._record.pid = pid
                self._record.programs.add(pid)
                self._folder_of(pid, call[1], call[2], "")
            return
        if not (call and call[1] == "execve" and not call[3] and (started := _STARTED.match(call[2]))):
            return
        program, *arguments = [_decoded(word) for word in re.findall(_TEXT, started[2])] or [""]
        wanted = self._command["words"]
        if (os.path.basename(program), arguments) == (os.path.basename(wanted[0]), wanted[1:]):
            self._older.remove(pid)
            self._record.pid, self._folders[pid] = pid, self._command["folder"]
            self._note(pid, "execve", call[2], "")

    def _note(self, pid: str, call: str, arguments: str, error: str) -> None:
        record, folder = self._record, self._folder_of(pid, call, arguments, error)
        record.listened |= call == "listen" and not error
        if call == "connect":
            places = _ADDRESS.findall(arguments)
            record.connected |= {path or f"{address}:{port}" for path, port, address in places}
            return
        started = _STARTED.match(arguments) if call == "execve" and not error else None
        record.programs.update([pid] if started else [])
        if started and not record.commands:
            record.variables = sorted({each.partition("=")[0] for each in re.findall(_TEXT, started[4])})
        if started and len(record.commands) < _MOST_COMMANDS:
            words = [started[1], *re.findall(_TEXT, started[2])[1:_MOST_WORDS]]
            record.commands.add(tuple(map(_decoded, words)))
        named = _PATH.findall(arguments)
        # A link's first argument is only what it leads to.
        named = (
            named[1:2]
            if "link" in call and not re.match("un|read", call)
            else named[: 1 + ("rename" in call)]
        )
        changes = bool(_CHANGES.match(call) or ("open" in call and _OPENS_TO_WRITE.search(arguments)))
        for base, name in named:
            path = os.path.normpath(os.path.join(_decoded(base) or folder, _decoded(name)))
            record.certain.update([path] if pid in record.programs else [])
            if error in _REFUSALS:
                record.refused.add(path)
            elif error == "EXDEV" and re.match("rename|link", call):
                record.crossed.add(path)
            elif call.startswith("statfs") and not error:
                record.measured.add(path)
            elif error == "ENOENT" and name and not changes:
                record.missing.add(path)
            elif not error and (changes or call.startswith(("open", "exec"))) and "O_PATH" not in arguments:
                (record.written if changes else record.read).add(path)


def _decoded(spelled: str) -> str:
    return os.fsdecode(codecs.decode(spelled, "unicode_escape").encode("latin-1"))
