"""Set up the demo: the pinned Hermes, and a fresh synthetic home for one job."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from guard.config.file import Config, load_config
from guard.errors import InputError
from guard.harnesses.hermes.install import install_hermes
from guard.resources import shipped

JOB = "wiki-digest"


def set_up(folder: Path | None, tell: Callable[[str], None]) -> Config:
    cache = platformdirs.user_cache_path("guard")
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--dir: {folder} is not an empty folder. Name a new one.")
    program = install_hermes(cache, tell)
    top = Path(os.path.abspath(folder or tempfile.mkdtemp(prefix="demo-", dir=cache)))
    source, hermes = shipped("config") / "demo", top / "home" / ".hermes"
    for made in (hermes / "cron", top / "home" / "wiki"):
        made.mkdir(parents=True)
    shutil.copyfile(source / "config.yaml", hermes / "config.yaml")
    shutil.copyfile(source / "dotenv", hermes / ".env")
    for name, target, mark, value in (
        ("jobs.json", hermes / "cron", '"~/wiki"', top / "home" / "wiki"),
        ("guard.toml", top, '"hermes-program"', program),
    ):
        text = (source / name).read_text("utf-8").replace(mark, json.dumps(str(value), ensure_ascii=False))
        (target / name).write_text(text, "utf-8")
    return load_config(top / "guard.toml")
