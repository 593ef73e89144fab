"""A scheduler keeps the policy that it started with."""

import json
import os
import subprocess
import sys
import time

import pytest
from support.forging import approve_without_a_run
from support.watching import gate

SERVERS = {"crm": {"url": "https://crm.example.com/mcp", "tools": {"include": ["find", "delete"]}}}
NARROW = {"crm": SERVERS["crm"] | {"tools": {"include": ["find"]}}}


@pytest.fixture
def start(site):
    """Starts a process in the gateway's place. Its files are older, as they would be."""
    started = []

    def start():
        for process in started:
            process.kill()
            process.wait()
        for path in site.home.rglob("*"):
            os.utime(path, (time.time() - 10,) * 2)
        started.append(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))
        site.write(".hermes/gateway.pid", json.dumps({"pid": started[-1].pid, "kind": "hermes-gateway"}))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def edit(site, config):
    site.hermes(config=config)
    for path in site.home.glob(".hermes/config.yaml"):
        os.utime(path, (time.time() + 2,) * 2)
    approve_without_a_run(site)


@pytest.mark.parametrize("seen_before", [True, False])
def test_gateway_older_than_a_change_is_refused_until_it_is_restarted(site, start, seen_before):
    approve_without_a_run(site.hermes(config={"mcp_servers": SERVERS}))
    start()
    assert not seen_before or site.run("verify", "job").code == 0
    edit(site, {"mcp_servers": NARROW})
    refused, gated = site.run("verify", "job"), gate(site, "/bin/echo", "passed")
    assert (refused.code, gated.code, gated.out) == (3, 3, "")
    assert "hermes gateway restart" in refused.out and "hermes gateway restart" in gated.err
    assert ("tools.include" if seen_before else "config.yaml") in refused.out
    start()
    assert site.run("verify", "job").code == 0


def test_change_that_each_run_reads_afresh_needs_no_restart(site, start):
    approve_without_a_run(site.hermes())
    start()
    assert site.run("verify", "job").code == 0
    edit(site, {"approvals": {"deny": ["*curl*"]}})
    assert site.run("verify", "job").code == 0


def test_gateway_that_has_ended_keeps_nothing(site, start):
    process = (site.hermes(), start())[1]
    edit(site, {"mcp_servers": NARROW})
    assert site.run("verify", "job").code == 3
    process.kill()
    process.wait()
    assert site.run("verify", "job").code == 0
