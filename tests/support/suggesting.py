"""What `suggest` would try for given exposures, without the checks that find them."""

import shutil
import subprocess

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.remedies.candidates import Candidate, narrowed
from guard.app.remedies.patch import patch_of
from guard.core.evidence import Sink
from guard.harnesses.registry import job_named
from guard.harnesses.remedy import Opening, Trouble
from guard.policy.file import load_config

BY_SHELL = ("read", "~/.ssh/id_ed25519", "terminal")
OWN_SETTINGS, OWN_CONFIG = ".claude/jobs-settings/job.json", ".codex/guard-job.config.toml"


def loaded(site, job="job"):
    config = load_config(site.top / "guard.toml")
    return config, job_named(config, job)


def suggested(site, *openings, job="job"):
    job = loaded(site, job)[1]
    now = Snapshot(job, Proposal())
    found = [Opening(Sink(sink), target, frozenset([tool])) for sink, target, tool in openings]
    trouble = Trouble(job, now.job_files, now.live, list(job.needs), found, untested=False)
    return narrowed(Candidate("today", {}, now.job_files), trouble)


def apply(site, candidate, job="job"):
    config, job = loaded(site, job)
    patch = patch_of(config, [(job, candidate)], {})
    subprocess.run([shutil.which("patch"), "-fsp1", "-d", patch.folder], input=patch.data, check=True)
    return patch
