"""The headings under which the pass tree lists another tool's passes."""

from gkviewer.gui.panels.tree_rows import Row
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import count
from gkviewer.trace.dumps import is_idle
from gkviewer.trace.trace import PassRecord


class PhaseRow(Row):
    """An optimiser, or a phase of MindSpore's: the passes that changed the graph, and a folded row for the rest."""

    def __init__(self, heading: str, kernels_before: int, theme: Theme) -> None:
        super().__init__(heading)
        self.heading = heading
        self.idle = Row("")
        """Holds the passes that changed nothing."""
        self._kernels_before = kernels_before
        self._passes = 0
        self.setFont(0, font(12, strong=True))
        self.setForeground(0, theme["accent"])
        self.idle.setFont(0, font(12))
        self.idle.setForeground(0, theme["muted"])

    def add_pass(self, row: Row, record: PassRecord) -> None:
        self._passes += 1
        passes = count(self._passes, "pass", "passes")
        self.explain(f"{self.heading}: {passes}, from {self._kernels_before:,} kernels to {record.kernels:,}")
        if not is_idle(record):
            self.insertChild(self.childCount() - bool(self.idle.childCount()), row)
            return
        if not self.idle.childCount():
            self.addChild(self.idle)
        self.idle.addChild(row)
        self.idle.setText(0, f"{count(self.idle.childCount(), 'pass', 'passes')} changed nothing")

    def hide_if_empty(self) -> None:
        """Hides the headings under which the filter has left no pass."""
        for heading in (self.idle, self):
            heading.setHidden(all(row.isHidden() for row in heading.rows))
