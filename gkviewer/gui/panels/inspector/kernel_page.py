"""The inspector's page about the kernel of the selected node, or of what the step made."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QVBoxLayout

from gkviewer.analysis.counts import launch_of
from gkviewer.analysis.kernel_names import launch_name
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.kernels import KernelModel
from gkviewer.gui.panels.kernel_source import KernelSourceView
from gkviewer.gui.widgets.basic import ACROSS, DOWN, ElidedLabel, label, segments, stack
from gkviewer.render.theme import Theme
from gkviewer.support.text import byte_size, duration, one_line

if TYPE_CHECKING:
    from gkviewer.runtime.listing import KernelListing

_MOST_KERNELS = 4


class KernelPage(QFrame):
    """The Kernel tab: a summary of the kernel, and its source as CUDA or C."""

    def __init__(self, document: Document, kernels: KernelModel, theme: Theme) -> None:
        super().__init__()
        self.title = ElidedLabel("strong")
        self.summary = label(style="muted", wrap=True)
        self.source = KernelSourceView(theme, pixels=11)
        self.dialects = {name: QAction(title, self, checkable=True) for name, title in (("cuda", "CUDA"), ("c", "C"))}
        self._document = document
        self._kernels = kernels
        self._shown_nodes: set[int] = set()
        """The nodes whose kernels are shown."""
        self.switch = segments(self.dialects.values())
        first_line = stack(ACROSS, [self.title, self.switch], spacing=8, stretch=self.title)
        self.setObjectName("panel")
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(stack(DOWN, [first_line, self.summary], margins=(14, 8, 14, 10), spacing=3))
        layout.addWidget(self.source, 1)
        for name, action in self.dialects.items():
            action.triggered.connect(partial(kernels.choose_dialect, name))
        document.moved.connect(self._shown_nodes.clear)

    def refresh(self) -> None:
        document = self._document
        kernels = self._kernels
        for name, action in self.dialects.items():
            action.setChecked(name == kernels.dialect)
        # A click on a line that loads an input must not lead away from the kernel.
        if not (self._shown_nodes and self.source.has_node(document.selected)):
            self._shown_nodes.clear()
            self._shown_nodes.update(self._made() if document.selected is None else [document.selected])
        saved = kernels.as_saved
        self.switch.setVisible(saved is None)
        listings = (saved or kernels.with_source()) if self._shown_nodes else []
        if listings is None and kernels.problem:
            listings = kernels.measured
        found = [listing for listing in listings or () if not self._shown_nodes.isdisjoint(listing.nodes)][
            :_MOST_KERNELS
        ]
        self.title.setText(one_line(launch_name(document.graph, found[0].title, found[0].nodes), 60) if found else "")
        self.summary.setText(self._described(found) if found else self._why_no_source(listings is not None))
        self.source.show_kernels(found)
        self.source.mark(document.selected)

    def _made(self) -> list[int]:
        edit = self._document.step.edit if self._document.step else {}
        return [id for id, (old, new) in edit.items() if new and (not old or launch_of(old) != launch_of(new))]

    def _described(self, listings: "list[KernelListing]") -> str:
        lines = [
            f"{each.summary}; moves {byte_size(each.bytes_moved)}; GPU estimate {duration(each.estimate_us)}"
            + (f"; took {duration(each.time_us)}" if each.time_us is not None else "")
            for each in listings
        ]
        picked = ["These sizes were picked. Bind your own under Inputs."] if self._document.summary.symbols else []
        return "\n".join(lines + picked)

    def _why_no_source(self, are_listed: bool) -> str:
        if not self._shown_nodes:
            return "Click a node to see the kernel that computes it at this step."
        if are_listed:
            return "No kernel computes this: it is a source, a view or plumbing, or this step removed it."
        return f"No source can be shown: {self._kernels.problem}." if self._kernels.problem else "Generating…"
