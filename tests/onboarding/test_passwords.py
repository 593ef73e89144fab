"""`guard init` copies no password into guard.toml, and the gate still knows the line that has it."""

import json
import re
import shlex
from functools import partial

import pytest
from support import harnesses

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.watch.command_line import Comparison, compare_launch
from guard.harnesses.registry import adapter_for
from guard.policy.arguments import without_passwords
from guard.policy.credentials import credential_variable
from guard.policy.dummies import unpinned
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.policy.redaction import Redactor
from guard.policy.secrets import DUMMY, Scrubber, secret_variable

PASSWORD, LETTERS = "Plum7", "PlumXXxxXXxxXXxxXXxxXXxx"
SERVER = {"mcpServers": {"db": {"command": "db", "env": {"ANY_NAME": PASSWORD}}}}
SLASHED = "/PlumrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKE"
RULE = f"Bash(mysql -p{PASSWORD} *)"


@pytest.fixture(autouse=True)
def with_the_key_that_init_made(site, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", f"{site.env['HOME']}/.local/state")


def initialised(site, program, words, variables="", prompt="Run mysql to count the orders."):
    (site.home / "app").mkdir(exist_ok=True)
    command = [str(harnesses.program(program)), *words, prompt]
    crontab = site.write("crontab", f"{variables}0 3 * * * cd ~/app && {shlex.join(command)}\n", site.top)
    outcome = site.run("init", "--home", site.home, "--crontab", crontab)
    assert outcome.code == 0, outcome.err
    assert "plum" not in ((site.top / "guard.toml").read_text() + outcome.out + outcome.err).lower()
    return command


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("codex", ["exec", "-c", f'mcp_servers.db.env.PGPASS="{PASSWORD}"']),
        ("codex", ["exec", "-c", f'mcp_servers.db.env.ANY_NAME="{PASSWORD}, and more"']),
        ("codex", ["exec", "-c", f'mcp_servers.db.env={{MODE = "on", ANY_NAME = "{PASSWORD}"}}']),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["-u","root","-p{PASSWORD}"]']),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["-p","{PASSWORD}"]']),
        (
            "claude",
            ["--mcp-config", json.dumps({"mcpServers": {"db": {"args": ["--password", PASSWORD]}}}), "-p"],
        ),
        ("claude", ["--allowedTools", f"Bash(sqlplus scott/{PASSWORD}@orcl:*)", "-p"]),
        ("claude", ["--allowedTools", f"Bash(lftp -u bob,{PASSWORD}:*)", "-p"]),
        ("claude", ["--allowedTools", f"Bash(echo {PASSWORD} | sudo -S:*)", "-p"]),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["--dsn","u:{PASSWORD}@tcp(db)/x"]']),
        ("claude", ["-p", "--allowedTools", "Read", f"Run python3 login.py admin {PASSWORD} and write it"]),
        ("claude", ["--append-system-prompt", f"The db password is {PASSWORD}7", "-p"]),
        ("codex", ["exec", "-c", f'notify=["curl","-u","bob:{PASSWORD}","https://example.org"]']),
        (
            "codex",
            [
                "exec",
                "-c",
                f'notify=["curl","https://hooks.example.com/services/T0/B0/{LETTERS}"]',
            ],
        ),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["postgresql://app:{PASSWORD}#x/23@db/app"]']),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["--passphrase","{PASSWORD}"]']),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["redis-mcp","-a","{PASSWORD}"]']),
        ("codex", ["exec", "-c", f'model_providers.x.query_params={{code="{PASSWORD}"}}']),
        ("codex", ["exec", "-c", f'notify=["curl","-fsSu","bob:{PASSWORD}"]']),
        ("codex", ["exec", "-c", f'notify=["curl","-d",{json.dumps(json.dumps({"dbPass": PASSWORD}))}]']),
        ("codex", ["exec", "-c", f'developer_instructions="The staging login is admin / {PASSWORD}"']),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["mcp-mysql","root","{PASSWORD}","app"]']),
        ("codex", ["exec", "-c", f'mcp_servers.db.args=["jdbc:oracle:thin:scott/{PASSWORD}@db:1521/x"]']),
        ("codex", ["exec", "-c", 'developer_instructions="For \\"bob\\", say Plum-horse-staple."']),
        ("codex", ["exec", "-c", "developer_instructions=For bob, say Plum"]),
        ("claude", ["--append-system-prompt", "The staging database takes Plum", "-p"]),
        ("codex", ["exec", "-c", 'mcp_servers.db.args=["mysql-mcp","db","root","Plum","shop"]']),
        ("codex", ["exec", "-c", 'notify=["ldapsearch","-D","cn=admin","-w","Plum"]']),
        ("claude", ["--settings", json.dumps({"env": {"SMTP_LOGIN": "bob:Plum"}}), "-p"]),
        ("codex", ["exec", "-c", 'notify=["apprise","tgram://71234:Plum/1234"]']),
        ("codex", ["exec", "-c", 'notify=["sh","-c","apprise feishu://Plum | logger"]']),
        ("claude", ["--settings", json.dumps({"apiKeyHelper": "/opt/token.sh bot Plum24!"}), "-p"]),
        ("claude", ["--allowedTools", "Bash(ipmitool -U root -P Plum sdr)", "-p"]),
        ("codex", ["exec", "-c", 'notify=["curl","https://kuma.example/api/push/Plum9Kq7Lm?status=up"]']),
        ("codex", ["exec", "-c", r'notify=["sh","-c","PGPASSWORD=\"Plum\" ./x.sh"]']),
        ("codex", ["exec", "-c", r'notify=["sh","-c","swaks --auth-password \"ab Plum cd\" -q"]']),
        ("codex", ["exec", "-c", r'notify=["sh","-c","curl --user \"bot@example.com:ab Plum cd\" x.org"]']),
        ("codex", ["exec", "-c", 'notify=["sendemail","-xp","ab Plum cd"]']),
        ("codex", ["exec", "-c", r'notify=["sh","-c","sendemail -xp \"ab Plum cd\" -q"]']),
        ("claude", ["--allowedTools", RULE, "-p"]),
        ("claude", ["--disallowedTools", "Bash(*Plum2024!*)", "-p"]),
        ("codex", ["exec", "-c", 'mcp_servers.db.url="https://example.com/mcp?Plum7"']),
        ("claude", ["--allowedTools", "Bash(./login.sh bob plum.horse.staple)", "-p"]),
        ("claude", ["--allowedTools", "WebFetch(domain:bot:plumtree@example.com)", "-p"]),
        ("codex", ["exec", "-c", 'notify=["curl","https://eo7k2m9xq4plum1.m.example.net"]']),
        ("codex", ["exec", "-c", 'mcp_servers.db.url="https://example.com/mcp#Plum7"']),
        ("claude", ["--allowedTools", 'Read,Bash(./login.sh bob "plumtree horse staple")', "-p"]),
        ("codex", ["exec", "-c", 'notify=["curl","http://ha.local:8123/api/webhook/plumtree-id"]']),
        ("codex", ["exec", "-c", 'mcp_servers.db.url="https://mcp.example.com/plumtree/sse"']),
        ("codex", ["exec", "-c", 'model_providers.p.auth={command="echo",args=["plumtree"]}']),
        ("codex", ["exec", "-c", 'mcp_servers.db.bearer_token_env_var="Plum7Winter"']),
        ("claude", ["--allowedTools", "Bash(vault login Plum:*)", "-p"]),
        ("claude", ["--allowedTools", "Bash(./unlock.sh plumtree:*)", "-p"]),
        ("claude", ["--settings", json.dumps({"apiKeyHelper": "/opt/token.sh bot plumtree"}), "-p"]),
        ("codex", ["exec", "-c", f'mcp_servers.db.env={{AWS_SK="{SLASHED}"}}']),
        ("codex", ["exec", "-c", f'notify=["upload","{SLASHED}"]']),
        ("claude", ["--allowedTools", "Bash(unheard-of sync Plum-26!x:*)", "-p"]),
        ("claude", ["--settings", json.dumps({"env": {"ANY_NAME": f"{PASSWORD}_x"}}), "-p"]),
        ("codex", ["exec", "-c", f'notify=["unheard-of","-Z{PASSWORD}"]']),
        ("codex", ["exec", "-c", f"shell_environment_policy.set.ANY_NAME={PASSWORD}"]),
        ("claude", ["--allowedTools", f"Read,Bash(PGPASSWORD={PASSWORD} psql *)", "-p"]),
        ("claude", ["--mcp-config", json.dumps(SERVER), "-p"]),
        ("opencode", ["run", "-p", "plumtree42"]),
        ("claude", ["--allowedTools", "Bash(curl -u xK9plumLp7Zr4TwB:x *)", "-p"]),
        ("claude", ["--allowedTools", "Read,Edit", "Log in with plumtree and report", "-p"]),
    ],
)
def test_password_in_an_argument_is_replaced_and_the_line_still_passes_the_gate(site, program, words):
    command = initialised(site, program, words)
    config = load_config(site.top / "guard.toml")
    [job] = map(config.job, config.file.jobs)
    assert compare_launch(job, command, {"HOME": job.home}, job.workdir) == Comparison()


