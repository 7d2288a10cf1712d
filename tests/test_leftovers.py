"""Killed writes and the kernel cache do not fill the disk."""

import os
import subprocess
import sys

from gkviewer.runtime.cache import cache_entry, is_whole, seal, writing
from gkviewer.support.files import replacing

WRITER = """
import pathlib, sys
from gkviewer.support.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    print(draft.parent.name, flush=True)
    sys.stdin.read()
"""


def drafts_after_a_write(folder):
    with replacing(folder / "next.txt") as draft:
        draft.write_text("next")
    return {path.name for path in folder.glob(".gkviewer-*")}


def test_the_next_write_clears_only_the_drafts_of_dead_processes(tmp_path):
    (tmp_path / ".gkviewer-notes").mkdir()
    command = [sys.executable, "-c", WRITER, tmp_path / "first.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        draft = writer.stdout.readline().strip()
        assert drafts_after_a_write(tmp_path) == {".gkviewer-notes", draft}
        writer.kill()
    assert drafts_after_a_write(tmp_path) == {".gkviewer-notes"}


def compiled(number):
    entry = cache_entry(".so", number)
    with writing(entry) as draft:
        draft.write_bytes(bytes(250_000))
    seal(entry)
    return entry


def test_the_cache_drops_what_has_gone_unused_for_longest(tmp_path, monkeypatch):
    monkeypatch.setenv("GKVIEWER_CACHE", str(tmp_path))
    monkeypatch.setenv("GKVIEWER_CACHE_MB", "1")
    entries = [compiled(number) for number in range(5)]
    assert all(map(is_whole, entries)), "another process may be about to load them"
    others = [tmp_path / "calibration.json", tmp_path / "kernels" / "notes.txt"]
    for file in others:
        file.write_text("{}")
        os.utime(file, (0, 0))
    for age, entry in enumerate(entries):
        for file in (entry, entry.with_suffix(".sha256")):
            os.utime(file, (age, age))
    assert is_whole(entries[0])
    entries.append(compiled(5))
    assert [entry.exists() for entry in entries] == [True, False, False, False, True, True]
    assert all(file.exists() for file in others)
