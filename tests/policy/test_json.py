"""JSON as harnesses keep it: large, and with comments."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.errors import InputError
from guard.harnesses.coding.editing import edited, exclude, include, section
from guard.harnesses.layout import relaid
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.policy.needs import parse_grant
from guard.policy.reading import MAX_VALUES, parse_jsonc

SETTINGS = """\
// Mine.
{ // Top.
  "ui": {"theme": "a//b"}, /* why */
  // Folders.
  "context": {
    "includeDirectories": [
      "/a", // first
      "/b" // last
    ]
  },
  "tools": {
    // None yet.
  }
}
"""


def test_a_claude_state_file_with_450_projects_is_read(site):
    project = {"lastUsage": {f"tool{n}": [n + 0.5, n] for n in range(130)}, "allowedTools": ["Read"]}
    projects = {f"/src/{n}": project for n in range(449)} | {f"{site.home}/app": {"allowedTools": ["Bash"]}}
    path = site.claude().write(".claude.json", {"projects": projects})
    assert path.stat().st_size > 2_700_000 and MAX_VALUES < 449 * 130 * 4
    before = site.run("lock", "job")
    assert before.code == 0, before.err
    site.write(".claude.json", {"projects": projects | {f"{site.home}/app": {"allowedTools": ["Edit"]}}})
    assert site.run("lock", "job").out != before.out


def test_a_grant_edits_gemini_settings_and_keeps_their_comments(site):
    path = site.gemini().write(".gemini/settings.json", SETTINGS)
    job = load_config(site.top / "guard.toml").job("job")
    files = Snapshot(
        job, Proposal(grants=(parse_grant("write:/srv/out", job.home, job.home),))
    ).job_files.overlay
    assert files[str(path)].decode() == SETTINGS.replace('"/b" // last', '"/b", // last\n      "/srv/out"')


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda d: section(d, "tools").update(x=1), "    // None", '    "x": 1\n    // None'),
        (lambda d: d.update(a=1), "yet.\n  }", 'yet.\n  },\n  "a": 1'),
        (
            lambda d: exclude(d["context"], "includeDirectories", "/b".__eq__),
            '"/a", // first\n      "/b" // last',
            '"/a" // first\n      // last',
        ),
    ],
    ids=["fill", "add", "remove"],
)
def test_an_edit_changes_only_its_own_lines(tmp_path, change, old, new, end):
    path = tmp_path / "settings.json"
    path.write_bytes(SETTINGS.replace("\n", end).encode())
    expected = SETTINGS.replace(old, new).replace("\n", end)
    assert edited(JobFiles(), str(path), change)[str(path)].decode() == expected


def test_a_jsonc_file_keeps_its_trailing_commas(tmp_path):
    path = tmp_path / "settings.jsonc"
    path.write_text('{\n  "b": ["x",], // Why.\n  "a": 1,\n}\n')
    (data,) = edited(JobFiles(), str(path), lambda d: include(d, "b", "y")).values()
    assert data.decode() == '{\n  "b": ["x", "y",], // Why.\n  "a": 1,\n}\n'


def test_only_comments_and_asked_for_commas_are_allowed():
    assert parse_jsonc('{"a": "/* , ] //" /**/, "b": [1,\n],}', "f", trailing_commas=True) == {
        "a": "/* , ] //",
        "b": [1],
    }
    assert parse_jsonc("// Nothing.\n", "f") == {}
    for text, commas in (("[1,]", False), ("[,]", True), ("{a: 1}", True), ("[1/**/2]", True)):
        with pytest.raises(InputError, match="f: not valid JSON"):
            parse_jsonc(text, "f", trailing_commas=commas)
    with pytest.raises(InputError, match="line 3 column 5"):
        parse_jsonc("/*\n\n*/ [x]", "f")


@pytest.mark.parametrize("size", [60_000, 6_000_000])
def test_comments_left_open_are_a_quick_clear_error(size):
    began = time.process_time()
    with pytest.raises(InputError, match=r"settings\.json: the comment that begins at line 2 has no end"):
        parse_jsonc("{\n" + "/* " * (size // 3), "settings.json")
    assert time.process_time() - began < 3


DOCUMENTS = st.recursive(
    st.integers(0, 2) | st.sampled_from(["//", "/*", ","]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
)


@given(st.lists(DOCUMENTS, min_size=1, max_size=3), st.lists(DOCUMENTS, max_size=3), st.data())
def test_comments_anywhere_never_change_what_an_edit_means(before, after, data):
    gaps = st.sampled_from(["", " ", "\n", "/* , */", " // ]\n", "/*\n*/"])
    parts = json.dumps(before, indent=0).replace(",\n", "\n,\n").split("\n")
    text = "[ // Kept.\n" + "".join(part + data.draw(gaps) for part in parts[1:])
    result = relaid(text.encode(), json.dumps(after).encode()).decode()
    assert parse_jsonc(result, "f") == after
    assert "// Kept." in result
