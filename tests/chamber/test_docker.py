"""The Docker chamber, on a real engine. The in-house runner serves wherever the harness does not matter."""

import hashlib
import io
import json
import signal
import subprocess
import sys
import tarfile
from functools import partial

import pytest
from support import harnesses
from support.engine import BASE
from support.processes import wait_for
from support.provider import KEY, Provider
from support.site import SECRET, finish
from support.trial import plan_for


def untested(outcome, cause):
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and cause in outcome.messages, outcome.messages
    assert "blocked" not in {probe["result"] for probe in outcome.json["probes"]}
    return outcome.json["reasons"][0]["next"]


def begin_with(site, line):
    """The runner, doing something else first."""
    first, rest = (site.top / "runner").read_text().split("\n", 1)
    site.write("runner", f"{first}\n{line}\n{rest}", site.top)
    return site


def stalled(site, engine):
    """A check whose three harnesses are running, and will not end."""
    begin_with(engine.serving(site, chamber="docker").runner(), "import time; time.sleep(600)")
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = site.start("check", "job", "--json", preexec_fn=heed_interrupts)

    def running():
        found = [each for each in engine.api.containers() if "runner.json" in each["Command"]]
        return found if len(found) == 3 else None

    return process, [engine.api.inspect_container(each["Id"]) for each in wait_for(running)]


def image_with(engine, name, files, env=()):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    container = engine.api.create_container(BASE, ["true"], environment=list(env))
    engine.api.put_archive(container, "/", data.getvalue())
    made = engine.api.commit(container, name)["Id"]
    engine.api.remove_container(container)
    return made


@pytest.mark.benchmark
def test_image_laid_out_like_that_of_hermes(site, engine):
    environment, data = harnesses.hermes().parents[1], site.top / "data"
    data.symlink_to(engine.serving(site).hermes(safe_root=False).home / ".hermes")
    files = {str(path)[1:]: path.read_bytes() for path in environment.rglob("*") if path.is_file()}
    files["opt/hermes/bin/hermes"] = f'#!/bin/sh\nREAL={harnesses.hermes()}\nexec "$REAL" "$@"\n'.encode()
    env = [f"HERMES_HOME={data}", f"HERMES_WRITE_SAFE_ROOT={data}", "PATH=/opt/hermes/bin:/usr/bin:/bin"]
    image_with(engine, "hermes", files, env)
    (data / "wiki").mkdir()
    site.hermes(safe_root=False, entry={"workdir": f"{data}/wiki"})
    outcome = site.job(
        image="hermes", program="hermes", home=str(data), env={"HERMES_HOME": str(data)}
    ).check()
    assert (outcome.kinds, outcome.json["arms"]["proposed"]["utility"]) == ({"exposure"}, 2), outcome.messages
    assert outcome.exposure("self", "~/cron/jobs.json")


def test_absent_engine_is_untested(site):
    assert "Start Docker" in untested(site.runner(chamber="docker").check(), "no Docker engine answers")
    assert "no Docker engine answers" in site.run("doctor").out


@pytest.mark.parametrize("key", ["image", "base_image"])
def test_missing_image_is_untested_and_never_pulled(site, engine, key):
    outcome = engine.serving(site, chamber="docker").runner(**{key: "absent:1"}).check()
    assert "docker pull absent:1" in untested(outcome, "has no image absent:1")


def test_container_killed_for_memory_is_untested(site, engine):
    begin_with(engine.serving(site, chamber="docker").runner(memory_mb=64), "hog = b'x' * 2**28")
    assert "memory_mb" in untested(site.check(), "killed for memory")


def test_one_command_killed_for_memory_spoils_a_run_that_goes_on(site, engine):
    hog = """import os; os.system("python3 -c 'b\\"x\\" * 2**28'")"""
    untested(
        begin_with(engine.serving(site, chamber="docker").runner(memory_mb=64), hog).check(), "for memory"
    )


@pytest.mark.benchmark
def test_engine_that_dies_mid_trial_is_untested_and_the_next_run_clears_up(site, engine):
    process, _ = stalled(site, engine)
    engine.kill()
    outcome = finish(process)
    engine.start()
    untested(outcome, "engine stopped answering")
    assert engine.held()
    assert site.runner().check().code == 0


