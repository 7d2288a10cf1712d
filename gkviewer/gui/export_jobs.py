"""Writing files, for the commands and for the window's worker. Pictures are drawn with no display."""

from collections.abc import Callable
from dataclasses import replace

from gkviewer.comparison.result import Comparison
from gkviewer.drawing.diagram.view_state import PictureRequest
from gkviewer.export.registry import REPORT, ExportRequest, export
from gkviewer.support.files import check_target
from gkviewer.trace.trace import Trace
from gkviewer.workspace.sources import SourceFiles

Report = Callable[[str], None]


def write(report: Report, trace: Trace, order: ExportRequest) -> str:
    """The trace comes apart from the order, so that a worker which has it is not sent it again."""
    order = replace(order, work=replace(order.work, trace=trace))
    if order.path.suffix.lower() != REPORT:
        return export(order)
    from gkviewer.gui.report_pictures import save_report

    check_target(order.path, keeping=order.keeping)
    save_report(order.work, order.path, report)
    return f"Wrote {order.path}"


def draw(
    report: Report,
    trace: Trace,
    order: PictureRequest,
    comparison: Comparison | None,
    compared: tuple[int, int],
    sources: SourceFiles,
) -> str:
    """`compared` are the steps of the comparison, which gives measured tints and the window's results."""
    from gkviewer.gui.animation import save_series
    from gkviewer.gui.screenshot import save_graph, save_window

    shot = order.shot
    path = order.path
    if order.steps or path.suffix.lower() == ".gif":
        return save_series(
            trace, order.steps or [shot.step], shot, path, order.of_window, order.suffix, report, sources
        )
    check_target(path, keeping=sources)
    if order.of_window:
        return save_window(trace, shot, path, comparison, steps=compared)
    return save_graph(trace, shot, path, comparison, compared)
