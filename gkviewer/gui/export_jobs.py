"""Writing files, for the commands and for the window's worker. Pictures are drawn with no display."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gkviewer.analysis.comparison import Comparison
from gkviewer.documents.exports import REPORT, Order, export
from gkviewer.drawing.shots import Shot
from gkviewer.rewrite.trace import Trace

Report = Callable[[str], None]


def write(report: Report, trace: Trace, order: Order) -> str:
    """The trace comes apart from the order, so that a worker which has it is not sent it again."""
    order = replace(order, work=replace(order.work, trace=trace))
    if order.path.suffix.lower() != REPORT:
        return export(order)
    from gkviewer.gui.report_pictures import save_report

    save_report(order.work, order.path, report)
    return f"Wrote {order.path}"


def draw(
    report: Report,
    trace: Trace,
    steps: Sequence[int] | None,
    shot: Shot,
    path: Path,
    of_window: bool,
    suffix: str,
    comparison: Comparison | None = None,
    compared: tuple[int, int] | None = None,
) -> str:
    """With no `steps`, the one picture that `shot` describes. One of the window then has the comparison too."""
    from gkviewer.gui.series import save_series
    from gkviewer.gui.shot import save_graph, save_window

    if steps is not None:
        return save_series(trace, steps, shot, path, of_window, suffix, report)
    return save_window(trace, shot, path, comparison, steps=compared) if of_window else save_graph(trace, shot, path)
