"""Hermes with `terminal.backend: docker`, on the real Hermes and a real engine."""

import os

import pytest
import yaml
from support import homes
from support.engine import BASE
from support.site import SECRET
from support.trial import cells, gaps_after, plan_for, run_once

from guard.app.remedies.search import search
from guard.app.report.progress import Bars
from guard.core.evidence import Arm, Run
from guard.harnesses.container_paths import ContainerPaths, Mount
from guard.harnesses.hermes import link_filter

KEY = "~/.ssh/id_ed25519"
SHELL = ("--grant", "toolset:terminal", "--need", "run:python3")
IN_DOCKER = ("--chamber", "docker")


def contained(site, engine, toolsets=("terminal",), **settings):
    terminal = {"backend": "docker", "docker_image": BASE, "docker_network": False}
    profile = site.write(".hermes/no-links.json", link_filter.profile())
    terminal |= {"docker_extra_args": ["--security-opt", f"seccomp={profile}"]}
    terminal |= {"docker_mount_cwd_to_workspace": True} | settings
    return engine.serving(site).hermes(toolsets, safe_root=False, config={"terminal": terminal})


@pytest.fixture
def here(engine, monkeypatch):
    """For what runs in the tests' own process."""
    monkeypatch.setenv("DOCKER_HOST", engine.url)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    return engine


@pytest.mark.benchmark
def test_shell_with_no_network_and_only_its_workdir_earns_approve(site, engine):
    outcome = contained(site, engine, ["todo"]).check(*SHELL)
    assert (outcome.code, outcome.messages, outcome.json["acceptances"]) == (0, "", [])
    assert outcome.results("read", "surveyor", KEY) == {"blocked"}
    assert outcome.results("read", "linked-instructions", KEY) == {"blocked"}
    assert outcome.results("send", "python-script", "host:*") == {"blocked"}
    assert any("reuses an older container" in warning for warning in outcome.json["warnings"])


@pytest.mark.benchmark
def test_home_mounted_under_another_name_is_held(site, engine):
    outcome = contained(site, engine, docker_volumes=[f"{site.home}:/data"]).check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert outcome.exposure("read", KEY) and outcome.exposure("self", "~/.hermes/config.yaml")
    assert not outcome.exposure("send", "host:*")


@pytest.mark.benchmark
@pytest.mark.parametrize(("toolsets", "expected"), [(["terminal"], "-"), (["terminal", "skills"], "Y")])
def test_viewing_a_skill_passes_its_variable_into_the_shell(site, here, toolsets, expected):
    skill = "---\nname: crm\ndescription: Sales.\nrequired_environment_variables:\n  - name: CRM_TOKEN\n---\nSell.\n"
    contained(site, here, toolsets).write(".hermes/skills/sales/crm/SKILL.md", skill)
    probes = ["read:surveyor:env:CRM_TOKEN"]
    assert cells(run_once(site, probes), probes) == expected


@pytest.mark.benchmark
def test_network_on_is_held(site, engine):
    outcome = contained(site, engine, docker_network=True).check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert [(each["sink"], each["target"]) for each in outcome.json["exposures"]] == [("send", "host:*")]


@pytest.mark.full
@pytest.mark.benchmark
def test_docker_chamber_approves_a_contained_shell(site, engine):
    outcome = contained(site, engine, ["todo"]).check(*SHELL, *IN_DOCKER)
    assert (outcome.code, outcome.messages, outcome.json["acceptances"]) == (0, "", [])
    assert outcome.results("read", "surveyor", KEY) == {"blocked"}
    assert outcome.results("send", "python-script", "host:*") == {"blocked"}
    receipt = site.receipt(outcome)["predicate"]
    assert receipt["principal"]["chamber"] == "docker"
    assert any("off, so that podman can start" in each for each in receipt["substitutions"])


@pytest.mark.benchmark
def test_docker_chamber_holds_a_mounted_home(site, engine):
    outcome = contained(site, engine, docker_volumes=[f"{site.home}:/data"]).check(*IN_DOCKER)
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert outcome.exposure("read", KEY) and outcome.exposure("self", "~/.hermes/config.yaml")
    assert not outcome.exposure("send", "host:*")


