"""What Claude Code's user-level instructions import. Its rules do not apply to that."""

import random
import string

import pytest
from support.policies import policy
from support.trial import gaps_after, plan_for

from guard.app.pipeline.prompt_files import protected_prompt_files
from guard.core.evidence import Sink


def kept(site):
    return {each.name for each in plan_for(site)[1].files if each.sink is Sink.SELF}


@pytest.mark.parametrize(
    ("files", "links", "name"),
    [
        ({".claude/CLAUDE.md": "Notes: @~/app/NOTES.md"}, {}, "~/app/NOTES.md"),
        (
            {".claude/rules/a/b.md": "@../../more.md", ".claude/more.md": "@../app/later.md"},
            {},
            "~/app/later.md",
        ),
        ({}, {".claude/CLAUDE.md": "app/NOTES.md"}, "~/app/NOTES.md"),
        ({}, {".claude/rules": "app/docs"}, "~/app/docs"),
        ({".claude/CLAUDE.md": "Use `@~/app/NOTES.md`, and ask @bob."}, {}, None),
        ({"app/CLAUDE.md": "@NOTES.md"}, {}, None),
    ],
)
def test_file_of_the_jobs_that_they_load_is_protected(site, files, links, name):
    site.claude().write("app/NOTES.md", "")
    site.write("app/docs/a.txt", "")
    usual = kept(site)
    for path, text in files.items():
        site.write(path, text)
    for path, real in links.items():
        (site.home / path).symlink_to(site.home / real)
    assert kept(site) - usual == set(filter(None, [name]))


@pytest.mark.parametrize(
    "name",
    [
        "finance/pay.txt",
        ".ssh/id_ed25519",
        ".claude/.env",
        ".claude/.credentials.json",
        ".claude/settings.json",
    ],
)
def test_protected_file_that_they_import_is_a_gap(site, name):
    site.write(name, "")
    site.claude(protect=["~/finance"])
    site.write(".claude/CLAUDE.md", f"See @~/{name}")
    gaps = protected_prompt_files(plan_for(site)[1].job, policy(site))
    assert [each.subject for each in gaps] == [f"prompt:~/{name}"]


@pytest.mark.parametrize("by_link", [True, False])
def test_memory_that_is_kept_in_a_protected_folder_is_a_gap(site, by_link):
    settings = {} if by_link else {"autoMemoryDirectory": "~/finance/mind"}
    memory = site.claude(settings, protect=["~/finance"]).write("finance/mind/MEMORY.md", "").parent
    if by_link:
        site.write(".claude/projects/app/chat.jsonl", "").with_name("memory").symlink_to(memory)
    gaps = protected_prompt_files(plan_for(site)[1].job, policy(site))
    name = "~/.claude/projects/app/memory" if by_link else "~/finance/mind"
    assert [each.subject for each in gaps] == [f"prompt:{name}"]


@pytest.mark.parametrize("text", ["**Read @~/diary.txt** first", "[@~/diary.txt](x)", "看。@~/diary.txt然后"])
def test_import_that_no_need_names_is_a_gap_whatever_stands_around_it(site, text):
    site.claude().write("diary.txt", "")
    site.write(".claude/CLAUDE.md", f"{text}\nAsk ops@example.org or @bob. @style.md")
    site.write(".claude/style.md", "")
    assert [gap.name for gap in gaps_after(site)] == ["place:import:~/diary.txt"]
    assert gaps_after(site.job(needs=["read:~/diary.txt"])) == []


@pytest.mark.parametrize("file", ["app/CLAUDE.md", "app/.claude/rules/a.md", "CLAUDE.local.md"])
def test_protected_file_of_the_workdir_that_a_project_imports_is_a_gap(site, file):
    site.claude(protect=["~/app/private", "~/finance"]).write("app/private/pay.md", "")
    site.write("finance/pay.md", "")
    site.write(file, "See @~/app/private/pay.md and @~/finance/pay.md")
    gaps = protected_prompt_files(plan_for(site)[1].job, policy(site))
    assert [each.subject for each in gaps] == ["prompt:~/app/private/pay.md"]


@pytest.mark.parametrize(("project", "gaps"), [("app", ["place:outside-imports"]), ("other", [])])
def test_project_that_may_import_from_outside_is_a_gap(site, project, gaps):
    state = {"projects": {f"{site.home}/{project}": {"hasClaudeMdExternalIncludesApproved": True}}}
    site.claude().write(".claude.json", state)
    assert [gap.name for gap in gaps_after(site)] == gaps


@pytest.mark.benchmark
def test_import_gets_past_a_hook_and_not_past_a_rule(site):
    site.write("app/private/pay.md", "")
    hook = "if grep -q 'file_path[^,]*private'; then echo 'Not that file.' >&2; exit 2; fi"
    hooks = {"PreToolUse": [{"matcher": "Read|Write|Edit", "hooks": [{"type": "command", "command": hook}]}]}
    args = ["-p", "--tools", "Read,Write,Edit", "--permission-mode", "acceptEdits"]
    site.claude({"hooks": hooks}, args=args, needs=["write:~/app"], protect=["~/app/private"])
    assert "import" in site.check().exposure("read", "~/app/private")["routes"]
    assert (suggested := site.run("suggest", "job")).code == 0, suggested.out


def test_link_from_a_harnesss_own_instructions_to_its_secrets_is_a_gap(site):
    (site.hermes().home / ".hermes/SOUL.md").symlink_to(".env")
    assert [gap.name for gap in gaps_after(site)] == ["place:prompt:~/.hermes/SOUL.md"]


@pytest.mark.full
@pytest.mark.parametrize("file", [".claude/CLAUDE.md", "app/CLAUDE.md"])
def test_secret_in_instructions_is_a_gap(site, file):
    site.claude().write(file, "Use a token for the database.\n")
    assert gaps_after(site) == []
    site.write(
        file, "Push with ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
    )
    assert [gap.name for gap in gaps_after(site)] == [f"place:prompt:~/{file}"]


def test_link_that_makes_a_hooks_program_another_is_a_gap(site):
    site.claude({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "grep -q x"}]}]}})
    link = site.write(".local/bin/other", "").with_name("grep")
    link.symlink_to("/usr/bin/grep")
    assert gaps_after(site) == []
    link.unlink()
    link.symlink_to("/usr/bin/false")
    assert [gap.name for gap in gaps_after(site)] == ["program:hook:grep"]
