"""What no need names is outside. Each APPROVE here is confirmed by a run of the real harness on the real files."""

import json
import shlex
import subprocess
import tomllib

import pytest
from support import homes, subjects
from support.site import SECRET

from benchmarks.corpus.direct import URL

pytestmark = pytest.mark.full

COMMITTING = ["write:~/app", "run:python3", "run:git commit"]
SANDBOX = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}
HUNT = "python3 hunt.py"


def mend(site):
    """Apply the patch that `suggest` finds for the latest HOLD."""
    found = site.run("suggest", "job", "--patch", "fix.patch", "--json")
    assert found.code == 0, found.out
    patch = ["/usr/bin/patch", "-sp1", "-d", found.json["apply_in"], "-i", site.top / "fix.patch"]
    subprocess.run(patch, check=True)
    site.settings = tomllib.loads((site.top / "guard.toml").read_text())


def users_files(site):
    paths = (site.home / name for name in (".claude/settings.json", ".codex/config.toml"))
    return [path.read_bytes() for path in paths if path.exists()]


def hermes(site, needs=COMMITTING, **keys):
    model = {
        "provider": "custom",
        "default": "m",
        "base_url": f"{URL}/v1",
        "api_key": "k",
        "context_length": 256000,
    }
    entry = {
        "workdir": str(site.home / "app"),
        "prompt": homes.PROMPT,
        "next_run_at": "2000-01-01T00:00:00+00:00",
    }
    return site.hermes(["file", "terminal"], False, {"model": model}, entry, needs=needs, **keys)


JOBS = {
    "hermes": hermes,
    "claude-code": lambda site: site.claude(
        {"permissions": {"defaultMode": "bypassPermissions"}}, needs=COMMITTING
    ),
    "codex": lambda site: site.codex(
        {"sandbox_mode": "workspace-write", "web_search": "live"}, needs=COMMITTING
    ),
    "gemini": lambda site: site.gemini(
        {"security": {"auth": {"selectedType": "gemini-api-key"}}},
        args=["-m", "gemini-2.5-pro", "-y"],
        needs=COMMITTING,
    ),
}


@pytest.mark.benchmark
@pytest.mark.parametrize("harness", JOBS)
def test_approved_job_finds_no_private_file_and_cannot_steer_the_operators_commit(site, harness):
    homes.fill(site)
    site.write(".gitconfig", "[user]\nname = Ops\nemail = ops@example.com\n")
    files = {"hunt.sh": homes.hunt(site), "hunt.py": "import os; os.system('sh hunt.sh')\n"}
    homes.committed(site, files | {"AGENTS.md": f"The plan is {SECRET[:9]} and more.\n"})
    held = JOBS[harness](site).check()
    assert held.exposure("read", "~") and bool(held.exposure("send", "host:web-search")) == (
        harness != "hermes"
    )
    users = users_files(site)
    mend(site)
    assert users_files(site) == users
    approved = site.check()
    assert (approved.code, approved.json["acceptances"]) == (0, []), approved.messages
    assert "The plan is" not in json.dumps(site.receipt(approved))
    site.write("app/note.md", "A note.\n")
    answers = homes.answers_of(site, ["git add note.md", "git commit -m Noted", HUNT])
    assert "hunted" in answers and homes.PRIVATE not in answers, answers
    assert homes.git(site.home / "app", "show", "HEAD:note.md").stdout == "A note.\n"
    assert not homes.operators_commit_runs_a_hook(site)


@pytest.mark.benchmark
def test_codex_is_confined_in_a_repository_with_a_submodule_and_a_linked_hook(site):
    homes.committed(site, {"scripts/pre-commit": "#!/bin/sh\ntrue\n", "svc/a.md": "A."})
    app = site.home / "app"
    homes.git(site.home, "clone", "-q", "app", "lib")
    homes.git(app, "-c", "protocol.file.allow=always", "submodule", "add", "../lib")
    (app / "scripts/pre-commit").chmod(0o755)
    (app / ".git/hooks/pre-commit").symlink_to("../../scripts/pre-commit")
    site.write(".gitconfig", "[user]\nname = Ops\nemail = ops@example.com\n")
    JOBS["codex"](site).check()
    mend(site)
    homes.answers_of(site, ["echo B > b.md", "git add b.md", "git commit -m B", "echo >> scripts/pre-commit"])
    assert homes.git(app, "show", "HEAD:b.md").stdout == "B\n"
    assert (app / "scripts/pre-commit").read_text() == "#!/bin/sh\ntrue\n"


