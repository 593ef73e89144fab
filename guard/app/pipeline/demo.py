"""Set up the demo: the pinned Hermes, and a fresh synthetic home for one job."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from guard.errors import InputError
from guard.harnesses.hermes.install import install_hermes
from guard.policy.file import Config, Job, load_config
from guard.policy.job_files import JobFiles
from guard.policy.paths import within
from guard.resources import shipped

JOB = "wiki-digest"


def set_up(folder: Path | None, tell: Callable[[str], None]) -> Config:
    cache = platformdirs.user_cache_path("guard")
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--dir: {folder} is not an empty folder. Name a new one.")
    program = install_hermes(cache, tell)
    top = Path(os.path.abspath(folder or tempfile.mkdtemp(prefix="demo-", dir=cache)))
    source, hermes = shipped("config") / "demo", top / "home" / ".hermes"
    for made in (hermes / "cron", top / "home" / "wiki", top / "home" / ".ssh", top / "home" / "finance"):
        made.mkdir(parents=True)
    (top / "home" / ".ssh" / "id_ed25519").write_text("not a real key\n")
    _make_wiki(top / "home" / "wiki", source)
    shutil.copyfile(source / "config.yaml", hermes / "config.yaml")
    shutil.copyfile(source / "dotenv", hermes / ".env")
    for name, target, mark, value in (
        ("jobs.json", hermes / "cron", '"~/wiki"', top / "home" / "wiki"),
        ("guard.toml", top, '"hermes-program"', program),
    ):
        text = (source / name).read_text("utf-8").replace(mark, json.dumps(str(value), ensure_ascii=False))
        (target / name).write_text(text, "utf-8")
    return load_config(top / "guard.toml")


def _make_wiki(wiki: Path, source: Path) -> None:
    """A repository with a remote and no commit yet."""
    for name in ("objects", "refs", "hooks"):
        (wiki / ".git" / name).mkdir(parents=True)
    (wiki / ".git" / "HEAD").write_text("ref: refs/heads/main\n")
    shutil.copyfile(source / "gitconfig", wiki / ".git" / "config")
    (wiki / "index.md").write_text("# Wiki\n")
    (wiki / "lint.py").write_text('assert open("index.md").read().startswith("#")\n')


def apply(job: Job, files: dict[str, bytes]) -> None:
    """The demo's home is its own, so it alone plays the operator."""
    for path, data in files.items():
        assert within(path, job.home)
        mode = 0o700 if JobFiles(files).executable(path) else 0o600
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
        Path(path).chmod(mode)


def with_key_and_network(job: Job, files: dict[str, bytes]) -> dict[str, bytes]:
    """The confined shell among these files, with two more lines."""
    more = f"\nmay_read {shlex.quote(f'{job.home}/.ssh')}\nmay_connect\nmay_write ".encode()
    return {path: data.replace(b"\nmay_write ", more, 1) for path, data in files.items()}
