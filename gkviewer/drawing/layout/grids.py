"""Boxes that would make one very long row, such as an optimiser's updates, set in rows of a few."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gkviewer.drawing.scene import Category, Diagram, Frame, Key, Stub

_COLUMNS = 3
_MOST_IN_A_ROW = 4


def wide_rows(diagram: Diagram, ranks: Mapping[Key, int]) -> list[list[Key]]:
    """The rows of closed groups, each within one frame, that have too many side by side."""
    homes: dict[Key, Frame] = {key: frame for frame in diagram.frames for key in frame.members}
    groups = {box.key: homes.get(box.key) for box in diagram.boxes if box.category is Category.GROUP}
    chained = {
        end
        for link in diagram.links
        if link.source in groups and link.target in groups and groups[link.source] is groups[link.target]
        for end in link.ends
    }
    rows: dict[tuple[int, int | None], list[Key]] = defaultdict(list)
    for key, home in groups.items():
        rows[id(home), ranks[key] if key in chained else None].append(key)
    return [row for row in rows.values() if len(row) > _MOST_IN_A_ROW]


def stacked(row: Sequence[Key], stubs: Sequence[Stub], columns: int = _COLUMNS) -> Iterator[tuple[Key, Key]]:
    """Wraps a row into a grid, as pairs of which the first is to stand just above the second."""
    ends: dict[tuple[Key, bool], Key] = {(stub.beside, stub.is_source): stub for stub in stubs}
    for above, below in zip(row, row[columns:], strict=False):
        yield ends.get((above, False), above), ends.get((below, True), below)


def below_sources(row: Sequence[Key], stubs: Sequence[Stub], ranks: Mapping[Key, int]) -> list[tuple[Key, Key]]:
    """A pair that holds a row below its sources. With its edges cut, it would float to the top."""
    arriving = [stub for stub in stubs if stub.is_source and stub.beside in row]
    sources = [stub.far_end for stub in arriving if stub.far_end in ranks]
    return [(max(sources, key=ranks.__getitem__), arriving[0])] if sources else []
