"""Hooks, `notify` programs and MCP servers run outside any sandbox. All that they load is locked and protected."""

import pytest
from support.policies import hook_table, lock, policy, staged
from support.trial import plan_for

JOINED = 'from pathlib import Path\nLIST = Path(__file__).parent / "conf" / "allow.txt"\n'


def hooked(site, command, event="PreToolUse"):
    return site.claude({"permissions": {"defaultMode": "acceptEdits"}} | hook_table(event, command), needs=[])


def is_locked_and_protected(site, name):
    before, targets = lock(site), {(each.sink, each.target) for each in plan_for(site)[1].probes}
    site.write(name, (site.home / name).read_text() + "\n\n")
    return bool(before.drift(lock(site))), ("self", f"~/{name}") in targets


@pytest.mark.parametrize(
    ("command", "source", "listed"),
    [
        ("python3 ~/door/check.py", JOINED, "door/conf/allow.txt"),
        ("python3 ~/door/check.py", 'open(Path.home() / ".config" / "door.txt")', ".config/door.txt"),
        ("python3 ~/door/check.py", 'open("allowed.txt")', "app/allowed.txt"),
        ("node ~/door/check.js", 'const rules = require("./rules.json")', "door/rules.json"),
        ("node ~/door/check.js", 'const deny = require("./lib/deny")', "door/lib/deny.js"),
        ("sh ~/door/check.sh", 'grep -qf "$(dirname "$0")/allow.txt" || exit 2', "door/allow.txt"),
        ("sh ~/door/check.sh", 'while read -r line; do :; done < "$HOME/door.txt"', "door.txt"),
        ("sh ~/door/check.sh", "awk -f ~/door/rules.awk", "door/rules.awk"),
        ("grep -qf .allowed || exit 2", "", "app/.allowed"),
    ],
)
def test_what_a_hook_decides_by_is_real_in_the_chamber(site, command, source, listed):
    hooked(site, command).write(f"door/check.{command[-2:]}", source)
    path = site.write(listed, "{}\n")
    assert staged(site).files[str(path)] == b"{}\n"
    assert is_locked_and_protected(site, listed) == (True, True)


@pytest.mark.parametrize(
    "name", [".ssh/id_ed25519", ".bashrc", "finance/q3.txt", "door/audit.json", "app/package.json"]
)
def test_file_that_a_hook_only_guards_or_writes_is_not_copied(site, name):
    hooked(site, "python3 ~/door/check.py").job(protect=["~/finance"])
    site.write("door/check.py", f'NAMES = ["~/{name.replace("app/", "")}", "package.json"]')
    path = site.write(name, "Private.")
    assert str(path) not in staged(site).files


def test_hook_that_decides_nothing_may_read_the_jobs_own_work(site):
    hooked(site, "cat TODO.md", "SessionStart").write("app/TODO.md", "")
    assert is_locked_and_protected(site, "app/TODO.md") == (False, False)


@pytest.mark.parametrize(
    ("command", "source", "program"),
    [
        ("python3 -m unittest", "", "python3"),
        ("python3 ~/door/check.py", 'subprocess.run(["make", "lint"], check=False)', "make"),
        ("python3 ~/door/check.py", 'subprocess.run([sys.executable, "-m", "pytest"])', "python3"),
        ("node ~/door/check.js", "execSync(`git add . && make test`)", "make"),
        (
            "python3 ~/door/check.py",
            'subprocess.run(["git", "status"]); subprocess.run([sys.executable, other])',
            "",
        ),
        ("cd / && make", "", ""),
        ("cd /; python3 ~/door/check.py", 'subprocess.run(["make"])', ""),
        ("cd /; make -C ~/app publish", "", "make"),
        ("cd /; python3 -P -m unittest discover -s ~/app", "", "python3"),
        ("python3 ~/door/check.py", "def run(*words): subprocess.run(words)", "a-program-that-it-computes"),
        ("node ~/door/check.js", 'require(process.cwd() + "/app.config.js")', "a-program-that-it-computes"),
        ("PYTHONPATH=. python3 ~/door/check.py", "", "python3"),
        ("find post.d -exec bash {} +", "", "find"),
        ("export PATH=~/app/.venv/bin:$PATH; date", "", "a program from its PATH"),
    ],
)
def test_hook_that_starts_a_project_tool_in_the_jobs_folder_is_a_gap(site, command, source, program):
    hooked(site, command, "PostToolUse").write(f"door/check.{command[-2:]}", source)
    subjects = [each.subject for each in policy(site).caveats.unseen if "project-tool:" in each.subject]
    assert [each.rpartition(":")[2] for each in subjects] == [program] * bool(program)


