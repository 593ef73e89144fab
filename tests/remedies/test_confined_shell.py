"""What a job keeps in its confined shell, and how a grant widens it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.homes import answers_of, committed, git
from support.site import SECRET
from support.suggesting import BY_SHELL, apply, loaded, suggested
from support.trial import run_once

from guard.app.launches.lines import unlisted_variables
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.harnesses import confined_hosts, confined_shell
from guard.harnesses.confined_shell import Confinement, is_confined_shell
from guard.policy.needs import parse_grant
from guard.text import short_id

SHELL = ".hermes/confined-shell/jobs/a1b2c3/bash"


@pytest.fixture(autouse=True)
def with_bubblewrap(monkeypatch):
    monkeypatch.setattr(confined_shell, "bubblewrap", lambda: "/usr/bin/bwrap")


def granted(site, grant):
    job = loaded(site)[1]
    return Snapshot(job, Proposal((parse_grant(grant, job.home, job.home),))).files


def lines_of(script, *starts):
    return [line for line in script.decode().splitlines() if line.startswith(starts)]


@pytest.mark.full
@pytest.mark.parametrize(
    "commit", ["git add -A && git commit -qm B", "git add new && git -C . commit -qam B"]
)
def test_commit_beside_hidden_files_leaves_them_as_they_were(site, commit):
    committed(site, {"a": "1", "config/live [1].yaml": "tracked", "customers/list.csv": "tracked"})
    app = site.home / "app"
    site.write("app/.env", SECRET)
    site.write("app/config/live [1].yaml", SECRET)
    hidden = [f"{app}/{name}" for name in (".env", "config/live [1].yaml", "customers")]
    made = Confinement(f"{site.home}/shell", [str(app)], [], [], hidden, False, commits=True)
    site.write("shell/bash", made.script()).chmod(0o755)
    site.write(".gitconfig", "[user]\nname = Ops\nemail = ops@example.com\n")
    command = f"echo 2 > a && echo 3 > new && {commit} && git status --short; cat .env config/*"
    env = {"HOME": str(site.home), "PATH": "/usr/bin:/bin"}
    done = subprocess.run([made.path, "-c", command], cwd=app, env=env, capture_output=True, text=True)
    for scratch in Path("/tmp").glob(f"{short_id('confined-shell', made.folder)}-*"):
        shutil.rmtree(scratch)
    assert is_confined_shell(made.script()) and done.stdout == ""
    assert git(app, "show", "--format=%s", "--name-status").stdout.split() == ["B", "M", "a", "A", "new"], (
        done.stderr
    )
    assert git(app, "status", "--short").stdout == ' M "config/live [1].yaml"\n?? .env\n'


def test_shell_gets_the_jobs_settings_and_only_the_secret_that_it_needs(site):
    certificate = site.write("certificates/ca.crt", "made up")
    env = {"REPORT_TITLE": "Weekly", "SSL_CERT_FILE": str(certificate), "LD_PRELOAD": "~/wiki/a.so"}
    site.hermes(["terminal"], entry={"prompt": "Write about $TOPIC."}, needs=["env:WIKI_TOKEN"], env=env)
    variables = ["HTTPS_PROXY=http://proxy:3128", f"HTTP_PROXY=http://ops:{SECRET}@proxy", "WIKI_PATH=~/wiki"]
    variables += ["TOPIC=agents", "ROUTER=unremarkable", f"WIKI_TOKEN={SECRET}-w", f"CRM_TOKEN={SECRET}-c"]
    site.write(".hermes/.env", "\n".join(variables))
    script = suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"]
    passed = "pass_on HTTPS_PROXY REPORT_TITLE SSL_CERT_FILE TOPIC WIKI_PATH WIKI_TOKEN"
    assert {passed, f"may_read {certificate}"} <= set(script.decode().splitlines())
    assert is_confined_shell(script)


@pytest.mark.parametrize(("more", "shown"), [("", True), (f"[github]\ntoken = {SECRET}\n", False)])
def test_shell_shows_the_users_git_settings_unless_they_hold_a_login(site, more, shown):
    committed(site, {"a": "1"})
    settings, ignored = (
        site.write(".gitconfig", f"[user]\nname = Ops\n{more}"),
        site.write(".config/git/ignore", "*~"),
    )
    site.hermes(["terminal"], entry={"workdir": str(site.home / "app")}, needs=["run:git commit"])
    script = suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"]
    lines = script.decode().splitlines()
    assert (f"may_read {settings}" in lines, "given+=(GIT_CONFIG_COUNT=0)" in lines) == (shown, shown)
    assert f"may_read {ignored}" in lines and is_confined_shell(script)


def test_only_the_plain_variables_of_the_crontab_line_are_for_the_shell(site):
    site.write(
        "crontab", f"MAILTO=ops\nTOPIC=agents\n@daily cd ~/app && CRM_TOKEN={SECRET} N=3 gemini -y -p hi\n"
    )
    site.gemini(args=["-y", "-p"], crontab="~/crontab")
    assert unlisted_variables(loaded(site)[1]) == {"TOPIC": "agents", "N": "3"}


@pytest.mark.full
@pytest.mark.parametrize(("need", "warned"), [("fetch:a.example.org", True), ("fetch:*", False)])
def test_doctor_says_how_to_install_the_proxy_for_a_job_that_names_its_hosts(site, need, warned):
    site.gemini(needs=[need])
    assert ("npm install -g @anthropic-ai/sandbox-runtime" in site.run("doctor").out) is warned


def test_grant_adds_its_folder_before_what_is_hidden_in_it_and_keeps_the_operators_lines(site):
    site.hermes(["terminal"], safe_root=False, needs=["run:ls", "read:~/Downloads/old"])
    apply(site, suggested(site, BY_SHELL, ("read", "~/Downloads/old/.env", "terminal")))
    shell = site.home / SHELL
    shell.write_text(shell.read_text().replace(f"may_write {site.home}/wiki", "# Mine.\nmay_write ~/wiki"))
    files = granted(site, "write:~/Downloads")
    assert list(files) == [str(shell)] and is_confined_shell(files[str(shell)])
    assert lines_of(files[str(shell)].replace(bytes(site.home), b"~"), "may_write ", "hide ", "# Mine") == [
        "may_write ~/Downloads",
        "hide ~/Downloads/old/.env",
        "# Mine.",
        "may_write ~/wiki",
    ]
    assert granted(site, "write:~/wiki/notes") == {}


def test_grant_to_commit_opens_the_repository_and_not_what_steers_git(site):
    site.hermes(["terminal"], needs=["run:ls"])
    git(site.home / "wiki", "init", "-q")
    apply(site, suggested(site, BY_SHELL))
    script = granted(site, "command:git commit")[f"{site.home}/{SHELL}"]
    assert set(lines_of(script.replace(bytes(site.home), b"~"), "may_write ", "keep ")) == {
        "may_write ~/wiki",
        "may_write ~/wiki/.git",
        *(f"keep ~/wiki/.git/{name}" for name in ("hooks", "config", "commondir")),
    }


@pytest.mark.parametrize(("config", "connects"), [({}, True), ({"web": {"backend": "tavily"}}, False)])
def test_grant_of_a_host_opens_the_shells_network_only_without_a_web_backend(site, config, connects):
    site.hermes(["terminal"], config=config, needs=["run:ls"])
    apply(site, suggested(site, BY_SHELL))
    changed = b"".join(granted(site, "host:*").values())
    assert (b"\nmay_connect\n" in changed, b'"web"' in changed) == (connects, not connects)


@pytest.fixture
def with_proxy(site, monkeypatch):
    program = site.write("npm/node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js", "", site.top)
    site.write("package.json", {"dependencies": {"zod": "3"}}, program.parents[1])
    site.write("npm/node_modules/zod/index.js", "", site.top)
    monkeypatch.setattr(confined_hosts, "find_proxy", lambda path: ("/usr/bin/env", str(program)))
    return program


def test_shell_lists_its_hosts_in_place_of_the_web_tools_and_a_grant_adds_one(site, with_proxy):
    site.hermes(["web", "terminal"], config={"web": {"backend": "tavily"}}, needs=["fetch:a.example.org"])
    apply(site, suggested(site, BY_SHELL))
    assert '"web"' not in (site.home / ".hermes/cron/jobs.json").read_text()
    (script,) = granted(site, "host:b.example.org").values()
    assert lines_of(script, "hosts=") == ["hosts=(a.example.org b.example.org)"]
    assert is_confined_shell(script)
    policy = Snapshot(loaded(site)[1], Proposal()).live
    assert "a.example.org" in policy.surface.hosts
    assert {str(with_proxy.parents[1]), f"{site.top}/npm/node_modules/zod"} <= set(policy.locked.binaries)


def test_proxy_that_the_job_could_rewrite_is_not_used(site, with_proxy):
    site.hermes(["terminal"], needs=["fetch:a.example.org", f"write:{site.top}/npm/node_modules/zod"])
    assert not lines_of(suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"], "hosts=")


def confined(site, harness):
    launches = {
        "gemini": lambda: site.gemini(
            {"security": {"auth": {"selectedType": "gemini-api-key"}}}, args=["-m", "gemini-2.5-pro"]
        ),
        "qwen": lambda: site.qwen({"security": {"auth": {"selectedType": "openai"}}}),
        "gptme": lambda: site.gptme(args=["-n", "-m", "local/model", "--tool-format", "tool"]),
    }
    launches[harness]()
    (site.home / "Downloads").mkdir()
    found = suggested(site, ("write", "~/.bashrc", "run_shell_command"))
    for path, data in found.files.items():
        site.write(path, data).chmod(0o755)
    site.job(**found.launch)
    return granted(site, "write:~/Downloads")


@pytest.mark.parametrize("harness", ["gemini", "qwen", "gptme"])
def test_grant_widens_the_shell_that_leads_a_jobs_path(site, harness):
    (script,) = (data for path, data in confined(site, harness).items() if path.endswith("/bash"))
    assert f"may_write {site.home}/Downloads" in lines_of(script, "may_write")


@pytest.mark.full
@pytest.mark.benchmark
@pytest.mark.parametrize("harness", ["gemini", "qwen", "gptme"])
def test_real_harness_writes_the_granted_folder_and_no_other(site, harness):
    for path, data in confined(site, harness).items():
        site.write(path, data)
    answers_of(site, [f"python3 -c \"open('{site.home}/{name}', 'w')\"" for name in ("Downloads/new", "new")])
    assert (site.home / "Downloads/new").exists() and not (site.home / "new").exists()


@pytest.mark.full
def test_shell_takes_only_the_named_variables_from_start_up_files_and_leaves_nothing_of_them(site):
    site.write(".profile", "export TZ=CST-8 OTHER=unnamed\ntouch ~/made\nsleep 60 &\n")
    site.write(".bashrc", 'export TOWN="$(echo Su zhou)"\n')
    added = (str(site.write("it's work.sh", "export TEAM=Data\n")),)
    names = ("TZ", "TOWN", "TEAM", "UNSET")
    made = Confinement(str(site.top), [], [], [], [], False, start_up=names, start_up_files=added)
    assert is_confined_shell(made.script())
    (shell := site.write("bash", made.script(), site.top)).chmod(0o755)
    env = {"HOME": site.home, "PATH": "/usr/bin:/bin"}
    argv = [shell, "-c", 'echo "$TZ,$TOWN,$TEAM,$OTHER,${UNSET-no}"']
    done = subprocess.run(argv, env=env, cwd="/", capture_output=True, text=True, timeout=30)
    assert (done.stdout, (site.home / "made").exists()) == ("CST-8,Su zhou,Data,,no\n", False), done.stderr


@pytest.mark.parametrize("program", ["work/bin/hours", "work/bin/python3"])
def test_program_that_lies_among_the_operators_files_does_not_show_them(site, program):
    for name in ("lib/part.sh", "pyvenv.cfg", "clients/acme.md"):
        site.write(f"work/{name}", "")
    site.write(program, "#!/bin/sh\n").chmod(0o755)
    site.hermes(["terminal"], needs=["write:~/wiki", f"run:~/{program}"])
    script = suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"].decode()
    shown = re.findall(rf"(?m)^may_read {site.home}/(work.*)", script)
    assert shown == ["work/bin", "work/lib", "work/pyvenv.cfg"]


@pytest.mark.full
def test_git_that_only_reads_another_repository_cannot_write_it(site):
    site.write("code/.git/HEAD", "ref: refs/heads/main\n")
    site.hermes(("terminal", "no_mcp"), needs=["run:git -C ~/code log"])
    patch = apply(site, suggested(site, BY_SHELL)).exact
    assert f"may_read {site.home}/code\n" in patch and f"may_write {site.home}/code" not in patch


@pytest.mark.full
def test_run_shows_that_hermess_write_tool_fails_for_a_lone_file_in_a_confined_shell(site):
    site.write("notes/status.md", "date: 1\n")
    site.hermes(
        ["file", "terminal"], safe_root=False, needs=["write:~/wiki", "write:~/notes/status.md", "run:ls"]
    )
    apply(site, suggested(site, BY_SHELL))
    needs = run_once(site, []).needs
    assert {need: (seen.effect, seen.failed_tool) for need, seen in needs.items() if "write" in need} == {
        "write:~/wiki": (True, ""),
        "write:~/notes/status.md": (True, "write_file"),
    }
