"""All that decides one picture of a trace."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.export_style import ExportStyle
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.trace.history import History
from gkviewer.trace.trace import Decline, Trace

MODES: dict[str, tuple[Side, ...]] = {
    "overlay": (Side.BOTH,),
    "side-by-side": (Side.BEFORE, Side.AFTER),
    "before": (Side.BEFORE,),
    "after": (Side.AFTER,),
    "text": (Side.BOTH,),
}
"""For each way of showing a step: the side that each of its panes shows."""


@dataclass(frozen=True)
class ViewState:
    """A step, a view of it and the selection: enough to draw the window's picture again, here or elsewhere."""

    step: int
    view: View
    mode: str = "overlay"
    theme: str = "light"
    query: str = ""
    """What the window is to find."""
    whole_pass: str | None = None
    """The pass that is shown as one change. `step` is then its last."""
    decline: Decline | None = None
    selected: int | None = None
    fault: int | None = None
    """The node that is marked as the first wrong value."""
    shows_heatmap: bool = False
    """Whether nodes are coloured by their time."""
    export_style: ExportStyle = field(default_factory=ExportStyle)

    def subject_in(self, trace: Trace, history: History) -> Subject:
        if self.decline:
            return Subject.of_decline(self.decline)
        record = trace.record_of(self.whole_pass) if self.whole_pass else None
        if record and record.steps:
            return Subject.of_pass(history, record)
        subject = Subject.of_step(history, self.step)
        return subject if self.fault is None else replace(subject, culprit=self.fault)


@dataclass(frozen=True)
class PictureRequest:
    """What to draw, and the file or folder to draw it to."""

    state: ViewState
    path: Path
    steps: Sequence[int] | None = None
    """For a GIF or a folder. None: only the state's own."""
    of_window: bool = False
    suffix: str = ".png"
    """Of the files in a folder."""
