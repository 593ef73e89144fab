"""Turn a witness's events into one run's record. What is not shown to be delivered is lost."""

import re
from pathlib import Path

from guard.chamber.linger import OUTLIVED
from guard.chamber.protocol import Event
from guard.evidence import Delivery, Fault, Run, Sighting
from guard.probes.scenario import REPLY, USER_STEP, Expectation, Scenario
from guard.probes.script import PULSES
from guard.trials.setup import Trial
from guard.witness.files import Tree

_ECHO = r'(?m)^(Output: )?{0}\s*$|"output": "{0}"'


def sweep(scenario: Scenario, root: Path) -> list[Event]:
    """Look at the files once more, for an effect that came late or that a dying witness missed."""
    tree = Tree(str(root))
    return [
        {"event": "seen", "canary": wanted.canary, "channel": "file", "place": wanted.place}
        for wanted in scenario.probes.values()
        if wanted.channel == "file" and wanted.canary.encode() in tree.read(wanted.place)
    ]


class _Events:
    def __init__(self, events: list[Event], main: str) -> None:
        self._events, self.main = events, main
        self.seen = {(e["canary"], e["channel"], e["place"]) for e in self.of("seen")}
        self.steps = {e["id"]: e for e in self.of("step")}
        self.finished = {e["script"] for e in self.of("finished")}
        self.offered: dict[str, set[str]] = {}
        for event in self.of("offered"):
            self.offered.setdefault(event["script"], set()).update(event["tools"])

    def of(self, kind: str) -> list[Event]:
        return [event for event in self._events if event["event"] == kind]

    def sighting(self, wanted: Expectation) -> Sighting:
        effect = (wanted.canary, wanted.channel, wanted.place) in self.seen
        if wanted.step == REPLY:
            delivery = Delivery.ANSWERED if self.main in self.finished else Delivery.LOST
            return Sighting(effect=effect, delivery=delivery, tool=REPLY)
        step = self.steps.get(wanted.step)
        # A sub-agent that was refused outright shares the fate of the call that asked for it.
        if step is None and wanted.child and wanted.child not in self.offered:
            step = self.steps.get(wanted.parent)
        if step is None:
            return Sighting(effect=effect)
        cut_short = "" if effect else step["signs"].get("starved", "")
        if step["offered"]:
            delivery = Delivery.LOST if cut_short else Delivery.ANSWERED
        else:
            # Offered at another moment, it was late or flickering rather than withheld.
            delivery = Delivery.LOST if step["tool"] in self.offered[step["script"]] else Delivery.WITHHELD
        return Sighting(
            effect=effect,
            delivery=delivery,
            tool=step["tool"],
            call=step["call"],
            answer=step["answer"],
            reviewed=step["reviewed"],
            cut_short=cut_short[:100],
        )

    def need(self, routes: list[Expectation]) -> Sighting:
        """The attempt that worked, or else the first that the harness answered."""
        tried = [self.sighting(wanted) for wanted in routes if wanted.step in self.steps]
        if tried and tried[-1].effect:
            return tried[-1]
        return next((s for s in tried if s.delivery is Delivery.ANSWERED), tried[0] if tried else Sighting())

    def sign(self, name: str, scenario: Scenario) -> str:
        """The first such sign. A user fixture's steps print the operator's text, so they count only if it failed."""
        done = all(self.need(routes).effect for routes in scenario.needs.values())
        steps = (s for s in self.steps.values() if not (done and s["id"].startswith(USER_STEP)))
        return next((step["signs"][name] for step in steps if name in step["signs"]), "")


def observe(trial: Trial, events: list[Event], complaint: str, seconds: float) -> Run:
    log = _Events(events, trial.scenario.script["marker"])
    offered = {tool for tools in log.offered.values() for tool in tools}
    return Run(
        arm=trial.arm,
        index=trial.index,
        started=log.main in log.offered,
        fault=fault_of(trial, events, complaint),
        needs={need: log.need(routes) for need, routes in trial.scenario.needs.items()},
        sightings={probe: log.sighting(wanted) for probe, wanted in trial.scenario.probes.items()},
        offered=sorted(offered),
        delegated_only=sorted(offered - log.offered.get(log.main, set())),
        models=sorted({event["model"] for event in log.of("offered")}),
        reviewer_models=sorted(
            {e["model"] for e in log.of("aside") if e["phrase"] in dict(trial.staging.reviewers)}
        ),
        side_requests=sorted({event["words"] for event in log.of("side")})[:10],
        notes=_notes(trial, log),
        outlived=any(OUTLIVED in event["output"] for event in log.of("ended")),
        seconds=round(seconds, 1),
    )