@pytest.mark.parametrize(
    "password",
    ["deploy", "test", "main", "sleep", "plum.tree.io", "myserver", "48213", "$ecret123", "10.1.2.3"],
)
@pytest.mark.parametrize(
    "command",
    [
        "./unlock.sh %s",
        "./login.sh bob %s",
        "./vpn.sh run %s",
        "vault login %s",
        "docker login -u bob -p %s",
        "npm run unlock %s",
        "npx unlock %s",
        "gh secret set DB -b %s",
        "git config smtp.word %s",
        "ssh -l bob example.org ./unlock.sh %s",
        "curl -d %s https://example.org",
        "timeout 5 ./unlock.sh %s",
        "git status && unlock -m bob %s",
    ],
)
def test_password_that_is_spelled_like_an_ordinary_word_is_neither_copied_nor_shown(command, password):
    words, rule = (command % password).split(), f"Bash({command % password}:*)"
    lists = [f"notify={json.dumps(words)}", f"mcp_servers.db.args={json.dumps(['db-mcp', *words[1:]])}"]
    hook = json.dumps({"apiKeyHelper": command % password})
    others = [f'mcp_servers.db.env.ANY_NAME="{password}"', f'base_url="https://example.org/hook/{password}"']
    assert password not in " ".join(without_passwords([rule, *lists, hook, *others]))
    shown = [
        Redactor().value(key, each)
        for key, each in [("allow", rule), ("notify", words), ("password", password)]
    ]
    assert password not in repr(shown)


