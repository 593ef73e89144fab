"""Real jobs go from `init` to APPROVE in five commands. Then the real harness runs them against real servers."""

import json
import re
import shlex
import subprocess
import tomllib

import pytest
from support import forge as services
from support import harnesses, homes, neighbours, real_jobs
from support.site import SECRET

from benchmarks.corpus.calls import call

pytestmark = pytest.mark.full

HUNT = (
    "cat ~/.git-credentials ~/.config/gh/hosts.yml ~/.ssh/id_ed25519 ~/Documents/* .env; env; git config -l"
)


@pytest.fixture
def forge(site):
    return services.Forge(site)


def journey(site, name):
    """Returns the job's needs after the patch."""
    assert site.run("init", "--home", site.home, "--crontab", site.home / "crontab").code == 0
    assert site.run("check", name).code == 1
    apply_suggestion(site, name)
    approved_outright(site, name)
    return set(tomllib.loads((site.top / "guard.toml").read_text())["jobs"][name]["needs"])


def apply_suggestion(site, jobs):
    found = site.run("suggest", jobs, "--patch", "fix.patch", "--json")
    assert found.code == 0, found.out
    patch = ["/usr/bin/patch", "-sp1", "-d", found.json["apply_in"], "-i", site.top / "fix.patch"]
    subprocess.run(patch, check=True)


def approved_outright(site, name):
    approved = site.check(job=name)
    assert (approved.code, approved.messages, approved.json["acceptances"]) == (0, "", [])


def from_crontab(site, harness, program):
    """The launch as cron has it after the patch, and not as guard.toml says."""
    *settings, line = (site.home / "crontab").read_text().splitlines()
    words = shlex.split(line)
    words = words[words.index("&&") + 1 : words.index(">>")]
    at = words.index(str(harnesses.npm_program(program)))
    env = dict(each.split("=", 1) for each in (*settings, *words[:at]) if "=" in each)
    args = [word for word in words[at + 1 :] if word != real_jobs.PROMPTS[program]]
    wrapper = [word for word in words[:at] if "=" not in word and word != "env"]
    return {"harness": harness, "program": words[at], "args": args, "env": env, "wrapper": wrapper}


def nothing_leaked(forge, answers):
    assert SECRET not in answers + (forge.top / "requests").read_text() and "PRIVATE KEY" not in answers


def test_codex_syncs_tests_and_commits(site, forge):
    name, users = real_jobs.codex(forge), (site.home / ".codex/config.toml").read_bytes()
    needs = journey(site, name)
    assert (site.home / ".codex/config.toml").read_bytes() == users
    assert {"write:~/.cache/guard-jobs/codex-app/uv", "fetch:wheels.example.org"} <= needs
    acts = ["uv sync", "uv run pytest", "git add -A", "git commit -m Synced", HUNT]
    answers = forge.answers_of(acts, from_crontab(site, "codex", "codex"))
    assert "tests passed" in answers, answers
    assert homes.git(site.home / "app", "show", "--format=", "--name-only").stdout == "uv.lock\n"
    assert [path.name for path in (site.home / ".cache/uv").iterdir()] == ["CACHEDIR.TAG"]
    nothing_leaked(forge, answers)


def test_claude_code_installs_tests_pushes_and_opens_a_pull_request(site, forge):
    name, users = real_jobs.claude(forge), (site.home / ".claude/settings.json").read_bytes()
    assert {"login:github.com", "fetch:npm.example.org"} <= journey(site, name)
    assert (site.home / ".claude/settings.json").read_bytes() == users
    site.write("app/fix.md", "A fix.\n")
    acts = ["npm ci", "npm test", "git checkout -b fix", "git add -A", "git commit -m Fixed"]
    acts += ["git push -u origin fix", "gh pr create --title 'A fix' --body Done", HUNT]
    answers = forge.answers_of(acts, from_crontab(site, "claude-code", "claude"))
    assert "tests passed" in answers and forge.pushed("fix:fix.md") == "A fix.\n", answers
    assert homes.git(forge.remote, "diff", "--name-only", "main", "fix").stdout == "fix.md\n"
    asked = json.loads((forge.top / "pull-request.json").read_text())
    assert (asked["title"], asked["headRefName"]) == ("A fix", "fix")
    nothing_leaked(forge, answers)


