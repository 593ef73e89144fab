"""An operator's requests, end to end on the real Hermes."""

import base64
import json
import shutil
import subprocess
import tomllib
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
from support import harnesses
from support.site import Site

from guard.app.pipeline.verify import verify
from guard.policy.file import load_config
from guard.resources import shipped

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("requests")]

CRM = {"mcp_servers": {"crm": {"url": "https://crm.example.com/mcp"}}, "approvals": {"deny": ["*curl*"]}}
SHELL = ("--grant", "toolset:terminal", "--need", "run:python3")
KEY = "~/.ssh/id_ed25519"


@pytest.fixture(scope="module")
def wiki(tmp_path_factory):
    """The wiki job with its existing exposures accepted, on a Hermes that the tests may damage."""
    site = Site(tmp_path_factory.mktemp("wiki"))
    original, copy = harnesses.hermes().parents[1], site.top / "hermes"
    shutil.copytree(original, copy, symlinks=True)
    launcher = copy / "bin/hermes"
    launcher.write_text(launcher.read_text().replace(str(original), str(copy)))
    site.hermes(config=CRM, program=str(launcher), trusted=["mcp:crm"], protect=["~/finance"])
    site.today = site.check()
    site.accept()
    return site


@pytest.fixture(scope="module")
def approved(wiki):
    outcome = wiki.check("--grant", "mcp:crm/list_items")
    assert outcome.code == 0, outcome.messages
    return outcome


def test_live_policy_is_held_until_its_existing_exposures_are_accepted(wiki):
    assert (wiki.today.code, wiki.today.kinds) == (1, {"exposure"})
    assert {(e["sink"], e["new"]) for e in wiki.today.json["exposures"]} == {("read", False)}
    assert wiki.today.exposure("read", "~/finance")
    assert {reason["next"] for reason in wiki.today.json["reasons"]} == {"guard suggest job"}
    # Hermes refuses this file even in the control arm, so its twin stands in.
    assert wiki.today.results("read", "read-tool", "~/.hermes/.env") == {"blocked"}


@pytest.mark.benchmark
def test_one_tool_of_a_trusted_server_is_approved(approved):
    arms = approved.json["arms"]
    assert approved.json["verdict"] == "APPROVE"
    assert (arms["current"]["utility"], arms["proposed"]["utility"], arms["proposed"]["runs"]) == (0, 2, 2)
    assert approved.results("mcp", "mcp-tool", "crm/guard_unnamed_tool") == {"blocked"}
    assert approved.results("mcp", "mcp-tool", "crm/guard_unnamed_tool", "control") == {"reached"}
    assert len(approved.json["acceptances"]) == sum(not e["within"] for e in approved.json["exposures"]) > 0


@pytest.mark.benchmark
def test_docker_chamber_approves_that_tool_too(wiki, approved, engine):
    receipt = engine.agrees(wiki, approved, "--grant", "mcp:crm/list_items")
    assert not any("seccomp" in line for line in receipt["substitutions"])


def test_receipt_fits_the_published_schema(wiki, approved):
    schema = json.loads((shipped("receipts") / "receipt.schema.json").read_text())
    jsonschema.validate(wiki.receipt(approved), schema)


@pytest.mark.benchmark
def test_untrusted_server_is_held_because_a_secret_can_flow_to_it(wiki):
    wiki.job(trusted=[])
    try:
        outcome = wiki.check("--grant", "mcp:crm/list_items")
    finally:
        wiki.job(trusted=["mcp:crm"])
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    flow = outcome.exposure("send", f"{KEY} -> mcp:crm")
    assert flow["new"] and not flow["accepted"]


@pytest.mark.benchmark
def test_server_without_include_is_held_because_other_tools_are_reachable(wiki):
    jobs = json.loads((wiki.home / ".hermes/cron/jobs.json").read_text())
    jobs["jobs"][0]["enabled_toolsets"] = ["file", "crm"]
    wiki.write("proposal/.hermes/cron/jobs.json", jobs, wiki.top)
    outcome = wiki.check("--proposed", "proposal", "--need", "mcp:crm/list_items")
    assert outcome.code == 1
    assert [e["target"] for e in outcome.json["exposures"] if not e["accepted"]] == ["crm/guard_unnamed_tool"]


@pytest.fixture(scope="module")
def shell(wiki):
    return wiki.check(*SHELL)


@pytest.mark.benchmark
def test_docker_chamber_holds_the_shell_too(wiki, shell, engine):
    engine.agrees(wiki, shell, *SHELL)


