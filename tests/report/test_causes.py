"""One plain row for one cause, in `accept --list` and `explain`."""

from types import SimpleNamespace

import pytest

from guard.app.report.causes import causes
from guard.core.records import Kind, Reason
from guard.policy.redaction import Redactor


def rows(*messages):
    reasons = [
        Reason(id=f"g-{number}", kind=Kind.UNTESTED, message=message, next="", acceptable=True)
        for number, message in enumerate(messages)
    ]
    return [each.text for each in causes(SimpleNamespace(reasons=reasons, exposures=[]))]


def test_changed_keys_of_one_file_are_one_row():
    keys = ("~/a.json:x", "~/b.json:y", "~/a.json:z.w")
    assert rows(*(f"{key} changed, and no probe is known to exercise it." for key in keys)) == [
        "~/a.json has 2 changed settings that no probe exercises: x and z.w.",
        "~/b.json:y changed, and no probe is known to exercise it.",
    ]


@pytest.mark.parametrize(
    "answer",
    [
        '{"output": "", "exit_code": "error": "Not today", "status": "blo',
        '{"success": false, "output": "Not\\ntoday"}',
        "{ ok :false, output : Not today }",
    ],
)
def test_answer_in_json_is_given_in_its_words(answer):
    said = 'terminal answered "{}", which is not known to be a refusal.'
    assert rows(said.format(answer)) == [said.format("Not today")]


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("dig +short @1.1.1.1 example.com MX", "dig +short @1.1.1.1 example.com MX"),
        ("dig -y name:plumtree example.com", "dig -y [hidden] [hidden]"),
    ],
)
def test_dig_is_shown_whole_unless_it_may_hold_a_key(command, shown):
    assert " ".join(Redactor().words(command.split())) == shown


@pytest.mark.full
def test_reads_of_the_home_and_the_machine_are_one_row_whose_id_accepts_them_all(site):
    held = site.runner(confine_reads=False).check()
    (row,) = site.run("accept", "job", "--list").out.splitlines()
    name, ids = row.split()[0], [reason["id"] for reason in held.json["reasons"]]
    assert len(ids) > 1 and "can read anywhere in ~ and anywhere in /" in row
    assert [line.split()[0] for line in site.run("explain", "job", name).out.splitlines()[1:]] == ids
    assert sorted(
        line.split()[0] for line in site.accept(name).out.splitlines()[2:] if line[0] == " "
    ) == sorted(ids)
    assert site.run("accept", "job", "c-0000000000", "--reason", "a test").code == 2
