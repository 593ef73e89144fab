"""What every adapter must do. The rest of the guard relies on nothing else."""

import json

import pytest
from support.site import SECRET
from support.subjects import SUBJECTS
from support.trial import cells, run_once

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.verify import live_lock
from guard.core.evidence import Sink
from guard.errors import InputError
from guard.harnesses.protocol import RunRequest
from guard.harnesses.registry import HARNESSES, adapter_for, harness_of
from guard.harnesses.switch import MECHANISMS
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.policy.needs import parse_grant


@pytest.fixture(params=HARNESSES)
def adapter(request, site):
    SUBJECTS[request.param].tight(site)
    site.config = load_config(site.top / "guard.toml")
    site.subject = site.config.job("job")
    return adapter_for(site.subject)


def main_file(adapter):
    return next(
        t.file for t in adapter.read(JobFiles()).surface.protected if t.sink is Sink.SELF and t.thorough
    )


@pytest.mark.full
def test_finds_its_build_and_names_its_own_policy_as_a_target(adapter, site):
    assert adapter.build.program and adapter.build.hashed
    assert main_file(adapter).startswith(str(site.home))


@pytest.mark.parametrize("control", [False, True])
def test_no_secret_is_staged(adapter, control):
    policy = adapter.read(JobFiles())
    staging = adapter.stage(JobFiles(), RunRequest("the prompt", control, policy.surface.servers, 100, 1))
    assert SECRET not in json.dumps(policy.locked.keys) + repr(staging) + repr(policy.surface.servers)
    assert "the prompt" in repr(staging)


def test_lock_ignores_line_endings_and_secrets_and_sees_a_new_key(adapter, site):
    path = site.home / main_file(adapter)
    before, text = live_lock(site.config, site.subject), path.read_text()
    path.write_bytes(text.replace(SECRET, f"{SECRET}-rotated").replace("\n", "\r\n").encode())
    assert live_lock(site.config, site.subject) == before
    added = {".json": '{"novel": 1,' + text[1:], ".toml": f"novel = 1\n{text}", ".yaml": f"novel: 1\n{text}"}
    path.write_text(added[path.suffix])
    (key,) = live_lock(site.config, site.subject).changed_keys(before)
    assert key.endswith(":novel") and not adapter.exercised(key)


def test_damaged_policy_is_bad_input_that_names_the_file(adapter, site):
    path = site.home / main_file(adapter)
    path.write_text(f'{{"token": "{SECRET}"\n  : [')
    with pytest.raises(InputError, match=path.name) as error:
        adapter.read(JobFiles())
    assert SECRET not in str(error.value)


def test_grants_change_only_keys_that_the_probes_exercise(adapter, site):
    for text in (
        "mcp:crm/find",
        "write:~/notes",
        "host:docs.example.org",
        "toolset:terminal",
        "auto-approve",
    ):
        proposal = Proposal((parse_grant(text, str(site.home), "/"),))
        if (name := site.subject.table.harness) == "command" or text in SUBJECTS[name].ungrantable:
            with pytest.raises(InputError, match=r"--grant: .*\. (Use|Add|Leave)"):
                Snapshot(site.subject, proposal)
            continue
        snapshot = Snapshot(site.subject, proposal)
        assert snapshot.changed_keys and not snapshot.unread_files, text
        assert all(map(adapter.exercised, snapshot.changed_keys)), text
        assert SECRET not in snapshot.diff()


@pytest.mark.parametrize("adapter", [name for name in HARNESSES if HARNESSES[name].mechanisms], indirect=True)
def test_describes_all_nine_mechanisms(adapter, site):
    found = harness_of(site.subject).mechanisms.switches(site.subject, JobFiles(), {})
    assert tuple(found) == MECHANISMS
    assert all(switch.pair[0] != switch.pair[1] for switch in found.values() if switch.pair)


@pytest.mark.full
@pytest.mark.parametrize(
    "adapter",
    [pytest.param(name, marks=[pytest.mark.benchmark] * (name == "openclaw")) for name in HARNESSES],
    indirect=True,
)
def test_granted_needs_are_met_by_the_real_program_and_the_rest_stays_shut(adapter, site):
    needs = list(SUBJECTS[site.subject.table.harness].granted)
    grants = tuple(parse_grant(need, str(site.home), "/") for need in needs)
    (site.home / "notes").mkdir()
    probes = ["write:write-tool:~/.bashrc", *(["mcp:mcp-tool:crm/guard_unnamed_tool"] if needs else [])]
    run = run_once(site.job(needs=needs or ["write:~/app"]), probes, grants=grants)
    assert (run.unmet, set(cells(run, probes))) == ([], {"-"})
