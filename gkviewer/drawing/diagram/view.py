"""How the user has chosen to look at a step."""

from dataclasses import dataclass
from typing import NamedTuple

from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.scene import Fold


class Cone(NamedTuple):
    """A node with all that it comes from, or all that comes from it."""

    node: int
    upwards: bool


@dataclass(frozen=True)
class View:
    """Which part of the graph is drawn, and what is open or closed in it. It stays the same from step to step."""

    whole: bool = False
    """Whether the whole graph is drawn, and not only the step's surroundings."""
    ordering: bool = False
    """Whether tokens, Depends and their edges are drawn."""
    around: int | None = None
    """A node that must be in the picture."""
    cone: Cone | None = None
    grouped: bool | None = None
    """Whether the whole graph is folded into groups. None: if it is large."""
    opened: tuple[int, ...] | None = None
    """The open groups, in the order of their opening. None: those of the first picture."""
    within: int = ROOT
    """The group that fills the picture."""
    kernels_closed: bool | None = None
    """Whether each kernel is one box. None: in a picture of the whole graph."""
    flipped: frozenset[Fold] = frozenset()
    """The kernels, launches and functions that were opened or closed one by one."""