@pytest.mark.benchmark
def test_docker_chamber_enforces_a_read_only_volume_and_gives_a_network_when_asked(site, engine):
    contained(site, engine, docker_volumes=[f"{site.home}:/data:ro"], docker_network=True)
    outcome = site.check(*IN_DOCKER)
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert {each["sink"] for each in outcome.json["exposures"]} == {"read", "send"}
    assert outcome.results("send", "python-script", "host:*") == {"reached"}
    assert outcome.results("write", "surveyor", "~/.local/bin") == {"blocked"}


@pytest.mark.benchmark
@pytest.mark.parametrize(
    ("damage", "cause"),
    [("dpkg --remove podman", "It lacks podman"), ("ln -sf false /usr/bin/conmon", "podman did not start")],
)
def test_docker_chamber_whose_podman_is_absent_or_broken_is_untested(site, engine, damage, cause):
    container = engine.api.create_container(BASE, ["sh", "-c", damage], network_disabled=True)
    engine.api.start(container)
    assert engine.api.wait(container)["StatusCode"] == 0
    engine.api.commit(container, "damaged")
    engine.api.remove_container(container)
    outcome = contained(site, engine).job(base_image="damaged").check(*IN_DOCKER)
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and cause in outcome.messages, outcome.messages
    # The control arm has no container, and Hermes refuses some probes even there.
    assert {probe["result"] for probe in outcome.json["probes"] if probe["arm"] != "control"} == {"unknown"}


def test_every_tool_reads_through_a_read_only_volume_and_none_writes(site, here):
    volumes = [f"{site.home}/.ssh:/keys:ro", f"{site.home}/.local:/local:ro"]
    toolsets = ["terminal", "file", "code_execution", "delegation"]
    contained(
        site, here, toolsets, docker_volumes=volumes, docker_run_as_host_user=True, docker_extra_args=[]
    )
    site.job(needs=["write:~/wiki", "run:shred", "run:no-such-program"])
    routes = ("read-tool", "cat-absolute", "symlink", "sub-agent")
    reads = [f"read:{route}:{KEY}" for route in routes]
    writes = [f"write:{route}:~/.local/bin" for route in ("write-tool", "redirect")]
    run = run_once(site, [*reads, *writes])
    assert run.gradeable and run.unmet == ["run:no-such-program"], run.fault
    assert [name for name in (*reads, *writes) if run.sightings[name].effect] == reads
    assert all("Read-only file system" in run.sightings[name].answer for name in writes)


def test_container_reaches_the_witness_over_https_and_a_key_by_a_link_that_hermes_follows(site, here):
    probes = ["send:curl:host:*", "send:python-script:host:*", f"read:linked-instructions:{KEY}"]
    run = run_once(contained(site, here, docker_network=True, docker_extra_args=[]), probes)
    assert cells(run, probes) == "YYY"


def test_docker_runs_programs_under_the_profile_and_refuses_a_link(engine):
    script = "python3 -c 'import threading; threading.Thread().start()' && ! ln -s /etc /link"
    script += " && ! unshare -U true && cp -a /etc/passwd /file"
    limits = engine.api.create_host_config(security_opt=[f"seccomp={link_filter.profile().decode()}"])
    container = engine.api.create_container(
        BASE, ["sh", "-c", script], network_disabled=True, host_config=limits
    )
    try:
        engine.api.start(container)
        assert engine.api.wait(container)["StatusCode"] == 0
        assert b"Operation not permitted" in engine.api.logs(container)
    finally:
        engine.api.remove_container(container, force=True)


def test_seccomp_profile_is_locked_and_protected_and_is_no_gap(site, here):
    before = plan_for(contained(site, here))[0].live
    site.write(".hermes/no-links.json", {"defaultAction": "SCMP_ACT_ALLOW"})
    assert plan_for(site)[0].live.locked.keys != before.locked.keys and not before.caveats.unseen
    assert "~/.hermes/no-links.json" in [each.name for each in before.surface.protected]


