"""The part of a node's page that tells where it came from and what became of it."""

from collections.abc import Sequence

from gkviewer.gui.model.document import Document
from gkviewer.gui.widgets.markup import link, muted, section, step_link, table, text
from gkviewer.ir.node import Node
from gkviewer.trace.provenance import Provenance

_MOST_LISTED = 12


def provenance_sections(document: Document, node: Node) -> str:
    history = document.trace_index.history
    last = document.last
    provenance = Provenance(history, last)
    made = provenance.made_at(node.id)
    events = provenance.events(node.id)

    def row(number: int, what: str) -> tuple[str, str]:
        return step_link(
            number, f"step {number:,}", node.id
        ), f"{what} {muted(text(history.steps[number - 1].pass_name))}"

    def listed(ids: Sequence[int], step: int) -> str:
        rows = ((muted(text(other.shown_op, 16)), link(other, step)) for other in history.at(step).among(ids))
        return table(rows, len(ids), _MOST_LISTED)

    birth = (
        row(made, f"made by {text(history.steps[made - 1].rule.name)}")
        if made
        else (step_link(0, "as loaded", node.id), "from the file")
    )
    # The last event is the one that says how it ended.
    story = [birth, *(row(step, text(what, 60)) for step, what in events[-_MOST_LISTED:])]
    successors = provenance.successors(node.id)
    ending = listed(successors, last) or f"<p>{muted('Nothing: it was no longer needed.')}</p>"
    return (
        section("History", table(story))
        + section("Came from", listed(provenance.origins(node.id), 0) if made else "")
        + section("Ends as" if document.is_complete else "So far ends as", ending if successors != [node.id] else "")
    )
