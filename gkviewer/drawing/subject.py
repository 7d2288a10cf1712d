"""What a picture is about: the graph as loaded, one step, a whole pass, or one declined match."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from gkviewer.analysis.counts import failing_node
from gkviewer.ir.node import Edit, Node
from gkviewer.support.text import count, one_line, sentence
from gkviewer.trace.history import History
from gkviewer.trace.trace import Decline, Origin, PassRecord

MAX_CHANGES = 2000
"""Of a larger change, no picture or text could show more than this."""


def failing_node_of_step(history: History, number: int) -> Node | None:
    """The node at which MindSpore failed, if this is the step that brings in an `analyze_fail.ir`."""
    if number == 0:
        return failing_node(history.loaded.nodes.values()) if history.loaded.format == "ir" else None
    step = history.steps[number - 1]
    if step.origin is not Origin.IMPORTED:
        return None
    return failing_node(new for _, new in step.edit.values() if new)


@dataclass(frozen=True)
class Subject:
    """The change that a picture shows, with its caption and the nodes to highlight."""

    title: str
    detail: str
    since: int = 0
    step: int = 0
    """It is about the change from the graph at step `since` to that at this one."""
    edit: Edit = field(default_factory=dict)
    is_partial: bool = False
    """Whether `edit` is only the start of the change."""
    matched: frozenset[int] = frozenset()
    bindings: Mapping[str, int] = field(default_factory=dict)
    culprit: int | None = None
    reader: int | None = None
    """Where the fault is an edge: its far end."""
    is_failure: bool = False
    """Whether the culprit is the node at which MindSpore could not compile the graph."""

    @staticmethod
    def of_step(history: History, number: int) -> "Subject":
        if failing := failing_node_of_step(history, number):
            return Subject.of_failure(failing, number)
        if number == 0:
            return Subject("As loaded", one_line(history.loaded.name, 60))
        step = history.steps[number - 1]
        title = f"{step.pass_name}: {one_line(step.subject, 48)}"
        if step.overruled:
            title += f", without {', '.join(name for name, _ in step.overruled)}"
        is_partial = len(step.edit) > MAX_CHANGES
        edit = dict(islice(step.edit.items(), MAX_CHANGES)) if is_partial else step.edit
        about = step.rule.about if step.origin is not Origin.IMPORTED else step.note or step.rule.about
        detail = one_line(about.partition("\n")[0], 300)
        matched = frozenset(step.matched[:MAX_CHANGES])
        return Subject(
            title=title,
            detail=detail,
            since=number - 1,
            step=number,
            edit=edit,
            is_partial=is_partial,
            matched=matched,
            bindings=step.bindings,
        )

    @staticmethod
    def of_pass(history: History, record: PassRecord) -> "Subject":
        since = record.steps.start - 1
        last = record.last_step
        if not record.steps:
            return Subject(f"{record.name}: no change", record.about, since=last, step=last)
        if failing := failing_node_of_step(history, last):
            return Subject.of_failure(failing, last)
        ids = list(islice((id for number in record.steps for id in history.steps[number - 1].edit), MAX_CHANGES + 1))
        rewrites = count(len(record.steps), "rewrite")
        return Subject(
            title=f"{record.name}: all {rewrites}" if len(record.steps) > 1 else f"{record.name}: {rewrites}",
            detail=record.about,
            since=since,
            step=last,
            edit=history.net_edit(ids, since, last),
            is_partial=len(ids) > MAX_CHANGES,
        )

    @staticmethod
    def of_failure(failing: Node, step: int) -> "Subject":
        return Subject(
            title=f"The graph when MindSpore failed at {one_line(failing.shown_name, 48)}",
            detail="Types are known only as far as MindSpore had come. A call goes by its Python name.",
            since=step,
            step=step,
            culprit=failing.id,
            is_failure=True,
        )

    @staticmethod
    def of_decline(decline: Decline) -> "Subject":
        outcome = "not applied" if decline.guard else "a near miss"
        return Subject(
            title=f"{decline.pass_name}: {one_line(decline.subject, 48)}, {outcome}",
            detail=one_line(sentence(decline.message), 200),
            since=decline.step,
            step=decline.step,
            matched=frozenset(decline.matched[:MAX_CHANGES]),
            bindings=decline.bindings,
            culprit=decline.culprit,
            reader=decline.reader,
        )

    @property
    def is_several_steps(self) -> bool:
        return self.step - self.since > 1

    @cached_property
    def core(self) -> frozenset[int]:
        """The nodes that were matched, added, removed, changed or blamed. Those that were only rewired are not."""
        changed = (
            id
            for id, (old, new) in self.edit.items()
            if not old or not new or (old.op, old.kernel, old.launch) != (new.op, new.kernel, new.launch)
        )
        return self.matched.union(changed, (id for id in (self.culprit, self.reader) if id is not None))
