"""The hidden folders in which files are written before they take their place, and clearing those of killed processes.

A folder's maker holds a lock on a file in it. The system drops that lock when the process ends, however it ends.
"""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

PREFIX = ".gkviewer-"
_LOCK = ".gkviewer-lock"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """An empty place to write in, which is removed at the end of the block."""
    with TemporaryDirectory(dir=parent, prefix=PREFIX) as folder, Path(folder, _LOCK).open("wb") as lock:
        # The claim comes after the lock, so a folder that is claimed and not locked has lost its maker.
        if _try_lock(lock):
            lock.write(_claim())
            lock.flush()
        yield Path(folder)


def clear_dead_drafts(parent: Path) -> None:
    """Removes the draft folders whose makers, on this machine, have ended. All else stays."""
    with suppress(OSError):
        for name in os.listdir(parent):
            if name.startswith(PREFIX) and _is_dead(parent / name):
                shutil.rmtree(parent / name, ignore_errors=True)


def _is_dead(folder: Path) -> bool:
    with suppress(OSError):
        if (folder / _LOCK).is_file():
            with (folder / _LOCK).open("r+b") as lock:
                return lock.read(1024) == _claim() and _try_lock(lock)
    return False


def _claim() -> bytes:
    """The lock file's text. It names the machine, since a shared disk may not show one's locks to another."""
    return f"A draft of gkviewer on {platform.node()}\n".encode(errors="replace")


def _try_lock(file: BinaryIO) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (OSError, ImportError):
        return False
    return True
