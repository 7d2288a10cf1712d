"""Where the `gkviewer` program starts. Paths alone open the window without the wait for Typer to load."""

import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gkviewer.support.machine import has_display

if TYPE_CHECKING:
    from gkviewer.trace.trace import Options

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""With Python's own 700, the collector takes a sixth of the time that imports take."""


def are_only_paths(arguments: list[str]) -> bool:
    """Whether there is neither an option nor a word that may be a command, and no more paths than the window takes."""
    return len(arguments) <= 2 and all(word and not word.isalpha() and word[0] != "-" for word in arguments)


def _usual_options() -> "Options":
    from gkviewer.trace.trace import Options

    return Options()


def _open_window(paths: list[Path]) -> None:
    from gkviewer.cli.failures import reporting_failures
    from gkviewer.cli.window import early_pool, show_window
    from gkviewer.runtime.config import DEFAULT_CONFIG
    from gkviewer.workspace.open import FilePair

    with reporting_failures():
        early_pool()
        from gkviewer.workspace.examples import EXAMPLES

        paths = paths or [EXAMPLES[0].path]
        show_window(FilePair(*paths) if len(paths) == 2 else paths[0], _usual_options, DEFAULT_CONFIG)


def start() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = sys.argv[1:]
    try:
        if arguments == ["--serve"]:  # as ssh starts it on a host
            from gkviewer.remote.server import serve

            serve()
        elif are_only_paths(arguments) and has_display() and not os.environ.get("_GKVIEWER_COMPLETE"):
            _open_window([Path(word) for word in arguments])
        else:
            from gkviewer.cli.main import main

            main()
    finally:
        gc.freeze()  # or Python would scan every graph once more on its way out
