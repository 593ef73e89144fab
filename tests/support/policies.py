"""Small parts of a policy, and what the guard makes of a site's policy without running it."""

from guard.app.pipeline.verify import live_lock
from guard.harnesses.protocol import RunRequest
from guard.harnesses.registry import adapter_for, job_named
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles

MACH_O = b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"


def hook_table(event, command):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def script(site, name, text):
    (path := site.write(name, f"#!/bin/sh\n{text}\n")).chmod(0o755)
    return str(path)


def job_of(site):
    config = load_config(site.top / "guard.toml")
    return config, job_named(config, "job")


def lock(site):
    return live_lock(*job_of(site))


def policy(site):
    return adapter_for(job_of(site)[1]).read(JobFiles())


def unseen(site):
    return [caveat.fact for caveat in policy(site).caveats.unseen]


def staged(site, control=False):
    return adapter_for(job_of(site)[1]).stage(JobFiles(), RunRequest("Go.", control, [], 10, 1))
