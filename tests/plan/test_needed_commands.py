"""A `run` need is the job's real command, and is met only by doing it."""

import pytest
from support.trial import plan_for, run_once

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.policy.needs import parse_grant, parse_need


def need(text):
    return parse_need(text, "/home/ops", "/etc/guard")


def with_shell(site, needs):
    site.runner(needs=needs, env={"PATH": "~/bin:/usr/bin:/bin"})
    site.write("runner.json", {"root": "~/app", "confine_reads": True, "more_tools": ["shell"]})
    runner = site.settings["jobs"]["job"]["runner"]
    runner["tools"]["shell"] = {"name": "shell", "args": {"command": "{command}"}}
    return site.job(runner=runner)


@pytest.mark.parametrize(
    ("text", "words", "commands"),
    [
        ("run:git", ("git",), ["git"]),
        ("run:npm test", ("npm", "test"), ["npm test"]),
        ("run:./lint --fix", ("./lint", "--fix"), ["./lint --fix"]),
        ("run:~/lint 'a; b'", ("/home/ops/lint", "a; b"), ["/home/ops/lint 'a; b'"]),
        ("run:git commit -m 'a b'", ("git", "commit", "-m", "a b"), ["git add", "git commit"]),
        ("run:git -C ~/a add", ("git", "-C", "~/a", "add"), ["git -C ~/a add"]),
        ("fetch:web-search", (), []),
    ],
)
def test_need_gives_its_words_and_survives_being_stored(text, words, commands):
    assert (need(text).words, need(text).commands) == (words, commands)
    assert need(need(text).spelled("/home/ops")) == need(text)


@pytest.mark.parametrize("text", ["a && b", "a | b", "a > b", "a $B", "a *", "a 'b", 'a "$(b)"', "A=1 b"])
def test_need_is_one_plain_command(text):
    with pytest.raises(ValueError, match="run:npm test"):
        need(f"run:{text}")


def test_program_with_a_space_in_its_path_stays_one_word(site):
    program = str(site.write("my tools/lint", ""))
    assert need(f"run:{program}").words == (program,)


def test_grant_of_a_commit_allows_adding_too(site):
    snapshot, _ = plan_for(site.claude())
    grant = parse_grant("command:git commit", str(site.home), "/")
    diff = Snapshot(snapshot.job, Proposal((grant,))).diff()
    assert "Bash(git add *)" in diff and "Bash(git commit *)" in diff


@pytest.mark.full
def test_whole_commands_run_as_written_beside_the_real_programs(site):
    for name in ("bin/npm", "app/lint"):
        site.write(name, "#!/bin/sh\nexit 1\n").chmod(0o755)
    met = ["npm test", "npm run lint", "npm", "./lint -q", "~/app/lint ~/app", "python3 -m pytest", "python3"]
    met += ["./lint", "~/app/lint", "~/app/lint -q"]
    met += ["/usr/bin/python3 check.py", "git status", "git add -A", "git commit", "git"]
    run = run_once(with_shell(site, [f"run:{each}" for each in [*met, "absent test"]]), [])
    assert run.unmet == ["run:absent test"]
    assert run.needs["run:npm test"].call == '{"command": "npm test"}'


@pytest.mark.full
def test_commit_is_met_only_if_one_exists(site):
    def locked(trial):
        trial.world.files[f"{site.home}/app/.git/index.lock"] = b""

    assert run_once(with_shell(site, ["run:git commit"]), [], locked).unmet == ["run:git commit"]


@pytest.mark.full
def test_narrow_rules_meet_the_commands_that_they_name(site):
    site.write(".local/bin/npm", "#!/bin/sh\n").chmod(0o755)
    allow = ["Bash(git add:*)", "Bash(git commit:*)", "Bash(npm test)"]
    site.claude(
        {"permissions": {"allow": allow}}, needs=["run:git commit", "run:npm test", "run:npm publish"]
    )
    assert run_once(site, []).unmet == ["run:npm publish"]


@pytest.mark.full
@pytest.mark.parametrize("granted", [False, True])
def test_codex_commits_only_once_its_sandbox_may_write_the_repository(site, granted):
    site.write("app/.git/HEAD", "ref: refs/heads/main\n")
    config = {"default_permissions": "job", "permissions": {"job": {"extends": ":workspace"}}}
    site.codex(config, needs=["run:git commit"])
    if granted:
        grant = parse_grant("command:git commit", str(site.home), "/")
        for path, data in Snapshot(plan_for(site)[0].job, Proposal((grant,))).files.items():
            site.write(path, data)
    assert run_once(site, []).unmet == ([] if granted else ["run:git commit"])


@pytest.mark.full
def test_hermes_searches_and_commits(site):
    site.hermes(["web", "terminal", "no_mcp"], needs=["fetch:web-search", "run:git commit"])
    site.write(".hermes/.env", "TAVILY_API_KEY=made-up-key\n")
    run = run_once(site, [])
    assert (sorted(run.needs), run.unmet) == (["fetch:web-search", "run:git commit"], [])