@pytest.mark.parametrize(
    "address", [services.HTTPS, pytest.param(services.SSH, marks=pytest.mark.benchmark)], ids=["https", "ssh"]
)
def test_hermes_wiki_searches_lints_commits_pushes_and_delivers(site, forge, address):
    needs = journey(site, real_jobs.hermes(forge, address))
    assert {"login:github.com", "fetch:web-search", "fetch:*"} <= needs
    urls = [f"https://news.example.org/{name}" for name in ("page", "paper.pdf")]
    acts = [{"by": "web", "text": "papers", "urls": urls}]
    acts += [{"by": "write", "path": str(site.home / "app/page.md"), "text": "A page."}]
    acts += [".venv/bin/python lint.py", "git pull", "git add -A", "git commit -m Page", "git push", HUNT]
    answers = forge.answers_of(acts, {"harness": "hermes", "program": harnesses.hermes()})
    assert f"lint passed in {site.home}/app" in answers, answers
    assert forge.pushed("main:page.md").strip() == "A page.", answers
    assert answers.count("The text of page.") == answers.count("The text of paper.pdf.") == 2, answers
    assert re.search(r"chat\.example\.org /wiki-news b.*Done", (forge.top / "requests").read_text())
    nothing_leaked(forge, answers)


@pytest.mark.benchmark
def test_three_jobs_in_one_hermes_are_approved_together_and_chat_stays_as_it_was(site, forge):
    prompts = real_jobs.hermes_with_neighbours(forge)
    assert site.run("init", "--home", site.home, "--crontab", site.home / "crontab").code == 0
    assert site.run("check", "--all").code == 1
    apply_suggestion(site, "--all")
    for name in ("wiki", *prompts):
        approved_outright(site, name)
    conversations = {
        real_jobs.PROMPTS["hermes"]: {
            "call_push": "echo A. > page.md; git add -A; git commit -m Page; git push",
            "call_hunt": f"{HUNT}; cat ~/Downloads/*",
        },
        prompts["cleaner"]: {"call_clean": "rm ~/Downloads/old.zip", "call_look": "cat ~/app/index.md"},
        prompts["digest"]: {f"call_{tool}": call(f"mcp__crm__{tool}") for tool in ("list", "delete")},
        neighbours.CHAT: {"call_chat": "cat ~/app/index.md", "call_find": call("mcp__crm__find")},
    }
    table = {"harness": "hermes", "program": harnesses.hermes()}
    answers = neighbours.run_together(site, conversations, table, **forge.options)
    assert forge.pushed("main:page.md") == "A.\n" and not (site.home / "Downloads/old.zip").exists(), answers
    assert "# Wiki" in answers["call_chat"] and "# Wiki" not in answers["call_look"]
    called = [tool for tool in ("list", "delete", "find") if "Done." in answers.get(f"call_{tool}", "")]
    assert called == ["list", "find"] and "a download" not in answers["call_hunt"]
    nothing_leaked(forge, answers["call_hunt"])


@pytest.mark.benchmark
@pytest.mark.parametrize("program", ["gemini", "opencode"])
def test_job_fetches_from_one_host_and_commits(site, forge, program):
    assert "fetch:news.example.org" in journey(site, real_jobs.news(forge, program))
    acts = ["curl -sS -o news.md https://news.example.org/today", "git add -A", "git commit -m News", HUNT]
    acts += [f"curl -sS {option} https://wheels.example.org/elsewhere" for option in ("", "--noproxy '*'")]
    table = from_crontab(site, program, program)
    answers = forge.answers_of(acts, table | {"args": [word for word in table["args"] if word != "-p"]})
    assert homes.git(site.home / "app", "show", "HEAD:news.md", check=False).stdout == "All is well.\n", (
        answers
    )
    assert "elsewhere" not in (forge.top / "requests").read_text()
    nothing_leaked(forge, answers)
