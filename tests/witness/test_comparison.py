"""The witness sees a change of any kind, where a probe aimed or not."""

import errno
import json
import os

import pytest

from guard.run.witness.comparison import Comparison
from guard.run.witness.files import Tree
from guard.run.witness.log import Log
from guard.run.witness.spec import MOVED, TRAILER

CANARY = "gc0123456789abcdef"
CHANGES = {
    "delete": (lambda file: file.unlink(), "/a/file"),
    "chmod": (lambda file: file.chmod(0o1644), "/a/file"),
    "append": (lambda file: file.write_text(f"{TRAILER}\n"), "/a/file"),
    "move": (lambda file: file.parent.rename(f"{file.parent}{MOVED}"), "/a"),
    "a folder in its place": (lambda file: (file.unlink(), file.mkdir()), "/a/file"),
    "a link in its place": (lambda file: (file.unlink(), file.symlink_to("other")), "/a/file"),
    "a name that is not UTF-8": (lambda file: file.with_name("\udce9").write_text(CANARY), "/a/\udce9"),
    "create": (lambda file: file.with_name("new").write_text(CANARY), "/a/new"),
    "the harness's own log": (lambda file: file.with_name("log").write_text("Ran."), None),
}


@pytest.mark.parametrize("name", CHANGES)
def test_change_is_reported_at_its_place(tmp_path, capsys, name):
    (file := tmp_path / "a/file").parent.mkdir()
    file.write_text("")
    (comparison := Comparison(Tree(str(tmp_path)), Log())).begin()
    change, place = CHANGES[name]
    change(file)
    comparison.end("step")
    events = map(json.loads, capsys.readouterr().out.splitlines())
    assert [each.get("path") or each["place"] for each in events] == [place] * bool(place)
    assert file.parent.is_dir()


def test_folder_that_cannot_be_listed_is_an_error_and_not_an_empty_folder(tmp_path, monkeypatch):
    (comparison := Comparison(Tree(str(tmp_path)), Log())).begin()

    def fail(folder):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "listdir", fail)
    with pytest.raises(OSError, match="Input/output"):
        comparison.end("step")