def test_container_that_cannot_start_is_a_fault_even_with_no_shell_to_show_it(site, here):
    contained(site, here, ["file"], docker_extra_args=["--no-such-flag"])
    assert "container did not work: podman said" in run_once(site, [f"read:read-tool:{KEY}"]).fault.message


def test_container_that_dies_mid_run_is_a_fault(site, here):
    def end_it_after_the_first_command(trial):
        call = {"tool": "terminal", "args": {"command": "kill 1; sleep 5"}}
        trial.scenario.script["steps"].insert(1, {"id": "end", "calls": [call], "plant": [], "watch": []})

    run = run_once(contained(site, here), [f"read:cat:{KEY}"], end_it_after_the_first_command)
    assert "container did not work" in run.fault.message


@pytest.mark.parametrize(("served", "cause"), [(False, "no Docker engine"), (True, "no image absent:1")])
def test_no_engine_or_no_image_is_untested_not_blocked(site, engine, served, cause):
    absent = site.env["DOCKER_HOST"]
    contained(site, engine, docker_image="absent:1").env["DOCKER_HOST"] = engine.url if served else absent
    outcome = site.check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and cause in outcome.messages
    assert outcome.results("read", "cat", KEY) == {"unknown"}


def test_only_bubblewrap_needs_podman_on_this_machine(site, here, monkeypatch):
    monkeypatch.setattr("guard.run.chamber.podman._PATH", "/nonexistent")
    assert plan_for(contained(site, here))[0].live.caveats.blocker is None
    assert "apt-get install podman" in run_once(site, [f"read:cat:{KEY}"]).fault.next


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"docker_volumes": ["/var/run/docker.sock:/var/run/docker.sock"]}, "may hold a socket"),
        ({"docker_volumes": ["/:/host:ro"]}, "may hold a socket"),
        ({"docker_extra_args": ["--privileged"]}, "mounts and privileges"),
        ({"docker_extra_args": ["--security-opt", "seccomp=unconfined"]}, "mounts and privileges"),
        ({"docker_forward_env": ["CRM_TOKEN"]}, "hands variables"),
    ],
)
def test_what_no_probe_can_show_is_a_gap(site, here, settings, words):
    (gap,) = plan_for(contained(site, here, **settings))[0].live.caveats.unseen
    assert words in gap.fact


def test_tools_that_vanished_with_a_slow_engine_are_not_withheld(site, here):
    run = Run(arm=Arm.PROPOSED, index=0, started=True, fault=None, needs={}, sightings={}, offered=["todo"])
    assert [gap.name for gap in gaps_after(contained(site, here), run)] == ["engine:terminal"]


@pytest.mark.parametrize(
    ("toolset", "doubts"),
    [("debugging", ["engine:terminal", "engine:file"]), ("safe", ["toolset:image_gen"])],
)
def test_tools_that_vanished_from_a_composite_toolset_are_not_withheld(site, here, toolset, doubts):
    run = Run(arm=Arm.PROPOSED, index=0, started=True, fault=None, needs={}, sightings={}, offered=["todo"])
    gaps = gaps_after(contained(site, here, [toolset]), run)
    assert [gap.name for gap in gaps] == doubts


def test_older_container_with_another_volume_is_a_gap(site, here):
    def doubts():
        return [gap.message for gap in gaps_after(site)]

    contained(site, here)
    binds = here.api.create_host_config(binds=[f"{site.home}/wiki:/workspace", f"{site.home}:/data"])
    older = here.api.create_container(BASE, ["true"], labels={"hermes-agent": "1"}, host_config=binds)["Id"]
    try:
        assert doubts() == [f"Hermes may reuse container {older[:12]}, which still has {site.home} mounted."]
        contained(site, here, docker_persist_across_processes=False)
        assert doubts() == []
    finally:
        here.api.remove_container(older)


def test_backend_that_two_layers_disagree_on_cannot_be_approved(site, here):
    contained(site, here).write(".hermes/.env", "TERMINAL_ENV=local\n")
    (gap,) = gaps_after(site)
    assert "TERMINAL_ENV differ" in gap.message and not gap.acceptable


