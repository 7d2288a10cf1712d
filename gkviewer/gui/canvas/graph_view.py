"""The middle of the window: an error banner, a caption, and the graph as a picture or as text."""

import html
from collections.abc import Iterable

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QAction, QPainter, QPaintEvent
from PySide6.QtWidgets import QStackedWidget, QVBoxLayout, QWidget

from gkviewer.drawing.diagram.heatmap import Heatmap
from gkviewer.drawing.diagram.view_state import MODES
from gkviewer.gui.canvas.breadcrumbs import Breadcrumbs
from gkviewer.gui.canvas.canvas import Canvas
from gkviewer.gui.canvas.text_view import TextView
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.model.search import SearchModel
from gkviewer.gui.widgets.basic import (
    ACROSS,
    DOWN,
    ElidedLabel,
    button,
    label,
    native_keys,
    push_button,
    segments,
    stack,
)
from gkviewer.render.legend import legend_width, paint_legend
from gkviewer.render.theme import Theme
from gkviewer.support.text import one_line

_INVITATION = native_keys("Drop a graph here, or press Ctrl+O")


class _Legend(QWidget):
    """The key to the marks of the canvas's scene, beside the caption."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self.setFixedSize(0, 20)

    def refresh(self) -> None:
        scene_painter = self._canvas.scene_painter
        self.setFixedWidth(round(legend_width(scene_painter.scene, self._canvas.heatmap)) if scene_painter else 0)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        canvas = self._canvas
        if canvas.scene_painter:
            with QPainter(self) as painter:
                paint_legend(
                    painter, canvas.scene_painter.scene, QPointF(self.width() - 1, 10), canvas.theme, canvas.heatmap
                )


class GraphView(QWidget):
    """Holds the canvas and the text view, shows one of them, and keeps the caption above it up to date."""

    def __init__(self, document: Document, scenes: SceneModel, search: SearchModel, theme: Theme) -> None:
        super().__init__()
        self.mode = "overlay"
        self.canvas = Canvas(document, scenes, search, theme)
        self.breadcrumbs = Breadcrumbs(document, scenes)
        self.text = TextView(document, scenes, search, theme)
        self.title = ElidedLabel("strong")
        self.detail = ElidedLabel("detail")
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.apply_anyway = push_button("Apply anyway", "risky")
        self.check = push_button("Check this rewrite", "small")
        self.check.setToolTip("Run the match and its replacement by themselves, on the values that reach them (V)")
        self._document = document
        self._scenes = scenes
        self._legend = _Legend(self.canvas)
        self._dismiss = QAction("Dismiss", self)
        self.banner = stack(
            ACROSS,
            [self.message, button(self._dismiss)],
            "banner",
            margins=(16, 6, 8, 6),
            spacing=8,
            stretch=self.message,
        )
        self._views = QStackedWidget()
        self._views.addWidget(self.canvas)
        self._views.addWidget(self.text)
        first_line = stack(ACROSS, [self.title, self._legend], stretch=self.title)
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.banner)
        layout.addWidget(stack(DOWN, [first_line, self.detail], "caption", margins=(16, 5, 14, 5), spacing=0))
        layout.addWidget(self._views, 1)
        self._layout = layout
        self.setFocusProxy(self.canvas)
        self.banner.hide()
        self.apply_anyway.hide()
        self.check.hide()
        self._dismiss.triggered.connect(self.banner.hide)
        self.apply_anyway.clicked.connect(document.apply_anyway)
        document.failed.connect(self.show_error)
        document.opened.connect(self.banner.hide)
        document.completed.connect(self.canvas.update)
        scenes.ready.connect(self._describe)
        scenes.outdated.connect(self._describe)
        for runner in (*document.runners, scenes.runner):
            runner.status_changed.connect(self._describe)

    def add_path_bar(self, back: QAction, folds: Iterable[QAction]) -> None:
        parts = [button(back), self.breadcrumbs, self.apply_anyway, self.check, segments(folds)]
        self._layout.insertWidget(
            2, stack(ACROSS, parts, "path", margins=(8, 1, 8, 1), spacing=6, stretch=self.breadcrumbs)
        )

    def set_mode(self, mode: str) -> None:
        self.mode = mode
        self.canvas.set_sides(MODES[mode])
        shown = self.text if mode == "text" else self.canvas
        self._views.setCurrentWidget(shown)
        self.setFocusProxy(shown)

    def set_theme(self, theme: Theme) -> None:
        self.canvas.set_theme(theme)
        self.text.set_theme(theme)
        self._dismiss.setIcon(theme.icon("close"))

    def set_heatmap(self, heatmap: Heatmap | None) -> None:
        if heatmap is not self.canvas.heatmap:
            self.canvas.heatmap = heatmap
            self.canvas.update()
            self._legend.refresh()

    def show_error(self, message: str) -> None:
        self.message.setText(one_line(message, 600))
        self.banner.show()

    def _describe(self) -> None:
        document = self._document
        scenes = self._scenes
        if document.trace is None:
            self.canvas.placeholder = "Opening…" if document.is_tracing else _INVITATION
        elif document.waits_for_dumps:
            self.canvas.placeholder = f"Reading MindSpore's dumps… {len(document.trace.passes):,} so far"
        elif scenes.runner.status:
            self.canvas.placeholder = "Laying out…"
        else:
            self.canvas.placeholder = "No picture. Press S or W to lay it out."
        if self.canvas.scene_painter is None or not document.is_complete:
            self.canvas.update()
        if document.trace is None:
            return
        note = scenes.scene.note if scenes.scene and scenes.is_current else ""
        self.title.setText(document.subject.title)
        self.detail.setText((f"Showing {note}  ·  " if note else "") + document.subject.detail)
        self._legend.refresh()
        self.detail.setToolTip(f"<p>{html.escape(self.detail.text())}</p>")
        self.check.setVisible(bool(document.step and document.step.edit) and not document.subject.is_failure)
        guard = document.guard_to_disable
        self.apply_anyway.setVisible(guard is not None)
        self.apply_anyway.setToolTip(f"<p>Switch {html.escape(guard or '')} off everywhere, and trace again (A)</p>")
