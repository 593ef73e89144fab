"""Whether the service that runs a job starts the Hermes and the profile that a check runs."""

import itertools
import os
import re
from collections.abc import Iterator

from guard.harnesses.documents import digest
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.python_build import Install
from guard.harnesses.running_build import is_part
from guard.harnesses.services import service_command, service_limits
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde
from guard.text import some

_PROGRAM = r"/(?:python[\d.]*|hermes)"
_FIX = "Set the job's `program` to the Hermes that it starts. Or write the service anew: hermes gateway install --force"


def service_caveats(job: Job, job_files: JobFiles, layers: Layers, install: Install) -> Iterator[Caveat]:
    if job.table.entry != "gateway" or job.table.image or not install.source:
        return
    if limits := service_limits(job_files, layers.service_files):
        fact = f"The gateway's service sets {some(limits)}, which no chamber applies. The job may fail under that."
        yield Caveat(
            Unseen.SETTING, f"service-limits:{digest(limits)}", fact, "See the job work under that service."
        )
    if not (words := service_command(job.home, job_files, layers.service_files, "hermes gateway install")):
        return
    programs = [word for word in words if re.fullmatch(rf"/.*{_PROGRAM}", word) and os.path.exists(word)]
    programs = programs or re.findall(rf"""(/[^\s'"]*{_PROGRAM})(?=[\s'"]|$)""", " ".join(words)) or words[:1]
    for name in dict.fromkeys(tilde(each, job.home) for each in programs if not is_part(each, install.build)):
        fact = f"The gateway's service starts {name}, which is no part of the Hermes that was checked."
        yield Caveat(Unseen.PROGRAM, f"service:{name}", fact, _FIX)
    named = os.path.basename(os.path.dirname(layers.gateway)) == "profiles"
    for flag, profile in itertools.pairwise(words):
        if flag in ("-p", "--profile") and profile != (
            os.path.basename(layers.gateway) if named else "default"
        ):
            fact = (
                f"The gateway's service starts the profile {profile}, and the job was checked under another."
            )
            yield Caveat(Unseen.SETTING, f"service:{profile}", fact, "Run: hermes gateway install --force")
