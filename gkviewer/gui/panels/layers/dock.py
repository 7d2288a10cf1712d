"""The Layers panel's place in the window, and its links to the graph."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.canvas.navigator import Navigator
from gkviewer.gui.model.models import Models
from gkviewer.gui.panels.docks import Docks

if TYPE_CHECKING:
    from gkviewer.gui.panels.layers.panel import LayersPanel


class LayersDock(QObject):
    """Makes the panel with the first result, since its plot is slow to import, and keeps it up to date."""

    shown = Signal()
    status_message = Signal(str)

    def __init__(self, models: Models, docks: Docks, navigator: Navigator) -> None:
        super().__init__(docks)
        self.panel: LayersPanel | None = None
        self._models = models
        self._docks = docks
        self._navigator = navigator
        models.layers.changed.connect(self._refresh)
        models.document.selection_changed.connect(self._follow_selection)
        docks.panels["Layers"].visibilityChanged.connect(models.layers.set_in_view)

    def fill(self) -> None:
        found = self._models.layers.found
        if self.panel and found:
            self.panel.show_layers(found, self._models.themes.theme)
            self._follow_selection()

    def _refresh(self) -> None:
        found = self._models.layers.found
        if found is None:
            self._docks.panels["Layers"].hide()
            return
        self.panel = self.panel or self._new_panel()
        self.fill()
        self._docks.show_layers()
        saved = self._models.document.saved
        has_its_own_view = saved is not None and found is saved.layers and bool(saved.view)
        if found.first_index is not None and not has_its_own_view:
            self._show_value(found.first_index)
        self.shown.emit()

    def _new_panel(self) -> "LayersPanel":
        from gkviewer.gui.panels.layers.panel import LayersPanel

        model = self._models.layers
        panel = LayersPanel(self._models.themes.theme, model.tint)
        panel.value_chosen.connect(self._show_value)
        panel.tint_chosen.connect(model.set_tint)
        panel.bound_chosen.connect(model.measure_again)
        panel.status_message.connect(self.status_message)
        dock = self._docks.panels["Layers"]
        dock.setTitleBarWidget(panel.header)
        dock.setWidget(panel)
        panel.closed.connect(dock.hide)
        return panel

    def _show_value(self, index: int) -> None:
        """Goes to the step that converts a value, and selects its node."""
        from gkviewer.debug.layers.places import step_that_converts

        document = self._models.document
        found = self._models.layers.found
        assert found
        value = found.values[index]
        step = step_that_converts(document.trace_so_far, found, value)
        if index == found.first_index and document.trace_index.history.node_at(value.other_node, step):
            document.show_fault(step, value.other_node)
        else:
            document.go_to(step)
        if document.node(value.other_node):
            self._navigator.reveal(value.other_node)
        if self.panel:
            self.panel.mark(index)

    def _follow_selection(self) -> None:
        index = self._models.layers.index_of(self._models.document.selected)
        if self.panel and index is not None:
            self.panel.mark(index)
