"""The layout worker's job, apart from the others so that its process starts without NumPy."""

from collections.abc import Callable
from typing import Any

from gkviewer.drawing import layout
from gkviewer.drawing.scene import Diagram, Scene


def lay_out(report: Callable[[Any], None], diagram: Diagram) -> Scene:
    return layout.lay_out(diagram)
