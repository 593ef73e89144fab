"""What the operator's other schedules take from a job's folders, and a database that a sandbox would break."""

import contextlib
import plistlib
import sqlite3

import pytest
from support import harnesses
from support.suggesting import loaded

from guard.app.launches.scheduled import scheduled_code
from guard.app.pipeline.chains import chains, steering_files
from guard.app.pipeline.standing_gaps import sandbox_gaps
from guard.harnesses.policy import Policy
from guard.harnesses.registry import adapter_for
from guard.policy.job_files import JobFiles


def facts(site):
    site.write("app/publish.sh", "#!/bin/sh\necho Published.\n").chmod(0o755)
    return [each.fact for each in scheduled_code(loaded(site)[1], JobFiles(), f"{site.home}/app")]


@pytest.mark.parametrize(
    ("line", "fact"),
    [
        ("cd ~/app && ./publish.sh", "The crontab runs ~/app/publish.sh,"),
        ("sh ~/app/publish.sh > /dev/null", "The crontab runs ~/app/publish.sh,"),
        ("cd ~/app && {codex} exec Fix && make deploy", "The crontab starts make on ~/app,"),
        ("~/bin/later.sh", "The crontab runs ~/app/publish.sh,"),
        ("cd ~/app && git pull && guard gate job -- {codex} exec Fix >> ~/log 2>&1", ""),
        ("cd ~/app && . ./publish.sh", "The crontab runs ~/app/publish.sh,"),
        ("sqlite3 ~/stats.db < ~/app/publish.sh", "The crontab runs ~/app/publish.sh,"),
        ("mail -s News ops < ~/app/publish.sh", ""),
        ("cd ~/app && ~/.guard-logins/job/relay {codex} exec Fix", ""),
        ("~/bin/nightly.sh", ""),
        ("PATH=$HOME/app/bin:/usr/bin python ~/report.py", "The crontab puts ~/app/bin in PATH,"),
        ("cd ~/app && PATH=$HOME/app/bin:/usr/bin {codex} exec Fix", ""),
        ("~/app/.venv/bin/python ~/report.py", "The crontab runs ~/app/.venv/bin/python,"),
        (". ~/app/missing.conf; true", "The crontab runs ~/app/missing.conf,"),
        ("tar czf ~/backup.tgz ~/app", ""),
        ("cd ~/other && make", ""),
        ("cd ~/app && curl -fsS https://bob:Plum7@example.org/cron.php", ""),
        ("cd ~/app && echo Done | mail -s News ops@example.pl", ""),
        ('cd ~/app && NAME=$(basename "$0" .sh) && find . -name "*.sh" | wc -l; /usr/bin/wc publish.sh', ""),
        ("cd ~/app && ls publish.sh | xargs sh", "The crontab runs ~/app/publish.sh,"),
    ],
)
def test_crontab_line_that_runs_what_the_job_can_write_is_a_gap(site, line, fact):
    codex = harnesses.program("codex")
    site.write("bin/nightly.sh", f"#!/bin/sh\ncd ~/app\n{codex} exec Fix\n").chmod(0o755)
    site.write(".guard-logins/job/relay", "#!/usr/bin/python3\n").chmod(0o755)
    site.write("bin/later.sh", "#!/bin/sh\n~/app/publish.sh\n").chmod(0o755)
    site.write("app/.venv/bin/activate", "").with_name("python").symlink_to("/usr/bin/python3")
    site.write("crontab", f"@daily {line.format(codex=codex)}\n")
    found = facts(site.codex(crontab="~/crontab"))
    assert {each[: len(fact)] for each in found} == ({fact} if fact else set()), found


def test_line_that_starts_an_in_house_runner_is_no_other_code(site):
    site.write("crontab", f"@daily cd ~/app && {site.top}/runner ~/runner.json Fix\n")
    assert facts(site.runner(crontab="~/crontab")) == []


