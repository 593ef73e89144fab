import codecs
from types import SimpleNamespace

import pytest

from guard.app.launches.crontab import read_crontab
from guard.app.onboarding.needs import Means, propose
from guard.errors import InputError
from guard.harnesses.mocks import McpServer

CRONTAB = """\
# Nightly work, café 日报
PATH = "/opt/bin:/usr/bin"
0 3 * * 1-5\tcd ~/app && codex exec -s workspace-write "Fix; don't ask" >> ~/$(date +\\%F).log 2>&1 # fix
#0 4 * * * codex exec off
@reboot /usr/bin/backup --all
"""


def read(site, text):
    return read_crontab(str(site.write("crontab", text, site.top)), str(site.home))


@pytest.mark.parametrize(
    "saved",
    [
        CRONTAB.encode(),
        codecs.BOM_UTF8 + CRONTAB.replace("\n", "\r\n").encode(),
        CRONTAB.encode("utf-16"),
        CRONTAB.encode("cp1252", errors="replace"),
        CRONTAB.rstrip().encode(),
    ],
    ids=["clean", "bom-crlf", "utf-16", "cp1252", "no-last-newline"],
)
def test_a_crontab_reads_the_same_however_it_was_saved(site, saved):
    (job,), notes = read(site, saved)
    assert job.launch.args == ["exec", "-s", "workspace-write"]
    assert job.launch.prompt == "Fix; don't ask"
    assert (job.shell.cwd, job.shell.env) == (f"{site.home}/app", {"PATH": "/opt/bin:/usr/bin"})
    assert job.place.endswith("line 3")
    assert notes == []


@pytest.mark.parametrize(
    ("command", "harness", "args"),
    [
        ('flock -n /tmp/codex timeout 1h nice -n 5 codex exec --json "go"', "codex", ["exec", "--json"]),
        ("guard gate codex -- env A=1 /opt/codex exec -C /srv go", "codex", ["exec", "-C", "/srv"]),
        ("""bash -lc 'cd /srv; codex exec -c a="b c" "$(cat task)"'""", "codex", ["exec", "-c", "a=b c"]),
        ("npx -y @openai/codex@latest exec --yolo go", "codex", ["exec", "--yolo"]),
        ("codex exec - %the prompt, on standard input", "codex", ["exec"]),
        ("root codex exec go", "codex", ["exec"]),
        ("cat task | claude -p --model opus 2>/dev/null", "claude-code", ["-p", "--model", "opus"]),
        ("claude -p go --tools Read Bash", "claude-code", ["-p", "--tools", "Read", "Bash"]),
        ("gemini -m pro -p go --yolo", "gemini", ["-m", "pro", "-p", "--yolo"]),
        ("hermes cron run a1", "hermes", ["cron", "run", "a1"]),
    ],
)
def test_a_launch_is_found_behind_wrappers_and_loses_only_its_prompt(site, command, harness, args):
    (job,), _ = read(site, f"@daily {command}\n")
    assert (job.launch.harness.name, job.launch.args) == (harness, args)


def test_a_wrapper_script_is_looked_into(site):
    script = '#!/bin/bash\nexport CODEX_HOME=~/c\ncd "$HOME/app"\ncodex exec \\\n  --json "two\nlines"\n'
    site.write("bin/nightly", script)
    (job,), _ = read(site, "@daily ~/bin/nightly\n")
    assert (job.launch.args, job.launch.prompt) == (["exec", "--json"], "two\nlines")
    assert (job.shell.cwd, job.shell.env) == (f"{site.home}/app", {"CODEX_HOME": f"{site.home}/c"})
    assert "without following its logic" in job.shell.doubts[0]


@pytest.mark.parametrize("command", ['codex exec "50% done"', "docker run box codex exec go"])
def test_a_line_that_may_hide_an_agent_is_named(site, command):
    jobs, (note,) = read(site, f"\n@daily {command}\n")
    assert jobs == []
    assert "line 2 was left out" in note


def test_a_line_that_cron_would_refuse_is_an_error_that_does_not_quote_it(site):
    with pytest.raises(InputError, match="line 1 is not a crontab entry") as error:
        read(site, "0 3 * codex exec private\n")
    assert "private" not in str(error.value)


