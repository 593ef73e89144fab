"""What shell start-up files run from a job's folders. The next shell runs it outside any sandbox."""

import contextlib
import shlex
from collections.abc import Iterator

from guard.errors import InputError
from guard.harnesses.hook_programs import BUILTINS, SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.project_tools import project_tool_caveats
from guard.policy.credentials import Credentials
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde
from guard.policy.shell import Command


def program_caveats(
    job: Job, job_files: JobFiles, workdir: str, start_up_file: str, commands: list[Command]
) -> Iterator[Caveat]:
    def is_exposed(path: str) -> bool:
        return is_the_jobs(job, list(job.needs), workdir, path)

    code, owner, scrubber = Code(), tilde(start_up_file, job.home), job_files.scrubber(Credentials())
    for each in (each for each in commands if each.words[0] not in BUILTINS):
        words = [word for word in each.words if word.isprintable()]
        paths = (expand(word, job.home, each.cwd) for word in words if "/" in word)
        # Most start-up files run only the machine's tools, and following those would slow every gate.
        if any(word.endswith(SCRIPTS) for word in words) or any(map(is_exposed, (each.cwd, *paths))):
            with contextlib.suppress(InputError):  # The job's shell could not run it either.
                code.add_command(job, job_files, shlex.join(words), each.cwd, scrubber, each.env)
    programs = (path for path in code.commands if path.endswith(SCRIPTS) or path in code.executables)
    run = [path for path in dict.fromkeys([*programs, *code.loaded]) if is_exposed(path)]
    for name in (tilde(path, job.home) for path in run):
        fact = f"{owner} runs {name}, outside any sandbox. The job may change it, or what it loads."
        yield Caveat(Unseen.PROGRAM, f"start-up:{owner}:{name}", fact, "Move it out of the job's folders.")
    yield from () if run else project_tool_caveats(job, workdir, code, owner)
