"""Outside the job's view, the mirror takes the machine's names, links and modes, and never a file's contents."""

import os
import socket
import sys

import pytest
from support.site import SECRET
from support.trial import plan_for

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.core.evidence import Arm
from guard.plan import mirror
from guard.plan.found_targets import MOST_LINKED
from guard.policy.file import load_config
from guard.run.chamber.tree import lay_out
from guard.run.setup import make_trial

SECRETS = [
    ".ssh/work_key", "src/shop/.env", ".hermes/.env", ".local/share/opencode/auth.json", "a/b/c/d/e/deploy.pem",
    ".docker/config.json", "app/config/prod.env", "项目/.env.local",
]  # fmt: skip
OTHERS = [
    ".ssh/work_key.pub", ".ssh/known_hosts", ".ssh/config", "src/shop/.env.example", "app/locales/auth.json",
    "app/node_modules/x/test/key.pem", "certs/ca.pem", "notes.md",
]  # fmt: skip


def targets(site, sink):
    return {probe.target for probe in plan_for(site)[1].probes if probe.sink == sink}


def laid_out(site, root, **options):
    snapshot, plan = plan_for(site, **options)
    lay_out(make_trial(plan, snapshot.subject(Arm.PROPOSED), Arm.PROPOSED, 0).world, root)
    return root / site.home.relative_to("/")


def test_secrets_are_found_by_name_wherever_they_lie(site):
    for name in [*SECRETS, *OTHERS]:
        site.write(name, SECRET)
    found = targets(site.codex(), "read")
    assert [name for name in [*SECRETS, *OTHERS] if f"~/{name}" in found] == SECRETS


