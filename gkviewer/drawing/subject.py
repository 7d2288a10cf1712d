"""What a picture is about: the graph as loaded, one step, or one declined match."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit
from gkviewer.rewrite.trace import Decline, Trace
from gkviewer.wording import one_line, sentence


@dataclass(frozen=True)
class Subject:
    title: str
    detail: str
    edit: Edit = field(default_factory=dict)
    matched: frozenset[int] = frozenset()
    bindings: Mapping[str, int] = field(default_factory=dict)
    culprit: int | None = None
    reader: int | None = None
    """Where the fault is an edge: its far end."""

    @staticmethod
    def of_step(trace: Trace, number: int) -> "Subject":
        if number == 0:
            return Subject("As loaded", one_line(trace.graph.name, 60))
        step = trace.steps[number - 1]
        title = f"{step.pass_name}: {one_line(step.subject, 48)}"
        if step.overruled:
            title += f", without {', '.join(name for name, _ in step.overruled)}"
        return Subject(title, step.rule.about.partition("\n")[0], step.edit, frozenset(step.matched), step.bindings)

    @staticmethod
    def of_decline(decline: Decline) -> "Subject":
        title = (
            f"{decline.pass_name}: {one_line(decline.subject, 48)}, {'not applied' if decline.guard else 'a near miss'}"
        )
        detail = one_line(sentence(decline.message), 200)
        return Subject(title, detail, {}, frozenset(decline.matched), decline.bindings, decline.culprit, decline.reader)

    @contextmanager
    def undone(self, graph: Graph) -> Iterator[None]:
        """Within the block, `graph` is as it was before the edit."""
        graph.apply(self.edit, backwards=True)
        try:
            yield
        finally:
            graph.apply(self.edit)
