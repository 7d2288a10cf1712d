"""The nodes of the present step, and those that it removed, that answer a query, found a slice at a time."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.drawing.diagram.collapse import group_in
from gkviewer.drawing.scene import Box, Key, Scene, Stub
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.query import node_test

_SLICE = 500
_PAUSE_MS = 120
"""After a key or a step, since another usually follows."""


class SearchModel(QObject):
    """Finds the nodes that match the query, in slices on the UI thread, and again whenever the step changes."""

    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.query = ""
        self.hits: dict[int, int] = {}
        """Each node that was found, with its place among them."""
        self._in_groups: Counter[int] = Counter()
        self._document = document
        self._work: Iterator[None] | None = None
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._go_on)
        document.opened.connect(self._forget)
        document.moved.connect(self._restart)
        document.completed.connect(self._restart)  # tensors' names come after the graph

    @property
    def is_running(self) -> bool:
        return self._work is not None

    def look_for(self, query: str) -> None:
        self.query = query.strip()
        if not self.query:
            self._forget()
        self._restart()

    def _forget(self) -> None:
        self.hits = {}
        self._in_groups = Counter()
        self._work = None
        self.changed.emit()

    def _restart(self) -> None:
        if self.query:
            self._work = self._scan()
            self._timer.start(_PAUSE_MS)

    def _go_on(self) -> None:
        if self._work and list(islice(self._work, 1)):
            self._timer.start(0)
        else:
            self._work = None
            self.changed.emit()

    def _scan(self) -> Iterator[None]:
        """Yields after each slice. Scopes count only if nothing else matches, as many are named after operators."""
        graph = self._document.graph
        group_tree = self._document.trace_index.group_tree
        ids = graph.history.ids[:]
        hits = dict[int, int]()
        in_groups = Counter[int]()
        removed = [old for old, new in self._document.subject.edit.values() if old and not new]
        for in_scopes in (False, True):
            test = node_test(self.query, in_scopes, graph)
            for start in range(0, len(ids), _SLICE):
                nodes = chain(() if start else removed, graph.among(ids[start : start + _SLICE]))
                for node in filter(test, nodes):
                    hits[node.id] = len(hits)
                    in_groups.update(group_tree.path_of(graph, node.id))
                yield
            if hits:
                break
        self.hits = hits
        self._in_groups = in_groups

    def hits_in(self, scene: Scene) -> dict[Key, int]:
        """For each box that has any: how many of the nodes in it were found."""
        if not self.hits:
            return {}
        counts = {box.key: self._hits_in_box(box) for box, _ in scene.boxes if not isinstance(box.key, Stub)}
        return {key: count for key, count in counts.items() if count}

    def _hits_in_box(self, box: Box) -> int:
        number = group_in(box.key)
        if number is not None:
            return self._in_groups[number]
        return len(self.hits.keys() & {box.key, *box.inner_nodes})
