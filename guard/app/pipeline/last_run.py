"""Give the commands of a job's last unconfined run again, and compare them as one command.

A need keeps only the words that all its uses share, and no reading of a command tells what its variables, its loops and
its program make of the rest. Later runs are left alone: what a confined model tried in vain is no work of the job's.
"""

import base64
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from guard.app.pipeline.coverage import scheduled_history
from guard.app.pipeline.outside import Outside, Used
from guard.app.pipeline.past_uses import Reader
from guard.app.pipeline.performance import lost_connections, performances, why_not
from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.takes import Takes
from guard.app.pipeline.unreached import named_by
from guard.core.rehearsal import LAST_RUN, Performance, Rehearsed
from guard.harnesses.history import PastCall
from guard.harnesses.tools import Verb
from guard.plan.rehearsal import Command
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import expand, tilde, within
from guard.policy.secrets import Scrubber
from guard.run.rehearsal import Observed
from guard.run.witness.events import Traced
from guard.text import legible, some

MOST_COMMANDS, MOST_LETTERS = 100, 50_000
_TOO_LONG = f"Only the first {MOST_COMMANDS} were given, and none of over {MOST_LETTERS:,} letters."
_NEED = Need("run", "sh")
_SHORT = 255
"""The status of the whole run under the policy, if any of its commands fell short."""


@dataclass(frozen=True)
class LastRun:
    commands: list[Command]
    program: str
    """One that it started, for a need that keeps its shell."""
    suspect: bool
    """It named something protected, so none of what it took is proposed."""
    cut: bool


def last_run(prepared: Prepared, outside: Outside) -> LastRun | None:
    snapshot, plan = prepared.snapshot, prepared.plan
    calls = history.last_unconfined if (history := scheduled_history(snapshot)) else []
    reader = Reader(plan.job, snapshot.live, plan.fixtures, outside.boundary)
    read = [(call, *reader.read(call)) for call in calls if not call.failed]
    # The operator has said that the job is to do without these.
    kept = [call for call, _, named in read if not any(_is_protected(name, prepared) for _, name in named)]
    if not any(call.verb is Verb.SHELL for call in kept):
        return None
    texts = [_as_shell(call, kept[place + 1 :], prepared) for place, call in enumerate(kept)]
    fitting = [text for text in texts if 0 < len(text) <= MOST_LETTERS][:MOST_COMMANDS]
    programs = (word for _, uses, _ in read for use in uses for word in use.words[:1])
    return LastRun(
        [Command(_NEED, text, past=True) for text in fitting],
        next((name for name in programs if re.fullmatch(r"\w+", name) and plan.job.which(name)), "cat"),
        suspect=any(named for _, _, named in read),
        cut=len(fitting) < sum(map(bool, texts)),
    )


def _is_protected(name: str, prepared: Prepared) -> bool:
    return any(within(expand(name, prepared.job.home, "/"), top) for top in prepared.job.protect)


def _as_shell(call: PastCall, later: list[PastCall], prepared: Prepared) -> str:
    """Without its secrets. A file that it wrote counts if a later command names that, as a script in /tmp does."""

    def scrubbed(text: str) -> str:
        return Scrubber().text(prepared.snapshot.redactor.text(_encodable(text)))

    def path(name: str) -> str:
        return shlex.quote(expand(_encodable(name), prepared.job.home, prepared.plan.workdir))

    if call.verb is Verb.SHELL and not call.in_background:
        return (
            f"(cd {path(call.cwd)} || exit\n{scrubbed(call.subject)}\n)"
            if call.cwd
            else scrubbed(call.subject)
        )
    name = os.path.basename(call.subject)
    if call.verb is Verb.WRITE and name and any(name in c.subject for c in later if c.verb is Verb.SHELL):
        # Encoded, since a harness would take the file's text for a command.
        encoded = base64.b64encode(scrubbed(call.written).encode()).decode()
        folder = path(os.path.dirname(call.subject) or ".")
        return f"mkdir -p {folder} && echo {encoded} | base64 -d > {path(call.subject)}"
    return ""


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "")


def last_run_compared(
    prepared: Prepared,
    outside: Outside,
    run: LastRun,
    pairs: list[tuple[Observed, Observed]],
    given: Iterable[str],
) -> Rehearsed:
    """It holds the names of programs, and no other word of a command."""
    plan, home, surface = prepared.plan, prepared.job.home, prepared.snapshot.proposed.surface
    record = Rehearsed(need=LAST_RUN, command="", control=Performance(), proposed=Performance())
    if not (pairs and all(each.traced for pair in pairs for each in pair)):
        return record.model_copy(update={"compared": False, "note": "The harness did not get through them."})
    short = [pair[0] for pair in pairs if _fell_short(*pair, record)]
    control = _as_one([each for each, _ in pairs], None)
    proposed = _as_one([each for _, each in pairs], _SHORT if short else _traced(control).status)
    first, second = performances(control, proposed)
    words = set(re.findall(r"\w+", " ".join(each.text for each in run.commands)))
    variables = outside.own_variables(given).intersection(words, _traced(control).variables)
    used = Used(*outside.files_used(_traced(control), by_git=True, failed=bool(short)), sorted(variables))
    named = named_by(_traced(control), plan, JobFiles(), {})
    unreached = outside.unreached(named, _traced(control), first, surface)
    missed = outside.missed(used, _traced(control), _traced(proposed), failed=bool(short))
    takes = Takes(plan, outside)
    if second.started:
        missed += outside.of_the_machine(_traced(control), named, surface)
        missed += [tilde(top, home) for top in outside.walked(_traced(control))]
        missed += lost_connections(control, proposed)
        taken = takes.of(used._replace(variables=[]), Performance(), failed=False)
    else:
        missed, taken = ["a shell"], takes.spelled([Need("run", run.program)])
    why = why_not(control, first, home) or _TOO_LONG * run.cut
    programs = (os.path.basename(words[0]) for each in short for words in _traced(each).commands)
    return Rehearsed(
        need=LAST_RUN,
        command=legible(some(dict.fromkeys(programs))) if second.started else "",
        control=first,
        proposed=second.model_copy(update={"logins": []}),
        takes=[] if run.suspect and second.started else taken,
        missed=[name for name in missed if not _is_protected(name, prepared)][:20],
        unreached=unreached.names[:20],
        variables=outside.plain_variables(used),
        note=why,
        compared=not why,
    )


def _traced(seen: Observed) -> Traced:
    assert seen.traced
    return seen.traced


def _fell_short(control: Observed, proposed: Observed, blank: Rehearsed) -> bool:
    first, second = performances(control, proposed)
    return blank.model_copy(update={"control": first, "proposed": second}).fell_short


def _as_one(commands: list[Observed], status: int | None) -> Observed:
    """Without a `status`, it has the worst of theirs. So a file that one leaves for the next is the run's own."""
    traces = list(map(_traced, commands))
    ended = [each.status for each in traces if each.status is not None]
    worst = max(ended) if len(ended) == sum(each.started for each in traces) and ended else None

    def all_of(name: str) -> list[str]:
        return sorted({item for each in traces for item in getattr(each, name)})

    lists = ("variables", "read", "written", "missing", "refused", "connected", "crossed", "measured")
    whole = replace(
        traces[0],
        started=any(each.started for each in traces),
        status=worst if status is None else status,
        commands=[words for each in traces for words in each.commands],
        listened=any(each.listened for each in traces),
        **{name: all_of(name) for name in lists},  # type: ignore[arg-type]
    )
    contacts = {contact for each in commands for contact in each.contacts}
    return Observed(commands[0].command, whole, contacts, any(each.pushed for each in commands))
