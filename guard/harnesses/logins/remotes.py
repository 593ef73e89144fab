"""What a relay may do for a job's needs, and the gaps where the one that is there does otherwise."""

import contextlib
import json
import re
from collections.abc import Iterator

from guard.harnesses.documents import digest
from guard.harnesses.logins.files import Remote
from guard.harnesses.view import relay_folder
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.git import (
    Repository,
    Setting,
    included_files,
    read_settings,
    remote_host,
    user_settings_files,
)
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import repository_of, tilde

_ADDRESS = re.compile(r"remote\..+\.(push)?url")
_HOW_TO_CONNECT = re.compile(r"core\.sshcommand|credential\..+|http\..+")
_FORCED = re.compile(r"--force.*|-[a-z]*f[a-z]*|\+.+")
_RELATIVE_FILE = re.compile(r"(\s-[iF] *|IdentityFile[= ]|--file[= ]|^!?(?=\.))[\"']?[\w.]")


def remotes_for(job: Job, needs: list[Need], workdir: str) -> list[Remote]:
    """Those of the job's repositories that are at a host for which it needs a login."""
    hosts, pushing = (
        {need.value for need in needs if need.kind == "login"},
        [each for each in needs if each.pushes],
    )
    forced = any(_FORCED.fullmatch(word) for need in pushing for word in need.action)
    asks = any(need.runs_gh and need.action[:2] == ("pr", "create") for need in needs)
    found = {}
    for settings in _settings(job, needs, workdir) if hosts else ():
        # A login that is written in the settings is never copied.
        plain = [each for each in settings if not each.has_login]
        words = [
            word for e in plain if _HOW_TO_CONNECT.fullmatch(e.key) for word in ("-c", f"{e.key}={e.value}")
        ]
        for each in (e for e in plain if _ADDRESS.fullmatch(e.key) and remote_host(e.value) in hosts):
            found[each.value] = Remote(
                each.value, words, bool(pushing), forced, (job.which("gh") or "") * asks
            )
    return list(found.values())


def relay_caveats(job: Job, job_files: JobFiles, needs: list[Need], workdir: str) -> Iterator[Caveat]:
    """No probe goes through a relay, and a rehearsal has only a dummy login."""
    if (path := f"{relay_folder(job)}/relay.json") not in job_files.consulted:
        return
    given = None
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
        given = list(json.loads(job_files.read(path) or b"")["remotes"].values())
    if given != [vars(each) for each in remotes_for(job, needs, workdir)]:
        fact = f"{tilde(path, job.home)} does not fit the job's needs and remotes as they are now."
        fix = "Run `guard suggest` to write it again. If the job needs no login, take the relay out of its launch."
        yield Caveat(Unseen.FILE, f"relay-reach:{digest(given)}", fact, fix)
    own = [each for settings in _settings(job, needs, workdir) for each in settings]
    lost = [each for each in own if each.has_login or _RELATIVE_FILE.search(each.value)]
    user = read_settings(user_settings_files(job.home), job.home)[0]
    conditional = included_files((each for each in user if each.key.startswith("includeif.")), job.home)
    lost += [each for each in user if each.file in conditional and each.key not in {e.key for e in own}]
    for each in (each for each in lost if _HOW_TO_CONNECT.fullmatch(each.key)):
        name = f"{each.key.partition('.')[0]}.{each.key.rpartition('.')[2]} in {tilde(each.file, job.home)}"
        fact = f"The relay works outside the repository, where {name} may not lead to your login."
        fix = "Set it in the repository's own settings, with whole paths and no password."
        yield Caveat(Unseen.SETTING, f"relay-login:{name}", fact, fix)


def _settings(job: Job, needs: list[Need], workdir: str) -> Iterator[list[Setting]]:
    folders = (need.git_folder(job.home, workdir) for need in needs if need.runs_git or need.runs_gh)
    for top in dict.fromkeys(filter(None, map(repository_of, folders))):
        yield read_settings(Repository.at(f"{top}/.git").settings_files, job.home)[0]
