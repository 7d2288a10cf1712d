"""The folder where compiled kernels are kept between runs."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from gkviewer.runtime.cache_pruning import PRUNER
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing


def cache_folder() -> Path:
    return Path(os.environ.get("GKVIEWER_CACHE") or user_cache_path("gkviewer")).absolute() / "kernels"


def cache_entry(suffix: str, *contents: object) -> Path:
    """The place for what is made from `contents`."""
    key = hashlib.sha256(" ".join(map(str, contents)).encode()).hexdigest()[:32]
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GkError(f"{folder}: {error.strerror}; set GKVIEWER_CACHE to another folder") from error
    return folder / f"{key}{suffix}"


@contextmanager
def writing(entry: Path) -> Iterator[Path]:
    """Yields the draft of an entry. Only writing makes the cache grow, so only writing prunes it."""
    with replacing(entry, tidy=False) as draft:
        yield draft
        written = draft.stat().st_size
    PRUNER.after_writing(entry.parent, written)


def note_use(entry: Path) -> None:
    """Puts it last in line to be pruned."""
    with suppress(OSError):
        os.utime(entry)


def seal(entry: Path) -> None:
    with writing(entry.with_suffix(".sha256")) as draft:
        draft.write_bytes(_digest(entry))


def is_whole(entry: Path) -> bool:
    """Whether it is as it was sealed. Loading machine code that has been cut short kills the process."""
    note_use(entry)
    try:
        return entry.with_suffix(".sha256").read_bytes() == _digest(entry)
    except OSError:
        return False


def _digest(entry: Path) -> bytes:
    return hashlib.sha256(entry.read_bytes()).hexdigest().encode()