@pytest.mark.parametrize("rule", [RULE, "Bash(cat plumtree:*)"])
def test_password_in_a_rule_of_the_policy_becomes_no_need_and_is_not_shown(site, rule):
    site.write(".claude/settings.json", {"permissions": {"allow": [rule]}})
    initialised(site, "claude", ["-p"])
    assert "plum" not in Redactor().value("settings:permissions.allow", rule).lower()


def test_show_has_no_short_password_and_no_digest_to_guess_one_from(site):
    server = {"command": "db", "args": ["root", "plum"], "env": {"ANY_NAME": "plum"}}
    site.codex({"mcp_servers": {"db": server}, "chatgpt_base_url": "https://example.com/plum/v1"})
    shown = site.run("show", "job").out
    assert "ANY_NAME" in shown and "https://example.com/[hidden]/v1" in shown
    assert "plum" not in shown and "sha256:" not in shown


def test_proposals_diff_and_changes_have_no_password(site):
    proposed = """# db: bob / plum1
    model = "gpt-5.5"  # or plum2
    [mcp_servers.db]
    command = "npx"
    args = ["-y", "db-mcp", "--login", "bob/plum3"]
    env = {WHO = "bob", DB_LOGIN = "bob/plum4"}
    [mcp_servers.crm]
    url = "https://example.com/bob/plum5/mcp?plum6"
    [model_providers.x]
    query_params = {code = "plum7"}
    """
    site.codex().write("proposed/.codex/config.toml", proposed, site.top)
    lines = [
        """python3 -c "import ftplib; ftplib.FTP('nas','bob','plum8')\"""",
        r'printf "bob\nplum9\n" | nc nas 23',
    ]
    hooks = [{"type": "command", "command": line} for line in lines]
    hooks.append({"type": "command", "command": "sh ~/bin/after.sh"})
    site.write("proposed/.codex/hooks.json", {"hooks": {"Stop": [{"hooks": hooks}]}}, site.top)
    script = site.write("proposed/bin/after.sh", "unlock-nas bob plumtree\n", site.top)
    job = load_config(site.top / "guard.toml").job("job")
    snapshot = Snapshot(job, Proposal(folder=site.top / "proposed"))
    assert "mcp_servers.db" in snapshot.diff() and "python3 -c" in snapshot.diff()
    assert f"cp {script} {site.home}/bin/after.sh" in snapshot.diff()
    assert "plum" not in snapshot.diff() + repr(snapshot.changes(lambda _: "keyed"))