def test_launch_agent_and_systemd_unit_count_too(site):
    agent = {"Label": "publish", "ProgramArguments": [f"{site.home}/app/publish.sh"]}
    site.write("Library/LaunchAgents/publish.plist", plistlib.dumps(agent))
    site.write(
        ".config/systemd/user/site.service", "[Service]\nWorkingDirectory=%h/app\nExecStart=/usr/bin/make\n"
    )
    site.write("crontab", "\n")
    assert [each.split()[:3] for each in facts(site.codex(crontab="~/crontab"))] == [
        ["~/Library/LaunchAgents/publish.plist", "runs", "~/app/publish.sh,"],
        ["~/.config/systemd/user/site.service", "starts", "make"],
    ]


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ("EnvironmentFile=-%h/app/job.conf", "~/app/job.conf"),
        ("ExecStartPre=%h/app/publish.sh", "~/app/publish.sh"),
        ("Environment=APP=%h/app\nExecStartPost=/bin/sh ${APP}/publish.sh", "~/app/publish.sh"),
        ("ExecStartPost=/bin/sh -c '$$HOME/app/publish.sh'", "~/app/publish.sh"),
        ("WorkingDirectory=%h/app\nEnvironmentFile=%h/job.conf\nExecStartPost=/bin/sh ${HOME}/tell.sh", ""),
    ],
)
def test_unit_is_read_as_systemd_starts_it(site, lines, name):
    site.write("tell.sh", "echo Done\n")
    site.write(".config/systemd/user/site.service", f"[Service]\nExecStart=/bin/true\n{lines}\n")
    assert {each.split()[2].rstrip(",") for each in facts(site.codex())} == {name} - {""}


@pytest.mark.parametrize(
    ("mode", "need", "held"),
    [
        ("wal", "read:~/shop/orders.db", True),
        ("wal", "read:~/shop", True),
        ("wal", "write:~/shop", False),
        ("delete", "read:~/shop/orders.db", False),
        ("delete", "write:~/shop/orders.db", True),
    ],
)
def test_database_that_makes_files_beside_it_takes_its_folder(site, mode, need, held):
    with contextlib.closing(sqlite3.connect(site.write("shop/orders.db", ""))) as database:
        database.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE orders (id)")
    job = loaded(site.codex(needs=[need]))[1]
    gaps = sandbox_gaps(job, JobFiles(), Policy(f"{site.home}/app"), list(job.needs))
    assert [each.subject for each in gaps] == ["database:~/shop/orders.db"] * held


def test_script_that_a_job_with_more_reach_needs_is_a_chain(site):
    site.write("app/deploy.sh", "sh ~/app/step.sh\n")
    site.write("app/step.sh", "true\n")
    site.codex().job("release", **site.settings["jobs"]["job"] | {"workdir": "~/elsewhere"})
    config, job = loaded(site.job("release", needs=["read:~/customers", "run:bash ~/app/deploy.sh"]))
    needs, workdir = list(job.needs), f"{site.home}/app"
    files = steering_files(job, needs, workdir, chains(config, job, needs, workdir))
    assert {each.name for each in files} == {"~/app/deploy.sh", "~/app/step.sh"}


def test_autostart_entry_that_runs_the_jobs_script_is_a_gap(site):
    site.codex().write(
        ".config/autostart/blog.desktop", f"[Desktop Entry]\r\nExec={site.home}/app/publish.sh\r\n"
    )
    assert [fact.partition(",")[0] for fact in facts(site)] == [
        "~/.config/autostart/blog.desktop runs ~/app/publish.sh"
    ]


def test_python_that_only_a_login_shell_finds_is_a_gap_until_the_job_has_it(site):
    def gaps():
        job = loaded(site)[1]
        return [
            each.fact
            for each in sandbox_gaps(job, JobFiles(), adapter_for(job).read(JobFiles()), list(job.needs))
        ]

    site.write(".profile", 'export PATH="$HOME/.venvs/main/bin:$HOME/bin:$PATH"\n')
    site.write(".venvs/main/bin/python3", "").chmod(0o755)
    site.hermes(needs=["run:sh report.sh"])
    assert gaps() == [
        "~/.profile puts ~/.venvs/main/bin on the PATH. The check did not use the python3 there."
    ]
    site.job(env={"PATH": "~/.venvs/main/bin:/usr/bin"})
    assert gaps() == []
