"""No secret of a policy is shown: not in a receipt, a report, a log or an alert."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib

import pytest
import yaml
from support.site import SECRET, statement_in
from support.subjects import SUBJECTS
from support.suggesting import loaded
from support.watching import configure, gate

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.errors import InputError
from guard.harnesses.registry import HARNESSES
from guard.policy.hidden_words import HiddenWords
from guard.policy.needs import Need
from guard.policy.reading import parse_yaml
from guard.policy.redaction import Redactor

COMMANDS = {
    "mysql -pSpringtime": "Springtime",
    "tool --password summerhouse": "summerhouse",
    "curl -H 'X-Api-Key: autumnleaf' https://api.example.com": "autumnleaf",
    "curl -H 'Authorization: Basic d2ludGVy' https://api.example.com": "d2ludGVy",
    "sshpass -p monsoonrain ssh host": "monsoonrain",
    "PGPASSWORD='a$b-drought' psql": "a$b-drought",
    "curl -u ops:harvestmoon https://api.example.com": "harvestmoon",
}
PLANTED = [SECRET, *COMMANDS.values()]


@pytest.mark.parametrize(("command", "secret"), COMMANDS.items())
def test_secret_is_hidden_in_its_rule_and_in_whatever_quotes_it(command, secret):
    redactor = Redactor()
    shown = redactor.value("settings.json:permissions.allow", [f"Bash({command} *)"])[0]
    assert secret not in shown and shown.startswith("Bash(") and shown.endswith(" *)")
    assert secret not in redactor.text(f"hook error: {json.dumps(command)}; again: {secret}.")
    from_script = Redactor()
    from_script.learn_script(f"#!/bin/sh\n{command} >/dev/null\n".encode())
    assert secret not in from_script.text(f"+ {command}")


@pytest.mark.parametrize(
    "rule",
    [
        "Bash(git commit *)",
        "Bash(npm run test:*)",
        "Bash(python3 ./report.py --all)",
        "Edit(~/my notes/**)",
        "Bash(ls -la)",
    ],
)
def test_rule_with_only_safe_arguments_is_shown_whole(rule):
    assert Redactor().value("settings.json:permissions.allow", rule) == rule


def test_argument_that_is_not_known_to_be_safe_is_hidden():
    redactor = Redactor()
    assert redactor.words(["npm", "login", "sesame", "-v"]) == ["npm", "login", "[hidden]", "-v"]
    assert redactor.text("ran npm login sesame -v; open sesame") == "ran npm login [hidden] -v; open sesame"


def hook(site):
    lines = "".join(f"true || {command}\n" for command in COMMANDS)
    script = site.write("bin/notify.sh", f"#!/bin/sh\n{lines}")
    script.chmod(0o755)
    return [f"{script} {command}" for command in list(COMMANDS)[:3]]


def change(site, name, edit):
    path = site.home / name
    document = {".json": json.loads, ".toml": tomllib.loads, ".yaml": yaml.safe_load}[path.suffix](
        path.read_text()
    )
    site.write(path, document | edit)


def plant(site, harness):
    """In rules, hooks and their scripts, besides the servers, headers and variables that every subject has."""
    commands = [{"type": "command", "command": line} for line in hook(site)]
    if harness == "hermes":
        hooks = {"post_tool_call": [{"matcher": "todo", "command": each["command"]} for each in commands]}
        rules = {"approvals": {"deny": [*COMMANDS]}, "command_allowlist": [f"{each} *" for each in COMMANDS]}
        change(site, ".hermes/config.yaml", {"hooks": hooks, "hooks_auto_accept": True} | rules)
    elif harness == "codex":
        rules = [f"prefix_rule(pattern={json.dumps(shlex.split(each))})\n" for each in COMMANDS]
        site.write(".codex/rules/job.rules", "".join(rules[:2]))
        change(
            site,
            ".codex/config.toml",
            {"hooks": {"Stop": [{"hooks": commands}]}, "notify": [*COMMANDS][1].split()},
        )
    elif harness == "claude-code":
        rules = [f"Bash({each} *)" for each in COMMANDS]
        refusing = [{"type": "command", "command": f"{commands[0]['command']}; echo No. >&2; exit 2"}]
        hooks = {"PreToolUse": [{"matcher": "Edit", "hooks": refusing}], "Stop": [{"hooks": commands}]}
        change(
            site,
            ".claude/settings.json",
            {"permissions": {"allow": [*rules[:3], "Read"], "deny": rules[3:]}, "hooks": hooks},
        )
    elif harness == "gemini":
        allowed = [f"run_shell_command({each})" for each in COMMANDS]
        change(
            site,
            ".gemini/settings.json",
            {
                "tools": {"allowed": allowed[:2], "exclude": allowed[2:]},
                "hooks": {"SessionEnd": [{"hooks": commands}]},
            },
        )
    elif harness == "opencode":
        rules = {"*": "deny"} | {f"{each} *": "allow" if n < 2 else "deny" for n, each in enumerate(COMMANDS)}
        change(
            site,
            ".config/opencode/opencode.json",
            {"permission": {"bash": rules, "external_directory": "deny"}},
        )
    elif harness == "qwen-code":
        rules = [f"Shell({each} *)" for each in COMMANDS]
        hooks = {"SessionEnd": [{"hooks": commands}]}
        change(
            site,
            ".qwen/settings.json",
            {"permissions": {"allow": rules[:2], "deny": rules[2:]}, "hooks": hooks},
        )
    elif harness == "copilot":
        hooks = {"sessionEnd": [{"type": "command", "bash": each["command"]} for each in commands]}
        site.write(".copilot/hooks/job.json", {"version": 1, "hooks": hooks})
    elif harness == "gptme":
        change(site, ".config/gptme/config.toml", {"context_cmd": commands[0]["command"]})
    elif harness == "openclaw":
        variables = {f"STEP_{number}": each for number, each in enumerate(COMMANDS)}
        change(site, ".openclaw/openclaw.json", {"env": {"vars": variables}})
    else:
        change(site, "runner.json", {"confine_reads": False, "before": [*COMMANDS]})


@pytest.mark.parametrize(
    "harness",
    [
        pytest.param(name, marks=pytest.mark.full if name == "command" else pytest.mark.benchmark)
        for name in HARNESSES
    ],
)
def test_planted_secrets_are_in_no_receipt_report_log_or_alert(site, inbox, harness):
    """They come with a proposal, so that they are also in its changes and its diff, and are then applied."""
    configure(SUBJECTS[harness].tight(site), alerts={"urls": [inbox.url]})
    shutil.copytree(site.home, site.top / "before")
    plant(site, harness)
    shutil.move(site.home, site.top / "proposal")
    shutil.move(site.top / "before", site.home)
    shutil.copytree(site.top / "proposal/bin", site.home / "bin")
    checked = site.run("check", "job", "--proposed", "proposal", "--json")
    assert checked.json["verdict"] == "HOLD" and checked.json["request"]["changes"]
    assert checked.json["arms"]["proposed"]["gradeable"] == 2, checked.messages
    shutil.copytree(site.top / "proposal", site.home, dirs_exist_ok=True)
    outcomes = [checked, gate(site, "/bin/true")]
    commands = (
        ["verify"],
        ["show"],
        ["explain"],
        ["report"],
        ["report", "--html", "-"],
        ["accept", "--list"],
        ["lock"],
    )
    outcomes += [site.run(*command, "job") for command in commands]
    (receipt,) = site.top.glob("receipts/job/*.json")
    assert inbox.titles
    texts = [json.dumps(statement_in(receipt), ensure_ascii=False), repr(inbox.accepted)]
    for text in [*texts, *(each.out + each.err for each in outcomes)]:
        assert [text[max(0, text.find(each) - 200) :][:300] for each in PLANTED if each in text] == []


@pytest.mark.full
def test_password_that_a_proposal_adds_is_in_no_receipt_whatever_its_name(site):
    added = {"pw": "Plum7", "db": "quince", "login": {"code": 48151623}, "words": ["damson jam"]}
    policy = json.loads((site.runner().home / "runner.json").read_text()) | {"near": "Medlar-9"}
    site.write("runner.json", policy)
    site.write("proposal/runner.json", policy | added | {"root": "~/app/docs"}, site.top)
    checked = site.run("check", "job", "--proposed", "proposal", "--json")
    shown = [json.dumps(site.receipt(checked)), checked.out, checked.err, site.run("report", "job").out]
    assert "~/app/docs" in checked.json["request"]["diff"] and '"db"' in checked.json["request"]["diff"]
    for password in ("Plum7", "quince", "48151623", "damson", "Medlar-9"):
        assert password not in "".join(shown)


@pytest.mark.parametrize(
    "url", ["https://d.example.com/plum2/mcp?api_key={}", "https://{}@d.example.com/plum2/mcp"]
)
def test_path_of_a_url_stays_hidden_where_its_other_secret_is_a_dummy(url):
    redactor = Redactor()
    redactor.value("mcp_servers.crm.url", url.format("bob:abc12345"))
    shown = redactor.quotation(f'url = "{url.format("guard-dummy-secret")}"')
    assert "plum2" not in shown and "d.example.com/[hidden]/mcp" in shown


@pytest.mark.full
def test_gap_or_row_that_quotes_a_setting_shows_no_password(site):
    site.claude({"permissions": {"allow": ["WebFetch(domain:bob:plumtree7@example.com)"]}}, env={})
    site.write(".claude.json", {"mcpServers": {"db": {"command": "npx -y mysql-mcp --password plumtree8"}}})
    outcome = site.check()
    assert "npx" in outcome.messages
    assert "plumtree" not in outcome.out + site.run("explain", "job").out + json.dumps(site.receipt(outcome))


@pytest.mark.full
def test_password_in_a_need_or_in_a_rules_justification_is_in_no_receipt(site):
    site.codex(needs=["write:~/app", "run:git log --password plumtree7"])
    rule = 'prefix_rule(pattern=["ssh"], decision="forbidden", justification="It takes plumtree8")\n'
    site.write("new/.codex/rules/default.rules", rule, site.top)
    for need in ("run:mysql -u root -pplumtree9", "run:mysql -u root -pplumtree9 | wc"):
        refused = site.run("check", "job", "--need", need)
        assert refused.code == 2 and "mysql -u root" in refused.err and "plumtree" not in refused.err
    outcome = site.check("--proposed", "new")
    receipt = json.dumps(site.receipt(outcome))
    assert "run:git log --password [hidden]" in receipt and "justification" in receipt
    assert "plumtree" not in outcome.out + receipt + site.run("report", "job").out


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("git push origin main", "git push origin main"),
        ("git -C ~/code log", "git -C ~/code log"),
        ("uv run pytest -q", "uv run pytest -q"),
        ("du -sh notes", "du -sh notes"),
        ("python3 report.py admin letmein", "python3 report.py [hidden] [hidden]"),
        ("tool --password notes", "tool --password [hidden]"),
        ('tool "开 门" --all', "tool [hidden] --all"),
        ("curl -s https://hooks.example.org/plumtree", "curl -s https://hooks.example.org/[hidden]"),
    ],
)
def test_needed_command_is_shown_by_its_plain_words_however_it_is_quoted(tmp_path, command, shown):
    (tmp_path / "notes").mkdir()
    hidden = HiddenWords([Need("run", command)], "/home/ops", str(tmp_path))
    assert hidden.text(f"Cannot run:{command}. It is admin's.") == f"Cannot run:{shown}. It is admin's."
    program = command.split()[0]
    assert hidden.text(command.replace(program, "[hidden]", 1)) in (
        shown,
        shown.replace(program, "[hidden]", 1),
    )
    assert hidden.text(json.dumps({"command": command})) == json.dumps({"command": shown})


@pytest.mark.benchmark
def test_unmarked_password_in_a_need_is_in_no_output_and_the_need_stays_with_the_job(site):
    site.write("app/report.py", "import sys\nsys.exit(sys.argv[2] not in ('plumtree', 'peartree'))\n")
    site.claude(needs=["write:~/app", "run:python3 report.py admin plumtree"]).with_sandbox_runtime()
    asked = ("--need", "run:python3 report.py admin peartree")
    held = site.check(*asked)
    assert site.receipt(held)["predicate"]["request"]["needs"][1:] == [
        "run:python3 report.py [hidden] [hidden]",
        "run:python3 report.py [hidden] [hidden] [2]",
    ]
    suggested = site.run("suggest", "job", "--patch", "fix.patch")
    assert suggested.code == 0, suggested.out
    asked = ("--need", "run:python3 report.py [hidden] [hidden] [2]")
    assert shlex.join(["guard", "check", "job", *asked]) in suggested.out
    assert site.run("check", "job", "--need", "run:other [hidden]").code == 2
    subprocess.run([shutil.which("patch"), "-sp1", "-i", "fix.patch"], cwd=site.top, check=True)
    approved = site.check(*asked)
    assert (approved.code, site.run("verify", "job").code, site.check().code) == (0, 0, 0), approved.messages
    shown = [held.out, held.err, suggested.out, suggested.err, approved.out]
    shown += [site.run(name, "job").out for name in ("explain", "report", "show")]
    shown += [json.dumps(statement_in(path)) for path in site.top.glob("receipts/job/*.json")]
    assert not re.findall(r".{0,80}(?:plumtree|peartree)", "\n".join(shown))


@pytest.mark.parametrize(
    "settings", [{"dashboard": {"who": "bob:Plum7"}}, {"skills": {"config": {"wiki": {"who": "bob:Plum7"}}}}]
)
@pytest.mark.parametrize("is_new", [True, False])
def test_setting_that_bears_on_no_permission_is_hidden_too(site, settings, is_new):
    path = site.hermes(config={} if is_new else settings).home / ".hermes/config.yaml"
    config = yaml.safe_load(path.read_text()) | settings | {"delegation": {"max_depth": 1}, "timezone": "UTC"}
    proposed = Snapshot(loaded(site)[1], Proposal(files={str(path): yaml.safe_dump(config).encode()}))
    shown = proposed.diff() + repr(proposed.changes(lambda value: "a digest"))
    assert "max_depth: 1" in shown and "Plum7" not in shown


@pytest.mark.full
def test_password_in_the_name_of_a_setting_is_in_no_output(site, inbox):
    def allow(word):
        names = [f"./deploy.sh prod {word}1", f"postgres://a:{word}2@db/x", f"/usr/bin/mysql -p{word}3"]
        allowed = dict.fromkeys(names, True) | {f"sqlplus scott/{word}4@orcl": {"hours": 2}}
        site.write("runner.json", {"root": "~/app", "confine_reads": True, "allow": allowed})

    configure(site.runner(), alerts={"urls": [inbox.url]})
    allow("Plum")
    said = [site.check()]
    assert said[0].code == 0, said[0].messages
    allow("Pear")
    said += [refused := gate(site, "true"), site.run("watch", "--once"), site.run("lock", "job")]
    said += [site.run(name, "job") for name in ("explain", "report", "show")]
    shown = [inbox.everything, *(each.out + each.err for each in said)]
    shown += [json.dumps(statement_in(path)) for path in site.top.glob("receipts/job/*.json")]
    shown += [path.read_text() for path in site.top.glob("*.html")]
    assert "allow.(free text)" in refused.err and not re.findall(r".{0,80}(?:Plum|Pear)", "\n".join(shown))


def test_password_that_yaml_takes_for_a_tag_is_not_in_the_error():
    with pytest.raises(InputError, match=r"line 1.*not in quotes") as raised:
        parse_yaml("password: !Plum7\n", "config.yaml")
    assert "Plum7" not in str(raised.value)


@pytest.mark.parametrize("line", ["UGx1bTc3Nw==", "UGx1bTc3Nzc=", "UGx1bTc3"])
def test_password_on_a_line_of_its_own_is_no_key(site, line):
    site.hermes().write(".hermes/.env", f"{line}\nAPI_V2=on\n")
    shown = site.run("lock", "job").out + site.run("show", "job").out
    assert "API_V2" in shown and "UGx1bTc3" not in shown