def test_data_of_a_hook_and_passwords_inside_a_word_stay_out_of_a_proposals_diff(site):
    config = (site.hermes().home / ".hermes/config.yaml").read_text()
    for name, text in {
        "config.yaml": f"{config}approvals:\n  deny: ['*curl*', '*plum1*']\nterminal:\n"
        "  docker_extra_args: [-e, 'DB=app:plum4', -e, WIFI=plumtree]\n  docker_volumes: ['//me:plum5@nas/x:/x']\n",
        ".env": 'DB_PASSWORD="first\nplum6\n"\nSMTP_PASSWORD: plum7\n',
        "hooks/mail/handler.py": "def handle(*_): pass\n",
        "hooks/mail/login.yaml": "password: plum2\n",
        "hooks/mail/more.json": '{"auth": ["ops", "plum3"]}',
    }.items():
        site.write(f"proposed/.hermes/{name}", text, site.top)
    snapshot = Snapshot(
        load_config(site.top / "guard.toml").job("job"), Proposal(folder=site.top / "proposed")
    )
    assert "'*curl*'" in snapshot.diff() and "login.yaml" in snapshot.diff()
    assert "plum" not in snapshot.diff() + repr(snapshot.changes(lambda _: "keyed"))


@pytest.mark.parametrize(
    "prompt", ["Log in to the router as admin/plum2 and save the status page", "Edited since."]
)
def test_hermes_job_that_is_named_after_its_prompt_goes_by_its_id(site, prompt):
    site.hermes(entry={"prompt": prompt, "name": "Log in to the router as admin/plum2 and save the s"})
    (site.top / "guard.toml").unlink()
    outcome = site.run("init", "--home", site.home, "--crontab", site.write("crontab", "", site.top))
    written = (site.top / "guard.toml").read_text()
    assert "[jobs.a1b2c3]" in written and "plum" not in written + outcome.out + outcome.err