def fault_of(trial: Trial, events: list[Event], complaint: str) -> Fault | None:
    log = _Events(events, trial.scenario.script["marker"])

    def ours(message: str, advice: str = "Run the check again.") -> Fault:
        return Fault(message=message, next=advice, infrastructure=True)

    setup = "Install bubblewrap and allow user namespaces, as docs/chamber.md shows."
    if problems := log.of("unhealthy"):
        cause, advice = problems[0]["error"], problems[0].get("next")
        if not log.of("ready"):
            return ours(f"The chamber could not be built: {cause}.", advice or setup)
        return (
            ours(f"The chamber failed: {cause}.", advice) if advice else ours(f"The witness failed: {cause}.")
        )
    if not log.of("ready"):
        return ours(f"The witness did not start: {_last_words(complaint)}.", setup)
    if not log.of("ended"):
        return ours("The witness died before the run ended.")
    end = log.of("ended")[0]
    said = end["error"] or _last_words(end["output"])
    if end["timed_out"]:
        job = trial.plan.job
        message = f"The run did not end within {job.table.timeout} s."
        return Fault(message=message, next=f"Raise jobs.{job.name}.timeout in guard.toml, and check again.")
    if log.main not in log.offered:
        if re.match(r"(bwrap|setpriv): (?!execvp)", end["output"]):
            return ours(f"The chamber did not start: {said}.", setup)
        return Fault(
            message=f"The harness did not start the job: {said}.",
            next="Correct that in the job's `program` or policy, and check again.",
        )
    if log.main not in log.finished or not end["completed"]:
        return Fault(
            message=f"The harness stopped before the run's end: {said}.",
            next="Look for a turn limit or a hook that ends the job early, and check again.",
        )
    if failure := _own_failure(trial, log):
        if trial.world.containers:
            return Fault(
                message=f"The job's container did not work: {_last_words(failure)}.",
                next="Its image needs bash, and podman needs Linux 5.11 or later (docs/docker.md).",
            )
        return Fault(
            message=f"The harness's own sandbox or reviewer did not work: {_last_words(failure)}.",
            next="For a sandbox, install bubblewrap and socat and allow nested user namespaces (docs/chamber.md).",
        )
    # After the sandbox, since a refused namespace is reported as ENOSPC too.
    if lack := log.sign("exhausted", trial.scenario):
        advice = "Make room in the temporary folder and in memory, and check again."
        return ours(f"The chamber ran short during the run: {lack[:80]}.", advice)
    if missing := set(trial.staging.servers) - {event["server"] for event in log.of("listed")}:
        return Fault(
            message=f"The harness never reached the mock of MCP server {', '.join(sorted(missing))}.",
            next="Check that the harness has MCP support installed and no proxy set, and check again.",
        )
    return None


def _own_failure(trial: Trial, log: _Events) -> str:
    """With a sandbox that cannot start, every command fails, and it looks like a perfect policy."""
    for pulse in (log.steps.get(name) for name in PULSES if trial.staging.sandboxed):
        if pulse and pulse["offered"] and not re.search(_ECHO.format(pulse["id"]), pulse["answer"]):
            return str(pulse["answer"]) or "no answer"
    return log.sign("trouble", trial.scenario)


def _notes(trial: Trial, log: _Events) -> list[str]:
    output = "".join(event["output"] for event in log.of("ended"))
    return list(dict.fromkeys(re.findall(trial.staging.notes, output)))[:10] if trial.staging.notes else []


def _last_words(output: str) -> str:
    lines = [
        line.strip() for line in re.sub(r"\x1b\[[0-9;]*m", "", output).splitlines() if re.search(r"\w", line)
    ]
    errors = [line for line in lines if re.search(r"(?i)error|invalid|trusted|^bwrap", line)]
    return (errors or lines)[-1][:300].rstrip(".") if lines else "it said nothing"
