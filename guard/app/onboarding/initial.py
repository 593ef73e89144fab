"""`guard init`: write a first guard.toml and a key. Nothing is ever overwritten."""

import errno
import os
import shlex
from datetime import timedelta
from pathlib import Path

import platformdirs
import tomlkit

from guard.app.launches.crontab import read_crontab
from guard.app.launches.launchd import read_launch_agents
from guard.app.onboarding.discover import Found, discover
from guard.errors import InputError
from guard.harnesses.registry import SCHEDULERS
from guard.policy.file import Config
from guard.policy.schema import ConfigFile
from guard.store.signing import KEY_FILE, ensure_key
from guard.text import count, plain

_HEAD = """\
# Written by `guard init`. `guard doctor` says whether it is sound.
version = 1
retention = "90d"              # `guard watch` prunes older receipts; without this key, none

# receipts = "receipts"        # relative paths start at this file
# valid_for = "7d"             # how long an APPROVE lasts
# schedule = "@daily"          # when `guard watch` renews receipts, as in a crontab
# timezone = "Europe/Berlin"   # default: this machine's

# Nothing is sent anywhere until a destination is set, here or in GUARD_ALERT_URLS or
# GUARD_SENTRY_DSN. `guard alert-test` tries them.
[alerts]
# urls = ["tgram://BOT_TOKEN/CHAT_ID"]
# sentry_dsn = "https://KEY@HOST/PROJECT"

# `needs` are what a job must be able to do: read:PATH, write:PATH, run:COMMAND, fetch:HOST, agent:NAME,
# fetch:web-search and mcp:SERVER/TOOL. Those below are proposals. Read them, since what a need names is
# never an exposure.
# A job may also list what it must not reach, and the outlets that may receive protected data:
#   protect = ["~/finance"]
#   trusted = ["mcp:crm", "deliver:telegram"]
"""


def initialise(given: Path | None, home: Path | None, crontab: Path | None) -> list[str]:
    """Returns the lines to print."""
    path = Path(os.path.abspath(given or "guard.toml"))
    if os.path.lexists(path):
        raise _taken(path)
    top = os.path.abspath(os.path.expanduser(home or "~"))
    if not os.path.isdir(top):
        raise InputError(f"--home: {top} is not a folder. Name the HOME that the jobs run with.")
    folders = [scheduler.folder for scheduler in SCHEDULERS]
    top = os.path.dirname(top) if os.path.basename(top) in folders else top
    command = ("guard", "--config", str(given)) if given else ("guard",)
    state = platformdirs.user_state_path("guard")
    config = Config(path, path.parent / "receipts", state, timedelta(days=7), ConfigFile(version=1), command)
    if crontab or os.stat(top).st_uid == os.geteuid():
        lines, notes = read_crontab(str(crontab) if crontab else None, top)
    else:
        lines, notes = [], [f"{top} is another user's, so no crontab was read. Name one with --crontab FILE."]
    agents, unread = read_launch_agents(top)
    had_key = (state / KEY_FILE).exists()
    ensure_key(state)
    jobs, left_out = discover(config, top, lines + agents)
    notes += unread + left_out
    # Its other lines may run what a job writes, so a job that it does not start is checked against it too.
    for job in jobs if crontab and crontab.stat().st_size else ():
        job.keys.setdefault("crontab", os.path.abspath(crontab or ""))
    # Cron lacks this variable, so a gate would look for the key elsewhere.
    moved = f"state = {tomlkit.item(str(state)).as_string()}\n" * bool(os.environ.get("XDG_STATE_HOME"))
    head = _HEAD.replace("\nretention", f"\n{moved}retention")
    text = head + "".join(f"\n{_comment(note)}" for note in notes) + "".join(map(_table, jobs))
    _create(path, text)

    said = [f"Wrote {path}, with {count(len(jobs), 'job')}."]
    for job in jobs:
        said += [f"  {job.name}  ({job.keys['harness']})  needs: {', '.join(job.needs) or 'none proposed'}"]
        said += [f"    protect: {', '.join(job.protect)}"] * bool(job.protect)
        said += [f"    {note}" for note in job.notes]
    said += [*notes, f"{'Kept the' if had_key else 'Made a'} signing key: {state / KEY_FILE}"]
    if not jobs:
        searched = ", ".join(f"{top}/{folder}" for folder in folders)
        return [
            *said,
            f"No job was found in {searched}, in the crontab or among launch agents.",
            "Next: add a [jobs.NAME] table, or remove the file and give init --home DIR or --crontab FILE.",
        ]
    return [*said, f"Next: read the proposed needs, then run {shlex.join([*command, 'check', '--all'])}"]


def _table(job: Found) -> str:
    lines = ["\n", _comment(f"From {job.origin}."), *map(_comment, job.notes)]
    lines.append(f"[jobs.{tomlkit.key(job.name).as_string()}]\n")
    for key in sorted(job.keys, key=lambda key: key not in ("harness", "program")):
        value = job.keys[key]
        if isinstance(value, dict):
            value = tomlkit.inline_table()
            value.update(job.keys[key])
        lines.append(f"{key} = {tomlkit.item(value).as_string()}\n")
    if job.protect:
        lines.append(f"protect = {tomlkit.item(job.protect).as_string()}  # its prompt rules these out\n")
    if not job.needs:
        return "".join([*lines, "needs = []  # none could be proposed; list what it must be able to do\n"])
    needs = [f"    {tomlkit.item(need).as_string()},  # from {why}\n" for need, why in job.needs.items()]
    return "".join([*lines, "needs = [\n", *needs, "]\n"])


def _comment(text: str) -> str:
    return f"# {plain(text)}\n"


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Private, since alert URLs may be added to it.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(text.encode(errors="replace"))
                file.flush()
                os.fsync(descriptor)
        except BaseException:
            # Or the next init would refuse to overwrite it.
            path.unlink()
            raise
    except FileExistsError:
        raise _taken(path) from None
    except OSError as error:
        advice = "Make room there, or name" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Name"
        raise InputError(f"{path}: {error.strerror}. {advice} another place with --config FILE.") from None


def _taken(path: Path) -> InputError:
    return InputError(f"{path}: it exists, and init overwrites nothing. Name a new file with --config FILE.")
