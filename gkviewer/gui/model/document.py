"""The window's main model, and how a new trace takes the place of the open one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.analysis.summary import GraphSummary
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.subject import Subject, failing_node_of_step
from gkviewer.gui.model.incoming import IncomingTrace
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.support.text import one_line
from gkviewer.trace.dumps import failed_pass, most_telling_pass, most_telling_step
from gkviewer.trace.history import Snapshot
from gkviewer.trace.locate import same_place
from gkviewer.trace.trace import Decline, Options, PassRecord, Place, Step, Trace
from gkviewer.workers.opening import GraphVerified, OpenEvent, OpenJob, PassFinished
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.examples import Example
from gkviewer.workspace.open import FilePair, Source, is_saved_work

if TYPE_CHECKING:
    from gkviewer.workspace.workspace import Workspace

_FIRST_PAINT_MS = 10


@dataclass(frozen=True)
class _Opening:
    """One request for a trace, while a worker answers it."""

    source: Source | None
    example: Example | None
    incoming: IncomingTrace
    runner: JobRunner
    is_retrace: bool
    """A new file is shown as soon as it has loaded. Another trace of the open one waits until it is complete."""


class Document(QObject):
    """The open trace, the user's place in it, and the selection. Every other model follows its signals."""

    opened = Signal()
    """Another trace took the place of the open one."""
    grew = Signal()
    """Another pass has been traced."""
    completed = Signal()
    moved = Signal()
    """The user is at another step, declined site or whole pass."""
    selection_changed = Signal()
    restored = Signal()
    """Saved work has been opened, and `saved` has its results and its view."""
    failed = Signal(str)
    asked = Signal()
    """Another trace has been asked for, with the options `requested`."""

    def __init__(self, pool: WorkerPool, parent: QObject) -> None:
        super().__init__(parent)
        self.runners = [JobRunner(worker, self) for worker in pool.tracing]
        """The first is the one that the next file is opened in."""
        self.trace: Trace | None = None
        self.source: Source | None = None
        """What F5 opens again."""
        self.saved: Workspace | None = None
        self.loaded: Graph | None = None
        """The graph before any dimension was bound. None where the trace cannot be made again here."""
        self.is_complete = False
        """Whether every pass has been traced."""
        self.is_same_file = False
        """Whether the trace before this one was of the same file."""
        self.requested = Options()
        self.example: Example | None = None
        """The one that is open, if it was opened as one."""
        self.decline: Decline | None = None
        self.fault: tuple[int, int] | None = None
        """A step, and the node that is marked in it as the first wrong value."""
        self.selected: int | None = None
        self.partner: int | None = None
        """A second selected node."""
        self.position = 0
        self.whole_pass: PassRecord | None = None
        """The pass that is shown as one change, if one is. `position` is then its last step."""
        self.summary = GraphSummary()
        self.trace_index = TraceIndex(Graph())
        self.subject = Subject("", "")
        self._pool = pool
        self._sent: Trace | None = None

    @property
    def graph(self) -> Snapshot:
        return self.trace_index.history.at(self.position)

    @property
    def last(self) -> int:
        return len(self.trace.steps) if self.trace else 0

    @property
    def step(self) -> Step | None:
        is_one = self.position and not (self.decline or self.whole_pass)
        return self.trace_index.history.steps[self.position - 1] if is_one else None

    @property
    def failure(self) -> tuple[int, Node] | None:
        """If MindSpore could not compile the graph: the step that shows that, and the node at which it failed."""
        record = failed_pass(self.trace) if self.trace else None
        step = record.last_step if record else 0
        failing = failing_node_of_step(self.trace_index.history, step)
        return (step, failing) if failing else None

    @property
    def trace_so_far(self) -> Trace:
        """A copy for jobs, which does not grow. It stays the same object for as long as the trace does not."""
        trace = self.trace
        assert trace
        if self._sent is None or len(self._sent.passes) != len(trace.passes):
            self._sent = replace(trace, steps=list(trace.steps), passes=list(trace.passes))
        return self._sent

    @property
    def files(self) -> list[Path]:
        """Those that `source` names."""
        if isinstance(self.source, FilePair):
            return list(self.source)
        return [self.source] if self.source else []

    @property
    def is_tracing(self) -> bool:
        return any(runner.status for runner in self.runners)

    @property
    def is_folder(self) -> bool:
        """Whether the passes are a folder's dumps."""
        return bool(self.trace and self.trace.passes and self.trace.passes[0].dump)

    @property
    def waits_for_dumps(self) -> bool:
        """Whether a folder is still being read, and the user is still at its first dump, which is only a stub."""
        is_at_start = not (self.position or self.whole_pass)
        is_reading = self.is_tracing and not self.is_complete
        return is_at_start and is_reading and isinstance(self.source, Path) and self.source.is_dir()

    @property
    def options(self) -> Options:
        """The options in force. While a trace is on its way they are its own, so that quick changes add up."""
        return self.requested if self.runners[0].status or self.trace is None else self.trace.options

    def node(self, id: int | None) -> Node | None:
        """A node of this step, also one that the step removed."""
        if id is None:
            return None
        return self.graph.get(id) or self.trace_index.history.node_at(id, self.subject.since)

    def open(self, source: Source, options: Options, example: Example | None = None) -> None:
        """What is open stays so until the new file has loaded."""
        self._request(source, options, example, is_retrace=False)

    def reload(self) -> None:
        if self.trace and self.source:
            self._request(self.source, self.options, self.example, is_retrace=True)

    def retrace(self, **changes: Any) -> None:
        if self.trace and self.loaded:
            self._request(self.loaded, replace(self.options, **changes), self.example, is_retrace=True)

    @property
    def can_bind(self) -> bool:
        """Whether the trace can be made again with other sizes. Saved work keeps its own."""
        return self.loaded is not None or not (self.source is None or is_saved_work(self.source))

    def bind(self, dims: Mapping[str, int]) -> None:
        """Traces again with these sizes. A pair of files or a folder is read again."""
        source = self.source if self.loaded is None else self.loaded
        if source is not None and self.can_bind:
            self._request(source, replace(self.options, dims=dims), self.example, is_retrace=True)

    @property
    def runs_our_passes(self) -> bool:
        """Whether the trace is of gkviewer's passes, and can be made again with other rules, guards or fast math."""
        return self.loaded is not None and not self.options.optimizer

    def choose_optimizer(self, name: str) -> None:
        """An empty name stands for our own passes. Only the sizes and the ranks carry over."""
        last = self.options
        if self.loaded and name != last.optimizer:
            options = Options(dims=last.dims, ranks=last.ranks, replicated=last.replicated, optimizer=name)
            self._request(self.loaded, options, None, is_retrace=True)

    @property
    def guard_to_disable(self) -> str | None:
        """The guard that declined the site in view, if it can be switched off here."""
        return self.decline.guard if self.decline and self.decline.can_be_unguarded and self.loaded else None

    def apply_anyway(self) -> None:
        if guard := self.guard_to_disable:
            self.retrace(unguard=self.options.unguard | {guard})

    def switch_guard(self, name: str) -> None:
        self.retrace(unguard=self.options.unguard ^ {name})

    def adopt(self, trace: Trace, loaded: Graph | None, position: int = 0) -> None:
        """Shows a trace that was made in this process."""
        incoming = IncomingTrace.complete(trace, loaded)
        self.is_complete = True
        self._take(incoming, None if loaded is None else loaded.path, position)

    def _take(self, incoming: IncomingTrace, source: Source | None, position: int) -> None:
        """Puts a trace in the place of the open one. Another of the same file keeps the selection."""
        chosen = self.node(self.selected)
        self.is_same_file = self.trace is not None and self.source == source
        self.source = source
        if self.trace and not self.is_same_file:
            self._pool.forget_trace()
        self.trace = incoming.trace
        self.loaded = incoming.loaded
        self.trace_index = incoming.trace_index
        self.summary = incoming.summary
        self.decline = self.whole_pass = self.fault = self.saved = self.selected = self.partner = self._sent = None
        self.position = position
        self.subject = Subject.of_step(self.trace_index.history, position)
        twin = self.node(chosen.id) if chosen and self.is_same_file else None
        if chosen and twin and (twin.op, twin.name) == (chosen.op, chosen.name):
            self.selected = twin.id
        self.opened.emit()
        self.moved.emit()
        self.selection_changed.emit()

    def _request(self, source: Source | Graph, options: Options, example: Example | None, is_retrace: bool) -> None:
        opening = _Opening(
            source=self.source if isinstance(source, Graph) else source,
            example=example,
            incoming=IncomingTrace(options, waits_for_picture=not is_retrace),
            runner=self.runners[0],
            is_retrace=is_retrace,
        )
        self.requested = options
        opening.runner.submit(
            f"Opening {one_line(source.name, 40)}",
            OpenJob(source, options),
            preprocess=opening.incoming.index,
            report=partial(self._follow, opening),
            result=partial(self._finish, opening),
            error=self.failed.emit,
        )
        self.asked.emit()

    def _follow(self, opening: _Opening, event: OpenEvent) -> None:
        opening.incoming.add(event)
        if isinstance(event, GraphVerified):
            opening.runner.set_status("Tracing")
            if not opening.is_retrace:
                self._take_over(opening, 0)
                self.runners.reverse()  # so that the next file does not stop this one's tracing
                QTimer.singleShot(_FIRST_PAINT_MS, opening.incoming.picture_shown)
        elif isinstance(event, PassFinished):
            opening.runner.set_status(f"Tracing: {event.record.name} is done")
            if opening.incoming.trace is self.trace:
                self.grew.emit()

    def _take_over(self, opening: _Opening, position: int) -> None:
        self.runners[1].cancel()
        self.example = opening.example
        self.is_complete = opening.is_retrace
        self._take(opening.incoming, opening.source, position)

    def _finish(self, opening: _Opening, saved: "Workspace | None") -> None:
        trace = opening.incoming.trace
        if opening.is_retrace:
            position, decline = self._same_place_in(trace)
            self._take_over(opening, position)
            self.go_to(position, decline)
        else:
            has_moved_on = self.position or self.decline or self.whole_pass
            if opening.example and not has_moved_on:
                self.go_to(*opening.example.place_in(trace))
            elif not has_moved_on:
                self.show_most_telling_pass()
            self.is_complete = True
            self.completed.emit()
        if saved:
            self.restore(saved)
        if self.runners[1] is opening.runner and not self.runners[0].status:
            self.runners.reverse()  # its process is running already

    def restore(self, saved: "Workspace") -> None:
        """Has the other models show the results and the view that came with the open trace."""
        self.saved = saved
        self.restored.emit()

    def go_to(self, position: int, decline: Decline | None = None, whole_pass: PassRecord | None = None) -> None:
        position = max(0, min(position, self.last))
        if (position, decline) != (self.position, self.decline) or whole_pass is not self.whole_pass:
            self._show(position, decline, whole_pass)

    def show_fault(self, step: int, node: int | None) -> None:
        self.fault = None if node is None else (step, node)
        self._show(step, None, None)

    def _show(self, position: int, decline: Decline | None, whole_pass: PassRecord | None) -> None:
        history = self.trace_index.history
        self.position = position
        self.decline = decline
        self.whole_pass = whole_pass
        if decline:
            self.subject = Subject.of_decline(decline)
        elif whole_pass:
            self.subject = Subject.of_pass(history, whole_pass)
        else:
            self.subject = Subject.of_step(history, position)
            if self.fault and self.fault[0] == position:
                self.subject = replace(self.subject, culprit=self.fault[1])
        if self.selected is not None and self.node(self.selected) is None:
            self.selected = self.partner = None
        elif self.node(self.partner) is None:
            self.partner = None
        self.moved.emit()
        self.selection_changed.emit()

    def show_decline(self, decline: Decline) -> None:
        self.go_to(decline.step, decline)

    def show_pass(self, record: PassRecord) -> None:
        self.go_to(record.last_step, whole_pass=record)

    def show_most_telling_pass(self) -> None:
        """Where a folder of dumps opens, since its first dump is only a stub. Any other trace stays where it is."""
        record = most_telling_pass(self.trace) if self.trace else None
        if not (self.trace and record):
            return
        if step := most_telling_step(self.trace, record):
            self.go_to(step.number)
        else:
            self.show_pass(record)

    def toggle_whole_pass(self) -> None:
        """Switches between a step and its whole pass. At step 0, that is the first pass that changed something."""
        if self.whole_pass:
            self.go_to(self.whole_pass.steps.start)
        elif self.trace and self.last:
            self.show_pass(self.trace.record_of(self.trace.steps[max(self.position - 1, 0)].pass_name))

    def go_by_pass(self, direction: int) -> None:
        """Goes to the first step of the next or the previous pass that changed something."""
        records = [record for record in self.trace.passes if record.steps] if self.trace else []
        if self.whole_pass:
            beyond = [record for record in records[::direction] if (record.last_step - self.position) * direction > 0]
            self.show_pass(beyond[0] if beyond else self.whole_pass)
            return
        starts = [0, *(record.steps.start for record in records), self.last]
        ahead = [start for start in starts if (start - self.position) * direction > 0]
        self.go_to(min(ahead, key=lambda start: abs(start - self.position), default=self.position))

    def select(self, id: int | None, partner: int | None = None) -> None:
        if (id, partner) != (self.selected, self.partner):
            self.selected = id
            self.partner = partner
            self.selection_changed.emit()

    def select_also(self, id: int) -> None:
        if self.selected is None:
            self.select(id)
        else:
            self.select(self.selected, None if id in (self.selected, self.partner) else id)

    def _same_place_in(self, other: Trace) -> Place:
        return same_place(other, self.decline or self.step or self.whole_pass, self.position)
