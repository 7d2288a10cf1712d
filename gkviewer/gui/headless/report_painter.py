"""The process that paints a report's pictures, so that loading Qt and painting take another core than the rest."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

from gkviewer.drawing.export_style import Caption, ExportStyle
from gkviewer.drawing.scene import Scene, Side
from gkviewer.support.child import Child
from gkviewer.support.errors import GkError
from gkviewer.support.gc import kept_from_collector

Batch: TypeAlias = dict[int, tuple[Scene, Caption]]
"""What is to be painted, by step."""
_ON_THE_PAGE = ExportStyle(transparent=True)


class ReportPainter:
    """Paints one batch of scenes at a time, while its caller lays out the next."""

    def __init__(self) -> None:
        self._child = Child("Qt")
        self._started = self._child.begin(_start_qt)

    def wait_until_ready(self) -> None:
        """Must be called once, before the first scene. It raises whatever keeps Qt from starting."""
        if failure := self._started():
            raise failure

    def begin(self, batch: Batch) -> Callable[[], dict[int, bytes | GkError]]:
        """Returns what waits for each step's SVG, or for why it has none. Call that before the next is begun."""
        try:
            painted = self._child.begin(_svgs_of, batch)
        except GkError as error:
            return partial(_failures, batch, error)

        def wait() -> dict[int, bytes | GkError]:
            try:
                return dict(painted())
            except GkError as error:
                return _failures(batch, error)

        return wait

    def close(self) -> None:
        self._child.close()


def _failures(batch: Batch, error: GkError) -> dict[int, bytes | GkError]:
    return dict.fromkeys(batch, error)


@cache
def early_painter() -> ReportPainter:
    """The painter of the next report. A command asks for it before it traces, so that it is ready by then."""
    return ReportPainter()


@kept_from_collector()
def _start_qt() -> ImportError | None:
    """A missing library is handed back, for the command to say what to install."""
    try:
        from gkviewer.render.themed_svg import start_without_display
    except ImportError as error:
        return error
    start_without_display()
    return None


@kept_from_collector()
def _svgs_of(batch: Batch) -> dict[int, bytes]:
    return {step: _svg_of(scene, caption) for step, (scene, caption) in batch.items()}


def _svg_of(scene: Scene, caption: Caption) -> bytes:
    from gkviewer.render.picture import scene_picture
    from gkviewer.render.theme import theme_named
    from gkviewer.render.themed_svg import start_without_display, themed_svg

    start_without_display()  # in case a crash has made this a new process
    light, dark = (
        scene_picture(scene, caption, (Side.BOTH,), theme_named(name), export_style=_ON_THE_PAGE)
        for name in ("light", "dark")
    )
    return themed_svg(light, dark)
