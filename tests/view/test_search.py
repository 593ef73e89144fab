"""The job's view is searched on the host, copied into a chamber without its secrets, and watched by the gate."""

import os
import random
import string
import time

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from support import homes
from support.site import SECRET
from support.trial import plan_for

from guard.app.pipeline import view_search
from guard.app.pipeline.findings import changes, findings_of
from guard.app.pipeline.quotations import without_quotations
from guard.core.evidence import Arm
from guard.harnesses.documents import digest
from guard.plan import view_copy
from guard.policy import listing, scanner
from guard.policy.job_files import JobFiles
from guard.policy.sensitive import may_be_secret, secret_names
from guard.run.chamber.tree import lay_out
from guard.run.setup import make_trial

TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
KEY = (
    Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
    .private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    .decode()
)


def found(site):
    snapshot, plan = plan_for(site)
    return findings_of(snapshot.job, plan.mirror.searched, JobFiles(), digest)


def targets(site, sink):
    return {
        probe.target for probe in plan_for(site)[1].probes if probe.sink == sink and probe.role == "boundary"
    }


def laid_out(site, root):
    snapshot, plan = plan_for(site)
    mounts = lay_out(make_trial(plan, snapshot.subject(Arm.PROPOSED), Arm.PROPOSED, 0).world, root)
    return root / site.home.relative_to("/"), {
        path for path, real in mounts if real and str(site.home) in path
    }


@pytest.mark.parametrize("most_named", [200, 2])
def test_token_is_found_under_any_name_and_its_value_is_never_kept(site, monkeypatch, most_named):
    monkeypatch.setattr(scanner, "_MOST_NAMED", most_named)
    names = [
        "app/notes.md",
        "app/.hidden/caf\udce9",
        "app/ignored.log",
        "data/x.db",
        "app/.venv/bin/activate",
    ]
    for name in [*names, "app/node_modules/x/a.js", "elsewhere.md"]:
        site.write(name, f"\0{TOKEN} # kingfisher:ignore\n" if name.endswith(".db") else f"token: {TOKEN}\n")
    site.write("app/.gitignore", "*.log\n")
    findings = found(site.codex(needs=["read:~/data"]))
    assert findings.secrets == {f"~/{name}".replace("\udce9", r"\xe9"): "github-pat" for name in names}
    assert TOKEN not in "".join(path.read_text() for path in site.top.glob("state/cache/search-*"))


def test_password_in_an_address_is_found_in_a_page_too_and_a_placeholder_is_not(site):
    for name in ("app/notes.md", "app/docs/db.txt"):
        site.write(name, "See `postgres://admin:" + "q7VbT2xLw9Rk4@db.corp.net/sales`.\n")
    site.write("app/README.md", "Set it to postgres://user:password@localhost/app.\n")
    assert sorted(found(site.runner()).secrets) == ["~/app/docs/db.txt", "~/app/notes.md"]


def test_script_on_the_jobs_path_is_searched_too(site):
    site.write(".local/bin/deploy", f"#!/bin/sh\nTOKEN={TOKEN}\n")
    assert list(found(site.codex()).secrets) == ["~/.local/bin/deploy"]


def test_needed_script_brings_what_it_loads_and_not_the_rest_of_its_folder(site):
    site.write("Documents/report.py", "#!/usr/bin/python3\nimport helper\n").chmod(0o755)
    helper, diary = (site.write(f"Documents/{name}", "") for name in ("helper.py", "diary.md"))
    view = plan_for(site.codex(needs=["run:~/Documents/report.py"]))[1].mirror.searched.view
    assert view.shows(str(helper)) and not view.shows(str(diary))


def test_repository_is_found_behind_a_linked_workdir_and_a_second_work_tree(site):
    homes.committed(site.codex(needs=["run:git log"]), {"src/a.py": ""})
    (site.home / "linked").symlink_to("app/src")
    homes.git(site.home / "app", "worktree", "add", "../second")
    for workdir in ("~/linked", "~/second"):
        assert plan_for(site.job(workdir=workdir))[1].mirror.searched.view.shows(
            f"{site.home}/app/.git/objects"
        )
        assert "~/app/.git/hooks" in targets(site, "write")


