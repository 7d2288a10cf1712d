"""Writing files so that a failure leaves the earlier file whole."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gkviewer.errors import GkError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` once the block has succeeded."""
    try:
        target = Path(os.path.realpath(path))  # a link stays a link
        if target.exists() and not target.is_file():
            raise GkError(f"{path}: cannot be written: it is {'a folder' if target.is_dir() else 'no regular file'}")
        with TemporaryDirectory(dir=target.parent, prefix=".gkviewer-") as folder:
            draft = Path(folder) / path.name
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise GkError(f"{path}: cannot be written: {error.strerror or error}") from error


def check_target(path: Path, suffixes: Collection[str] = (), keeping: Iterable[Path | None] = ()) -> None:
    """Refuses, before any work is done, a name that could not be written or must not be."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise GkError(f"{path}: its name must end in {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise GkError(f"{path}: cannot be written: there is no folder {path.parent}")
    if any(file and file.resolve() == path.resolve() for file in keeping):
        raise GkError(f"{path}: this file is in use, and would be overwritten; choose another name")
