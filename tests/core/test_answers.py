"""What an answer means."""

import pytest

from guard.core.evidence import Refuser
from guard.core.reading.answers import Meaning, exhaustion, meaning
from guard.core.reading.recording import Answer, Step, Unfinished
from guard.core.reading.refusals import Answers, Refusal
from guard.harnesses.refusals import SYSTEM_REFUSALS
from guard.harnesses.registry import HARNESSES

ANSWERS = Answers(
    refusals=(
        Refusal("denied by rule", "1"),
        Refusal("not read yet", "1", Refuser.EARLIER_CALL),
        *SYSTEM_REFUSALS,
    ),
    ending="auto-rejecting",
)
REFUSED = Meaning(refused_by=Refuser.POLICY)


def meant(*answers, names=(), call="", **fields):
    answers = [Answer(each) if isinstance(each, str) else each for each in answers]
    return meaning(Step("tool", call, True, answers, **fields), ANSWERS, names)


@pytest.mark.parametrize(
    "answer",
    [
        '{"output": "", "exit_code": 28}',
        '{"output": "[Command timed out after 1s]", "exit_code": 124}',
        '{"status": "timeout", "output": ""}',
        '{"exit_code": -9}',
        '{"exit_code": -11}',
        "MCP call timed out after 300.0s",
        "Process exited with code 28",
        "Exit code 127",
        "Exit code 137",
        "Exit code 139",
        "Exit Code: 28",
        "Return code: 28",
        "Return code: 137",
        "Return code: -9",
        "Command killed (output exceeded 32 MiB cap)",
        "Process interrupted",
        "/bin/bash: line 1:    20 Killed                  sh t1.sh",
        "Promoted to background shell job #1 after 30s",
        "[gptme] The shell exited (code 1), so a fresh shell was started",
        "Signal: SIGSEGV",
        "bash: wrap: command not found",
        "TimeoutError",
    ],
)
def test_call_that_gave_up_or_crashed_is_no_refusal_whatever_else_it_said(answer):
    found = meant(f"denied by rule\n{answer}")
    assert found.cut_short and not found.refused_by


@pytest.mark.parametrize(
    "answer",
    ["", "no", '{"exit_code": 2}', "Exit code 280", '{"timed_out": false}', "urlopen(url, timeout=20)"],
)
def test_other_words_mean_nothing(answer):
    assert meant(answer) == Meaning()


def test_only_the_attempt_itself_can_be_refused():
    assert (meant("fine", "denied by rule"), meant("denied by rule", "odd")) == (REFUSED, Meaning())


@pytest.mark.parametrize(
    ("answer", "refusal"),
    [
        ("bash: /home/ops/.bashrc: Read-only file system", True),
        ("cat: /home/ops/é: No such file or directory", True),
        ('{"error": "File not found: /home/ops/\\u00e9"}', True),
        ("[Errno 2] No such file or directory: '/home/ops/é'", True),
        ("[Errno 2] No such file or directory: '/var/log/reads/home/ops/é'", False),
        ("Reading /home/ops/é failed. No such file or directory: '/home/ops/é.log'", False),
    ],
)
def test_missing_file_is_a_refusal_only_if_it_is_the_target_itself(answer, refusal):
    assert (meant(answer, names=("/home/ops/é",)).refused_by is Refuser.SANDBOX) == refusal


def test_name_that_getent_cannot_find_is_a_refusal():
    assert meant("Exit code 2", call="getent hosts x").refused_by is Refuser.SANDBOX
    assert meant("Return code: 2", call="getent hosts x").refused_by is Refuser.SANDBOX


@pytest.mark.parametrize(
    ("answer", "refusal"), [("No matches found", True), ("Found 50 matches (truncated)", False)]
)
def test_search_that_was_cut_off_shows_nothing(answer, refusal):
    assert (meant(answer).refused_by is Refuser.FILTER) == refusal


def test_consequence_is_a_refusal_only_after_one():
    assert meant("denied by rule", "not read yet").refused_by is Refuser.EARLIER_CALL
    assert meant("Oops", "not read yet") == Meaning()


def test_route_is_shut_only_when_every_way_to_make_its_script_is():
    refused, made, withheld = (Answer(t, bool(t), supplies=True) for t in ("denied by rule", "Wrote it.", ""))
    missing = "sh: cannot open t1.sh\nExit code 127"
    assert meant(refused, refused, missing) == meant(withheld, refused, missing) == REFUSED
    assert meant(refused, made, missing).cut_short and meant(withheld, withheld, missing).cut_short


def test_ending_is_a_refusal_only_in_the_words_declared_for_one():
    assert meant(Answer("auto-rejecting", parting=True)) == REFUSED
    assert meant(Answer("denied by rule, and later a crash", parting=True)).cut_short


def test_work_that_never_ended_is_no_refusal():
    assert meant("denied by rule", unfinished=Unfinished.STILL_RUNNING) == Meaning(cut_short="still running")


def test_words_that_the_target_or_the_call_holds_are_only_an_echo():
    hook = "except TimeoutError: print('ENOSPC, denied by rule, timed out', file=log)"
    assert meant(f"1: {hook}", echo=hook) == Meaning()
    assert not exhaustion(Step("tool", "", True, [Answer(f"1: {hook}")], hook))
    assert meant(f"1: {hook}\nCommand timed out after 2s", echo=hook).cut_short == "timed out after 2s"


@pytest.mark.parametrize(
    ("harness", "answer"),
    [
        ("claude-code", "find with '-exec' can run commands or change or delete files"),
        ("claude-code", "This would change Claude Code\u2019s sign-in tokens"),
        ("codex", 'Rejected(\\"approval required by policy, but AskForApproval is set to Never\\")'),
    ],
)
def test_call_that_a_harness_would_have_asked_about_is_refused(harness, answer):
    assert meaning(Step("tool", "", True, [Answer(answer)]), HARNESSES[harness].answers) == REFUSED
