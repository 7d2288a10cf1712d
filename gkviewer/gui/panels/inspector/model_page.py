"""The inspector's page about the graph as loaded."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat

from gkviewer.gui.model.document import Document
from gkviewer.gui.widgets.markup import (
    MAX_ROWS,
    fact_table,
    link,
    muted,
    paragraphs,
    section,
    table,
    text,
    type_markup,
)
from gkviewer.ir.node import Node
from gkviewer.support.text import byte_size
from gkviewer.trace.trace import Trace
from gkviewer.workspace.open import FilePair

_LONGEST_KEY_IN_A_COLUMN = 14
_STILL_READING = "Once the folder is read, the window opens on its fusion. The passes listed so far can be opened now."


def overview(document: Document) -> str:
    assert document.trace
    trace = document.trace
    graph = document.trace.graph
    summary = document.summary
    heading = f"<h2>{text((document.source or graph).name, 28 if document.loaded else 60)}</h2>"
    if document.waits_for_dumps:
        return f"{heading}<p class='muted'>{_STILL_READING}</p>"
    facts = {
        "Saved from": document.saved.title if document.saved else "",
        "With rules": ", ".join(document.saved.rule_files) if document.saved else "",
        "Format": graph.format,
        "Nodes": f"{summary.nodes:,}",
        "Kernels": f"{summary.kernels:,}",
        "Parameters": f"{summary.parameters:,}" if summary.parameters else "",
        "Weights": byte_size(summary.weight_bytes) if summary.weight_bytes else "",
        "Symbols": ", ".join(summary.symbols),
    }
    unknown = ", ".join(summary.unsupported)
    hints = []
    if trace.steps:
        hints.append(f"<b>→</b> for the first {'rewrite' if document.loaded else 'change'}")
    if not unknown and _is_conversion(trace):
        hints.append("<b>L</b> for the error value by value")
    elif not unknown:
        hints.append("<b>Compare</b> to run before and after")
    is_unchanged = isinstance(document.source, FilePair) and document.is_complete and not trace.steps
    inputs = [(graph[id], "") for id in summary.inputs]
    output = graph[summary.output]
    names = chain(output.attrs.get("names") or (), repeat(""))
    outputs = [(graph[id], name) for id, name in zip(output.inputs, names, strict=False)]
    return (
        heading
        + ("<p class='good'>✓ The two graphs have the same structure and weights.</p>" if is_unchanged else "")
        + (f"<p class='muted'>Press {', and '.join(hints)}.</p>" if hints else "")
        + "".join(f"<p class='bad'>{text(problem)}</p>" for problem in trace.problems[:MAX_ROWS])
        + "".join(f"<p class='warn'>{text(obstacle)}</p>" for obstacle in summary.obstacles)
        + section("Graph", fact_table(facts))
        + section("Cannot run", unknown and f"<p class='warn'>{text(unknown)}</p>")
        + section("Inputs", _named_values(inputs))
        + section("Outputs", _named_values(outputs))
        + section("Metadata", _metadata(graph.facts.metadata))
        + section("Operators", table((muted(f"{number:,}"), text(op, 40)) for op, number in summary.ops))
    )


def _metadata(entries: Mapping[str, str]) -> str:
    """A long key has its value below it, so that it is not cut and leaves the others their room."""
    short = {key: value for key, value in entries.items() if len(key) <= _LONGEST_KEY_IN_A_COLUMN}
    long = [key for key in entries if key not in short]
    return fact_table(short) + paragraphs((f"{muted(text(key))}<br>{text(entries[key])}" for key in long), len(long))


def _named_values(values: Sequence[tuple[Node, str]]) -> str:
    """Each name with its type below it, so that neither is cut."""
    return paragraphs((f"{link(node, words=name)}<br>{type_markup(node.type)}" for node, name in values), len(values))


def _is_conversion(trace: Trace) -> bool:
    """Whether the steps lead from a model to its form in another precision."""
    if not (trace.is_imported and trace.steps):
        return False
    from gkviewer.graph_diff.describe_hunk import CONVERT

    return trace.steps[0].rule.name == CONVERT.name
