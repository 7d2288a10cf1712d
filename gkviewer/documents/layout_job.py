"""The layout worker's job, apart from the others so that its process starts without NumPy."""

from collections.abc import Callable
from typing import Any

from gkviewer.drawing import layout
from gkviewer.drawing.skeleton import Geometry, Skeleton


def place(report: Callable[[Any], None], skeleton: Skeleton) -> Geometry:
    return layout.geometry_of(skeleton)
