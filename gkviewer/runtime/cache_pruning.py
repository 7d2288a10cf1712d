"""Keeping the kernel cache within its size limit, by removing the entries that have gone unused for longest.

An entry is the files that share a key, and its last use is their latest time of change. No lock is needed: an entry in
recent use is spared, and one that has lost a file is compiled again.
"""

import os
import re
import shutil
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gkviewer.support.drafts import PREFIX, clear_dead_drafts
from gkviewer.support.errors import GkError

DEFAULT_LIMIT_MB = 500
_SPARED_SECONDS = 60
"""Another process may be about to load an entry that it has just found."""
_ABANDONED_SECONDS = 24 * 3600
"""No compiler takes this long, so such a draft is dead even if it has no lock to prove it."""
_BLOCK_BYTES = 4096
"""What even the smallest file takes on a disk."""
_SLACK = 0.1
"""The share of the limit that pruning frees, and that a process may write before it prunes again."""
_ENTRY_FILE = re.compile(r"([0-9a-f]{32})\.\w+")


@dataclass
class _Entry:
    files: list[Path] = field(default_factory=list)
    size: int = 0
    last_use: float = 0


class CachePruner:
    """Prunes a folder at this process's first write to it, and again whenever it has written enough to matter."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._room: dict[Path, float] = {}

    def after_writing(self, folder: Path, size: int) -> None:
        with self._lock:
            self._room[folder] = self._room.get(folder, 0) - max(size, _BLOCK_BYTES)
            if self._room[folder] < 0:
                limit = limit_bytes()
                prune(folder, limit * (1 - _SLACK))
                self._room[folder] = limit * _SLACK


PRUNER = CachePruner()


def limit_bytes() -> int:
    setting = os.environ.get("GKVIEWER_CACHE_MB") or str(DEFAULT_LIMIT_MB)
    if not setting.isdecimal():
        raise GkError(f"GKVIEWER_CACHE_MB must be a whole number, not {setting!r}")
    return int(setting) * 10**6


def prune(folder: Path, most_bytes: float) -> None:
    """Clears dead drafts, and then entries until the rest fit. Files of other names are neither counted nor removed."""
    _clear_drafts(folder)
    entries = _entries_in(folder)
    total = sum(entry.size for entry in entries)
    for entry in sorted(entries, key=lambda entry: entry.last_use):
        if total <= most_bytes:
            return
        with suppress(OSError):  # Windows keeps a library that is loaded
            if not any(_changed_within(file, _SPARED_SECONDS) for file in entry.files):
                for file in entry.files:
                    file.unlink(missing_ok=True)
                total -= entry.size


def _clear_drafts(folder: Path) -> None:
    clear_dead_drafts(folder)
    for draft in folder.glob(f"{PREFIX}*"):
        if not _changed_within(draft, _ABANDONED_SECONDS):
            shutil.rmtree(draft, ignore_errors=True)


def _changed_within(path: Path, seconds: float) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < seconds
    except OSError:
        return False


def _entries_in(folder: Path) -> list[_Entry]:
    entries: dict[str, _Entry] = defaultdict(_Entry)
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if named := _ENTRY_FILE.fullmatch(file.name):
                with suppress(OSError):  # another process is pruning too
                    status = file.stat()
                    entry = entries[named[1]]
                    entry.files.append(folder / file.name)
                    entry.size += max(status.st_size, _BLOCK_BYTES)
                    entry.last_use = max(entry.last_use, status.st_mtime)
    return list(entries.values())
