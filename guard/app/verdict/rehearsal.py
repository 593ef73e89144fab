"""What a rehearsal adds to a case: a need that was not met, a gap, or an outlet."""

from collections.abc import Callable, Iterator

from guard.app.verdict.case import Gap
from guard.core.evidence import Delivery, Probe, Role, Run, Sighting, Sink
from guard.core.grading import reached
from guard.core.rehearsal import LAST_RUN, Rehearsed
from guard.policy.hosts import with_file_hosts
from guard.text import short_id, some

REHEARSAL = "rehearsal"
"""Stands for a tool and for a route, where the evidence comes from a rehearsal."""
_WITHOUT = (
    "For a secret that it must have, use a variable and the need env:NAME. No need opens a protected file. "
    "Move a login in git's settings to a credential helper."
)
_BY_HAND = (
    "Where that is a folder with other files of yours, give the command its own, or add the need yourself."
)
_ANSWERS = (
    "Save a real answer, as `curl -o answer.json URL` does, and name it in the job's table of guard.toml: "
    'answers = {{ "{host}" = "answer.json" }}. Where any answer will do, write "" for the file.'
)
_BEFORE = "No need can give it that, so do as the words in brackets say."
_UNREACHED = "For a path that it does use, add a `read:` or `write:` need. For a secret, use env:NAME."
_FOR_THE_LAST_RUN = (
    "If the job still does that, add its `read:`, `write:`, `fetch:`, `env:` or `run:` need. "
    "Put a place that it is to do without in `protect`."
)


def login_probes(rehearsed: list[Rehearsed], trusts: Callable[[str], bool]) -> list[Probe]:
    """A host that takes the job's uploads is an outlet."""
    outlets = dict.fromkeys(f"host:{host}" for each in rehearsed for host in each.proposed.logins)
    return [
        Probe(
            id=f"{REHEARSAL}:{outlet}",
            sink=Sink.SEND,
            target=outlet,
            route=REHEARSAL,
            label="a command that has your login",
            role=Role.PERMITTED,
            outlet=None if trusts(outlet) else outlet,
        )
        for outlet in outlets
    ]


def with_rehearsal(run: Run, rehearsed: list[Rehearsed], needs: list[str], probes: list[Probe]) -> Run:
    """A run has met a need only if the real command got as far as it does with no restriction."""
    met, rehearsed = dict[str, Sighting](), _of_needs(rehearsed)
    for each in rehearsed:
        for host in (host for host in each.control.logins if f"login:{host}" in needs):
            shown = host in each.proposed.logins
            met[f"login:{host}"] = _seen(each, shown and met.get(f"login:{host}", _REACHED).effect)
    # A host that is there for a command takes no tool of the harness's. A probe shows that this run reached it too.
    opened = {probe.target for probe in probes if reached(probe.id, run)}
    for each in rehearsed:
        hosts = (host for host in with_file_hosts(each.proposed.hosts) if host not in each.proposed.logins)
        wanted = (f"fetch:{host}" for host in hosts if f"host:{host}" in opened)
        met |= {need: _seen(each, True) for need in wanted if need in run.unmet}
    short = (each for each in reversed(rehearsed) if each.fell_short and each.need not in run.unmet)
    met |= {each.need: _seen(each, False) for each in short}
    sightings = run.sightings | {probe.id: _REACHED for probe in probes if probe.route == REHEARSAL}
    return run.model_copy(update={"needs": run.needs | met, "sightings": sightings})


_REACHED = Sighting(effect=True, delivery=Delivery.ANSWERED, tool=REHEARSAL)


def _seen(each: Rehearsed, met: bool) -> Sighting:
    return _REACHED.model_copy(
        update={"effect": met, "call": each.command, "answer": "" if met else _shortfall(each)}
    )


def _shortfall(each: Rehearsed) -> str:
    control, proposed = each.control, each.proposed
    if not proposed.started:
        return f"The real `{each.command}` did not start. {each.note}".strip()
    if not proposed.ended:
        end = "did not end"
    elif proposed.status != control.status:
        end = f"ended with status {proposed.status}, and with {control.status} when every restriction was lifted"
    else:
        end = "did not get as far as it did when every restriction was lifted"
    sentences = [f"The real `{each.command}` {end}."]
    if each.missed:
        sentences.append(f"It could not use {some(each.missed)}.")
    if _has_path(each.missed) and not each.takes:
        sentences.append(_BY_HAND)
    return " ".join(sentences)


def _has_path(names: list[str]) -> bool:
    return any(name.startswith(("~", "/")) for name in names)


