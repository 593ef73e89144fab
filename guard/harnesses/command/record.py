"""An in-house runner. Its record is completed from the job's `runner` table."""

import re
from dataclasses import replace
from functools import partial

from guard.core.reading.refusals import Answers, Refusal
from guard.errors import InputError
from guard.harnesses.command.adapter import Adapter, fill
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.record import Harness
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.tools import Tools, Values, Verb
from guard.policy.file import Job
from guard.policy.schema import ToolTable
from guard.run.witness.spec import Call, Dialect


def _described(record: Harness, job: Job) -> Harness:
    if not (runner := job.table.runner):
        return record
    if not all(text.strip() for text in runner.refusals):
        raise InputError(f"{job.place}.runner.refusals: a blank text would match every answer. Take it out.")
    answers = Answers(
        refusals=(*(Refusal(re.escape(text), "guard.toml") for text in runner.refusals), *SYSTEM_REFUSALS),
        ending=re.escape(runner.ending_refusal.strip()),
        advice=f"If those words are a refusal, add them to jobs.{job.name}.runner.refusals.",
    )
    by_verb = {Verb(verb): partial(_spelled, tool) for verb, tool in runner.tools.items()}
    return replace(record, tools=Tools(by_verb, frozenset(runner.inert_tools)), answers=answers)


def _spelled(tool: ToolTable, values: Values) -> list[Call]:
    return [{"tool": fill(tool.name, dict(values)), "args": fill(tool.args, dict(values))}]


COMMAND = Harness(
    name="command",
    package=None,
    launch=LaunchGrammar(variables=(), takes_prompt=False),
    dialect=Dialect.ANY,
    tools=Tools(),
    answers=Answers(refusals=()),
    adapter=Adapter,
    described=_described,
)
