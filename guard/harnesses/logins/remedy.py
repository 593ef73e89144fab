"""The remedy for a `login:` need: a relay for each remote that the job's commands use at that host."""

import os
from collections.abc import Iterator

from guard.harnesses.logins.files import relay_files
from guard.harnesses.logins.remotes import remotes_for
from guard.harnesses.programs import PYTHON
from guard.harnesses.remedy import Remedy, Trouble
from guard.harnesses.view import relay_folder
from guard.harnesses.wrapper import wrapper_words
from guard.text import some


def relay_for(trouble: Trouble) -> dict[str, bytes]:
    """Its files. There are none for a job that needs no login, or on a machine that cannot run the relay."""
    job, git = trouble.job, trouble.job.which("git")
    remotes = list(
        {each.address: each for each in remotes_for(job, trouble.needs, trouble.policy.workdir)}.values()
    )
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
