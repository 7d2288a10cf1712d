"""The one model behind the window: the open trace, the place in it, and what is selected."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from gkviewer.documents.crew import JOBS, Crew
from gkviewer.documents.examples import Example
from gkviewer.documents.worker import Resident
from gkviewer.drawing.subject import Subject
from gkviewer.gui.lane import Lane
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.rewrite.trace import Cursor, Decline, Options, PassRecord, Place, Step, Trace
from gkviewer.wording import one_line


class Document(QObject):
    opened = Signal()
    """Another trace took the place of the open one."""
    grew = Signal()
    completed = Signal()
    moved = Signal()
    selection_changed = Signal()
    failed = Signal(str)

    def __init__(self, crew: Crew, parent: QObject) -> None:
        super().__init__(parent)
        self.lanes = [Lane(worker, self) for worker in crew.openers]
        """The first is the one that the next file is opened in."""
        self.trace: Trace | None = None
        self.loaded: Graph | None = None
        """The graph before any dimension was bound. None where the trace cannot be made again here."""
        self.is_complete = False
        """Whether every pass has been traced."""
        self.requested = Options()
        self.example: Example | None = None
        """The one that is open, if it was opened as one."""
        self.decline: Decline | None = None
        self.selected: int | None = None
        self.partner: int | None = None
        """A second selected node."""
        self._cursor = Cursor(Trace(Graph()))
        self._resident: Resident | None = None

    @property
    def graph(self) -> Graph:
        return self._cursor.graph

    @property
    def position(self) -> int:
        return self._cursor.position

    @property
    def last(self) -> int:
        return len(self._cursor.trace.steps)

    @property
    def step(self) -> Step | None:
        return self._cursor.trace.steps[self.position - 1] if self.position and not self.decline else None

    @property
    def subject(self) -> Subject:
        return Subject.of_decline(self.decline) if self.decline else Subject.of_step(self._cursor.trace, self.position)

    @property
    def for_workers(self) -> Resident:
        """The trace as far as it has come."""
        trace = self._cursor.trace
        if self._resident is None or len(self._resident.value.passes) != len(trace.passes):
            self._resident = Resident(replace(trace, steps=list(trace.steps), passes=list(trace.passes)))
        return self._resident

    @property
    def is_tracing(self) -> bool:
        return any(lane.status for lane in self.lanes)

    @property
    def options(self) -> Options:
        """Those of the trace that is on its way, if one is, so that quick changes add up."""
        return self.requested if self.lanes[0].status or self.trace is None else self.trace.options

    def node(self, id: int | None) -> Node | None:
        """A node of this step, also one that the step removed."""
        if id is None:
            return None
        removed = self.step.edit.get(id, (None, None))[0] if self.step else None
        return self.graph.nodes.get(id) or removed

    def open(self, path: Path, options: Options, example: Example | None = None) -> None:
        """What is open stays so until the new file has loaded."""
        self._request(path, options, False, example, example.place_in if example else None)

    def reload(self) -> None:
        if self.trace and self.loaded and self.loaded.path:
            self._request(self.loaded.path, self.options, True, self.example, self._same_place_in)

    def retrace(self, **changes: Any) -> None:
        if self.trace and self.loaded:
            self._request(self.loaded, replace(self.options, **changes), True, self.example, self._same_place_in)

    @property
    def guard_to_lift(self) -> str | None:
        """The guard that declined the site in view, if it can be switched off here."""
        return self.decline.guard if self.decline and self.decline.can_be_unguarded and self.loaded else None

    def apply_anyway(self) -> None:
        if guard := self.guard_to_lift:
            self.retrace(unguard=self.options.unguard | {guard})

    def switch_guard(self, name: str) -> None:
        self.retrace(unguard=self.options.unguard ^ {name})

    def adopt(self, trace: Trace, loaded: Graph | None, position: int = 0, complete: bool = True) -> None:
        self.is_complete = complete
        self.trace, self.loaded, self._cursor = trace, loaded, Cursor(trace)
        self.decline = self.selected = self.partner = self._resident = None
        self._cursor.seek(position)
        self.opened.emit()
        self.moved.emit()
        self.selection_changed.emit()

    def _request(
        self,
        source: Path | Graph,
        options: Options,
        keep_place: bool,
        example: Example | None,
        place_in: Callable[[Trace], Place] | None,
    ) -> None:
        lane, trace, loaded = self.lanes[0], Trace(Graph(), options), Graph()

        def take_over(position: int) -> None:
            self.lanes[1].cancel()
            self.example = example
            self.adopt(trace, loaded, position, complete=keep_place)

        def report(news: tuple[Any, Any]) -> None:
            nonlocal loaded
            if isinstance(news[0], PassRecord):
                trace.passes.append(news[0])
                trace.steps += news[1]
                lane.say(f"Tracing: {news[0].name} is done")
                if trace is self.trace:
                    self.grew.emit()
                return
            loaded, trace.graph = news
            lane.say("Tracing")
            if not keep_place:
                take_over(0)
                self.lanes.reverse()

        def finished(_: None) -> None:
            position, decline = place_in(trace) if place_in else (0, None)
            if keep_place:
                take_over(position)
            elif self.position or self.decline:  # the user has moved on already
                position, decline = self.position, self.decline
            self.go_to(position, decline)
            if keep_place:
                return
            self.is_complete = True
            self.completed.emit()
            if self.lanes[1] is lane and not self.lanes[0].status:
                self.lanes.reverse()  # its process is running already

        self.requested = options
        status, job = f"Opening {one_line(source.name, 40)}", f"{JOBS}:trace"
        lane.ask(status, job, source, options, report=report, result=finished, error=self.failed.emit)

    def go_to(self, position: int, decline: Decline | None = None) -> None:
        position = max(0, min(position, self.last))
        if (position, decline) == (self.position, self.decline):
            return
        self._cursor.seek(position)
        self.decline = decline
        lost = self.selected is not None and self.node(self.selected) is None
        self.selected = None if lost else self.selected
        self.partner = None if lost or self.node(self.partner) is None else self.partner
        self.moved.emit()
        self.selection_changed.emit()

    def show_decline(self, decline: Decline) -> None:
        self.go_to(decline.step, decline)

    def go_by_pass(self, direction: int) -> None:
        """To the first step of the next or the previous pass that changed something."""
        starts = [0, *(record.steps.start for record in self._cursor.trace.passes if record.steps), self.last]
        ahead = [start for start in starts if (start - self.position) * direction > 0]
        self.go_to(min(ahead, key=lambda start: abs(start - self.position), default=self.position))

    def select(self, id: int | None, partner: int | None = None) -> None:
        if (id, partner) != (self.selected, self.partner):
            self.selected, self.partner = id, partner
            self.selection_changed.emit()

    def select_also(self, id: int) -> None:
        if self.selected is None:
            self.select(id)
        else:
            self.select(self.selected, None if id in (self.selected, self.partner) else id)

    def _same_place_in(self, other: Trace) -> Place:
        """The same site if the other trace has it, rewritten or not, and else where its pass would be."""
        here = self.decline or self.step
        if here is None:
            return 0, None
        record = other.record_of(here.pass_name)

        def likeness(site: Step | Decline) -> tuple[bool, bool, int]:
            same_nodes = site.matched[:1] == here.matched[:1]
            number = site.number if isinstance(site, Step) else site.step
            return site.subject == here.subject, same_nodes, -abs(number - self.position)

        steps = [other.steps[number - 1] for number in record.steps]
        sites: list[Step | Decline] = [*steps, *record.not_applied]
        best = max(sites, key=likeness, default=None)
        if best is None or not any(likeness(best)[:2]):
            return record.last_step, None
        return (best.number, None) if isinstance(best, Step) else (best.step, best)
