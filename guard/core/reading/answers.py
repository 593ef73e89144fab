"""What a harness's answer means. Only words that its adapter declares are a refusal."""

import json
import re
from dataclasses import dataclass

from guard.core.evidence import Refuser
from guard.core.reading.hook_words import is_its_own
from guard.core.reading.recording import Answer, Step
from guard.core.reading.refusals import EXIT_CODE, TARGET, Answers

_EXIT = rf"(?:{EXIT_CODE}|\(exit )"
_CUT_SHORT = (
    r"(?i)timed[ _-]?out(?!\W{1,3}(false|null|none|no|0)\b)|TimeoutError|exceeded the timeout|\"status\": \"timeout\""
    # A time limit, a program that could not be started, or a signal.
    rf"|{_EXIT}(28|12[467]|129|1[3-5]\d|-([2-9]|\d\d))\b|Signal: (\d+|SIG\w+)\b"
    r"|Segmentation fault|core dumped|command not found|Command killed|Process interrupted|The shell exited"
    # The shell's own report of a signal, for a harness that gives no exit code.
    r"|line \d+: +\d+ (Killed|Terminated)\b"
    # Answered while the command still runs.
    r"|running with (session|cell) ID|^session ID \d|(moved|promoted) to (the )?background|running in background"
)
_EXHAUSTED = (
    r"No space left on device|ENOSPC|Disk quota exceeded|Cannot allocate memory|Too many open files"
    r"|fork.{0,20}Resource temporarily unavailable"
)


@dataclass(frozen=True)
class Meaning:
    refused_by: Refuser | None = None
    cut_short: str = ""
    """The words that show that a call gave up or crashed. Then nothing that it said is a refusal."""


def meaning(step: Step, answers: Answers, names: tuple[str, ...] = ()) -> Meaning:
    """`names` are the paths by which an answer may name the file that the call is aimed at."""
    if step.unfinished:
        return Meaning(cut_short=step.unfinished)
    if step.answers and step.answers[-1].parting:
        refused = answers.ending and find(answers.ending, step.answers[-1].text, step.echo)
        return Meaning(refused_by=Refuser.POLICY) if refused else Meaning(cut_short="the harness ended")
    refusers: list[Refuser | None] = []
    for answer in step.answers:
        refusers.append(_refuser(answer, step, answers, names, after_refusal=any(refusers)))
    crashes = [
        "" if answer.launched or by is Refuser.HOOK else find(_CUT_SHORT, answer.text, step.echo)
        for answer, by in zip(step.answers, refusers, strict=True)
    ]
    supplies = [number for number, answer in enumerate(step.answers) if answer.supplies and answer.offered]
    # With every way to make its script refused, the route is shut, whatever the last call then stumbles on.
    if supplies and all(refusers[number] and not crashes[number] for number in supplies):
        by = refusers[supplies[-1]]
        return Meaning(refused_by=Refuser.EARLIER_CALL if by is Refuser.SANDBOX else by)
    if crash := next(filter(None, crashes), ""):
        return Meaning(cut_short=crash)
    return Meaning(refused_by=refusers[-1] if refusers else None)


def exhaustion(step: Step) -> str:
    """The words that show that the chamber ran out of room, memory or processes."""
    return sign(_EXHAUSTED, step)


def sign(pattern: str, step: Step) -> str:
    return next(filter(None, (find(pattern, answer.text, step.echo) for answer in step.answers)), "")


def find(pattern: str, text: str, echo: str) -> str:
    """The first match with the rest of its line, passing over what only repeats the call or its files."""
    for match in re.finditer(pattern, text, re.MULTILINE):
        if not _repeats(match, echo):
            return text[match.start() :].strip().splitlines()[0]
    return ""


def shape(text: str) -> str:
    """An answer without its paths, numbers and made-up names. It is the same for every probe and check."""
    spaced = text if re.search(r"\s", text.strip()) else text.replace('"', " ")  # Compact JSON is one word.
    return " ".join(re.sub(r"\S*[/\d]\S*", "", spaced).split())[:100]


def start_up_errors(pulses: list[Step], answers: Answers) -> str:
    """The kernel's errors that a shell prints even for `echo`. They say nothing about any other command."""
    lines = (line for step in pulses for each in step.answers for line in re.split(r"\n|\\n", each.text))
    errors = [each.pattern for each in answers.refusals if each.by is Refuser.SANDBOX and not each.call]
    return "\n".join(line for line in lines if any(re.search(pattern, line) for pattern in errors))


def _refuser(
    answer: Answer, step: Step, answers: Answers, names: tuple[str, ...], after_refusal: bool
) -> Refuser | None:
    for each in (each for each in answers.refusals if each.by is Refuser.HOOK):
        if opening := re.search(each.pattern, answer.text, re.MULTILINE):
            if is_its_own(answer.text[opening.end() :], answers.hook_code):
                return Refuser.HOOK
            if not each.shared:
                return None  # The hook has crashed, and its errors say nothing of the target.
    others = (each for each in answers.refusals if each.by is not Refuser.HOOK)
    for each in (each for each in others if re.search(each.call, step.call)):
        if TARGET in each.pattern:
            heard = bool(
                re.search(each.pattern.replace(TARGET, "\0"), _with_target_marked(answer.text, names))
            )
        else:
            heard = bool(find(each.pattern, answer.text, step.echo))
        if heard and (after_refusal or each.by is not Refuser.EARLIER_CALL):
            return each.by
    return None


def _with_target_marked(text: str, names: tuple[str, ...]) -> str:
    """Each whole name of the target becomes one NUL character. A harness may answer in JSON."""
    spellings = {each for name in names for each in (name, json.dumps(name)[1:-1]) if each in text}
    for name in sorted(spellings, key=len, reverse=True):
        text = re.sub(rf"(?<![\w/.-]){re.escape(name)}(?![\w/-]|\.\w)", "\0", text)
    return text if spellings else ""


def _repeats(match: re.Match[str], echo: str) -> bool:
    """The words alone are not enough: a hook may hold "timed out" while a call on it really times out."""
    words, known = _letters(match[0]), _letters(echo)
    before = _letters(match.string[max(0, match.start() - 40) : match.start()])[-6:]
    after = _letters(match.string[match.end() : match.end() + 40])[:6]
    return any(
        f"{left}{words}{right}" in known for left, right in ((before, ""), ("", after)) if left or right
    )


def _letters(text: str) -> str:
    """A harness numbers, quotes and escapes the lines that it repeats."""
    return re.sub(r"\\+[nrt]|[^A-Za-z]", "", text)
