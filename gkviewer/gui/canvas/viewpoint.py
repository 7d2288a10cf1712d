"""What is in view, as one value that can be saved, drawn elsewhere and gone back to."""

from contextlib import suppress
from typing import Any

from gkviewer.drawing.diagram.view_state import ViewState
from gkviewer.gui.canvas.finder import Finder
from gkviewer.gui.canvas.graph_view import GraphView
from gkviewer.gui.model.models import Models
from gkviewer.support.errors import GkError


class Viewpoint:
    """Reads a ViewState out of the models and views, and puts one back. Saved work opens where it was left."""

    def __init__(self, models: Models, graph_view: GraphView, finder: Finder) -> None:
        self._models = models
        self._document = models.document
        self._graph_view = graph_view
        self._finder = finder
        models.document.restored.connect(self._restore_saved)

    @property
    def state(self) -> ViewState:
        document = self._document
        return ViewState(
            step=document.position,
            view=self._models.scenes.view,
            mode=self._graph_view.mode,
            theme=self._models.themes.theme.name,
            query=self._finder.text(),
            whole_pass=document.whole_pass.name if document.whole_pass else None,
            decline=document.decline,
            selected=document.selected,
            fault=None if document.decline or document.subject.is_failure else document.subject.culprit,
            shows_heatmap=self._models.kernels.shows_heatmap,
        )

    def as_json(self) -> dict[str, Any]:
        from gkviewer.drawing.diagram.view_json import to_json

        assert self._document.trace
        return to_json(self.state, self._document.trace)

    def go_to(self, state: ViewState) -> None:
        """Takes all of the state but its theme and its export style."""
        document = self._document
        assert document.trace
        self._graph_view.set_mode(state.mode)
        record = document.trace.record_of(state.whole_pass) if state.whole_pass else None
        if record and record.steps:
            document.show_pass(record)
        elif state.fault is not None:
            document.show_fault(state.step, state.fault)
        else:
            document.go_to(state.step, state.decline)
        document.select(state.selected)
        self._models.scenes.set_view(**vars(state.view))
        self._finder.setText(state.query)
        if state.shows_heatmap != self._models.kernels.shows_heatmap:
            self._models.toggle_time_heatmap()

    def _restore_saved(self) -> None:
        from gkviewer.drawing.diagram.view_json import from_json

        document = self._document
        if document.trace and document.saved and document.saved.view and not document.is_same_file:
            with suppress(GkError):  # the work itself is whole
                self.go_to(from_json(document.saved.view, document.trace, document.trace_index))
