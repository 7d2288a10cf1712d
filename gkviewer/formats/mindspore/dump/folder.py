"""Finding the dumps in a `save_graphs` folder, in the order that MindSpore wrote them, and naming their passes."""

import os
import re
from collections.abc import Container, Iterator
from pathlib import Path

from gkviewer.support.errors import GkError

MAX_DUMPS = 5_000
MAX_ENTRIES = 50_000
"""The most files and folders of any kind that are looked at, so that a home folder is refused in a moment."""
_SERIAL = re.compile(r"_([0-9]{4,9})$")
_RANK = re.compile(r"rank_[0-9]+")
_GRAPH_NAME = re.compile(r"_(?:kernel_)?graph_?[0-9].*")
_FAMILY = re.compile(r"^(?:.*_)?[0-9]+_(?=[A-Za-z])")
"""Such as `21_`, `opt_pass_2_` or `0007_stage1_cluster_3_`."""


def dump_files(folder: Path) -> list[Path]:
    """The `.ir` files at any depth, relative to the folder."""
    found = [path.relative_to(folder) for path in _ir_files_under(folder)]
    if len(found) > MAX_DUMPS:
        raise GkError(f"{folder}: it holds more than {MAX_DUMPS:,} .ir files, which is the limit; open a part of it")
    return sorted(found, key=_place)


def _ir_files_under(folder: Path) -> Iterator[Path]:
    pending = [folder]
    seen = 0
    while pending:
        current = pending.pop()
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    if (seen := seen + 1) > MAX_ENTRIES:
                        raise GkError(
                            f"{folder}: it holds more than {MAX_ENTRIES:,} files and folders, which is the limit; "
                            "open the one that save_graphs wrote"
                        )
                    if entry.name.startswith("."):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(Path(entry.path))
                    elif entry.name.lower().endswith(".ir") and os.path.isfile(entry.path):
                        yield Path(entry.path)
        except OSError as error:
            if current == folder:
                raise GkError(f"{folder}: cannot be read as a folder: {error.strerror}") from error


def _place(path: Path) -> tuple[object, ...]:
    """Each rank counts its files from 0. Those with no number come last, by name."""
    serial = _SERIAL.search(path.stem)
    ranks = [_naturally(part) for part in path.parts[:-1] if _RANK.fullmatch(part)]
    return ranks, not serial, int(serial[1]) if serial else 0, _naturally(path.as_posix())


def _naturally(text: str) -> list[int | str]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", text))]


def stage_name(path: Path) -> str:
    """The file's name without its numbers."""
    return _FAMILY.sub("", _GRAPH_NAME.sub("", _SERIAL.sub("", path.stem))) or path.stem


def pass_name(path: Path, taken: Container[str]) -> str:
    """The name of its stage. A pass that runs again is `name-2`."""
    stem = stage_name(path)
    if stem == "last" or stem.lstrip("+-").isdecimal():  # which would be taken for a step
        stem = f"dump-{stem}"
    name = stem
    repeat = 1
    while name in taken:
        repeat += 1
        name = f"{stem}-{repeat}"
    return name
