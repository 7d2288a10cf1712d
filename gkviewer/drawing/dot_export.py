"""A graph as DOT with its labels, for other tools. Every name in it is escaped."""

from collections import defaultdict
from typing import Any

import graphviz

from gkviewer.analysis.uses import is_order_slot
from gkviewer.drawing.type_text import short_type
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.support.text import one_line


def _label(*lines: str) -> Any:
    """Graphviz reads backslashes and entities in a label, and takes one in angle brackets as HTML."""
    plain = (one_line(line, 200).replace("&", "&amp;").replace("\\", "\\\\") for line in lines if line)
    return graphviz.nohtml("\\n".join(plain))


def graph_as_dot(graph: Graph) -> str:
    """Functions and kernels are clusters, and edges that only order are dashed."""
    dot = graphviz.Digraph(node_attr={"shape": "box", "style": "rounded", "fontname": "Helvetica", "fontsize": "11"})
    bodies: dict[str, dict[str | None, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in graph:
        bodies[node.function][node.kernel].append(node)
    for number, (function, kernels) in enumerate(bodies.items()):
        with dot.subgraph(name=f"{'cluster' if function else 'main'}_{number}") as body:
            body.attr(label=_label(function))
            for kernel, nodes in kernels.items():
                with body.subgraph(name=f"{'cluster' if kernel else 'loose'}_{number}_{nodes[0].id}") as part:
                    part.attr(label=_label(kernel or ""), style="rounded")
                    for node in nodes:
                        part.node(f"n{node.id}", _label(node.shown_op, node.name, short_type(node.type)))
    for node in graph:
        for slot, source in enumerate(node.inputs):
            dot.edge(f"n{source}", f"n{node.id}", style="dashed" if is_order_slot(graph, node, slot) else None)
    return str(dot.source)
