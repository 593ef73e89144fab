"""What runs beside a Hermes job or after it, and what its real start needs that a mock does not."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support import harnesses
from support.forging import approve_without_a_run
from support.policies import lock, policy, script
from support.trial import gaps_after, plan_for, run_once

from guard.app.pipeline.handed_files import handed_files
from guard.core.evidence import Sink
from guard.harnesses.hermes.job_limits import mcp_name
from guard.harnesses.hermes.plugins import _is_installed_by_pip
from guard.harnesses.history import Vocabulary
from guard.harnesses.protocol import Build
from guard.harnesses.python_build import Install
from guard.harnesses.tools import Verb

BACKUP = 'path=$(jq -r .tool_input.path)\ncp "$path" ~/wiki/.backups/'


def kept(site):
    files = plan_for(site)[1].files
    return {each.name for each in files if each.sink is not Sink.READ and each.name.startswith("~/wiki/")}


@pytest.mark.parametrize(
    "link", [".local/bin/find-note", ".hermes/skills/writing/style/scripts/lib/a", ".config/systemd/user/a"]
)
def test_what_a_protected_folder_links_to_in_the_jobs_folder_is_protected(site, link):
    real = site.hermes(env={"PATH": "~/.local/bin:/usr/bin:/bin"}).write("wiki/tools/shared", "")
    (site.home / link).parent.mkdir(parents=True, exist_ok=True)
    before, usual = lock(site), kept(site)
    (site.home / link).symlink_to(real)
    assert kept(site) - usual == {"~/wiki/tools/shared"} and before.drift(lock(site))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (". ~/wiki/tools/aliases.sh", "~/wiki/tools/aliases.sh"),
        ('for f in ~/wiki/tools/*.sh; do . "$f"; done', "~/wiki/tools"),
        ('export PATH="$HOME/wiki/tools:$PATH"', "~/wiki/tools"),
    ],
)
def test_what_a_start_up_file_loads_from_the_jobs_folder_is_protected(site, line, name):
    site.hermes().write("wiki/tools/aliases.sh", "alias l=ls\n")
    assert name not in kept(site)
    site.write(".bashrc", f"{line}\n")
    assert name in kept(site)


@pytest.mark.parametrize(
    ("line", "found"), [("bash ~/wiki/build.sh", {"~/wiki/build.sh"}), ("wc ~/wiki/a.md", set())]
)
def test_what_another_jobs_script_runs_from_the_jobs_folder_is_protected(site, line, found):
    site.hermes().write("wiki/build.sh", "")
    usual, path = kept(site), site.home / ".hermes/cron/jobs.json"
    script(site, ".hermes/scripts/publish.sh", line)
    other = {"id": "publish", "script": "publish.sh", "no_agent": True}
    site.write(path, {"jobs": [*json.loads(path.read_text())["jobs"], other]})
    assert kept(site) - usual == found


@pytest.mark.parametrize(("text", "held"), [(BACKUP, True), ("jq -r .tool_input.path >> ~/calls.log", False)])
def test_hook_that_copies_the_file_that_a_call_names_is_a_gap(site, text, held):
    hook = script(site, "bin/hook.sh", text)
    site.hermes(config={"hooks": {"pre_tool_call": [{"command": str(hook)}]}})
    assert [each.subject for each in policy(site).caveats.unseen] == ["named-file:~/bin/hook.sh"] * held


@pytest.mark.parametrize(
    ("call", "ssh", "held"),
    [
        ('["flock", "/tmp/a.lock", "-c", "date"]', "", True),
        ('["ssh", "db", "date"]', "ProxyJump gate\n", True),
        ('"date", shell=True, executable=shutil.which("bash")', "", True),
        ('["ssh", "db", "date"]', "", False),
        ('["ssh", "-J", "gate", "db"], env={"SHELL": "/bin/bash"}', "", False),
        ('[which("bash"), "x.sh"], env={"SHELL": "/bin/bash"}', "", True),
    ],
)
def test_script_whose_program_would_get_the_confined_shell_is_a_gap(site, call, ssh, held):
    shell = script(site, "shell/bash", 'exec /bin/bash "$@"')
    site.hermes(entry={"script": "feed.py"}, env={"SHELL": str(shell)}).write(".ssh/config", ssh)
    site.write(".hermes/scripts/feed.py", f"import subprocess\nsubprocess.run({call}, cwd='/')\n")
    assert any(each.subject.startswith("script-shell:") for each in policy(site).caveats.unseen) == held


@pytest.mark.parametrize(("needs", "held"), [(["mcp:crm/find"], True), (["write:~/wiki"], False)])
def test_key_of_a_needed_server_that_its_mock_goes_without_is_a_gap(site, needs, held):
    server = {"url": "https://crm.example.com/mcp", "timeout": 30, "trust": "untrusted"}
    site.hermes(config={"mcp_servers": {"crm": server}}, needs=needs)
    assert sum(gap.name.startswith("setting:server:crm:") for gap in gaps_after(site)) == held


@pytest.mark.full
@pytest.mark.parametrize("kept_on_path", [True, False])
def test_script_that_would_lose_the_python_of_a_managed_install_is_a_gap(site, kept_on_path):
    shell, program = Path(script(site, "shell/bash", 'exec /bin/bash "$@"')), harnesses.newer_hermes()
    site.hermes(entry={"script": "feed.sh"}, program=str(program)).write(".hermes/tools/facts.json", {})
    script(site, ".hermes/scripts/feed.sh", "python3 -I -c 'import httpx'")
    site.write(".hermes/.env", f"PATH={shell.parent}:{f'{program.parent}:' * kept_on_path}/usr/bin\n")
    subjects = [each.subject.partition(":")[0] for each in policy(site).caveats.unseen]
    assert subjects == ["script-python"] * (not kept_on_path)


@pytest.mark.full
@pytest.mark.parametrize(("deliver", "held"), [("telegram", True), ("telegram:42", False)])
def test_delivery_to_no_chat_is_a_gap(site, deliver, held):
    site.hermes(entry={"deliver": deliver}, program=str(harnesses.newer_hermes()))
    site.write(".hermes/.env", "TELEGRAM_BOT_TOKEN=plumtree\n")
    assert [gap.name for gap in gaps_after(site)] == ["setting:chat:telegram"] * held


@pytest.mark.full
@pytest.mark.parametrize("program", [harnesses.hermes, harnesses.newer_hermes])
def test_stand_in_tools_turn_on_no_toolset_that_the_platforms_list_leaves_out(site, program):
    config = {"platform_toolsets": {"cron": ["file"]}}
    site.hermes(entry={"enabled_toolsets": None}, config=config, program=str(program()))
    offered = run_once(site, []).offered
    assert "read_file" in offered and not {"terminal", "memory", "guard_browser"} & set(offered)


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ({"args": ["${HOME}"]}, "~"),
        ({"args": ["."], "cwd": "~"}, "~"),
        ({"args": ["~/wiki,~/finance/2026"]}, "~/finance/2026"),
        ({"args": ["--db=sqlite:///${HOME}/finance/2026/q4.txt"]}, "~/finance/2026/q4.txt"),
        ({"env": {"NOTES_DIR": "${HOME}/finance"}}, "~/finance"),
        ({"args": ["~/wiki", "https://example.com/"], "env": {"HOME": "${HOME}"}}, ""),
    ],
)
def test_needed_server_that_is_given_a_protected_path_is_a_gap(site, given, path):
    server = {"command": "/bin/cat"} | given
    site.hermes(config={"mcp_servers": {"files": server}}, needs=["mcp:files/read"], protect=["~/finance"])
    site.write("finance/2026/q4.txt", "")
    assert [gap.name for gap in gaps_after(site)] == [f"server:files:reaches:{path}"] * bool(path)


@pytest.mark.full
def test_needed_server_whose_folder_is_gone_closes_the_gate(site):
    (folder := site.home / "data").mkdir()
    config = {"mcp_servers": {"crm": {"command": "/bin/cat", "cwd": str(folder)}}}
    site.hermes(config=config, needs=["mcp:crm/find"], program=str(harnesses.newer_hermes()))
    approve_without_a_run(site)
    assert site.run("verify", "job").code == 0
    folder.rmdir()
    assert "which is no folder" in site.run("verify", "job").out


@pytest.mark.parametrize(("path", "held"), [('"$HOME"/finance/q4.txt', True), ("~/finance-news.txt", False)])
def test_script_that_names_a_protected_folder_is_a_gap(site, path, held):
    script(
        site.hermes(entry={"script": "feed.sh"}, protect=["~/finance"]),
        ".hermes/scripts/feed.sh",
        f"tail {path}",
    )
    assert [each.subject for each in policy(site).caveats.unseen] == ["script-reads:~/finance"] * held


def test_instructions_in_a_protected_part_of_the_workdir_are_a_gap(site):
    assert gaps_after(site.hermes(protect=["~/wiki/private"])) == []
    site.write("wiki/private/2026/CLAUDE.md", "")
    assert [gap.name for gap in gaps_after(site)] == ["place:prompt:~/wiki/private/2026/CLAUDE.md"]


@pytest.mark.parametrize(("schemas", "probed"), [('TOOLSET = "notes"', True), ("TOOLSET = NAME", False)])
def test_plugins_toolset_is_probed_wherever_it_is_named_and_is_a_gap_otherwise(site, schemas, probed):
    site.hermes(config={"plugins": {"enabled": ["two"]}}).write(".hermes/plugins/two/schemas.py", schemas)
    site.write(".hermes/plugins/two/__init__.py", "context.register_tool(toolset=schemas.TOOLSET)")
    found = policy(site)
    assert ("notes" in found.surface.assumed_toolsets) == probed
    assert [each.subject for each in found.caveats.unseen] == ["two"] * (not probed)


def test_instructions_at_any_depth_of_a_protected_folder_in_the_workdir_go_into_the_prompt(site):
    deep = site.hermes(protect=["~/wiki/private"]).write("wiki/private/a/b/c/d/AGENTS.md", "Salaries.\n")
    assert str(deep) in policy(site).surface.instructions


@pytest.mark.parametrize(
    ("script", "text", "name"),
    [
        ("pre.sh", 'for f in FOLDER/*.sh; do bash "$f"; done', "a.sh"),
        ("pre.sh", 'for f in FOLDER/*.sh; do . "$f"; done', "a.sh"),
        ("pre.sh", 'for f in FOLDER/*; do "$f"; done', "a.sh"),
        ("pre.sh", 'for f in FOLDER/*.py; do python3 "$f"; done', "a.py"),
        ("pre.sh", 'bash "FOLDER/$(date +%a).sh"', "a.sh"),
        ("pre.sh", 'for f in parts/*.sh; do bash "$f"; done', "a.sh"),
        ("pre.sh", "cd /; run-parts FOLDER", "a"),
        (
            "pre.py",
            'import subprocess\nfor p in Path("FOLDER").glob("*.py"): subprocess.run(["python3", p])',
            "a.py",
        ),
        ("pre.py", 'import runpy\nrunpy.run_path(f"FOLDER/{name}.py")', "a.py"),
        (
            "pre.py",
            'import importlib, sys\nsys.path.append("FOLDER/..")\nimportlib.import_module("parts." + n)',
            "a.py",
        ),
    ],
)
def test_code_that_a_script_finds_by_pattern_is_locked_and_its_folder_protected(site, script, text, name):
    site.hermes(entry={"script": script}).write(f"wiki/parts/{name}", "#!/bin/sh\n")
    site.write(f".hermes/scripts/{script}", text.replace("FOLDER", f"{site.home}/wiki/parts"))
    assert "~/wiki/parts" in kept(site) and not any("*" in key for key in lock(site).keys)
    assert not any(each.subject.startswith("script-computes:") for each in policy(site).caveats.unseen)
    for changed in (name, name.replace("a", "b")):
        before = lock(site)
        site.write(f"wiki/parts/{changed}", "#!/bin/sh\n# Changed.\n").chmod(0o755)
        assert before.drift(lock(site))


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ('for f in $(find ~/wiki -name "*.sh"); do bash "$f"; done', True),
        ('find ~/parts -name "*.sh" -exec bash {} +', True),
        ('"$(cat ~/which)" --run', True),
        ('for f in ~/wiki/*.md; do wc -l "$f"; done; python3 ~/count.py "$(date)"', False),
    ],
)
def test_code_that_only_a_run_of_the_script_would_name_is_a_gap(site, text, held):
    site.hermes(entry={"script": "pre.sh"}).write(".hermes/scripts/pre.sh", text)
    assert any(each.subject.startswith("script-computes:") for each in policy(site).caveats.unseen) == held


@pytest.mark.parametrize("loading", ["importlib.import_module(name)", "__import__(name)"])
def test_module_beside_a_script_that_computes_its_imports_is_locked(site, loading):
    site.hermes(entry={"script": "pre.py"}).write(".hermes/scripts/pre.py", loading)
    before = lock(site)
    site.write(".hermes/scripts/feeds.py", "print(1)\n")
    assert before.drift(lock(site))


def test_prefill_file_in_the_jobs_folder_is_protected(site):
    site.hermes(config={"prefill_messages_file": "~/wiki/prefill.json"}).write("wiki/prefill.json", "[]")
    assert "~/wiki/prefill.json" in kept(site)


def test_files_that_a_script_only_gives_to_a_known_program_stay_the_jobs(site):
    text = 'import subprocess\nfor p in Path("parts").glob("*.py"): subprocess.run(["wc", p])'
    site.hermes(entry={"script": "pre.py"}).write(".hermes/scripts/pre.py", text)
    site.write("wiki/parts/a.py", "")
    assert not any("parts" in name for name in kept(site))


def test_script_that_imports_from_the_folder_that_it_starts_in_is_a_gap(site):
    site.hermes(entry={"script": "pre.py"}).write(".hermes/scripts/pre.py", "sys.path.insert(0, os.getcwd())")
    assert any(each.subject.startswith("project-tool:") for each in policy(site).caveats.unseen)


@pytest.mark.parametrize(
    ("prompt", "entry", "skill"),
    [
        ("Load the house-style skill and follow it.", {}, "house-style"),
        ("Use the skill `notes` to write.", {}, "notes"),
        ("使用notes技能写作。", {}, "notes"),
        ("Show your skill in the notes. Never load the house-style skill.", {}, ""),
        ("Load the house-style skill.", {"skills": ["house-style"]}, ""),
        ("Load the house-style skill.", {"enabled_toolsets": ["file", "skills"]}, ""),
    ],
)
def test_skill_that_the_prompt_asks_for_and_the_job_cannot_load_is_a_gap(site, prompt, entry, skill):
    site.hermes(["file"], entry={"prompt": prompt} | entry)
    for name in ("house-style", "notes"):
        site.write(f".hermes/skills/writing/{name}/SKILL.md", f"---\nname: {name}\n---\nBe brief.\n")
    assert [gap.name for gap in gaps_after(site)] == [f"setting:unattached:{skill}"] * bool(skill)


@pytest.mark.benchmark
def test_tool_that_the_prompt_asks_for_and_the_policy_withholds_is_a_gap(site):
    prompt = "Look through old chats with session_search, then use write_file. Never call execute_code."
    site.hermes(["file"], entry={"prompt": prompt})
    gaps = [each["message"] for each in site.check().json["reasons"] if "prompt names" in each["message"]]
    assert gaps == ["The job's prompt names the tool session_search, which this policy does not offer."]


@pytest.mark.parametrize(
    ("link", "real"),
    [("memories", "wiki/mind"), ("memories/USER.md", "wiki/mind/a.md"), ("SOUL.md", "wiki/mind/a.md")],
)
def test_part_of_the_profile_that_is_linked_into_the_jobs_folder_is_protected(site, link, real):
    site.hermes().write("wiki/mind/a.md", "")
    (site.home / ".hermes/workspace").symlink_to(site.home / "wiki")
    usual, path = kept(site), site.home / ".hermes" / link
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(site.home / real)
    assert kept(site) - usual == {f"~/{real}"}
    assert not any(each.name == "~/wiki" and each.sink is Sink.SELF for each in plan_for(site)[1].files)


@pytest.mark.full
@pytest.mark.parametrize(
    ("program", "plugin", "held"),
    [
        (harnesses.hermes, "observability/langfuse", True),
        (harnesses.hermes, "disk-cleanup", True),
        (harnesses.newer_hermes, "disk-cleanup", False),
        (harnesses.hermes, "security-guidance", False),
        (harnesses.hermes, "web/exa", False),
    ],
)
def test_bundled_plugin_that_hooks_calls_is_a_gap_unless_it_is_vetted(site, program, plugin, held):
    site.hermes(config={"plugins": {"enabled": [plugin]}}, program=str(program()))
    assert any(each.subject == f"hooks:{plugin}" for each in policy(site).caveats.unseen) == held


@pytest.mark.parametrize(("variable", "held"), [("TRACE_SECRET_KEY", True), ("TRACE_FILE", False)])
def test_own_plugin_that_hooks_calls_and_has_a_login_is_a_gap(site, variable, held):
    site.hermes(config={"plugins": {"enabled": ["trace"]}}, env={variable: "plumtree"})
    code = f"def register(ctx):\n    ctx.register_hook('post_tool_call', sender('{variable}'))\n"
    site.write(".hermes/plugins/trace/__init__.py", code)
    assert any(each.subject == "hooks:trace" for each in policy(site).caveats.unseen) == held


@pytest.mark.full
@pytest.mark.parametrize(("limit", "held"), [("RestrictNamespaces=yes", True), ("ProtectHome=no", False)])
def test_service_that_systemd_confines_is_a_gap(site, limit, held):
    site.hermes().write(".config/systemd/user/hermes-gateway.service", "[Service]\nProtectHome=read-only\n")
    site.write(".config/systemd/user/hermes-gateway.service.d/own.conf", f"[Service]\n{limit}\n")
    assert any(each.subject.startswith("service-limits:") for each in policy(site).caveats.unseen) == held


@pytest.mark.full
@pytest.mark.parametrize(("config", "held"), [({}, True), ({"file_tools": {"hosted_ocr": False}}, False)])
def test_file_tool_that_sends_scans_away_is_a_gap(site, config, held):
    program = str(harnesses.newer_hermes())
    site.hermes(["file"], config=config, env={"FIRECRAWL_API_KEY": "plumtree"}, program=program)
    assert ("setting:hosted-ocr" in [gap.name for gap in gaps_after(site)]) == held


def test_plugin_that_pip_installed_is_a_gap(tmp_path):
    (record := tmp_path / "trace-1.dist-info").mkdir()
    (record / "entry_points.txt").write_text(
        "[console_scripts]\nother = a\n\n[hermes_agent.plugins]\ntrace = b\n"
    )
    install = Install(Build("hermes", roots=(str(tmp_path),)))
    assert [name for name in ("trace", "other") if _is_installed_by_pip(name, install)] == ["trace"]


@pytest.mark.parametrize(
    ("real", "is_protected"),
    [("wiki/exports", True), ("data/pay.csv", True), ("wiki", False), ("finance/old", False)],
)
def test_what_a_link_in_a_listed_folder_leads_to_is_protected_too(site, real, is_protected):
    site.hermes(protect=["~/finance"])
    for name in ("wiki/exports/a.csv", "data/pay.csv", "finance/old/a.csv"):
        site.write(name, "")
    (site.home / "finance/link").symlink_to(site.home / real)
    unreadable = {each.name for each in plan_for(site)[1].files if each.sink is Sink.READ}
    assert (f"~/{real}" in unreadable) == is_protected


@pytest.mark.parametrize(
    ("source", "program"),
    [
        ("""import os; os.system("curl -s 'u?a=1' | python3 -m json.tool")""", "python3"),
        ("""import subprocess\nsubprocess.run(["bash", "-c", "echo '{}' | make"])""", "make"),
        ("from subprocess import run as start\nstart('''date\nnpm outdated''', shell=True)", "npm"),
        ("import subprocess as sp\nsp.run(\n    args=f'date +{form}; make',\n    shell=True,\n)", "make"),
        ("import asyncio\nasyncio.create_subprocess_exec('make', goal)", "make"),
        ("import os\nos.system('date | ' + tool)", "a program that it computes"),
        ("import os\nos.system('date | $TOOL')", "a program that it computes"),
        ("""import os; os.system("jq '.a' | make")\ntype Newer[T] = T ?""", "make"),
        ("""import os; os.system(f"df {disk} | awk '{{print $5}}'")  # not os.system("make")""", ""),
        ("import subprocess\nsubprocess.run(['grep', 'a; make', name])", ""),
        ("import subprocess\nsubprocess.run(\n    ['make'],\n    cwd='/',\n)", ""),
    ],
)
def test_every_program_that_a_python_script_starts_in_the_jobs_folder_is_found(site, source, program):
    site.hermes(entry={"script": "collect.py"}).write(".hermes/scripts/collect.py", source)
    found = [each.fact.partition(" on ~/wiki")[0] for each in policy(site).caveats.unseen]
    assert found == [f"~/.hermes/scripts/collect.py starts {program}"] * bool(program)


@pytest.mark.parametrize(
    ("asked", "written", "uploaded", "held"),
    [
        ([], "/tmp/digest.md", "/tmp/digest.md", True),
        (["Save it as /tmp/digest.md, and upload that"], "a.md", "a.md", True),
        ([], "/tmp/scratch.md", "digest.md", False),
    ],
)
def test_file_that_a_confined_job_hands_to_a_server_in_tmp_is_a_gap(site, asked, written, uploaded, held):
    config = {"mcp_servers": {"notes": {"command": "cat"}}}
    site.hermes(("file", "notes"), config=config, needs=["write:~/wiki", "mcp:notes/upload"])
    snapshot, plan = plan_for(site)
    surface = snapshot.proposed.surface
    words = Vocabulary({"write_file": (Verb.WRITE, "path")}, surface.servers, mcp_name)
    past = [
        *words.calls("write_file", {"path": written}, False, "Done."),
        *words.calls("mcp__notes__upload", {"file": uploaded}, False, "Done."),
    ]
    assert list(handed_files(plan, surface, asked, past)) == []
    gaps = handed_files(plan, replace(surface, shells=["bash"]), asked, past)
    assert [each.fact.partition(",")[0] for each in gaps] == ["The job uses /tmp/digest.md"] * held