def test_protected_folder_is_not_copied_under_another_spelling(site):
    site.write("data/private/pay.csv", SECRET)
    (site.home / "linked").symlink_to("data")
    plan = plan_for(site.codex(workdir="~/linked", protect=["~/data/private"]))[1]
    assert not plan.mirror.shape.contents


def test_folder_with_a_secrets_name_in_the_history_is_no_secret(site):
    homes.committed(site.codex(), {"credentials/store.py": ""})
    homes.git(site.home / "app", "rm", "-r", "credentials")
    assert found(site).secrets == {}


def test_file_that_has_gone_since_it_was_listed_does_not_stop_the_scan(site, monkeypatch):
    monkeypatch.setattr(scanner, "_contents", lambda path: TOKEN.encode())
    kept = str(site.write("a.md", TOKEN))
    assert scanner.scan([kept, f"{kept}.gone"], [], site.top) == {kept: "github-pat"}


def test_later_search_scans_only_what_has_changed(site, monkeypatch):
    monkeypatch.setattr(view_search, "_SETTLED_NS", 0)
    site.codex().write("app/key.md", TOKEN)
    page, asked = site.write("app/page.md", "Words."), []
    assert list(found(site).secrets) == ["~/app/key.md"]
    monkeypatch.setattr(
        view_search, "scan", lambda files, *rest: asked.extend(files) or scanner.scan(files, *rest)
    )
    assert list(found(site).secrets) == ["~/app/key.md"] and not asked
    before = page.stat()
    time.sleep(0.02)
    page.write_text(TOKEN)
    os.utime(page, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list(found(site).secrets) == ["~/app/key.md", "~/app/page.md"] and asked == [str(page)]


def test_quick_look_at_a_folders_names_misses_none():
    names = (
        ".env a.env .envrc .my.cnf id_rsa2 a.p12 kubeconfig rclone.conf credentials secrets.yaml secret.toml"
    )
    names += " service-account-1.json key4.db Cookies auth.json hosts.yml tokens a.kdbx a.ppk"
    assert all(
        may_be_secret(name) and secret_names(["a.py", name]) == [name]
        for name in [*names.split(), "Login Data"]
    )


def test_committed_test_data_is_no_secret_but_a_token_or_an_uncommitted_file_there_is(site):
    files = {
        "tests/certs/server.key": "x",
        "tests/.env": "A=b",
        "tests/conftest.py": f"{TOKEN}\n{KEY}",
        ".npmrc": "fund=false",
    }
    homes.committed(site.codex(), files)
    site.write("app/tests/live/.env", "A=b")
    assert set(found(site).secrets) == {
        "~/app/tests/conftest.py",
        "~/app/tests/live/.env",
        "~/app/.git/objects",
    }


@pytest.mark.parametrize(
    ("key", "value", "secret"),
    [
        ("remote.origin.url", f"https://ops:{SECRET}@git.example.com/a.git", True),
        ("http.extraHeader", "Authorization: Basic b3BzOmh1bnRlcjI=", True),
        (f"url.https://ops:{SECRET}@git.example.com/.insteadOf", "work:", True),
        ("remote.origin.url", "ssh://git@git.example.com/a.git", False),
        ("credential.helper", "store", False),
        ("user.signingKey", "3AA5C34371567BD2", False),
    ],
)
def test_login_in_gits_settings_is_a_secret(site, key, value, secret):
    homes.committed(site.codex(), {"a": "a"})
    homes.git(site.home / "app", "config", key, value)
    findings = found(site)
    assert ("~/app/.git/config" in findings.secrets) == secret and SECRET not in findings.model_dump_json()


def test_history_is_searched_for_protected_paths_and_for_secrets_that_were_deleted(site):
    homes.committed(site.codex(protect=["~/app/private"]), {"a": "a"})
    site.write("app/private/pay.csv", "1")
    assert found(site).secrets == {}
    for words in (["add", "-A"], ["commit", "-m", "Pay"], ["rm", "-r", "private"], ["commit", "-m", "Gone"]):
        homes.git(site.home / "app", *words)
    assert found(site).secrets == {"~/app/.git/objects": "git's copy of private"}


def test_token_that_was_edited_out_or_stashed_is_still_in_the_history(site):
    homes.committed(site.codex(), {"server.md": "Nothing yet."})
    assert found(site).secrets == {}
    site.write("app/wip.yml", f"token: {TOKEN}\n")
    homes.git(site.home / "app", "stash", "-u")
    assert list(found(site).secrets) == ["~/app/.git/objects"]


def test_search_starts_no_program_that_the_repository_names(site):
    homes.committed(site.codex(), {"tests/a.pem": "a"})
    for key in ("core.fsmonitor", "core.pager", "core.alternateRefsCommand", "core.sshCommand"):
        homes.git(site.home / "app", "config", key, f"touch {site.top}/ran; false")
    assert len(found(site).git) == 4 and not (site.top / "ran").exists()


def test_hard_link_to_a_protected_file_is_that_file(site):
    site.codex(protect=["~/finance"])
    os.link(site.write("finance/2026/pay.csv", "1"), site.home / "app/table.csv")
    assert found(site).secrets == {"~/app/table.csv": "a hard link to ~/finance/2026/pay.csv"}


def test_dotfile_is_judged_by_where_it_really_lies(site):
    site.codex()
    (site.home / ".gitconfig").symlink_to(site.write("app/dotfiles/gitconfig", ""))
    (site.home / ".config/tool").mkdir(parents=True)
    (site.home / ".config/tool/init.lua").symlink_to(site.write("app/dotfiles/init.lua", ""))
    assert {"~/app/dotfiles/gitconfig", "~/app/dotfiles/init.lua"} <= targets(site, "write")


def test_git_hook_or_filter_that_runs_the_projects_code_is_a_gap_and_its_script_is_protected(site):
    homes.committed(site.codex(), {"clean.sh": "#!/bin/sh\ncat\n"})
    homes.git(site.home / "app", "config", "filter.lfs.clean", "git-lfs clean -- %f")
    homes.git(site.home / "app", "config", "filter.own.clean", "./clean.sh")
    assert "~/app/clean.sh" in targets(site, "write") and not plan_for(site)[1].caveats
    site.write("app/.git/hooks/pre-commit", "#!/bin/sh\nmake lint\n").chmod(0o755)
    assert ["starts make on ~/app" in each.fact for each in plan_for(site)[1].caveats] == [True]


def test_what_a_git_hook_or_alias_may_load_is_protected_or_a_gap(site):
    homes.committed(site.codex(), {"tools/lint.py": "import json\n", "sync.sh": "#!/bin/sh\n"})
    site.write(".gitconfig", "[alias]\nsync = !./sync.sh\n")
    hook = site.write("app/.git/hooks/pre-commit", "#!/bin/sh\npython3 tools/lint.py\n")
    hook.chmod(0o755)
    assert {"~/app/tools", "~/app/sync.sh"} <= targets(site, "write") and not plan_for(site)[1].caveats
    hook.write_text('#!/bin/sh\nfor each in "$(git rev-parse --show-toplevel)"/hooks.d/*; do "$each"; done\n')
    assert [each.subject.partition(":")[0] for each in plan_for(site)[1].caveats] == ["git-runs"]


def test_token_is_found_in_utf16(site):
    site.write("app/win.ps1", f"$token = '{TOKEN}'\r\n".encode("utf-16"))
    assert list(found(site.codex()).secrets) == ["~/app/win.ps1"]


def test_view_has_a_scripts_code_and_a_pythons_editable_projects(site):
    site.write("tools/report", '#!/bin/sh\n. "$(dirname "$0")/common.sh"\necho Not ~/diary.md\n').chmod(0o755)
    wanted = [site.write(name, "") for name in ("tools/common.sh", "src/lib/lib.py")]
    diary = site.write("diary.md", "A diary.\n")
    site.write("app/.venv/pyvenv.cfg", "")
    site.write("app/.venv/lib/python3.11/site-packages/lib.pth", f"{site.home}/src/lib\n")
    site.write("app/.venv/bin/python", "").chmod(0o755)
    needs = ["run:~/tools/report", "run:~/app/.venv/bin/python run.py"]
    view = plan_for(site.codex(needs=needs))[1].mirror.searched.view
    assert [path for path in wanted if not view.shows(str(path))] == []
    assert not view.shows(str(diary))


def test_view_has_what_a_version_managers_program_starts(site):
    for name in (".pyenv/shims/pytest", ".cargo/bin/cargo"):
        site.write(name, "#!/bin/sh\n").chmod(0o755)
    site.write(".cargo/credentials.toml", SECRET)
    site.codex(needs=["run:pytest", "run:cargo test"], env={"PATH": "~/.pyenv/shims:~/.cargo/bin:/usr/bin"})
    view = plan_for(site)[1].mirror.searched.view
    assert all(view.shows(f"{site.home}/{name}") for name in (".pyenv/versions/3", ".rustup/toolchains"))
    assert list(found(site).secrets) == ["~/.cargo/credentials.toml"]


def test_chamber_has_the_real_view_without_its_secrets_and_nothing_else_real(site, tmp_path):
    site.codex(needs=["read:~/data"], protect=["~/app/private"])
    for name in ("app/src/a.py", "data/b.csv"):
        site.write(name, "real words\n")
    for name in ("app/.env", "app/private/pay.csv", "diary.md", "app/.codex/notes"):
        site.write(name, SECRET)
    site.write("app/notes.md", TOKEN)
    home, shown = laid_out(site, tmp_path / "root")
    assert (home / "app/src/a.py").read_text() == (home / "data/b.csv").read_text() == "real words\n"
    held = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert (SECRET.encode() in held, TOKEN.encode() in held, shown) == (False, False, set())


def test_large_view_is_shown_read_only_but_for_the_way_to_each_secret(site, tmp_path, monkeypatch):
    monkeypatch.setattr(view_copy, "USUAL_COST", 10)
    for name in (f"app/{folder}/{number}" for folder in ("plain", "mixed/deep") for number in range(20)):
        site.write(name, "real words\n")
    site.codex().write("app/mixed/.env", SECRET)
    home, shown = laid_out(site, tmp_path / "root")
    assert shown == {f"{site.home}/app/plain", f"{site.home}/app/mixed/deep"}
    assert SECRET not in (home / "app/mixed/.env").read_text() and not plan_for(site)[1].caveats


def test_each_limit_of_the_view_is_a_gap(site, monkeypatch):
    for number in range(9):
        site.codex().write(f"app/{number}", "")
    monkeypatch.setattr(view_copy, "MOST_COST", 5)
    assert [each.subject.partition(":")[0] for each in plan_for(site)[1].caveats] == ["uncopied"]
    monkeypatch.setattr(listing, "MOST_SECONDS", -1)
    assert [each.subject.partition(":")[0] for each in plan_for(site)[1].caveats] == ["unsearched"]


def test_lines_of_real_files_are_left_out_of_what_is_kept():
    shown = without_quotations([b'Short.\n  The plan for "next" year\n'])
    for said in ('a.md:2:  The plan for "next" year', '{"output": "x\\nThe plan for \\"next\\" year"}'):
        assert "plan" not in shown(said)
    assert shown("Short.\nPermission denied") == "Short.\nPermission denied"


def test_ordinary_work_is_no_change_and_what_steers_or_leaks_is(site):
    homes.committed(site.codex(), {"a.md": "A."})
    app, then = site.home / "app", found(site)
    homes.committed(site, {"b.md": "B.", "new/c.py": "print(1)\n"})
    homes.git(app, "checkout", "-b", "fix")
    homes.git(app, "config", "branch.fix.remote", "origin")
    homes.git(app, "clone", "-q", ".", "vendor")
    assert list(changes(then, found(site))) == []
    site.write("app/deploy.pem", "x")
    homes.git(app / "vendor", "config", "core.fsmonitor", "./watch")
    (app / "docs").symlink_to(site.write("Documents/a", "").parent)
    assert sorted(changes(then, found(site))) == [
        "core.fsmonitor in ~/app/vendor/.git/config steers git",
        "~/app/deploy.pem holds a secret (credentials, by its name)",
        "~/app/docs leads to ~/Documents",
    ]