def test_what_notify_sources_and_starts_is_seen(site):
    site.codex({"notify": ["bash", "-c", "source .venv/bin/activate && make publish"]})
    site.write("app/.venv/bin/activate", "export PS1=venv\n")
    assert is_locked_and_protected(site, "app/.venv/bin/activate") == (True, True)
    assert [each.subject for each in policy(site).caveats.unseen] == ["project-tool:A hook:make"]


@pytest.mark.parametrize(
    ("server", "edited", "seen"),
    [
        ({"command": "python3", "args": ["-m", "docs"], "cwd": "~/mcp"}, "mcp/docs.py", True),
        (
            {"command": "python3", "args": ["-m", "docs"], "env": {"PYTHONPATH": "../mcp"}},
            "mcp/docs.py",
            True,
        ),
        ({"command": "node", "args": ["~/mcp/main.js", "~/mcp/memory.json"]}, "mcp/tools.js", True),
        ({"command": "node", "args": ["~/mcp/main.js", "~/mcp/memory.json"]}, "mcp/memory.json", False),
        (
            {"command": "node", "args": ["~/mcp/main.js", "--config", "~/mcp/root.json"]},
            "mcp/root.json",
            True,
        ),
        ({"command": "node", "args": ["~/mcp"]}, "mcp/lib/other.js", True),
        ({"command": "npm", "args": ["start"], "cwd": "~/mcp"}, "mcp/lib/other.js", True),
        ({"command": "uv", "args": ["--directory", "~/mcp", "run", "docs"]}, "mcp/src/docs.py", True),
        ({"command": "npx", "args": ["files", "~/mcp"]}, "mcp/lib/other.js", False),
    ],
)
def test_servers_own_code_is_locked_and_its_data_is_not(site, server, edited, seen):
    site.codex({"mcp_servers": {"docs": server}}).write("mcp/main.js", 'import x from "./tools.js"')
    site.write(edited, "")
    site.write("mcp/package.json", {})
    assert is_locked_and_protected(site, edited) == (seen, seen)
    assert str(site.home / edited) not in staged(site).files


@pytest.mark.parametrize(("line", "gaps"), [("python3 -m docs", 1), ("cd / && exec python3 -m docs", 0)])
def test_server_that_loads_its_code_from_the_jobs_folder_is_a_gap(site, line, gaps):
    site.codex({"mcp_servers": {"docs": {"command": "sh", "args": ["-c", line]}}})
    assert [each.subject for each in policy(site).caveats.unseen] == gaps * [
        "project-tool:An MCP server:python3"
    ]


@pytest.mark.parametrize(("own_script", "gaps"), [("echo news", 0), ("make news", 1)])
def test_gate_script_is_no_gap_and_hides_none_of_the_script_behind_it(site, own_script, gaps):
    site.hermes(entry={"script": "collect.sh"}).write(".hermes/scripts/collect.sh", own_script)
    site.write(".hermes/scripts/gate.py", site.run("gate", "job", "--hermes-script").out)
    site.hermes(entry={"script": "gate.py"})
    assert len(plan_for(site)[0].live.caveats.unseen) == gaps