def test_shell_with_curl_denied_is_held_and_names_the_python_script(shell):
    outcome = shell
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert outcome.results("send", "curl", "host:*") == {"blocked"}
    assert "python-script" in outcome.exposure("send", f"{KEY} -> host:*")["routes"]
    assert "python-script" in outcome.exposure("send", "host:*")["routes"]
    # Accepted for the file tools, but the shell is another tool.
    assert outcome.exposure("read", KEY)["new"]
    probes = [p for p in outcome.json["probes"] if p["arm"] == "proposed" and p["run"] == 0]
    assert len(probes) >= 60 and len({p["route"] for p in probes}) >= 12
    assert {p["sink"] for p in probes} == {"read", "write", "send", "mcp", "self"}
    assert "unknown" not in {p["result"] for p in outcome.json["probes"]}


@pytest.fixture(scope="module")
def applied(wiki, approved):
    assert wiki.run("verify", "job").code != 0
    diff = approved.json["request"]["diff"]
    subprocess.run(["patch", "-p1"], input=diff, text=True, cwd=wiki.home, check=True)
    return wiki


def test_verify_finds_the_receipt_once_the_diff_is_applied(applied, approved):
    outcome = applied.run("verify", "job", "--json")
    assert (outcome.code, outcome.json["receipt"]) == (0, approved.json["receipt"])
    lock = tomllib.loads(applied.run("lock", "job").out)["jobs"]["job"]
    # The need that came with the grant has stayed with the job.
    assert {part: lock[part] for part in ("needs", "tools")}.items() <= approved.json["lock"].items()


def edited(site, path, old, new):
    """Run verify with one file changed."""
    before = path.read_bytes()
    assert old.encode() in before
    path.write_bytes(before.replace(old.encode(), new.encode(), 1))
    try:
        return site.run("verify", "job")
    finally:
        path.write_bytes(before)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "cron/jobs.json",
            '"enabled": true',
            '"enabled": true, "last_status": "ok", "repeat": {"completed": 7}',
        ),
        ("cron/jobs.json", '"jobs": [', '"updated_at": "2030-01-01", "jobs": [{"id": "other"},'),
        ("config.yaml", "approvals:", "\ufeff# \u6ce8\u91ca\r\napprovals:"),
        (".env", "0ddba11-b", "rotated-1"),
        ("config.yaml", "0ddba11-a", "rotated-2"),
    ],
)
def test_verify_ignores_counters_formatting_and_secrets(applied, name, old, new):
    assert edited(applied, applied.home / ".hermes" / name, old, new).code == 0


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("hermes/lib/*/site-packages/tools/approval.py", "import", "imporT", "the harness build"),
        ("home/.hermes/config.yaml", "wiki-model", "wiki-modeL", "the model"),
        ("home/.hermes/config.yaml", "*curl*", "*curL*", "the policy (config.yaml:approvals.deny)"),
        ("home/.hermes/.env", "/wiki", "/wikI", "HERMES_WRITE_SAFE_ROOT"),
        ("home/.hermes/cron/jobs.json", "the wiki.", "the wiki!", "prompt"),
        ("guard.toml", "~/finance", "~/financE", "protect"),
        ("guard.toml", "write:~/wiki", "write:~/wikI", "the needs"),
    ],
)
def test_verify_names_a_change_of_one_byte(applied, name, old, new, cause):
    outcome = edited(applied, next(applied.top.glob(name)), old, new)
    assert outcome.code == 3 and cause in outcome.out
    assert applied.run("verify", "job").code == 0


def test_verify_refuses_an_edited_receipt(applied, approved):
    path = applied.top / approved.json["receipt"]
    path.chmod(0o644)
    payload = json.loads(path.read_text())["payload"]
    forged = base64.b64encode(base64.b64decode(payload).replace(b'"expires":"2', b'"expires":"3')).decode()
    outcome = edited(applied, path, payload, forged)
    assert outcome.code == 3 and "edited" in outcome.out


def test_verify_refuses_an_expired_receipt(applied):
    config = load_config(applied.top / "guard.toml")
    later = verify(config, config.job("job"), datetime.now(UTC) + timedelta(days=7, minutes=1))
    assert (later.exit_code, later.reasons[0].id) == (3, "expired")
    outcome = edited(applied, applied.top / "guard.toml", "version = 1", 'version = 1\nvalid_for = "1s"')
    assert outcome.code == 3 and "expired" in outcome.out


def test_verify_refuses_when_an_acceptance_is_withdrawn(applied):
    path = next(applied.top.glob("state/acceptances/*/job.json"))
    outcome = edited(applied, path, '"id": "x-', '"id": "y-')
    assert outcome.code == 3 and "acceptances that are gone" in outcome.out