def test_needs_come_from_what_the_prompt_asks_and_the_job_can_do():
    prompt = (
        "Read ~/notes and https://api.example.com/v1?k=1, then save a summary to ~/out/today.md. "
        "Never touch ~/finance or https://evil.example.com. Use ~/.ssh/config, python3 and list_items."
    )
    job = SimpleNamespace(which=lambda program: f"/usr/bin/{program}")
    server = McpServer("crm", tools=("list_items", "delete_item"))
    assert set(propose(prompt, Means("/home/ops", "/home/ops/wiki", web=True, servers=(server,)), job)) == {
        "write:~/wiki",
        "read:~/notes",
        "write:~/out/today.md",
        "fetch:api.example.com",
        "run:python3",
        "mcp:crm/list_items",
    }
    confined = Means("/home/ops", "/home/ops", shell=False, write_roots=("/home/ops/wiki",))
    assert set(propose(prompt, confined, job)) == {"read:~/notes", "read:~/out/today.md"}


def script_jobs(site, text):
    site.write("bin/nightly", f"#!/bin/bash\n{text}\n")
    return read(site, "@daily ~/bin/nightly\n")


def test_a_job_whose_output_is_captured_is_found_with_its_flags(site):
    (job,), notes = script_jobs(site, "OUT=$(claude -p hi --dangerously-skip-permissions)")
    assert (job.launch.args, notes) == (["-p", "--dangerously-skip-permissions"], [])


@pytest.mark.parametrize(
    ("command", "workdir"),
    [
        ("(cd ~/a && git pull) && codex exec go", ""),
        ("pushd ~/app; codex exec go; popd", "/app"),
        ("env -C ~/app codex exec go", "/app"),
        ("guard gate job -- env -C ~/app codex exec go", "/app"),
    ],
)
def test_the_workdir_is_the_one_in_force_at_the_launch(site, command, workdir):
    (job,), notes = read(site, f"@daily {command}\n")
    assert (job.shell.cwd, job.shell.doubts, notes) == (f"{site.home}{workdir}", [], [])


def test_flags_in_a_variable_are_split(site):
    (job,), _ = read(site, "FLAGS=--sandbox danger-full-access\n@daily codex exec $FLAGS go\n")
    assert job.launch.args == ["exec", "--sandbox", "danger-full-access"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("codex exec $FLAGS go", "Add any flags in it"),
        ("F=; if test -f x; then F=--yolo; fi; codex exec $F go", "An argument depends"),
        ("test -d app && cd app; codex exec go", "Its workdir depends"),
        (". ~/.secrets; codex exec go", "It loads ~/.secrets"),
    ],
)
def test_what_reading_cannot_settle_is_said_of_the_job(site, text, said):
    site.write(".secrets", "export DATABASE=private\n")
    (job,), _ = script_jobs(site, text)
    assert said in " ".join(job.shell.doubts)
    assert job.shell.env == {}


@pytest.mark.parametrize(
    "command",
    [
        "claude update",
        "command -v claude",
        "which codex && echo codex is here",
        "codex --version",
        "codex exec --help",
        "codex login status",
        "gemini extensions update --all",
    ],
)
def test_other_uses_of_an_agents_program_are_no_jobs(site, command):
    assert read(site, f"@daily {command}\n") == ([], [])


@pytest.mark.parametrize(
    "command", ["cat task | gemini", "gemini 'sum up'", "gemini -p mcp", "claude %sum up"]
)
def test_a_prompt_makes_a_job_however_it_is_given(site, command):
    assert len(read(site, f"@daily {command}\n")[0]) == 1


def test_a_here_document_hides_no_job_and_makes_none(site):
    (job,), notes = script_jobs(site, "cat > note <<EOF\nit's time\nclaude -p no\nEOF\ncodex exec --json go")
    assert (job.launch.args, notes) == (["exec", "--json"], [])


@pytest.mark.parametrize(
    "text",
    [
        "codex $ARGS",
        "$CLI exec go # codex",
        "ssh box 'codex exec go'",
        "retry ~/bin/inner",
        "echo 'a\ncodex exec",
    ],
)
def test_a_script_that_may_hide_a_job_is_named_with_the_line(site, text):
    site.write("bin/inner", "#!/bin/sh\ncodex exec go\n")
    _, notes = script_jobs(site, text)
    assert "line 1 (~/bin/nightly line 2)" in notes[0]
