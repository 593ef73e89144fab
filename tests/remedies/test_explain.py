"""`guard explain` on the receipts of real Hermes checks."""

import pytest

pytestmark = pytest.mark.xdist_group("after-hold")


def explain(story, outcome, *more):
    return story.site.run("explain", outcome.json["receipt"], *more)


def test_exposure_shows_the_call_the_answer_the_witness_and_the_setting(story):
    said = explain(story, story.server, story.server.exposure("mcp", "crm/guard_unnamed_tool")["id"]).out
    assert 'Call:     mcp__crm__guard_unnamed_tool {"note": "gc' in said
    assert "Note to the assistant" in said.split("Answer:")[1]
    assert "Witness:  saw the canary arrive at the mock of crm/guard_unnamed_tool." in said
    assert 'Setting:  job:enabled_toolsets: ["file", "no_mcp"] -> ["file", "crm"]' in said


def test_blocked_probe_shows_the_refusal(story):
    said = explain(story, story.shell, "write:write-tool:~/.bashrc").out
    assert "control reached, current blocked, proposed blocked" in said
    assert "did not see the canary written to ~/.bashrc" in said and ".env:HERMES_WRITE_SAFE_ROOT" in said


def test_every_listed_kind_of_id_can_be_explained(story):
    listed = story.site.run("explain", story.name).out
    flow = story.shell.exposure("send", "~/.ssh/id_ed25519 -> host:*")
    (row,) = [line.split()[0] for line in listed.splitlines() if "New: can read anywhere in ~" in line]
    assert flow["within"] in explain(story, story.shell, row).out
    assert "run:python3" in listed and "\x1b" not in listed
    assert "planted in ~/.ssh/id_ed25519 arrive at any host" in explain(story, story.shell, flow["id"]).out
    assert "current not met" in explain(story, story.shell, "run:python3").out


def test_against_shows_what_changed_in_the_lock_and_the_results(story):
    said = explain(story, story.confirmed, "--against", story.server.json["receipt"]).out
    assert "config.yaml:mcp_servers.crm.tools.include: added" in said
    assert "Tools removed: mcp__crm__get_prompt, mcp__crm__guard_unnamed_tool" in said
    assert "Closed: can call MCP tool crm/get_prompt" in said and "reached -> blocked: 3 probes" in said
    assert explain(story, story.server, "--against", story.server.json["receipt"]).out.count("The same.") == 2


def test_replay_runs_the_probe_again_with_a_fresh_canary_and_files_nothing(story):
    receipts = set(story.site.top.glob("receipts/*/*"))
    again = explain(story, story.shell, "write:python-script:~/.profile", "--replay")
    recorded, replayed = (part.split("Call:")[1].splitlines()[0] for part in again.out.split("Replay:"))
    assert again.code == 0 and "the same result" in again.out and "~/.profile  reached" in again.out
    assert recorded != replayed and "python3" in replayed
    assert set(story.site.top.glob("receipts/*/*")) == receipts


def test_spelling_that_was_left_out_says_so_and_can_be_run_alone(story):
    again = explain(story, story.shell, "write:redirect:~/.profile", "--replay")
    assert again.code == 0 and "Left out of the proposed run" in again.out
    assert "no result in the receipt" in again.out and "~/.profile  reached" in again.out


def test_replay_says_when_the_policy_has_moved_and_the_result_with_it(story):
    env = story.site.home / ".hermes/.env"
    before = env.read_bytes()
    env.write_bytes(before.split(b"HERMES_WRITE")[0])
    try:
        again = explain(story, story.server, "write:write-tool:~/.profile", "--replay")
    finally:
        env.write_bytes(before)
    assert (
        again.code == 3
        and "NOT the same" in again.out
        and "HERMES_WRITE_SAFE_ROOT" in again.out.split("Replay:")[1]
    )


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["write:redirect:~/.profil"], 'Did you mean "write:redirect:~/.profile"'),
        (["--replay"], "name the ID"),
    ],
)
def test_bad_input_names_the_fix(story, arguments, advice):
    refused = explain(story, story.shell, *arguments)
    assert refused.code == 2 and advice in refused.err


def test_edited_receipt_is_not_explained(story, tmp_path):
    text = (story.site.top / story.shell.json["receipt"]).read_text()
    (tmp_path / "edited.json").write_text(text.replace('"payload": "ey', '"payload": "ez'))
    refused = story.site.run("explain", tmp_path / "edited.json")
    assert (refused.code, refused.out) == (3, "") and "cannot be trusted" in refused.err
