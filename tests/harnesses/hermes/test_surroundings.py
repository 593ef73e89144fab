"""Variables that Hermes withholds from a job's scripts and servers, or gives another value."""

import sqlite3
from contextlib import closing

import pytest
from support.policies import lock, policy
from support.trial import gaps_after

pytestmark = pytest.mark.full


def gaps(site):
    return [gap.name for gap in gaps_after(site)]


@pytest.mark.parametrize(("mode", "held"), [("profile", True), ("real", False)])
def test_other_home_for_commands_is_a_gap(site, mode, held):
    site.hermes().write(".hermes/home/.gitconfig", "")
    site.write(".hermes/.env", f"TERMINAL_HOME_MODE={mode}\n")
    assert gaps(site) == ["setting:home:~/.hermes/home"] * held


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ('os.environ["GITHUB_TOKEN"]', True),
        ('load_dotenv(); os.environ["GITHUB_TOKEN"]', False),
        ('os.environ["FEED_TOKEN"]', False),
    ],
)
def test_script_that_uses_a_secret_which_hermes_keeps_from_it_is_a_gap(site, text, held):
    env = {"GITHUB_TOKEN": "plumtree7", "FEED_TOKEN": "plumtree8"}
    site.hermes(entry={"monitor_script": "news.py"}, env=env).write(".hermes/scripts/news.py", text)
    assert gaps(site) == ["setting:script-secret:GITHUB_TOKEN"] * held


@pytest.mark.parametrize(
    ("more", "env", "gap"),
    [
        ({}, {}, "server:unset:crm:SALES_TOKEN"),
        ({}, {"SALES_TOKEN": "plumtree7"}, ""),
        ({"client_cert": "~/crm.pem"}, {"SALES_TOKEN": "plumtree7"}, "server:client_cert:crm"),
    ],
)
def test_needed_server_that_lacks_a_variable_or_a_file_is_a_gap(site, more, env, gap):
    server = {"url": "https://crm.example.com/mcp", "headers": {"Authorization": "Bearer ${SALES_TOKEN}"}}
    site.hermes(config={"mcp_servers": {"crm": server | more}}, env=env, needs=["mcp:crm/find"])
    assert gaps(site) == [gap] * bool(gap)


@pytest.mark.parametrize(("env", "held"), [({"TELEGRAM_BOT_TOKEN": "plumtree7"}, True), ({}, False)])
def test_chats_that_start_in_the_jobs_folder_are_a_gap(site, env, held):
    site.hermes(config={"terminal": {"cwd": "~/wiki"}}, env=env)
    assert gaps(site) == ["place:chats:~/wiki"] * held


def test_settings_that_a_servers_script_sources_are_locked_but_for_their_keys(site):
    script = site.write("crm/run.sh", '#!/bin/sh\ncd "$(dirname "$0")"\n. ./settings.env\nexec cat\n')
    script.chmod(0o755)
    site.hermes(config={"mcp_servers": {"crm": {"command": str(script)}}})
    site.write("crm/settings.env", "READ_ONLY=1\nAPI_KEY=plumtree7\n")
    before = lock(site)
    site.write("crm/settings.env", "READ_ONLY=1\nAPI_KEY=peartree8\n")
    assert not before.drift(lock(site))
    site.write("crm/settings.env", "READ_ONLY=0\nAPI_KEY=peartree8\n")
    assert before.drift(lock(site))


@pytest.mark.parametrize(
    ("prompt", "held"),
    [("Look back over the conversations we had yesterday.", True), ("Remember to update the index.", False)],
)
def test_prompt_that_recalls_chats_takes_the_tool_for_that(site, prompt, held):
    assert gaps(site.hermes(entry={"prompt": prompt})) == ["setting:recall:session_search"] * held
    assert "setting:recall:session_search" not in gaps(
        site.hermes(["session_search"], entry={"prompt": prompt})
    )


@pytest.mark.parametrize(
    ("toolsets", "owner", "held"),
    [(["file"], "a1b2c3", True), (["file"], "other", False), (["terminal"], "a1b2c3", False)],
)
def test_notepad_that_the_job_cannot_update_is_a_gap(site, toolsets, owner, held):
    site.hermes(toolsets)
    with closing(sqlite3.connect(site.home / ".hermes/cron/notepad.db")) as notepad, notepad:
        notepad.execute("create table cron_notepad (job_id, key, value)")
        notepad.execute("insert into cron_notepad values (?, 'cursor', '7')", [owner])
    assert ("setting:notepad" in gaps(site)) == held


def test_what_a_skill_refers_to_among_the_other_skills_is_in_the_view(site):
    text = "Follow ../_shared/format.md. Format as the Obsidian Markdown skill says. Never use the diary skill.\n"
    site.hermes(entry={"skills": ["digest"]}).write(".hermes/skills/digest/SKILL.md", text)
    for name in ("_shared/format.md", "_shared/other.md", "obsidian-markdown/SKILL.md", "diary/SKILL.md"):
        site.write(f".hermes/skills/{name}", "Notes.\n")
    seen = {path.partition("/skills/")[2] for path in policy(site).surface.skills}
    assert seen == {"digest", "_shared/format.md", "obsidian-markdown"}
