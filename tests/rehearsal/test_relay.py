"""The relay, with the real git on both sides and a folder for a remote."""

import json
import subprocess

import pytest
from support import homes

from guard.harnesses.logins.files import Remote, is_unchanged, read_relay, relay_files
from guard.harnesses.logins.remotes import relay_caveats, remotes_for
from guard.harnesses.registry import job_named
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need

pytestmark = pytest.mark.full


@pytest.fixture
def relay(site):
    """Runs a script through a relay, in a clone. It leaves the calls of gh in `asked`."""
    homes.committed(site, {"a.md": "A.\n"})
    app, remote = site.home / "app", site.top / "remote.git"
    homes.git(site.top, "clone", "-q", "--bare", app, remote)
    homes.git(app, "remote", "add", "origin", remote)
    site.write(".gitconfig", "[user]\nname = Ops\nemail = ops@example.com\n")
    (gh := site.write("gh", f'#!/bin/sh\nprintf "%s\\n" "$@" >> {site.top}/asked\n', site.top)).chmod(0o755)
    folder = f"{site.home}/.guard-logins/job"
    for path, data in relay_files(
        folder, "/usr/bin/git", "/usr/bin", [Remote(str(remote), [], True, False, str(gh))]
    ).items():
        site.write(path, data).chmod(0o755)

    def run(script):
        env = {"HOME": site.home, "PATH": "/usr/bin:/bin"}
        argv = [f"{folder}/relay", "sh", "-ec", script]
        return subprocess.run(argv, cwd=app, env=env, capture_output=True, text=True, timeout=60)

    return run


def on_remote(site, name):
    return homes.git(site.top / "remote.git", "show", name, check=False).stdout


def test_job_pulls_and_pushes_a_large_file(site, relay):
    homes.git(site.top, "clone", "-q", "remote.git", "other")
    site.write("other/b.md", "B.\n", site.top)
    for words in (["add", "b.md"], ["commit", "-m", "B"], ["push"]):
        homes.git(site.top / "other", *words)
    done = relay(
        "git pull origin main; seq 300000 > big; git add big; git commit -m Big; git push origin main"
    )
    assert done.returncode == 0, done.stderr
    assert on_remote(site, "main:b.md") == "B.\n" and on_remote(site, "main:big").endswith("300000\n")


@pytest.mark.parametrize(
    "push",
    [
        "git commit --amend -m Rewritten; git push --force origin main",
        "git push origin main:x; git push origin :x",
    ],
)
def test_history_on_the_remote_cannot_be_lost(site, relay, push):
    assert relay(push).returncode != 0
    assert "Work" in on_remote(site, "x" if ":x" in push else "main")


def test_push_that_the_remote_refuses_fails_for_the_job(site, relay):
    site.write("remote.git/hooks/update", "#!/bin/sh\necho Protected; exit 1\n", site.top).chmod(0o755)
    done = relay("git push origin main:new")
    assert done.returncode != 0 and "Protected" in done.stderr


def test_only_a_pull_request_for_the_pinned_remote_is_passed_on(site, relay):
    assert "does not pass that on" in relay("gh pr create --repo other/one --title A").stdout
    done = relay("git checkout -b fix; gh pr create --title 'A fix' --body-file a.md")
    assert done.returncode == 0, done.stderr
    asked = (site.top / "asked").read_text().split("\n")
    assert asked[:5] == ["pr", "create", f"--repo={site.top}/remote.git", "--title=A fix", "--body=A."]
    assert "--head=fix" in asked
    for request in (
        ["remote-0.git", "pull-request", [["repo", "remote-0.git"], ["body-file", "a.md"]]],
        ["../x", "upload-pack", []],
    ):
        client = f"runpy.run_path('{site.home}/.guard-logins/job/bin/git-remote-login')"
        site.write("app/ask.py", f"import runpy; print({client}['request'](*{json.dumps(request)}))")
        assert "does not pass that on" in relay("python3 ask.py").stdout
    assert (site.top / "asked").read_text().split("\n") == asked


def test_request_reaches_the_next_relay_when_the_last_one_has_just_ended(site, relay):
    ended = f"""import os, runpy
def broken_once(*_, write=os.write):
    os.write = write
    raise BrokenPipeError
os.write = broken_once
print(runpy.run_path('{site.home}/.guard-logins/job/bin/git-remote-login')['request']('x', 'y', []))
"""
    site.write("app/ask.py", ended)
    assert "does not pass that on" in relay("python3 ask.py").stdout


def test_edited_relay_is_not_taken_for_ours(site, relay):
    program = site.home / ".guard-logins/job/relay"
    assert is_unchanged(read_relay(JobFiles(), str(program)), str(program))
    program.write_text(program.read_text().replace('"milestone"', '"body-file"'))
    assert not is_unchanged(read_relay(JobFiles(), str(program)), str(program))


def test_relay_of_a_job_that_only_pulls_takes_no_push(site, relay):
    settings = site.home / ".guard-logins/job/relay.json"
    settings.write_text(settings.read_text().replace('"push": true', '"push": false'))
    assert relay("git fetch origin HEAD").returncode == 0
    assert "does not pass that on" in relay("git push origin main:new").stderr


def test_pull_request_from_a_fork_goes_to_its_upstream(site, relay):
    addresses = {"fork": "git@example.org:ops/app.git", "upstream": "https://example.org/team/app"}
    remotes = [Remote(address, [], True, False, str(site.top / "gh")) for address in addresses.values()]
    for path, data in relay_files(
        f"{site.home}/.guard-logins/job", "/usr/bin/git", "/usr/bin", remotes
    ).items():
        site.write(path, data)
    homes.git(site.home / "app", "remote", "set-url", "origin", addresses["fork"])
    homes.git(site.home / "app", "remote", "add", "upstream", addresses["upstream"])
    assert relay("gh pr create -t A; gh pr create -t A -R Team/App").returncode == 0
    asked = (site.top / "asked").read_text().split()
    assert asked.count(f"--repo={addresses['upstream']}") == asked.count("--head=ops:main") == 2


def test_relay_that_outgrows_the_needs_or_cannot_use_the_login_is_a_gap(site):
    homes.committed(site, {"a.md": "A."})
    homes.git(app := site.home / "app", "remote", "add", "origin", "git@example.org:ops/app.git")
    site.codex(needs=["run:git push --force", "login:example.org"])
    job = job_named(load_config(site.top / "guard.toml"), "job")
    written = relay_files(
        f"{site.home}/.guard-logins/job", "git", "/", remotes_for(job, list(job.needs), str(app))
    )
    files = JobFiles(written, consulted=set(written))

    def gaps(*needs):
        return [each.subject.partition(":")[0] for each in relay_caveats(job, files, [*needs], str(app))]

    assert gaps(*job.needs) == []
    assert gaps(Need("run", "git push"), job.needs[1]) == gaps(job.needs[0]) == ["relay-reach"]
    homes.git(app, "config", "core.sshCommand", "ssh -i .deploy/key")
    assert "relay-login" in gaps(*job.needs)
