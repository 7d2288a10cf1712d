"""The folder where compiled kernels are kept between runs."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from gkviewer.errors import GkError
from gkviewer.files import replacing


def cache_folder() -> Path:
    return Path(os.environ.get("GKVIEWER_CACHE") or user_cache_path("gkviewer")).absolute() / "kernels"


def cache_entry(suffix: str, *contents: object) -> Path:
    """The place for what is made from `contents`."""
    key, folder = hashlib.sha256(" ".join(map(str, contents)).encode()).hexdigest()[:32], cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GkError(f"{folder}: {error.strerror}; set GKVIEWER_CACHE to another folder") from error
    return folder / f"{key}{suffix}"


def seal(entry: Path) -> None:
    with replacing(entry.with_suffix(".sha256")) as draft:
        draft.write_bytes(_digest(entry))


def is_whole(entry: Path) -> bool:
    """Whether it is as it was sealed. Loading machine code that has been cut short kills the process."""
    try:
        return entry.with_suffix(".sha256").read_bytes() == _digest(entry)
    except OSError:
        return False


def _digest(entry: Path) -> bytes:
    return hashlib.sha256(entry.read_bytes()).hexdigest().encode()