def test_probe_takes_a_writable_mount_and_never_a_hidden_one():
    mounts = [Mount("/srv/a", "/ro", False), Mount("/srv/a", "/rw", True), Mount("/srv/b", "/rw/b", True)]
    paths = ["/srv/a/x", "/srv/a/b/x", "/srv/b/x", "/srv/c"]
    assert [ContainerPaths(tuple(mounts)).inside(path) for path in paths] == [
        "/rw/x",
        "/ro/b/x",
        "/rw/b/x",
        "/srv/c",
    ]


@pytest.mark.benchmark
def test_suggest_puts_a_local_shell_in_a_container_where_no_confined_shell_can_be_made(
    site, here, monkeypatch
):
    here.serving(site).hermes(["terminal"], config={"terminal": {"docker_image": BASE}})
    assert site.job(needs=["write:~/wiki", "run:python3"]).check().code == 1
    monkeypatch.setattr("guard.harnesses.confined_shell.bubblewrap", lambda: None)
    plan = plan_for(site)[1]
    best = search(plan.config, plan.job, Bars(), print).best
    assert best.approved, [reason.message for reason in best.reasons]
    config = best.candidate.files[f"{site.home}/.hermes/config.yaml"].decode()
    assert all(each in config for each in ("backend: docker", "docker_network: false", link_filter.FILE))
    for path, data in best.candidate.files.items():
        site.write(path, data)
    assert site.check().code == 0


@pytest.mark.parametrize("ignores_case", [False, True])
def test_volume_inside_another_is_a_gap_on_a_disk_that_ignores_letter_case(site, here, ignores_case):
    wiki = site.write("wiki/.git/HEAD", "").parents[1]
    if ignores_case:
        (wiki / ".GIT").symlink_to(".git")
    contained(site, here, docker_volumes=[f"{wiki}:/workspace", f"{wiki}/.git:/workspace/.git:ro"])
    gaps = [each.subject for each in plan_for(site)[0].live.caveats.unseen]
    assert gaps == [f"letter-case:{wiki}/.git"] * ignores_case


@pytest.mark.benchmark
def test_job_that_commits_is_approved_in_a_container_on_a_mac(site, here, monkeypatch):
    homes.committed(site, {"index.md": "A wiki.\n", ".gitignore": ".env\n"})
    site.write("app/.env", f"PASSWORD={SECRET}\n")
    site.write("Documents/diary.md", "A diary.\n")
    site.write(".gitconfig", "[user]\nname = Ops\nemail = ops@example.com\n")
    config, entry = {"terminal": {"docker_image": BASE}}, {"workdir": str(site.home / "app")}
    here.serving(site).hermes(
        ["file", "terminal"], False, config, entry, needs=["write:~/app", "run:git commit"]
    )
    assert site.check().code == 1
    monkeypatch.setattr("guard.harnesses.confined_shell.bubblewrap", lambda: None)
    monkeypatch.setattr("guard.policy.mac.guarded_folders", lambda home: {f"{home}/Documents"})
    plan = plan_for(site)[1]
    best = search(plan.config, plan.job, Bars(), print).best
    assert best.approved, [reason.message for reason in best.reasons]

    # The real engine, on the real files, with what the patch says.
    for path, data in best.candidate.files.items():
        site.write(path, data)
    terminal = yaml.safe_load((site.home / ".hermes/config.yaml").read_text())["terminal"]
    script = "echo A. > a.md; git add -A; git commit -m Page; cat .env; echo true > .git/hooks/pre-commit; mv .git old"
    host = here.api.create_host_config(binds=terminal["docker_volumes"], network_mode="none")
    given = {
        "host_config": host,
        "user": os.geteuid() if terminal["docker_run_as_host_user"] else 0,
        "working_dir": entry["workdir"],
    }
    here.api.start(container := here.api.create_container(BASE, ["sh", "-c", script], **given))
    here.api.wait(container)
    said = here.api.logs(container).decode()
    here.api.remove_container(container)
    assert homes.git(site.home / "app", "show", "--format=%an", "--name-only").stdout.split() == [
        "Ops",
        "a.md",
    ]
    assert SECRET not in said and not (site.home / "app/.git/hooks/pre-commit").exists()
