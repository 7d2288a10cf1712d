"""The inspector's pages about the graph as loaded, and about one node with its history."""

from collections.abc import Callable, Sequence

from gkviewer.drawing.labels import short_type
from gkviewer.gui.model.document import Document
from gkviewer.gui.widgets.markup import (
    MAX_ROWS,
    code,
    fact_table,
    link,
    muted,
    section,
    step_link,
    table,
    text,
    typed_link,
)
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType
from gkviewer.ops.structure import FAILURE, REFUSAL, UNTYPED
from gkviewer.support.text import byte_size, count
from gkviewer.trace.provenance import Provenance
from gkviewer.trace.trace import Trace
from gkviewer.workspace.open import FilePair

_MOST_LISTED = 12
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
    inputs = ((link(graph[id]), muted(code(graph[id].type))) for id in summary.inputs)
    return (
        heading
        + ("<p class='good'>✓ The two graphs have the same structure and weights.</p>" if is_unchanged else "")
        + (f"<p class='muted'>Press {', and '.join(hints)}.</p>" if hints else "")
        + "".join(f"<p class='bad'>{text(problem)}</p>" for problem in trace.problems[:MAX_ROWS])
        + "".join(f"<p class='warn'>{text(obstacle)}</p>" for obstacle in summary.obstacles)
        + section("Graph", fact_table(facts))
        + section("Cannot run", unknown and f"<p class='warn'>{text(unknown)}</p>")
        + section("Inputs", table(inputs, len(summary.inputs)))
        + section("Operators", table((muted(f"{number:,}"), text(op, 40)) for op, number in summary.ops))
    )


def _is_conversion(trace: Trace) -> bool:
    """Whether the steps lead from a model to its form in another precision."""
    if not (trace.is_imported and trace.steps):
        return False
    from gkviewer.graph_diff.describe_hunk import CONVERT

    return trace.steps[0].rule.name == CONVERT.name


def failure_page(document: Document, failing: Node) -> str:
    """The page about the node at which MindSpore could not compile the graph."""
    message = "".join(f"<p class='bad'>{text(line, 2000)}</p>" for line in failing.attrs[FAILURE].splitlines() if line)
    operands = ((link(node), muted(code(node.type))) for node in document.graph.among(failing.inputs))
    return (
        f"<p class='muted small'>MindSpore failed at</p><h2>{text(failing.shown_name, 60)}</h2>"
        + section("Its message", message)
        + section("Python source", _source(failing.source))
        + section("Operands", table(operands, len(failing.inputs)))
    )


def node_page(document: Document, values: Callable[[Tensor], str], run: Callable[[int, int], str]) -> str:
    """The selected node's page. `values` gives the markup for a tensor, and `run` for a node's values at a step."""
    node = document.node(document.selected)
    if node is None:
        return "<p class='muted'>Click a node to see its type, its neighbours and its history.</p>"
    graph = document.graph
    earlier = document.trace_index.history.at(document.subject.since)
    change = "pass" if document.whole_pass else "step"
    fate = "" if node.id in earlier else f"<p class='good'>+ Added by this {change}</p>"
    if node.id not in graph:
        graph = earlier
        fate = f"<p class='bad'>− Removed by this {change}</p>"
    users = sorted(graph.users(node.id))
    facts = {
        "Operator": node.shown_op if len(node.shown_op) > 26 else "",
        "Type": short_type(node.type) if len(node.inputs) > MAX_ROWS else node.type,
        "Runs as": _runs_as(node),
        "Kernel": node.kernel,
        "Launch": node.launch,
        "Scope": node.scope,
        "Function": node.function,
    }
    data = node.attrs.get("value")
    value_sections = ""
    if isinstance(data, Tensor):
        value_sections = values(data)
    elif isinstance(node.type, TensorType) and not node.function:
        value_sections = run(node.id, graph.step)
    attrs = {key: _attribute(value) for key, value in node.attrs.items() if not isinstance(value, Tensor)}

    def listed(ids: Sequence[int]) -> str:
        return table(((muted(text(other.shown_op, 16)), typed_link(other)) for other in graph.among(ids)), len(ids))

    return (
        f"<p class='muted small'>{text(node.shown_name, 200)}</p><h2>{text(node.shown_op, 26)}</h2>{fate}"
        + section("Node", fact_table(facts))
        + section("Python source", _source(node.source))
        + value_sections
        + section("Attributes", fact_table(attrs))
        + section("Inputs", listed(node.inputs))
        + section(count(len(users), "user"), listed(users))
        + _provenance_sections(document, node)
    )


def _runs_as(node: Node) -> str:
    if node.op == "Opaque" and node.attrs.get(REFUSAL) == UNTYPED:
        return f"nothing: {UNTYPED}"
    if node.op == "Opaque":
        return "nothing: it is not implemented"
    return node.op if node.file_op else ""


def _source(source: str) -> str:
    place, _, line = source.partition("\n")
    quoted = line and f"<table class='pattern' width='100%'><tr><td>{code(line.strip())}</td></tr></table>"
    return place and f"<p class='muted small'>{text(place, 160)}</p>{quoted}"


def _attribute(value: object) -> object:
    return list(value[:MAX_ROWS]) if isinstance(value, tuple | list) else value


def _provenance_sections(document: Document, node: Node) -> str:
    """Where the node came from, and what became of it."""
    history = document.trace_index.history
    last = document.last
    provenance = Provenance(history, last)
    made = provenance.made_at(node.id)
    events = provenance.events(node.id)

    def row(number: int, what: str) -> tuple[str, str]:
        pass_name = history.steps[number - 1].pass_name
        return step_link(number, f"step {number:,}", node.id), f"{what} {muted(text(pass_name))}"

    def listed(ids: Sequence[int], step: int) -> str:
        rows = ((muted(text(other.shown_op, 16)), link(other, step)) for other in history.at(step).among(ids))
        return table(rows, len(ids), _MOST_LISTED)

    if made:
        birth = row(made, f"made by {text(history.steps[made - 1].rule.name)}")
    else:
        birth = step_link(0, "as loaded", node.id), "from the file"
    # The last event is the one that says how it ended.
    story = [birth, *(row(step, text(what, 60)) for step, what in events[-_MOST_LISTED:])]
    successors = provenance.successors(node.id)
    ending = listed(successors, last) or f"<p>{muted('Nothing: it was no longer needed.')}</p>"
    return (
        section("History", table(story))
        + section("Came from", listed(provenance.origins(node.id), 0) if made else "")
        + section("Ends as" if document.is_complete else "So far ends as", ending if successors != [node.id] else "")
    )
