"""The variables and the folder that a systemd unit or a launchd agent gives a gateway."""

import glob
import plistlib
import re
import shlex
from xml.parsers.expat import ExpatError

from guard.errors import InputError
from guard.harnesses.documents import dig, names, table
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand


def user_unit(home: str, name: str) -> list[str]:
    """With its drop-ins."""
    unit = f"{home}/.config/systemd/user/{name}"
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
                else _from_unit(data, name, home)
            )
    return found


def service_folder(home: str, job_files: JobFiles, paths: list[str], installer: str) -> str:
    """Empty if no file names one."""
    found = [""]
    for path in paths:
        if (data := job_files.read(path)) and path.endswith(".plist"):
            found += names(dig(_plist(data, job_files.name(path), installer), "WorkingDirectory"))
        elif data:
            found += re.findall(r"(?m)^\s*WorkingDirectory=-?(.*?)\s*$", data.decode(errors="replace"))
    return found[-1] and expand(found[-1].replace("%h", home), home, home)


def _from_unit(data: bytes, name: str, home: str) -> dict[str, str]:
    lines = re.findall(r"^\s*Environment=(.*)$", data.decode(errors="replace"), re.M)
    try:
        pairs = [word.replace("%h", home).partition("=") for line in lines for word in shlex.split(line)]
    except ValueError:
        raise InputError(f"{name}: an Environment line has an open quote. Close it.") from None
    return {key: value for key, _, value in pairs}


def _from_plist(data: bytes, name: str, installer: str) -> dict[str, str]:
    variables = table(_plist(data, name, installer), "EnvironmentVariables")
    return {str(key): str(value) for key, value in variables.items()}


def _plist(data: bytes, name: str, installer: str) -> object:
    try:
        return plistlib.loads(data)
    except (ValueError, ExpatError) as error:
        raise InputError(f"{name}: not a property list ({error}). Run: {installer}") from None
