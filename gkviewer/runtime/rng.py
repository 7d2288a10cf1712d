"""Making the random operators of a function draw other values at each call, with the same kernels."""

import numpy as np

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array
from gkviewer.ops.operator import operator_of, underlying_operator
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.expansion import expand

_STRIDE = 0x9E3779B97F4A7C15


def is_random(node: Node) -> bool:
    return not underlying_operator(node).deterministic


def offset_of(call: int) -> Array:
    """Far from that of any other call, and small enough not to overflow a counter."""
    return np.array(call * _STRIDE % 2**61, np.int64)


def add_offset(graph: Graph, offset: int) -> None:
    """Adds that node to the counter of each draw. Steps before and after `expand` then draw the same."""
    editor = Editor(graph)
    for node in [node for node in graph if is_random(node) and operator_of(node).expand]:
        expand(editor, graph[node.id])
    for node in graph.of_op("Uniform"):
        counter = editor.add("Add", [node.inputs[0], offset], node)
        editor.update(counter, kernel=node.kernel)
        editor.rewire(node.id, [counter])
    editor.finish()
