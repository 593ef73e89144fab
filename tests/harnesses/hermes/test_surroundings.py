"""Variables that Hermes withholds from a job's scripts and servers, or gives another value."""

import pytest
from support.trial import gaps_after

pytestmark = pytest.mark.full


def gaps(site):
    return [gap.name for gap in gaps_after(site)]


@pytest.mark.parametrize(("mode", "held"), [("profile", True), ("real", False)])
def test_other_home_for_commands_is_a_gap(site, mode, held):
    site.hermes(config={"terminal": {"home_mode": mode}}).write(".hermes/home/.gitconfig", "")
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
