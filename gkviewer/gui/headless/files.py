"""Writing any file that can be exported. Qt is loaded only for those that have pictures."""

from gkviewer.drawing.diagram.view_state import PictureRequest
from gkviewer.export.registry import REPORT, ExportRequest, export
from gkviewer.runtime.backend import Progress, silently
from gkviewer.support.files import check_target
from gkviewer.workspace.sources import SourceFiles
from gkviewer.workspace.workspace import Workspace


def write_file(request: ExportRequest, progress: Progress = silently) -> str:
    """Returns what to tell the user."""
    if request.path.suffix.lower() != REPORT:
        return export(request)
    from gkviewer.gui.headless.report_pictures import save_report

    check_target(request.path, keeping=request.keeping)
    save_report(request.work, request.path, progress)
    return f"Wrote {request.path}"


def draw_pictures(work: Workspace, request: PictureRequest, sources: SourceFiles, progress: Progress = silently) -> str:
    """Returns what to tell the user. Any comparison gives a heatmap its measured times, and the window its results."""
    from gkviewer.gui.headless.graph_pictures import save_graph

    state = request.state
    path = request.path
    if request.steps or path.suffix.lower() == ".gif":
        from gkviewer.gui.headless.animation import save_series

        steps = request.steps or [state.step]
        return save_series(work.trace, steps, state, path, request.of_window, request.suffix, progress, sources)
    check_target(path, keeping=sources)
    if request.of_window:
        from gkviewer.gui.headless.screenshot import save_window

        return save_window(work.trace, state, path, work.comparison, steps=work.compared)
    return save_graph(work.trace, state, path, work.comparison, work.compared)