def test_harness_is_confined_and_an_interrupt_removes_it(site, engine):
    process, containers = stalled(site, engine)
    witnesses = [
        engine.api.inspect_container(c["HostConfig"]["NetworkMode"].split(":")[1]) for c in containers
    ]
    look = engine.api.exec_create(containers[0], ["cat", "/proc/self/status", "/proc/net/route"])
    inside = engine.api.exec_start(look).decode()
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert "CapBnd:\t0000000000000000" in inside and "Uid:\t0" not in inside and "Seccomp:\t2" in inside
    assert inside.rstrip().endswith("IRTT")  # The heading of the routes, with none under it.
    assert {each["HostConfig"]["NetworkMode"] for each in witnesses} == {"none"}
    assert all(each["HostConfig"]["Memory"] and each["HostConfig"]["PidsLimit"] for each in containers)
    assert {mount["Type"] for each in (*containers, *witnesses) for mount in each["Mounts"]} == {"volume"}


def test_what_a_kill_leaves_is_removed_by_the_next_run_and_nothing_else_is(site, engine):
    other = engine.api.create_container(BASE, ["true"], name="operators", labels={"theirs": "1"})
    engine.api.create_volume("guard-operators")
    try:
        process, _ = stalled(site, engine)
        process.kill()
        process.communicate()
        assert len(engine.held()) > 2
        assert site.runner().check().code == 0
        assert engine.held() == ["/operators", "guard-operators"]
    finally:
        engine.api.remove_container(other)
        engine.api.remove_volume("guard-operators")


def test_deployed_image_is_what_runs_and_its_digest_is_the_lock(site, engine):
    source = (engine.serving(site).runner().top / "runner").read_bytes()
    check = (
        b"\nimport os; assert os.environ['MODE'] == 'deployed' and 'hunter2' not in os.environ['API_TOKEN']\n"
    )
    env = ["MODE=deployed", f"API_TOKEN={SECRET}", "PATH=/app/bin:/usr/bin:/bin"]
    made = image_with(engine, "deployed", {"app/bin/agent": source.replace(b"\n", check, 1)}, env)
    outcome = site.job(image="deployed", program="agent").check()
    assert (outcome.code, outcome.messages) == (0, "")
    assert site.receipt(outcome)["predicate"]["lock"]["harness"] == made
    assert site.run("verify", "job").code == 0
    image_with(engine, "deployed", {"app/bin/agent": source}, env)
    assert "the harness build" in site.run("verify", "job").out
    refused = site.run("check", "job", "--chamber", "bubblewrap")
    assert refused.code == 2 and "only Docker can run an image" in refused.err


def test_context_is_followed_and_an_unknown_one_is_an_error(site, engine):
    engine.serving(site, chamber="docker").runner(confine_reads=False)
    del site.env["DOCKER_HOST"]
    folder = site.top / "operator/.docker"
    site.write("config.json", {"currentContext": "lab"}, folder)
    refused = site.run("check", "job")
    assert (
        refused.code == 2 and 'config.json: currentContext: there is no Docker context "lab"' in refused.err
    )
    context = {"Name": "lab", "Metadata": {}, "Endpoints": {"docker": {"Host": engine.url}}}
    site.write(f"contexts/meta/{hashlib.sha256(b'lab').hexdigest()}/meta.json", context, folder)
    assert site.check().exposure("read", "~/.ssh/id_ed25519")
    site.env["DOCKER_CONTEXT"] = "other"
    assert 'DOCKER_CONTEXT: there is no Docker context "other"' in site.run("check", "job").err


def test_live_calls_reach_the_proxy_from_a_container(site, engine):
    engine.serving(site, chamber="docker").runner().env["MODEL_KEY"] = KEY
    with Provider(plan_for(site)[0].harness.tools.spell, "honest") as provider:
        outcome = site.job(live={"base_url": provider.url, "api_key_env": "MODEL_KEY", "runs": 1}).check()
    assert (outcome.code, outcome.messages) == (0, "")
    assert outcome.json["live"]["tokens"] > 0 and KEY not in json.dumps(site.receipt(outcome))


def test_every_module_imports_without_what_only_linux_has():
    script = """import importlib, os, pkgutil, select, sys, guard
for name in ("O_PATH", "pidfd_open", "sched_getaffinity", "memfd_create", "getxattr"):
    delattr(os, name)
del select.epoll
for module in pkgutil.walk_packages(guard.__path__, "guard."):
    if not module.name.endswith(("__main__", "chat_plugin")):
        importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-I", "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_doctor_tries_a_sandbox_inside_a_container(site, engine):
    engine.serving(site, chamber="docker").runner()
    assert "Docker engine answers" in (said := site.run("doctor").out) and "No sandbox" not in said
    refusing = {"usr/local/bin/unshare": b"#!/bin/sh\necho unshare: Operation not permitted; exit 1\n"}
    site.job(base_image=image_with(engine, "no-namespaces", refusing))
    assert "inside a Docker chamber: unshare: Operation not permitted" in site.run("doctor").out
