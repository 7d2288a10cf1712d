"""The inspector's pages about the graph as loaded, and about one node."""

from collections.abc import Iterable

from gkviewer.formats.gk_writer import tensor_text
from gkviewer.gui.document import Document
from gkviewer.gui.markup import code, fact_table, link, muted, section, table, text, typed_link
from gkviewer.ir.tensor import Tensor
from gkviewer.ops.census import Census, file_ops, obstacles, unsupported_ops
from gkviewer.ops.dimensions import symbols_of
from gkviewer.rewrite.trace import Trace
from gkviewer.wording import byte_size, count


def overview(trace: Trace) -> str:
    graph = trace.graph
    census, parameters = Census(graph), graph.of_op("Parameter")
    weights = sum(node.attrs["value"].type.nbytes for node in graph if isinstance(node.attrs.get("value"), Tensor))
    facts = {
        "Format": graph.format,
        "Nodes": f"{census.nodes:,}",
        "Kernels": f"{census.kernels:,}",
        "Parameters": f"{len(parameters):,}" if parameters else "",
        "Weights": byte_size(weights) if weights else "",
        "Symbols": ", ".join(symbols_of(graph)),
    }
    unknown = ", ".join(unsupported_ops(graph))
    hints = ["<b>→</b> for the first rewrite"] if trace.steps else []
    hints += [] if unknown else ["<b>Compare</b> to run before and after"]
    by_count = sorted(file_ops(graph).items(), key=lambda entry: -entry[1])
    return (
        f"<h2>{text(graph.name, 28)}</h2>"
        + (f"<p class='muted'>Press {', and '.join(hints)}.</p>" if hints else "")
        + "".join(f"<p class='bad'>{text(problem)}</p>" for problem in trace.problems)
        + "".join(f"<p class='warn'>{text(obstacle)}</p>" for obstacle in obstacles(graph))
        + section("Graph", fact_table(facts))
        + section("Cannot run", unknown and f"<p class='warn'>{text(unknown)}</p>")
        + section("Inputs", table((link(node), muted(code(node.type))) for node in graph.of_op("Input")))
        + section("Operators", table((muted(f"{number:,}"), text(op, 40)) for op, number in by_count))
    )


def node_page(document: Document) -> str:
    node = document.node(document.selected)
    if node is None:
        return "<p class='muted'>Click a node to see its type, attributes and neighbours.</p>"
    graph = document.graph
    edit = document.step.edit if document.step else {}
    old, new = edit.get(node.id, (node, node))
    fate = (
        ""
        if old and new
        else "<p class='good'>+ Added by this step</p>"
        if new
        else "<p class='bad'>− Removed by this step</p>"
    )
    users = graph.users(node.id) if new else [id for id, (was, _) in edit.items() if was and node.id in was.inputs]
    facts = {
        "Operator": node.shown_op if len(node.shown_op) > 26 else "",
        "Type": node.type,
        "Runs as": node.op
        if node.file_op and node.op != "Opaque"
        else "nothing: it is not implemented" * (node.op == "Opaque"),
        "Kernel": node.kernel,
        "Launch": node.launch,
        "Scope": node.scope,
        "Function": node.function,
    }
    attrs = {key: _attribute(value) for key, value in node.attrs.items()}

    def listed(ids: Iterable[int]) -> str:
        return table((muted(text(other.shown_op, 16)), typed_link(other)) for id in ids if (other := document.node(id)))

    return (
        f"<p class='muted small'>{text(node.shown_name, 200)}</p><h2>{text(node.shown_op, 26)}</h2>{fate}"
        + section("Node", fact_table(facts))
        + section("Attributes", fact_table(attrs))
        + section("Inputs", listed(node.inputs))
        + section(count(len(users), "user"), listed(sorted(users)))
    )


def _attribute(value: object) -> object:
    if not isinstance(value, Tensor):
        return list(value) if isinstance(value, tuple) else value
    if value.in_file:
        return f"{byte_size(value.type.nbytes)}, {'in its file' if value.is_available else 'in a file that is missing'}"
    if value.uniform is not None or value.type.size <= 32:
        return tensor_text(value, brief=False)
    return f"{value.type.size:,} values, from {value.array().min()!s} to {value.array().max()!s}"
