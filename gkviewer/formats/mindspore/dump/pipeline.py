"""Placing each file of a dump folder in MindSpore's pipeline, by its name and the name of its entry graph."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from gkviewer.formats.mindspore.dump.folder import dump_files, stage_name
from gkviewer.formats.mindspore.dump.sections import KERNEL_GRAPH, entry_name


class Family(Enum):
    """Which part of MindSpore wrote a file."""

    STAGE = auto()
    """`01_type_inference`: a stage of the front end."""
    OPTIMISER = auto()
    """`opt_pass_2_opt_a`, or a step of such a pass."""
    BACK_END = auto()
    GRAPH_KERNEL = auto()
    BUILD = auto()
    LAUNCH = auto()
    EXPANSION = auto()
    """`expand_Muls`: what one operator expands to."""
    FAILURE = auto()
    OTHER = auto()


_FAMILIES = {
    Family.LAUNCH: re.compile(r"[0-9]+_(?:task_emit|execute)(?:_[0-9]+)?$"),
    Family.GRAPH_KERNEL: re.compile(r"(?:[0-9]+_|hwopt_(?:fusion_)?graphkernel_)?stage[0-9]+_"),
    Family.STAGE: re.compile(r"[0-9]{2}_[a-z]"),
    Family.OPTIMISER: re.compile(r"opt_|jit_opt_|[\w-]+\.r[0-9]+\."),
    Family.BUILD: re.compile(r"graph_build_|graph_before_reset_id_"),
    Family.BACK_END: re.compile(r"hwopt_"),
    Family.EXPANSION: re.compile(r"expand_"),
    Family.FAILURE: re.compile(r"analyze_fail"),
}
_OPTIMISING_STAGES = ("optimize", "jit_opt_a", "validate")
_BEFORE_OPTIMISING = ("add_attr_with_inline",)
"""The optimiser's passes that run between the early stages."""
_RENUMBERING = re.compile(r"^(?:[0-9]+_)+|[._][0-9]+$")
_HEAD_BYTES = 4096


class DumpFile(NamedTuple):
    path: Path
    """Within the folder."""
    family: Family
    kernel_graph: str | None
    """The back end's name for the graph that it holds, if that is one of the back end's own."""

    @property
    def is_optimising(self) -> bool:
        """Whether the front end has begun to optimise by this file."""
        name = stage_name(self.path)
        if self.family is Family.OPTIMISER:
            return not any(early in name for early in _BEFORE_OPTIMISING)
        return self.family is Family.STAGE and name in _OPTIMISING_STAGES


def compilations_in(folder: Path) -> list[list[DumpFile]]:
    """The dumps of each graph that the program compiled, in order.

    Files that hold only a fragment are left out: one operator's expansion or gradient, or one function of the graph.
    """
    return [files for run in _runs(dump_files(folder)) if (files := list(_without_fragments(folder, run)))]


def family_of(path: Path) -> Family:
    stem = path.stem.lower()
    return next((family for family, pattern in _FAMILIES.items() if pattern.match(stem)), Family.OTHER)


def _runs(paths: Sequence[Path]) -> list[list[Path]]:
    """The front end numbers its stages from 00 for each graph."""
    runs: list[list[Path]] = [[]]
    latest = -1
    for path in paths:
        if family_of(path) in (Family.STAGE, Family.LAUNCH):
            number = int(path.stem.partition("_")[0])
            if number < latest or number == latest == 0:
                runs.append([])
            latest = number
        runs[-1].append(path)
    return runs


def _without_fragments(folder: Path, paths: Sequence[Path]) -> Iterator[DumpFile]:
    """A stage always dumps the whole graph, so a pass that dumps one of another name is at work on a fragment."""
    entries = {path: _entry_of(folder / path) for path in paths}
    stages = (entry for path, entry in entries.items() if family_of(path) in (Family.STAGE, Family.LAUNCH))
    whole_graphs = {_RENUMBERING.sub("", entry) for entry in stages if entry}
    for path, entry in entries.items():
        family = family_of(path)
        if family is Family.EXPANSION:
            continue
        if entry and KERNEL_GRAPH.fullmatch(entry):
            yield DumpFile(path, family, entry)
            continue
        may_be_fragment = family in (Family.OPTIMISER, Family.BACK_END) and not path.stem.startswith("opt_pass_")
        if not (may_be_fragment and entry and whole_graphs) or _RENUMBERING.sub("", entry) in whole_graphs:
            yield DumpFile(path, family, None)


def _entry_of(file: Path) -> str | None:
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as text:  # reading it all reports that
        return entry_name(text.read(_HEAD_BYTES))
    return None