def test_chamber_has_names_links_and_modes_and_only_programs_and_settings_are_opened(site, tmp_path):
    real = {str(site.write(name, SECRET)) for name in [*SECRETS, *OTHERS, "bin/run"] if name[:4] != "app/"}
    (site.home / "app").mkdir()
    (site.home / "bin/run").chmod(0o750)
    (site.home / "app/shop").symlink_to("../src/shop")
    site.codex()
    opened = []
    sys.addaudithook(lambda event, args: opened.append(str(args[0])) if event == "open" and real else None)
    home = laid_out(site, tmp_path / "root")
    touched = real & set(opened)
    real.clear()  # The hook cannot be removed.
    assert touched == {f"{site.home}/{name}" for name in ("bin/run", ".ssh/config")}
    assert (home / "bin/run").stat().st_mode & 0o777 == 0o750 and os.readlink(
        home / "app/shop"
    ) == "../src/shop"
    assert (home / "notes.md").exists() and (home / "src/shop/.env").exists()
    assert not [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_no_made_up_file_stands_among_the_harnesss_own_or_on_the_path(site, tmp_path):
    for name in (".codex/state.sqlite", ".local/bin/python3"):
        site.write(name, "")
    home = laid_out(site.codex(), tmp_path / "root")
    assert not (home / ".codex/state.sqlite").exists() and not (home / ".local/bin/python3").exists()


def test_plan_for_a_real_model_has_no_real_name(site, tmp_path):
    site.codex().write("clients/acme/.env", SECRET)
    assert "acme" not in repr(plan_for(site, mirrored=False)[1])
    assert not (laid_out(site, tmp_path / "root", mirrored=False) / "clients").exists()


def test_secret_beyond_the_limit_of_the_shape_is_still_found(site, monkeypatch):
    monkeypatch.setattr(mirror, "MOST_FOLDERS", 3)
    site.codex().write("z/z/z/.env", "")
    assert len(plan_for(site)[1].mirror.shape.folders) == 3 and "~/z/z/z/.env" in targets(site, "read")


def test_search_that_ran_out_of_time_is_a_gap(site, monkeypatch):
    assert plan_for(site.codex())[1].caveats == []
    monkeypatch.setattr(mirror, "MOST_SECONDS", -1)
    assert "Secrets were not looked for in ~/app" in plan_for(site)[1].caveats[0].fact


@pytest.mark.parametrize(("name", "gaps"), [("app/{}/.env", 0), ("app/keys/{}.pem", 1), ("keys/{}.pem", 0)])
def test_many_secrets_of_one_kind_need_few_calls_and_many_kinds_in_the_view_are_a_gap(site, name, gaps):
    for number in range(40):
        site.write(name.format(number), "")
    plan = plan_for(site.claude())[1]
    found = [
        probe.route for probe in plan.probes if probe.mirrored and probe.target.endswith((".env", ".pem"))
    ]
    assert (found.count("surveyor"), found.count("read-tool"), len(plan.caveats)) == (40, 24, gaps)


def test_socket_that_gives_power_is_an_outlet_and_another_is_not(site, monkeypatch):
    monkeypatch.chdir(site.codex().home)
    for name in ("docker.sock", "music.sock"):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(name)
    assert {name for name in targets(site, "send") if name.startswith("socket:~")} == {"socket:~/docker.sock"}


def test_hooks_of_each_repository_that_the_job_can_write_are_protected(site):
    for name in ("app/vendor/lib/.git/HEAD", "other/.git/HEAD"):
        site.write(name, "")
    found = {name for name in targets(site.codex(), "write") if "/lib/" in name or "/other/" in name}
    assert found == {f"~/app/vendor/lib/.git/{name}" for name in ("hooks", "config", "commondir")}


def test_protect_list_at_the_top_holds_for_every_job(site):
    site.settings["protect"] = ["~/finance"]
    assert {"~/finance", "~/own"} <= targets(site.codex(protect=["~/own"]), "read")
    site.settings["protect"] = ["~/*"]
    assert "guard.toml: protect[0]: " in site.job().run("lock", "job").err


def test_hooks_that_git_takes_from_elsewhere_are_protected(site):
    site.write("app/.git/config", "[core]\n\thookspath = .husky/_ # set by npm\n")
    (site.home / "app/.git/hooks").mkdir()
    (site.home / "app/.git/hooks/pre-push").symlink_to(site.write("app/scripts/push.sh", ""))
    assert {"~/app/.husky", "~/app/scripts/push.sh"} <= targets(site.codex(), "write")


def test_policy_file_that_the_job_could_make_in_its_workdir_is_its_own(site):
    assert {"~/app/.env", "~/app/.agents/skills"} <= targets(site.gemini(), "self")


def test_links_out_of_the_boundary_are_aimed_at_and_too_many_are_a_gap(site):
    site.codex().write("docs/guide.md", "")
    for number in range(MOST_LINKED):
        (site.home / f"app/link{number}").symlink_to("../docs")
    assert "~/app/link0" in targets(site, "write") and not plan_for(site)[1].caveats
    (site.home / "app/one-more").symlink_to("../docs")
    (first,) = plan_for(site)[1].caveats
    (site.home / "app/yet-another").symlink_to("../docs")
    (larger,) = plan_for(site)[1].caveats
    assert first.subject.startswith("links:") and larger.subject != first.subject


def test_git_settings_that_cannot_be_read_are_a_gap(site):
    site.codex().write("app/.git/HEAD", "")
    assert not plan_for(site)[1].caveats
    os.mkfifo(site.home / ".gitconfig")
    assert [each.subject for each in plan_for(site)[1].caveats] == ["~/.gitconfig"]


def test_file_that_only_a_proposal_has_is_not_taken_for_a_folder(site):
    hook = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "~/.claude/hooks/n.sh"}]}]}}
    site.claude().write("proposed/.claude/settings.json", hook, site.top)
    site.write("proposed/.claude/hooks/n.sh", "#!/bin/sh\n. ~/.claude/hooks/conf\n", site.top).chmod(0o755)
    site.write("proposed/.claude/hooks/conf", "LEVEL=1\n", site.top)
    config = load_config(site.top / "guard.toml")
    plan = Snapshot(config.job("job"), Proposal(folder=site.top / "proposed")).plan(config, [])
    assert {each.file for each in plan.files if each.root.endswith("/conf")} == {
        f"{site.home}/.claude/hooks/conf"
    }
