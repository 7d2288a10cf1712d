"""Writing files so that a failure leaves the earlier file whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gkviewer.errors import GkError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` once the block has succeeded."""
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".gkviewer-") as folder:
            draft = Path(folder) / path.name
            yield draft
            os.replace(draft, path)
    except OSError as error:
        raise GkError(f"{path}: cannot be written: {error.strerror or error}") from error
