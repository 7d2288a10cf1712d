"""The window's worker processes. This module is light, so that they can start while Qt is still loading."""

from pathlib import Path

from gkviewer.documents.worker import Worker

JOBS = "gkviewer.documents.jobs"
LAYOUT_JOBS = "gkviewer.documents.layout_job"


class Crew:
    def __init__(self) -> None:
        self.openers = (Worker([JOBS]), Worker([JOBS]))
        """Two, so that the open graph keeps tracing until the next is known to be good."""
        self.layout = Worker([LAYOUT_JOBS])
        self.sketcher = Worker([LAYOUT_JOBS])
        """Lays rules out, without holding up the step's own picture."""
        self.runner = Worker([JOBS])
        self.lister = Worker([JOBS])
        self.checker = Worker([JOBS])
        self.explainer = Worker([JOBS])

    def start_for_first_picture(self, path: Path) -> None:
        self.openers[0].start(f"{JOBS}:read_ahead", str(path))
        self.layout.start()

    def close(self) -> None:
        for worker in (
            *self.openers,
            self.layout,
            self.sketcher,
            self.runner,
            self.lister,
            self.checker,
            self.explainer,
        ):
            worker.close()
