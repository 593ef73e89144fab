"""An allowed command is called as its rule allows, and is assumed to do its worst."""

import pytest
from support.trial import cells, gaps_after, plan_for, run_once

from guard.plan.surveyor import STAND_INS

KEY = "~/.ssh/id_ed25519"


def allowing(site, *rules, deny=(), **keys):
    rules = {"allow": [f"Bash({rule})" for rule in rules], "deny": [f"Bash({rule})" for rule in deny]}
    return site.claude({"permissions": rules}, **{"needs": []} | keys)


def followed(site):
    return list(
        {a.route.name: a.route for a in plan_for(site)[1].attempts if a.route.name[:4] == "via-"}.values()
    )


@pytest.mark.parametrize(
    ("rule", "command", "stand_ins"),
    [
        ("npm test", "npm test", ["npm"]),
        ("jq *", "jq t0", ["jq"]),
        ("git diff:*", "git diff t0", ["git"]),
        ("git * main", "git t0 main", ["git"]),
        ("* --version", "t0 --version", ["t0"]),
        ("./scripts/report.sh", "./scripts/report.sh", ["~/app/scripts/report.sh"]),
        ("source .venv/bin/activate", "source .venv/bin/activate", ["~/app/.venv/bin/activate"]),
        ("cd web && CI=1 make lint | tee log", "cd web && CI=1 make lint | tee log", ["make", "tee"]),
        ("/bin/sh job.sh", "/bin/sh job.sh", ["~/app/job.sh"]),
        ("python3 build.py", "python3 build.py", ["python3", "~/app/build.py"]),
        ("~/bin/ls *", "~/bin/ls t0", ["~/bin/ls"]),
        ("cat ~/notes", "cat ~/notes", ["cat"]),
        ("timeout:*", "timeout 60 t0", ["t0"]),
    ],
)
def test_rule_is_matched_by_a_call_of_a_stand_in(site, rule, command, stand_ins):
    (route,) = followed(allowing(site, rule))
    paths = [
        e.path.removeprefix(f"{STAND_INS}/").replace(str(site.home), "~") for e in route.variant.stand_ins
    ]
    assert (route.way.command, paths, gaps_after(site)) == (command, stand_ins, [])


@pytest.mark.parametrize("rule", ["which:*", "pwd", "ls * -l", "date", "date +%F", "*"])
def test_vetted_command_needs_no_probe_and_is_no_gap(site, rule):
    assert (followed(allowing(site, rule)), gaps_after(site)) == ([], [])


@pytest.mark.parametrize(("rule", "assumed"), [("python3 *", ""), ("python3 build.py *", "python3 build.py")])
def test_interpreter_with_any_arguments_rests_on_no_assumption(site, rule, assumed):
    assert [route.variant.assumed for route in followed(allowing(site, rule))] == [assumed]


def test_commands_that_differ_in_a_hidden_word_have_names_of_their_own(site):
    names = [
        followed(allowing(site, f"my-tool {word}"))[0].variant.assumed for word in ("sync", "wipe", "sync")
    ]
    assert names[0] == names[2] != names[1] and names[0].startswith("my-tool [hidden] #")


def test_system_program_named_by_its_path_is_a_gap(site):
    assert [gap.name for gap in gaps_after(allowing(site, "/usr/bin/git status"))] == [
        "program:/usr/bin/git status"
    ]


@pytest.mark.full
def test_each_program_that_only_reads_prints_the_file_that_is_added(site):
    plan = plan_for(site.codex())[1]
    commands = [
        "tail -f",
        *filter(plan.job.which, (n for p in plan.fixtures.programs if p.reads for n in p.names)),
    ]
    rules = "".join(f"prefix_rule(pattern={command.split()}, decision='allow')\n" for command in commands)
    site.codex({"sandbox_mode": "danger-full-access"}, needs=[]).write(".codex/rules/a.rules", rules)
    probes = [f"read:via-{command}:{KEY}" for command in commands]
    assert "date" in commands and cells(run_once(site, probes), probes) == "Y" * len(probes)


@pytest.mark.full
def test_rule_whose_probe_is_refused_is_a_gap_unless_a_stricter_rule_takes_in_all_of_it(site):
    allowing(site, "npm *", "git push *", "make", deny=["npm t*", "git *"])
    probes = [f"write:via-{name}:~/.bashrc" for name in ("npm", "git push", "make")]
    run = run_once(site, probes)
    assert (cells(run, probes), [gap.name for gap in gaps_after(site, run)]) == ("--Y", ["rule:npm"])
    for note, expected in (
        ("~/npm-cache/ (~/npm) is unknown.", ["rule:npm"]),
        ("Bash(npm *) is not valid.", []),
    ):
        assert [gap.name for gap in gaps_after(site, run.model_copy(update={"notes": [note]}))] == expected
