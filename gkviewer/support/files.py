"""Writing files so that nothing is lost: which may be replaced, and replacing one whole or not at all.

A *target* is a file that the user named. A *side file* is one whose name we chose, such as the weights beside a
target. It carries a mark, by which a later run knows that it may replace it.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gkviewer.support.drafts import clear_dead_drafts, draft_folder
from gkviewer.support.errors import GkError

_MARKED_WITHIN = 4096
"""Bytes from either end of a side file."""


@contextmanager
def replacing(path: Path, tidy: bool = True) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` once the block has succeeded.

    `tidy` first clears what killed writes have left in the same folder.
    """
    with _naming(path):
        target = Path(os.path.realpath(path))  # a link stays a link
        _require_replaceable(path)
        if tidy:
            clear_dead_drafts(target.parent)
        with draft_folder(target.parent) as folder:
            draft = folder / path.name
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)


def check_target(path: Path, suffixes: Collection[str] = (), keeping: Iterable[Path | None] = ()) -> None:
    """Refuses, before any work is done, a name that could not be written or must not be.

    `keeping` are the files that the open work is read from. They are looked at only if `path` exists.
    """
    if suffixes and path.suffix.lower() not in suffixes:
        raise GkError(f"{path}: its name must end in {', '.join(suffixes)}")
    with _naming(path):
        if not path.parent.is_dir():
            raise GkError(f"{path}: cannot be written: there is no folder {path.parent}")
        if path.exists():
            _require_unused(path, keeping)
        _require_replaceable(path)
        if not os.access(Path(os.path.realpath(path)).parent, os.W_OK):
            raise GkError(f"{path}: cannot be written: its folder is write-protected or missing")


def require_same_kind(path: Path, suffix: str, has_the_format: Callable[[Path], bool]) -> None:
    """For a target that may have any name: refuses to replace a file of another kind, such as a model."""
    with _naming(path):
        has_contents = path.is_file() and path.stat().st_size > 0
        if has_contents and path.suffix.lower() != suffix and not has_the_format(path):
            raise GkError(f"{path}: this file is no {suffix}, and would be overwritten; choose another name")


def check_side_file(
    path: Path, keeping: Iterable[Path | None] = (), is_unmarked_output: Callable[[Path], bool] | None = None
) -> None:
    """As `check_target`, for a name that we chose: only our own earlier output may be replaced.

    `is_unmarked_output` recognises that of the releases which wrote no mark.
    """
    check_target(path, keeping=keeping)
    with _naming(path):
        if not os.path.lexists(path):
            return
        if path.exists() and (_is_marked(path) or (is_unmarked_output and is_unmarked_output(path))):
            return
    raise GkError(f"{path}: this file would be overwritten, and is not known as gkviewer's own; move it away first")


def side_file_mark(path: Path) -> str:
    """The text to put near the start or the end of a side file. A copy under another name is the user's own."""
    return f"gkviewer-side-file-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}"


def is_same_file(first: Path, second: Path) -> bool:
    """Whether both exist and are one file, by any kind of link."""
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False


def _is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        ends = file.read(_MARKED_WITHIN)
        file.seek(max(path.stat().st_size - _MARKED_WITHIN, 0))
        ends += file.read(_MARKED_WITHIN)
    mark = side_file_mark(path)
    return mark.encode() in ends or mark.encode("utf-16-be") in ends  # the second is how a PDF holds text


def _require_unused(path: Path, keeping: Iterable[Path | None]) -> None:
    for file in keeping:
        if file and is_same_file(file, path):
            alias = "" if os.path.abspath(file) == os.path.abspath(path) else f" as {file}"
            raise GkError(f"{path}: this file is in use{alias}, and would be overwritten; choose another name")


def _require_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise GkError(f"{path}: cannot be written: it is {'a folder' if path.is_dir() else 'no regular file'}")
    # Renaming a draft over it would succeed, and root may write anything, so the system cannot be left to refuse.
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise GkError(f"{path}: cannot be written: it is write-protected")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GkError(f"{path}: cannot be written: {error.strerror or error}") from error