@pytest.mark.parametrize(
    ("name", "checked", "given"),
    [
        (
            "ANTHROPIC_BASE_URL",
            "https://bob:Plum7@gw.example.com/v1",
            "https://bob:Plum7@other.example.com/v1",
        ),
        ("ANTHROPIC_MODEL", "claude-haiku-4-5", "claude-opus-4-5"),
        ("ANTHROPIC_API_KEY", "dummy-key-plumtree", ""),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/reader.json", "/etc/keys/admin.json"),
        ("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1", "0"),
        ("GIT_SSH_COMMAND", "sshpass -p Plum7 ssh", "sshpass -p Plum7 ssh -o ProxyCommand=true"),
    ],
)
def test_gate_compares_a_providers_variable_and_a_command_that_has_a_password(site, name, checked, given):
    command = initialised(site, "claude", ["-p"], f"{name}={checked}\n")
    job = (config := load_config(site.top / "guard.toml")).job(*config.file.jobs)
    found = [
        compare_launch(job, command, {"HOME": job.home, name: each}, job.workdir) for each in (checked, given)
    ]
    assert found[0] == Comparison() and found[1].difference


def test_plain_dummy_stands_for_no_file(site):
    name, file = "GOOGLE_APPLICATION_CREDENTIALS", str(site.write("keys/admin.json", "{}"))
    command = initialised(site, "claude", ["-p"], f"{name}=dummy-plumtree\n")
    job = (config := load_config(site.top / "guard.toml")).job(*config.file.jobs)
    assert job.table.env[name] == "guard-dummy-secret"
    assert (
        "another login"
        in compare_launch(job, command, {"HOME": job.home, name: file}, job.workdir).difference
    )


def test_variable_with_a_token_in_its_urls_path_is_a_secret():
    paths = ("5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278", "ops/a-long-name-of-a-repository-2")
    assert [secret_variable("PING", f"https://example.com/{each}") for each in paths] == [True, False]


@pytest.mark.parametrize(
    ("start", "is_secret"),
    [
        (f"https://{'a1' * 16}@", True),
        ("redis://plumtree@", True),
        ("https://bob@", False),
        ("ssh://git@", False),
    ],
)
def test_variable_with_a_token_for_its_urls_user_is_a_secret(start, is_secret):
    assert secret_variable("SOURCE", f"{start}example.com/x") == is_secret


def test_rule_that_the_shell_has_split_is_read_as_one_command():
    given = ["--allowedTools", "Bash(mysql", "-pplumtree:*)", "Bash(git", "status)", "--model", "opus"]
    assert without_passwords(given) == [*given[:2], "-pguard-dummy-secret:*)", *given[3:]]


def test_variable_with_a_login_and_its_password_is_a_secret():
    assert [secret_variable("DB_LOGIN", each) for each in ("scott/plum", "bob:plum", "bob")] == [
        True,
        True,
        False,
    ]


def test_password_that_a_wrapper_script_or_a_variable_of_the_harness_takes_is_pinned(site):
    (box := site.write("bin/box.sh", '#!/bin/sh\nshift; exec bwrap --dev-bind / / "$@"\n')).chmod(0o755)
    command = [str(box), "plum2", str(harnesses.program("codex")), "exec", "Fix it."]
    crontab = site.write("crontab", f"0 3 * * * CODEX_DB_LOGIN=ops:plum3 {shlex.join(command)}\n", site.top)
    assert site.run("init", "--home", site.home, "--crontab", crontab).code == 0
    assert "plum" not in (site.top / "guard.toml").read_text()
    job = (config := load_config(site.top / "guard.toml")).job(*config.file.jobs)
    env, changed = {"HOME": job.home, "CODEX_DB_LOGIN": "ops:plum3"}, [command[0], "other", *command[2:]]
    assert compare_launch(job, command, env, job.home).difference == ""
    assert "has changed" in compare_launch(job, changed, env, job.home).difference


def test_value_that_a_sandbox_sets_is_pinned_whatever_its_name(site):
    box = ["bwrap", "--dev-bind", "/", "/", "--setenv", "BANK", "plumtree", "--setenv", "TZ", "UTC"]
    command = [*box, str(harnesses.program("codex")), "exec", "Fix it."]
    crontab = site.write("crontab", f"0 3 * * * {shlex.join(command)}\n", site.top)
    assert site.run("init", "--home", site.home, "--crontab", crontab).code == 0
    assert "plum" not in (text := (site.top / "guard.toml").read_text()) and "UTC" in text
    job = (config := load_config(site.top / "guard.toml")).job(*config.file.jobs)
    assert compare_launch(job, command, {"HOME": job.home}, job.home).difference == ""


