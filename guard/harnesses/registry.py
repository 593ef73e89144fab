"""Every harness. Importing its record here is what registers it."""

import difflib
from dataclasses import replace
from functools import partial

from guard.errors import InputError
from guard.harnesses.claude_code.record import CLAUDE_CODE as CLAUDE_CODE
from guard.harnesses.codex.record import CODEX as CODEX
from guard.harnesses.command.record import COMMAND as COMMAND
from guard.harnesses.copilot.record import COPILOT as COPILOT
from guard.harnesses.gemini.record import GEMINI as GEMINI
from guard.harnesses.gptme.record import GPTME as GPTME
from guard.harnesses.hermes.record import HERMES as HERMES
from guard.harnesses.openclaw.record import OPENCLAW as OPENCLAW
from guard.harnesses.opencode.record import OPENCODE as OPENCODE
from guard.harnesses.protocol import Adapter
from guard.harnesses.qwen_code.record import QWEN_CODE as QWEN_CODE
from guard.harnesses.record import Harness
from guard.harnesses.start_up import with_start_up_files
from guard.harnesses.wrapper import wrapped
from guard.policy.file import Config, Job

HARNESSES = {record.name: record for record in list(globals().values()) if isinstance(record, Harness)}
SCHEDULERS = [record.scheduler for record in HARNESSES.values() if record.scheduler]


def harness_of(job: Job) -> Harness:
    if not (record := HARNESSES.get(job.table.harness)):
        close = difflib.get_close_matches(job.table.harness.lower(), HARNESSES, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else f"Use one of {', '.join(HARNESSES)}."
        raise InputError(f'{job.place}.harness: the guard knows no harness "{job.table.harness}". {hint}')
    record = record.described(record, job) if record.described else record
    adapter = partial(with_start_up_files, record.adapter)
    return replace(record, adapter=partial(wrapped, adapter) if job.table.wrapper else adapter)


def adapter_for(job: Job) -> Adapter:
    return harness_of(job).adapter(job)


def job_named(config: Config, name: str) -> Job:
    """The job as it is launched: its table, and the PATH of the service that starts it."""
    job = config.job(name)
    scheduler = HARNESSES[job.table.harness].scheduler if job.table.harness in HARNESSES else None
    return replace(job, service_path=scheduler.service_path(job)) if scheduler else job
