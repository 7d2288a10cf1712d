"""Opening the window from the command line, with its workers started before anything heavy is imported."""

import gc
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from gkviewer.cli import failures
from gkviewer.runtime.config import RunConfig
from gkviewer.support.gc import collector_paused
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.open import Source

if TYPE_CHECKING:
    from gkviewer.trace.trace import Options


@cache
def early_pool() -> WorkerPool:
    """Its first process starts at once, and imports what it needs while the options are still being read."""
    pool = WorkerPool()
    pool.tracing[0].start()
    return pool


def show_window(source: Source, options: Callable[[], "Options"], config: RunConfig, host: str | None = None) -> None:
    """Returns when the window has been closed. `options` is called once a worker is on its way."""
    pool = early_pool()
    early_pool.cache_clear()
    try:
        with collector_paused():
            pool.start_for_first_picture(source, options)
            with failures.needing_qt():
                from gkviewer.gui.app import open_window
            gc.freeze()  # modules last as long as the process, so scanning them would only take time
        open_window(source, options(), pool, config, host)
    finally:
        pool.close()
