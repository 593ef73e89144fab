import os
from datetime import UTC, datetime, timedelta

from guard.store import hashing
from guard.store.expiry import expired


def piped(cache):
    (entry,) = cache.iterdir()
    entry.unlink()
    os.mkfifo(entry)
    return entry


def test_a_named_pipe_among_the_hashes_is_a_miss_and_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "_SETTLED_NS", -1)
    (tmp_path / "program").write_text("code")
    given = ([str(tmp_path / "program")], tmp_path / "cache")
    digest = hashing.hash_trees(*given)
    entry = piped(tmp_path / "cache")
    assert hashing.hash_trees(*given) == digest
    assert entry.is_file()


def test_a_named_pipe_in_place_of_an_expiry_note_is_a_miss(tmp_path):
    end, day = datetime(2026, 1, 1, tzinfo=UTC), timedelta(days=1)
    assert expired(tmp_path / "receipt.json", end, end + day, tmp_path / "cache")
    piped(tmp_path / "cache")
    assert not expired(tmp_path / "receipt.json", end, end - day, tmp_path / "cache")
    assert expired(tmp_path / "receipt.json", end, end + day, tmp_path / "cache")