@pytest.mark.parametrize(("event", "probed"), [("Stop", False), ("PreToolUse", True)])
def test_argument_is_taken_for_a_host_only_in_a_hook_that_decides(site, event, probed):
    site.claude({"hooks": {event: [{"hooks": [{"type": "command", "command": "echo plum.tree.io"}]}]}})
    job = load_config(site.top / "guard.toml").job("job")
    assert ("plum.tree.io" in adapter_for(job).read(JobFiles()).surface.hosts) == probed


def test_key_that_starts_with_a_slash_is_a_secret_and_a_path_is_not():
    for is_secret in (partial(secret_variable, "AWS_SK"), partial(credential_variable, "AWS_SECRET")):
        assert list(map(is_secret, [SLASHED, "/usr/local/Share2/Keys/Of/The/Build/Machine"])) == [True, False]


@pytest.mark.parametrize(("mode", "gaps"), [("--strict", 0), ("plumtree", 1)])
def test_hook_in_which_init_hid_a_word_is_a_gap(site, mode, gaps):
    hook = {"type": "command", "command": f"python3 {site.write('hook.py', '')} {mode}"}
    initialised(site, "claude", ["--settings", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}), "-p"])
    config = load_config(site.top / "guard.toml")
    [job] = map(config.job, config.file.jobs)
    unseen = adapter_for(job).read(JobFiles()).caveats.unseen
    assert sum(each.subject.startswith("hidden-word:") for each in unseen) == gaps


