"""Opening the window, and running it until it is closed."""

import signal
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gkviewer.gui.application import application
from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import Window
from gkviewer.ir.graph import Graph
from gkviewer.runtime.config import DEFAULT_CONFIG, RunConfig
from gkviewer.support.errors import GkError
from gkviewer.support.machine import has_display
from gkviewer.trace.trace import Options, Origin, Trace
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.open import FilePair, Source

if TYPE_CHECKING:
    from gkviewer.workspace.workspace import Workspace


def open_window(
    source: "Source | Workspace",
    options: Options | None = None,
    pool: WorkerPool | None = None,
    config: RunConfig = DEFAULT_CONFIG,
    host: str | None = None,
) -> None:
    """Opens the window on files, or on work from this process. Returns when it has been closed."""
    if not has_display():
        raise GkError("there is no display to open a window on")
    app = application()
    pool = pool or WorkerPool()
    screen = app.primaryScreen().availableSize()
    window = Window(pool, Preferences(), screen)
    window.maximize_if_tight(screen)
    window.runs.choose_device(config.device, host)
    window.runs.inputs = config.inputs if isinstance(config.inputs, Path) else None
    window.runs.seed = config.seed
    if isinstance(source, Path | FilePair):
        window.show()
        app.processEvents()  # its first paint, before a thread that indexes the graph competes with it
        window.open(source, options)
    else:
        _adopt(window, source)
        window.show()
    # Python's own handler would only run at the next event, and then raise inside it.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        app.exec()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        pool.close()


def _adopt(window: Window, work: "Workspace") -> None:
    # A worker could not take another tool's steps again, nor run rules that live in this process.
    can_retrace = all(record.origin is Origin.BUILTIN for record in work.passes)
    window.document.adopt(work.trace, work.graph if can_retrace else None)
    window.document.show_most_telling_pass()
    if work.comparison or work.bisection or work.layers or work.view:
        window.document.restore(replace(work, trace=Trace(Graph())))
