"""The inspector's pages about one node: what its file says, its values and its history."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat

from gkviewer.drawing.type_text import short_type
from gkviewer.formats.operator_doc import OperatorDoc
from gkviewer.gui.model.document import Document
from gkviewer.gui.panels.inspector.file_sections import (
    attributes_section,
    documentation_section,
    inputs_section,
    outputs_section,
    summary_line,
)
from gkviewer.gui.widgets.markup import (
    MAX_ROWS,
    code,
    fact_table,
    link,
    muted,
    paragraphs,
    section,
    step_link,
    table,
    text,
    type_markup,
)
from gkviewer.ir.file_facts import SchemaKey, WrittenNode
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import operator_of
from gkviewer.ops.structure import FAILURE, REFUSAL, UNTYPED
from gkviewer.support.text import count
from gkviewer.trace.history import Snapshot
from gkviewer.trace.provenance import Provenance

_MOST_LISTED = 12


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


def node_page(
    document: Document,
    values: Callable[[Tensor], str],
    run: Callable[[int, int], str],
    docs: Callable[[SchemaKey], OperatorDoc | None],
) -> str:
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
        "Kernel": _kernel_text(graph, node.kernel) if node.kernel else "",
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
    written = _as_written(document, node)
    doc = docs(written.schema) if written and written.schema else None
    if written:
        is_rewired = node.inputs != graph.history.loaded[node.id].inputs
        definition = (
            attributes_section(written, doc)
            + section("Inputs at this step", _own_inputs(graph, node) if is_rewired else "")
            + inputs_section(written, doc, graph, "Inputs as loaded" if is_rewired else "Inputs")
            + outputs_section(written, doc, node)
        )
    else:
        definition = section("Attributes", fact_table(attrs)) + section("Inputs", _own_inputs(graph, node))

    def listed(ids: Sequence[int]) -> str:
        return table(((muted(text(other.shown_op, 16)), link(other)) for other in graph.among(ids)), len(ids))

    return (
        f"<p class='muted small'>{text(node.shown_name, 200)}</p><h2>{text(node.shown_op, 26)}</h2>{fate}"
        + summary_line(doc)
        + section("Node", fact_table(facts))
        + section("Python source", _source(node.source))
        + definition
        + value_sections
        + section(count(len(users), "user"), listed(users))
        + _provenance_sections(document, node)
        + documentation_section(doc)
    )


def _as_written(document: Document, node: Node) -> WrittenNode | None:
    """The node as its file has it, unless another tool's step has changed it since."""
    loaded = document.trace_index.history.loaded
    written = loaded.facts.nodes.get(node.id)
    first = loaded.nodes.get(node.id)
    if not (written and first and document.trace):
        return None
    return None if document.trace.is_imported and (first.op, first.attrs) != (node.op, node.attrs) else written


def _own_inputs(graph: Snapshot, node: Node) -> str:
    """The node's inputs at this step, under our operator's names for them."""
    signature = operator_of(node).signature
    parameters = signature.parameters.values() if signature else ()
    roles = chain((each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD), repeat(""))
    entries = (
        f"<b>{text(role or position)}</b> {type_markup(source.type)}<br>{link(source)}"
        for position, (role, source) in enumerate(zip(roles, graph.among(node.inputs), strict=False))
    )
    return paragraphs(entries, len(node.inputs))


def _kernel_text(graph: Snapshot, label: str) -> str:
    name = graph.kernel_name(label)
    return label if name == label else f"{name} ({label})"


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
