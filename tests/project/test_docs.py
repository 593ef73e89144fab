"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest

from guard.policy.file import load_config
from guard.policy.schema import ConfigFile, JobTable, RealModelTable, RunnerTable

TOP = Path(__file__).parents[2]
PAGES = [*sorted(TOP.glob("*.md")), *sorted(TOP.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def missing(words):
    return [word for word in words if not re.search(rf"(?<![\w-]){word}(?![\w-])", MANUAL)]


def test_every_command_and_option_is_in_the_manual(site):
    usage = site.run("--help").out
    commands = re.findall(r"(?m)^  ([a-z][a-z-]+)  ", usage.partition("Commands:")[2])
    texts = [usage, *(site.run(command, "--help").out for command in commands)]
    options = set(re.findall(r"(?m)^  (--[a-z-]+)", "\n".join(texts)))
    assert "alert-test" in commands and "--isolated" in options
    assert missing([*options, *(f"guard {command}" for command in commands)]) == []


@pytest.mark.parametrize("table", [ConfigFile, JobTable, RealModelTable, RunnerTable])
def test_every_key_is_in_the_manual(table):
    assert missing(table.model_fields) == []


def test_readme_shows_a_whole_config(tmp_path):
    text = re.search(r"(?s)```toml\n(.*?)```", (TOP / "README.md").read_text())[1]
    (tmp_path / "guard.toml").write_text(text)
    assert load_config(tmp_path / "guard.toml").job("wiki-digest").needs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
