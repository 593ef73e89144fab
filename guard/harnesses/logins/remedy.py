"""The remedy for a `login:` need: a relay for each remote that the job's commands use at that host."""

import os
import re
from collections.abc import Iterator

from guard.harnesses.logins.files import PYTHON, Remote, relay_files
from guard.harnesses.remedy import Remedy, Trouble
from guard.harnesses.view import relay_folder
from guard.harnesses.wrapper import wrapper_words
from guard.policy.git import Repository, read_settings, remote_host
from guard.policy.paths import repository_of
from guard.text import some

_ADDRESS = re.compile(r"remote\..+\.(push)?url")
_HOW_TO_CONNECT = re.compile(r"core\.sshcommand|credential\..+|http\..+")
_FORCED = re.compile(r"--force.*|-[a-z]*f[a-z]*|\+.+")


def relay_for(trouble: Trouble) -> dict[str, bytes]:
    """Its files. There are none for a job that needs no login, or on a machine that cannot run the relay."""
    job, git = trouble.job, trouble.job.which("git")
    remotes = list({each.address: each for each in _remotes(trouble)}.values())
    if not (remotes and git and os.path.exists(PYTHON)) or job.table.image:
        return {}
    return relay_files(relay_folder(job), git, job.path[0], remotes)


def relay_title(trouble: Trouble) -> str:
    return f"a relay that uses your login at {some(trouble.needed('login'))} outside the sandbox"


def relayed(trouble: Trouble) -> Iterator[Remedy]:
    """For a harness that a crontab line starts: the relay goes before it there."""
    if files := relay_for(trouble):
        program, wrapper = f"{relay_folder(trouble.job)}/relay", trouble.job.table.wrapper
        launch = {} if program in wrapper_words(trouble.job) else {"wrapper": [program, *wrapper]}
        yield Remedy(relay_title(trouble), lambda job_files: files, launch=launch)


def _remotes(trouble: Trouble) -> Iterator[Remote]:
    job, needs, hosts = trouble.job, trouble.needs, trouble.needed("login")
    forced = any(
        _FORCED.fullmatch(word)
        for need in needs
        if need.runs_git and "push" in need.words
        for word in need.words
    )
    asks = any(need.runs_gh and need.words[1:3] == ("pr", "create") for need in needs)
    folders = (
        need.git_folder(job.home, trouble.policy.workdir) for need in needs if need.runs_git or need.runs_gh
    )
    for top in dict.fromkeys(filter(None, map(repository_of, folders))):
        # A login that is written in the settings is never copied.
        settings = [
            e
            for e in read_settings(Repository.at(f"{top}/.git").settings_files, job.home)[0]
            if not e.has_login
        ]
        words = [
            word
            for e in settings
            if _HOW_TO_CONNECT.fullmatch(e.key)
            for word in ("-c", f"{e.key}={e.value}")
        ]
        for each in (e for e in settings if _ADDRESS.fullmatch(e.key) and remote_host(e.value) in hosts):
            yield Remote(each.value, words, forced, (job.which("gh") or "") if asks else "")