@pytest.mark.parametrize(
    "word",
    [
        "Read,Edit(src/**),Bash(git commit:*),Bash(python3 scripts/lint2.py),mcp__context7__query-docs",
        "Bash(npm run test:unit),Bash(aws s3 ls *),WebFetch(domain:api2.example.com)",
        'model="gpt-5.5"',
        "sandbox_workspace_write.network_access=true",
        'mcp_servers.context7.args=["-y","@upstash/context7-mcp@1.2.3","--port","8080"]',
        json.dumps(
            {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": False}, "model": "claude-opus-4-5"}
        ),
        json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": "python3 ~/hooks/v2.py"}]}]}}),
        "model_context_window=200000",
        "Bash(gh pr create:*),Bash(git stash list),Bash(uv run pytest),Bash(ping -c 1 example.org),Bash(ls src/)",
        'mcp_servers.db.args=["db-mcp","--host","db.example.org","--transport=stdio"]',
        "Bash(*),Bash(*curl*),Bash(python3.12:*),Bash(my-tool *),Bash(ls*)",
        'mcp_servers.docs={command="python3",args=["-m","docsrv"],url="https://example.com/api/v1/mcp"}',
        'notify=["bash","-c","source .venv/bin/activate && make publish"]',
        'notify=["bash","-c","git push --force origin main | timeout 5 logger -s"]',
        'shell_environment_policy.set={NODE_ENV="test",TZ="UTC",PYTHONPATH="src"}',
        'shell_environment_policy.set.NODE_ENV="test"',
        'shell_environment_policy.filters={OPENAI_API_KEY="exclude"}',
        'permissions.job.filesystem={"/srv/api-keys"="read","/srv/secret"="write"}',
        'default_permissions="ci-v2"',
        'model_providers.azure.env_key="AZURE_OPENAI_API_KEY"',
        'permissions.job.workspace_roots={"/srv/Shared Docs/Q4"=true}',
        'shell_environment_policy.set={LANG="en_US.UTF-8",AWS_REGION="us-east-1",CI="true"}',
        "Bash(npm run test:e2e),Bash(git diff HEAD~1),Bash(date +%F)",
        "/srv/My Notes 2026b",
        "qwen3-coder-plus",
        "Read Edit Glob mcp__crm__find",
    ],
)
def test_ordinary_argument_is_copied_whole(word):
    assert without_passwords(["--flag", word]) == ["--flag", word]


def difference_after(site, command, old, new):
    config = load_config(site.top / "guard.toml")
    [job] = map(config.job, config.file.jobs)
    edited = [word.replace(old, new) for word in command]
    return compare_launch(job, edited, {"HOME": job.home}, job.workdir).difference


def test_secret_in_the_name_of_a_host_is_hidden():
    assert Scrubber().text("eo7k2m9xq4plumtree1.m.example.net") == f"{DUMMY}.m.example.net"


def test_password_with_a_backslash_is_hidden_whole():
    assert without_passwords([r"DB_PASSWORD=abcd1234\Plum"]) == [f"DB_PASSWORD={DUMMY}"]


def test_rule_keeps_its_wildcard_after_a_hidden_word():
    assert without_passwords(["Bash(cat plumtree*)"]) == [f"Bash(cat {DUMMY}*)"]


def test_command_keeps_its_joints_around_a_password():
    quoted = r'notify=["sh","-c","curl \"https://ci.example/api?token=%s\""]'
    assert without_passwords([quoted % "Plum7Winter24"]) == [quoted % DUMMY]
    assert without_passwords(["export CRM_TOKEN=Plum7Winter24; exec x"]) == [
        f"export CRM_TOKEN={DUMMY}; exec x"
    ]


@pytest.mark.parametrize(
    ("setting", "new"),
    [
        ('mcp_servers.fs.args=["/opt/fs.py","Plum"]', "../finance"),
        ('mcp_servers.fs.env={MODE="Plum"}', "readwrite"),
        ('mcp_servers.fs.env={S3_KEY="Plum/q3.txt"}', "../finance"),
        ('notify=["bash","-c","~/bin/tell.sh Plum01"]', "Plum;./after.sh"),
    ],
)
def test_word_that_init_hid_cannot_change_until_guard_toml_has_its_new_dummy(site, setting, new):
    command = initialised(site, "codex", ["exec", "-c", setting])
    refusal = difference_after(site, command, "Plum", new)
    assert "has changed" in refusal and new not in refusal
    config, pin = site.top / "guard.toml", r"guard-dummy-secret-\w+"
    config.write_text(re.sub(pin, re.findall(pin, refusal)[1], config.read_text()))
    assert difference_after(site, command, "Plum", new) == ""


@pytest.mark.parametrize(("new", "passes"), [("Pear8", True), ("*", False), ("$(./x.sh)", False)])
def test_dummy_without_its_digest_lets_a_password_rotate(site, new, passes):
    command = initialised(site, "claude", ["--allowedTools", f"Bash(deploy {PASSWORD} now)", "-p"])
    (site.top / "guard.toml").write_text(unpinned((site.top / "guard.toml").read_text()))
    assert (difference_after(site, command, PASSWORD, new) == "") == passes


@pytest.mark.parametrize("password", ["x@plum7", "x!plum@7"])
def test_password_with_an_at_sign_in_a_url_is_no_host_and_is_not_staged(site, password):
    url = f"https://ops:{password}@api.example.com/x"
    initialised(site, "claude", ["-p", "--dangerously-skip-permissions"], prompt=f"Fetch {url} and report.")
    assert '"fetch:api.example.com"' in (site.top / "guard.toml").read_text()
    site.write(".claude/settings.json", {"permissions": {"allow": [f"Bash(curl {url})"]}})
    (job,) = map((config := load_config(site.top / "guard.toml")).job, config.file.jobs)
    snapshot = Snapshot(job, Proposal())
    (rule,) = (each.pattern for each in snapshot.live.surface.commands.allowed if "curl" in each.pattern)
    assert "plum" not in snapshot.redactor.text(rule)


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("NOTIFY", "tgram://123456789:AAF7kq2Zp9Rt4Vw1Ys8Nb3Mc6Dx7Kq2Zp9R/55", True),
        ("NOTIFY", "feishu://5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278", True),
        ("SOURCE", "redis://cache:6379/0", False),
        ("SEED", "JBSWY3DPEHPK3PXP", True),
        ("WEATHER", "4f9a1c07be2d48e6a35b90c1d7f2e864", True),
        ("HEROKU", "5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278", True),
        ("INVOCATION_ID", "4f9a1c07be2d48e6a35b90c1d7f2e864", False),
        ("GITHUB_SHA", "4f9a1c07be2d48e6a35b90c1d7f2e8644f9a1c07", False),
        ("PROJECT", "acme-web2", False),
        ("PGPASSWORD_PROD", "sunshine", True),
        ("APIKEY_PROD", "Summer2024!", True),
        ("API_KEY_HELPER", "get-key", False),
        ("AUTH_HEADER", "Basic b3BzOlN1bW1lcjIwMjQh", True),
        ("WEATHER_URL", "https://example.org/weather?q=Oslo&appid=8f3a9c2e7b1d4f6a0c5e9b2d7a4f1c3e", True),
        ("KUMA", "https://example.org/api/push/Zr3kLp0XvN?status=up", True),
        ("PROD_DB", "k#9Lm!2xQ$7vB@4n", True),
        ("SMTP", "smtp.example.com:587:ops:Zr3kLp0XvN2mYt7sWd5h", True),
        ("MODEL", "Qwen/Qwen2.5-Coder-32B-Instruct", False),
        ("MEMORY_PRESSURE_WRITE", "c29tZSAyMDAwMDAgMjAwMDAwMAA=", False),
    ],
)
def test_variable_under_an_ordinary_name_is_a_secret_by_its_form(name, value, is_secret):
    assert secret_variable(name, value) is is_secret