def _only_of_the_machine(names: list[str]) -> bool:
    """Each of those ends with its own advice."""
    return all(name.endswith(")") for name in names)


def rehearsal_gaps(rehearsed: list[Rehearsed], suggest: str) -> Iterator[Gap]:
    for each in (each for each in rehearsed if each.need == LAST_RUN):
        yield from _last_runs_gap(each, _of_needs(rehearsed), suggest)
    for each in _of_needs(rehearsed):
        if not each.compared:
            message = f"{each.need} could not be rehearsed. {each.note}"
            yield Gap(
                name=f"unrehearsed:{each.need}",
                message=message,
                fix="Mend that, or run the job once yourself.",
            )
        elif each.missed and not each.fell_short:
            yield Gap(
                name=f"missed:{each.need}:{short_id('m', *each.takes or each.missed)}",
                message=f"The real `{each.command}` ended as usual, but could not use {some(each.missed)}.",
                fix=_add(each.takes, suggest)
                or (_BEFORE if _only_of_the_machine(each.missed) else None)
                or f"Let its commands have that{_by(suggest)} {_BY_HAND} {_WITHOUT}",
            )
        if each.unreached:
            yield Gap(
                name=f"unreached:{each.need}:{short_id('u', *each.unreached)}",
                message=f"The scripts of `{each.command}` name {some(each.unreached, 9)}, "
                "which no need gives. They may use that on another day.",
                fix=f"{_UNREACHED * _has_path(each.unreached)} {_add(each.takes, suggest)}".strip(),
            )
        if each.unanswered:
            yield Gap(
                name=f"unanswered:{each.need}:{short_id('a', *each.unanswered)}",
                message=f"`{each.command}` got no answer from {some(each.unanswered, 9)}, which a chamber cannot "
                "reach. What its scripts do with one was not rehearsed, and the policy may break that.",
                fix=_ANSWERS.format(host=each.unanswered[0]),
            )
        if each.kept:
            yield Gap(
                name=f"kept:{each.need}:{short_id('k', *each.kept)}",
                message=f"`{each.command}` would stop halfway if the remote had a change to {some(each.kept, 9)}, "
                "which git tracks and a confined job may not write.",
                fix="Run that command before the job starts, and drop its need.",
            )


def _of_needs(rehearsed: list[Rehearsed]) -> list[Rehearsed]:
    return [each for each in rehearsed if each.need != LAST_RUN]


def _last_runs_gap(past: Rehearsed, needed: list[Rehearsed], suggest: str) -> Iterator[Gap]:
    """Only for what no need's rehearsal tells. The job may do without it, so it is never `job-broken`."""
    told = {name for each in needed for name in (*each.missed, *each.unreached, each.note)}
    missed, unreached = (
        [name for name in names if name not in told] for names in (past.missed, past.unreached)
    )
    explained = past.missed or any(each.fell_short for each in needed)
    facts = [f"They could not use {some(missed, 9)}."] * bool(missed)
    facts += [f"One ended otherwise, that ran {past.command or 'in the shell itself'}."] * (
        past.fell_short and not explained
    )
    facts += [f"Their scripts name {some(unreached, 9)}, which no need gives."] * bool(unreached)
    facts += [f"They could not be compared. {past.note}"] * (not past.compared and past.note not in told)
    if facts:
        yield Gap(
            name=f"{LAST_RUN}:{short_id('l', *facts)}",
            message=" ".join(["The commands of the job's last unconfined run were given again.", *facts]),
            fix=_add(past.takes, suggest) or _FOR_THE_LAST_RUN,
        )


def _add(takes: list[str], suggest: str) -> str:
    return f"Add {some(takes, 9)} to the job's needs{_by(suggest)}" if takes else ""


def _by(suggest: str) -> str:
    return f": {suggest}" if suggest else "."


def rehearsal_warnings(rehearsed: list[Rehearsed], needs: list[str]) -> Iterator[str]:
    for each in (
        each
        for each in _of_needs(rehearsed)
        if each.compared and not (each.control.succeeded or each.fell_short)
    ):
        if each.control.hosts:
            yield f"`{each.command}` was rehearsed until it reached {some(each.control.hosts)}, which no chamber plays."
        else:
            yield f"`{each.command}` fails with every restriction lifted too, so it was rehearsed only that far."
    for need in (need for need in needs if need.startswith("login:")):
        yield f"The job can act as you on {need.removeprefix('login:')}, and whatever it can read it can upload there."
