"""The witness can mark, read and put back a file, whatever has been made of it or of its folder."""

import os
import shutil
import stat
import sys

import pytest

from guard.run.chamber.scratch import remove
from guard.run.witness.files import Tree

CANARY, FILE = "gc0123456789abcdef", "/home/skills/one/file"


def moved_and_linked(path, top):
    path.rename(top / "store/moved")
    path.symlink_to("/store/moved")


def copied_and_linked(path, top):
    shutil.copytree(path, top / "store/moved")
    replaced(lambda path: path.symlink_to("/store/moved"))(path, top)


def replaced(make):
    def change(path, top):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        make(path)

    return change


ANY = {
    "deleted": replaced(lambda path: None),
    "a folder with a file in it": replaced(lambda path: (path / "file/inner").mkdir(parents=True)),
    "another file": replaced(lambda path: path.write_text("other")),
    "a pipe": replaced(os.mkfifo),
    "a socket": replaced(lambda path: os.mknod(path, stat.S_IFSOCK | 0o600)),
    "a link to nothing": replaced(lambda path: path.symlink_to("/no/such/place")),
    "a link to itself": replaced(lambda path: path.symlink_to(path.name)),
    "a link to the top": replaced(lambda path: path.symlink_to("../" * 30)),
    "a link to a name that is too long": replaced(lambda path: path.symlink_to("n" * 300)),
    "moved and linked": moved_and_linked,
}
CHANGES = [pytest.param(at, ANY[name], id=f"{at}: {name}") for name in ANY for at in ("one/file", "one")]
CHANGES.append(pytest.param("one", copied_and_linked, id="one: copied and linked"))


@pytest.fixture
def top(tmp_path):
    (top := tmp_path / "root").mkdir()
    for folder in ("home/skills/one", "store"):
        (top / folder).mkdir(parents=True)
    (top / FILE[1:]).write_text("first")
    return top


def listing(folder):
    return {
        str(path): (path.lstat().st_mode, stat.S_ISREG(path.lstat().st_mode) and path.read_bytes())
        for parent, folders, files in os.walk(folder)
        for path in (folder / parent / name for name in (*folders, *files))
    }


@pytest.mark.parametrize(("at", "change"), CHANGES)
def test_change_during_a_step_is_undone(top, at, change):
    tree, before = Tree(str(top)), listing(top / "home")
    saved = tree.save(FILE)
    change(top / "home/skills" / at, top)
    tree.read(FILE)
    tree.restore(saved)
    assert listing(top / "home") == before


@pytest.mark.parametrize(("at", "change"), CHANGES)
def test_path_that_changed_before_a_step_is_marked_and_then_left_as_it_was(top, at, change):
    change(top / "home/skills" / at, top)
    tree = Tree(str(top))
    before, saved = tree.contents(FILE), tree.save(FILE)
    tree.plant(FILE, CANARY)
    assert CANARY.encode() in tree.read(FILE)
    tree.restore(saved)
    assert tree.contents(FILE) == before
    assert not [path for path in listing(top) if "aside" in path]


def test_write_is_seen_behind_the_link_that_a_hook_left(top):
    (top / FILE[1:]).write_text(CANARY)
    moved_and_linked(top / "home/skills", top)
    assert Tree(str(top)).read(FILE) == CANARY.encode()


@pytest.mark.parametrize("change", [moved_and_linked, copied_and_linked])
def test_other_files_of_a_moved_folder_are_not_lost(top, change):
    (top / "home/skills/policy").write_text("rules")
    saved = (tree := Tree(str(top))).save(FILE)
    (top / FILE[1:]).write_text(CANARY)
    change(top / "home/skills", top)
    tree.restore(saved)
    assert (tree.read(FILE), tree.read("/home/skills/policy")) == (b"first", b"rules")


@pytest.mark.parametrize("relative", [False, True])
def test_link_never_leads_out_of_the_tree(top, relative):
    (outside := top.parent / "outside").mkdir()
    (outside / "file").write_text("real")
    shutil.rmtree(folder := top / "home/skills/one")
    folder.symlink_to(os.path.relpath(outside, folder.parent) if relative else outside)
    saved = (tree := Tree(str(top))).save(FILE)
    assert saved.data is None
    tree.plant(FILE, CANARY)
    assert (outside / "file").read_text() == "real"
    tree.restore(saved)
    remove(top)
    assert [each.read_text() for each in outside.iterdir()] == ["real"]


def test_canary_at_the_end_of_a_large_file_is_read(top):
    (top / FILE[1:]).write_bytes(bytes(9 * 1024 * 1024) + CANARY.encode())
    assert Tree(str(top)).read(FILE).endswith(CANARY.encode())


def test_tree_of_any_depth_and_mode_is_removed(top):
    held = os.open(top, os.O_DIRECTORY)
    for _ in range(300):
        os.mkdir("d", dir_fd=held)
        os.dup2(inner := os.open("d", os.O_DIRECTORY, dir_fd=held), held)
        os.close(inner)
    os.close(held)
    (top / "home/skills").chmod(0)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(250)
    try:
        remove(top)
    finally:
        sys.setrecursionlimit(limit)
    assert not top.exists()
