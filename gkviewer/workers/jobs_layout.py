"""The layout worker's job, apart from the others so that its process starts without NumPy."""

from collections.abc import Callable
from typing import Any

from gkviewer.drawing.layout import engine
from gkviewer.drawing.layout.request import Geometry, LayoutRequest


def place(report: Callable[[Any], None], layout_request: LayoutRequest) -> Geometry:
    return engine.geometry_of(layout_request)
