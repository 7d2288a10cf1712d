"""The names of a reproducer's files, and whether they may be written."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from gkviewer.formats.gk.reader import read_gk
from gkviewer.ir.node import MAIN
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_side_file, check_target

_WRITTEN_WITHIN_SECONDS = 5
_AS_GENERATED = re.compile(rb"[^#].*^Output\([^\n]*names=\[", re.DOTALL | re.MULTILINE)
"""No comment comes first, as it does beside a marked file, and the outputs' names are spelt out."""


class ReproducerFiles(NamedTuple):
    before: Path
    """The one that the user named."""
    after: Path
    inputs: Path

    @staticmethod
    def named(path: Path) -> "ReproducerFiles":
        check_target(path, [".gk"])
        return ReproducerFiles(path, path.with_stem(f"{path.stem}-after"), path.with_suffix(".npz"))

    def check(self, keeping: Iterable[Path | None], with_after: bool) -> None:
        """`keeping` are the files that the open work is read from."""
        check_target(self.before, keeping=keeping)
        check_side_file(self.inputs, keeping, partial(_is_unmarked_output, self))
        if with_after:
            check_side_file(self.after, keeping, partial(_is_unmarked_output, self))


def _is_unmarked_output(files: ReproducerFiles, side_file: Path) -> bool:
    """An unmarked reproducer is our own spelling of a graph, written just after exactly the arrays that it takes."""
    with suppress(OSError, BadZipFile, GkError):
        for text in {files.before, side_file} - {files.inputs}:
            delay = text.stat().st_mtime - files.inputs.stat().st_mtime
            if not 0 <= delay <= _WRITTEN_WITHIN_SECONDS or not _AS_GENERATED.match(text.read_bytes()):
                return False
        sources = (node for node in read_gk(files.before) if node.op in ("Input", "Parameter"))
        wanted = {f"in/{node.name}" for node in sources if node.function == MAIN}
        with ZipFile(files.inputs) as archive:
            keys = {name.removesuffix(".npy") for name in archive.namelist()}
        return wanted == {key if key in wanted else key.rpartition("@")[0] for key in keys}  # other ranks add @1, …
    return False
