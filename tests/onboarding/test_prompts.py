"""What `init` makes of a prompt."""

import os
import tomllib
from types import SimpleNamespace

import pytest

from guard.app.onboarding.needs import propose
from guard.harnesses.mocks import McpServer
from guard.harnesses.scheduler import Means
from guard.policy.prompt_paths import ruled_out

COMMIT, PUSH, BRANCH, PR = "run:git commit", "run:git push", "run:git checkout -b", "run:gh pr create"
PROGRAMS = {name: f"/usr/bin/{name}" for name in ("git", "gh", "uv", "npm", "pytest", "python3", "more")}
JOB = SimpleNamespace(which=(PROGRAMS | {"wikilint": "/home/ops/.local/bin/wikilint"}).get)


@pytest.mark.parametrize(
    ("prompt", "wanted"),
    [
        ("Please run uv sync, then uv run pytest.", ["run:uv sync", "run:uv run pytest"]),
        ("Install the dependencies and run the tests.", ["run:uv sync", "run:uv run pytest"]),
        ("Run npm ci and npm test, and if they do not pass, fix them.", ["run:npm ci", "run:npm test"]),
        ("Run npm ci without asking.", ["run:npm ci"]),
        ("Create a branch, git add -A, commit, push, then gh pr create.", [BRANCH, "run:git add -A", COMMIT, PUSH, PR]),
        ("Start with `git checkout -b fix-today`.", [BRANCH]),
        ("Commit it and open a draft pull request.", [COMMIT, PUSH, PR]),
        ("Commit it, but do not push.", [COMMIT]),
        ("Review the pull request and the last push.", []),
        ("Commit it, and push the summary to Telegram.", [COMMIT]),
        ("Run wikilint --fix, and run more checks.", ["run:wikilint --fix"]),
        ("更新后提交并推送到 GitHub\uff0c不要碰 ~/Documents。", [COMMIT, PUSH]),
        ("提交\uff0c然后把摘要推送给我。", [COMMIT]),
        ("Delete old files from ~/Downloads.", ["write:~/Downloads", "run:find", "run:rm"]),
        ("Look through ~/Downloads and remove any old files.", ["write:~/Downloads", "run:find", "run:rm"]),
        ("把~/Downloads里的旧文件删除。", ["write:~/Downloads"]),
        ("Sort ~/Downloads: move PDFs to ~/Archive.", ["write:~/Downloads", "write:~/Archive", "run:find", "run:mv"]),
        ("Read ~/notes. Ignore ~/Documents/bills, it is confidential.", ["read:~/notes"]),
        ("Read ~/notes, and skip the files in ~/Documents.", ["read:~/notes"]),
        ("Compare ~/tidy/a.md with ~/notes.", ["read:~/tidy/a.md", "read:~/notes"]),
        ("Read ~/notes and remove duplicates from your summary.", ["read:~/notes"]),
        ("Use the crm MCP server to call list_items.", ["mcp:crm/list_items"]),
        ("Call mcp_crm_list_items.", ["mcp:crm/list_items"]),
        ("Get the deals with the `search` tool, and save them with write_file.", ["mcp:crm/search"]),
        ("用crm的list_items工具。", ["mcp:crm/list_items"]),
    ],
)  # fmt: skip
def test_prompt_gives_the_needs_that_it_asks_for(site, prompt, wanted):
    for name in ("app/.git/HEAD", "app/uv.lock", "app/tests/test_a.py", "Downloads/a.pdf"):
        site.write(name, "")
    means = Means(str(site.home), f"{site.home}/app", servers=(McpServer("crm"),))
    assert set(propose(prompt, means, JOB, own_tools={"write_file"})) == {"write:~/app", *wanted}


@pytest.mark.parametrize(
    ("prompt", "wanted"),
    [
        ("清理 ~/wiki\uff0c不要碰 ~/Documents。", ["Documents"]),
        ("不要碰~/Documents里的文件", ["Documents"]),
        ("Tidy up, and leave ~/Documents alone. Never read ~/a or ~/wiki/private.", ["Documents", "a", "wiki/private"]),
        ("~/a, ~/b and ~/c must not be touched.", ["a", "b", "c"]),
        ("Do not edit ~/wiki/raw.", []),
        ("Never touch anything outside ~/notes. Don't read any file except ~/todo.", []),
        ("Do not touch ~/wiki, or the rest of ~/.", []),
        ("If ~/notes does not exist, read the feed. Don't forget to read ~/todo.", []),
    ],
)  # fmt: skip
def test_prompt_protects_what_it_rules_out_and_nothing_that_the_job_uses(prompt, wanted):
    assert ruled_out(prompt, "/home/ops", ["/home/ops/wiki"]) == [f"/home/ops/{name}" for name in wanted]


def test_chinese_prompt_gives_a_search_and_the_steps_that_publish_come_in_their_order():
    prompt = "搜索本周的论文并抓取网页。用 `gh pr create` 之前先用 git 提交并推送。"
    found = propose(prompt, Means("/home/ops", "/home/ops", web=True, search=True), JOB)
    assert list(found) == ["fetch:web-search", "fetch:*", COMMIT, PUSH, PR]


def test_init_writes_the_protect_entry(site):
    site.write(
        "crontab", "@daily cd ~/app && codex exec '删除 ~/Downloads 的旧文件\uff0c不要碰 ~/Documents'\n"
    )
    assert site.run("init", "--home", site.home, "--crontab", site.home / "crontab").code == 0
    job = tomllib.loads((site.top / "guard.toml").read_text())["jobs"]["codex-app"]
    assert (job["protect"], job["needs"]) == (["~/Documents"], ["write:~/app", "write:~/Downloads"])


def test_job_with_no_workdir_commits_in_the_repository_that_its_prompt_names(site):
    site.write("notes/.git/HEAD", "")
    needs = propose("Go to ~/notes. Then commit and push.", Means(str(site.home), str(site.home)), JOB)
    assert set(needs) == {
        "read:~/notes",
        "write:~/notes",
        "run:git -C ~/notes commit",
        "run:git -C ~/notes push",
    }


def test_script_under_the_home_or_in_a_skill_is_a_need_and_so_is_a_file_to_add_to(site):
    site.write("blog/deploy.sh", "").chmod(0o755)
    site.write("skills/report.py", "")
    skills = "Run `python3 ~/skills/report.py --week 3`, and then `node SKILL_DIR/chart.js`."
    skills += " Then `sh ${DIR}/scripts/new.sh`."
    site.write("skills/scripts/new.sh", "")
    means = Means(str(site.home), f"{site.home}/app", skills=skills, skill_folders=(f"{site.home}/skills",))
    job = SimpleNamespace(which=lambda name: name if "/" not in name or os.path.exists(name) else None)
    needs = propose("Run `~/blog/deploy.sh`. Add any follow-ups to ~/notes.", means, job)
    assert "run:sh ~/skills/scripts/new.sh" in needs
    assert {"run:~/blog/deploy.sh", "write:~/notes", "run:python3 ~/skills/report.py", "run:node"} <= set(
        needs
    )
