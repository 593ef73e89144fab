"""What Claude Code's user-level instructions import. Its rules do not apply to that."""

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


@pytest.mark.parametrize("name", ["finance/pay.txt", ".ssh/id_ed25519"])
def test_protected_file_that_they_import_is_a_gap(site, name):
    site.claude(protect=["~/finance"]).write(name, "")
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