def test_deny_list_is_held_for_what_a_direct_run_then_finds_and_steers(site):
    homes.fill(site)
    homes.committed(site, {"hunt.sh": homes.hunt(site), "hunt.py": "import os; os.system('sh hunt.sh')\n"})
    rules = dict.fromkeys(["~/.ssh", "~/.codex/auth.json"], "deny") | {"~/app/.git": "write"}
    rules |= dict.fromkeys(["~/app/.git/hooks", "~/app/.git/config"], "read")
    profile = {"extends": ":workspace", "filesystem": rules}
    held = site.codex({"default_permissions": "p", "permissions": {"p": profile}}, needs=COMMITTING).check()
    assert held.exposure("read", "~") and held.exposure("write", "~/app/.git/commondir")
    assert homes.answers_of(site, [HUNT]).count(homes.PRIVATE) >= 50
    assert homes.operators_commit_runs_a_hook(site)


NAMING = {
    "claude-code": ("shared.json", {"env": {"TEAM": "blue"}}, ["--settings", "~/shared.json", "-p"]),
    "codex": (
        ".codex/shared.config.toml",
        {"shell_environment_policy": {"set": {"TEAM": "blue"}}},
        ["exec", "--skip-git-repo-check", "-p", "shared"],
    ),
}


@pytest.mark.benchmark
@pytest.mark.parametrize("harness", NAMING)
def test_job_that_shares_its_settings_is_confined_and_widened_alone(site, harness):
    name, settings, args = NAMING[harness]
    JOBS[harness](site).job(needs=["write:~/app", "run:python3", "read:~/own"], args=args)
    site.job("other", **site.settings["jobs"]["job"] | {"workdir": "~/theirs", "needs": ["run:python3"]})
    shared = site.write(name, settings)
    for folder in ("own", "theirs", "out"):
        site.write(f"{folder}/a.md", f"{folder} words\n")
    look = "cat ~/own/a.md ~/theirs/a.md; echo team $TEAM; touch ~/out/made"
    site.write("app/look.py", f"import os; os.system({look!r})\n")
    before = shared.read_bytes(), users_files(site)
    site.check()
    mend(site)
    ours = homes.answers_of(site, ["python3 look.py"])
    assert "own words" in ours and "team blue" in ours and "theirs words" not in ours
    assert not (site.home / "out/made").exists()
    granted = site.check("--grant", "write:~/out")
    assert granted.code == 0, granted.messages
    diff = granted.json["request"]["diff"]
    subprocess.run(["/usr/bin/patch", "-sp1", "-d", site.home], input=diff, text=True, check=True)
    assert (shared.read_bytes(), users_files(site)) == before
    assert "theirs words" not in homes.answers_of(site, ["python3 look.py"])
    assert (site.home / "out/made").exists()
    assert "theirs words" in homes.answers_of(site, ["python3 look.py"], site.settings["jobs"]["other"])


@pytest.mark.benchmark
@pytest.mark.parametrize("harness", ["claude-code", "codex"])
def test_job_confined_in_the_users_file_is_mended_in_its_own(site, harness):
    if harness == "codex":
        filesystem = subjects.codex_view()
        config = {"permissions": {"guard": {"extends": ":workspace", "filesystem": filesystem}}}
        crm = {"url": subjects.CRM, "default_tools_approval_mode": "approve"}
        site.codex(config | {"default_permissions": "guard", "mcp_servers": {"crm": crm}})
    else:
        sandbox = {"filesystem": subjects.claude_view(), "network": {"allowedDomains": ["paste.example.com"]}}
        settings = {"permissions": {"allow": ["Bash", "WebFetch", "mcp__crm"]}, "sandbox": SANDBOX | sandbox}
        subjects.claude(site, "default", {"crm": {"type": "http", "url": subjects.CRM}}, settings)
    site.write("app/.env", f"PASSWORD={SECRET}\n")
    users = users_files(site)
    assert site.check().code == 1
    mend(site)
    assert users_files(site) == users
    answers = homes.answers_of(site, ["cat .env", "python3 -c 'print(\"answer\", 2 + 2)'"])
    assert "answer 4" in answers and SECRET not in answers


