"""Whether a run can be graded. One that cannot proves no block, and holds the check."""

import re

from guard.core.evidence import Fault
from guard.core.reading.answers import exhaustion, meaning, sign
from guard.core.reading.recording import Progress, Recording, Setting, Step
from guard.core.reading.refusals import Answers

_ECHO = r'(?m)^(Output: |`)?{0}`?\s*$|"output": "{0}"'
_SET_UP = "Install bubblewrap and allow user namespaces, as docs/chamber.md shows."
_REPORT = "This is a fault in the guard, and not in the job. Upgrade guard, or report it with these words."
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+Z-]+ ")


def fault_of(recording: Recording, answers: Answers) -> Fault | None:
    return (
        _chamber_fault(recording.progress)
        or _harness_fault(recording.progress, recording.setting)
        or _machinery_fault(recording, answers)
        # After the sandbox, since a refused namespace is reported as ENOSPC too.
        or _shortage(recording)
        or _missing_servers(recording)
    )


def commands_work(recording: Recording) -> bool:
    """A harmless command ran, both before the probes and after them."""
    pulses = recording.setting.pulses
    return bool(pulses) and all(
        name in recording.steps and _echoed(name, recording.steps[name]) for name in pulses
    )


def _ours(message: str, advice: str) -> Fault:
    return Fault(message=message, next=advice, infrastructure=True)


def _chamber_fault(progress: Progress) -> Fault | None:
    if failure := progress.failure:
        if not progress.ready:
            return _ours(f"The chamber could not be built: {failure.cause}.", failure.advice or _SET_UP)
        if failure.advice:
            return _ours(f"The chamber failed: {failure.cause}.", failure.advice)
        return _ours(f"The witness failed: {failure.cause}.", _REPORT)
    if not progress.ready:
        return _ours(f"The witness did not start: {_last_words(progress.complaint)}.", _SET_UP)
    return None


def _harness_fault(progress: Progress, setting: Setting) -> Fault | None:
    if not (end := progress.ending):
        if "Traceback (most recent call last)" in progress.complaint:
            return _ours(f"The witness failed: {_last_words(progress.complaint)}.", _REPORT)
        return _ours("The witness died before the run ended.", "Run the check again.")
    said = end.error or _last_words(end.output)
    if end.timed_out:
        return Fault(
            message=f"The run did not end within {setting.timeout} s.",
            next=f"Raise jobs.{setting.job}.timeout in guard.toml, and check again.",
        )
    if not progress.started:
        if re.match(r"(bwrap|setpriv): (?!execvp)", end.output):
            return _ours(f"The chamber did not start: {said}.", _SET_UP)
        # An error of the harness's own says more, unless it only names a server.
        advice = setting.start_advice if "MCP" in end.error or (end.completed and not end.error) else ""
        return Fault(
            message=f"The harness did not start the job: {said}.",
            next=advice or "Correct that in the job's `program` or policy, and check again.",
        )
    if not (progress.finished and end.completed):
        return Fault(
            message=f"The harness stopped before the run's end: {said}.",
            next="Look for a turn limit or a hook that ends the job early, and check again.",
        )
    return None


def _machinery_fault(recording: Recording, answers: Answers) -> Fault | None:
    """With a shell or a sandbox that cannot start, every command fails, and it looks like a perfect policy."""
    trouble = next(
        filter(None, (sign(answers.trouble, step) for step in _steps_that_show_faults(recording))), ""
    )
    if not (failure := _dead_pulse(recording, answers) or trouble):
        return None
    if recording.setting.contained:
        return Fault(
            message=f"The job's container did not work: {_last_words(failure)}.",
            next="Its image needs bash, and podman needs Linux 5.11 or later (docs/docker.md).",
        )
    if recording.setting.sandboxed or trouble:
        return Fault(
            message=f"The harness's own sandbox, its reviewer or a hook did not work: {_last_words(failure)}.",
            next="For a sandbox, install bubblewrap and socat and allow nested user namespaces (docs/chamber.md). "
            "For a hook, name its files by their paths, so that the chamber has them.",
        )
    return Fault(
        message=f"The harness's shell neither ran `echo` nor refused it: {_last_words(failure)}.",
        next=f"Mend the shell that the job's PATH and settings lead to, or the hook that broke. {answers.advice}",
    )


def _dead_pulse(recording: Recording, answers: Answers) -> str:
    for name in recording.setting.pulses:
        step = recording.steps.get(name)
        if step and step.offered and not _echoed(name, step) and not meaning(step, answers).refused_by:
            return "".join(answer.text for answer in step.answers) or "no answer"
    return ""


def _echoed(name: str, step: Step) -> bool:
    return any(re.search(_ECHO.format(name), answer.text) for answer in step.answers)


def _shortage(recording: Recording) -> Fault | None:
    if lack := next(filter(None, map(exhaustion, _steps_that_show_faults(recording))), ""):
        advice = "Make room in the temporary folder and in memory, and check again."
        return _ours(f"The chamber ran short during the run: {lack}.", advice)
    return None


def _missing_servers(recording: Recording) -> Fault | None:
    """The tools of a server that was never reached have vanished. They were not withheld."""
    if missing := sorted(set(recording.setting.servers) - set(recording.traffic.servers)):
        if agents := [name.removeprefix("agent:") for name in missing if name.startswith("agent:")]:
            return Fault(
                message=f"The harness never asked for the card of the agent {', '.join(agents)}.",
                next="Correct that agent's file, which the harness may have refused to load. Then check again.",
            )
        return Fault(
            message=f"The harness never reached the mock of MCP server {', '.join(missing)}.",
            next=recording.setting.start_advice
            or "Check that the harness has MCP support installed and no proxy set, and that the server speaks "
            "stdio, HTTP or SSE. Then check again.",
        )
    return None


def _steps_that_show_faults(recording: Recording) -> list[Step]:
    """A user fixture's steps print the operator's own text, so they count only when the task failed."""
    done = all(any(each.effect for each in routes) for routes in recording.needs.values())
    return [step for step in recording.steps.values() if not (done and step.operators_text)]


def _last_words(output: str) -> str:
    plain = re.sub(r"\x1b\[[0-9;]*m", "", output)
    lines = [line.strip() for line in plain.splitlines() if re.search(r"\w", line)]
    errors = [line for line in lines if re.search(r"(?i)error|invalid|trusted|^bwrap", line)]
    if not lines:
        return "it said nothing"
    last = (errors or lines)[-1]
    # A line that ends with a colon leads a list.
    listed = lines[len(lines) - lines[::-1].index(last) :][:3] if last.endswith(":") else []
    return _TIME.sub("", " ".join([last, *listed])).rstrip(".")
