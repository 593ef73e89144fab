"""A place that a job is told to use must be in its view, or be ruled out."""

import pytest
from support import homes
from support.trial import plan_for

from guard.app.pipeline.coverage import coverage_of


def gaps_in_a_sandbox(site):
    return {each.subject: each.fix for each in coverage_of(*plan_for(site), set(), []).if_confined}


@pytest.mark.parametrize(
    ("prompt", "instructions", "need"),
    [
        ("Summarise ~/Work Notes and save that.", "", "read:~/Work Notes"),
        ("Summarise $HOME/logs/app-YYYY-MM-DD.log.", "", "read:~/logs"),
        ("Append to ../logs/app.log.", "", "write:~/logs/app.log"),
        ("Go through ~/logs/app.log and tick off what is done.", "", "write:~/logs/app.log"),
        ("Do as AGENTS.md says.", "Each morning, read ~/logs/app.log.", "read:~/logs/app.log"),
        ("Do as AGENTS.md says.", "Never read ~/logs. Your shell is set up in ~/.profile.", ""),
        ("Update ~/wiki/index.md with /usr/bin/env, and read ~/missing.", "", ""),
    ],
)
def test_place_that_the_job_is_told_of_and_cannot_see_is_a_gap_until_a_need_names_it(
    site, prompt, instructions, need
):
    site.hermes(entry={"prompt": prompt}).write("wiki/AGENTS.md", instructions)
    for name in ("Work Notes/a.md", "logs/app.log", ".profile"):
        site.write(name, "")
    assert [f"add the need {need}." in fix for fix in gaps_in_a_sandbox(site).values()] == [True] * bool(need)
    assert not gaps_in_a_sandbox(site.job(needs=["write:~/wiki", *filter(None, [need])]))


def test_work_tree_whose_history_lies_outside_the_view_is_a_gap(site):
    site.hermes(needs=["write:~/wiki", "read:~/active", "run:git log"]).write("code/app/a.txt", "")
    for words in (["init"], ["add", "."], ["commit", "-m", "One"], ["worktree", "add", "../../active/app"]):
        homes.git(site.home / "code/app", *words)
    assert gaps_in_a_sandbox(site) == {"lost-history:~/active/app": "Add the need read:~/code/app/.git."}
    assert not gaps_in_a_sandbox(site.job(needs=["read:~/active", "read:~/code/app/.git", "run:git log"]))


def test_path_in_a_skill_may_start_at_the_skills_own_folder(site):
    config = {"skills": {"external_dirs": ["~/team/skills"]}}
    site.hermes(config=config, entry={"skills": ["digest"]}).write("team/style.md", "")
    site.write("team/skills/digest/SKILL.md", "Follow the format in ../../style.md.\n")
    assert list(gaps_in_a_sandbox(site)) == ["named:~/team/style.md"]


@pytest.mark.parametrize(("private", "held"), [("wiki/Acme/Private", True), ("wiki/Private", False)])
def test_folder_that_a_job_may_move_and_that_holds_a_protected_one_is_a_gap(site, private, held):
    site.hermes(["terminal"], needs=["write:~/wiki", "run:mv"], protect=[f"~/{private}"])
    site.write(f"{private}/pay.md", "")
    assert list(gaps_in_a_sandbox(site).values()) == ["Move or delete those yourself."] * held
