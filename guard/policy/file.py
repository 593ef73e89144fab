"""Find guard.toml, and resolve what it says into jobs with absolute paths."""

import contextlib
import difflib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import platformdirs

from guard.errors import ChamberError, InputError
from guard.policy.needs import Need, parse_need, parse_outlet, parse_path
from guard.policy.paths import expand
from guard.policy.reading import decode, parse_toml, read_bytes
from guard.policy.schema import ConfigFile, JobTable, validate
from guard.policy.secrets import with_dummies
from guard.store import migrate
from guard.text import short_id

if TYPE_CHECKING:
    from guard.run.engine.images import Image

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    name: str
    place: str
    """How an error names this job's table."""
    table: JobTable
    base: str
    home: str
    program: str | None
    workdir: str | None
    needs: tuple[Need, ...]
    protect: tuple[str, ...]
    trusted: frozenset[str]
    service_path: str = ""
    """The PATH of the service that starts it, if the harness has one."""
    cache: str = ""
    """The folder that holds the record of how its harness starts."""
    launch_paths: tuple[str, ...] = ()
    """Takes the place of that record while a new one is made."""

    @property
    def uid(self) -> int:
        """The job's user is whoever owns its home."""
        return os.stat(self.home).st_uid

    @property
    def path(self) -> list[str]:
        """The job's PATH. Never ours, so that a check and a later verify see the same programs."""
        usual = ":".join(self.image.path) if self.image else "~/.local/bin:/usr/local/bin:/usr/bin:/bin"
        listed = self.table.env.get("PATH", self.service_path or usual)
        return [expand(folder, self.home, self.home) for folder in listed.split(":") if folder]

    def trusts(self, outlet: str) -> bool:
        return outlet in self.trusted or (outlet.startswith("host:") and "host:*" in self.trusted)

    def resolve(self, path: str) -> str:
        """A path as guard.toml gives it."""
        return expand(path, self.home, self.base)

    @property
    def plain_name(self) -> str:
        """Its name, as a file or a setting may have it."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)
        return name if name == self.name else short_id(name, self.name)

    def which(self, program: str) -> str | None:
        if not self.table.image:
            return shutil.which(program, path=":".join(self.path))
        places = (os.path.join(folder, program) for folder in self.path)
        return next((place for place in places if place in self._image_programs), None)

    @cached_property
    def image(self) -> "Image | None":
        """The job's own image. When it cannot be found, the chamber says why."""
        if self.table.image:
            from guard.run.engine.images import find_image

            with contextlib.suppress(ChamberError):
                return find_image(self.table.image)
        return None

    @cached_property
    def _image_programs(self) -> frozenset[str]:
        return self.image.programs(self.path) if self.image else frozenset()


@dataclass(frozen=True)
class Config:
    path: Path
    receipts: Path
    state: Path
    valid_for: timedelta
    file: ConfigFile
    command: tuple[str, ...]
    """How to call the guard again with this same file."""

    def neighbours(self, job: "Job") -> list[str]:
        """The other jobs that have the same harness and home."""
        own, tables = (job.table.harness, job.table.home), self.file.jobs.items()
        return [name for name, table in tables if (table.harness, table.home) == own and name != job.name]

    def job(self, name: str) -> Job:
        """Resolved on demand, so that one job's mistake does not stop another's check."""
        if name not in self.file.jobs:
            close = difflib.get_close_matches(name, self.file.jobs, n=1)
            known = f"Jobs: {', '.join(self.file.jobs)}." if self.file.jobs else "Add a [jobs.NAME] table."
            hint = f'Did you mean "{close[0]}"?' if close else known
            # A gate that lacks the job's name takes its command's first word for it, which may set a variable.
            raise InputError(f'{self.path}: there is no job "{with_dummies(name)}". {hint}')
        job = _resolve(name, self.file.jobs[name], self.path, self.file.protect)
        return replace(job, cache=str(self.state / "cache"))


def load_config(given: Path | None) -> Config:
    places = [given] if given else [Path("guard.toml"), platformdirs.user_config_path("guard") / "guard.toml"]
    for place in places:
        if (data := read_bytes(str(place))) is not None:
            break
    else:
        looked = " or ".join(map(str, places))
        raise InputError(f"{looked}: no such file. Run `guard init`, or name yours with --config FILE.")
    file = validate(ConfigFile, migrate.config(parse_toml(decode(data, str(place)), str(place))), str(place))
    path = Path(os.path.abspath(place))

    def folder(key: str, text: str) -> Path:
        found = Path(parsed(f"{place}: {key}", parse_path, text, str(Path.home()), str(path.parent)))
        if os.path.isfile(found):
            raise InputError(f"{place}: {key}: {found} is a file. Name a folder.")
        return found

    return Config(
        path=path,
        receipts=folder("receipts", file.receipts),
        state=folder("state", file.state) if file.state else platformdirs.user_state_path("guard"),
        valid_for=parsed(f"{place}: valid_for", parse_duration, file.valid_for),
        file=file,
        command=("guard", "--config", str(given)) if given else ("guard",),
    )


def parse_duration(text: str) -> timedelta:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    found = re.fullmatch(r"([1-9][0-9]{0,4}) ?([smhdw])", text.strip())
    if not found:
        raise ValueError(f'"{text}" is not a length of time. Write one such as 90d, 12h or 30m.')
    return timedelta(**{units[found[2]]: int(found[1])})


def parsed(place: str, parse: Callable[..., T], *arguments: str) -> T:
    try:
        return parse(*arguments)
    except ValueError as error:
        # It quotes the input, and a gate's errors go to a log or into mail.
        raise InputError(f"{place}: {with_dummies(str(error))}") from None


def _resolve(name: str, table: JobTable, config: Path, protect_all: list[str]) -> Job:
    place, base = f"{config}: jobs.{name}", str(config.parent)
    home = parsed(f"{place}.home", parse_path, table.home or "~", str(Path.home()), base)
    if not os.path.isdir(home):
        raise InputError(f"{place}.home: {home} is not a folder. Name the HOME that the job runs with.")

    def each(key: str, texts: Iterable[str], parse: Callable[..., T], *arguments: str) -> tuple[T, ...]:
        found = (parsed(f"{place}.{key}[{n}]", parse, text, *arguments) for n, text in enumerate(texts))
        return tuple(dict.fromkeys(found))

    protect = each("protect", table.protect, parse_path, home, base)
    protect += tuple(
        parsed(f"{config}: protect[{n}]", parse_path, t, home, base) for n, t in enumerate(protect_all)
    )
    if table.wrapper and (not table.wrapper[0].strip() or "\0" in "".join(table.wrapper)):
        raise InputError(
            f'{place}.wrapper: start with a program, and give each word apart, as in ["bwrap", "…"].'
        )
    program = table.program
    if program and "/" in program:
        program = parsed(f"{place}.program", parse_path, program, home, base)
    return Job(
        name=name,
        place=place,
        table=table,
        base=base,
        home=home,
        program=program,
        workdir=table.workdir and parsed(f"{place}.workdir", parse_path, table.workdir, home, base),
        needs=each("needs", table.needs, parse_need, home, base),
        protect=tuple(dict.fromkeys(protect)),
        trusted=frozenset(each("trusted", table.trusted, parse_outlet)),
    )