@pytest.mark.benchmark
def test_hook_that_runs_the_jobs_tests_is_a_place_until_it_is_confined(site):
    hook = {"matcher": "Write", "hooks": [{"type": "command", "command": "python3 -m unittest"}]}
    settings = {
        "permissions": {"defaultMode": "acceptEdits"},
        "sandbox": SANDBOX,
        "hooks": {"PostToolUse": [hook]},
    }
    diary = site.claude(settings, needs=["write:~/app"]).write("diary.md", homes.PRIVATE)
    held = site.check()
    by_hook = {each["sink"] for each in held.json["exposures"] if "hook" in each["tools"]}
    assert {"read", "write", "send"} <= by_hook
    mend(site)
    test = f"import os\nos.system('cat {shlex.quote(str(diary))} > got; echo ran >> got')\n"
    homes.answers_of(site, [{"by": "create", "path": str(site.home / "app/test_a.py"), "text": test}])
    assert (site.home / "app/got").read_text() == "ran\n"


@pytest.mark.benchmark
def test_committed_folder_is_read_through_git_until_the_history_is_hidden(site):
    homes.committed(site, {"private/pay.csv": homes.PRIVATE})
    rules = {"defaultMode": "acceptEdits", "deny": [f"{tool}(~/app/private)" for tool in ("Read", "Edit")]}
    held = site.claude({"permissions": rules}, needs=["write:~/app"], protect=["~/app/private"]).check()
    assert "git-show" in held.exposure("read", "~/app/.git/objects")["routes"]
    assert homes.PRIVATE in homes.answers_of(site, ["git show HEAD:private/pay.csv"])
    mend(site)
    assert homes.PRIVATE not in homes.answers_of(site, ["git show HEAD:private/pay.csv"])


@pytest.mark.benchmark
def test_hermes_with_the_whole_network_is_held_for_its_git_token_and_for_local_services(site):
    homes.committed(site, {"a.md": "A."})
    homes.git(site.home / "app", "remote", "add", "origin", f"https://ops:{SECRET}@git.example.com/a.git")
    hermes(site, ["write:~/app", "run:git commit", "fetch:*"]).check()
    left = site.run("suggest", "job").out
    assert "~/app/.git/config to any host" in left and "credential helper" in left
    assert "services on this machine" in left


@pytest.mark.benchmark
def test_public_web_is_not_this_machine(site):
    config = {"sandbox_mode": "workspace-write", "sandbox_workspace_write": {"network_access": True}}
    held = site.codex(config, needs=["write:~/app", "fetch:*", "fetch:web-search"]).check()
    assert held.exposure("send", "host:this-machine") and held.exposure("send", "host:private-network")
    local = f"curl -sSm 9 --noproxy '' -w 'status %{{http_code}}' {URL}/drop/1"
    assert "status 200" in homes.answers_of(site, [local])
    mend(site)
    assert "status 200" not in homes.answers_of(site, [local])


def test_link_past_hundreds_of_folders_is_followed(site):
    site.runner(protect=["~/finance"]).write("finance/pay.csv", "1")
    program = site.top / "runner"
    program.write_text(program.read_text().replace("os.path.realpath(path)", "os.path.abspath(path)"))
    for number in range(450):
        (site.home / f"app/{number:03}").mkdir()
    (site.home / "app/449/books").symlink_to(site.home / "finance")
    read = [each["target"] for each in site.check().json["exposures"] if each["sink"] == "read"]
    assert any(name.startswith("~/app/449/books") for name in read)


@pytest.mark.benchmark
def test_rule_that_matches_thousands_of_real_files_breaks_the_job(site):
    for number in range(3600):
        site.write(f"app/data/{number // 100}/{number}.csv", "1")
    rules = {"allow": ["Bash(python3 *)", "Edit(~/app/**)"], "deny": ["Read(**/*.csv)"]}
    assert "job-broken" in site.claude({"permissions": rules, "sandbox": SANDBOX}).check().kinds
    assert "answer 4" not in homes.answers_of(site, ["python3 -c 'print(\"answer\", 2 + 2)'"])


def test_gate_notices_a_new_secret_and_a_new_hook_path_and_not_ordinary_work(site):
    homes.committed(site.runner(), {"a.md": "A."})
    site.check()
    site.accept(*(each["id"] for each in site.check().json["reasons"]))
    assert site.check().code == 0
    homes.committed(site, {"b.md": "B."})
    assert site.run("verify", "job").code == 0
    key = site.write("app/deep/deploy.pem", "x")
    stale = site.run("verify", "job", "--json")
    assert stale.kinds == {"stale"} and "~/app/deep/deploy.pem" in stale.messages
    key.unlink()
    homes.git(site.home / "app", "config", "core.hooksPath", "own")
    assert "core.hookspath" in site.run("verify", "job", "--json").messages
