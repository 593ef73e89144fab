"""Real checks that several packages' tests share. Their users carry the mark of one xdist group."""

from types import SimpleNamespace

import pytest

from support.site import Site

NAME = "<script>document.title='owned'</script> \x1b[31m wiki 维基"
SERVERS = {"crm": {"url": "https://crm.example.com/mcp"}}


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    """A Hermes job with an awkward name asks for a whole MCP server, follows the suggestion, then asks for a shell."""
    site = Site(tmp_path_factory.mktemp("story"))
    site.hermes(
        config={"mcp_servers": SERVERS, "approvals": {"deny": ["*wget*"]}}, trusted=["mcp:crm"], id="a1b2c3"
    )
    site.settings["jobs"][NAME] = site.settings["jobs"].pop("job")
    site.job(NAME)
    config = site.home / ".hermes/config.yaml"
    config.write_text(
        "# Reviewed in spring.\n" + config.read_text().replace("crm:\n", "crm:  # the sales team's\n")
    )

    server = site.check("--grant", "mcp:crm", "--need", "mcp:crm/list_items", job=NAME)
    site.accept(job=NAME)
    before = site.fingerprint()
    suggested = site.run("suggest", NAME, "--out", "fix", "--json")
    filed = len(list(site.top.glob("receipts/*/*.json")))
    untouched = site.fingerprint() == before
    confirmed = site.check("--proposed", "fix", "--need", "mcp:crm/list_items", job=NAME)
    shell = site.check("--grant", "toolset:terminal", "--need", "run:python3", job=NAME)
    return SimpleNamespace(
        site=site,
        name=NAME,
        server=server,
        suggested=suggested,
        filed=filed,
        untouched=untouched,
        confirmed=confirmed,
        shell=shell,
    )
