"""Write a suggestion in the form that `--proposed` takes."""

import contextlib
import os
from pathlib import Path

from guard.errors import InputError
from guard.policy.file import Config
from guard.policy.job_files import JobFiles


def check_folder(folder: Path) -> None:
    """Before the search, which takes minutes. Only an empty folder is sure to hold no live file."""
    try:
        taken = os.path.lexists(folder) and any(folder.iterdir())
    except OSError as error:
        raise InputError(f"--out: {folder}: {error.strerror}. Name a new folder.") from None
    if taken:
        raise InputError(f"--out: {folder} is not empty. Name a new folder.")


def check_one_home(config: Config) -> None:
    homes = set()
    for name in config.file.jobs:
        with contextlib.suppress(InputError):  # The search reports it.
            homes.add(config.job(name).home)
    if len(homes) > 1:
        raise InputError(
            "--out: one folder stands for one home, and these jobs have several. Use --patch FILE."
        )


def write_folder(folder: Path, home: str, files: dict[str, bytes]) -> None:
    """For the owner alone: these are whole copies, with any secret that the live files hold."""
    try:
        for path, data in files.items():
            copy = folder / os.path.relpath(path, home)
            copy.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o700 if JobFiles(files).executable(path) else 0o600
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(data)
    except OSError as error:
        raise InputError(f"--out: {folder}: {error.strerror}. Name a folder that you can write.") from None
