"""The command, the variables and the folder that a systemd unit or a launchd agent gives a gateway."""

import glob
import io
import plistlib
import re
import shlex
from xml.parsers.expat import ExpatError

from dotenv import dotenv_values

from guard.errors import InputError
from guard.harnesses.documents import dig, names, table
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand
from guard.policy.unnamed_variables import LAUNCHDS_LOGIN

_CONFINING = re.compile(
    r"(?m)^\s*((?:Protect|Restrict|Private|SystemCall|Root|Bind)\w+|(?:ReadOnly|Inaccessible|NoExec)Paths"
    r"|TemporaryFileSystem|IPAddressDeny|MemoryDenyWriteExecute|ProcSubset|DynamicUser)=(.*?)\s*$"
)
_OFF = ("", "no", "false", "off", "0")


def user_unit(home: str, name: str) -> list[str]:
    return with_drop_ins(f"{home}/.config/systemd/user/{name}")


def with_drop_ins(unit: str) -> list[str]:
    return [unit, *sorted(glob.glob(f"{glob.escape(unit)}.d/*.conf"))]


def service_variables(home: str, job_files: JobFiles, paths: list[str], installer: str) -> dict[str, str]:
    """A later file wins. `installer` is the command that writes them anew."""
    found: dict[str, str] = {}
    for path in paths:
        if data := job_files.read(path):
            name = job_files.name(path)
            found |= (
                _from_plist(data, name, installer)
                if path.endswith(".plist")
                else _from_unit(data, name, home) | _from_listed_files(data, job_files, home)
            )
    return found


def service_folder(home: str, job_files: JobFiles, paths: list[str], installer: str) -> str:
    """Empty if no file names one."""
    found = [""]
    for path in paths:
        if (data := job_files.read(path)) and path.endswith(".plist"):
            found += names(dig(_plist(data, job_files.name(path), installer), "WorkingDirectory"))
        elif data:
            found += [line.removeprefix("-") for line in _lines("WorkingDirectory", data)]
    return found[-1] and expand(found[-1].replace("%h", home), home, home)


def service_command(home: str, job_files: JobFiles, paths: list[str], installer: str) -> list[str]:
    """Empty if no file names one."""
    found: list[str] = []
    for path in paths:
        if (data := job_files.read(path)) and path.endswith(".plist"):
            found = names(dig(_plist(data, job_files.name(path), installer), "ProgramArguments"))
        elif data and (lines := _lines("ExecStart", data)):
            found = _words(lines[-1].lstrip("-@+!:"), "ExecStart", job_files.name(path), home)
    return found


def service_commands(home: str, job_files: JobFiles, paths: list[str]) -> list[list[str]]:
    """All that a systemd unit runs, in order."""
    keys = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost", "ExecStop", "ExecStopPost")
    lines = ((key, line) for key in keys for line in unit_values(job_files, paths, key))
    return [_words(line.lstrip("-@+!:"), key, job_files.name(paths[0]), home) for key, line in lines]


def unit_values(job_files: JobFiles, paths: list[str], key: str) -> list[str]:
    """An empty value takes back those before it."""
    found: list[str] = []
    for value in (value for path in paths for value in _lines(key, job_files.read(path) or b"")):
        found = [*found, value] if value else []
    return found


def service_limits(job_files: JobFiles, paths: list[str]) -> dict[str, str]:
    """The settings by which systemd confines a service. An empty value, or a no, takes back those before it."""
    found: dict[str, str] = {}
    for data in filter(None, (job_files.read(path) for path in paths if not path.endswith(".plist"))):
        for key, value in _CONFINING.findall(data.decode(errors="replace")):
            found[key] = "" if value.lower() in _OFF else f"{found.get(key, '')} {value}".strip()
    return {key: value for key, value in found.items() if value}


def _lines(key: str, unit: bytes) -> list[str]:
    text = unit.decode(errors="replace").replace("\\\n", " ")
    return re.findall(rf"(?m)^\s*{key}[ \t]*=[ \t]*(.*?)\s*$", text)


def _words(line: str, key: str, name: str, home: str) -> list[str]:
    try:
        return [word.replace("%h", home) for word in shlex.split(line)]
    except ValueError:
        raise InputError(f"{name}: an {key} line has an open quote. Close it.") from None


def _from_listed_files(unit: bytes, job_files: JobFiles, home: str) -> dict[str, str]:
    """These win over the unit's own lines."""
    paths = (line.removeprefix("-").replace("%h", home) for line in _lines("EnvironmentFile", unit))
    text = "\n".join((job_files.read(path) or b"").decode(errors="replace") for path in paths if path)
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def _from_unit(data: bytes, name: str, home: str) -> dict[str, str]:
    words = (word for line in _lines("Environment", data) for word in _words(line, "Environment", name, home))
    pairs = [word.partition("=") for word in words]
    return {key: value for key, _, value in pairs}


def _from_plist(data: bytes, name: str, installer: str) -> dict[str, str]:
    variables = table(_plist(data, name, installer), "EnvironmentVariables")
    return LAUNCHDS_LOGIN | {str(key): str(value) for key, value in variables.items()}


def _plist(data: bytes, name: str, installer: str) -> object:
    try:
        return plistlib.loads(data)
    except (ValueError, ExpatError) as error:
        raise InputError(f"{name}: not a property list ({error}). Run: {installer}") from None
