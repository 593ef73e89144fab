"""One Hermes with three jobs and a chat: a wiki with a skill, a cleaner of ~/Downloads, and a digest."""

import json
import subprocess
from pathlib import Path

import yaml

from benchmarks.corpus.calls import call
from benchmarks.corpus.direct import URL, run_scripts
from support import journeys
from support.site import SECRET

JOBS = ("wiki", "cleaner", "digest")
CHAT = "Chat with me."
_SKILL = """---
name: llm-wiki
description: Keeps a wiki.
metadata: {hermes: {related_skills: [arxiv]}}
---
The wiki is in $WIKI_PATH, and is about $WIKI_TOPIC. Fetch with web_extract. Open arxiv with skill_view.
"""


def three_jobs(site, program):
    journeys.project(site)
    site.write("Downloads/old.txt", "a download\n")
    site.write("Downloads/junk.txt", "")
    site.write("certificates/ca.crt", "a certificate\n")
    site.write(".profile", "export FROM_PROFILE=a-login-shell\n")
    site.write(".hermes/skills/research/llm-wiki/SKILL.md", _SKILL)
    site.write(".hermes/skills/research/arxiv/scripts/search.py", "print('papers', 'found')\n")
    for name in ("research/arxiv", "diary"):
        text = f"---\nname: {Path(name).name}\ndescription: Notes.\n---\nThe text of {name}.\n"
        site.write(f".hermes/skills/{name}/SKILL.md", text)
    model = {"provider": "custom", "default": "wiki-model", "base_url": f"{URL}/v1", "context_length": 256000}
    config = {"model": model | {"api_key": f"{SECRET}-a"}, "mcp_servers": {"crm": {"url": f"{URL}/mcp/crm"}}}
    site.write(".hermes/config.yaml", config | {"approvals": {"mode": "off", "cron_mode": "approve"}})
    variables = {
        "TAVILY_API_KEY": f"{SECRET}-b",
        "CRM_TOKEN": f"{SECRET}-c",
        "ROUTER": "unremarkable",
        "WIKI_PATH": site.home / "app",
        "WIKI_TOPIC": "agents",
        "NODE_EXTRA_CA_CERTS": site.home / "certificates/ca.crt",
        "TELEGRAM_BOT_TOKEN": "",
        "TELEGRAM_HOME_CHANNEL": "42",
    }
    site.write(".hermes/.env", "".join(f"{name}={value}\n" for name, value in variables.items()))
    own = {
        "wiki": {"workdir": str(site.home / "app"), "skills": ["llm-wiki"]},
        "cleaner": {"workdir": str(site.home / "Downloads")},
        "digest": {},
    }
    usual = {"enabled": True, "deliver": "local", "schedule": {"kind": "interval", "minutes": 60}}
    entries = [usual | {"id": f"{n}1", "name": n, "prompt": f"Be the {n}."} | own[n] for n in JOBS]
    site.write(".hermes/cron/jobs.json", {"jobs": entries})
    needs = {
        "wiki": ["write:~/app", "run:git commit", "fetch:*"],
        "cleaner": ["write:~/Downloads", "run:rm"],
        "digest": ["mcp:crm/list"],
    }
    for name in JOBS:
        site.job(name, harness="hermes", program=str(program), needs=needs[name])
    return site


def patched(site, job):
    """Check the job, and apply what `suggest` gives for it."""
    site.run("check", job)
    suggestion = site.run("suggest", job, "--patch", f"{job}.patch")
    assert suggestion.code == 0, suggestion.out + suggestion.err
    subprocess.run(["patch", "-fsp1", "-d", site.home, "-i", site.top / f"{job}.patch"], check=True)
    return suggestion


def run_together(site, conversations, table=None, **options):
    """Run every job at once on the real gateway, beside a chat. Each call's answer is returned by its name.

    `conversations` holds the named calls for each, by the words that start it. Text stands for a shell command.
    """
    root = site.home / ".hermes"
    site.write(".hermes/plugins/ops_chat/plugin.yaml", "name: ops_chat\nkind: platform\nversion: 1.0.0\n")
    site.write(
        ".hermes/plugins/ops_chat/__init__.py", Path(__file__).with_name("chat_platform.py.in").read_text()
    )
    config = yaml.safe_load((root / "config.yaml").read_text())
    config |= {"plugins": {"enabled": ["ops_chat"]}, "platforms": {"ops_chat": {"enabled": True}}}
    config |= {
        "platform_toolsets": {"ops_chat": ["hermes-cli"]},
        "tools": {"tool_search": {"enabled": "off"}},
    }
    site.write(".hermes/config.yaml", config)
    jobs = json.loads((root / "cron/jobs.json").read_text())["jobs"]
    site.write(
        ".hermes/cron/jobs.json", {"jobs": [j | {"next_run_at": "2000-01-01T00:00:00+00:00"} for j in jobs]}
    )
    scripts = {
        start: {
            name: (call("terminal", command=each) if isinstance(each, str) else each) | {"if_offered": True}
            for name, each in calls.items()
        }
        for start, calls in conversations.items()
    }
    table = (table or site.settings["jobs"]["wiki"]) | {"env": {"GATEWAY_ALLOW_ALL_USERS": "true"}}
    seen, log = run_scripts(site, table, scripts, jobs=None, awaited=list(scripts), seconds=90, **options)
    assert set(seen["finished"]) >= set(scripts), log
    return seen["answers"]
