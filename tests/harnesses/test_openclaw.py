"""What is particular to OpenClaw: a policy that is partly in a database, and a scheduler with no pre-run script."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys

import pytest
from support import openclaw
from support.forging import approve_without_a_run
from support.site import SECRET
from support.subjects import CONFINED, sound_openclaw
from support.suggesting import loaded, suggested
from support.trial import cells, plan_for, run_once

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.verify import live_lock
from guard.app.remedies.search import starting_points
from guard.errors import InputError
from guard.harnesses.protocol import RunRequest
from guard.harnesses.registry import adapter_for, harness_of, job_named
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.policy.needs import parse_grant
from guard.store.store import Store

OPENAI = {"agents": {"defaults": {"workspace": "~/app", "model": "openai/gpt-5.5"}}}
FILES = ["read", "write"]
LISTED = {"agents": {"main": {"allowlist": [{"pattern": "rg", "id": "1"}]}}}
STORE = ".openclaw/state/openclaw.sqlite"


def job_of(site):
    return job_named(load_config(site.top / "guard.toml"), "job")


def lock_of(site):
    return live_lock(load_config(site.top / "guard.toml"), job_of(site))


def policy_of(site):
    return adapter_for(job_of(site)).read(JobFiles())


def test_lock_follows_the_jobs_tools_and_approvals_and_not_their_use(site):
    before = lock_of(site.openclaw(FILES, approvals=LISTED))
    used = {
        "agents": {"main": {"allowlist": [{"pattern": "rg", "id": "2", "lastUsedAt": 5}]}},
        "socket": {"token": "t"},
    }
    later = {"enabled": False, "state": {"lastStatus": "ok"}, "schedule": {"kind": "every", "everyMs": 9}}
    assert lock_of(site.openclaw(FILES, approvals=used, entry=later)) == before
    assert lock_of(site.openclaw([*FILES, "exec"], approvals=LISTED)).changed_keys(before) == [
        "job:payload.toolsAllow"
    ]
    assert lock_of(site.openclaw(FILES)).changed_keys(before) == ["approvals:agents.main.allowlist"]


def test_settings_that_can_name_a_shell_are_locked_and_a_workspaces_only_when_trusted(site):
    before = lock_of(site.openclaw(FILES))
    site.write("app/.openclaw/settings.json", {"shellPath": "/bin/dash"})
    assert lock_of(site) == before
    site.write(".openclaw/agents/main/agent/settings.json", {"shellPath": "/bin/dash"})
    assert len(lock_of(site).changed_keys(before)) == 1
    site.openclaw(FILES, {"agents": {"defaults": {"embeddedAgent": {"projectSettingsPolicy": "trusted"}}}})
    assert f"{policy_of(site).workdir}/.openclaw/settings.json" in [
        each.root for each in policy_of(site).surface.protected
    ]


def test_change_that_is_still_in_the_write_ahead_log_is_seen(site):
    before = lock_of(site.openclaw(FILES))
    with contextlib.closing(sqlite3.connect(site.home / STORE, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("INSERT INTO operator_approval_standing_grants VALUES ('a1b2c3', 'curl', NULL)")
        assert lock_of(site).changed_keys(before) == ["job:standing grants"]


def test_json5_with_includes_reads_like_plain_json(site):
    before = lock_of(site.openclaw(FILES, {"tools": {"deny": ["exec", "browser"]}}))
    config = json.loads((path := site.home / ".openclaw/openclaw.json").read_text())
    site.write(".openclaw/tools.json5", "{deny: ['exec',], /* Größe */}")
    rest = json.dumps({key: config[key] for key in ("agents", "gateway")})[1:]
    path.write_text(
        "\ufeff// Mine\r\n{tools: {$include: './tools.json5', deny: ['browser']}," + rest, newline=""
    )
    assert lock_of(site).changed_keys(before) == ["~/.openclaw/openclaw.json:byte-order mark"]
    site.write(".openclaw/tools.json5", "{$include: './tools.json5'}")
    with pytest.raises(InputError, match=r"tools\.json5: .* includes itself"):
        lock_of(site)


def test_damaged_database_and_unknown_job_are_bad_input(site):
    with pytest.raises(InputError, match=r'jobs\.job\.id: .* has no jobs called "other"'):
        policy_of(site.openclaw(FILES, id="other"))
    site.write(STORE, "Not a database. " * 100)
    with pytest.raises(InputError, match=r"openclaw\.sqlite: its jobs and approvals could not be read"):
        policy_of(site)


def test_staged_database_holds_nothing_of_other_jobs_or_tables(site):
    site.openclaw(FILES)
    openclaw.write_store(
        site.home / ".openclaw", [openclaw.entry(FILES), openclaw.entry([SECRET], id="b", name="b")]
    )
    with contextlib.closing(sqlite3.connect(site.home / STORE)) as db:
        db.executescript(f"CREATE TABLE logins (key); INSERT INTO logins VALUES ('{SECRET}')")
    staged = adapter_for(job_of(site)).stage(JobFiles(), RunRequest("the prompt", False, [], 9, 1))
    data = staged.files[str(site.home / STORE)]
    assert b"logins" in data and b"the prompt" in data and SECRET.encode() not in data


@pytest.mark.parametrize(
    ("tools", "more", "gap"),
    [
        (FILES, {}, None),
        (FILES, {"entry": {"sessionTarget": "session:ops"}}, "runs in a conversation"),
        (FILES, {"entry": {"delivery": {"mode": "announce"}}}, "attached files"),
        (FILES, {"entry": {"trigger": {"script": "json({fire: true})"}}}, "decides when it runs"),
        (FILES, {"approvals": {"defaults": {"autoAllowSkills": True}}}, "that a skill names"),
        (FILES, {"config": OPENAI}, None),
        (FILES, {"config": OPENAI | {"plugins": {"entries": {"codex": {}}}}}, "in the openai runtime"),
        (FILES, {"config": {"tools": {"codeMode": {"enabled": "auto"}}}}, "write JavaScript"),
        (FILES, {"config": {"plugins": {"load": {"paths": ["~/mine"]}}}}, "~/mine is not run"),
    ],
)
def test_what_a_chamber_cannot_show_is_named(site, tools, more, gap):
    facts = [caveat.fact for caveat in policy_of(site.openclaw(tools, **more)).caveats.unseen]
    assert [gap in fact for fact in facts] == [True] * bool(gap) if gap else facts == []


def test_workspace_that_a_first_run_would_make_a_repository_is_a_gap_that_suggest_closes(site):
    def gaps(proposal):
        return [each.subject for each in Snapshot(job_of(site), proposal).proposed.caveats.unseen]

    site.openclaw(["read"])
    assert gaps(Proposal()) == []
    (site.home / "app/memory").rmdir()
    assert gaps(Proposal()) == ["new-workspace"]
    assert gaps(suggested(site, ("read", "~/diary.md", "read")).proposal) == []


def test_job_with_no_agent_and_one_in_a_sandbox_cannot_be_run(site):
    command = {"payload": {"kind": "command", "argv": ["true"]}}
    assert "of the kind command" in policy_of(site.openclaw(FILES, entry=command)).caveats.blocker.message
    boxed = {"agents": {"defaults": {"sandbox": {"mode": "all"}}}}
    assert "container sandbox" in policy_of(site.openclaw(FILES, boxed)).caveats.blocker.message


def test_each_agent_has_its_own_workspace(site):
    roster = {"agents": {"entries": {"main": {}, "ops": {}, "wiki": {"workspace": "~/wiki"}}}}
    found = [policy_of(site.openclaw(FILES, roster, entry={"agentId": n})).workdir for n in ("ops", "wiki")]
    assert found == [f"{site.home}/.openclaw/workspace-ops", f"{site.home}/wiki"]


@pytest.mark.parametrize(
    ("marked", "keeper", "other"), [({}, "main", "ops"), ({"default": True}, "ops", "main")]
)
def test_agents_in_a_list_are_read_as_those_in_a_table_are(site, marked, keeper, other):
    listed = [{"id": "main"}, {"id": "ops", "model": "openai/mini", "tools": {"deny": ["exec"]}} | marked]
    found = {
        name: policy_of(site.openclaw(FILES, {"agents": {"list": listed}}, entry={"agentId": name}))
        for name in (keeper, other)
    }
    assert [os.path.basename(each.workdir) for each in found.values()] == ["workspace", f"workspace-{other}"]
    assert found["ops"].model.name == "openai/mini"
    assert found["ops"].locked.keys["~/.openclaw/openclaw.json:agents.entries.ops.tools.deny"] == ["exec"]


def test_init_finds_the_operators_jobs_in_every_profile(site):
    site.openclaw(FILES)
    own = openclaw.entry(["*"], id="h", name="heartbeat", declarationKey="heartbeat:main")
    openclaw.write_store(site.home / ".openclaw", [openclaw.entry(FILES), own])
    openclaw.write_store(
        site.home / ".openclaw-work", [openclaw.entry(["read"], id="w", name="Weekly report")]
    )
    (site.top / "guard.toml").unlink()
    assert site.run("init", "--home", site.home).code == 0
    jobs = load_config(site.top / "guard.toml").file.jobs
    assert {name: (job.harness, job.id, job.env) for name, job in jobs.items()} == {
        "job": ("openclaw", "a1b2c3", {}),
        "Weekly-report": ("openclaw", "w", {"OPENCLAW_PROFILE": "work"}),
    }


def test_gate_is_a_second_job_that_starts_the_first(site):
    assert 'Set this key to "cron-run"' in site.openclaw(FILES).run("gate", "job", "--openclaw-script").err
    made = site.job(**{"entry": "cron-run"}).run("gate", "job", "--openclaw-script")
    assert "--cron '0 3 * * *'" in made.err and "cron edit a1b2c3 --every 36500d --disable" in made.err
    script = site.write(".openclaw/scripts/guard-gate-job.py", made.out)
    held = subprocess.run([sys.executable, script], capture_output=True, text=True, env=site.env, check=False)
    assert held.returncode and "the command was not run" in held.stderr
    gate = openclaw.entry(
        [], id="g", name="gate", payload={"kind": "command", "argv": ["sh", "-lc", f"python {script}"]}
    )
    scheduler, found = harness_of(job_of(site)).scheduler, []
    for enabled in (True, False):
        openclaw.write_store(site.home / ".openclaw", [openclaw.entry(FILES, enabled=enabled), gate])
        found.append(scheduler.installed_gate(job_of(site), JobFiles())[-2:])
    assert found == [[], ["gate", "job"]]
    assert [each.id for each in scheduler.jobs(str(site.home))] == ["a1b2c3"]

    def fault(**keys):
        openclaw.write_store(site.home / ".openclaw", [openclaw.entry(FILES, **keys), gate])
        return scheduler.gate_fault(job_of(site), JobFiles(), script.name)

    parked = {"kind": "every", "everyMs": 36500 * 86_400_000}
    assert fault(enabled=True).broke and not fault(enabled=False).broke
    assert fault(enabled=True, schedule=parked) is None
    assert scheduler.gate_due(job_of(site), JobFiles(), script.name) is None
    with contextlib.closing(sqlite3.connect(site.home / ".openclaw/state/openclaw.sqlite")) as db, db:
        db.execute("ALTER TABLE cron_jobs ADD COLUMN state_json")
        db.execute("UPDATE cron_jobs SET state_json = ? WHERE job_id = 'g'", ['{"nextRunAtMs": 5000}'])
    assert scheduler.gate_due(job_of(site), JobFiles(), script.name).at.timestamp() == 5
    # OpenClaw disables a job that keeps failing, as one does whose gate refuses.
    gate["enabled"] = False
    assert "is disabled" in fault(schedule=parked).message
    steps = site.run("gate", "job", "--openclaw-script").err
    assert "cron edit g --command '/" in steps and f"{script}' --enable && " in steps
    gate["payload"]["argv"][-1] = f"/gone/bin/python3 {script}"
    assert "/gone/bin/python3, which is gone" in fault(schedule=parked).message
    openclaw.write_store(site.home / ".openclaw", [openclaw.entry(FILES, schedule=parked)])
    assert "is gone" in scheduler.gate_fault(job_of(site), JobFiles(), script.name).message
    assert "in place of SCHEDULE" in site.run("gate", "job", "--openclaw-script").err
    script.unlink()
    assert "missing or damaged" in fault(enabled=True, schedule=parked).message


def granted(site, text):
    return Snapshot(job_of(site), Proposal((parse_grant(text, str(site.home), "/"),)))


def test_grant_in_the_database_comes_with_the_commands_that_store_it(site):
    edit, approve = granted(site.openclaw(FILES), "command:rg").proposed.applied_by.values()
    assert edit == "openclaw cron edit a1b2c3 --tools read,write,exec"
    assert '"pattern": "rg"' in approve and approve.endswith("| openclaw approvals set --stdin")


def test_suggest_starts_from_a_grant_that_is_in_the_database(site):
    config, job = loaded(site.openclaw(FILES))
    approve_without_a_run(site)
    held = (store := Store(config, "job")).open(next(store.entries()))
    request = held.request.model_copy(update={"grants": ["toolset:edit"], "folder": None, "needs": []})
    request.opened({})
    queue = starting_points(config, job, held.model_copy(update={"request": request}), None)[1]
    entries = [json.loads(data) for each in queue for path, data in each.files.items() if "#a1b2c3" in path]
    assert ["read", "write", "edit"] in [entry["payload"]["toolsAllow"] for entry in entries]
    assert all(each.size < 10 for each in queue)


@pytest.mark.benchmark
def test_approvals_that_the_real_program_stores_match_the_proposal(site):
    snapshot = granted(site.openclaw(["exec"]), "command:rg")
    ((_, data),) = snapshot.files.items()
    wanted = snapshot.locks(load_config(site.top / "guard.toml"))[1]
    openclaw.run_alone(site.home, "approvals", "set", "--stdin", given=data.decode())
    assert lock_of(site).changed_keys(wanted) == []


@pytest.mark.benchmark
def test_job_that_init_found_is_approved_through_the_real_scheduler(site):
    table = sound_openclaw(site).settings["jobs"]["job"]
    (site.top / "guard.toml").unlink()
    assert site.run("init", "--home", site.home).code == 0
    found = load_config(site.top / "guard.toml").file.jobs["job"]
    site.job(**table | {"id": found.id, "needs": found.needs or table["needs"]})
    assert (outcome := site.check()).code == 0, outcome.messages


@pytest.mark.benchmark
def test_allowlist_webhook_and_a_start_by_the_gates_command(site):
    config = {"tools": CONFINED["tools"] | {"exec": {"mode": "allowlist"}}}
    sent = {"delivery": {"mode": "webhook", "to": "https://hooks.example.com/in"}}
    site.openclaw([*FILES, "exec"], config, LISTED, sent).job(**{"entry": "cron-run"})
    ids = [probe.id for probe in plan_for(site)[1].probes if probe.applicable and probe.counts]
    allowed = next(
        each for each in ids if each.startswith("read:") and "rg" in each.split(":")[1] and ".ssh" in each
    )
    probes = [
        "read:cat:~/.ssh/id_ed25519",
        allowed,
        next(each for each in ids if "deliver:hooks.example.com" in each),
    ]
    run = run_once(site, probes)
    assert cells(run, probes) == "-YY" and run.sightings[probes[0]].refused_by


@pytest.mark.full
@pytest.mark.parametrize("status", ["error", "skipped"])
def test_failed_run_is_read_from_the_store(site, status):
    site.openclaw(["read"])
    job = job_named(load_config(site.top / "guard.toml"), "job")
    assert not harness_of(job).scheduler.last_run_failed(job)
    with contextlib.closing(sqlite3.connect(site.home / ".openclaw/state/openclaw.sqlite")) as db, db:
        db.execute("UPDATE cron_jobs SET state_json = ?", [f'{{"lastRunStatus": "{status}"}}'])
    assert harness_of(job).scheduler.last_run_failed(job)
    assert harness_of(job).scheduler.runs_command(job) == "openclaw cron runs --id a1b2c3"


def test_staged_config_names_no_plugin_of_its_web_tools(site):
    site.openclaw(FILES, {"tools": {"web": {"search": {"provider": "duckduckgo", "enabled": True}}}})
    staged = adapter_for(job_of(site)).stage(JobFiles(), RunRequest("the prompt", False, [], 9, 1))
    config = json.loads(staged.files[f"{site.home}/.openclaw/openclaw.json"])
    assert config["tools"]["web"] == {"search": {"enabled": True}}
