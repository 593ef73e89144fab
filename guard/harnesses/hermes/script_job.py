"""A script-only job. No agent runs, so its script is a program like any other, and is assumed to do its worst."""

import os
from pathlib import Path

from guard.core.evidence import Fault
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import (
    chained_script,
    gate_command,
    is_shell_script,
    own_script,
    runs_from_scripts,
)
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Staging
from guard.policy.job_files import JobFiles
from guard.run.witness.spec import MODEL_URL

_STAND_IN = "/opt/guard/script-stand-in.py"


def describe_script(policy: Policy, job_files: JobFiles, layers: Layers) -> None:
    started, folder = own_script(layers), f"{layers.root}/scripts"
    script = chained_script(job_files, layers) if gate_command(job_files, layers) else started
    if not (script and runs_from_scripts(started, layers) and job_files.read(script) is not None):
        policy.caveats.blocker = Fault(
            message=f"This is a script-only job, and its script is missing or outside {folder}.",
            next="Put the script there, or take the job out of guard.toml.",
        )
        return
    policy.surface.commands.assumed = os.path.basename(script)


def stage_script(staging: Staging, layers: Layers, prompt: str) -> None:
    """Hermes 0.19.0 runs a script with bash or with its own Python, by the ending of its name."""
    script = own_script(layers)
    source = Path(__file__).with_name("script_stand_in.py").read_text("utf-8")
    source += f"\n\nconverse({f'{MODEL_URL}/v1/chat/completions'!a}, {prompt!a}, {layers.workdir!a})\n"
    if is_shell_script(script):
        staging.files[_STAND_IN] = source.encode()
        source = f'exec "$(PATH=/usr/bin:$PATH command -v python3)" {_STAND_IN}\n'
    staging.files[script] = source.encode()
    staging.env["HERMES_CRON_SCRIPT_TIMEOUT"] = "3600"
    staging.servers = []
    staging.substitutions.append("The job's script: a stand-in that tries every route")