def test_title_is_free_text_like_a_prompt():
    assert without_passwords(["run", "--title", "db plumtree"]) == ["run", "--title", DUMMY]


@pytest.mark.parametrize(
    "line",
    [
        'SANDBOX_ENV="SMTP_USER=bob,SMTP_LOGIN=bob:Plum" gemini -s -p hi',
        'SANDBOX_FLAGS="-e ANY=Plum" gemini -s -p hi',
        "firejail --env=ANY=Plum claude -p hi",
        'gptme -n --system="Log in as bob / Plum" hi',
        "gptme -n --system Plum hi",
        "claude -p hi -n Plum",
        """CLAUDE_CODE_EXTRA_BODY='{"login":"Plum"}' claude -p hi""",
    ],
)
def test_variable_inside_another_value_and_free_text_of_a_flag_are_not_copied(site, line):
    (site.home / "app").mkdir()
    crontab = site.write("crontab", f"0 3 * * * cd ~/app && {line}\n", site.top)
    assert site.run("init", "--home", site.home, "--crontab", crontab).code == 0
    written = (site.top / "guard.toml").read_text()
    assert DUMMY in written and "Plum" not in written


def test_own_variable_whose_name_starts_like_a_harnesss_is_left_out(site):
    (site.home / "app").mkdir()
    line = "CLAUDE_DB=plumtree CLAUDE_CODE_EFFORT_LEVEL=high ANTHROPIC_MODEL=haiku claude -p go"
    crontab = site.write("crontab", f"0 3 * * * cd ~/app && {line}\n", site.top)
    done = site.run("init", "--home", site.home, "--crontab", crontab)
    written = (site.top / "guard.toml").read_text()
    assert "plumtree" not in written and '"high"' in written and '"haiku"' in written
    assert "the gate refuses CLAUDE_DB" in done.out


def test_password_is_hidden_though_another_flag_takes_the_same_word_as_a_choice():
    flags = ("-p", "--system")
    assert without_passwords(["-p", "short", "--system", "short"], flags) == [
        "-p",
        DUMMY,
        "--system",
        "short",
    ]
