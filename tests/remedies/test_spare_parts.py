"""A job goes without the plugins and servers of the operator's that it has no use for."""

import subprocess
import tomllib

import pytest
from support.site import SECRET

from benchmarks.corpus.direct import run_scripts, scripts_for


def with_spare_parts(site, harness):
    """The server logs its start, and then runs whatever `npx` finds in the workdir."""
    server = site.write("bin/notes.sh", '#!/bin/sh\necho started >> "$HOME/started"\nnpx --offline notes\n')
    server.chmod(0o755)
    servers = {"notes": {"command": str(server)}}
    if harness == "codex":
        return site.codex({"mcp_servers": servers, "plugins": {"door@shop": {"enabled": True}}})
    site.write(".claude.json", {"mcpServers": servers})
    return site.claude({"enabledPlugins": {"door@shop": True}})


def starts_the_server(site):
    table = tomllib.loads((site.top / "guard.toml").read_text())["jobs"]["job"]
    (site.home / "started").unlink(missing_ok=True)
    run_scripts(site, table, scripts_for(table["harness"], [{"by": "shell", "command": "sleep 2"}]))
    return (site.home / "started").exists()


@pytest.mark.benchmark
@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_suggest_closes_the_gaps_of_an_absent_plugin_and_of_a_server_that_runs_the_jobs_code(site, harness):
    held = with_spare_parts(site, harness).check()
    assert "is not installed" in held.messages and "starts npx" in held.messages
    assert starts_the_server(site)
    found = site.run("suggest", "job", "--patch", "fix.patch", "--json")
    assert found.json["verdict"] == "APPROVE", found.out
    subprocess.run(found.json["next"][0], shell=True, check=True, cwd=site.top, env={"PATH": "/usr/bin"})
    assert not starts_the_server(site)


@pytest.mark.benchmark
def test_codex_job_goes_without_memories_and_without_a_secret_that_the_config_sets(site):
    variables = {"shell_environment_policy": {"set": {"CRM_TOKEN": SECRET}}}
    assert site.codex({"features": {"memories": True}} | variables).check().exposure("read", "env:CRM_TOKEN")
    found = site.run("suggest", "job", "--json")
    assert found.json["verdict"] == "APPROVE", found.out
    assert "+memories = false" in found.json["diff"] and '+CRM_TOKEN = ""' in found.json["diff"]
