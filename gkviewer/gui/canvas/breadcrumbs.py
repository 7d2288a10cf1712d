"""The groups that lead down to what is in view, each a button that fills the picture with it."""

import html
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QWidget

from gkviewer.drawing.diagram.collapse import short_title
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.widgets.basic import label
from gkviewer.support.text import one_line

_MOST_CRUMBS = 8
_CRUMB_PADDING = 26


class Breadcrumbs(QWidget):
    """A row of buttons, one for each group from the root down to what is in view."""

    chosen = Signal(int)

    def __init__(self, document: Document, scenes: SceneModel) -> None:
        super().__init__()
        self.crumbs = [QToolButton() for _ in range(_MOST_CRUMBS)]
        self._arrows = [label("›", "muted") for _ in self.crumbs]
        self._shown: tuple[int, ...] = ()
        self._numbers: list[int] = []
        self._document = document
        self._scenes = scenes
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        for place, (arrow, crumb) in enumerate(zip(self._arrows, self.crumbs, strict=True)):
            crumb.setObjectName("crumb")
            crumb.clicked.connect(partial(self._choose, place))
            for part in (arrow, crumb):
                layout.addWidget(part)
                part.hide()
        layout.addStretch()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setAccessibleName("Breadcrumbs")
        document.opened.connect(self._refresh)
        for signal in (scenes.outdated, document.selection_changed):
            signal.connect(self._refresh_if_moved)

    def _refresh_if_moved(self) -> None:
        if self._path() != self._shown:
            self._refresh()

    def _choose(self, place: int) -> None:
        self.chosen.emit(self._numbers[place])

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def _path(self) -> tuple[int, ...]:
        """The groups down to the selection, or to what the step changed, or to the group last opened or entered."""
        document = self._document
        view = self._scenes.view
        group_tree = self._document.trace_index.group_tree
        within = group_tree.groups[view.within if self._scenes.is_whole else ROOT].path
        if document.is_folder and not self._scenes.is_grouped:
            return within  # a folder's groups are named after its early dumps, whose functions are gone by now
        if document.selected is not None:
            path = group_tree.path_of(document.graph, document.selected)
        elif document.subject.core and not document.subject.is_several_steps:
            paths = [
                group_tree.paths[id]
                for id in document.subject.core
                if id in group_tree.paths and id not in group_tree.ordering_nodes
            ]
            path = tuple(level[0] for level in zip(*paths, strict=False) if len(set(level)) == 1) or within
        else:
            path = group_tree.groups[view.opened[-1]].path if view.opened else within
        return path if within[-1] in path else within

    def _refresh(self) -> None:
        if self._document.trace is None:
            return
        self._shown = self._path()
        groups = self._document.trace_index.group_tree.groups
        metrics = self.fontMetrics()
        numbers = list(self._shown)
        titles = {number: short_title(groups[number]) for number in numbers}
        widths = {number: metrics.horizontalAdvance(title) + _CRUMB_PADDING for number, title in titles.items()}
        # Where room is short, the outer groups share one crumb.
        while len(numbers) > 3 and (
            len(numbers) > _MOST_CRUMBS or sum(map(widths.__getitem__, numbers)) > self.width()
        ):
            del numbers[1]
            titles[numbers[1]] = "…"
            widths[numbers[1]] = 2 * _CRUMB_PADDING
        self._numbers = numbers
        for place, (arrow, crumb) in enumerate(zip(self._arrows, self.crumbs, strict=True)):
            if place < len(numbers):
                name = one_line(groups[numbers[place]].title, 120)
                crumb.setText(titles[numbers[place]].replace("&", "&&"))
                crumb.setToolTip(f"<p style='white-space:pre'>Show {html.escape(name)}</p>")
            is_used = place < len(numbers)
            if crumb.isHidden() == is_used:
                crumb.setVisible(is_used)
                arrow.setVisible(is_used and place > 0)
