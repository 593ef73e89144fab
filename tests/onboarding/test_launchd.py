import plistlib
import tomllib

import pytest
from support.site import SECRET

from guard.app.launches.launchd import read_launch_agents


def agent(site, name, fmt=plistlib.FMT_XML, **keys):
    return site.write(f"Library/LaunchAgents/{name}.plist", plistlib.dumps({"Label": name} | keys, fmt=fmt))


def test_init_finds_a_launch_agent_as_it_finds_a_crontab_line(site):
    (site.home / "app").mkdir()
    agent(
        site,
        "com.example.fix",
        ProgramArguments=["/opt/none/codex", "exec", "-c", "a=$b 'c'", "Fix it; now"],
        WorkingDirectory=str(site.home / "app"),
        EnvironmentVariables={"CODEX_HOME": "/srv/codex", "OPENAI_API_KEY": SECRET},
    )
    outcome = site.run("init", "--home", site.home)
    text = (site.top / "guard.toml").read_text()
    job = tomllib.loads(text)["jobs"]["codex-app"]
    assert (job["workdir"], job["args"]) == ("~/app", ["exec", "-c", "a=$b 'c'"])
    assert job["env"]["CODEX_HOME"] == "/srv/codex"
    assert "From ~/Library/LaunchAgents/com.example.fix.plist" in text
    assert SECRET not in text + outcome.out


def test_a_binary_plist_that_starts_a_shell_is_looked_into(site):
    words = ["name", "-lc", "claude -p go; cd ~/app && gemini -p go"]
    agent(site, "a", plistlib.FMT_BINARY, Program="/bin/zsh", ProgramArguments=words)
    jobs, notes = read_launch_agents(str(site.home))
    assert [(job.launch.harness.name, job.shell.cwd) for job in jobs] == [
        ("claude-code", "/"),
        ("gemini", f"{site.home}/app"),
    ]
    assert notes == []


def test_the_gateway_the_watcher_and_other_services_are_no_jobs(site):
    agent(site, "ai.hermes.gateway-work", ProgramArguments=["hermes", "gateway", "run"])
    agent(site, "agent-policy-guard.watch", ProgramArguments=["guard", "--config", "/etc/codex", "watch"])
    agent(site, "backup", ProgramArguments=["/usr/bin/true"])
    agent(site, "empty")
    assert read_launch_agents(str(site.home)) == ([], [])


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"<plist><dict><key>private", "not a property list"),
        (b"bplist00private", "not a property list"),
        (plistlib.dumps({"ProgramArguments": "codex exec private"}), "ProgramArguments: write an array"),
    ],
)
def test_a_plist_that_cannot_be_read_is_named_and_stops_nothing(site, data, said):
    site.write("Library/LaunchAgents/a.plist", data)
    agent(site, "b", ProgramArguments=["claude", "-p", "go"])
    (_,), (note,) = read_launch_agents(str(site.home))
    assert note.startswith("~/Library/LaunchAgents/a.plist was left out") and said in note
    assert "private" not in note
